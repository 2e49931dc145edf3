"""Gauss-Newton refinement of the half-way field between two frames, in 2-D or 3-D.

The field is a sum of slow cosines, in which smoothness is a weight per term.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from anatomotion.models.warping import warp
from anatomotion.registration.filters import along_axes, blur

# In pixels, once the frames have moved: a blur before that would stretch with the tissue.
BLUR = 0.8


@dataclass(frozen=True)
class Schedule:
    """Charges against the weighted residuals: `stretching` and `bending` on the first and second derivatives of the
    change from the start, and `straightening` on the second derivatives of the field itself.
    """

    rounds: int
    stretching: float
    bending: float
    straightening: float
    # The shortest wave in the field, in pixels.
    shortest_wave: float = 4.0
    gradient_steps: int = 12
    # Per pixel moved in one round, which keeps a round within the reach of the image's gradient.
    damping: float = 0.2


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
    source: Tensor,
    target: Tensor,
    start: Tensor,
    weigh: Callable[[Tensor], Tensor],
    schedule: Schedule,
    so_far: Tensor | None = None,
) -> Tensor:
    """A better half-way field than `start`. Frames are (batch, channels, *shape).

    `weigh` turns the residuals into the weight of each, anew in every round. `so_far` goes on from an earlier call.
    """
    axes = tuple(range(-1, 1 - source.ndim, -1))
    cosines = _Cosines(source.shape[2:], schedule.shortest_wave, source.device)
    rates = cosines.squared_rates
    to_start, to_straight = rates * (schedule.stretching + schedule.bending * rates), schedule.straightening * rates**2
    first = cosines.terms(start)
    terms = first if so_far is None else cosines.terms(so_far)
    for _ in range(schedule.rounds):
        halfway = cosines.maps(terms)
        forward, backward = warp(source, halfway), warp(target, -halfway)
        residual, both = blur(forward - backward, BLUR), blur(forward + backward, BLUR)
        slopes = torch.gradient(both, dim=axes)
        weights = weigh(residual)
        weighted = [slope * weights for slope in slopes]
        curvature = [torch.stack([(row * slope).sum(1) for row in weighted], 1) for slope in slopes]
        uphill = cosines.terms(torch.stack([(row * residual).sum(1) for row in weighted], 1))
        uphill += to_start * (terms - first) + to_straight * terms
        stiffness = to_start + to_straight + schedule.damping
        terms = terms - _conjugate_gradients(curvature, stiffness, uphill, cosines, schedule.gradient_steps)
    return cosines.maps(terms)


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
