"""Moving arrays through steps, which are (slices, rows, columns, 2 or 3) in pixels, x first."""

import numpy as np
import torch

from anatomotion.core.images import Array
from anatomotion.models.warping import warp


def pull_labels(labels: Array, steps: Array) -> Array:
    """Nearest-neighbour resampling as ITK does it: halves round up, and outside the image is 0."""
    indices = list(np.ix_(*(np.arange(1, n + 1, dtype=np.int32) for n in labels.shape)))
    for axis, step in enumerate(np.moveaxis(steps, -1, 0), 1):
        indices[-axis] = (indices[-axis] + np.floor(step + 0.5).astype(np.int32)).clip(0, labels.shape[-axis] + 1)
    return np.pad(labels, 1)[tuple(indices)]


def pull_values(values: Array, steps: Array) -> Array:
    """Linear resampling of (slices, rows, columns, channels)."""
    batch = (None,) if steps.shape[-1] == 3 else ()
    moved = warp(*(torch.from_numpy(array)[batch].movedim(-1, 1) for array in (values, steps)))
    return moved.movedim(1, -1).reshape(values.shape).numpy()


def chain(first: Array, then: Array) -> Array:
    """The single step that equals `first`, and then `then` from wherever that led."""
    return first + pull_values(then, first)
