"""The mistakes that segmenters make, injected into a clean label map. Each changes `array` in place.

Arrays are [superior, posterior, left], and `levels` are the whole vertebrae from the lowest up.
"""

import numpy as np

from anatomotion.anatomy.spine import C1, RIB_ID, SIDES

PROSTATE, T9 = 22, 35


def _cut_off(array, label, direction, share, new):
    voxels = np.argwhere(array == label)
    along = voxels @ direction
    array[tuple(voxels[along >= np.quantile(along, 1 - share)].T)] = new


def _ribs(array, side):
    present = set(np.flatnonzero(np.bincount(array[array > 0])))
    return [RIB_ID[side, n] for n in range(1, 13) if RIB_ID[side, n] in present]


def two_labels_on_one_bone(array, levels, random):
    index = random.integers(1, len(levels) - 1)
    neighbour = levels[index + random.choice([-1, 1])]
    _cut_off(array, levels[index], random.normal(size=3), random.uniform(0.2, 0.6), neighbour)


def process_of_the_neighbour(array, levels, random):
    index = random.integers(1, len(levels) - 1)
    _cut_off(array, levels[index], np.array([0, 1, 0]), 0.15, levels[index + random.choice([-1, 1])])


def neighbours_share_a_label(array, levels, random):
    index = random.integers(len(levels) - 1)
    array[array == levels[index + 1]] = levels[index]


def neighbours_exchanged(array, levels, random):
    index = random.integers(len(levels) - 1)
    lower, upper = array == levels[index], array == levels[index + 1]
    array[lower], array[upper] = levels[index + 1], levels[index]


def top_levels_off_by_one(array, levels, random):
    """A level is counted twice, so all above it are too low. They are the minority."""
    first = levels[random.integers(len(levels) * 2 // 3, len(levels))]
    array[(array >= first) & (array <= C1)] -= 1


def stray_island(array, levels, random):
    while True:
        box = tuple(slice(start, start + 5) for start in random.integers(1, np.subtract(array.shape, 6)))
        label = random.choice(levels)
        if (
            not array[box].any()
            and not (array[tuple(slice(max(a.start - 20, 0), a.stop + 20) for a in box)] == label).any()
        ):
            array[box] = label
            return


def ribs_off_by_one(array, levels, random):
    ribs = _ribs(array, random.choice(SIDES))
    if len(ribs) > 2:
        array[np.isin(array, ribs[random.integers(1, len(ribs) - 1) :])] -= 1


def two_labels_on_one_rib(array, levels, random):
    ribs = _ribs(array, random.choice(SIDES))
    if len(ribs) > 2:
        index = random.integers(1, len(ribs) - 1)
        _cut_off(
            array, ribs[index], np.array([0, -1, 0]), random.uniform(0.2, 0.6), ribs[index + random.choice([-1, 1])]
        )


def prostate_in_the_chest(array, levels, random):
    if T9 in levels:
        z, y, x = np.argwhere(array == T9).min(0)
        box = array[z : z + 8, max(y - 12, 0) : max(y - 4, 8), x : x + 8]
        box[box == 0] = PROSTATE


FAULTS = [
    two_labels_on_one_bone,
    process_of_the_neighbour,
    neighbours_share_a_label,
    neighbours_exchanged,
    top_levels_off_by_one,
    stray_island,
    ribs_off_by_one,
    two_labels_on_one_rib,
    prostate_in_the_chest,
]
