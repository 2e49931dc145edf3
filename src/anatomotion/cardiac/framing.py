"""Showing a heart to the network at the size and the way up that it learned."""

import numpy as np

from anatomotion.cardiac.shape import View, long_axis, points_of
from anatomotion.cardiac.ventricle import CAVITY, WALL, Ventricle
from anatomotion.core.images import LabelMap
from anatomotion.core.notes import Note
from anatomotion.registration.window import Framing

# Longest extent of an adult's left ventricle, with its wall.
TYPICAL_MM = {View.SHORT_AXIS: 70.0, View.LONG_AXIS: 100.0}
USUAL_SIZES, POSSIBLE_SIZES = (0.55, 1.7), (0.05, 12.0)


def choose_framing(
    labels: LabelMap, ventricle: Ventricle, model_view: View, model_mm: float, calibrated: bool, notes: list[Note]
) -> Framing:
    spacing, view = labels.grid.spacing_mm, ventricle.view
    heart = ventricle.parts if view else labels.stack
    extent = float(np.ptp(points_of(heart.max(0), spacing), axis=0).max() + max(spacing[:2]))
    size = extent / TYPICAL_MM[view or model_view]
    # One short-axis slice may lie near the apex, where any size is usual.
    shows_size = view is View.LONG_AXIS or (view is not None and len(heart) > 1)
    smallest, largest = USUAL_SIZES if shows_size else POSSIBLE_SIZES
    unusual = calibrated and not smallest < size < largest
    if unusual:
        message = f"The labels measure {extent:.3g} mm, unusual for an adult heart. Volumes rest on the pixel spacing."
        notes.append(Note("unusual_size", message))
    pixel_size = model_mm * size if unusual or not calibrated else model_mm
    return Framing(pixel_size, _turns_to_apex_up(ventricle, spacing) if view is View.LONG_AXIS else 0)


def _turns_to_apex_up(ventricle: Ventricle, spacing: tuple[float, ...]) -> int:
    axis = long_axis(ventricle.parts[0] == CAVITY, ventricle.parts[0] == WALL, spacing)
    return turns_to_point_up(*(axis.apex - axis.base))


def turns_to_point_up(x: float, y: float) -> int:
    return round(np.arctan2(x, -y) / (np.pi / 2)) % 4
