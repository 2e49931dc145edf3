"""Shaded 3-D views of a label map, drawn from the depth of the first voxel along each ray."""

import numpy as np
from scipy import ndimage

from anatomotion.core.images import Array

LIGHT = np.array([0.45, -0.35, 0.82])
AMBIENT = 0.28
# A larger jump in depth between neighbouring pixels is an outline, not a slope.
STEEPEST = 2.5


def shaded(ids: Array, palette: Array, spacing_mm: tuple[float, ...]) -> Array:
    """RGB of (rows, depth, columns) labels, seen from depth 0."""
    first = (ids != 0).argmax(1)
    seen = np.take_along_axis(ids, first[:, None], 1)[:, 0]
    covered = (seen != 0).astype(np.float32)
    depth_mm = ndimage.gaussian_filter(first * spacing_mm[1] * covered, 0.9)
    depth_mm /= ndimage.gaussian_filter(covered, 0.9).clip(1e-3)
    slopes = [ndimage.sobel(depth_mm, axis) / 8 / mm for axis, mm in enumerate(spacing_mm[::2])]
    normals = np.stack([-slopes[0], slopes[1], np.ones_like(covered)], -1).clip(-STEEPEST, STEEPEST)
    light = (normals @ LIGHT / np.linalg.norm(normals, axis=-1)).clip(0)
    haze = 1 - 0.45 * first / ids.shape[1]
    return palette[seen] * (covered * haze * (AMBIENT + (1 - AMBIENT) * light))[..., None]
