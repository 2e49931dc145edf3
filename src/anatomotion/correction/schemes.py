"""The ways in which label maps number their structures. Inside, ids are always TotalSegmentator's."""

from dataclasses import dataclass

import numpy as np

from anatomotion.anatomy.spine import C1, L6, S1, SACRUM, T13
from anatomotion.anatomy.torso import IDS, NAMES
from anatomotion.core.errors import InputError
from anatomotion.core.images import Array, LabelMap
from anatomotion.core.notes import Note
from anatomotion.correction.structures import StoredResult
from anatomotion.correction.voxels import Voxels, means

TOTALSEGMENTATOR, VERSE = "totalsegmentator", "verse"
COCCYX = 255
# VerSe counts down from C1. Its sacrum includes S1.
_FROM_VERSE = {n: C1 + 1 - n for n in range(1, 25)} | {25: L6, 26: SACRUM, 27: COCCYX, 28: T13}
# No vertebra is this large, not even three under one label.
ORGAN_ML = 300.0
_SAME = np.arange(256, dtype=np.uint8)


@dataclass(frozen=True)
class Scheme:
    """Tables from the file's ids to ours and back."""

    inward: Array
    outward: Array
    names: dict[int, str]

    def read(self, array: Array) -> Array:
        return array if self.inward is _SAME else self.inward[array]

    def written(self, array: Array) -> Array:
        return array if self.outward is _SAME else self.outward[array]


def choose_scheme(labels: LabelMap, name: str | None, notes: list[Note]) -> Scheme:
    """Names, where the map has them, say more than any option."""
    if name not in (None, TOTALSEGMENTATOR, VERSE):
        raise InputError(f"Unknown scheme '{name}'. Choose {TOTALSEGMENTATOR} or {VERSE}.")
    largest = int(labels.array.max())
    if not largest:
        raise InputError("The label map is empty. Give one with vertebrae, ribs or organs.")
    if name is None and not labels.names and largest <= max(_FROM_VERSE):
        name = _recognised(Voxels.of(labels))
        notes.append(Note("scheme_assumed", f"From their sizes and order, the ids were read as the scheme '{name}'."))
    if labels.names or name != VERSE:
        return _totalsegmentator(labels.names)
    if largest > max(_FROM_VERSE):
        raise InputError(f"The label map has the id {largest}, and VerSe's end at 28. Check --scheme.")
    return _verse()


def scheme_of_result(result: StoredResult) -> Scheme:
    ids = {name: structure.label for name, structure in result.structures.items()}
    if ids.keys() & IDS.keys() and all(IDS.get(name, label) == label for name, label in ids.items()):
        return _totalsegmentator({label: name for name, label in ids.items()})
    verse = _verse()
    if not ids or any(verse.names.get(verse.inward[label]) != name for name, label in ids.items()):
        raise InputError(f"This result of the model '{result.model}' has no torso to repair.")
    return verse


def _totalsegmentator(names: dict[int, str]) -> Scheme:
    return Scheme(_SAME, _SAME, {label: f"label_{label}" for label in range(1, 256)} | NAMES | names)


def _verse() -> Scheme:
    inward, outward = np.zeros_like(_SAME), np.zeros_like(_SAME)
    inward[list(_FROM_VERSE)], outward[list(_FROM_VERSE.values())] = list(_FROM_VERSE.values()), list(_FROM_VERSE)
    outward[S1] = outward[SACRUM]
    return Scheme(inward, outward, NAMES | {COCCYX: "coccyx"})


def _recognised(voxels: Voxels) -> str:
    volumes_ml = np.bincount(voxels.labels) * voxels.grid.voxel_ml
    if volumes_ml[:25].max() > ORGAN_ML:
        return TOTALSEGMENTATOR
    ids = np.flatnonzero(volumes_ml[:26] > 1)
    centres = means(voxels.labels, voxels.positions)[ids]
    if len(ids) >= 3 and np.corrcoef(ids, centres[:, 2])[0, 1] < -0.8 and centres[:, 0].std() < 30:
        return VERSE
    raise InputError(
        f"Ids up to {len(volumes_ml) - 1} could be TotalSegmentator's organs or VerSe's vertebrae, which count down "
        f"from C1. Say which with --scheme {TOTALSEGMENTATOR} or --scheme {VERSE}."
    )
