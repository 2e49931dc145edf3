"""Finding each rib among a label map's rib voxels, and the vertebra that it leaves from."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import ndimage
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree

from anatomotion.anatomy.spine import RIB_OF_ID, SIDES, T1
from anatomotion.core.images import Array
from anatomotion.correction.column import Column
from anatomotion.correction.voxels import Voxels, means

# Ribs are followed by their bearing from a point this far in front of the spine: 0 at the back, 180 at the front.
CHEST_CENTRE_MM = 55.0
SECTOR_DEGREES = 6
# In one sector, pieces further apart than this are different ribs.
STACKED_MM = 10.0
BRIDGED_MM = 8.0
SMALLEST_PIECE_ML = 0.03
SAMPLED_POINTS = 300
# Other tools' ribs stop short of the spine, but not by more than this.
ROOT_REACH_MM = 62.0
ROOT_LENGTH_MM = 8.0
# Along the spine, in vertebrae: how far above its vertebra's centre a rib leaves, and how much that varies.
RISE_BY_NUMBER, ROOT_SPREAD = {1: 0.38, 9: 0.45, 10: 0.35, 11: 0.18, 12: 0.0}, 0.25
CUT_ROOT_SPREAD = 0.45
# A rib that climbs out of the scan may leave its vertebra well above that.
HIDDEN_ROOT_SPREAD = 1.0
UNTIED_COST = 6.0


@dataclass(eq=False)
class Rib:
    """`voxels` index the rib voxels. `course_mm` has its height and radius per sector, NaN where it does not pass."""

    voxels: Array
    side: str
    number: int
    course_mm: Array
    place: int | None = None

    def lower_than(self, other: "Rib") -> tuple[int, int]:
        """In how many sectors it runs below the other, and in how many above."""
        drop = (other.course_mm - self.course_mm)[:, 0]
        return int((drop > STACKED_MM).sum()), int((drop < -STACKED_MM).sum())

    def sectors_beside(self, other: "Rib") -> int:
        """The top ribs lie inside each other more than above."""
        return int((np.hypot(*(other.course_mm - self.course_mm).T) > STACKED_MM).sum())


def find_ribs(ribs: Voxels, column: Column | None) -> list[Rib]:
    """`number` is what most of each rib was called. Specks belong to no rib."""
    if not len(ribs):
        return []
    offsets = ribs.positions[:, :2] - _spine_axis(ribs, column)
    across, backwards = np.abs(offsets[:, 0]), offsets[:, 1] + CHEST_CENTRE_MM
    sectors = (np.degrees(np.arctan2(across, backwards)) // SECTOR_DEGREES).astype(int)
    polar = np.stack([ribs.positions[:, 2], np.hypot(across, backwards)], 1)

    def rib_of(voxels: Array) -> Rib:
        side, number = RIB_OF_ID[int(np.bincount(ribs.labels[voxels]).argmax())]
        across_mm = offsets[voxels, 0].mean()
        if column is not None and abs(across_mm) > 15:
            side = SIDES[int(across_mm < 0)]
        count = 180 // SECTOR_DEGREES + 1
        passes = np.bincount(sectors[voxels], minlength=count)[:, None]
        return Rib(voxels, side, number, np.where(passes, means(sectors[voxels], polar[voxels], count), np.nan))

    pieces = ribs.pieces(ribs.labels)
    members = np.split(np.argsort(pieces, kind="stable"), np.bincount(pieces).cumsum()[:-1])
    found = [rib_of(voxels) for voxels in members if len(voxels) * ribs.grid.voxel_ml >= SMALLEST_PIECE_ML]
    owner = list(found)
    for gap_mm, first, second in _links(found, ribs):
        one, other = owner[first], owner[second]
        if one is not other and one.sectors_beside(other) <= (gap_mm == 0):
            joined = rib_of(np.concatenate([one.voxels, other.voxels]))
            owner = [joined if rib in (one, other) else rib for rib in owner]
    whole = list(dict.fromkeys(owner))
    if column is not None:
        for side in SIDES:
            _tie([rib for rib in whole if rib.side == side], ribs, np.hypot(*offsets.T), column)
    return whole


def _spine_axis(ribs: Voxels, column: Column | None) -> Array:
    if column is not None:
        return column.axis_at(ribs.positions[:, 2])
    (right, _), (left, back) = np.quantile(ribs.positions[:, :2], [0.02, 0.98], axis=0)
    return np.array([(left + right) / 2, back - 30])


def _links(pieces: list[Rib], ribs: Voxels) -> list[tuple[float, int, int]]:
    """Pairs of pieces that may be one rib, nearest first: they all but touch, or one carries on the other's label."""
    if not pieces:
        return []
    numbered = np.zeros(len(ribs), int)
    for index, piece in enumerate(pieces, start=1):
        numbered[piece.voxels] = index
    touching = ribs.contacts(numbered)[1:, 1:] > 0
    points = [ribs.positions[piece.voxels[:: 1 + len(piece.voxels) // SAMPLED_POINTS]] for piece in pieces]
    trees, boxes = [KDTree(cloud) for cloud in points], [(cloud.min(0), cloud.max(0)) for cloud in points]
    links = []
    for first, second in combinations(range(len(pieces)), 2):
        one, other = pieces[first], pieces[second]
        boxes_apart = np.maximum(boxes[first][0] - boxes[second][1], boxes[second][0] - boxes[first][1]).max()
        if touching[first, second]:
            links.append((0.0, first, second))
        elif one.side == other.side and (one.number == other.number or boxes_apart < BRIDGED_MM):
            gaps, nearest = trees[first].query(points[second])
            step = points[second][gaps.argmin()] - points[first][nearest[gaps.argmin()]]
            gentle = abs(step[2]) < 6 + np.hypot(step[0], step[1])
            if gaps.min() < BRIDGED_MM or (one.number == other.number and gentle):
                links.append((float(gaps.min()), first, second))
    return sorted(links)


def _tie(side: list[Rib], ribs: Voxels, from_spine_mm: Array, column: Column) -> None:
    """Give each rib that reaches the spine its own vertebra."""
    rooted = [rib for rib in side if from_spine_mm[rib.voxels].min() < ROOT_REACH_MM]
    if not rooted:
        return
    solid = np.flatnonzero(column.solid)
    nearest = solid[np.abs(np.arange(len(column.solid))[:, None] - solid).argmin(1)]
    called = T1 + 1 - column.label_ml.argmax(1)[nearest] - (np.arange(len(nearest)) - nearest)
    # Smoothed, because a rib's root is far enough out to magnify any kink.
    steps = ndimage.uniform_filter1d(np.gradient(column.centres_mm, axis=0), 3, axis=0)
    costs = np.full((len(rooted), len(called) + len(rooted)), np.inf)
    for row, rib in enumerate(rooted):
        reach = from_spine_mm[rib.voxels]
        root = rib.voxels[reach < reach.min() + ROOT_LENGTH_MM]
        along = ((ribs.positions[root].mean(0) - column.centres_mm) * steps).sum(1) / np.square(steps).sum(1).clip(1)
        rise = np.interp(rib.number, list(RISE_BY_NUMBER), list(RISE_BY_NUMBER.values()))
        cut = ribs.on_edge[root].any()
        spread = np.where(column.whole & ~cut, ROOT_SPREAD, CUT_ROOT_SPREAD)
        if cut and ribs.positions[root, 2].mean() > ribs.positions[rib.voxels, 2].mean():
            spread[along < rise] = HIDDEN_ROOT_SPREAD
        miss = (along - rise) / spread
        # Where two pieces claim one vertebra, the larger has it.
        weight = np.sqrt(min(len(rib.voxels) * ribs.grid.voxel_ml, 10))
        costs[row, : len(called)] = weight * (miss**2 / 2 + (called != rib.number))
        costs[row, len(called) + row] = weight * UNTIED_COST
    for row, place in zip(*linear_sum_assignment(costs), strict=True):
        rooted[row].place = int(place) if place < len(called) else None
