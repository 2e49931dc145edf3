"""The 3-D U-Net under the prior."""

from dataclasses import dataclass
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

INPUT_CHANNELS = 3
FEATURES = 32
# Voxels per side of a cell of the level at which the prior is fitted.
CELL = 4

Window = tuple[slice, ...]


def network_input(hu: Tensor, scanned: Tensor) -> Tensor:
    """(batch, 3, z, y, x): a wide window, a soft-tissue window and the mask that tells the scan from padding."""
    windows = torch.stack([hu.clamp(-1024, 1500) / 700, hu.clamp(-160, 260) / 150, torch.ones_like(hu)], -1)
    return (windows * scanned[..., None]).movedim(-1, 1)


def group_voxels(volume: Tensor) -> Tensor:
    """(2z, 2y, 2x, channels) to (z, y, x, 8, channels)."""
    z, y, x = (n // 2 for n in volume.shape[:3])
    return volume.reshape(z, 2, y, 2, x, 2, -1).permute(0, 2, 4, 1, 3, 5, 6).reshape(z, y, x, 8, -1)


def ungroup_voxels(groups: Tensor) -> Tensor:
    z, y, x = groups.shape[:3]
    return groups.reshape(z, y, x, 2, 2, 2, -1).permute(0, 3, 1, 4, 2, 5, 6).reshape(2 * z, 2 * y, 2 * x, -1)


def _double_convolution(channels_in: int, channels_out: int, stride: int = 1) -> nn.Sequential:
    layers: list[nn.Module] = []
    for width, step in ((channels_in, stride), (channels_out, 1)):
        convolution = nn.Conv3d(width, channels_out, 3, step, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm3d(channels_out), nn.LeakyReLU(inplace=True)]
    return nn.Sequential(*layers)


def _join(coarse: Tensor, skip: Tensor) -> Tensor:
    return torch.cat([F.interpolate(coarse, scale_factor=2.0), skip], 1)


def scaled(window: Window, factor: int) -> Window:
    return tuple(slice(axis.start * factor, axis.stop * factor) for axis in window)


@dataclass(frozen=True)
class Trunk:
    """What the U-Net knows before the prior joins in, at full, half and quarter size."""

    full: Tensor
    half: Tensor
    cells: Tensor

    def crop(self, window: Window, sample: int = 0) -> "Trunk":
        """One sample's part inside `window`, which counts cells."""
        levels = zip((self.full, self.half, self.cells), (CELL, CELL // 2, 1), strict=True)
        return Trunk(*(level[sample : sample + 1, :, *scaled(window, factor)] for level, factor in levels))


class UNet(nn.Module):
    """Runs in two parts, so that the prior can be fitted in between and the costly second part run in pieces."""

    def __init__(self, widths: list[int], classes: int) -> None:
        super().__init__()
        self.encoder = nn.ModuleList([_double_convolution(INPUT_CHANNELS, widths[0])])
        self.encoder.extend(_double_convolution(shallow, deep, stride=2) for shallow, deep in pairwise(widths))
        self.reduce = nn.ModuleList(nn.Conv3d(deep, shallow, 1) for shallow, deep in pairwise(widths))
        self.decoder = nn.ModuleList(
            [nn.Sequential(nn.Conv3d(2 * widths[0], FEATURES, 3, padding=1), nn.LeakyReLU(inplace=True))]
        )
        self.decoder.extend(_double_convolution(2 * width, width) for width in widths[1:-1])
        self.head = nn.Linear(FEATURES, classes)

    def trunk(self, x: Tensor) -> Trunk:
        skips = [x := stage(x) for stage in self.encoder]
        for level in reversed(range(2, len(self.decoder))):
            x = self.decoder[level](_join(self.reduce[level](x), skips[level]))
        return Trunk(skips[0], skips[1], x)

    def finish(self, trunk: Trunk, half_guidance: Tensor, full_guidance: Tensor) -> Tensor:
        """Features for `head`. Both guidance tensors are half size, with the width of the level that they join."""
        x = self.decoder[1](_join(self.reduce[1](trunk.cells), trunk.half + half_guidance))
        return self.decoder[0](_join(self.reduce[0](x) + full_guidance, trunk.full))
