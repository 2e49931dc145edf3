"""Finding and outlining a heart with no help from the user."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from anatomotion.cardiac.framing import turns_to_point_up
from anatomotion.cardiac.shape import View, largest_piece, view_of
from anatomotion.cardiac.ventricle import CAVITY_CLASS, WALL_CLASS
from anatomotion.checks.content import narrow_end
from anatomotion.core.images import Array, Sequence
from anatomotion.models.device import mixed_precision
from anatomotion.models.outliner import Outliner, soft_dice, with_neighbours
from anatomotion.models.store import Description
from anatomotion.registration.tracking import SLICES_AT_ONCE
from anatomotion.registration.window import Framing, Window

PROBED_SLICES = 3
# Agreement of the wall between mirrored looks. Training hearts reach the first, which ends the search, and
# other anatomy stays under the second. The third is enough where the user has said that this is a heart.
SURE, PLAUSIBLE, POSSIBLE = 0.9, 0.85, 0.6
# Where the pixel size is unknown or finds nothing: the widths that the imaged area may have.
FIELDS_OF_VIEW_MM = {View.SHORT_AXIS: (330.0, 220.0, 140.0), View.LONG_AXIS: (170.0, 220.0, 130.0)}
# In working pixels.
SMALLEST_CAVITY, LARGEST_VIEW = 60, 512


@dataclass(frozen=True)
class Sighting:
    """A window on a heart, and its `cavity` in one frame of the slices that show it best."""

    window: Window
    frame: int
    slices: list[int]
    cavity: Tensor
    confidence: float


class HeartOutliner:
    """A model's outliner, and what its classes mean."""

    def __init__(self, network: Outliner, description: Description) -> None:
        self._network, self._model_mm = network, description.preprocessing["spacing_mm"]
        self._view = View(description.preprocessing["view"])
        ids = {name: label for label, name in description.classes.items()}
        self.cavity, self.wall = ids[CAVITY_CLASS], ids[WALL_CLASS]

    @torch.inference_mode()
    def looks(self, slices: Tensor, mirrored: bool = True) -> Tensor:
        """The chances of background and classes in `with_neighbours` slices, once for each mirror image."""
        device = next(self._network.parameters()).device
        flips = [(), (3,), (1, 2), (1, 2, 3)][: 1 if not mirrored else 2 if self._view is View.LONG_AXIS else 4]

        def look(axes: tuple[int, ...]) -> Tensor:
            with mixed_precision(device):
                logits = torch.cat([self._network(part.flip(axes).to(device)) for part in slices.split(SLICES_AT_ONCE)])
            return logits.softmax(1).flip([axis for axis in axes if axis > 1]).cpu()

        return torch.stack([look(axes) for axes in flips])

    def search(self, sequence: Sequence, area: Array, sector: bool, expected: bool = False) -> Sighting | None:
        """The clearest heart within `area`, a mask on the stack, which may be an ultrasound `sector`."""
        # With no sector, an echo is sought every way up, and so many tries need a higher bar.
        best, least = None, POSSIBLE if expected else SURE if self._view is View.LONG_AXIS and not sector else PLAUSIBLE
        for framing, frame in product(self._framings(sequence, area.max(0), sector), sorted({0, len(sequence) // 3})):
            sighting = self._sight(sequence, frame, area, framing)
            if sighting and sighting.confidence > (best.confidence if best else least):
                best = sighting
            if best and best.confidence >= SURE:
                break
        return best

    def labels(self, sequence: Sequence, window: Window, frame: int) -> Array:
        """One heart in the model's ids, on the whole stack."""
        chances = self.looks(with_neighbours(window.frames(sequence.stacks[frame, None])[0])).mean(0)
        labels = np.zeros(sequence.grid.stack_shape, np.uint8)
        labels[window.region] = self._tidied(window.values(chances).argmax(-1))
        return labels

    def _framings(self, sequence: Sequence, area: Array, sector: bool) -> Iterator[Framing]:
        extent = max(np.ptp(np.argwhere(area), axis=0)[::-1] * sequence.grid.spacing_mm[:2])
        sizes = [self._model_mm * extent / mm for mm in FIELDS_OF_VIEW_MM[self._view]]
        if sequence.calibrated and extent / self._model_mm < LARGEST_VIEW:
            sizes.insert(0, self._model_mm)
        turns = [0] if self._view is View.SHORT_AXIS else [turns_to_point_up(*narrow_end(area))] if sector else range(4)
        return (Framing(size, turn) for size in sizes for turn in turns)

    def _sight(self, sequence: Sequence, frame: int, area: Array, framing: Framing) -> Sighting | None:
        spacing, count = sequence.grid.spacing_mm, len(area)
        probed = sorted({int(count * share) for share in np.linspace(0.3, 0.7, PROBED_SLICES)})
        wide = Window(area, spacing, framing)
        chances = self.looks(with_neighbours(wide.frames(sequence.stacks[frame, None])[0])[probed], False)[0]
        heart = np.zeros(area.shape, bool)
        heart[0][wide.region[1:]] = self._tidied(wide.values(chances).argmax(-1)).any(0)
        if not heart.any():
            return None

        window = Window(heart, spacing, framing)
        looks = self.looks(with_neighbours(window.frames(sequence.stacks[frame, None])[0])[probed])
        mean = looks.mean(0)
        labels = self._tidied(window.values(mean).argmax(-1))
        walls = (looks.argmax(2) == self.wall).float()
        agreement = soft_dice(walls, walls.roll(1, 0), (0, 2, 3)).tolist()
        good = [
            index
            for index, plane in enumerate(labels[:, None])
            if mean[index, self.cavity].sum() > SMALLEST_CAVITY
            and view_of(plane == self.cavity, plane == self.wall, spacing)
        ]
        if not good:
            return None
        slices, confidence = [probed[index] for index in good], max(agreement[index] for index in good)
        return Sighting(window, frame, slices, mean[good, self.cavity, None], confidence)

    def _tidied(self, labels: Array) -> Array:
        """What hangs together with the largest left ventricle, with one piece of each chamber in a slice."""
        ventricle = largest_piece(np.isin(labels, (self.cavity, self.wall)))
        labels = labels * ndimage.binary_propagation(ventricle, np.ones((3, 3, 3)), labels > 0)
        tidy = np.zeros(labels.shape, np.uint8)
        for plane, kept, own in zip(labels, tidy, ventricle, strict=True):
            kept[(plane == self.wall) & own] = self.wall
            for value in sorted(set(np.unique(plane)) - {0, self.wall}):
                kept[ndimage.binary_fill_holes(largest_piece((plane == value) & (own | (value != self.cavity))))] = (
                    value
                )
        return tidy
