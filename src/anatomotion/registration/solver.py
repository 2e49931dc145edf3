"""Gauss-Newton refinement of a stationary velocity between two frames, in 2-D or 3-D.

Both frames move half way, so that exchanging them negates the answer. The change to the velocity is a sum of slow
cosines, in which smoothness is a weight per term.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from anatomotion.models.warping import SQUARINGS, integrate, warp
from anatomotion.registration.filters import along_axes


@dataclass(frozen=True)
class Schedule:
    """`stretching` and `bending` charge the change's first and second derivatives, against the weighted residuals."""

    rounds: int
    stretching: float
    bending: float
    # The shortest wave in the change, in pixels.
    shortest_wave: float = 4.0
    gradient_steps: int = 12
    # Per pixel moved in one round, which keeps a round within the reach of the image's gradient.
    damping: float = 0.05


class _Cosines:
    def __init__(self, shape: tuple[int, ...], shortest_wave: float, device: torch.device) -> None:
        rates = [torch.arange(math.ceil(2 * n / shortest_wave), device=device) * math.pi / n for n in shape]
        waves = [
            (rate[:, None] * (torch.arange(n, device=device) + 0.5)).cos() for rate, n in zip(rates, shape, strict=True)
        ]
        self._matrices = [wave / wave.norm(dim=1, keepdim=True) for wave in waves]
        self.squared_rates = torch.stack(torch.meshgrid(rates, indexing="ij")).square().sum(0)

    def terms(self, maps: Tensor) -> Tensor:
        return along_axes(maps, self._matrices)

    def maps(self, terms: Tensor) -> Tensor:
        return along_axes(terms, [matrix.T for matrix in self._matrices])


def refine(
    source: Tensor, target: Tensor, velocity: Tensor, weigh: Callable[[Tensor], Tensor], schedule: Schedule
) -> Tensor:
    """A better v for `warp(source, integrate(v)) = target`. Frames are (batch, channels, *shape).

    `weigh` turns the half-way residuals into the weight of each, anew in every round.
    """
    axes = tuple(range(-1, 1 - source.ndim, -1))
    cosines = _Cosines(source.shape[2:], schedule.shortest_wave, source.device)
    stiffness = cosines.squared_rates * (schedule.stretching + schedule.bending * cosines.squared_rates)
    change = torch.zeros_like(cosines.terms(velocity))
    for _ in range(schedule.rounds):
        forward, backward = (
            warp(frame, integrate(velocity * half, SQUARINGS - 1)) for frame, half in ((source, 0.5), (target, -0.5))
        )
        residual = forward - backward
        slopes = torch.gradient(forward.add_(backward), spacing=2.0, dim=axes)
        weights = weigh(residual)
        weighted = [slope * weights for slope in slopes]
        curvature = [torch.stack([(row * slope).sum(1) for row in weighted], 1) for slope in slopes]
        downhill = -cosines.terms(torch.stack([(row * residual).sum(1) for row in weighted], 1)) - stiffness * change
        step = _conjugate_gradients(curvature, stiffness + schedule.damping, downhill, cosines, schedule.gradient_steps)
        change += step
        velocity = velocity + cosines.maps(step)
    return velocity


def _conjugate_gradients(
    curvature: list[Tensor], stiffness: Tensor, remaining: Tensor, cosines: _Cosines, steps: int
) -> Tensor:
    """Solves each frame's normal equations. `curvature` holds the columns of every pixel's matrix."""
    within = tuple(range(1, remaining.ndim))
    diagonal = stiffness + torch.stack([column[:, axis] for axis, column in enumerate(curvature)], 1).mean(within, True)
    solution, direction = torch.zeros_like(remaining), remaining / diagonal
    size = (remaining * direction).sum(within, True)
    for _ in range(steps):
        moved = cosines.maps(direction)
        force = curvature[0] * moved[:, :1]
        for axis, column in enumerate(curvature[1:], 1):
            force.addcmul_(column, moved[:, axis, None])
        response = cosines.terms(force).addcmul_(stiffness, direction)
        length = size / (direction * response).sum(within, True).clamp_min(1e-20)
        solution += length * direction
        remaining = remaining - length * response
        scaled = remaining / diagonal
        size, before = (remaining * scaled).sum(within, True), size
        direction = scaled + direction * (size / before.clamp_min(1e-20))
    return solution
