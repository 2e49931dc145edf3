"""Where voxels lie in the patient."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

# Headers store float32, and programs round them differently.
SAME_POSITION_VOXELS = 0.02


@dataclass(frozen=True)
class Grid:
    """A regular 2-D or 3-D lattice in ITK's convention: LPS, millimetres, axes in (x, y, z) order.

    Arrays on a grid are indexed the other way round, `[z, y, x]`: see `shape`.
    `direction` is row-major, and its columns are the axes' unit vectors.
    """

    size: tuple[int, ...]
    spacing_mm: tuple[float, ...]
    origin_mm: tuple[float, ...]
    direction: tuple[float, ...]

    def __post_init__(self) -> None:
        n = self.dimension
        if n not in (2, 3) or (len(self.spacing_mm), len(self.origin_mm), len(self.direction)) != (n, n, n * n):
            raise ValueError(f"Not a 2-D or 3-D grid: {self}")
        if min(self.size) < 1 or min(self.spacing_mm) <= 0:
            raise ValueError(f"Sizes and spacings must be positive: {self}")

    @classmethod
    def axis_aligned(cls, size: tuple[int, ...], spacing_mm: tuple[float, ...]) -> Grid:
        """A grid at the origin whose axes run left, posterior and superior."""
        return cls(size, spacing_mm, (0.0,) * len(size), tuple(np.eye(len(size)).ravel().tolist()))

    @property
    def dimension(self) -> int:
        return len(self.size)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.size[::-1]

    @property
    def stack_shape(self) -> tuple[int, int, int]:
        """(slices, rows, columns); a 2-D grid is one slice."""
        return (self.size[2] if self.dimension == 3 else 1, self.size[1], self.size[0])

    @property
    def axes(self) -> NDArray[np.float64]:
        return np.reshape(self.direction, (self.dimension, self.dimension))

    @property
    def index_to_mm(self) -> NDArray[np.float64]:
        """The matrix that turns a step in (x, y, z) indices into LPS millimetres."""
        return self.axes * self.spacing_mm

    @property
    def voxel_ml(self) -> float:
        if self.dimension != 3:
            raise ValueError("A 2-D grid has no voxel volume")
        return float(np.prod(self.spacing_mm)) / 1000

    def to_mm(self, indices: ArrayLike) -> NDArray[np.float64]:
        """Positions of (..., dimension) continuous indices."""
        return np.asarray(indices) @ self.index_to_mm.T + self.origin_mm

    def with_pixel_spacing(self, x_mm: float, y_mm: float) -> Grid:
        return replace(self, spacing_mm=(x_mm, y_mm, *self.spacing_mm[2:]))

    def resized(self, shape: tuple[int, ...]) -> Grid:
        """The same extent in another number of voxels."""
        ratio = np.divide(self.shape, shape)[::-1]
        origin = self.to_mm((ratio - 1) / 2)
        return Grid(shape[::-1], tuple((ratio * self.spacing_mm).tolist()), tuple(origin.tolist()), self.direction)

    def matches(self, other: Grid) -> bool:
        """Whether both put every voxel in the same place."""
        if self.size != other.size:
            return False
        corners = np.vstack([np.zeros(self.dimension), np.diag(self.size) - np.eye(self.dimension)])
        apart_mm = np.abs(self.to_mm(corners) - other.to_mm(corners)).max()
        return bool(apart_mm <= SAME_POSITION_VOXELS * min(self.spacing_mm))
