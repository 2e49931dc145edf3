"""Numbering vertebrae and ribs together: find each bone, then choose the sequence."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from anatomotion.anatomy.spine import RIB_ID, RIB_OF_ID, SACRUM, SIDES, SPINE_IDS
from anatomotion.core.errors import InputError
from anatomotion.core.images import Array, LabelMap
from anatomotion.correction.anchor import Anchor
from anatomotion.correction.column import Column, arrange
from anatomotion.correction.recount import recounts
from anatomotion.correction.rib_names import name_loose_ribs, name_ribs, rib_evidence
from anatomotion.correction.rib_roots import tie_ribs
from anatomotion.correction.ribs import Rib, find_ribs
from anatomotion.correction.sequence import UNCOUNTED_CERTAINTY, Evidence, Naming, name_column
from anatomotion.correction.vertebrae import SACRAL, Votes, find_vertebrae, in_column
from anatomotion.correction.voxels import Voxels, means

# What overruling one bone's label costs. Our network guesses from a bone's surroundings; others may have counted.
OWN_LABEL_TRUST, GIVEN_LABEL_TRUST, ANCHORED_LABEL_TRUST = 1.3, 3.5, 0.1
MOST_RECOUNTS = 2
# A rib that reaches no vertebra in the scan cannot be counted.
LOOSE_RIB_CERTAINTY = 0.85

Voter = Callable[[Voxels], Votes]


@dataclass(frozen=True)
class Numbering:
    """`certainty` is the probability of each new label's number. `column` and `naming` are None without vertebrae.

    `missing_ribs` are the (side, number) of ribs that would have been in view.
    """

    column: Column | None = None
    naming: Naming | None = None
    certainty: dict[int, float] = field(default_factory=dict)
    missing_ribs: set[tuple[str, int | None]] = field(default_factory=set)


@dataclass(frozen=True)
class _Reading:
    """One way to part the spine into bones, with the best names for those."""

    bone_of: Array
    column: Column
    ribs: list[Rib]
    evidence: Evidence
    naming: Naming


def renumber(labels: LabelMap, voter: Voter | None, label_trust: float, anchor: Anchor | None = None) -> Numbering:
    """In place. Without `voter`, each label is taken to be one vertebra already."""
    labelled, flat = Voxels.of(labels), labels.array.reshape(-1)
    spine, rib_voxels = labelled.with_labels(SPINE_IDS), labelled.with_labels(RIB_OF_ID)
    if len(spine) and voter:
        flat[spine.flat] = 0
        spine = spine[in_column(spine)]
        flat[spine.flat] = SACRUM
    reading = _best_reading(spine, rib_voxels, voter, label_trust)
    if reading is None:
        if anchor:
            raise InputError("There is no vertebra for the anchor to name.")
        ribs = find_ribs(rib_voxels, None)
        name_loose_ribs(ribs, {}, 0)
        guessed = LOOSE_RIB_CERTAINTY * UNCOUNTED_CERTAINTY
        numbering = Numbering(certainty={RIB_ID[rib.side, rib.number]: guessed for rib in ribs})
    else:
        column, naming = reading.column, reading.naming
        if anchor:
            evidence = replace(reading.evidence, label_trust=ANCHORED_LABEL_TRUST, looks=None)
            naming = name_column(column, evidence, (anchor.place(spine, column), anchor.level))
        flat[spine.flat] = np.append(naming.levels, SACRUM)[column.place_of]
        ribs = name_ribs(reading.ribs, column, naming, flat, rib_voxels)
        numbering = _summary(column, naming, ribs, reading.evidence)
    for rib in ribs:
        flat[rib_voxels.flat[rib.voxels]] = RIB_ID[rib.side, rib.number]
    return numbering


def _best_reading(spine: Voxels, rib_voxels: Voxels, voter: Voter | None, label_trust: float) -> _Reading | None:
    if (spine.labels == SACRUM).all():
        return None
    votes = voter(spine) if voter else None
    bones = (
        find_vertebrae(spine, votes) if votes else np.where(spine.labels == SACRUM, SACRAL, spine.labels.astype(int))
    )
    if (bones == SACRAL).all():
        return None

    def read(bone_of: Array) -> _Reading:
        column, looks = arrange(spine, bone_of), None
        if votes:
            place_of_cell = np.zeros(len(votes.looks), int)
            place_of_cell[votes.cell_of] = column.place_of + 1
            looks = means(place_of_cell, votes.looks, len(column.whole) + 1)[1:]
        ribs = find_ribs(rib_voxels, column)
        tie_ribs(ribs, rib_voxels, column)
        evidence = Evidence(*rib_evidence(ribs, rib_voxels, column), looks, label_trust)
        return _Reading(bone_of, column, ribs, evidence, name_column(column, evidence))

    best = read(bones)
    for _ in range(MOST_RECOUNTS):
        others = recounts(spine, votes, best.bone_of, best.column) if votes else ()
        rivals = [(0.0, best), *((cost, read(bone_of)) for cost, bone_of in others if cost < best.naming.conflict)]
        winner = min(rivals, key=lambda rival: rival[0] + rival[1].naming.cost)[1]
        if winner is best:
            break
        best = winner
    return best


def _summary(column: Column, naming: Naming, ribs: list[Rib], evidence: Evidence) -> Numbering:
    certainty = {int(naming.levels[place]): float(naming.certainty[place]) for place in column.bones}
    for rib in sorted(ribs, key=lambda rib: len(rib.voxels)):
        places = column.bones if rib.place is None else [rib.place]
        tied = LOOSE_RIB_CERTAINTY if rib.place is None else 1
        certainty[RIB_ID[rib.side, rib.number]] = tied * float(np.median(naming.certainty[places]))
    absent = np.argwhere((evidence.rib_ml == 0) & (naming.levels > 0)[:, None])
    missing = {(SIDES[side], naming.spine.rib_number(naming.levels[place])) for place, side in absent}
    return Numbering(column, naming, certainty, missing)
