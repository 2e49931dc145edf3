"""Tissue maps: labels with the fat, muscle and cortex around them that a CT would show."""

import numpy as np
from scipy import ndimage

from anatomotion.core.images import Array
from anatomotion.training.synthesis import BONES, CORTEX, FAT, MUSCLE, VERTEBRAE_AND_RIBS

CLOSING_MM = 45.0
MUSCLE_MM = 7.0
FAT_MM = 22.0


def tissue_map(labels: Array, spacing_mm: tuple[float, ...]) -> Array:
    """Grow a body around a fully labelled map; `spacing_mm` is in the array's order."""
    tissues = labels.copy()
    bone = np.isin(labels, BONES)
    interior = ndimage.minimum_filter(labels, 3) == ndimage.maximum_filter(labels, 3)
    tissues[bone & ~interior] = CORTEX

    step = (slice(None, None, 2),) * 3
    coarse_mm = [2 * mm for mm in spacing_mm]
    dilated = ndimage.distance_transform_edt(labels[step] == 0, coarse_mm) < CLOSING_MM
    outside_mm = CLOSING_MM - ndimage.distance_transform_edt(np.pad(dilated, [(0, 0), (1, 1), (1, 1)]), coarse_mm)
    beyond_mm = ndimage.distance_transform_edt(outside_mm[:, 1:-1, 1:-1] > 0, coarse_mm) * (labels[step] == 0)
    from_bone_mm = ndimage.distance_transform_edt(~np.isin(labels[step], VERTEBRAE_AND_RIBS), coarse_mm)
    filler = np.where(beyond_mm < FAT_MM, FAT, 0)
    filler[(from_bone_mm < MUSCLE_MM) | ((beyond_mm > 0) & (beyond_mm < MUSCLE_MM))] = MUSCLE
    filler = filler[np.ix_(*(np.arange(n) // 2 for n in labels.shape))]
    return np.where(labels == 0, filler, tissues).astype(np.uint8)
