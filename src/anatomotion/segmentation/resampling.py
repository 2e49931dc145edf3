"""Between an upright scan's voxels and a network's. Both grids cover the same extent."""

import numpy as np
import torch
from torch import Tensor

from anatomotion.core.images import Array

HU_RANGE = (-1024, 3071)
SLICES_AT_ONCE = 32

Box = tuple[slice, ...]


def interpolation_matrix(new: int, old: int) -> Tensor:
    """(new, old) weights: linear interpolation, averaged over each new voxel where that is the larger."""
    samples = max(1, round(old / new))
    positions = ((torch.arange(new * samples) + 0.5) * old / (new * samples) - 0.5).clamp(0, old - 1)
    return (1 - (positions[:, None] - torch.arange(old)).abs()).clamp_min(0).unflatten(0, (new, samples)).mean(1)


def shape_at(shape: tuple[int, ...], spacing_mm: tuple[float, ...], new_mm: float) -> tuple[int, ...]:
    return tuple(max(1, round(n * mm / new_mm)) for n, mm in zip(shape, spacing_mm, strict=True))


def resized(hu: Array, shape: tuple[int, ...]) -> Tensor:
    z, y, x = (interpolation_matrix(new, old) for new, old in zip(shape, hu.shape, strict=True))
    # Clamped first, so that a padding value such as -3024 does not bleed into its neighbours.
    planes = [
        y
        @ torch.from_numpy(np.array(hu[start : start + SLICES_AT_ONCE], np.float32, order="C")).clamp_(*HU_RANGE)
        @ x.T
        for start in range(0, len(hu), SLICES_AT_ONCE)
    ]
    return torch.tensordot(z, torch.cat(planes), 1)


def to_network_grid(hu: Array, spacing_mm: tuple[float, ...], network_mm: float) -> Tensor:
    return resized(hu, shape_at(hu.shape, spacing_mm, network_mm))


def span(flags: Tensor) -> slice:
    indices = flags.nonzero()
    return slice(int(indices[0]), int(indices[-1]) + 1)


def support(matrices: list[Tensor], new: Box) -> Box:
    """The old voxels that a box of new ones draws on."""
    return tuple(span(matrix[axis].any(0)) for matrix, axis in zip(matrices, new, strict=True))


def interpolate(values: Tensor, matrices: list[Tensor], new: Box, old: Box) -> Tensor:
    """From (..., z, y, x) values in the box `old` to the box `new`."""
    z, y, x = (matrix[rows, columns] for matrix, rows, columns in zip(matrices, new, old, strict=True))
    return y @ (z @ values.flatten(-2)).unflatten(-1, values.shape[-2:]) @ x.T
