"""Frames as the tracker sees them, in training and in use."""

import torch
import torch.nn.functional as F
from torch import Tensor

from anatomotion.models.warping import resize

WHITE_QUANTILE = 0.99


def resampled(maps: Tensor, shape: tuple[int, ...]) -> Tensor:
    """(batch, channels, ...) on `shape` pixels over the same extent, without aliasing within a slice."""
    planes = F.interpolate(maps.flatten(1, -3), shape[-2:], mode="bilinear", antialias=True)
    return planes if len(shape) == 2 else resize(planes.unflatten(1, maps.shape[1:3]), shape)


def network_frames(frames: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Resample (frames, planes, ...) to `shape`, and scale to [0, 1].

    All frames of a plane share one scale, since the method takes tissue to keep its intensity.
    """
    by_plane = resampled(frames.float(), shape).movedim(1, -1)
    values = by_plane.flatten(0, -2).T
    black = values.amin(1)
    white = values.kthvalue(int(WHITE_QUANTILE * values.shape[1]), dim=1).values
    span = (white - black).clamp_min(torch.finfo(torch.float32).tiny)
    return ((by_plane - black) / span).clamp(0, 1).movedim(-1, 1).contiguous()
