"""The most probable names for a column of vertebrae, among all the spines that people have."""

from dataclasses import dataclass

import numpy as np

from anatomotion.anatomy.spine import C1, C2, C7, L5, L6, S1, SACRUM, SPINE_IDS, SPINES, T1, T12, T13, Spine
from anatomotion.core.errors import InputError
from anatomotion.core.images import Array
from anatomotion.correction.column import Column

# Costs are negative logarithms of probability.
ORDER_BROKEN = 12.0
OFF_THE_SACRUM = NOT_THE_ATLAS = 8.0
ATLAS_ML = 5.0
NO_S1 = 2.0
MISSING_RIB, SKIPPED_RIB = 1.2, 3.5
LUMBAR_RIB, CERVICAL_RIB, IMPOSSIBLE_RIB = 1.8, 2.2, 4.0
# From this volume on, a rib is no transverse process.
SURE_RIB_ML = 1.5
# Lumbar and cervical ribs are short.
LONG_RIB_ML = 5.0
LOOKS_WEIGHT = 2.0
# A sliver at the scan's edge is too easily mistaken for a landmark.
LANDMARK_ML = 5.0
# About one spine in ten has an unusual count, which looks cannot reveal.
UNCOUNTED_CERTAINTY = 0.85

# Ids in their order along the spine.
_RANK = np.arange(256.0)
_RANK[[T13, L6]] = T12 - 0.5, L5 - 0.5


@dataclass(frozen=True)
class Evidence:
    """Per place of the column.

    `rib_ml` and `rib_numbers` are (places, sides), the first NaN where a rib could not have been seen. `looks` is the
    bone finder's probability of each level from the sacrum up. `label_trust` is what overruling one bone's label costs.
    """

    rib_ml: Array
    rib_numbers: Array
    looks: Array | None
    label_trust: float


@dataclass(frozen=True)
class Naming:
    """`levels` has an id per place, 0 beyond the spine's ends. `certainty` is the probability of each.

    It is `counted` if it starts from the sacrum, C2 or an anchor. `conflict` is the part of its `cost` that comes from
    labels and landmarks, and not from the bones' looks.
    """

    spine: Spine
    levels: Array
    certainty: Array
    counted: bool
    cost: float
    conflict: float


def name_column(column: Column, evidence: Evidence, anchor: tuple[int, int] | None = None) -> Naming:
    """`anchor` is a place and the level that it must have."""
    places, bones = np.arange(len(column.whole)), column.bones
    most_unnamed = max(bones[-1] - bones[0] - 21, 2)
    under_skull = column.label_ml[bones[-2:], C1].max() > ATLAS_ML
    options, costs = [], []
    for spine in SPINES:
        ids = np.array(spine.levels)
        # Labels without S1 count it to the sacrum.
        lowest = 0 if column.label_ml[:, S1].any() or (anchor and anchor[1] == S1) else 1
        for start in range(lowest - bones[-1], len(ids) - bones[0]):
            steps = places + start
            if min(steps[bones[0]] - lowest, 0) + min(len(ids) - 1 - steps[bones[-1]], 0) < -most_unnamed:
                continue
            levels = np.where((steps >= lowest) & (steps < len(ids)), ids[steps.clip(0, len(ids) - 1)], 0)
            if anchor is None or (levels[anchor[0]] == anchor[1] and levels[bones].all()):
                unnamed = np.sqrt(column.volumes_ml[levels == 0]).clip(0, 3).sum() / 3
                off_sacrum = column.on_sacrum and steps[bones[0]] > 1
                cost = ORDER_BROKEN * unnamed + OFF_THE_SACRUM * off_sacrum - np.log(spine.share)
                cost += NO_S1 * (column.on_sacrum and lowest == 0 and steps[bones[0]] > 0)
                cost += NOT_THE_ATLAS * (under_skull and C1 not in levels[bones[-2:]])
                cost += _label_cost(column, evidence, spine, levels) + _rib_cost(evidence, spine, levels)
                levels[bones] = ids[steps[bones].clip(lowest, len(ids) - 1)]
                options.append((spine, levels, cost))
                costs.append(cost + _looks_cost(column, evidence, levels))
    if not options:
        raise InputError("The anchor leaves no room for the vertebrae above or below it. Check its level and place.")
    spine, levels, conflict = options[int(np.argmin(costs))]
    chances = np.exp(min(costs) - np.array(costs))
    certainty = chances @ np.array([other == levels for _, other, _ in options]) / chances.sum()
    counted = bool(anchor or column.on_sacrum or (np.isin(levels, [S1, C2]) & (column.volumes_ml > LANDMARK_ML)).any())
    certainty *= 1 if counted else UNCOUNTED_CERTAINTY
    return Naming(spine, levels, certainty, counted, min(costs), float(conflict))


def _weights(column: Column) -> Array:
    """A sliver says less than a whole bone."""
    return np.where(column.whole, 1, (column.volumes_ml / np.median(column.volumes_ml[column.bones])).clip(0, 1))


def _label_cost(column: Column, evidence: Evidence, spine: Spine, levels: Array) -> float:
    """Neighbours are misnumbered together, so the cost grows with the root of how many are overruled."""
    shares = column.label_ml[:, SPINE_IDS] / column.volumes_ml.clip(1e-9)[:, None]
    apart = np.ceil(np.abs(_RANK[SPINE_IDS] - _RANK[levels][:, None]))
    overruled = (_weights(column) * (shares * _disagreement(apart)).sum(1))[levels > 0].sum()
    numbers = np.array([(spine.rib_number(level) if level else None) or 0 for level in levels])
    rib_weights = np.nan_to_num(evidence.rib_ml / SURE_RIB_ML).clip(0, 1) / 4
    overruled += (rib_weights * _disagreement(np.abs(evidence.rib_numbers - numbers[:, None]))).sum()
    return float(evidence.label_trust * np.sqrt(overruled))


def _disagreement(levels_apart: Array) -> Array:
    return levels_apart.clip(0, 3) ** 1.5


def _rib_cost(evidence: Evidence, spine: Spine, levels: Array) -> float:
    thoracic = (((levels >= T12) & (levels <= T1)) | (levels == T13))[:, None]
    may_bear = np.array([level > 0 and spine.rib_number(level) is not None for level in levels])
    odd = np.where(may_bear, np.where(levels == C7, CERVICAL_RIB, LUMBAR_RIB), IMPOSSIBLE_RIB)[:, None]
    volumes = np.nan_to_num(evidence.rib_ml)
    present = (volumes / SURE_RIB_ML).clip(0, 1)
    unexpected = present * (odd + (volumes / LONG_RIB_ML).clip(0, 3) ** 2)
    # A gap in a row of ribs suggests that one vertebra was taken for two.
    between = (present.cumsum(0) >= 1) & (present[::-1].cumsum(0)[::-1] >= 1)
    missing = np.where(between, SKIPPED_RIB, MISSING_RIB) * (volumes == 0) * np.isfinite(evidence.rib_ml)
    return float(np.where(thoracic, missing, unexpected).sum())


def _looks_cost(column: Column, evidence: Evidence, levels: Array) -> float:
    if evidence.looks is None:
        return 0.0
    bones, weights = column.bones, _weights(column)[column.bones]
    # T13 looks like T12 and L6 like L5.
    usual = np.select([levels == T13, levels == L6], [T12, L5], levels)[bones]
    surprise = -np.log(evidence.looks[bones, usual - SACRUM] + 0.02)
    return float(LOOKS_WEIGHT * (weights * surprise).sum() / np.sqrt(max(weights.sum(), 1)))
