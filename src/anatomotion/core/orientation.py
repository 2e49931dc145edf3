"""Reordering a volume's axes to run left, posterior and superior, without interpolation."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np

from anatomotion.core.grid import Grid
from anatomotion.core.images import Array


@dataclass(frozen=True)
class Upright:
    """The transposition and flips that bring a 3-D grid's arrays closest to [superior, posterior, left]."""

    order: tuple[int, ...]
    flipped: tuple[int, ...]
    spacing_mm: tuple[float, ...]
    tilt_degrees: float

    @classmethod
    def of(cls, grid: Grid) -> "Upright":
        """`spacing_mm` is in the upright array's order; `tilt_degrees` is how oblique its worst axis still is."""
        cosines = grid.axes[::-1, ::-1]
        order = max(permutations(range(3)), key=lambda axes: np.abs(cosines[range(3), axes]).sum())
        along = cosines[range(3), order]
        return cls(
            order,
            tuple(axis for axis in range(3) if along[axis] < 0),
            tuple(grid.spacing_mm[::-1][axis] for axis in order),
            float(np.degrees(np.arccos(np.abs(along).min().clip(0, 1)))),
        )

    def apply(self, array: Array) -> Array:
        return np.flip(array.transpose(self.order), self.flipped)

    def grid(self, grid: Grid) -> Grid:
        """Of the arrays that `apply` gives."""
        axes = [2 - axis for axis in self.order[::-1]]
        backwards = np.isin([2, 1, 0], self.flipped)
        corner = np.zeros(3)
        corner[axes] = backwards * (np.take(grid.size, axes) - 1)
        direction = grid.axes[:, axes] * np.where(backwards, -1, 1)
        size, origin = tuple(grid.size[axis] for axis in axes), tuple(grid.to_mm(corner).tolist())
        return Grid(size, self.spacing_mm[::-1], origin, tuple(direction.ravel().tolist()))

    def undo(self, array: Array) -> Array:
        return np.flip(array, self.flipped).transpose(np.argsort(self.order))


# Pixels are never this oblong, so such an axis must be the one across the slices.
THICK_AXIS_RATIO = 2.0


def slice_axis(grid: Grid) -> int:
    """The (x, y, z) axis across a stack's slices: z, unless the file was reoriented."""
    if grid.dimension == 2:
        return 1
    if 1 in grid.size:
        return 2 if grid.size[2] == 1 else grid.size.index(1)
    thickest = int(np.argmax(grid.spacing_mm))
    return thickest if grid.spacing_mm[thickest] > THICK_AXIS_RATIO * sorted(grid.spacing_mm)[1] else 2


@dataclass(frozen=True)
class AxisSwap:
    """Exchanges one axis of a grid with the last, and back again: it is its own inverse."""

    axis: int
    dimension: int

    @classmethod
    def slices_last(cls, grid: Grid) -> "AxisSwap":
        return cls(slice_axis(grid), grid.dimension)

    def grid(self, grid: Grid) -> Grid:
        order = list(range(self.dimension))
        order[self.axis], order[-1] = order[-1], order[self.axis]
        size, spacing = tuple(grid.size[axis] for axis in order), tuple(grid.spacing_mm[axis] for axis in order)
        return Grid(size, spacing, grid.origin_mm, tuple(grid.axes[:, order].ravel().tolist()))

    def array(self, array: Array, leading: int = 0) -> Array:
        """`leading` axes come before the grid's; any after them stay in place too."""
        return array.swapaxes(leading, leading + self.dimension - 1 - self.axis)
