"""What is reported about each structure."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import ndimage

from anatomotion.anatomy.torso import VERTEBRAE
from anatomotion.core.images import LabelMap
from anatomotion.core.notes import Note
from anatomotion.segmentation.inference import Candidates

# A whole bone that could be nothing else. A sliver at the scan's edge is too easily mistaken.
LANDMARKS_ML = {"sacrum": 10.0, "vertebrae_S1": 10.0, "vertebrae_C2": 5.0}
LOW_CONFIDENCE = 0.6
NEIGHBOUR_RATIO = 1.6


@dataclass(frozen=True)
class Structure:
    """`partial` is true where the scan's edge cuts the structure, so that `volume_ml` is a lower bound."""

    label: int
    volume_ml: float
    confidence: float
    partial: bool


@dataclass(frozen=True)
class SegmentResult:
    """What `results.json` holds: the structures that were found, by name."""

    model: str
    structures: dict[str, Structure]
    notes: list[Note]


def confidences(candidates: Candidates) -> dict[int, float]:
    """The Dice that each structure would score if the network's probabilities were right."""
    labels, probabilities = candidates.labels.numpy(), candidates.probabilities.numpy()
    agreed = np.bincount(labels[..., 0].ravel(), probabilities[..., 0].ravel(), 256)
    expected = np.bincount(labels.ravel(), probabilities.ravel(), 256)
    chosen = np.bincount(labels[..., 0].ravel(), minlength=256)
    return {
        int(label): float(2 * agreed[label] / (expected[label] + chosen[label])) for label in np.flatnonzero(chosen)
    }


def measure(labels: LabelMap, confidence: dict[int, float]) -> dict[str, Structure]:
    structures = {}
    for label, box in enumerate(ndimage.find_objects(labels.array), start=1):
        if box is not None:
            volume_ml = np.count_nonzero(labels.array[box] == label) * labels.grid.voxel_ml
            partial = any(axis.start == 0 or axis.stop == n for axis, n in zip(box, labels.array.shape, strict=True))
            structures[labels.names[label]] = Structure(
                label, round(float(volume_ml), 4), round(confidence[label], 3), partial
            )
    return structures


def _odd_vertebrae(structures: dict[str, Structure]) -> list[str]:
    """Whole vertebrae from L5 to C3 that are far larger or smaller than the one below."""
    levels = list(VERTEBRAE.values())[2:-2]
    whole = {name: structures[name].volume_ml for name in levels if name in structures and not structures[name].partial}
    return [
        upper
        for lower, upper in pairwise(levels)
        if lower in whole and upper in whole and not 1 / NEIGHBOUR_RATIO < whole[upper] / whole[lower] < NEIGHBOUR_RATIO
    ]


def doubts(structures: dict[str, Structure]) -> list[Note]:
    if not structures:
        return [Note("empty_result", "No structure was found. The model knows the trunk and neck of adults on CT.")]
    notes = []
    numbered = any(name.startswith(("vertebrae_", "rib_")) for name in structures)
    if numbered and not any(
        name in structures and structures[name].volume_ml > ml for name, ml in LANDMARKS_ML.items()
    ):
        message = (
            "Neither the sacrum nor C2 is in view, so the numbers of vertebrae and ribs are a guess from their look."
        )
        notes.append(Note("numbering_uncertain", message))
    elif odd := _odd_vertebrae(structures):
        message = f"Sizes jump at {', '.join(odd)}: a bone may be split or collapsed, or two may share a name."
        notes.append(Note("numbering_uncertain", message))
    if unsure := [name for name, structure in structures.items() if structure.confidence < LOW_CONFIDENCE]:
        notes.append(Note("low_confidence", f"Check these, of which the network is unsure: {', '.join(unsure)}."))
    return notes
