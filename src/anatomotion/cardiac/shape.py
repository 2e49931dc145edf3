"""What a left ventricle's outline says about the view. Planes are (rows, columns); spacings and points are (x, y)."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from scipy import ndimage

from anatomotion.core.images import Array

# Labels drawn one by one often leave a thin gap between cavity and wall.
GAP_PIXELS = 2
RING_SHARE = 0.95
HORSESHOE_SHARE = 0.55
# Length over width of the cavity.
ROUND_BELOW, LONG_ABOVE = 1.6, 1.1


class View(StrEnum):
    SHORT_AXIS = "short_axis"
    LONG_AXIS = "long_axis"
    VOLUME = "volume"


@dataclass(frozen=True)
class LongAxis:
    """From the middle of the mitral plane to the cavity's farthest point."""

    base: Array
    apex: Array

    def coordinates(self, points: Array) -> tuple[Array, Array]:
        """Towards the apex and, seen with the apex up, to the right. The unit is the axis' length."""
        x, y = (self.apex - self.base) / max(float(np.square(self.apex - self.base).sum()), 1e-9)
        return (points - self.base) @ (x, y), (points - self.base) @ (-y, x)


def points_of(mask: Array, spacing: tuple[float, ...]) -> Array:
    return np.argwhere(mask)[:, ::-1] * spacing[: mask.ndim]


def largest_piece(mask: Array) -> Array:
    pieces, count = ndimage.label(mask, np.ones((3,) * mask.ndim))
    return pieces == 1 + np.bincount(pieces.ravel())[1:].argmax() if count else mask


def _outline(cavity: Array, wall: Array) -> tuple[Array, Array]:
    """The cavity's outer edge, and the part of it that no wall borders."""
    filled = ndimage.binary_fill_holes(cavity)
    edge = filled & ~ndimage.binary_erosion(filled)
    return edge, edge & ~ndimage.maximum_filter(wall & ~filled, 2 * GAP_PIXELS + 1)


def walled_share(cavity: Array, wall: Array) -> float:
    if not cavity.any():
        return 0.0
    edge, bare = _outline(cavity, wall)
    return float(1 - bare.sum() / edge.sum())


def ring_slices(cavity: Array, wall: Array) -> list[int]:
    """The slices of a stack in which the wall goes all the way round the cavity."""
    return [index for index, planes in enumerate(zip(cavity, wall, strict=True)) if walled_share(*planes) >= RING_SHARE]


def spread(cavity: Array, spacing: tuple[float, ...]) -> tuple[float, Array]:
    """Length over width, and the direction of the length."""
    variances, directions = np.linalg.eigh(np.cov(points_of(cavity, spacing).T, bias=True) + 1e-9 * np.eye(cavity.ndim))
    return float(np.sqrt(variances[-1] / variances[0])), directions[:, -1]


def view_of(cavity: Array, wall: Array, spacing: tuple[float, ...], volumetric: bool = False) -> View | None:
    """Rings are short axis and one long horseshoe is long axis. Anything else is no wall around a cavity."""
    if volumetric:
        return View.VOLUME if walled_share(cavity, wall) >= HORSESHOE_SHARE else None
    if len(cavity) > 1:
        return View.SHORT_AXIS if ring_slices(cavity, wall) else None
    share = walled_share(cavity[0], wall[0])
    if share >= RING_SHARE:
        return View.SHORT_AXIS if spread(cavity[0], spacing)[0] < ROUND_BELOW else None
    return View.LONG_AXIS if share >= HORSESHOE_SHARE and spread(cavity[0], spacing)[0] > LONG_ABOVE else None


def long_axis(cavity: Array, wall: Array, spacing: tuple[float, ...]) -> LongAxis:
    """The mitral plane is the wall's opening. With no wall, the cavity's broader end stands in for it."""
    points = points_of(cavity, spacing)
    opening = largest_piece(_outline(cavity, wall)[1])
    if opening.any() and wall.any():
        base = points_of(opening, spacing).mean(0)
    else:
        centre, direction = points.mean(0), spread(cavity, spacing)[1]
        along = (points - centre) @ direction
        base = centre + direction * min(along.min(), along.max(), key=abs)
    distances = np.linalg.norm(points - base, axis=1)
    # The mean of the farthest few, since on a round apex the single farthest pixel jumps about.
    return LongAxis(base, points[distances >= distances.max() - max(spacing[:2])].mean(0))
