"""The figures of one tracked sequence."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from anatomotion.core.notes import Note

# Name and unit of the figures that lead every summary.
HEADLINES = {
    "ef_percent": ("Ejection fraction", "%"),
    "gls_percent": ("Longitudinal strain", "%"),
    "gcs_percent": ("Circumferential strain", "%"),
    "grs_percent": ("Radial strain", "%"),
    "edv_ml": ("End-diastolic volume", "mL"),
    "esv_ml": ("End-systolic volume", "mL"),
}


def headline_lines(figures: Mapping[str, Any]) -> list[str]:
    """One line for each leading figure that a result has."""
    return [f"{name}: {figures[key]:.1f} {unit}" for key, (name, unit) in HEADLINES.items() if figures[key] is not None]


@dataclass
class TrackResult:
    """What `results.json` holds. A value that the data cannot support is None.

    Strains are end-systolic engineering strains, averaged over the pixels of the ED myocardium in `strain_slices`.
    The curves have one value per frame.
    """

    model: str
    frames: int
    reference_frame: int
    labels: dict[int, str]
    notes: list[Note]
    view: str | None = None
    cavity_label: int | None = None
    myocardium_label: int | None = None
    ed_frame: int | None = None
    es_frame: int | None = None
    edv_ml: float | None = None
    esv_ml: float | None = None
    ef_percent: float | None = None
    gcs_percent: float | None = None
    grs_percent: float | None = None
    gls_percent: float | None = None
    strain_slices: list[int] = field(default_factory=list)
    volume_curve_ml: list[float] | None = None
    cavity_curve_percent: list[float] | None = None
    strain_curves_percent: dict[str, list[float]] = field(default_factory=dict)
