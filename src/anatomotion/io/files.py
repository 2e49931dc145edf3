"""NIfTI, NRRD, MetaImage and the other image files that ITK knows."""

import math
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import nibabel
import numpy as np
import SimpleITK as sitk
from numpy.lib.recfunctions import structured_to_unstructured

from anatomotion.core.errors import InputError
from anatomotion.core.grid import Grid
from anatomotion.core.images import Array
from anatomotion.io.limits import require_within_limits

LUMA = np.array([0.299, 0.587, 0.114], np.float32)


@dataclass(frozen=True)
class ImageFile:
    """`frames[t]` lies on `grid`. A still image has one frame; colour has been turned to grey."""

    frames: Array
    grid: Grid
    was_colour: bool
    metadata: dict[str, str]
    frame_step_s: float = 0


@dataclass(frozen=True)
class Segment:
    """The voxels of `value` in frame `layer`."""

    name: str
    value: int
    layer: int


def segments_of(metadata: dict[str, str]) -> list[Segment]:
    """As a Slicer .seg.nrrd file stores them."""
    keys = [match[1] for key in metadata if (match := re.fullmatch(r"(Segment\d+)_LabelValue", key))]
    return [
        Segment(
            metadata.get(f"{key}_Name", ""), int(metadata[f"{key}_LabelValue"]), int(metadata.get(f"{key}_Layer", 0))
        )
        for key in keys
    ]


def require_exists(path: Path) -> None:
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")


def to_grey(colour: Array) -> Array:
    return colour[..., :3] @ LUMA


def read_image_file(path: Path) -> ImageFile:
    require_exists(path)
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    try:
        with _quiet_libraries():
            reader.ReadImageInformation()
            size, components = reader.GetSize(), reader.GetNumberOfComponents()
            require_within_limits(path, math.prod(size) * components, math.prod(size[3:]))
            metadata = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
            array = (
                _nifti_voxels(path, components)
                if "nifti_type" in metadata
                else sitk.GetArrayFromImage(reader.Execute())
            )
            array = array.reshape(-1, *size[2::-1], components)
            grid = _spatial_grid(reader)
    except (RuntimeError, OSError, EOFError, ValueError, zlib.error, nibabel.filebasedimages.ImageFileError) as error:
        if "orthonormal" in str(error):
            raise InputError(f"The axes of {path} are skewed. Resample it to a regular grid first.") from error
        raise InputError(
            f"{path} cannot be read: it is cut short, damaged or not an image. "
            "Give a complete NIfTI, NRRD, MetaImage or DICOM file."
        ) from error

    # ITK reads the frames of a Slicer sequence, and the layers of a segmentation, as the components of each voxel.
    is_sequence = any(key.endswith(("index type", "_Layer")) for key in metadata)
    if components in (3, 4) and array.dtype == np.uint8 and not is_sequence:
        return ImageFile(to_grey(array), grid, True, metadata)
    if components > 1 and len(array) > 1:
        raise InputError(f"{path} has {components} values per voxel in every frame. Give grey or RGB frames.")
    frames = array[..., 0] if components == 1 else np.moveaxis(array[0], -1, 0)
    # ITK turns NIfTI's unit of time into seconds.
    return ImageFile(frames, grid, False, metadata, *reader.GetSpacing()[3:4])


def _nifti_voxels(path: Path, components: int) -> Array:
    """ITK pads a truncated NIfTI file with zeros, and takes the voxels of x.nii.gz from an x.nii beside it."""
    stored = nibabel.load(path, mmap=False).dataobj  # type: ignore[attr-defined]
    array = np.asarray(stored, None if (stored.slope, stored.inter) == (1, 0) else np.float32)
    if array.dtype.names:
        return structured_to_unstructured(array.T)
    native = array.T.astype(array.dtype.newbyteorder("="), copy=False)
    return np.moveaxis(native, 0, -1) if components > 1 else native


def _spatial_grid(header: sitk.ImageFileReader) -> Grid:
    stored, n = header.GetDimension(), min(header.GetDimension(), 3)
    direction = np.reshape(header.GetDirection(), (stored, stored))[:n, :n]
    return Grid(
        header.GetSize()[:n], header.GetSpacing()[:n], header.GetOrigin()[:n], tuple(direction.ravel().tolist())
    )


@contextmanager
def _quiet_libraries() -> Iterator[None]:
    """ITK's C readers print their complaints themselves, which would bury our one message."""
    sys.stderr.flush()
    original = os.dup(2)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)
