"""The motion between a reference frame and every other."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import Tensor

from anatomotion.core.images import Array
from anatomotion.models.warping import warp
from anatomotion.registration.descent import inverse_descent
from anatomotion.registration.halfway import pulling_field
from anatomotion.registration.propagation import chain
from anatomotion.registration.scores import case_score
from anatomotion.registration.window import Window


@dataclass(frozen=True)
class Motion:
    """Keeps only working-size tensors, each (frames, planes, channels, *shape)."""

    window: Window
    reference: int
    frames: Tensor
    halfways: Tensor
    looped: bool
    expected_scores: Tensor | None = None
    descents: Tensor | None = None

    def __len__(self) -> int:
        return len(self.frames)

    def at(self, frame: int) -> "FrameMotion":
        return FrameMotion(self, frame)


class FrameMotion:
    """Arrays over the window's region. Steps are (slices, rows, columns, 2 or 3), in pixels, x first.

    `pull` lies on this frame and leads to where each point was in the reference; `push` lies on the reference and
    leads to this frame. Both leave out a stack's descent, which `to_reference` and `from_reference` include.
    """

    def __init__(self, motion: Motion, frame: int) -> None:
        self._motion, self._window, self.frame = motion, motion.window, frame
        self._halfway = motion.halfways[frame]

    @cached_property
    def _field(self) -> Tensor:
        return pulling_field(self._halfway)

    @cached_property
    def pull(self) -> Array:
        return self._window.steps(self._field)

    @cached_property
    def push(self) -> Array:
        return self._window.steps(pulling_field(-self._halfway))

    @cached_property
    def to_reference(self) -> Array:
        if (descents := self._motion.descents) is None:
            return self.pull
        return np.concatenate([self.pull, self._window.values(warp(descents[self.frame], self._field))], -1)

    @cached_property
    def from_reference(self) -> Array:
        if (descents := self._motion.descents) is None:
            return self.push
        sunk = inverse_descent(descents[self.frame].float())
        across = np.concatenate([np.zeros_like(self.push), self._window.values(sunk)], -1)
        return chain(across, np.concatenate([self.push, np.zeros_like(self.push[..., :1])], -1))

    @cached_property
    def score(self) -> Array:
        """What the score network expects of a pixel's look, times how well it matched here."""
        motion = self._motion
        score = case_score(motion.frames[self.frame] - warp(motion.frames[motion.reference], self._field))
        if motion.expected_scores is not None:
            score = score * motion.expected_scores[self.frame]
        return self._window.values(score)[..., 0].clip(0, 1)
