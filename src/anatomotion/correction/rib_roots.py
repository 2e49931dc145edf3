"""Tying each rib that reaches the spine to the vertebra that it leaves from."""

import numpy as np
from scipy import ndimage

from anatomotion.anatomy.spine import SIDES, T1
from anatomotion.core.images import Array
from anatomotion.correction.column import Column
from anatomotion.correction.ribs import Rib
from anatomotion.correction.voxels import Voxels

# Other tools' ribs stop short of the spine, but not by more than this.
ROOT_REACH_MM = 62.0
ROOT_LENGTH_MM = 8.0
# Along the spine, in vertebrae: how far above its vertebra's centre a rib leaves, and how much that varies.
RISE_BY_NUMBER, ROOT_SPREAD = {1: 0.38, 9: 0.45, 10: 0.35, 11: 0.18, 12: 0.0}, 0.25
CUT_ROOT_SPREAD = 0.45
# A rib that climbs out of the scan may leave its vertebra well above that.
HIDDEN_ROOT_SPREAD = 1.0
# Costs: of a root without a vertebra, and of a vertebra without a rib between two that have one.
UNTIED, SKIPPED = 6.0, 8.0
# A smaller piece may be a crumb of another rib, so it only takes a vertebra that is left over.
SIZEABLE_ML = 1.5


def tie_ribs(ribs: list[Rib], voxels: Voxels, column: Column) -> None:
    """Sets their `place`."""
    from_spine_mm = np.hypot(*(voxels.positions[:, :2] - column.axis_at(voxels.positions[:, 2])).T)
    roots = {
        rib: rib.voxels[reach < reach.min() + ROOT_LENGTH_MM]
        for rib in ribs
        if (reach := from_spine_mm[rib.voxels]).min() < ROOT_REACH_MM
    }
    costs = {rib: _costs(rib, root, voxels, column) for rib, root in roots.items()}
    for side in SIDES:
        rooted = [rib for rib in roots if rib.side == side]
        sizeable = [rib for rib in rooted if len(rib.voxels) * voxels.grid.voxel_ml >= SIZEABLE_ML]
        sizeable.sort(key=lambda rib: voxels.positions[roots[rib], 2].mean())
        for rib, place in zip(sizeable, _in_order([costs[rib] for rib in sizeable]), strict=True):
            rib.place = place
        for rib in sorted((rib for rib in rooted if rib not in sizeable), key=lambda rib: -len(rib.voxels)):
            costs[rib][[other.place for other in rooted if other.place is not None]] = np.inf
            rib.place = int(costs[rib].argmin()) if costs[rib].min() < 0 else None


def _costs(rib: Rib, root: Array, voxels: Voxels, column: Column) -> Array:
    """Of each place, against leaving the rib untied."""
    places, solid = np.arange(len(column.solid)), np.flatnonzero(column.solid)
    nearest = solid[np.abs(places[:, None] - solid).argmin(1)]
    called = T1 + 1 - column.label_ml.argmax(1)[nearest] - (places - nearest)
    # Smoothed, because a rib's root is far enough out to magnify any kink.
    steps = ndimage.uniform_filter1d(np.gradient(column.centres_mm, axis=0), 3, axis=0)
    root_mm, cut = voxels.positions[root].mean(0), voxels.on_edge[root].any()
    along = ((root_mm - column.centres_mm) * steps).sum(1) / np.square(steps).sum(1).clip(1)
    rise = np.interp(rib.number, list(RISE_BY_NUMBER), list(RISE_BY_NUMBER.values()))
    spread = np.where(column.whole & ~cut, ROOT_SPREAD, CUT_ROOT_SPREAD)
    if cut and root_mm[2] > voxels.positions[rib.voxels, 2].mean():
        spread[along < rise] = HIDDEN_ROOT_SPREAD
    # Where two pieces claim one vertebra, the larger has it.
    weight = np.sqrt(min(len(rib.voxels) * voxels.grid.voxel_ml, 10))
    return weight * (((along - rise) / spread) ** 2 / 2 + (called != rib.number) - UNTIED)


def _in_order(costs: list[Array]) -> list[int | None]:
    """The cheapest rising places for ribs that are listed from the lowest up."""
    # By the last place taken.
    ways: dict[int, tuple[float, list[int | None]]] = {-1: (0.0, [])}
    for own in costs:
        options = [(last, cost, [*places, None]) for last, (cost, places) in ways.items()]
        options += [
            (place, cost + own[place] + SKIPPED * (0 <= last < place - 1), [*places, place])
            for last, (cost, places) in ways.items()
            for place in range(last + 1, len(own))
        ]
        ways = {last: (cost, places) for last, cost, places in sorted(options, key=lambda option: -option[1])}
    return min(ways.values(), key=lambda way: way[0])[1]
