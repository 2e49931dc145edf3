"""Grids that tests share."""

from scipy.spatial.transform import Rotation

from anatomotion.core.grid import Grid


def oblique(size, spacing_mm, degrees=(25, -40, 15)):
    direction = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
    return Grid(tuple(size), tuple(spacing_mm), (31.0, -58.5, 112.0), tuple(direction.ravel().tolist()))
