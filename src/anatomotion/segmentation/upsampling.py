"""From a network's candidates to smooth labels on the scan's own voxels."""

import numpy as np
import torch
from scipy import ndimage

from anatomotion.core.images import Array
from anatomotion.segmentation.candidates import Candidates
from anatomotion.segmentation.resampling import SLICES_AT_ONCE, interpolate, interpolation_matrix, span, support

# A network is wrong more often than its probabilities say, and also misses voxels outside what it drew.
OVERCONFIDENCE = 2.0


def expected_dice(mean_uncertainty: Array) -> Array:
    """Of structures whose voxels have this mean uncertainty, from 0 to 1."""
    return (1 - mean_uncertainty) ** OVERCONFIDENCE


def upsample(candidates: Candidates, shape: tuple[int, ...], numbered: list[int]) -> tuple[Array, Array]:
    """Labels, and the probability in per cent that each voxel's is wrong.

    Each structure is interpolated inside its own box. The `numbered` bones are named later, so for them only doubt
    about being bone counts.
    """
    matrices = [interpolation_matrix(new, old) for new, old in zip(shape, candidates.shape, strict=True)]
    labels, uncertainty = np.zeros(shape, np.uint8), np.zeros(shape, np.uint8)
    is_numbered = np.isin(np.arange(256), numbered)
    for start in range(0, shape[0], SLICES_AT_ONCE):
        planes = slice(start, min(start + SLICES_AT_ONCE, shape[0]))
        old_planes = span(matrices[0][planes].any(0))
        part = candidates[(old_planes,)]
        touched = (part.labels[..., 0] | part.labels[..., 1]).amax(0) > 0
        if not touched.any():
            continue
        rows, columns = (span(matrices[1 + axis][:, span(touched.any(1 - axis))].any(1)) for axis in (0, 1))
        slab = (planes, rows, columns)
        within = [matrix[axis] for matrix, axis in zip(matrices, slab, strict=True)]
        old = support(matrices, slab)
        winners, best, background = _contest(candidates[old], [m[:, axis] for m, axis in zip(within, old, strict=True)])
        winners *= background < 0.5
        labels[slab] = winners
        wrong = np.minimum(background, 1 - background)
        np.subtract(1, best, out=wrong, where=(winners > 0) & ~is_numbered[winners])
        uncertainty[slab] = wrong.clip(0, 1) * 100 + 0.5
    return labels, uncertainty


def _contest(candidates: Candidates, matrices: list[torch.Tensor]) -> tuple[Array, Array, Array]:
    """The likeliest structure, its probability and the background's."""
    everything = (slice(None),) * 3
    background = interpolate(candidates.probability_of(0), matrices, everything, everything).numpy()
    winners, best = np.zeros(background.shape, np.uint8), np.zeros_like(background)
    for label, box in enumerate(ndimage.find_objects(candidates.labels[..., 0].numpy()), start=1):
        reached = [matrix[:, axis].any(1) for matrix, axis in zip(matrices, box or (), strict=False)]
        if box and all(flags.any() for flags in reached):
            new = tuple(map(span, reached))
            old = support(matrices, new)
            challenger = interpolate(candidates[old].probability_of(label), matrices, new, old).numpy()
            np.copyto(winners[new], label, where=challenger > best[new], casting="unsafe")
            np.maximum(best[new], challenger, out=best[new])
    return winners, best, background
