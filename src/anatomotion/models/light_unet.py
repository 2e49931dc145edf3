"""A small residual U-Net that a CPU can train: no normalisation, and one convolution per level at full size."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

SLOPE = 0.05


def convolution(channels_in: int, channels_out: int, size: int = 3, stride: int = 1, gain: float = 1.0) -> nn.Conv3d:
    layer = nn.Conv3d(channels_in, channels_out, size, stride, size // 2)
    nn.init.normal_(layer.weight, std=gain * (2 / (channels_in * size**3)) ** 0.5)
    return layer


def activate(x: Tensor) -> Tensor:
    return F.leaky_relu(x, SLOPE, inplace=True)


class LightUNet(nn.Module):
    """Returns `widths[0]` features per voxel."""

    def __init__(self, channels: int, widths: list[int]) -> None:
        super().__init__()
        self.size_multiple = 2 ** (len(widths) - 1)
        self.stem = convolution(channels, widths[0])
        self.down = nn.ModuleList(convolution(shallow, deep, stride=2) for shallow, deep in pairwise(widths))
        self.encoder = nn.ModuleList(convolution(width, width, gain=0.5) for width in widths[1:])
        self.reduce = nn.ModuleList(convolution(deep, shallow, 1, gain=0.5) for shallow, deep in pairwise(widths))
        self.decoder = nn.ModuleList(convolution(width, width, gain=0.5) for width in widths[:-1])

    def forward(self, x: Tensor) -> Tensor:
        skips = [activate(self.stem(x.contiguous(memory_format=torch.channels_last_3d)))]
        for down, encoder in zip(self.down, self.encoder, strict=True):
            x = activate(down(skips[-1]))
            skips.append(x + activate(encoder(x)))
        x = skips.pop()
        for level in reversed(range(len(skips))):
            x = skips[level] + F.interpolate(self.reduce[level](x), scale_factor=2.0)
            x = x + activate(self.decoder[level](x))
        return x
