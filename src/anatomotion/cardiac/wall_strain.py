"""Deformation since end-diastole, the wall's strain, and the slices that can have it."""

from functools import cached_property

import numpy as np
from scipy import ndimage

from anatomotion.cardiac.shape import View, ring_slices
from anatomotion.cardiac.strain import (
    RADIAL,
    deformation_gradient,
    engineering_strain,
    jacobian,
    wall_directions,
    wall_gradient,
)
from anatomotion.cardiac.ventricle import CAVITY, WALL
from anatomotion.core.images import Array
from anatomotion.core.notes import Note
from anatomotion.registration.motion import FrameMotion
from anatomotion.registration.propagation import chain, pull_values

# Pixels this near the wall have a strain too, so that it can be interpolated at the wall's edge.
RIM_PIXELS = 3
# A wall keeps about its area as it contracts. Under this share of what the other slices keep, it has left its slice.
LEFT_THE_SLICE = 0.55


def strain_slices(at_ed: Array, at_es: Array, view: View, notes: list[Note]) -> list[int]:
    """Short-axis slices count if their ring is whole at ED and still there at ES."""
    ed_areas, es_areas = ((parts == WALL).sum((1, 2)) for parts in (at_ed, at_es))
    whole = (
        ring_slices(at_ed == CAVITY, at_ed == WALL) if view is View.SHORT_AXIS else np.flatnonzero(ed_areas).tolist()
    )
    if not whole:
        notes.append(Note("no_strain", "No slice has a whole myocardium at end-diastole."))
        return []
    if view is View.VOLUME:
        return whole
    kept = es_areas[whole] / ed_areas[whole]
    gone = [index for index, share in zip(whole, kept, strict=True) if share < LEFT_THE_SLICE * np.median(kept)]
    if gone:
        message = f"The wall moves out of slice {' and '.join(map(str, gone))}, so strain is not measured there."
        notes.append(Note("left_the_slice", message))
    return [index for index in whole if index not in gone]


class Deformation:
    """Of one frame since ED, whichever frame was labelled. In a stack it lies within the slices."""

    def __init__(self, ed: FrameMotion, now: FrameMotion, reference: int, spacing: tuple[float, ...]) -> None:
        self._ed, self._now, self._direct = ed, now, ed.frame == reference
        self.spacing = np.array(spacing[: now.pull.shape[-1]], np.float32)

    @cached_property
    def steps(self) -> Array:
        """On ED, to where each point is now."""
        if self._now.frame == self._ed.frame:
            return np.zeros_like(self._now.push)
        return self._now.push if self._direct else chain(self._ed.pull, self._now.push)

    @cached_property
    def jacobian(self) -> Array:
        return jacobian(deformation_gradient(self.steps * self.spacing, tuple(self.spacing)))

    def carried(self, values: Array) -> Array:
        """(slices, rows, columns, channels) from ED's grid to this frame's."""
        return pull_values(values, self._now.pull if self._direct else chain(self._now.pull, self._ed.push))


class WallStrain:
    """`at_ed` holds cavity and wall, and is empty in the slices that are left out."""

    def __init__(self, at_ed: Array, view: View, spacing: tuple[float, ...]) -> None:
        self._parts, self._spacing, self.wall = at_ed, spacing, at_ed == WALL
        self._axes = (0, 1, 2) if view is View.VOLUME else (1, 2)
        self._near = ndimage.maximum_filter(self.wall, 2 * RIM_PIXELS + 1, axes=self._axes)
        vectors = wall_directions(at_ed == CAVITY, self.wall, view, spacing)
        self._vectors = {direction: field[self._near] for direction, field in vectors.items()}
        self.directions = list(vectors)

    def percent(self, deformation: Deformation) -> Array:
        """Engineering strain on ED's grid, as (slices, rows, columns, directions)."""
        gradient = wall_gradient(deformation.steps * deformation.spacing, self._spacing, self.wall, self._near)
        maps = np.zeros((*self.wall.shape, len(self.directions)), np.float32)
        maps[self._near] = np.stack([100 * engineering_strain(gradient, along) for along in self._vectors.values()], -1)
        return maps

    def layers(self) -> dict[str, Array]:
        """Weights under which the mean strain along the wall is the change in length of each layer's line."""
        cavity = self._parts == CAVITY
        steps = [1e3, *self._spacing[1::-1]]
        inside, outside = (ndimage.distance_transform_edt(mask, steps) for mask in (~cavity, self._parts > 0))
        enclosed = {
            "endocardial": cavity,
            "mid_wall": cavity | (self.wall & (inside < outside)),
            "epicardial": self._parts > 0,
        }
        return {layer: self._line_weights(mask) for layer, mask in enclosed.items()}

    def _line_weights(self, enclosed: Array) -> Array:
        """Only the slope across the wall counts, which leaves out the valve's plane and the wall's cut ends."""
        soft, weights = ndimage.gaussian_filter(enclosed.astype(np.float32), 0.7, axes=(1, 2)), np.zeros(enclosed.shape)
        slopes = np.stack(np.gradient(soft, *self._spacing[:2], axis=(2, 1)), -1)[self._near]
        weights[self._near] = np.maximum(-(slopes * self._vectors[RADIAL]).sum(-1), 0)
        return weights
