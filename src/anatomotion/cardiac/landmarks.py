"""Which way a heart faces. Array order says nothing of it, and many headers say something false.

Angles are taken about each slice's cavity, from the columns' direction towards the rows'.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from anatomotion.anatomy.heart_segments import FOUR, THREE
from anatomotion.cardiac.shape import LongAxis, points_of, ring_slices
from anatomotion.cardiac.ventricle import CAVITY, WALL
from anatomotion.core.grid import Grid
from anatomotion.core.images import Array
from anatomotion.registration.descent import Ends

# In LPS: where an apex usually points, and where the anterior wall lies seen from the cavity.
APEX_DIRECTION, ANTERIOR_DIRECTION = np.array([0.65, -0.6, -0.47]), np.array([0.2, -0.45, 0.87])
# Of the cues below, each weighted by its mean over its variance in the training patients.
LUNG_WEIGHT, MARGIN_WEIGHT, OUTFLOW_WEIGHT = 32.0, 12.0, 4.6
PERICARDIUM_WEIGHT, SEPTUM_WEIGHT, SECTOR_WEIGHT = 25.0, 30.0, 13.0
# A credible header counts for about half of a clear anatomy.
HEADER_WEIGHT, DECISIVE = 6.0, 2.0
BASE_SINKS_MM, TIP_MM = 14.0, 16.0
# The septum's arc, in degrees, outside which its ends are not both the right ventricle's insertions.
SEPTAL_ARCS = (80, 160)


@dataclass(frozen=True)
class Compass:
    """The anterior insertion's angle, the septum's arc from it, and whether angles grow (1) or fall (-1) along it."""

    insertion: float
    arc: float
    sense: int
    certain: bool

    def degrees(self, angles: Array) -> Array:
        """As the AHA counts them, with the septum from 0 to 120."""
        return np.interp((angles - self.insertion) * self.sense % (2 * np.pi), (0, self.arc, 2 * np.pi), (0, 120, 360))


def base_is_last(parts: Array) -> bool:
    """A ventricle narrows towards its apex."""
    areas = np.count_nonzero(parts, (1, 2))
    labelled = np.flatnonzero(areas)
    return bool(np.average(labelled, weights=areas[labelled]) > labelled.mean())


def stack_ends(parts: Array, step_mm: float) -> Ends:
    """The slices that tissue can leave: the basal half, and the tip."""
    labelled = np.flatnonzero(parts.any((1, 2)))
    reach = int(np.clip(round(BASE_SINKS_MM / step_mm), 1, 3))
    tip, half = min(round(TIP_MM / step_mm), len(labelled) // 3), len(labelled) // 2
    before, after = (tip, half) if base_is_last(parts) else (half, tip)
    return Ends(int(labelled[0]) + before, int(labelled[-1]) - after, reach)


def around_cavity(parts: Array, spacing: tuple[float, ...]) -> Array:
    """One slice's positions from its cavity's centroid, as complex numbers."""
    y, x = np.indices(parts.shape) - np.reshape(ndimage.center_of_mass(parts == CAVITY), (2, 1, 1))
    return x * spacing[0] + 1j * y * spacing[1]


def short_axis_compass(images: Array, parts: Array, right: Array, grid: Grid, whole: bool) -> Compass | None:
    """None without a `right` ventricle beside the wall. A `whole` stack runs from base to apex or back."""
    spacing = grid.spacing_mm
    septa = {
        z: (parts[z] == WALL) & ndimage.binary_dilation(right[z], iterations=2)
        for z in ring_slices(parts == CAVITY, parts == WALL)
    }
    slices = [z for z, septum in septa.items() if septum.sum() >= 8]
    if not slices:
        return None
    positions = {z: around_cavity(parts[z], spacing) for z in slices}
    towards = np.array([np.exp(1j * np.angle(positions[z][septa[z]])).mean() for z in slices])
    middle = slices[len(slices) // 4 : len(slices) - len(slices) // 4]
    mean = np.angle(towards.sum())
    ends = [np.quantile(np.angle(positions[z][septa[z]] * np.exp(-1j * mean)), (0.01, 0.99)) for z in middle]
    low, high = mean + np.median(ends, 0)

    evidence = _anterior_by_header(grid, mean)
    for z, direction in zip(slices, towards, strict=True):
        evidence += _anterior_in_slice(images[z], parts[z], right[z], positions[z] / direction, spacing) / len(slices)
    if whole and len(slices) > 2:
        # The outflow tract leads the right ventricle forwards as it nears the base.
        turn = np.polyfit(np.multiply(slices, spacing[2] / 50), np.angle(towards * np.exp(-1j * mean)), 1)[0]
        evidence += OUTFLOW_WEIGHT * turn * (1 if base_is_last(parts) else -1)
    certain = bool(abs(evidence) >= DECISIVE)
    anterior_is_high = (evidence if certain else _along_header(grid, mean + np.pi / 2, ANTERIOR_DIRECTION)) > 0
    arc = high - low if SEPTAL_ARCS[0] < np.degrees(high - low) < SEPTAL_ARCS[1] else np.radians(120)
    return Compass(high if anterior_is_high else low, arc, -1 if anterior_is_high else 1, certain)


def _along_header(grid: Grid, angle: float, direction: Array) -> float:
    return float(grid.axes[:, :2] @ (np.cos(angle), np.sin(angle)) @ direction[: grid.dimension])


def _anterior_by_header(grid: Grid, septum: float) -> float:
    """0 unless the header puts the slices across a heart's usual axis, and the septum to the right and front."""
    if grid.dimension < 3 or abs(grid.axes[:, 2] @ APEX_DIRECTION) < 0.85:
        return 0.0
    towards_septum = np.cross(APEX_DIRECTION, ANTERIOR_DIRECTION)
    if _along_header(grid, septum, towards_septum) < 0.75:
        return 0.0
    return HEADER_WEIGHT * np.sign(_along_header(grid, septum + np.pi / 2, ANTERIOR_DIRECTION))


def _anterior_in_slice(image: Array, parts: Array, right: Array, positions: Array, spacing: tuple[float, ...]) -> float:
    """Positive if the anterior wall is at positive angles from the septum.

    Dark lung lies outside it, whereas the liver and the right ventricle's sharp margin lie opposite.
    """
    angles, outside_mm = np.angle(positions), ndimage.distance_transform_edt((parts == 0) & ~right, spacing[1::-1])
    band = (outside_mm > 6) & (outside_mm < 25) & (np.abs(angles) > 1.2) & (np.abs(angles) < 2.2)
    sides = [image[band & (angles * sign > 0)] for sign in (1, -1)]
    blood = max(float(np.median(image[parts == CAVITY]) - image.min()), 1e-9)
    darker = (np.median(sides[1]) - np.median(sides[0])) / blood if min(map(len, sides)) else 0
    moments = np.cov(np.abs(positions[right]), angles[right], bias=True)
    margin = moments[0, 1] / max(np.sqrt(moments[0, 0] * moments[1, 1]), 1e-9)
    return float(LUNG_WEIGHT * darker - MARGIN_WEIGHT * margin)


def shown_as_usual(
    chambers: str, axis: LongAxis, image: Array, parts: Array, right: Array, sector: Array | None, grid: Grid
) -> bool | None:
    """Whether a long-axis plane's walls are left and right as `LONG_AXIS_WALLS` has them. None if nothing tells."""
    along, across = (
        values.reshape(parts.shape) for values in axis.coordinates(points_of(np.ones_like(parts), grid.spacing_mm))
    )
    if chambers in (FOUR, THREE) and right.sum() > 0.05 * (parts == CAVITY).sum():
        return bool(across[right].mean() < 0) == (chambers == FOUR)
    if sector is None:
        x, y = axis.apex - axis.base
        upwards = _along_header(grid, np.arctan2(x, -y), ANTERIOR_DIRECTION)
        oblique = grid.dimension == 3 and np.abs(grid.axes[:, 2]).max() < 0.99
        return upwards > 0 if oblique and chambers not in (FOUR, THREE) and abs(upwards) > 0.6 else None
    if chambers != FOUR:
        return True

    # Bright pericardium and the sector's edge lie beyond the lateral wall, which is itself darker than the septum.
    outside = ndimage.distance_transform_edt(parts == 0, grid.spacing_mm[1::-1]) / np.linalg.norm(axis.apex - axis.base)
    shade = (
        (image - image.min()) / max(float(np.quantile(image[sector], 0.95) - image.min()), 1e-9)
        if sector.any()
        else image
    )

    def more_on_the_right(values: Array, region: Array) -> float:
        sides = [values[region & (along > 0.1) & (along < 0.6) & (across * sign > 0)] for sign in (1, -1)]
        return float(sides[0].mean() - sides[1].mean()) if min(map(len, sides)) else 0.0

    evidence = (
        PERICARDIUM_WEIGHT * more_on_the_right(shade, (outside > 0) & (outside < 0.06))
        - SEPTUM_WEIGHT * more_on_the_right(shade, parts == WALL)
        - SECTOR_WEIGHT * more_on_the_right(sector, (outside > 0) & (outside < 0.4))
    )
    return evidence > 0 if abs(evidence) >= DECISIVE else None
