"""Motion as a half-way field h: the point x shows at x + h(x) in the source and at x - h(x) in the target.

Negating it gives the exact inverse. Unlike a stationary velocity, it can keep a crease where wall meets blood.
"""

from itertools import combinations

import torch
from torch import Tensor

from anatomotion.models.warping import SQUARINGS, integrate, warp
from anatomotion.registration.filters import blur

# Whole steps would swing to and fro where tissue stretches much.
INVERSION_STEPS, RELAXATION = 8, 0.75
# The field's steepest allowed slope. At 1 it would fold; at this, a length can shrink to a sixth.
STEEPEST = 0.7
UNFOLDING_ROUNDS = 40


def from_velocity(velocity: Tensor) -> Tensor:
    to_source, to_target = (integrate(velocity * half, SQUARINGS - 1) for half in (0.5, -0.5))
    return warp(to_source - to_target, -(to_source + to_target) / 2) / 2


def pulling_field(halfway: Tensor) -> Tensor:
    """On the target: the step to where each point lies in the source."""
    step = halfway
    for _ in range(INVERSION_STEPS):
        step = step.lerp(warp(halfway, step), RELAXATION)
    return 2 * step


def unfolded(halfway: Tensor) -> Tensor:
    """Smoothed wherever it comes near to folding either frame."""
    for _ in range(UNFOLDING_ROUNDS):
        steep = _too_steep(halfway)
        chosen = steep.flatten(1).any(1)
        if not chosen.any():
            break
        share = (4 * blur(steep[chosen].float(), 1.0)).clamp_max(1)
        halfway = halfway.index_put((chosen,), halfway[chosen].lerp(blur(halfway[chosen], 1.0), share))
    return halfway


def _too_steep(halfway: Tensor) -> Tensor:
    """By the largest eigenvalue of the symmetric slope, in each plane of two axes."""
    axes = halfway.shape[1]
    slopes = torch.gradient(halfway, dim=tuple(range(-1, -1 - axes, -1)))
    steep = torch.zeros_like(halfway[:, 0], dtype=torch.bool)
    for first, second in combinations(range(axes), 2):
        a, b, shear = (
            slopes[first][:, first],
            slopes[second][:, second],
            slopes[first][:, second] + slopes[second][:, first],
        )
        steep |= (a + b).abs() + torch.hypot(a - b, shear) > 2 * STEEPEST
    return steep[:, None]
