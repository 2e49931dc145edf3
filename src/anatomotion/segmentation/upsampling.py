"""From the network's coarse candidates to smooth labels on the scan's own voxels."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from anatomotion.core.images import Array
from anatomotion.segmentation.inference import Candidates
from anatomotion.segmentation.resampling import SLICES_AT_ONCE, interpolation_matrix

Box = tuple[slice, ...]


def upsample(candidates: Candidates, shape: tuple[int, ...]) -> Array:
    """Interpolates each structure's probability inside its own box, and keeps the largest."""
    matrices = [interpolation_matrix(new, old) for new, old in zip(shape, candidates.labels.shape[:3], strict=True)]
    background = candidates.probability_of(0, (slice(None),))
    structures = []
    for label, box in enumerate(ndimage.find_objects(candidates.labels[..., 0].numpy()), start=1):
        if box is not None:
            fine = tuple(_span(matrix[:, axis].any(1)) for matrix, axis in zip(matrices, box, strict=True))
            coarse = _support(matrices, fine)
            structures.append((label, fine, coarse, candidates.probability_of(label, coarse)))

    labels = np.zeros(shape, np.uint8)
    for start in range(0, shape[0], SLICES_AT_ONCE):
        slab = (slice(start, min(start + SLICES_AT_ONCE, shape[0])), slice(0, shape[1]), slice(0, shape[2]))
        support = _support(matrices, slab)
        best = _interpolate(background[support], matrices, slab, support)
        for label, fine, coarse, probability in structures:
            first, last = max(fine[0].start, slab[0].start), min(fine[0].stop, slab[0].stop)
            if first < last:
                part = (slice(first, last), *fine[1:])
                challenger = _interpolate(probability, matrices, part, coarse)
                holder = best[(slice(first - start, last - start), *fine[1:])]
                np.putmask(labels[part], challenger > holder, label)
                np.maximum(holder, challenger, out=holder)
    return labels


def _span(flags: Tensor) -> slice:
    indices = flags.nonzero()
    return slice(int(indices[0]), int(indices[-1]) + 1)


def _support(matrices: list[Tensor], fine: Box) -> Box:
    return tuple(_span(matrix[axis].any(0)) for matrix, axis in zip(matrices, fine, strict=True))


def _interpolate(values: Tensor, matrices: list[Tensor], fine: Box, coarse: Box) -> Array:
    z, y, x = (matrix[new, old] for matrix, new, old in zip(matrices, fine, coarse, strict=True))
    return (y @ torch.tensordot(z, values, 1) @ x.T).numpy()
