"""Operations on a 3 mm CT. Each changes `hu` and the structure's mask `wanted`, which are [z, y, x], in place."""

import numpy as np
from scipy import ndimage

FAT_HU, MUSCLE_HU, METAL_HU = -95, 45, 3000


def nephrectomy(hu, wanted):
    hu[ndimage.binary_dilation(wanted)] = FAT_HU
    wanted[:] = False


def fracture(hu, wanted):
    """A gap of 9 mm in the middle of a rib."""
    middle = int(np.median(np.nonzero(wanted)[1]))
    gap = ndimage.binary_dilation(wanted) & (np.abs(np.arange(hu.shape[1]) - middle) <= 1)[:, None]
    hu[gap], wanted[gap] = MUSCLE_HU, False


def pedicle_screws(hu, wanted):
    """Two screws, 48 mm long, with streaks in their slices."""
    z, y, x = np.round(ndimage.center_of_mass(wanted)).astype(int)
    rows, columns = np.indices(hu.shape[1:])
    for side in (x - 4, x + 4):
        rays = np.sin(14 * np.arctan2(rows - y, columns - side)) * np.exp(-np.hypot(rows - y, columns - side) / 15)
        hu[z + 1 : z + 3] += (250 * rays).astype(hu.dtype)
        hu[z + 1 : z + 3, y - 10 : y + 6, side - 1 : side + 1] = METAL_HU


OPERATIONS = {nephrectomy: "kidney_left", fracture: "rib_left_10", pedicle_screws: "vertebrae_L3"}
