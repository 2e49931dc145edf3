"""Whether an image is the kind that a job needs."""

import numpy as np
from scipy import ndimage

from anatomotion.core.errors import InputError
from anatomotion.core.images import Array, Image, Sequence

SAMPLED_VOXELS = 1_000_000
# Even a scan saved in a soft-tissue window keeps its fat below this.
FAT_BELOW_HU = -30
AIR_BELOW_HU = -500
# MRI and echo are never this negative, not even once standardised.
CINE_ABOVE = -100
TYPICAL_TISSUE_HU = (-300, 700)
CT_EXTENT_MM = (30, 2500)
LARGEST_CT_LITRES = 1000
# A sector fills about 60 % of its bounding box, and a round field of view 79 %.
SECTOR_FILL = 0.74
CLIP_CORRELATION = 0.7


def _sample(array: Array) -> Array:
    step = max(1, round((array.size / SAMPLED_VOXELS) ** (1 / array.ndim)))
    return array[(slice(None, None, step),) * array.ndim]


def _require_finite(array: Array) -> None:
    if not (np.isfinite(array.min()) and np.isfinite(array.max())):
        raise InputError(
            "The image holds values that are not numbers (NaN or infinity). Replace them, or export it again."
        )


def require_ct(image: Image) -> None:
    _require_finite(image.array)
    values = _sample(image.array)
    tissue = values[values > AIR_BELOW_HU]
    typical = not tissue.size or TYPICAL_TISSUE_HU[0] < np.median(tissue) < TYPICAL_TISSUE_HU[1]
    if np.quantile(values, 0.002) > FAT_BELOW_HU or not typical:
        raise InputError(
            f"The image's values run from {image.array.min():g} to {image.array.max():g}, which are not the "
            "Hounsfield units of a CT (air -1000, fat -100, water 0). "
            "Give the original CT, not an MRI, a label map or a rescaled copy."
        )
    extent_mm = np.multiply(image.grid.size, image.grid.spacing_mm)
    if not CT_EXTENT_MM[0] < extent_mm.max() < CT_EXTENT_MM[1] or extent_mm.prod() > LARGEST_CT_LITRES * 1e6:
        measures = " x ".join(f"{mm:.3g}" if mm < 100 else f"{mm:.0f}" for mm in extent_mm)
        raise InputError(
            f"The image measures {measures} mm, which is no body scan. Correct the voxel spacing in its header."
        )


def require_cine(sequence: Sequence) -> None:
    _require_finite(sequence.array)
    for index, frame in enumerate(sequence.array):
        if len(np.unique(_sample(frame))) <= 4:
            raise InputError(f"Frame {index} is blank or a label map. Give images first, and labels with --labels.")


def is_mri_or_echo(sequence: Sequence) -> bool:
    return sequence.modality in (None, "MR", "US") and bool(np.quantile(_sample(sequence.array), 0.05) >= CINE_ABOVE)


def looks_like_clip(planes: Array) -> bool:
    """Whether (planes, rows, columns) show one place throughout, where a volume's slices would move on."""
    chosen = planes[np.linspace(0, len(planes) - 1, 5).astype(int)].astype(np.float32)
    width = max(planes.shape[1:]) / 100
    detail = ndimage.gaussian_filter(chosen, width, axes=(1, 2)) - ndimage.gaussian_filter(
        chosen, 4 * width, axes=(1, 2)
    )
    with np.errstate(invalid="ignore"):
        return bool(np.corrcoef(detail.reshape(len(chosen), -1)).min() > CLIP_CORRELATION)


def imaged_area(frames: Array) -> Array:
    """The largest region of (frames, rows, columns) that ever shows signal: an echo's sector, without its text."""
    brightest, darkest = frames.max(0).astype(np.float32), float(frames.min())
    regions, count = ndimage.label(brightest > darkest + 0.01 * (brightest.max() - darkest))
    if not count:
        return np.zeros(brightest.shape, bool)
    return ndimage.binary_fill_holes(regions == 1 + np.bincount(regions.ravel())[1:].argmax())


def narrow_end(area: Array) -> Array:
    """(x, y) from an area's centre of mass to the middle of its bounding box, in shares of that box."""
    box = area[ndimage.find_objects(area.astype(np.uint8))[0]]
    return (0.5 - (np.array(ndimage.center_of_mass(box)) + 0.5) / box.shape)[::-1]


def looks_like_ultrasound(frames: Array) -> bool:
    """Whether (frames, rows, columns) show a sector: blank outside, and narrow at one end only."""
    area = imaged_area(frames)
    if not area.any():
        return False
    fill = area.sum() / (area.any(0).sum() * area.any(1).sum())
    return bool(fill < SECTOR_FILL and np.abs(narrow_end(area)).max() > 0.03)
