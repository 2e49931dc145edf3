"""Conversion between our image types and SimpleITK's."""

import math

import SimpleITK as sitk

from anatomotion.core.grid import Grid
from anatomotion.core.images import Array, Image


def grid_of(image: sitk.Image) -> Grid:
    return Grid(image.GetSize(), image.GetSpacing(), image.GetOrigin(), image.GetDirection())


def array_to_itk(array: Array, grid: Grid) -> sitk.Image:
    """An array with one axis more than the grid becomes a vector image."""
    image = sitk.GetImageFromArray(array, isVector=array.ndim > grid.dimension)
    image.SetSpacing(grid.spacing_mm)
    image.SetOrigin(grid.origin_mm)
    image.SetDirection(grid.direction)
    return image


def resample(image: sitk.Image, grid: Grid, interpolator: int, outside: float = 0) -> Array:
    """The image's values at the voxels of `grid`."""
    resampled = sitk.Resample(
        image, grid.size, sitk.Transform(), interpolator, grid.origin_mm, grid.spacing_mm, grid.direction, outside
    )
    return sitk.GetArrayFromImage(resampled)


def resample_scan(scan: Image, grid: Grid) -> Array:
    """Interpolated linearly, with NaN where `grid` reaches beyond the scan."""
    return resample(sitk.Cast(array_to_itk(scan.array, scan.grid), sitk.sitkFloat32), grid, sitk.sitkLinear, math.nan)
