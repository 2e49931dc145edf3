"""Some of a label map's voxels, as lists. Bones fill a hundredth of a scan, so this keeps work on them quick."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import cc3d
import numpy as np

from anatomotion.core.grid import Grid
from anatomotion.core.images import Array, LabelMap

# A bone's own end tapers to less than this.
FLAT_END_MM2 = 250.0


@dataclass(frozen=True, eq=False)
class Voxels:
    """`flat` indexes the raveled array of `grid`. Per-voxel arguments and results are in that order.

    `edges` are those of `scan_edges`.
    """

    flat: Array
    labels: Array
    grid: Grid
    edges: Array

    @classmethod
    def of(cls, labels: LabelMap) -> "Voxels":
        """All that are labelled."""
        flat = np.flatnonzero(labels.array.ravel() != 0)
        return cls(flat, labels.array.ravel()[flat], labels.grid, scan_edges(labels))

    def __len__(self) -> int:
        return len(self.flat)

    def __getitem__(self, chosen: Array | slice) -> "Voxels":
        return Voxels(self.flat[chosen], self.labels[chosen], self.grid, self.edges)

    def with_labels(self, labels: Iterable[int]) -> "Voxels":
        return self[np.isin(np.arange(256), list(labels))[self.labels]]

    @cached_property
    def indices(self) -> Array:
        """(N, 3), in [z, y, x] order."""
        return np.stack(np.unravel_index(self.flat, self.grid.shape), 1).astype(np.int32)

    @cached_property
    def positions(self) -> Array:
        """(N, 3) LPS millimetres."""
        return self.grid.to_mm(self.indices[:, ::-1]).astype(np.float32)

    @cached_property
    def on_edge(self) -> Array:
        return ((self.indices == self.edges[0]) | (self.indices == self.edges[1])).any(1)

    def pieces(self, values: Array) -> Array:
        """A number from 1 for each 26-connected piece of equal, positive `values`."""
        return cc3d.connected_components(self._dense(values))[self._in_box].astype(np.intp)

    def contacts(self, values: Array) -> Array:
        """(values, values): how many pairs of neighbouring voxels join each two positive `values`."""
        table = np.zeros((values.max() + 1,) * 2, np.float32)
        for (first, second), count in cc3d.contacts(self._dense(values), surface_area=False).items():
            table[first, second] = table[second, first] = count
        return table

    @cached_property
    def _in_box(self) -> tuple[Array, ...]:
        return tuple(axis - axis.min() for axis in self.indices.T)

    def _dense(self, values: Array) -> Array:
        box = np.zeros([axis.max() + 1 for axis in self._in_box], np.min_scalar_type(values.max()))
        box[self._in_box] = values
        return box


def scan_edges(labels: LabelMap) -> Array:
    """The first and the last [z, y, x] index that was scanned.

    In a padded map the scan ends within the grid, which shows as a flat top or bottom of the labels.
    """
    grid = labels.grid
    edges, axis = np.array([(0, 0, 0), np.subtract(grid.shape, 1)]), 2 - int(np.abs(grid.axes[2]).argmax())
    counts = np.array([np.count_nonzero(plane) for plane in np.moveaxis(labels.array, axis, 0)])
    filled = np.flatnonzero(counts)
    for end, plane in enumerate((*filled[:1], *filled[-1:])):
        if counts[plane] * grid.voxel_ml * 1000 / grid.spacing_mm[2 - axis] > FLAT_END_MM2:
            edges[end, axis] = plane
    return edges


def tally(rows: Array, columns: Array, width: int | None = None) -> Array:
    """How often each (row, column) pair occurs."""
    width = width or int(columns.max()) + 1
    height = int(rows.max(initial=0)) + 1
    return np.bincount(rows.astype(np.intp) * width + columns, minlength=height * width).reshape(height, width)


def means(groups: Array, values: Array, count: int = 0) -> Array:
    """Of (N, k) values in each group."""
    sums = np.stack([np.bincount(groups, column, count) for column in values.T], 1)
    return sums / np.bincount(groups, minlength=count).clip(1)[:, None]
