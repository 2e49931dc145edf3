"""Ribs as evidence for the vertebrae's numbers, and their own numbers once those are chosen."""

from collections.abc import Iterator

import numpy as np

from anatomotion.anatomy.spine import SIDES, T1, T12
from anatomotion.core.images import Array
from anatomotion.correction.column import Column
from anatomotion.correction.ribs import STACKED_MM, Rib
from anatomotion.correction.sequence import Naming
from anatomotion.correction.voxels import Voxels

RIB_ROOT_MM = 42.0
# A shorter stub on a vertebra that usually has no rib is its transverse process.
SMALLEST_EXTRA_RIB_ML = 0.7
# The furthest that one rib runs above the next.
NEXT_RIB_MM = 50.0


def rib_evidence(ribs: list[Rib], voxels: Voxels, column: Column) -> tuple[Array, Array]:
    """A missing rib counts only beside a whole vertebra, within the scan, on a side whose ribs were labelled."""
    grid = voxels.grid
    roots = column.centres_mm[:, None] + np.array([[RIB_ROOT_MM, 10, 0], [-RIB_ROOT_MM, 10, 0]])
    indices = (roots - grid.origin_mm) @ np.linalg.inv(grid.index_to_mm).T
    first, last = voxels.edges[:, ::-1]
    looked = ((indices > first) & (indices < last)).all(-1) & column.whole[:, None]
    looked &= [any(rib.side == side and rib.place is not None for rib in ribs) for side in SIDES]
    volumes_ml, numbers = np.where(looked, 0.0, np.nan), np.zeros(looked.shape)
    for rib in ribs:
        if rib.place is not None:
            at = rib.place, SIDES.index(rib.side)
            volumes_ml[at], numbers[at] = len(rib.voxels) * grid.voxel_ml, rib.number
    return volumes_ml, numbers


def name_ribs(ribs: list[Rib], column: Column, naming: Naming, flat: Array, voxels: Voxels) -> list[Rib]:
    """Returns those that are ribs. The others join their vertebra."""
    shifts: dict[tuple[str, int], int] = {}
    kept = []
    for rib in sorted(ribs, key=lambda rib: len(rib.voxels)):
        if rib.place is not None and (level := int(naming.levels[rib.place])):
            number = naming.spine.rib_number(level)
            stub = len(rib.voxels) * voxels.grid.voxel_ml < SMALLEST_EXTRA_RIB_ML
            if number is None or (stub and not 1 <= number <= naming.spine.thoracic):
                flat[voxels.flat[rib.voxels]] = level if column.volumes_ml[rib.place] else 0
                continue
            shifts[rib.side, rib.number], rib.number = number - rib.number, number
        kept.append(rib)
    called, named = column.label_ml.argmax(1)[column.bones], naming.levels[column.bones]
    comparable = (called <= T1) & (named <= T1) & (np.maximum(called, named) >= T12)
    name_loose_ribs(kept, shifts, round(np.median((called - named)[comparable])) if comparable.any() else 0)
    return kept


def name_loose_ribs(ribs: list[Rib], shifts: dict[tuple[str, int], int], spine_shift: int) -> None:
    """A rib that does not reach a vertebra moves with the nearest numbers that do, as far as order allows."""
    placed = [rib for rib in ribs if rib.place is not None]
    known = {rib.number for rib in ribs}
    numbers = [n for n in range(14) if 1 <= n <= 12 or n in known]
    for rib in sorted((rib for rib in ribs if rib.place is None), key=lambda rib: -len(rib.voxels)):
        nearest = sorted(shifts, key=lambda key: abs(key[1] - rib.number) + 1.5 * (key[0] != rib.side))[:3]
        expected = rib.number + np.median([shifts[key] for key in nearest] or [spine_shift])
        relations = [(other.number, *rib.lower_than(other)) for other in placed if other.side == rib.side]
        implied = [other.number + step for other, step in _neighbours(rib, ribs) if other in placed]
        costs = [
            abs(n - expected)
            + 1.2 * sum(n != m for m in implied)
            + 1.5 * sum((low > high and n <= m) or (high > low and n >= m) for m, low, high in relations)
            for n in numbers
        ]
        rib.number = numbers[int(np.argmin(costs))]
        placed.append(rib)


def _neighbours(rib: Rib, ribs: list[Rib]) -> Iterator[tuple[Rib, int]]:
    """The ribs straight above and below, each with the step from its number to this one's."""
    drops = {other: rib.drop_to(other) for other in ribs if other.side == rib.side}
    for step in (1, -1):
        if near := [other for other, drop in drops.items() if STACKED_MM < -step * drop < NEXT_RIB_MM]:
            yield min(near, key=lambda other: abs(drops[other])), step
