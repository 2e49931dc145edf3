"""What a reader must know about a numbering."""

from itertools import pairwise

from anatomotion.anatomy.spine import C1, C2, RIB_OF_ID, S1, SIDES, short_name
from anatomotion.core.notes import Note
from anatomotion.correction.column import Column
from anatomotion.correction.numbering import Numbering
from anatomotion.correction.sequence import Naming

SURE = 0.8
NEIGHBOUR_RATIO = 1.6
ADVICE = "If you know one level, give it as the anchor."


def findings(numbering: Numbering, present: set[int]) -> list[Note]:
    """`present` are the labels of the result."""
    column, naming = numbering.column, numbering.naming
    if not (column and naming):
        message = "No vertebra is in view, so the ribs' numbers could not be checked."
        return [Note("numbering_uncertain", message)] if present & RIB_OF_ID.keys() else []
    notes = [Note("numbering_uncertain", doubt)] if (doubt := _doubt(column, naming)) else []
    if variants := _variants(naming, numbering.missing_ribs, present):
        rule = "Thoracic vertebrae are counted down from T1 and lumbar ones from L1; a rib has its vertebra's number."
        notes.append(Note("variant", f"This skeleton has {'; '.join(variants)}. {rule}"))
    return notes


def _doubt(column: Column, naming: Naming) -> str | None:
    bones = column.bones
    levels = naming.levels[bones]
    if len(set(levels)) < len(levels):
        return "There are more bones than a spine has, so some share a name. Check the ends of the spine."
    if gaps := [short_name(naming.levels[place]) for place in range(bones[0], bones[-1]) if place not in bones]:
        return f"Nothing was found of {', '.join(gaps)}, so the count across that gap is an estimate."
    if column.on_sacrum and naming.spine.levels.index(levels[0]) > 1:
        return (
            f"{short_name(levels[0])} sits on the sacrum, which no spine does. Check the anchor and the lowest bones."
        )
    if not naming.counted:
        return f"Neither the sacrum nor C2 is in view, so the numbers of vertebrae and ribs are a best guess. {ADVICE}"
    if unsure := [short_name(level) for level in levels[naming.certainty[bones] < SURE]]:
        named = unsure[0] if len(unsure) == 1 else f"{unsure[-1]} to {unsure[0]}"
        return f"Another count fits almost as well, and would rename {named}. {ADVICE}"
    comparable = [place for place in bones if column.whole[place] and naming.levels[place] not in (S1, C2, C1)]
    if odd := [
        short_name(naming.levels[upper])
        for lower, upper in pairwise(comparable)
        if not 1 / NEIGHBOUR_RATIO < column.volumes_ml[upper] / column.volumes_ml[lower] < NEIGHBOUR_RATIO
    ]:
        return f"Sizes jump at {', '.join(odd)}: a bone may be split or collapsed, or two may share a name."
    return None


def _variants(naming: Naming, missing_ribs: set[tuple[str, int | None]], present: set[int]) -> list[str]:
    spine, variants = naming.spine, []
    if spine.thoracic != 12:
        variants.append(f"{spine.thoracic} thoracic vertebrae")
    if spine.lumbar != 5:
        variants.append(f"{spine.lumbar} lumbar vertebrae")
    ribs = {RIB_OF_ID[label] for label in present if label in RIB_OF_ID}
    for number, kind in ((0, "a cervical rib"), (13, "a 13th rib")):
        if sides := [side for side in SIDES if (side, number) in ribs]:
            variants.append(f"{kind} on the {' and '.join(sides)}")
    if sides := [side for side in SIDES if (side, 11) in ribs and (side, 12) in missing_ribs - ribs]:
        variants.append(f"no 12th rib on the {' and '.join(sides)}")
    return variants
