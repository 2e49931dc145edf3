"""Phases, volumes and global figures of a tracked left ventricle."""

import numpy as np

from anatomotion.cardiac.result import TrackResult
from anatomotion.cardiac.shape import View
from anatomotion.cardiac.strain import (
    CIRCUMFERENTIAL,
    LONGITUDINAL,
    RADIAL,
)
from anatomotion.cardiac.ventricle import CAVITY, WALL, Ventricle
from anatomotion.cardiac.volumes import covers_ventricle, single_plane_volume
from anatomotion.core.images import Sequence
from anatomotion.core.notes import Note
from anatomotion.registration.motion import Motion
from anatomotion.registration.propagation import pull_labels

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
