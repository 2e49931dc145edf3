"""In-plane Lagrangian strain. Stacks are (slices, rows, columns); vectors and spacings are (x, y), in millimetres."""

import numpy as np
from scipy import ndimage

from anatomotion.cardiac.shape import View
from anatomotion.core.images import Array

RADIAL, CIRCUMFERENTIAL, LONGITUDINAL = "radial", "circumferential", "longitudinal"
# The wall's normal is smoothed over this share of the cavity's size, to hide the pixels' steps.
NORMAL_SMOOTHING = 0.08


def deformation_gradient(displacement_mm: Array, spacing_mm: tuple[float, ...]) -> Array:
    """(..., 2, 2) F = I + du/dX, where the displacement lies on the end-diastolic grid and leads away from it."""
    along_y, along_x = np.gradient(displacement_mm, spacing_mm[1], spacing_mm[0], axis=(1, 2))
    return np.stack([along_x, along_y], -1) + np.eye(2, dtype=displacement_mm.dtype)


def engineering_strain(gradient: Array, directions: Array) -> Array:
    """Relative change in length along unit directions: negative for shortening."""
    stretched = gradient[..., 0] * directions[..., :1] + gradient[..., 1] * directions[..., 1:]
    return np.hypot(stretched[..., 0], stretched[..., 1]) - 1


def wall_directions(cavity: Array, wall: Array, view: View, spacing_mm: tuple[float, ...]) -> dict[str, Array]:
    """Unit vectors across and along the wall, at end-diastole. They are 0 in slices without a cavity."""
    outward = np.zeros((*cavity.shape, 2), np.float32)
    for index in np.flatnonzero(cavity.any((1, 2))):
        if view is View.SHORT_AXIS:
            outward[index] = _from_centroid(cavity[index], spacing_mm)
        else:
            outward[index] = _from_outline(cavity[index], wall[index], spacing_mm)
    radial = outward / np.linalg.norm(outward, axis=-1, keepdims=True).clip(1e-9)
    tangent = np.stack([-radial[..., 1], radial[..., 0]], -1)
    return {RADIAL: radial, CIRCUMFERENTIAL if view is View.SHORT_AXIS else LONGITUDINAL: tangent}


def _from_centroid(cavity: Array, spacing_mm: tuple[float, ...]) -> Array:
    offsets = np.moveaxis(np.indices(cavity.shape), 0, -1) - ndimage.center_of_mass(cavity)
    return offsets[..., ::-1] * spacing_mm[:2]


def _from_outline(cavity: Array, wall: Array, spacing_mm: tuple[float, ...]) -> Array:
    """Smoothed within the wall alone, or the mitral plane would turn the normals at the base."""
    steps = np.array(spacing_mm[1::-1])
    width_mm = NORMAL_SMOOTHING * np.sqrt(cavity.sum() * steps.prod())
    slopes = np.gradient(ndimage.distance_transform_edt(~cavity, steps), *steps)
    return np.stack([ndimage.gaussian_filter(slope * wall, width_mm / steps) for slope in slopes[::-1]], -1)
