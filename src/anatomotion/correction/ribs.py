"""Finding each rib among a label map's rib voxels."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.spatial import KDTree

from anatomotion.anatomy.spine import RIB_OF_ID, SIDES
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

    def drop_to(self, other: "Rib") -> float:
        """How far the other runs below it, in millimetres. NaN if they share no sector."""
        drops = (self.course_mm - other.course_mm)[:, 0]
        return float(np.median(drops[np.isfinite(drops)])) if np.isfinite(drops).any() else np.nan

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
    return list(dict.fromkeys(owner))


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
