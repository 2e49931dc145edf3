"""Between an upright scan's voxels and the network's. Both grids cover the same extent."""

import numpy as np
import torch
from torch import Tensor

from anatomotion.core.images import Array

HU_RANGE = (-1024, 3071)
SLICES_AT_ONCE = 32


def interpolation_matrix(new: int, old: int) -> Tensor:
    """(new, old) weights: linear interpolation, averaged over each new voxel where that is the larger."""
    samples = max(1, round(old / new))
    positions = ((torch.arange(new * samples) + 0.5) * old / (new * samples) - 0.5).clamp(0, old - 1)
    return (1 - (positions[:, None] - torch.arange(old)).abs()).clamp_min(0).unflatten(0, (new, samples)).mean(1)


def to_network_grid(hu: Array, spacing_mm: tuple[float, ...], network_mm: float) -> Tensor:
    z, y, x = (
        interpolation_matrix(max(1, round(n * mm / network_mm)), n) for n, mm in zip(hu.shape, spacing_mm, strict=True)
    )
    # Clamped first, so that a padding value such as -3024 does not bleed into its neighbours.
    planes = [
        y
        @ torch.from_numpy(np.array(hu[start : start + SLICES_AT_ONCE], np.float32, order="C")).clamp_(*HU_RANGE)
        @ x.T
        for start in range(0, len(hu), SLICES_AT_ONCE)
    ]
    return torch.tensordot(z, torch.cat(planes), 1)
