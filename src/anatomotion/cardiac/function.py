"""Phases, volumes and strain of a tracked left ventricle."""

from dataclasses import dataclass

import numpy as np

from anatomotion.cardiac.result import TrackResult
from anatomotion.cardiac.shape import View, ring_slices
from anatomotion.cardiac.strain import (
    CIRCUMFERENTIAL,
    LONGITUDINAL,
    RADIAL,
    deformation_gradient,
    engineering_strain,
    wall_directions,
)
from anatomotion.cardiac.ventricle import CAVITY, WALL, Ventricle
from anatomotion.cardiac.volumes import covers_ventricle, single_plane_volume
from anatomotion.core.grid import Grid
from anatomotion.core.images import Array, Sequence
from anatomotion.core.notes import Note
from anatomotion.registration.motion import Motion
from anatomotion.registration.propagation import chain, pull_labels, pull_values

# The labelled frame is known better than any other, so it stays ED unless another is clearly larger.
ED_TOLERANCE = 0.02


def add_phases_and_volumes(
    result: TrackResult, ventricle: Ventricle, motion: Motion, sequence: Sequence, likely_view: View | None
) -> None:
    """`likely_view` stands in where the cavity is labelled without a wall to tell the view by."""
    result.view = ventricle.view and ventricle.view.value
    result.cavity_label, result.myocardium_label = ventricle.cavity_label, ventricle.wall_label
    parts, spacing = ventricle.parts[motion.window], sequence.grid.spacing_mm
    if not (parts == CAVITY).any():
        return
    moved = (pull_labels(parts, motion.to_reference(frame)) for frame in range(len(sequence)))
    if (ventricle.view or (likely_view if ventricle.wall_label is None else None)) is View.LONG_AXIS:
        sizes, whole = [single_plane_volume(p[0] == CAVITY, p[0] == WALL, spacing) for p in moved], True
        result.notes.append(
            Note("single_plane", "Volumes and ejection fraction come from one plane, by the method of discs.")
        )
    else:
        sizes = [float(np.count_nonzero(p == CAVITY) * np.prod(spacing)) for p in moved]
        whole = len(parts) > 1 and covers_ventricle(parts == CAVITY, spacing)
    ed, es = choose_phases(sizes, result.reference_frame, result.ed_frame, result.es_frame)
    result.ed_frame, result.es_frame = ed, es
    if sizes[es] >= sizes[ed] * (1 - ED_TOLERANCE):
        message = f"The cavity hardly shrinks from frame {ed} to frame {es}. Check that they are ED and ES."
        result.notes.append(Note("no_contraction", message))
    if sizes[ed]:
        result.cavity_curve_percent = [round(100 * size / sizes[ed], 2) for size in sizes]
    if not whole or not sizes[ed]:
        message = "The labels do not cover the whole ventricle, so there are no volumes and no ejection fraction."
        result.notes.append(Note("partial_coverage", message))
        return
    result.ef_percent = round(100 * (1 - sizes[es] / sizes[ed]), 2)
    if sequence.calibrated:
        result.volume_curve_ml = [round(size / 1000, 2) for size in sizes]
        result.edv_ml, result.esv_ml = result.volume_curve_ml[ed], result.volume_curve_ml[es]


def add_global_strain(result: TrackResult) -> None:
    """Read the end-systolic values off the curves."""
    if result.es_frame is not None:
        at_es = {direction: curve[result.es_frame] for direction, curve in result.strain_curves_percent.items()}
        result.grs_percent, result.gcs_percent, result.gls_percent = map(
            at_es.get, (RADIAL, CIRCUMFERENTIAL, LONGITUDINAL)
        )


def choose_phases(sizes: list[float], reference: int, ed: int | None, es: int | None) -> tuple[int, int]:
    """ED has the largest cavity and ES the smallest, where the user has not said."""
    frames = range(len(sizes))
    if ed is None:
        ed = max((f for f in frames if f != es), key=lambda f: sizes[f] * (1 + ED_TOLERANCE * (f == reference)))
    return ed, min((f for f in frames if f != ed), key=sizes.__getitem__) if es is None else es


@dataclass(frozen=True)
class FrameStrain:
    """Engineering strain in per cent by direction: maps on the frame's own wall (NaN elsewhere), and their means."""

    maps: dict[str, Array]
    means: dict[str, float]


class WallStrain:
    """Strain since end-diastole, whichever frame was labelled. Short-axis slices count only if their ring is whole."""

    def __init__(self, ventricle: Ventricle, view: View, motion: Motion, grid: Grid, ed: int) -> None:
        self._motion, self._ed, self._spacing = motion, ed, np.array(grid.spacing_mm[:2], np.float32)
        self._parts = ventricle.parts[motion.window].copy()
        self._ed_to_reference, self._reference_to_ed = motion.to_reference(ed), motion.from_reference(ed)
        at_ed = pull_labels(self._parts, self._ed_to_reference)
        self.slices = ring_slices(at_ed == CAVITY, at_ed == WALL) if view is View.SHORT_AXIS else [0]
        unused = np.setdiff1d(np.arange(len(at_ed)), self.slices)
        self._parts[unused] = at_ed[unused] = 0
        self._wall = at_ed == WALL
        self._directions = wall_directions(at_ed == CAVITY, view, grid.spacing_mm)

    @classmethod
    def of(cls, ventricle: Ventricle, motion: Motion, grid: Grid, result: TrackResult) -> "WallStrain | None":
        """None where there is no wall to measure. Enters the slices used in `result`."""
        if ventricle.view is None or result.ed_frame is None:
            return None
        strain = cls(ventricle, ventricle.view, motion, grid, result.ed_frame)
        if not strain._wall.any():
            result.notes.append(Note("no_strain", "No slice has a whole ring of myocardium at end-diastole."))
            return None
        result.strain_slices = strain.slices
        return strain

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
