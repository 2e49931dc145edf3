"""Other ways to part a spine into bones, for when the count does not fit the landmarks."""

from collections.abc import Iterator

import numpy as np

from anatomotion.anatomy.spine import C2, C7
from anatomotion.core.images import Array
from anatomotion.correction.column import Column
from anatomotion.correction.vertebrae import Votes
from anatomotion.correction.voxels import Voxels

# Costs, as in the choice of a sequence: of a recount that makes the sizes even, and per doubling of unevenness.
SPLIT, MERGER, UNEVEN = 2.0, 3.0, 6.0
# Thick slices fuse the neck's vertebrae.
NECK_DISCOUNT = 2.5


def recounts(spine: Voxels, votes: Votes, bone_of: Array, column: Column) -> Iterator[tuple[float, Array]]:
    """The likeliest split of one bone and the likeliest merger of two: each one's cost and bone numbers."""
    bones = column.bones
    sizes, called = column.volumes_ml[bones], column.label_ml[bones].argmax(1)
    discount = NECK_DISCOUNT * ((called >= C7) & (called < C2))

    def doublings(first: int, stop: int) -> float:
        around = np.concatenate([sizes[max(first - 2, 0) : first], sizes[stop : stop + 2]])
        return float(np.log2(sizes[first:stop].sum() / np.median(around)))

    inner = range(1, len(bones) - 1)
    if splits := [(UNEVEN * abs(1 - doublings(n, n + 1)) - discount[n], n) for n in inner]:
        cost, index = min(splits)
        own = column.place_of == bones[index]
        upwards = column.centres_mm[bones[index] + 1] - column.centres_mm[bones[index] - 1]
        # Votes for two bones blur into one peak, but they keep their order.
        height = (3 * votes.centres_mm[votes.cell_of[own]] + spine.positions[own]) @ upwards
        split = bone_of.copy()
        split[np.flatnonzero(own)[height > np.median(height)]] = bone_of.max() + 1
        yield SPLIT + max(cost, 0), split
    if mergers := [(UNEVEN * abs(doublings(n, n + 2)), n) for n in inner[:-1]]:
        cost, index = min(mergers)
        pair = np.isin(column.place_of, bones[index : index + 2])
        yield MERGER + cost, np.where(pair, bone_of[pair].min(), bone_of)
