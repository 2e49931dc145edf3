"""The part of a sequence that is tracked, on the square pixels that networks and solver work in."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from anatomotion.core.images import Array
from anatomotion.models.tracker import SIZE_MULTIPLE
from anatomotion.models.warping import resize, resize_field
from anatomotion.registration.frames import network_frames, resampled

# In working pixels: what is tracked around the focus, and the rim of it over which motion fades out.
MARGIN = 16
SMALLEST_REGION = 112
FADE = 8


@dataclass(frozen=True)
class Framing:
    """The size of a working pixel in the grid's units, quarter turns, and whether a stack is one volume."""

    pixel_size: float
    quarter_turns: int = 0
    volumetric: bool = False


class Window:
    """Around `focus`, a (slices, rows, columns) mask. `region` indexes that array.

    Tensors are (planes, channels, *shape): a plane per slice, or a single one that is the volume.
    """

    def __init__(self, focus: Array, spacing: tuple[float, ...], framing: Framing) -> None:
        self.volumetric, self.pixel_size, self._turns = (
            framing.volumetric,
            framing.pixel_size,
            framing.quarter_turns % 4,
        )
        axes = 3 if framing.volumetric else 2
        pixels = framing.pixel_size / np.array(spacing[axes - 1 :: -1])
        sizes = focus.shape[-axes:]
        cuts = [_around(focus, axis, pixel) for axis, pixel in zip(range(3 - axes, 3), pixels, strict=True)]
        self.region = tuple([slice(0, len(focus)), *cuts][-3:])
        self._native = tuple(cut.stop - cut.start for cut in cuts)
        self._unturned = tuple(
            max(4, int(np.ceil(n / pixel - 1e-6))) for n, pixel in zip(self._native, pixels, strict=True)
        )
        ramps = [_ramp(cut, size, n) for cut, size, n in zip(cuts, sizes, self._unturned, strict=True)]
        self.fade = self._turned_and_padded(reduce(lambda a, b: a[..., None] * b, ramps))

    def frames(self, stacks: Array) -> Tensor:
        """(frames, slices, rows, columns) as (frames, planes, *shape), scaled to [0, 1]."""
        cropped = torch.from_numpy(np.array(stacks[(slice(None), *self.region)], np.float32, order="C"))
        return self._turned_and_padded(network_frames(cropped[:, None] if self.volumetric else cropped, self._unturned))

    def shares(self, masks: Array) -> Tensor:
        """How much of each working pixel the (classes, slices, rows, columns) masks cover."""
        cropped = torch.from_numpy(np.array(masks[(slice(None), *self.region)], np.float32, order="C"))
        return self._turned_and_padded(resampled(cropped.transpose(0, 1), self._unturned))

    def values(self, maps: Tensor) -> Array:
        """Back on the region's own pixels, as (slices, rows, columns, channels)."""
        return self._as_stack(resize(self._upright(maps), self._native))

    def steps(self, field: Tensor) -> Array:
        """The same for a field, which comes back in the region's own pixels, x first."""
        field = self._upright(field)
        for _ in range(self._turns):
            field = torch.stack([-field[:, 1], field[:, 0]], 1)
        return self._as_stack(resize_field(field, self._native))

    def _turned_and_padded(self, maps: Tensor) -> Tensor:
        maps = maps.rot90(self._turns, (-2, -1))
        return F.pad(maps, (0, -maps.shape[-1] % SIZE_MULTIPLE, 0, -maps.shape[-2] % SIZE_MULTIPLE))

    def _upright(self, maps: Tensor) -> Tensor:
        rows, columns = self._unturned[-2:][:: -1 if self._turns % 2 else 1]
        return maps[..., :rows, :columns].float().rot90(-self._turns, (-2, -1))

    def _as_stack(self, maps: Tensor) -> Array:
        return maps.movedim(1, -1).flatten(0, -4).contiguous().numpy()


def _around(focus: Array, axis: int, pixel: float) -> slice:
    """A whole number of the networks' blocks where the image has room, so that they see no padding."""
    covered = np.flatnonzero(focus.any(tuple(other for other in range(3) if other != axis)))
    blocks = np.ceil(max((np.ptp(covered) + 1) / pixel + 2 * MARGIN, SMALLEST_REGION) / SIZE_MULTIPLE)
    length = int(blocks * SIZE_MULTIPLE * pixel)
    # The same margin on both sides, so that a flipped scan gets the flipped region.
    length = min(length - int(length + np.ptp(covered) + 1) % 2, focus.shape[axis])
    start = np.clip((covered[0] + covered[-1] + 1 - length) // 2, 0, focus.shape[axis] - length)
    return slice(int(start), int(start + length))


def _ramp(cut: slice, size: int, count: int) -> Tensor:
    """1 inside, falling to 0 at those ends of the region that are not the image's, so that fields have no tear."""
    rising = (torch.arange(count) / FADE).clamp_max(1)
    return torch.minimum(rising ** int(cut.start > 0), rising.flip(0) ** int(cut.stop < size))
