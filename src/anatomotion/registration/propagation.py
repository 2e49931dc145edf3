"""Moving arrays through in-plane steps, which are (slices, rows, columns, 2) in pixels, x first."""

import numpy as np
import torch

from anatomotion.core.images import Array
from anatomotion.models.warping import warp


def pull_labels(labels: Array, steps: Array) -> Array:
    """Nearest-neighbour resampling as ITK does it: halves round up, and outside the image is 0."""
    slices, rows, columns = labels.shape
    x = np.floor(np.arange(columns) + steps[..., 0] + 0.5).astype(np.intp)
    y = np.floor(np.arange(rows)[:, None] + steps[..., 1] + 0.5).astype(np.intp)
    padded = np.pad(labels, [(0, 0), (1, 1), (1, 1)])
    return padded[np.arange(slices)[:, None, None], y.clip(-1, rows) + 1, x.clip(-1, columns) + 1]


def pull_values(values: Array, steps: Array) -> Array:
    """Linear resampling of (slices, rows, columns, channels)."""
    moved = warp(torch.from_numpy(values).movedim(-1, 1), torch.from_numpy(steps).movedim(-1, 1))
    return moved.movedim(1, -1).numpy()


def chain(first: Array, then: Array) -> Array:
    """The single step that equals `first`, and then `then` from wherever that led."""
    return first + pull_values(then, first)
