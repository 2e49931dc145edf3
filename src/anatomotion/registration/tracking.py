"""Tracking with a model: its velocity, refined against the frames' texture and the outlines that it sees in them."""

import math
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from anatomotion.core.progress import Progress, silent
from anatomotion.models.device import mixed_precision
from anatomotion.models.outliner import soft_dice, tracked_guide, with_neighbours
from anatomotion.models.tracker import Tracker
from anatomotion.models.warping import integrate, resize_field, warp
from anatomotion.registration.descent import Base, descended, find_descent, in_order
from anatomotion.registration.filters import blur
from anatomotion.registration.motion import Motion
from anatomotion.registration.scores import case_score, local_variance
from anatomotion.registration.smoothing import closes_loop, smooth_in_time
from anatomotion.registration.solver import Schedule, refine
from anatomotion.registration.window import Window

SLICES_AT_ONCE = 12
SCHEDULE = Schedule(rounds=4, stretching=10.0, bending=30.0)
# In working pixels.
TEXTURE_BLUR, OUTLINE_BLUR, NOISE_BLUR = 0.6, 0.7, 1.5
OUTLINE_WEIGHT = 300.0
# Outlines lead where this much of the residual around the heart is more than noise, and texture where less is.
UNEXPLAINED = 0.025
# Dice of an outliner with its guide in the guide's own frame. Under it, the slice is like none that it knows.
FAMILIAR = 0.8


@torch.inference_mode()
def track_with_model(
    network: Tracker,
    window: Window,
    frames: Tensor,
    reference: int,
    shares: Tensor,
    base: Base | None = None,
    progress: Progress = silent,
) -> Motion:
    """`frames` and the reference's class `shares` are as `window` gives them. A `base` may move through the slices."""
    device, (count, slices, *shape) = next(network.parameters()).device, frames.shape
    start = _Reference.of(network, frames[reference].to(device), shares.to(device))
    velocities = torch.zeros(count, slices, 2, *shape)
    scores, descents = torch.zeros(2, count, slices, 1, *shape, dtype=torch.float16)
    scores[reference] = start.score.cpu()
    others = torch.tensor([frame for frame in range(count) if frame != reference])
    for part in others.split(max(1, SLICES_AT_ONCE // slices)):
        progress(int(part[0]) / count, "Tracking")
        tracked = _track(network, start, frames[part].to(device), base)
        for whole, values in zip((velocities, scores, descents), tracked, strict=True):
            whole[part] = values.unflatten(0, (-1, slices)).to(whole)
    looped = closes_loop(frames)
    velocities = smooth_in_time(velocities, reference, looped)
    if base:
        smoothed = smooth_in_time(descents, reference, looped, math.inf)
        descents = torch.stack([base.upwards(in_order(base.upwards(descent))) for descent in smoothed])
    return Motion(window, reference, frames[:, :, None], velocities, looped, scores, base, descents if base else None)


@dataclass(frozen=True)
class _Reference:
    """`outlines` are the outliner's own, so that its habits cancel between frames, in the slices that are `familiar`."""

    image: Tensor
    features: list[Tensor]
    score: Tensor
    shares: Tensor
    outlines: Tensor
    familiar: Tensor

    @classmethod
    def of(cls, network: Tracker, stack: Tensor, shares: Tensor) -> "_Reference":
        image, outlines, familiar = (
            stack[:, None],
            shares,
            torch.zeros(len(stack), dtype=torch.bool, device=stack.device),
        )
        with mixed_precision(stack.device):
            features, score = network.displacement.features(image), network.score(image)
            if network.outliner:
                guide = tracked_guide(image, image, shares, torch.zeros_like(shares[:, :2]))
                seen = network.outliner(with_neighbours(stack), guide).softmax(1)[:, 1:]
                familiar = soft_dice(seen, shares, (1, 2, 3)) > FAMILIAR
                outlines = torch.where(familiar[:, None, None, None], seen, shares)
        return cls(image, features, score, shares, outlines, familiar)


def _track(network: Tracker, start: _Reference, stacks: Tensor, base: Base | None) -> tuple[Tensor, Tensor, Tensor]:
    """Velocity, expected score and descent of every slice of some frames."""

    def repeated(maps: Tensor) -> Tensor:
        return torch.cat([maps] * len(stacks))

    images, shape = stacks.flatten(0, 1)[:, None], stacks.shape[2:]
    with mixed_precision(stacks.device):
        coarse = network.displacement(
            [repeated(level) for level in start.features], network.displacement.features(images)
        )
        score = network.score(images)
    field, source = resize_field(integrate(coarse), shape), repeated(start.image)
    before, shares, familiar = repeated(start.outlines), repeated(start.shares), repeated(start.familiar)
    now = warp(before, field)
    if network.outliner and familiar.any():
        guide = tracked_guide(images, source, shares, field)[familiar]
        with mixed_precision(stacks.device):
            now[familiar] = network.outliner(with_neighbours(stacks).flatten(0, 1)[familiar], guide).softmax(1)[:, 1:]

    descent = torch.zeros_like(images)
    if base:
        moved_back = warp(now, resize_field(integrate(-coarse), shape)).split(len(start.image))
        apex_first = base.upwards(start.outlines)
        found = [find_descent(apex_first, base.upwards(stack), base.reach) for stack in moved_back]
        before = torch.cat([base.upwards(descended(apex_first, sunk, base.reach)) for sunk in found])
        descent = torch.cat([base.upwards(sunk) for sunk in found])

    pair = [
        torch.cat([blur(image, TEXTURE_BLUR), blur(outlines, OUTLINE_BLUR)], 1)
        for image, outlines in ((source, before), (images, now))
    ]
    heart = blur(shares.sum(1, keepdim=True), 2.0)
    weigh = partial(_weights, torch.minimum(score, repeated(start.score)), heart)
    return refine(pair[0], pair[1], resize_field(coarse, shape), weigh, SCHEDULE), score, descent


def _weights(expected_score: Tensor, heart: Tensor, residual: Tensor) -> Tensor:
    """Texture counts by how well it matches. Outlines count by how much of the change is no motion of texture."""
    texture = residual[:, :1]
    mismatch = (blur(texture, NOISE_BLUR).square() * heart).sum((2, 3), True) / heart.sum((2, 3), True).clamp_min(1)
    outlines = OUTLINE_WEIGHT / (1 + (UNEXPLAINED**2 / mismatch.clamp_min(1e-9)) ** 2)
    return torch.cat(
        [expected_score * case_score(texture) / local_variance(texture), outlines.expand_as(residual[:, 1:])], 1
    )
