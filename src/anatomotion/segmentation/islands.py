"""Removing specks and stray pieces from a prediction."""

import numpy as np
from scipy import ndimage

from anatomotion.core.images import Array
from anatomotion.segmentation.inference import Candidates

SPECK_VOXELS = 4
# Bowel and cartilage really are many pieces, and any structure can leave the scan and come back.
MANY_PIECES = {"small_bowel", "colon", "duodenum", "costal_cartilages"}
SMALLEST_SHARE = 0.15
# Thin bones break up at the network's spacing, so pieces this close count as one.
GAP_VOXELS = 2


def remove_islands(candidates: Candidates, names: dict[int, str]) -> None:
    """Turn stray pieces into background, in place."""
    winners = candidates.labels[..., 0].numpy()
    stray = np.zeros(winners.shape, bool)
    for label, box in enumerate(ndimage.find_objects(winners), start=1):
        if box is None:
            continue
        mask = winners[box] == label
        pieces = ndimage.label(ndimage.maximum_filter(mask, GAP_VOXELS + 1))[0] * mask
        sizes = np.bincount(pieces.ravel())[1:]
        minor = sizes < (0 if names[label] in MANY_PIECES else SMALLEST_SHARE * sizes.max())
        minor &= ~np.isin(np.arange(1, len(sizes) + 1), _on_scan_edge(pieces, box, winners.shape))
        dropped = np.flatnonzero(minor | (sizes < SPECK_VOXELS)) + 1
        stray[box] |= np.isin(pieces, dropped)
    winners[stray] = 0


def _on_scan_edge(pieces: Array, box: tuple[slice, ...], shape: tuple[int, ...]) -> Array:
    faces = [
        pieces.take(end, axis).ravel()
        for axis, (span, n) in enumerate(zip(box, shape, strict=True))
        for end, touches in ((0, span.start == 0), (-1, span.stop == n))
        if touches
    ]
    return np.concatenate([*faces, []])
