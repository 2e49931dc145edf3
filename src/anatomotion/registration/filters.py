"""Separable linear filters as matrix products, which on a CPU beat convolutions. Maps are (..., *shape)."""

from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor


def along_axes(maps: Tensor, matrices: Sequence[Tensor]) -> Tensor:
    """Apply one (new, old) matrix to each of the last axes."""
    maps = maps @ matrices[-1].T.to(maps)
    for axis in range(-2, -len(matrices) - 1, -1):
        maps = (matrices[axis].to(maps) @ maps.flatten(axis + 1)).unflatten(-1, maps.shape[axis + 1 :])
    return maps


@lru_cache(64)
def _gaussian(size: int, sigma: float) -> Tensor:
    distances = (torch.arange(size)[:, None] - torch.arange(size)).abs() / sigma
    # Cut off, since the far tail is denormal numbers, which are slow.
    weights = (-distances.square() / 2).exp() * (distances < 4)
    return weights / weights.sum(1, keepdim=True)


def blur(maps: Tensor, sigma: float) -> Tensor:
    """Of (batch, channels, *shape), by a Gaussian of `sigma` pixels."""
    return along_axes(maps, [_gaussian(size, sigma) for size in maps.shape[2:]])
