"""Block skeletons with any count of vertebrae and ribs, for testing the choice of names without a network."""

import numpy as np

from anatomotion.anatomy.spine import RIB_ID, SACRUM, SIDES, Spine
from anatomotion.anatomy.torso import NAMES
from anatomotion.core.grid import Grid
from anatomotion.core.images import LabelMap

VOXEL_MM, STEP, MIDDLE = 3.0, 8, 60


def skeleton(thoracic=12, lumbar=5, left=range(1, 13), right=range(1, 13), sway=0):
    """Correctly labelled. `left` and `right` are the rib numbers, and `sway` bends the spine sideways, in voxels."""
    spine = Spine(thoracic, lumbar)
    array = np.zeros((STEP * (len(spine.levels) + 3), 60, 2 * MIDDLE), np.uint8)
    array[2 : 2 * STEP, 38:48, MIDDLE - 10 : MIDDLE + 10] = SACRUM
    for index, level in enumerate(spine.levels):
        z, x = STEP * (index + 2), MIDDLE + round(sway * np.sin(index / 3))
        array[z : z + STEP - 1, 36:48, x - 6 : x + 6] = level
        number = spine.rib_number(level)
        for side, numbers, sign in zip(SIDES, (left, right), (1, -1), strict=True):
            if number in numbers:
                for angle in np.linspace(0.4, 2.4 if 1 <= number <= 11 else 0.9, 120):
                    across = sign * round(30 * np.sin(angle))
                    # Ribs tilt with their vertebra.
                    at_z = z + 5 - round(3 * (angle - 0.4) + across * sway * np.cos(index / 3) / 3 / STEP)
                    at_y, at_x = round(24 + 22 * np.cos(angle)), x + across
                    array[at_z : at_z + 2, at_y : at_y + 2, at_x : at_x + 2] = RIB_ID[side, number]
    return label_map(array)


def label_map(array):
    return LabelMap(np.array(array, order="C"), Grid.axis_aligned(array.shape[::-1], (VOXEL_MM,) * 3), NAMES)
