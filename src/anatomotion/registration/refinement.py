"""Refining a network's motion for the case at hand, by texture where that is kept and by outlines where it is not.

In a contracting heart, trabeculae merge with the wall and tissue changes slice, so texture alone underrates motion.
But where motion explains nearly all of the change, texture is more exact than any outline.
"""

from functools import partial

import torch
from torch import Tensor

from anatomotion.models.warping import warp
from anatomotion.registration.filters import blur
from anatomotion.registration.scores import case_score, local_variance
from anatomotion.registration.solver import Schedule, refine

BY_TEXTURE = Schedule(rounds=2, stretching=3.0, bending=50.0, straightening=50.0, shortest_wave=5.0, gradient_steps=16)
BY_OUTLINES = Schedule(
    rounds=3, stretching=30.0, bending=300.0, straightening=50.0, shortest_wave=6.0, gradient_steps=8
)
OUTLINE_WEIGHT, TEXTURE_SHARE = 250.0, 0.5
# The residual over the heart, beyond noise, from which outlines begin to lead and at which they have taken over.
UNEXPLAINED = (0.015, 0.035)
# A blur in working pixels, and what it leaves of noise's variance over what it takes away.
NOISE_BLUR, NOISE_LEFT = 1.5, 0.12
# A heart whose half-way field has less than this slope is all but rigid, and is held so many times stiffer.
RIGID_SLOPE, RIGID_STIFFNESS = 0.045, 12.0


def refine_pair(
    source: Tensor, target: Tensor, before: Tensor, habit: Tensor, now: Tensor, expected_score: Tensor, start: Tensor
) -> Tensor:
    """A better half-way field than `start`. `before` and `now` are the classes' shares in source and target.

    `habit` is how the outliner would redraw `before`. Where little moves, that is allowed for, or it would be strain.
    """
    heart = warp(before.sum(1, keepdim=True), start)
    rigidity = 1 / (1 + (_over(heart, _squared_slope(start)) / RIGID_SLOPE**2) ** 2)
    trust = expected_score / (1 + RIGID_STIFFNESS * rigidity)
    halfway = refine(source, target, start, partial(_texture_weights, trust), BY_TEXTURE)
    residual = warp(source, halfway) - warp(target, -halfway)
    smooth = blur(residual, NOISE_BLUR)
    unexplained = _over(heart, smooth.square() - NOISE_LEFT * (residual - smooth).square()).relu().sqrt()
    lead = ((unexplained - UNEXPLAINED[0]) / (UNEXPLAINED[1] - UNEXPLAINED[0])).clamp(0, 1)

    if (kept := lead.flatten() < 1).any():
        halfway[kept] = refine(
            source[kept], target[kept], start[kept], partial(_texture_weights, trust[kept]), BY_TEXTURE, halfway[kept]
        )
    if (lost := lead.flatten() > 0).any():
        first, second = (torch.cat(parts, 1)[lost] for parts in ((source, before + rigidity * habit), (target, now)))
        by_outlines = refine(first, second, start[lost], partial(_joint_weights, expected_score[lost]), BY_OUTLINES)
        halfway[lost] = halfway[lost].lerp(by_outlines, lead[lost])
    return halfway


def _texture_weights(trust: Tensor, residual: Tensor) -> Tensor:
    return trust * case_score(residual) / local_variance(residual)


def _joint_weights(trust: Tensor, residual: Tensor) -> Tensor:
    weights = torch.full_like(residual, OUTLINE_WEIGHT)
    weights[:, :1] = TEXTURE_SHARE * _texture_weights(trust, residual[:, :1])
    return weights


def _squared_slope(field: Tensor) -> Tensor:
    """Of its symmetric part, which a rotation does not have."""
    along_y, along_x = torch.gradient(field, dim=(2, 3))
    return along_x[:, :1].square() + along_y[:, 1:].square() + (along_x[:, 1:] + along_y[:, :1]).square() / 2


def _over(heart: Tensor, values: Tensor) -> Tensor:
    """Each plane's mean."""
    return (values * heart).sum((2, 3), True) / heart.sum((2, 3), True).clamp_min(1)
