"""The two networks of adaptive correspondence scoring: displacement and score."""

from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from anatomotion.models.outliner import Outliner, normalised_convolution
from anatomotion.models.warping import resize_field, warp

SIZE_MULTIPLE = 16


class FeaturePyramid(nn.Module):
    """A U-Net over one frame that returns its decoder's levels, coarse to fine. The finest is half size."""

    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        self.stem = normalised_convolution(1, widths[0])
        self.down = nn.ModuleList(
            nn.Sequential(normalised_convolution(a, b, 2), normalised_convolution(b, b)) for a, b in pairwise(widths)
        )
        self.reduce = nn.ModuleList(nn.Conv2d(deep, shallow, 1) for shallow, deep in pairwise(widths[1:]))
        self.up = nn.ModuleList(normalised_convolution(width, width) for width in widths[1:-1])

    def forward(self, frames: Tensor) -> list[Tensor]:
        x = self.stem(frames).contiguous(memory_format=torch.channels_last)
        skips = [x := stage(x) for stage in self.down]
        return [
            x := self.up[level](F.interpolate(self.reduce[level](x), scale_factor=2.0) + skips[level])
            for level in reversed(range(len(self.up)))
        ]


class VelocityStep(nn.Module):
    """One level's correction. Swapping the frames negates it, so equal frames give exactly no motion."""

    def __init__(self, width: int) -> None:
        super().__init__()
        hidden = width * 3 // 4
        head = nn.Conv2d(hidden, 2, 3, padding=1, bias=False)
        nn.init.normal_(head.weight, std=1e-4)
        self.layers = nn.Sequential(
            normalised_convolution(2 * width, width), normalised_convolution(width, hidden), head
        )

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        both_orders = torch.cat([torch.cat([source, target], 1), torch.cat([target, source], 1)])
        forward, backward = self.layers(both_orders.contiguous(memory_format=torch.channels_last)).float().chunk(2)
        return (forward - backward).contiguous()


class DisplacementNetwork(nn.Module):
    """Coarse-to-fine stationary velocity between the feature pyramids of two frames."""

    def __init__(self, widths: list[int], classes: int) -> None:
        super().__init__()
        self.features = FeaturePyramid(widths)
        self.steps = nn.ModuleList(VelocityStep(width) for width in reversed(widths[1:-1]))
        # A side task in training, which makes the features follow anatomy.
        self.anatomy = nn.Conv2d(widths[1], classes + 1, 1)

    def forward(self, source: list[Tensor], target: list[Tensor]) -> Tensor:
        """Half-size velocity v, such that `warp(source, integrate(v))` resembles the target."""
        velocity: Tensor = self.steps[0](source[0], target[0])
        for step, moving, fixed in zip(self.steps[1:], source[1:], target[1:], strict=True):
            velocity = resize_field(velocity, moving.shape[2:])
            halfway = velocity.detach() / 2
            velocity = velocity + step(warp(moving, halfway).to(moving.dtype), warp(fixed, -halfway).to(fixed.dtype))
        return velocity


class ScoreNetwork(nn.Module):
    """How far each pixel of a frame can be expected to keep its intensity as it moves, from 0 to 1."""

    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        self.features = FeaturePyramid(widths)
        self.head = nn.Conv2d(widths[1], 1, 3, padding=1)

    def forward(self, frames: Tensor) -> Tensor:
        logits = self.head(self.features(frames)[-1]).float()
        return F.interpolate(logits, scale_factor=2.0, mode="bilinear").sigmoid()


class Tracker(nn.Module):
    """Both networks, and an outliner if the model has one.

    Frames are (batch, 1, rows, columns) in [0, 1], sized in multiples of `SIZE_MULTIPLE`.
    """

    def __init__(
        self, widths: list[int], score_widths: list[int], classes: int, outliner: dict[str, Any] | None = None
    ) -> None:
        super().__init__()
        self.displacement = DisplacementNetwork(widths, classes)
        self.score = ScoreNetwork(score_widths)
        self.outliner = Outliner(**outliner) if outliner else None
