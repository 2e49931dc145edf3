"""Arrays that carry their geometry."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anatomotion.core.grid import Grid

Array = NDArray[Any]


def _require_shape(array: Array, shape: tuple[int, ...]) -> None:
    if array.shape != shape:
        raise ValueError(f"An array of shape {array.shape} does not fit a grid that needs {shape}")


@dataclass(frozen=True, eq=False)
class Image:
    """One value per voxel."""

    array: Array
    grid: Grid

    def __post_init__(self) -> None:
        _require_shape(self.array, self.grid.shape)


@dataclass(frozen=True, eq=False)
class LabelMap:
    """One integer per voxel, 0 for background, and the names of those values that have one."""

    array: Array
    grid: Grid
    names: dict[int, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _require_shape(self.array, self.grid.shape)
        if not np.issubdtype(self.array.dtype, np.integer):
            raise ValueError(f"Labels must be integers, not {self.array.dtype}")

    @property
    def values(self) -> list[int]:
        """The labels that occur."""
        return [int(value) for value in np.unique(self.array[self.array != 0])]

    @property
    def stack(self) -> Array:
        return self.array.reshape(self.grid.stack_shape)


@dataclass(frozen=True, eq=False)
class Sequence:
    """Frames in time order on one grid: `array[t]` is frame t.

    `calibrated` is false where the grid's spacing is not known to be millimetres.
    `modality` is DICOM's code (MR, US), where the file states one.
    """

    array: Array
    grid: Grid
    calibrated: bool = True
    modality: str | None = None

    def __post_init__(self) -> None:
        _require_shape(self.array, (len(self.array), *self.grid.shape))

    def __len__(self) -> int:
        return len(self.array)

    @property
    def stacks(self) -> Array:
        """(frames, slices, rows, columns)."""
        return self.array.reshape(len(self), *self.grid.stack_shape)


@dataclass(frozen=True, eq=False)
class DisplacementField:
    """A pulling field as ITK defines it: `fixed(p) = moving(p + array[p])`, on the fixed image's grid.

    The last axis holds one LPS component in millimetres per image dimension.
    """

    array: Array
    grid: Grid

    def __post_init__(self) -> None:
        _require_shape(self.array, (*self.grid.shape, self.grid.dimension))

    @classmethod
    def from_pixel_steps(cls, steps: Array, grid: Grid) -> DisplacementField:
        """From in-plane (slices, rows, columns, 2) steps along the grid's x and y axes."""
        vectors = steps.reshape(-1, 2) @ grid.index_to_mm[:, :2].T.astype(np.float32)
        return cls(vectors.reshape(*grid.shape, grid.dimension), grid)
