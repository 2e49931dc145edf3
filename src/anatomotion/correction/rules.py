"""All the anatomy that a torso's label map must obey."""

import numpy as np

from anatomotion.anatomy.spine import HEIGHT_MM, HEIGHT_RANGE_MM
from anatomotion.anatomy.torso import EXTRA_RIBS, EXTRA_VERTEBRAE, STRUCTURES
from anatomotion.core.images import LabelMap
from anatomotion.correction.anchor import Anchor
from anatomotion.correction.islands import remove_islands
from anatomotion.correction.numbering import Numbering, Voter, renumber

# Less of a spine than this could itself be the mistake.
TRUSTED_SPINE_ML = 15.0


def correct_torso(labels: LabelMap, voter: Voter, label_trust: float, anchor: Anchor | None = None) -> Numbering:
    """In place."""
    numbering = renumber(labels, voter, label_trust, anchor)

    def plausible(label: int, bottom_mm: float, top_mm: float) -> bool:
        column, naming = numbering.column, numbering.naming
        if not (column and naming) or label not in HEIGHT_RANGE_MM or column.volumes_ml.sum() < TRUSTED_SPINE_ML:
            return True
        heights = np.maximum.accumulate(column.centres_mm[column.bones, 2])
        lifts = np.array([HEIGHT_MM[level] for level in naming.levels[column.bones]]) - heights
        low, high = np.interp([bottom_mm, top_mm], heights, lifts) + np.array([bottom_mm, top_mm])
        return bool(high >= HEIGHT_RANGE_MM[label][0] and low <= HEIGHT_RANGE_MM[label][1])

    remove_islands(labels, {*STRUCTURES, *EXTRA_VERTEBRAE, *EXTRA_RIBS}, plausible)
    return numbering
