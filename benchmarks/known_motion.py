"""Real frames moved by a known contraction and twist. Planes are (rows, columns); points are (y, x) in millimetres."""

import numpy as np
from scipy import ndimage


def contraction(cavity, spacing, squeeze, twist_degrees, thickening=1.15, still_towards=None):
    """The map from ED to ES of a short-axis slice. The wall keeps `thickening` times its area.

    The sector in the direction `still_towards`, an angle from the columns towards the rows, does not contract.
    """
    centre = np.array(ndimage.center_of_mass(cavity)) * spacing
    inner = np.sqrt(cavity.sum() * np.prod(spacing) / np.pi)

    def moved(points):
        offsets = points - centre
        radius, angle = np.hypot(*np.moveaxis(offsets, -1, 0)).clip(1e-6), np.arctan2(offsets[..., 0], offsets[..., 1])
        wall = np.sqrt(np.maximum((inner * squeeze) ** 2 + thickening * (radius**2 - inner**2), 0))
        fading = np.exp(-((np.maximum(radius - inner - 10, 0) / 30) ** 2))
        shift = (np.maximum(wall, radius * squeeze) - radius) * fading
        if still_towards is not None:
            shift = shift * (1 - np.exp(-((np.angle(np.exp(1j * (angle - still_towards))) / 0.7) ** 4)))
        angle = angle + np.radians(twist_degrees) * fading
        return centre + (radius + shift)[..., None] * np.stack([np.sin(angle), np.cos(angle)], -1)

    return moved


def shortening(cavity, spacing, across, along):
    """The map from ED to ES of an upright long-axis plane: it narrows, and shortens towards the apex."""
    points = np.argwhere(cavity) * spacing
    centre, apex = points.mean(0), np.array([points[:, 0].min(), points[:, 1].mean()])

    def moved(points):
        fading = np.exp(-((np.linalg.norm((points - centre) / (90, 60), axis=-1, keepdims=True)) ** 4))
        return points + (points - apex) * (along - 1, across - 1) * fading

    return moved


def rigid(shape, spacing, degrees, shift):
    centre, (c, s) = np.multiply(shape, spacing) / 2, (np.cos(np.radians(degrees)), np.sin(np.radians(degrees)))
    return lambda points: (points - centre) @ np.array([[c, s], [-s, c]]) + centre + shift


def rendered(plane, spacing, moved, order=3):
    """The plane after the motion."""
    points = np.moveaxis(np.indices(plane.shape), 0, -1) * spacing
    origins = points.astype(float)
    for _ in range(40):
        origins += 0.6 * (points - moved(origins))
    return ndimage.map_coordinates(plane.astype(np.float32), np.moveaxis(origins / spacing, -1, 0), order=order)


def true_strain(wall, spacing, moved, directions):
    """Engineering strain in per cent at each pixel of the wall, along (rows, columns, 2) unit vectors, x first."""
    points, along = np.argwhere(wall) * spacing, directions[wall][:, ::-1] * 1e-3
    return 100 * (np.linalg.norm(moved(points + along) - moved(points - along), axis=-1) / 2e-3 - 1)
