"""Tracking with a model: its velocity, refined against the frames' texture and the outlines that it sees in them."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from anatomotion.core.progress import Progress, silent
from anatomotion.models.device import mixed_precision
from anatomotion.models.outliner import Outliner, make_guide, soft_dice, with_neighbours
from anatomotion.models.tracker import Tracker
from anatomotion.models.warping import integrate, resize_field, warp
from anatomotion.registration.descent import Ends
from anatomotion.registration.halfway import from_velocity
from anatomotion.registration.motion import Motion
from anatomotion.registration.refinement import refine_pair
from anatomotion.registration.smoothing import FEWEST_FRAMES, closes_loop, settled, smooth_in_time
from anatomotion.registration.window import Window

SLICES_AT_ONCE = 12
# Dice of an outliner with its guide in the guide's own frame. Under it, the slice is like none that it knows.
FAMILIAR = 0.8


@torch.inference_mode()
def track_with_model(
    network: Tracker,
    window: Window,
    frames: Tensor,
    reference: int,
    shares: Tensor,
    ends: Ends | None = None,
    progress: Progress = silent,
) -> Motion:
    """`frames` and the reference's class `shares` are as `window` gives them. A stack's `ends` may change slice."""
    device, (count, slices, *shape) = next(network.parameters()).device, frames.shape
    # With too few frames to smooth over time, the outliner's noise is averaged over a mirror image instead.
    mirror = count < FEWEST_FRAMES
    start = _Reference.of(network, frames[reference].to(device), shares.to(device), mirror)
    halfways = torch.zeros(count, slices, 2, *shape)
    scores, descents = torch.zeros(2, count, slices, 1, *shape, dtype=torch.float16)
    scores[reference] = start.score.cpu()
    others = torch.tensor([frame for frame in range(count) if frame != reference])
    for part in others.split(max(1, SLICES_AT_ONCE // slices)):
        progress(int(part[0]) / count, "Tracking")
        tracked = _track(network, start, frames[part].to(device), ends, mirror)
        for whole, values in zip((halfways, scores, descents), tracked, strict=True):
            whole[part] = values.unflatten(0, (-1, slices)).to(whole)
    looped = closes_loop(frames)
    halfways = settled(halfways, window.fade, reference, looped)
    if ends:
        smoothed = smooth_in_time(descents, reference, looped, math.inf)
        descents = torch.stack([ends.in_order(descent) for descent in smoothed])
    return Motion(window, reference, frames[:, :, None], halfways, looped, scores, descents if ends else None)


@torch.inference_mode()
def tracked_areas(network: Tracker, frames: Tensor, reference: int, mask: Tensor) -> list[float]:
    """A quick look, with no refinement: the size in every frame of the reference's (slices, 1, rows, columns) mask."""
    device, displacement = next(network.parameters()).device, network.displacement
    with mixed_precision(device):
        source = displacement.features(frames[reference, :, None].to(device))
        velocities = (displacement(source, displacement.features(stack[:, None].to(device))) for stack in frames)
        return [float(warp(mask.to(device), resize_field(integrate(v), mask.shape[2:])).sum()) for v in velocities]


@dataclass(frozen=True)
class _Reference:
    """The outliner is used in the `familiar` slices. `habit` is what it would change about the reference's `shares`."""

    image: Tensor
    features: list[Tensor]
    score: Tensor
    shares: Tensor
    familiar: Tensor
    habit: Tensor

    @classmethod
    def of(cls, network: Tracker, stack: Tensor, shares: Tensor, mirror: bool) -> "_Reference":
        image, familiar = stack[:, None], shares.new_zeros(len(stack), dtype=torch.bool)
        seen = shares
        with mixed_precision(stack.device):
            features, score = network.displacement.features(image), network.score(image)
            if network.outliner:
                guide = make_guide(image, image, shares, shares)
                seen = _guided(network.outliner, with_neighbours(stack), guide, mirror)
                familiar = soft_dice(seen, shares, (1, 2, 3)) > FAMILIAR
        return cls(image, features, score, shares, familiar, (seen - shares) * familiar[:, None, None, None])


def _guided(outliner: Outliner, slices: Tensor, guide: Tensor, mirror: bool) -> Tensor:
    flips = [(), (3,)] if mirror else [()]
    return (
        torch.stack([outliner(slices.flip(axes), guide.flip(axes)).flip(axes) for axes in flips])
        .softmax(2)
        .mean(0)[:, 1:]
    )


def _track(
    network: Tracker, start: _Reference, stacks: Tensor, ends: Ends | None, mirror: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Half-way field, expected score and descent of every slice of some frames."""

    def repeated(maps: Tensor) -> Tensor:
        return torch.cat([maps] * len(stacks))

    images, shape = stacks.flatten(0, 1)[:, None], stacks.shape[2:]
    with mixed_precision(stacks.device):
        coarse = network.displacement(
            [repeated(level) for level in start.features], network.displacement.features(images)
        )
        score = network.score(images)
    field, source = resize_field(integrate(coarse), shape), repeated(start.image)
    before, familiar = repeated(start.shares), repeated(start.familiar)
    now = warp(before, field)
    if network.outliner and familiar.any():
        guide = make_guide(images, warp(source, field), now, before)[familiar]
        with mixed_precision(stacks.device):
            now[familiar] = _guided(network.outliner, with_neighbours(stacks).flatten(0, 1)[familiar], guide, mirror)

    descent = torch.zeros_like(images)
    if ends:
        moved_back = warp(now, resize_field(integrate(-coarse), shape)).split(len(start.image))
        found = [ends.find(start.shares, stack) for stack in moved_back]
        before, descent = torch.cat([ends.shown(start.shares, moved) for moved in found]), torch.cat(found)

    expected = torch.minimum(score, repeated(start.score))
    halfway = refine_pair(
        source, images, before, repeated(start.habit), now, expected, resize_field(from_velocity(coarse), shape)
    )
    return halfway, score, descent
