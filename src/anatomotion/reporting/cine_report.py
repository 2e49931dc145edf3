"""The reports of a tracked sequence and of a study."""

from dataclasses import dataclass
from pathlib import Path

from anatomotion.anatomy.heart_segments import VIEW_NAMES
from anatomotion.cardiac.result import HEADLINES, SegmentFigures, StudyResult, TrackResult
from anatomotion.cardiac.strain import LONGITUDINAL
from anatomotion.reporting.cine_charts import bullseye, curves
from anatomotion.reporting.cine_frames import ShownFrames
from anatomotion.reporting.page import moving_picture, picture, write_page


@dataclass(frozen=True)
class ViewPictures:
    """Data URLs. `strain` is the direction that leads."""

    strain: str | None
    moving: str
    end_systole: str
    curves: str | None
    bullseye: str | None


def view_pictures(result: TrackResult, shown: ShownFrames) -> ViewPictures:
    return ViewPictures(
        shown.leading_strain,
        moving_picture(shown.moving(), shown.frame_ms),
        picture(shown.end_systole()),
        picture(curves(result)) if result.cavity_curve_percent else None,
        _bullseye(result.segments, shown.leading_strain or ""),
    )


def write_cine_report(path: Path, result: TrackResult, pictures: ViewPictures) -> None:
    write_page(path, "cine.html", result=result, headlines=HEADLINES, pictures=pictures, view_names=VIEW_NAMES)


def write_study_report(path: Path, study: StudyResult, pictures: dict[str, ViewPictures]) -> None:
    planes = [view for view in study.views.values() if LONGITUDINAL in view.global_strain]
    combined = (
        _bullseye([segment for view in planes for segment in view.segments], LONGITUDINAL) if len(planes) > 1 else None
    )
    write_page(
        path,
        "study.html",
        result=study,
        headlines=HEADLINES,
        pictures=pictures,
        view_names=VIEW_NAMES,
        combined=combined,
    )


def _bullseye(segments: list[SegmentFigures], direction: str) -> str | None:
    return picture(bullseye(segments, direction)) if any(segment.aha for segment in segments) else None
