"""Choosing how to track a sequence, and doing so: with or without a model, from the user's labels or its own."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from anatomotion.cardiac.heart_model import HeartModel, own_labels, track_heart
from anatomotion.cardiac.options import NO_MODEL, TrackOptions
from anatomotion.cardiac.shape import View
from anatomotion.cardiac.ventricle import CAVITY, Ventricle, find_ventricle
from anatomotion.checks.content import imaged_area, is_mri_or_echo, looks_like_ultrasound
from anatomotion.core.errors import InputError
from anatomotion.core.grid import Grid
from anatomotion.core.images import Array, LabelMap, Sequence
from anatomotion.core.notes import Note
from anatomotion.core.progress import Progress, part_of
from anatomotion.models.device import choose_device
from anatomotion.registration.motion import Motion
from anatomotion.registration.optimising import framing_without_model, track_without_model
from anatomotion.registration.window import Window

# A stack of so many slices, this thin, is a volume that no short-axis model was made for.
VOLUME_SLICES, VOLUME_STEP_MM = 24, 4.0
# Without a model, fewer slices than this are registered one by one.
FEWEST_SLICES_IN_3D = 6


@dataclass(frozen=True)
class Followed:
    """An echo's `sector`, and the `right_ventricle` on the reference frame, are masks over the motion's window."""

    motion: Motion
    model: HeartModel | None
    labels: LabelMap
    ventricle: Ventricle
    sector: Array | None
    right_ventricle: Array
    model_labelled: bool = False


def follow(
    sequence: Sequence, labels: LabelMap | None, options: TrackOptions, notes: list[Note], progress: Progress
) -> Followed:
    """The slices of `sequence` lie along its last axis."""
    sector = imaged_area(sequence.stacks[:, 0]) if _is_ultrasound(sequence) else None
    if sector is not None:
        # Text and traces do not move with the heart.
        sequence = replace(sequence, array=np.where(sector, sequence.array, sequence.array.min()))
    area = np.broadcast_to(True if sector is None or not sector.any() else sector, sequence.grid.stack_shape)
    device = choose_device(options.device)
    for name in _models_to_try(sequence, sector is not None, options):
        progress(0, "Looking for the heart")
        model, own_notes = HeartModel(name, device), list[Note]()
        start = (
            own_labels(model, sequence, area, sector is not None, options, own_notes)
            if labels is None
            else (labels, options.reference)
        )
        if start is None:
            continue
        ventricle = find_ventricle(
            start[0], options.cavity, options.myocardium, model.description.classes, False, own_notes
        )
        known = labels is None or options.model or (ventricle.parts == CAVITY).any()
        if known or (model.outliner and model.outliner.search(sequence, area, sector is not None)):
            if options.model is None:
                notes.append(Note("model_chosen", f"The {name} model was chosen from the images."))
            notes += own_notes + ventricle.doubts()
            motion, right = track_heart(model, sequence, *start, ventricle, notes, part_of(progress, 0.1, 1))
            return Followed(motion, model, start[0], ventricle, _in_window(sector, motion), right, labels is None)
    return _without_model(sequence, labels, area, sector, options, notes, progress)


def _in_window(sector: Array | None, motion: Motion) -> Array | None:
    return None if sector is None else sector[motion.window.region[1:]]


def _is_ultrasound(sequence: Sequence) -> bool:
    if sequence.grid.stack_shape[0] > 1:
        return False
    return sequence.modality == "US" if sequence.modality else looks_like_ultrasound(sequence.stacks[:, 0])


def _is_volume(grid: Grid) -> bool:
    return grid.stack_shape[0] >= VOLUME_SLICES and grid.spacing_mm[2] <= VOLUME_STEP_MM


def _models_to_try(sequence: Sequence, ultrasound: bool, options: TrackOptions) -> list[str | Path]:
    if options.model == NO_MODEL:
        return []
    if not is_mri_or_echo(sequence):
        if options.model:
            raise InputError(
                "This sequence looks like CT or another modality, and the models track MRI and echo. Leave out --model."
            )
        return []
    if options.model:
        return [options.model]
    if _is_volume(sequence.grid):
        return []
    # An echo that was cropped shows no sector.
    unknown_plane = sequence.modality is None and sequence.grid.stack_shape[0] == 1
    return ["echo"] if ultrasound else ["mri", "echo"] if unknown_plane else ["mri"]


def _without_model(
    sequence: Sequence,
    labels: LabelMap | None,
    area: Array,
    sector: Array | None,
    options: TrackOptions,
    notes: list[Note],
    progress: Progress,
) -> Followed:
    grid = sequence.grid
    whole_volume = _is_volume(grid) or (grid.stack_shape[0] >= FEWEST_SLICES_IN_3D and not is_mri_or_echo(sequence))
    given = labels or LabelMap(np.zeros(grid.shape, np.uint8), grid)
    ventricle = find_ventricle(given, options.cavity, options.myocardium, {}, whole_volume, notes)
    volumetric = grid.stack_shape[0] >= FEWEST_SLICES_IN_3D and ventricle.view is not View.SHORT_AXIS
    if labels is None:
        message = "No heart was outlined, so there is motion but no labels, volumes or strain. "
        message += "Give --labels for those, or name the --model if this is a heart."
        notes.append(Note("empty_result", message))
    else:
        notes += ventricle.doubts()
    message = f"The frames were registered {'in 3-D' if volumetric else 'in 2-D'} by optimisation, with no model."
    if ventricle.parts.any():
        message += " That tends to underrate a heart's contraction."
    notes.append(Note("no_model", message))
    focus = area if labels is None else labels.stack > 0
    window = Window(focus, grid.spacing_mm, framing_without_model(focus, grid.spacing_mm, volumetric))
    motion = track_without_model(
        window, window.frames(sequence.stacks), options.reference, choose_device(options.device), progress
    )
    return Followed(motion, None, given, ventricle, _in_window(sector, motion), np.zeros_like(focus[window.region]))
