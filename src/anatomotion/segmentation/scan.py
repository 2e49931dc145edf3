"""Segmenting a CT of any axis order, direction and spacing."""

import numpy as np
import SimpleITK as sitk

from anatomotion.core.grid import Grid
from anatomotion.core.images import Image, LabelMap
from anatomotion.core.orientation import Upright
from anatomotion.core.progress import Progress, part_of
from anatomotion.io.itk import resample, to_itk
from anatomotion.models.segmenter import Segmenter
from anatomotion.segmentation.inference import predict
from anatomotion.segmentation.islands import remove_islands
from anatomotion.segmentation.resampling import HU_RANGE, to_network_grid
from anatomotion.segmentation.structures import confidences
from anatomotion.segmentation.upsampling import upsample

# Training rotates scans this far. More oblique grids are resampled onto the patient's axes.
TOLERATED_TILT_DEGREES = 12


def segment_scan(
    ct: Image, network: Segmenter, names: dict[int, str], progress: Progress
) -> tuple[LabelMap, dict[int, float]]:
    """Labels on the scan's own grid, and each label's confidence."""
    upright = Upright.of(ct.grid)
    if upright.tilt_degrees > TOLERATED_TILT_DEGREES:
        level = _level_grid(ct.grid, network.spacing_mm / 2)
        levelled = Image(resample(to_itk(ct), level, sitk.sitkLinear, HU_RANGE[0]), level)
        labels, confidence = segment_scan(levelled, network, names, progress)
        return LabelMap(resample(to_itk(labels), ct.grid, sitk.sitkNearestNeighbor), ct.grid, names), confidence

    hu = upright.apply(ct.array)
    candidates = predict(
        network, to_network_grid(hu, upright.spacing_mm, network.spacing_mm), part_of(progress, 0.1, 0.8)
    )
    progress(0.8, "Refining outlines")
    remove_islands(candidates, names)
    fine = np.ascontiguousarray(upright.undo(upsample(candidates, hu.shape)))
    return LabelMap(fine, ct.grid, names), confidences(candidates)


def _level_grid(grid: Grid, spacing_mm: float) -> Grid:
    corners = grid.to_mm(np.array(list(np.ndindex(2, 2, 2))) * grid.size - 0.5)
    size = np.ceil(np.ptp(corners, axis=0) / spacing_mm).astype(int) + 1
    return Grid(
        tuple(size.tolist()), (spacing_mm,) * 3, tuple(corners.min(0).tolist()), tuple(np.eye(3).ravel().tolist())
    )
