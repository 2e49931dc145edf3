"""Both stages on a CT of any axis order, direction and spacing."""

from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk
import torch
from torch import Tensor

from anatomotion.checks.content import AIR_BELOW_HU
from anatomotion.core.grid import Grid
from anatomotion.core.images import Array, DisplacementField, Image, LabelMap
from anatomotion.core.orientation import Upright
from anatomotion.core.progress import Progress, part_of
from anatomotion.io.itk import array_to_itk, resample, resample_scan
from anatomotion.models.segmenter import Segmenter
from anatomotion.segmentation.candidates import averaged
from anatomotion.segmentation.fitted_prior import fitted_prior
from anatomotion.segmentation.inference import predict
from anatomotion.segmentation.refinement import refine
from anatomotion.segmentation.resampling import resized, shape_at
from anatomotion.segmentation.upsampling import upsample

# Training rotates scans this far. More oblique grids are resampled onto the patient's axes.
TOLERATED_TILT_DEGREES = 12
SURVEY_STEP = 4
# The global stage errs differently at each size, so the mean of three is better and its doubt more telling.
ZOOMS = (1.0, 0.92, 1.08)
# A scan needs voxels this much finer than the global stage's, along two axes, to give the local stage anything.
FINER = 0.85


@dataclass(frozen=True)
class Segmentation:
    """`labels` and `uncertainty` (per cent) lie on the scan's grid. `spacing_mm` is the finest stage's."""

    labels: LabelMap
    uncertainty: Array
    prior: LabelMap
    deformation: DisplacementField
    spacing_mm: float


@dataclass(frozen=True)
class _UprightScan:
    """`scanned` masks the array, if the scan does not fill it."""

    hu: Array
    scanned: Array | None
    grid: Grid

    def at(self, shape: tuple[int, ...]) -> tuple[Tensor, Tensor]:
        hu = resized(self.hu, shape)
        if self.scanned is None:
            return hu, torch.ones(shape, dtype=torch.bool)
        share = resized(self.scanned, shape)
        return hu / share.clamp_min(1e-3), share > 0


def segment_scan(ct: Image, network: Segmenter, names: dict[int, str], fast: bool, progress: Progress) -> Segmentation:
    """The networks' answer, before any rule of anatomy."""
    upright = Upright.of(ct.grid)
    oblique = upright.tilt_degrees > TOLERATED_TILT_DEGREES
    scan = _levelled(ct, network) if oblique else _UprightScan(upright.apply(ct.array), None, upright.grid(ct.grid))
    zooms = ZOOMS[:1] if fast else ZOOMS
    local = None if fast or np.median(ct.grid.spacing_mm) > FINER * network.spacing_mm else network.local
    stages = len(zooms) + 2 * bool(local) + 0.5
    predictions = []
    for index, zoom in enumerate(zooms):
        hu, scanned = scan.at(shape_at(scan.grid.shape, scan.grid.spacing_mm[::-1], network.spacing_mm / zoom))
        predictions.append(predict(network, hu, part_of(progress, index / stages, (index + 1) / stages), scanned))
    candidates = predictions[0].candidates if fast else averaged([view.candidates for view in predictions])
    if local:
        fine = scan.at(tuple(2 * n for n in candidates.shape))
        candidates = refine(local, candidates, *fine, part_of(progress, len(zooms) / stages, 1 - 0.5 / stages))
    numbered = [label for first, last in network.series for label in range(first, last + 1)]
    labels, uncertainty = (
        resample(array_to_itk(array, scan.grid), ct.grid, sitk.sitkNearestNeighbor)
        if oblique
        else np.ascontiguousarray(upright.undo(array))
        for array in upsample(candidates, scan.grid.shape, numbered)
    )
    prior, deformation = fitted_prior(network, predictions[0], scan.grid, names)
    spacing_mm = network.spacing_mm / (2 if local else 1)
    return Segmentation(LabelMap(labels, ct.grid, names), uncertainty, prior, deformation, spacing_mm)


def _levelled(ct: Image, network: Segmenter) -> _UprightScan:
    """Along the patient's axes, and around the body only: the whole of an oblique box is mostly air."""
    spacing_mm = network.spacing_mm / 2
    indices = np.argwhere(ct.array[::SURVEY_STEP, ::SURVEY_STEP, ::SURVEY_STEP] > AIR_BELOW_HU)[:, ::-1] * SURVEY_STEP
    body = ct.grid.to_mm(indices if len(indices) else np.zeros((1, 3)))
    margin = SURVEY_STEP * max(*ct.grid.spacing_mm, spacing_mm)
    size = np.ceil((np.ptp(body, axis=0) + 2 * margin) / spacing_mm).astype(int)
    level = Grid.axis_aligned(tuple(size.tolist()), (spacing_mm,) * 3)
    level = replace(level, origin_mm=tuple((body.min(0) - margin).tolist()))
    values = resample_scan(ct, level)
    return _UprightScan(np.nan_to_num(values), np.isfinite(values), level)
