"""The report of a CT segmentation."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from anatomotion.anatomy.colours import colour_of
from anatomotion.anatomy.torso import VERTEBRAE
from anatomotion.core.images import Array, Image, LabelMap
from anatomotion.core.orientation import Upright
from anatomotion.reporting.page import picture, write_page
from anatomotion.segmentation.structures import SegmentResult

WINDOW_HU = (-200, 400)
OPACITY = 0.45
# Looking at every few voxels is enough to choose slices.
SURVEY_MM = 4


def write_ct_report(path: Path, result: SegmentResult, ct: Image, labels: LabelMap) -> None:
    write_page(path, "ct.html", result=result, slices=picture(_slices(ct, labels)))


def _slices(ct: Image, labels: LabelMap) -> Figure:
    """Radiological views: the patient's right is on the left."""
    upright = Upright.of(ct.grid)
    hu, ids = upright.apply(ct.array), upright.apply(labels.array)
    z_mm, y_mm, x_mm = upright.spacing_mm
    palette = np.array([colour_of(label, labels.names.get(label, "")) for label in range(256)])
    heights, row, column = _choose_slices(ids, upright.spacing_mm)

    figure = Figure((11, 8), facecolor="black")
    cells = figure.add_gridspec(2, 6, height_ratios=(5, 3), left=0.02, right=0.98, top=0.97, bottom=0.03, hspace=0.12)
    _draw(figure.add_subplot(cells[0, :3]), hu[::-1, row], ids[::-1, row], palette, z_mm / x_mm, "RL")
    sagittal = figure.add_subplot(cells[0, 3:])
    _draw(sagittal, hu[::-1, :, column], ids[::-1, :, column], palette, z_mm / y_mm, "AP")
    _name_vertebrae(sagittal, ids[::-1, :, column], labels.names)
    for index, height in enumerate(heights):
        _draw(
            figure.add_subplot(cells[1, 2 * index : 2 * index + 2]),
            hu[height],
            ids[height],
            palette,
            y_mm / x_mm,
            "RLA",
        )
    return figure


def _choose_slices(ids: Array, spacing_mm: tuple[float, ...]) -> tuple[list[int], int, int]:
    """Three axial slices through the labels, and the coronal and sagittal slices through the spine."""
    steps = [max(1, int(SURVEY_MM / mm)) for mm in spacing_mm]
    survey = ids[tuple(slice(None, None, step) for step in steps)]
    labelled = np.argwhere(survey if survey.any() else survey == 0) * steps
    spine = np.argwhere(np.isin(survey, list(VERTEBRAE))) * steps
    centre = spine if len(spine) else labelled
    heights = np.quantile(labelled[:, 0], [0.85, 0.5, 0.15]).astype(int).tolist()
    return heights, int(np.quantile(centre[:, 1], 0.25)), int(np.median(centre[:, 2]))


def _draw(axes: Axes, hu: Array, ids: Array, palette: Array, aspect: float, sides: str) -> None:
    grey = np.interp(hu, WINDOW_HU, (0, 1))[..., None]
    axes.imshow(grey + (palette[ids] - grey) * OPACITY * (ids > 0)[..., None], aspect=aspect, interpolation="bilinear")
    axes.set_axis_off()
    for letter, (x, y) in zip(sides, [(0.03, 0.5), (0.97, 0.5), (0.5, 0.97)], strict=False):
        axes.text(x, y, letter, color="#ffd54f", ha="center", va="center", transform=axes.transAxes)


def _name_vertebrae(axes: Axes, ids: Array, names: dict[int, str]) -> None:
    for label in np.intersect1d(ids, list(VERTEBRAE)):
        if names.get(label) == VERTEBRAE[label]:
            rows, columns = np.nonzero(ids == label)
            body = columns <= np.median(columns)
            level = VERTEBRAE[label].removeprefix("vertebrae_")
            axes.text(
                float(columns.min()),
                float(rows[body].mean()),
                f"{level} ",
                color="white",
                size=8,
                ha="right",
                va="center",
            )
