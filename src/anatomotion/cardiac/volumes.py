"""The cavity's volume, in cubes of the grid's unit."""

from dataclasses import dataclass

import numpy as np

from anatomotion.cardiac.shape import long_axis, points_of
from anatomotion.core.images import Array

DISCS = 20
# An adult's cavity is 60 to 110 mm long. A shorter stack is a slab of it, unless it has a small heart's proportions.
ADULT_STACK_MM, FEWEST_SLICES = 54, 4
SMALL_HEART_SLICES, SMALL_HEART_LENGTH_OVER_WIDTH = 6, 1.2


def covers_ventricle(cavity: Array, spacing_mm: tuple[float, ...]) -> bool:
    """Whether a stack's labelled slices are enough, and unbroken, to add up to the whole cavity."""
    areas = cavity.sum((1, 2)) * spacing_mm[0] * spacing_mm[1]
    labelled = np.flatnonzero(areas)
    if len(labelled) < FEWEST_SLICES or np.ptp(labelled) >= len(labelled):
        return False
    length, width = len(labelled) * spacing_mm[2], 2 * np.sqrt(areas.max() / np.pi)
    small_heart = len(labelled) >= SMALL_HEART_SLICES and length >= SMALL_HEART_LENGTH_OVER_WIDTH * width
    return bool(length >= ADULT_STACK_MM or small_heart)


@dataclass(frozen=True)
class Discs:
    """A long-axis cavity cut across, from base to apex."""

    length: float
    widths: Array

    @classmethod
    def of(cls, cavity: Array, wall: Array, spacing: tuple[float, ...]) -> "Discs":
        if not cavity.any():
            return cls(0.0, np.zeros(DISCS))
        axis = long_axis(cavity, wall, spacing)
        direction = (axis.apex - axis.base) / max(np.linalg.norm(axis.apex - axis.base), 1e-9)
        along = points_of(cavity, spacing) @ direction
        pixel = max(spacing[:2])
        cuts = np.linspace(along.min() - pixel / 2, along.max() + pixel / 2, DISCS + 1)
        # Pixels are shared between discs, or whole rows falling to one side would make the widths alternate.
        area_below = ((cuts[:, None] - along) / pixel + 0.5).clip(0, 1).sum(1) * spacing[0] * spacing[1]
        return cls(float(np.ptp(cuts)), np.diff(area_below) / np.diff(cuts))

    def scaled(self, factor: float) -> "Discs":
        return Discs(self.length * factor, self.widths * factor)


def biplane_volume(first: Discs, second: Discs) -> float:
    return float(np.pi / 4 * max(first.length, second.length) * np.mean(first.widths * second.widths))


def single_plane_volume(cavity: Array, wall: Array, spacing: tuple[float, ...]) -> float:
    """The method of discs on one apical view."""
    discs = Discs.of(cavity, wall, spacing)
    return biplane_volume(discs, discs)
