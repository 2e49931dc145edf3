"""The motion between a reference frame and every other, slice by slice."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from anatomotion.core.images import Array, Sequence
from anatomotion.core.progress import Progress
from anatomotion.models.device import mixed_precision
from anatomotion.models.tracker import SIZE_MULTIPLE, Tracker
from anatomotion.models.warping import integrate, resize_field
from anatomotion.registration.frames import network_frames

# In the network's pixels: what is tracked around the labels, and the rim of it over which motion fades out.
MARGIN = 24
SMALLEST_REGION = 112
FADE = 8
SLICES_AT_ONCE = 16


@dataclass(frozen=True)
class Framing:
    """How a sequence is shown to the network: the size of its pixels in the grid's units, and quarter turns."""

    pixel_size: float
    quarter_turns: int = 0


class Motion:
    """Tracks the region around `focus`, a (slices, rows, columns) mask. All arrays given out cover `window` only.

    Steps are (slices, rows, columns, 2), in pixels, x first. Only compact velocities are kept for each frame.
    """

    @torch.inference_mode()
    def __init__(
        self, network: Tracker, sequence: Sequence, reference: int, focus: Array, framing: Framing, progress: Progress
    ) -> None:
        self._turns = framing.quarter_turns
        pixels = framing.pixel_size / np.array(sequence.grid.spacing_mm[1::-1])
        self.window = (slice(None), *_region(focus, pixels))
        cropped = sequence.stacks[(slice(None), *self.window)]
        self._shape = cropped.shape[2:]
        self._fade = _fade(self.window[1:], focus.shape[1:], FADE * pixels)
        rows, columns = (max(2, round(n / size)) for n, size in zip(self._shape, pixels, strict=True))
        frames = network_frames(torch.from_numpy(np.array(cropped, np.float32, order="C")), (rows, columns))
        frames = frames.rot90(self._turns, (2, 3))
        self._seen = frames.shape[2:]
        frames = F.pad(frames, (0, -self._seen[1] % SIZE_MULTIPLE, 0, -self._seen[0] % SIZE_MULTIPLE))

        device = next(network.parameters()).device
        self._velocities = torch.zeros(*frames.shape[:2], 2, frames.shape[2] // 2, frames.shape[3] // 2)
        self._scores = torch.zeros_like(frames, dtype=torch.float16)
        count, slices = frames.shape[:2]
        frames_at_once = max(1, SLICES_AT_ONCE // slices)
        with mixed_precision(device):
            source = network.displacement.features(frames[reference, :, None].to(device))
            for start in range(0, count, frames_at_once):
                progress(start / count, "Tracking")
                part = slice(start, start + frames_at_once)
                batch = frames[part].flatten(0, 1)[:, None].to(device)
                sources = [level.repeat(len(batch) // slices, 1, 1, 1) for level in source]
                velocity = network.displacement(sources, network.displacement.features(batch))
                self._velocities[part] = velocity.unflatten(0, (-1, slices)).cpu()
                self._scores[part] = network.score(batch)[:, 0].unflatten(0, (-1, slices)).cpu()
        self._velocities[reference] = 0

    def to_reference(self, frame: int) -> Array:
        """On `frame`: the step to where each point lay in the reference. It pulls the reference onto the frame."""
        return self._steps(self._velocities[frame])

    def from_reference(self, frame: int) -> Array:
        """On the reference: the step to where each point lies in `frame`."""
        return self._steps(-self._velocities[frame])

    def score(self, frame: int) -> Array:
        seen = self._scores[frame, :, None, : self._seen[0], : self._seen[1]].float().rot90(-self._turns, (2, 3))
        return F.interpolate(seen, self._shape, mode="bilinear")[:, 0].numpy()

    def _steps(self, velocity: Tensor) -> Array:
        field = resize_field(integrate(velocity), self._scores.shape[2:])[..., : self._seen[0], : self._seen[1]]
        for _ in range(self._turns % 4):
            x, y = field.rot90(-1, (2, 3)).unbind(1)
            field = torch.stack([-y, x], 1)
        return (resize_field(field, self._shape) * self._fade).movedim(1, -1).contiguous().numpy()


def _region(focus: Array, pixels: Array) -> list[slice]:
    labelled = np.argwhere(focus.any(0))
    low, high = labelled.min(0), labelled.max(0) + 1
    margin = np.ceil(np.maximum(MARGIN * pixels, (SMALLEST_REGION * pixels - (high - low)) / 2)).astype(int)
    return [
        slice(max(0, int(a)), min(n, int(b)))
        for a, b, n in zip(low - margin, high + margin, focus.shape[1:], strict=True)
    ]


def _fade(window: tuple[slice, ...], shape: tuple[int, ...], widths: Array) -> Tensor:
    """1 inside, falling to 0 at those edges of the window that are not the image's, so that fields have no tear."""
    profiles = []
    for axis, n, width in zip(window, shape, widths, strict=True):
        positions = torch.arange(axis.start, axis.stop)
        before = (positions - axis.start) / width if axis.start > 0 else torch.ones(len(positions))
        after = (axis.stop - 1 - positions) / width if axis.stop < n else torch.ones(len(positions))
        profiles.append(torch.minimum(before, after).clamp_max(1))
    return torch.outer(*profiles)
