"""The figures of one tracked sequence, or of a study of several. A value that the data cannot support is None."""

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
    "mass_g": ("Mass", "g"),
}


def headline_lines(figures: Mapping[str, Any]) -> list[str]:
    """One line for each leading figure that a result has."""
    return [
        f"{name}: {figures[key]:.1f} {unit}" for key, (name, unit) in HEADLINES.items() if figures.get(key) is not None
    ]


@dataclass(frozen=True)
class Beat:
    """`end_frame` is the next beat's end-diastole, where the clip shows it."""

    ed_frame: int
    es_frame: int
    end_frame: int | None = None


@dataclass(frozen=True, kw_only=True)
class StrainFigures:
    """One region's strain in one direction. It is engineering strain unless named otherwise."""

    end_systolic_percent: float
    end_systolic_green_lagrange_percent: float
    peak_systolic_percent: float | None = None
    peak_percent: float | None = None
    time_to_peak_ms: float | None = None
    systolic_rate_per_s: float | None = None
    early_diastolic_rate_per_s: float | None = None
    late_diastolic_rate_per_s: float | None = None
    drift_percent: float | None = None
    curve_percent: list[float]
    green_lagrange_curve_percent: list[float]
    rate_curve_per_s: list[float] | None = None


@dataclass(frozen=True)
class SegmentFigures:
    """`aha` is None where the level or the wall is unknown. `quality` runs from 0 to 1."""

    aha: int | None
    name: str
    quality: float
    trusted: bool
    score: float
    round_trip_mm: float | None
    strain: dict[str, StrainFigures]


@dataclass(kw_only=True)
class Summary:
    """Strains are end-systolic engineering strains, averaged over the pixels of the ED myocardium."""

    model: str
    notes: list[Note]
    ed_frame: int | None = None
    es_frame: int | None = None
    edv_ml: float | None = None
    esv_ml: float | None = None
    ef_percent: float | None = None
    mass_g: float | None = None
    gcs_percent: float | None = None
    grs_percent: float | None = None
    gls_percent: float | None = None


@dataclass(kw_only=True)
class TrackResult(Summary):
    """What `results.json` holds for one view. The curves have one value per frame."""

    frames: int
    reference_frame: int
    labels: dict[int, str]
    model_labelled: bool = False
    view: str | None = None
    chambers: str | None = None
    cavity_label: int | None = None
    myocardium_label: int | None = None
    times_ms: list[float] | None = None
    beats: list[Beat] = field(default_factory=list)
    beat: int | None = None
    drift_corrected: bool = False
    folded_voxels: int | None = None
    strain_slices: list[int] = field(default_factory=list)
    volume_curve_ml: list[float] | None = None
    cavity_curve_percent: list[float] | None = None
    strain_curves_percent: dict[str, list[float]] = field(default_factory=dict)
    layer_strain_percent: dict[str, float] = field(default_factory=dict)
    global_strain: dict[str, StrainFigures] = field(default_factory=dict)
    segments: list[SegmentFigures] = field(default_factory=list)


@dataclass(kw_only=True)
class StudyResult(Summary):
    """The combined figures of several views. `views` and `sources` name the subfolders."""

    biplane_edv_ml: float | None = None
    biplane_esv_ml: float | None = None
    biplane_ef_percent: float | None = None
    sources: dict[str, list[str]] = field(default_factory=dict)
    views: dict[str, TrackResult] = field(default_factory=dict)
