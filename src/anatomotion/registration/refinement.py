"""Refining a network's motion for the case at hand, by texture where that is kept and by outlines where it is not.

In a contracting heart, trabeculae merge with the wall and tissue changes slice, so texture alone underrates motion.
But where motion explains nearly all of the change, texture is more exact than any outline.
"""

import torch
from torch import Tensor

from anatomotion.models.warping import warp
from anatomotion.registration.filters import blur
from anatomotion.registration.scores import case_score, local_variance
from anatomotion.registration.solver import Schedule, refine

BY_TEXTURE = Schedule(rounds=4, stretching=3.0, bending=50.0, straightening=50.0, shortest_wave=5.0, gradient_steps=16)
BY_OUTLINES = Schedule(
    rounds=3, stretching=30.0, bending=300.0, straightening=50.0, shortest_wave=6.0, gradient_steps=8
)
# In working pixels.
TEXTURE_BLUR, OUTLINE_BLUR, NOISE_BLUR = 0.6, 1.2, 1.5
OUTLINE_WEIGHT, TEXTURE_SHARE = 250.0, 0.5
# The residual over the heart, beyond noise, from which outlines begin to lead and at which they have taken over.
UNEXPLAINED = (0.015, 0.035)
# What is left of white noise's variance by NOISE_BLUR, over what it takes away.
NOISE_LEFT = 0.35


def refine_pair(
    source: Tensor, target: Tensor, before: Tensor, now: Tensor, expected_score: Tensor, start: Tensor
) -> Tensor:
    """A better half-way field than `start`. `before` and `now` are the classes' shares in source and target."""
    source, target = blur(source, TEXTURE_BLUR), blur(target, TEXTURE_BLUR)

    def texture_weights(residual: Tensor) -> Tensor:
        return expected_score * case_score(residual) / local_variance(residual)

    def joint_weights(residual: Tensor) -> Tensor:
        return torch.cat([TEXTURE_SHARE * texture_weights(residual[:, :1]), torch.full_like(before, OUTLINE_WEIGHT)], 1)

    by_texture = refine(source, target, start, texture_weights, BY_TEXTURE)
    pair = [torch.cat([image, blur(shares, OUTLINE_BLUR)], 1) for image, shares in ((source, before), (target, now))]
    by_outlines = refine(pair[0], pair[1], start, joint_weights, BY_OUTLINES)
    residual = warp(source, by_texture) - warp(target, -by_texture)
    unexplained = _beyond_noise(residual, warp(before.sum(1, keepdim=True), by_texture))
    return by_texture.lerp(
        by_outlines, ((unexplained - UNEXPLAINED[0]) / (UNEXPLAINED[1] - UNEXPLAINED[0])).clamp(0, 1)
    )


def _beyond_noise(residual: Tensor, heart: Tensor) -> Tensor:
    """Each plane's root mean square over the heart, less what its noise would give."""
    smooth = blur(residual, NOISE_BLUR)
    excess = (smooth.square() - NOISE_LEFT * (residual - smooth).square()) * heart
    return (excess.sum((2, 3), True) / heart.sum((2, 3), True).clamp_min(1)).relu().sqrt()
