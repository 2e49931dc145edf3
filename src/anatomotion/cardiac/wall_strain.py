"""Strain maps of a tracked left ventricle, and the slices that can have them."""

from dataclasses import dataclass

import numpy as np

from anatomotion.cardiac.result import TrackResult
from anatomotion.cardiac.shape import View, ring_slices
from anatomotion.cardiac.strain import (
    deformation_gradient,
    engineering_strain,
    wall_directions,
)
from anatomotion.cardiac.ventricle import CAVITY, WALL, Ventricle
from anatomotion.core.grid import Grid
from anatomotion.core.images import Array
from anatomotion.core.notes import Note
from anatomotion.registration.motion import Motion
from anatomotion.registration.propagation import chain, pull_labels, pull_values

# A wall keeps about its area as it contracts. Under this share of what the other slices keep, it has left its slice.
LEFT_THE_SLICE = 0.55


def strain_slices(at_ed: Array, at_es: Array, view: View, notes: list[Note]) -> list[int]:
    """Short-axis slices count if their ring is whole at ED and still there at ES."""
    ed_areas, es_areas = ((parts == WALL).sum((1, 2)) for parts in (at_ed, at_es))
    whole = (
        ring_slices(at_ed == CAVITY, at_ed == WALL) if view is View.SHORT_AXIS else np.flatnonzero(ed_areas).tolist()
    )
    if not whole:
        notes.append(Note("no_strain", "No slice has a whole myocardium at end-diastole."))
        return []
    kept = es_areas[whole] / ed_areas[whole]
    gone = [index for index, share in zip(whole, kept, strict=True) if share < LEFT_THE_SLICE * np.median(kept)]
    if gone:
        message = f"The wall moves out of slice {' and '.join(map(str, gone))}, so strain is not measured there."
        notes.append(Note("left_the_slice", message))
    return [index for index in whole if index not in gone]


@dataclass(frozen=True)
class FrameStrain:
    """Engineering strain in per cent by direction: maps on the frame's own wall (NaN elsewhere), and their means."""

    maps: dict[str, Array]
    means: dict[str, float]


class WallStrain:
    """Strain since end-diastole, whichever frame was labelled."""

    def __init__(self, parts: Array, view: View, motion: Motion, grid: Grid, ed: int) -> None:
        """`parts` lies on the reference frame, and is empty in the slices that are left out."""
        self._parts, self._motion, self._ed = parts, motion, ed
        self._spacing = np.array(grid.spacing_mm[:2], np.float32)
        self._ed_to_reference, self._reference_to_ed = motion.to_reference(ed), motion.from_reference(ed)
        at_ed = pull_labels(parts, self._ed_to_reference)
        self._wall = at_ed == WALL
        self._directions = wall_directions(at_ed == CAVITY, self._wall, view, grid.spacing_mm)

    @classmethod
    def of(cls, ventricle: Ventricle, motion: Motion, grid: Grid, result: TrackResult) -> "WallStrain | None":
        """None where there is no wall to measure. Enters the slices used in `result`."""
        if ventricle.view is None or result.ed_frame is None or result.es_frame is None:
            return None
        parts = ventricle.parts[motion.window].copy()
        at_ed, at_es = (pull_labels(parts, motion.to_reference(frame)) for frame in (result.ed_frame, result.es_frame))
        result.strain_slices = strain_slices(at_ed, at_es, ventricle.view, result.notes)
        if not result.strain_slices:
            return None
        parts[np.setdiff1d(np.arange(len(parts)), result.strain_slices)] = 0
        return cls(parts, ventricle.view, motion, grid, result.ed_frame)

    def at(self, frame: int, to_reference: Array) -> FrameStrain:
        from_ed = chain(self._ed_to_reference, self._motion.from_reference(frame)) * (frame != self._ed)
        gradient = deformation_gradient(from_ed * self._spacing, tuple(self._spacing))
        percent = 100 * np.stack([engineering_strain(gradient, along) for along in self._directions.values()], -1)
        maps = pull_values(percent, chain(to_reference, self._reference_to_ed))
        maps[pull_labels(self._parts, to_reference) != WALL] = np.nan
        return FrameStrain(
            dict(zip(self._directions, np.moveaxis(maps, -1, 0), strict=True)),
            dict(zip(self._directions, percent[self._wall].mean(0, dtype=float).tolist(), strict=True)),
        )
