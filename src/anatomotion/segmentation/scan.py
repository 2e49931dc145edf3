"""Segmenting a CT of any axis order, direction and spacing."""

from dataclasses import replace

import numpy as np
import SimpleITK as sitk
from torch import Tensor

from anatomotion.checks.content import AIR_BELOW_HU
from anatomotion.core.grid import Grid
from anatomotion.core.images import Image, LabelMap
from anatomotion.core.orientation import Upright
from anatomotion.core.progress import Progress, part_of
from anatomotion.io.itk import array_to_itk, resample
from anatomotion.models.segmenter import Segmenter
from anatomotion.segmentation.inference import Candidates, predict
from anatomotion.segmentation.islands import remove_islands
from anatomotion.segmentation.resampling import to_network_grid
from anatomotion.segmentation.structures import confidences
from anatomotion.segmentation.upsampling import upsample

# Training rotates scans this far. More oblique grids are resampled onto the patient's axes.
TOLERATED_TILT_DEGREES = 12
SURVEY_STEP = 4


def segment_scan(
    ct: Image, network: Segmenter, names: dict[int, str], progress: Progress
) -> tuple[LabelMap, dict[int, float]]:
    """Labels on the scan's own grid, and each label's confidence."""
    upright = Upright.of(ct.grid)
    if upright.tilt_degrees <= TOLERATED_TILT_DEGREES:
        hu = to_network_grid(upright.apply(ct.array), upright.spacing_mm, network.spacing_mm)
        candidates = _candidates(network, hu, None, names, progress)
        labels = upright.undo(upsample(candidates, upright.apply(ct.array).shape))
    else:
        level = _level_grid(ct, network.spacing_mm / 2)
        values = resample(sitk.Cast(array_to_itk(ct.array, ct.grid), sitk.sitkFloat32), level, sitk.sitkLinear, np.nan)
        hu, share = (
            to_network_grid(array, level.spacing_mm, network.spacing_mm)
            for array in (np.nan_to_num(values), np.isfinite(values))
        )
        candidates = _candidates(network, hu / share.clamp_min(1e-3), share > 0, names, progress)
        labels = resample(array_to_itk(upsample(candidates, level.shape), level), ct.grid, sitk.sitkNearestNeighbor)
    return LabelMap(np.ascontiguousarray(labels), ct.grid, names), confidences(candidates)


def _candidates(
    network: Segmenter, hu: Tensor, scanned: Tensor | None, names: dict[int, str], progress: Progress
) -> Candidates:
    candidates = predict(network, hu, part_of(progress, 0.1, 0.8), scanned)
    progress(0.8, "Refining outlines")
    remove_islands(candidates, names)
    return candidates


def _level_grid(ct: Image, spacing_mm: float) -> Grid:
    """Along the patient's axes, and around the body only: the whole of an oblique box is mostly air."""
    indices = np.argwhere(ct.array[::SURVEY_STEP, ::SURVEY_STEP, ::SURVEY_STEP] > AIR_BELOW_HU)[:, ::-1] * SURVEY_STEP
    body = ct.grid.to_mm(indices if len(indices) else np.zeros((1, 3)))
    margin = SURVEY_STEP * max(*ct.grid.spacing_mm, spacing_mm)
    size = np.ceil((np.ptp(body, axis=0) + 2 * margin) / spacing_mm).astype(int)
    level = Grid.axis_aligned(tuple(size.tolist()), (spacing_mm,) * 3)
    return replace(level, origin_mm=tuple((body.min(0) - margin).tolist()))
