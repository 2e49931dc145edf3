"""A sequence or a study in; labels, fields, scores, function and strain out."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from anatomotion.anatomy.heart_segments import VIEW_NAMES
from anatomotion.cardiac.options import TrackOptions
from anatomotion.cardiac.result import StudyResult, TrackResult
from anatomotion.cardiac.study import combine
from anatomotion.checks.content import require_cine
from anatomotion.core.errors import InputError
from anatomotion.core.images import Sequence
from anatomotion.core.notes import Note
from anatomotion.core.progress import Progress, part_of, silent
from anatomotion.io.cine import MOST_VIEWS, read_cine, read_study, require_frame
from anatomotion.io.results import REPORT, SUMMARY, result_folder, write_summary
from anatomotion.pipelines.track_view import MAP_FOLDERS, track_view
from anatomotion.reporting.cine_report import write_study_report
from anatomotion.reporting.cine_tables import CURVES, MEASUREMENTS, write_measurements

VIEW_FOLDERS = [f"view_{number}" for number in range(1, MOST_VIEWS + 1)]
ENTRIES = [*MAP_FOLDERS, *VIEW_FOLDERS, CURVES, MEASUREMENTS, REPORT, SUMMARY]
SHORT_AXIS = "sax"


def track(
    cine: str | Path | Iterable[str | Path],
    output: str | Path,
    *,
    labels: str | Path | None = None,
    reference: int = 0,
    model: str | Path | None = None,
    ed: int | None = None,
    es: int | None = None,
    beat: int | None = None,
    drift_correction: bool = True,
    view: str | list[str] | None = None,
    cavity: int | str | None = None,
    myocardium: int | str | None = None,
    series: list[int] | None = None,
    spacing_mm: float | None = None,
    frame_time_ms: float | None = None,
    device: str = "auto",
    overwrite: bool = False,
    remark: Note | None = None,
    progress: Progress = silent,
) -> TrackResult | StudyResult:
    """Track a cine (one file or DICOM folder, or still images in time order) into the folder `output`.

    Several clips, or a folder with several views, are a study. Without `labels` the heart is outlined; with them,
    they belong to frame `reference`. Frames and beats count from 0. `cavity` and `myocardium` are label values or
    names, and `view` is 4ch, 2ch, 3ch or sax for each view. `remark` leads the result's notes.
    Raises `InputError`, and writes nothing, for input that cannot give a right answer.

    >>> result = anatomotion.track("cine.nii.gz", "out")
    >>> result.ef_percent, result.gcs_percent
    """
    paths = [Path(cine)] if isinstance(cine, str | Path) else [Path(path) for path in cine]
    notes = [remark] if remark else []
    options = TrackOptions(
        reference=reference,
        model=model,
        ed=ed,
        es=es,
        beat=beat,
        drift_correction=drift_correction,
        cavity=cavity,
        myocardium=myocardium,
        spacing_mm=spacing_mm,
        frame_time_ms=frame_time_ms,
        device=device,
    )
    if labels is None and (cavity, myocardium) != (None, None):
        raise InputError("--cavity and --myocardium say what your labels mean. Give --labels, or leave them out.")
    with result_folder(Path(output), ENTRIES, [*paths, *([Path(labels)] if labels else [])], overwrite) as folder:
        progress(0, "Reading the sequence")
        if labels is None:
            sequences, label_map = read_study(paths, series, notes), None
        else:
            sequence, label_map = read_cine(paths, Path(labels), reference, series, notes)
            sequences = [sequence]
        sequences = _with_views(sequences, [view] if isinstance(view, str) else view)
        for sequence in sequences:
            require_cine(sequence)
            for option, frame in (("--reference", reference), ("--ed", ed), ("--es", es)):
                require_frame(option, frame, len(sequence))
        result: TrackResult | StudyResult
        if len(sequences) == 1:
            result = track_view(folder, sequences[0], label_map, options, notes, progress)[0].result
        else:
            result = _track_study(folder, sequences, options, notes, progress)
    progress(1, "Done")
    return result


def _with_views(sequences: list[Sequence], views: list[str] | None) -> list[Sequence]:
    if views is None:
        return sequences
    views = [view.lower() for view in views]
    if len(views) != len(sequences) or not set(views) <= {*VIEW_NAMES, SHORT_AXIS}:
        raise InputError(f"--view takes one of 4ch, 2ch, 3ch and sax for each view, and there are {len(sequences)}.")
    return [
        replace(sequence, chambers=None if view == SHORT_AXIS else view)
        for sequence, view in zip(sequences, views, strict=True)
    ]


def _track_study(
    folder: Path, sequences: list[Sequence], options: TrackOptions, notes: list[Note], progress: Progress
) -> StudyResult:
    views, pictures, count = {}, {}, len(sequences)
    for index, (name, sequence) in enumerate(zip(VIEW_FOLDERS, sequences, strict=False)):
        share = part_of(progress, index / count, (index + 1) / count)
        views[name], pictures[name] = track_view(folder / name, sequence, None, options, [], share)
    study = combine(views, notes)
    write_measurements(folder, {"study": study} | study.views)
    write_study_report(folder / REPORT, study, pictures)
    write_summary(folder, study)
    return study
