"""Frames as the tracker sees them, in training and in use."""

import torch
import torch.nn.functional as F
from torch import Tensor

WHITE_QUANTILE = 0.99


def network_frames(frames: Tensor, shape: tuple[int, int]) -> Tensor:
    """Resample (frames, slices, rows, columns) to `shape` pixels over the same extent, and scale to [0, 1].

    All frames of a slice share one scale, since the method takes tissue to keep its intensity.
    """
    resized = F.interpolate(frames.float(), shape, mode="bilinear", antialias=True)
    per_slice = resized.transpose(0, 1).flatten(1)
    black = per_slice.amin(1)
    white = per_slice.kthvalue(int(WHITE_QUANTILE * per_slice.shape[1]), dim=1).values
    span = (white - black).clamp_min(torch.finfo(torch.float32).tiny)
    return ((resized - black[:, None, None]) / span[:, None, None]).clamp(0, 1)
