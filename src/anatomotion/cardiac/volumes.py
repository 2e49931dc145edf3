"""The cavity's volume, in cubes of the grid's unit."""

import numpy as np

from anatomotion.cardiac.shape import long_axis, points_of
from anatomotion.core.images import Array

DISCS = 20
# An adult's cavity is 60 to 110 mm long. Fewer labelled slices than this are a slab of it.
SHORTEST_STACK_MM = 54
FEWEST_SLICES = 4


def covers_ventricle(cavity: Array, slice_step_mm: float) -> bool:
    """Whether a stack's labelled slices are enough, and unbroken, to add up to the whole cavity."""
    labelled = np.flatnonzero(cavity.any((1, 2)))
    unbroken = len(labelled) >= FEWEST_SLICES and np.ptp(labelled) == len(labelled) - 1
    return bool(unbroken and len(labelled) * slice_step_mm >= SHORTEST_STACK_MM)


def single_plane_volume(cavity: Array, wall: Array, spacing: tuple[float, ...]) -> float:
    """The method of discs on one apical view."""
    if not cavity.any():
        return 0.0
    axis = long_axis(cavity, wall, spacing)
    direction = (axis.apex - axis.base) / max(np.linalg.norm(axis.apex - axis.base), 1e-9)
    along = points_of(cavity, spacing) @ direction
    pixel = max(spacing[:2])
    cuts = np.linspace(along.min() - pixel / 2, along.max() + pixel / 2, DISCS + 1)
    # Pixels are shared between discs, or whole rows falling to one side would make the widths alternate.
    area_below = ((cuts[:, None] - along) / pixel + 0.5).clip(0, 1).sum(1) * spacing[0] * spacing[1]
    height = cuts[1] - cuts[0]
    return float(np.pi / 4 * height * np.square(np.diff(area_below) / height).sum())
