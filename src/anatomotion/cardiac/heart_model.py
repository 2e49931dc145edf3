"""A cardiac model at work: drawing its own labels, and tracking from anyone's."""

from pathlib import Path

import torch

from anatomotion.cardiac.beats import find_cycle
from anatomotion.cardiac.framing import choose_framing
from anatomotion.cardiac.function import is_whole
from anatomotion.cardiac.guide import class_shares
from anatomotion.cardiac.landmarks import stack_ends
from anatomotion.cardiac.options import TrackOptions
from anatomotion.cardiac.outlining import SURE, HeartOutliner
from anatomotion.cardiac.shape import View
from anatomotion.cardiac.ventricle import RIGHT_CLASS, Ventricle
from anatomotion.core.errors import InputError
from anatomotion.core.images import Array, LabelMap, Sequence
from anatomotion.core.notes import Note
from anatomotion.core.progress import Progress
from anatomotion.models.outliner import with_neighbours
from anatomotion.models.store import load_model
from anatomotion.models.tracker import Tracker
from anatomotion.registration.motion import Motion
from anatomotion.registration.smoothing import closes_loop
from anatomotion.registration.tracking import track_with_model, tracked_areas
from anatomotion.registration.window import Window


class HeartModel:
    def __init__(self, name: str | Path, device: torch.device) -> None:
        self.network, self.description = load_model(name, "registration", Tracker, device)
        self.view = View(self.description.preprocessing["view"])
        self.outliner = self.network.outliner and HeartOutliner(self.network.outliner, self.description)

    def seen(self, stack: torch.Tensor) -> torch.Tensor | None:
        """The classes' shares as the outliner alone finds them."""
        return self.outliner.looks(with_neighbours(stack), False)[0, :, 1:] if self.outliner else None

    def track_back(self, motion: Motion, start: int, end: int) -> Array | None:
        """Steps from frame `start` to `end`, found afresh from the outliner's own outlines of `start`."""
        frames = motion.frames[[start, end], :, 0]
        shares = self.seen(frames[0])
        return None if shares is None else track_with_model(self.network, motion.window, frames, 0, shares).at(1).push


def own_labels(
    model: HeartModel, sequence: Sequence, area: Array, sector: bool, options: TrackOptions, notes: list[Note]
) -> tuple[LabelMap, int] | None:
    """The model's outlines of end-diastole, and that frame."""
    if not model.outliner:
        raise InputError(
            f"The model '{options.model}' has no outliner. Give --labels, or add one: see docs/training.md."
        )
    sighting = model.outliner.search(sequence, area, sector, expected=options.model is not None)
    if sighting is None:
        return None
    if sighting.confidence < SURE:
        notes.append(Note("outline_uncertain", "The heart is less clear than those that the model learned from."))
    ed = options.ed
    if ed is None:
        # Tracked and not outlined anew, since an open mitral valve makes a ventricle look larger.
        frames = sighting.window.frames(sequence.stacks)[:, sighting.slices]
        sizes, looped = tracked_areas(model.network, frames, sighting.frame, sighting.cavity), closes_loop(frames)
        # Gated clips begin at end-diastole, so the first frame wins a near tie.
        ed = find_cycle(sizes, looped, 0, options.beat, es=options.es).beat.ed_frame
    labels = model.outliner.labels(sequence, sighting.window, ed).reshape(sequence.grid.shape)
    notes.append(
        Note("model_labelled", f"The outlines are the model's own, drawn on frame {ed}. Check them in the report.")
    )
    return (LabelMap(labels, sequence.grid, model.description.classes), ed) if labels.any() else None


def track_heart(
    model: HeartModel,
    sequence: Sequence,
    labels: LabelMap,
    reference: int,
    ventricle: Ventricle,
    notes: list[Note],
    progress: Progress,
) -> tuple[Motion, Array]:
    """The motion, and the right ventricle on the reference frame as the labels or the outliner have it."""
    spacing, classes = sequence.grid.spacing_mm, model.description.classes
    framing = choose_framing(
        labels, ventricle, model.view, model.description.preprocessing["spacing_mm"], sequence.calibrated, notes
    )
    window = Window(labels.stack > 0, spacing, framing)
    frames = window.frames(sequence.stacks)
    shares = class_shares(window, labels, ventricle, classes, model.seen(frames[reference]))
    whole_stack = is_whole(ventricle.parts, None, False, spacing)
    ends = stack_ends(ventricle.parts, spacing[2]) if model.outliner and whole_stack else None
    is_right = [name == RIGHT_CLASS for name in classes.values()]
    right = window.values(shares[:, is_right].sum(1, keepdim=True))[..., 0] > 0.5
    return track_with_model(model.network, window, frames, reference, shares, ends, progress), right
