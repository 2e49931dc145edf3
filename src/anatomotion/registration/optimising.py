"""Tracking with no model: score-weighted optimisation from coarse to fine, in 2-D or 3-D."""

import math
from functools import partial

import numpy as np
import torch
from torch import Tensor

from anatomotion.core.images import Array
from anatomotion.core.progress import Progress, silent
from anatomotion.models.warping import resize, resize_field
from anatomotion.registration.filters import blur
from anatomotion.registration.motion import Motion
from anatomotion.registration.scores import LEAST_VARIANCE, case_score
from anatomotion.registration.smoothing import closes_loop, settled
from anatomotion.registration.solver import Schedule, refine
from anatomotion.registration.window import MARGIN, Framing, Window

# About the most working pixels around the focus, by the number of axes. Larger regions are tracked on coarser pixels.
MOST_PIXELS = {2: 224**2, 3: 80**3}
PIXELS_AT_ONCE = 200_000
COARSEST_PIXELS = 14
FINEST = Schedule(rounds=4, stretching=2.0, bending=0.0, straightening=200.0, shortest_wave=6.0)
COARSER = Schedule(rounds=8, stretching=20.0, bending=0.0, straightening=150.0)
# Before frames are aligned a large residual means motion, so scores count in full only at the finest level.
LEAST_SCORES = (0.0, 0.3, 1.0)


def framing_without_model(focus: Array, spacing: tuple[float, ...], volumetric: bool) -> Framing:
    axes = 3 if volumetric else 2
    covered = [np.flatnonzero(focus.any(tuple({0, 1, 2} - {axis}))) for axis in (2, 1, 0)[:axes]]
    extent = np.prod([(np.ptp(indices) + 1 + MARGIN) * mm for indices, mm in zip(covered, spacing, strict=False)])
    return Framing(max(min(spacing[:axes]), float(extent / MOST_PIXELS[axes]) ** (1 / axes)), volumetric=volumetric)


@torch.inference_mode()
def track_without_model(
    window: Window, frames: Tensor, reference: int, device: torch.device, progress: Progress = silent
) -> Motion:
    """`frames` is as `window` gives it."""
    count, planes, *shape = frames.shape
    frames, halfways = frames[:, :, None], torch.zeros(count, planes, len(shape), *shape)
    others = torch.tensor([frame for frame in range(count) if frame != reference])
    for part in others.split(max(1, PIXELS_AT_ONCE // frames[0].numel())):
        progress(int(part[0]) / count, "Registering")
        source = torch.cat([frames[reference]] * len(part))
        halfways[part] = (
            _register(source.to(device), frames[part].flatten(0, 1).to(device)).unflatten(0, (-1, planes)).cpu()
        )
    looped = closes_loop(frames)
    return Motion(window, reference, frames, settled(halfways, window.fade, reference, looped), looped)


def _register(source: Tensor, target: Tensor) -> Tensor:
    shape = source.shape[2:]
    halfway = source.new_zeros(len(source), len(shape), *shape)
    for level in range(max(0, int(math.log2(max(shape) / COARSEST_PIXELS))), -1, -1):
        size = tuple(max(4, round(n / 2**level)) for n in shape)
        first, second = (resize(blur(frame, 0.7 * 2**level), size) for frame in (source, target))
        halfway = refine(
            first,
            second,
            resize_field(halfway, size),
            partial(_weights, LEAST_SCORES[min(level, 2)]),
            COARSER if level else FINEST,
        )
    return halfway


def _weights(least_score: float, residual: Tensor) -> Tensor:
    """By the whole plane's variance. A local one would give up on whatever has far to go."""
    variance = residual.square().mean(tuple(range(1, residual.ndim)), True) + LEAST_VARIANCE
    return case_score(residual).clamp_min(least_score) / variance
