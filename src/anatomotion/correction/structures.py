"""What is reported about each structure."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from anatomotion.core.errors import InputError
from anatomotion.core.images import Array, LabelMap
from anatomotion.core.notes import Note
from anatomotion.correction.changes import Change
from anatomotion.correction.voxels import scan_edges

LOW_CONFIDENCE = 0.6


@dataclass(frozen=True)
class Structure:
    """`partial` is true where the scan's edge cuts the structure, so that `volume_ml` is a lower bound.

    `confidence` is `outline_confidence` times, for a vertebra or rib, the probability of its number.
    """

    label: int
    volume_ml: float
    confidence: float
    partial: bool
    mean_hu: float | None
    outline_confidence: float


@dataclass(frozen=True)
class SegmentResult:
    """What `results.json` holds: the structures, by name, and what the rules of anatomy changed."""

    model: str
    structures: dict[str, Structure]
    notes: list[Note]
    changes: list[Change]
    spacing_mm: float | None = None


@dataclass(frozen=True)
class StoredResult:
    """Results without a list of changes come from a release that let one bone carry two labels."""

    model: str
    structures: dict[str, Structure]
    has_whole_bones: bool


def read_result(path: Path) -> StoredResult:
    try:
        stored = json.loads(path.read_bytes())
        structures = {
            name: Structure(**{"mean_hu": None, "outline_confidence": fields["confidence"]} | fields)
            for name, fields in stored["structures"].items()
        }
        return StoredResult(stored["model"], structures, "changes" in stored)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged or not from segment or repair. Give the label file itself.") from error


@dataclass(frozen=True)
class Census:
    """Sums over each label's voxels."""

    labels: LabelMap
    inside: Array
    values: Array
    counts: Array

    @classmethod
    def of(cls, labels: LabelMap) -> "Census":
        inside = labels.array != 0
        values = labels.array[inside].astype(np.intp)
        return cls(labels, inside, values, np.bincount(values, minlength=256))

    @property
    def present(self) -> set[int]:
        return set(np.flatnonzero(self.counts).tolist())

    def without(self, removed: set[int]) -> "Census":
        """Also takes them out of the label map."""
        if not removed:
            return self
        self.labels.array[self.inside] = self.values * ~np.isin(self.values, list(removed))
        return Census.of(self.labels)

    def mean(self, image: Array) -> Array:
        return np.bincount(self.values, image[self.inside], 256) / self.counts.clip(1)

    def matches(self, result: StoredResult) -> bool:
        """Whether the labels still have the volumes that the result states."""
        stated = {name: structure.volume_ml for name, structure in result.structures.items()}
        found = {self.labels.names[label]: self._volume_ml(label) for label in self.present}
        # A NIfTI header rounds the voxel size.
        return stated.keys() == found.keys() and all(np.isclose(stated[n], found[n], 1e-5, 2e-4) for n in stated)

    def _volume_ml(self, label: int) -> float:
        return round(float(self.counts[label]) * self.labels.grid.voxel_ml, 4)

    def structures(self, outline: Array, number_certainty: dict[int, float], mean_hu: Array) -> dict[str, Structure]:
        """The arrays are indexed by label. A mean of NaN is unknown."""
        faces = [np.moveaxis(self.labels.array, axis, 0)[ends] for axis, ends in enumerate(scan_edges(self.labels).T)]
        cut = np.unique(np.concatenate([pair.ravel() for pair in faces]))
        return {
            self.labels.names[label]: Structure(
                label,
                self._volume_ml(label),
                round(float(outline[label]) * number_certainty.get(label, 1), 3),
                label in cut,
                None if np.isnan(mean_hu[label]) else round(float(mean_hu[label]), 1),
                round(float(outline[label]), 3),
            )
            for label in sorted(self.present)
        }


def low_confidence(structures: dict[str, Structure]) -> list[Note]:
    unsure = sorted((s.confidence, name) for name, s in structures.items() if s.confidence < LOW_CONFIDENCE)
    message = f"Check these, the least certain first: {', '.join(name for _, name in unsure)}."
    return [Note("low_confidence", message)] if unsure else []
