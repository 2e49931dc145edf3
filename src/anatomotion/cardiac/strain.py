"""Lagrangian strain. Stacks are (slices, rows, columns); vectors and spacings are x first, in millimetres."""

import numpy as np
from scipy import ndimage

from anatomotion.cardiac.shape import View, spread
from anatomotion.core.images import Array

RADIAL, CIRCUMFERENTIAL, LONGITUDINAL = "radial", "circumferential", "longitudinal"
# The wall's normal is smoothed over this share of the cavity's size, to hide the pixels' steps.
NORMAL_SMOOTHING = 0.08


def deformation_gradient(displacement_mm: Array, spacing_mm: tuple[float, ...]) -> Array:
    """F = I + du/dX, 2 x 2 or 3 x 3, where the displacement lies on the end-diastolic grid and leads away from it."""
    axes = displacement_mm.shape[-1]
    slopes = np.gradient(displacement_mm, *map(float, spacing_mm[:axes]), axis=(2, 1, 0)[:axes])
    return np.stack(list(slopes), -1) + np.eye(axes, dtype=displacement_mm.dtype)


def wall_gradient(displacement_mm: Array, spacing_mm: tuple[float, ...], wall: Array, at: Array) -> Array:
    """F at the pixels of `at`. Differences stay within the wall where they can, since blood moves otherwise."""
    points, columns = np.argwhere(at), []
    for axis in range(displacement_mm.shape[-1]):
        step = np.eye(3, dtype=int)[2 - axis]
        sides = [(points + way * step).clip(0, np.subtract(at.shape, 1)) for way in (-1, 1)]
        inside = [wall[tuple(side.T)] & (side != points).any(1) for side in sides]
        low, high = (
            np.where((own | ~other)[:, None], side, points)
            for side, own, other in zip(sides, inside, inside[::-1], strict=True)
        )
        apart_mm = (high - low).sum(1, keepdims=True).clip(1) * spacing_mm[axis]
        columns.append((displacement_mm[tuple(high.T)] - displacement_mm[tuple(low.T)]) / apart_mm)
    return np.stack(columns, -1) + np.eye(len(columns))


def jacobian(gradient: Array) -> Array:
    """The ratio of areas or volumes. Written out, since LAPACK is slow on many small matrices."""
    if gradient.shape[-1] == 2:
        return gradient[..., 0, 0] * gradient[..., 1, 1] - gradient[..., 0, 1] * gradient[..., 1, 0]
    return (gradient[..., 0] * np.cross(gradient[..., 1], gradient[..., 2])).sum(-1)


def engineering_strain(gradient: Array, directions: Array) -> Array:
    """Relative change in length along unit directions: negative for shortening."""
    return np.linalg.norm(np.einsum("...ij,...j", gradient, directions), axis=-1) - 1


def green_lagrange_percent(engineering_percent: Array) -> Array:
    return engineering_percent + engineering_percent**2 / 200


def wall_directions(cavity: Array, wall: Array, view: View, spacing_mm: tuple[float, ...]) -> dict[str, Array]:
    """Unit vectors across and along the wall, at end-diastole. They are 0 in slices without a cavity."""
    if view is View.VOLUME:
        radial = _unit(_from_outline(cavity, wall, spacing_mm))
        around = _unit(np.cross(spread(cavity, spacing_mm)[1].astype(np.float32), radial))
        return {RADIAL: radial, CIRCUMFERENTIAL: around, LONGITUDINAL: np.cross(radial, around)}
    outward = np.zeros((*cavity.shape, 2), np.float32)
    for index in np.flatnonzero(cavity.any((1, 2))):
        if view is View.SHORT_AXIS:
            outward[index] = _from_centroid(cavity[index], spacing_mm)
        else:
            outward[index] = _from_outline(cavity[index], wall[index], spacing_mm)
    radial = _unit(outward)
    tangent = np.stack([-radial[..., 1], radial[..., 0]], -1)
    return {RADIAL: radial, CIRCUMFERENTIAL if view is View.SHORT_AXIS else LONGITUDINAL: tangent}


def _unit(vectors: Array) -> Array:
    return (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-9)).astype(np.float32)


def _from_centroid(cavity: Array, spacing_mm: tuple[float, ...]) -> Array:
    offsets = np.moveaxis(np.indices(cavity.shape), 0, -1) - ndimage.center_of_mass(cavity)
    return offsets[..., ::-1] * spacing_mm[:2]


def _from_outline(cavity: Array, wall: Array, spacing_mm: tuple[float, ...]) -> Array:
    """Smoothed within the wall alone, or the mitral plane would turn the normals at the base."""
    steps = np.array(spacing_mm[cavity.ndim - 1 :: -1])
    width_mm = NORMAL_SMOOTHING * (cavity.sum() * steps.prod()) ** (1 / cavity.ndim)
    slopes = np.gradient(ndimage.distance_transform_edt(~cavity, steps), *steps)
    return np.stack([ndimage.gaussian_filter(slope * wall, width_mm / steps) for slope in slopes[::-1]], -1)
