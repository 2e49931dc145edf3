"""Smoothing motion over time, and making it safe to hand out."""

import torch
from torch import Tensor

from anatomotion.registration.halfway import unfolded

# Shorter sequences have no frames to spare.
FEWEST_FRAMES = 10
# A parabola through five frames, which keeps the height of a peak.
WEIGHTS = torch.tensor([-3, 12, 17, 12, -3]) / 35
# In working pixels of half-way field. A frame this far off its neighbours' course has really jumped.
JUMP = 0.3


def closes_loop(frames: Tensor) -> bool:
    """Whether the last frame leads on to the first, as any frame does to the next."""
    changes = torch.stack([(frame - frames[index - 1]).square().mean() for index, frame in enumerate(frames)])
    return len(frames) >= FEWEST_FRAMES and bool(changes[0] <= 1.2 * changes[1:].max())


def smooth_in_time(maps: Tensor, reference: int, looped: bool, jump: float = JUMP) -> Tensor:
    """Of (frames, planes, ...). The reference stays as it is, and so do the ends unless they meet."""
    count, smoothed = len(maps), maps.clone()
    if count < FEWEST_FRAMES:
        return smoothed
    for frame in set(range(count) if looped else range(2, count - 2)) - {reference}:
        change = torch.tensordot(WEIGHTS, maps[(frame + torch.arange(-2, 3)) % count].float(), 1) - maps[frame]
        size = change.square().mean(tuple(range(1, change.ndim)), keepdim=True)
        smoothed[frame] += change * (-(size / jump**2).square()).exp()
    return smoothed


def settled(halfways: Tensor, fade: Tensor, reference: int, looped: bool) -> Tensor:
    """Smooth in time, still at the window's rim, and free of folds."""
    smoothed = smooth_in_time(halfways, reference, looped)
    for frame in smoothed:
        frame.copy_(unfolded(frame * fade))
    return smoothed
