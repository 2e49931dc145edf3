"""Tracking one view into one folder."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from anatomotion.cardiac.following import Followed, follow
from anatomotion.cardiac.measuring import Measurement
from anatomotion.cardiac.options import TrackOptions
from anatomotion.cardiac.study import MeasuredView
from anatomotion.core.images import Array, LabelMap, Sequence, steps_to_mm
from anatomotion.core.notes import Note
from anatomotion.core.orientation import AxisSwap
from anatomotion.core.progress import Progress, part_of
from anatomotion.io.results import REPORT, frame_name, write_summary, writing_images
from anatomotion.registration.propagation import pull_labels
from anatomotion.reporting.cine_frames import ShownFrames
from anatomotion.reporting.cine_report import ViewPictures, view_pictures, write_cine_report
from anatomotion.reporting.cine_tables import write_curves, write_measurements

# With what each holds outside the tracked region.
MAP_FOLDERS = {
    "labels": 0,
    "displacement": 0,
    "inverse_displacement": 0,
    "score": 0,
    "jacobian": 1,
    "strain": np.nan,
    "green_lagrange": np.nan,
}
# Digits below this are noise, and would double the files. The field that moves the labels keeps them all.
ROUNDED, PRECISION = ("inverse_displacement", "score", "jacobian"), 1024


def track_view(
    folder: Path,
    sequence: Sequence,
    labels: LabelMap | None,
    options: TrackOptions,
    notes: list[Note],
    progress: Progress,
) -> tuple[MeasuredView, ViewPictures]:
    swap = AxisSwap.slices_last(sequence.grid)
    sequence = _as_stack(sequence, swap, options, notes)
    labels = labels and replace(labels, array=swap.array(labels.array), grid=sequence.grid)
    followed = follow(sequence, labels, options, notes, part_of(progress, 0.05, 0.65))
    measurement = Measurement(sequence, followed, options, notes)
    shown = _write_frames(folder, sequence, followed, measurement, swap, part_of(progress, 0.65, 0.95))
    result = measurement.finish()
    pictures = view_pictures(result, shown)
    write_curves(folder, result)
    write_measurements(folder, {result.chambers or result.view or "": result})
    write_cine_report(folder / REPORT, result, pictures)
    write_summary(folder, result)
    return MeasuredView(result, measurement.discs), pictures


def _as_stack(sequence: Sequence, swap: AxisSwap, options: TrackOptions, notes: list[Note]) -> Sequence:
    """With the slices along the last axis, and the user's pixel size and frame time if there are any."""
    spacing_mm = options.spacing_mm
    grid, calibrated = swap.grid(sequence.grid), sequence.calibrated or spacing_mm is not None
    if spacing_mm is not None:
        grid = grid.with_pixel_spacing(spacing_mm, spacing_mm)
        notes.append(Note("spacing_given", f"Pixels were taken to be {spacing_mm:g} mm wide, as given."))
    if not calibrated:
        message = (
            "The pixel size is missing or stale, so there are no millilitres, and displacements are not in "
            "millimetres. Give it with --spacing."
        )
        notes.append(Note("uncalibrated", message))
    if options.frame_time_ms is not None:
        sequence = replace(sequence, times_ms=tuple(frame * options.frame_time_ms for frame in range(len(sequence))))
    return replace(sequence, array=swap.array(sequence.array, leading=1), grid=grid, calibrated=calibrated)


def _write_frames(
    folder: Path, sequence: Sequence, followed: Followed, measurement: Measurement, swap: AxisSwap, progress: Progress
) -> ShownFrames:
    """One frame at a time, so that memory does not grow with their number."""
    grid, region = sequence.grid, followed.motion.window.region
    labels = followed.labels.stack[region]
    shown = ShownFrames(measurement.result, labels, grid.spacing_mm)

    def whole(kind: str, part: Array) -> Array:
        array = np.full((*grid.stack_shape, *part.shape[3:]), MAP_FOLDERS[kind.split("/")[0]], part.dtype)
        array[region] = (part * PRECISION).round() / PRECISION if kind in ROUNDED else part
        return swap.array(array.reshape(*grid.shape, *part.shape[3:]))

    with writing_images(folder) as write:
        for index in range(len(sequence)):
            progress(index / len(sequence), "Measuring and writing frames")
            frame = followed.motion.at(index)
            deformation = measurement.deformation(frame)
            maps = measurement.maps(frame, deformation)
            if labels.any():
                maps["labels"] = pull_labels(labels, frame.to_reference)
            fields = {"displacement": frame.to_reference, "inverse_displacement": frame.from_reference}
            for kind, part in (maps | {kind: steps_to_mm(steps, grid) for kind, steps in fields.items()}).items():
                write(f"{kind}/{frame_name(index)}", whole(kind, part), swap.grid(grid))
            shown.add(index, sequence.stacks[index][region], maps, deformation.steps)
    return shown
