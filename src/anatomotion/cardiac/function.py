"""Phases, volumes and mass of a tracked left ventricle."""

import numpy as np

from anatomotion.cardiac.beats import ED_TOLERANCE, Cycle
from anatomotion.cardiac.curves import rounded
from anatomotion.cardiac.result import TrackResult
from anatomotion.cardiac.shape import View
from anatomotion.cardiac.ventricle import CAVITY, WALL
from anatomotion.cardiac.volumes import covers_ventricle, single_plane_volume
from anatomotion.core.images import Array, Sequence
from anatomotion.core.notes import Note

MUSCLE_G_PER_ML = 1.05


def cavity_size(parts: Array, view: View | None, spacing: tuple[float, ...]) -> float:
    """A volume, or for a lone short-axis plane an area."""
    if view is View.LONG_AXIS:
        return single_plane_volume(parts[0] == CAVITY, parts[0] == WALL, spacing)
    return float(np.count_nonzero(parts == CAVITY) * np.prod(spacing))


def is_whole(parts: Array, view: View | None, volumetric: bool, spacing: tuple[float, ...]) -> bool:
    """Whether the labels, on the whole grid, hold all of the cavity."""
    cavity = parts == CAVITY
    if volumetric:
        return cavity.sum() == cavity[1:-1, 1:-1, 1:-1].sum()
    if cavity.sum() > cavity[:, 1:-1, 1:-1].sum():
        return False
    return view is View.LONG_AXIS or (len(parts) > 1 and covers_ventricle(cavity, spacing))


def add_volumes(result: TrackResult, sizes: list[float], cycle: Cycle, whole: bool, calibrated: bool) -> None:
    ed, es = cycle.beat.ed_frame, cycle.beat.es_frame
    result.ed_frame, result.es_frame, result.beats, result.beat = ed, es, cycle.beats, cycle.index
    if len(cycle.beats) > 1:
        message = f"Of beats 0 to {len(cycle.beats) - 1}, beat {cycle.index} was measured. --beat chooses another."
        result.notes.append(Note("several_beats", message))
    if cycle.course is None and cycle.frames > 2:
        message = "The clip holds no whole systole, so ED and ES come from different beats."
        result.notes.append(Note("no_whole_systole", message))
    if sizes[es] >= sizes[ed] * (1 - ED_TOLERANCE):
        message = f"The cavity hardly shrinks from frame {ed} to frame {es}. Check that they are ED and ES."
        result.notes.append(Note("no_contraction", message))
    if sizes[ed]:
        result.cavity_curve_percent = rounded(np.divide(sizes, sizes[ed]) * 100)
    if not whole or not sizes[ed]:
        message = "The labels do not cover the whole ventricle, so there are no volumes and no ejection fraction."
        result.notes.append(Note("partial_coverage", message))
        return
    result.ef_percent = round(100 * (1 - sizes[es] / sizes[ed]), 2)
    if calibrated:
        result.volume_curve_ml = rounded(np.divide(sizes, 1000))
        result.edv_ml, result.esv_ml = result.volume_curve_ml[ed], result.volume_curve_ml[es]


def mass_g(at_ed: Array, sequence: Sequence) -> float | None:
    """Of a whole stack or volume, whose wall is labelled wherever its cavity is, bar the slice at the valve."""
    bare = (at_ed == CAVITY).any((1, 2)) & ~(at_ed == WALL).any((1, 2))
    if len(at_ed) == 1 or not sequence.calibrated or bare.sum() * sequence.grid.spacing_mm[2] > 20:
        return None
    return round(np.count_nonzero(at_ed == WALL) * sequence.grid.voxel_ml * MUSCLE_G_PER_ML, 1)
