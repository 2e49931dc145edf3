"""The fixed scale of each map, the same in reports and in Slicer."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Overlay:
    """`colours` names a matplotlib colour map; `slicer_colours` is the id of Slicer's matching one."""

    title: str
    low: float
    high: float
    colours: str = "coolwarm"
    slicer_colours: str = "vtkMRMLColorTableNodeFileDivergingBlueRed.txt"


OVERLAYS = {
    "score": Overlay("Score", 0, 1, "viridis", "vtkMRMLColorTableNodeFileViridis.txt"),
    "radial": Overlay("Radial strain, %", -120, 120),
    "circumferential": Overlay("Circumferential strain, %", -30, 30),
    "longitudinal": Overlay("Longitudinal strain, %", -30, 30),
}
