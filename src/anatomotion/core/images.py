"""Arrays that carry their geometry."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anatomotion.core.grid import Grid

Array = NDArray[Any]
FRAME_STEPS_MS = (2, 500)


def credible_times(times_ms: Array, frames: int) -> tuple[float, ...] | None:
    """None for what headers hold when they do not know, such as steps of 0, 1 ms or 1 s."""
    steps = np.diff(times_ms)
    credible = len(times_ms) == frames > 1 and steps.min() > 0 and FRAME_STEPS_MS[0] < steps.mean() < FRAME_STEPS_MS[1]
    return tuple((times_ms - times_ms[0]).tolist()) if credible else None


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
    `modality` is DICOM's code (MR, US), where the file states one, `times_ms` the frames' times
    from the first, and `chambers` the long-axis view that its name or description gives.
    """

    array: Array
    grid: Grid
    calibrated: bool = True
    modality: str | None = None
    times_ms: tuple[float, ...] | None = None
    chambers: str | None = None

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


def steps_to_mm(steps: Array, grid: Grid) -> Array:
    """From steps in pixels along the grid's first two or three axes, to the vectors of a `DisplacementField`."""
    matrix = grid.index_to_mm[:, : steps.shape[-1]].T.astype(np.float32)
    return (steps.reshape(-1, len(matrix)) @ matrix).reshape(*steps.shape[:-1], grid.dimension)
