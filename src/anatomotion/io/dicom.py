"""DICOM files to arrays with geometry: headers, pixels, stacks and CT series."""

import struct
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import numpy as np
import pydicom
from pydicom.dataset import FileDataset
from pydicom.errors import BytesLengthException, InvalidDicomError
from pydicom.misc import is_dicom
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut
from pydicom.pixels.utils import pixel_array

from anatomotion.core.errors import InputError
from anatomotion.core.grid import Grid
from anatomotion.core.images import Array, Image
from anatomotion.io.files import require_exists, to_grey
from anatomotion.io.limits import require_within_limits

PREAMBLE_BYTES = 132
SAME_SLICE_MM = 0.05
# How far a slice may lie from its place in an even, unsheared stack, as a share of the step.
STACK_TOLERANCE = 0.1


def is_dicom_input(path: Path) -> bool:
    require_exists(path)
    return path.is_dir() or is_dicom(path)


def read_ct_series(path: Path) -> Image:
    headers = image_headers([path])
    modalities = {str(header.get("Modality", "")) for header in headers}
    if "CT" not in modalities:
        raise InputError(f"{path} holds {' and '.join(sorted(modalities))} images, and segmenting needs a CT.")
    slices = [h for h in headers if h.get("Modality") == "CT" and "LOCALIZER" not in h.get("ImageType", [])]
    if len(slices) == 1 and frame_count(slices[0]) > 1:
        raise InputError(
            f"{path} is a multi-frame CT, which cannot be read directly. Load it in Slicer, or convert it to NIfTI."
        )
    if len(slices) < 2:
        raise InputError(
            f"{path} holds no CT volume, only a single slice or localisers. Give the folder of the whole series."
        )
    with reading(path):
        series = {(header.get("SeriesInstanceUID"), header.get("SeriesNumber")) for header in slices}
        stack = by_position(slices) if len(series) == len(by_view(slices)) == 1 else []
        if not stack or any(len(images) > 1 for images in stack):
            raise InputError(f"{path} holds more than one CT volume ({listing(slices)}). Give a folder with just one.")
        grid = stack_grid([images[0] for images in stack], path)
    return Image(np.stack([read_pixels(images[0]) for images in stack]), grid)


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            # Invalid dates and UIDs are common and harmless here, and the warnings quote patient data.
            warnings.simplefilter("ignore")
            yield
    except (
        InvalidDicomError,
        BytesLengthException,
        struct.error,
        OSError,
        EOFError,
        ValueError,
        TypeError,
        AttributeError,
        RuntimeError,
    ) as error:
        raise InputError(
            f"{path} cannot be read: the DICOM data is cut short, lacks its geometry or uses a compression that "
            "pydicom cannot decode here. Export it again, uncompressed."
        ) from error


def image_headers(paths: list[Path]) -> list[FileDataset]:
    listed = (file for path in paths for file in (sorted(path.rglob("*")) if path.is_dir() else [path]))
    recognised = {file: is_dicom(file) for file in listed if file.is_file() and not file.name.startswith(".")}
    suffixes = {file.suffix for file, dicom in recognised.items() if dicom}
    headers = []
    # Skipping a cut-off image would silently shorten the stack or the cycle.
    for file, dicom in recognised.items():
        with reading(file):
            if dicom:
                header = pydicom.dcmread(file, defer_size=1024)
                if "PixelData" in header:
                    headers.append(header)
                elif "Image Storage" in header.file_meta.MediaStorageSOPClassUID.name:
                    raise EOFError
            elif file.suffix in suffixes and file.stat().st_size < PREAMBLE_BYTES and not any(file.read_bytes()):
                raise EOFError
    if not headers:
        raise InputError(f"{paths[0]} holds no DICOM images. For other formats, give the image file itself.")
    with reading(paths[0]):
        require_within_limits(paths[0], sum(header.Rows * header.Columns * frame_count(header) for header in headers))
    return headers


def frame_count(header: FileDataset) -> int:
    return int(header.get("NumberOfFrames") or 1)


def read_pixels(header: FileDataset) -> Array:
    with reading(str(header.filename)):
        stored = pixel_array(str(header.filename))
        if header.PhotometricInterpretation == "PALETTE COLOR":
            return to_grey(apply_color_lut(stored, header))
        if header.SamplesPerPixel > 1:
            return to_grey(stored)
        return np.asarray(apply_modality_lut(stored, header), np.float32)


def listing(headers: list[FileDataset]) -> str:
    counts: dict[int, int] = defaultdict(int)
    for header in headers:
        counts[int(header.get("SeriesNumber") or 0)] += frame_count(header)
    return ", ".join(f"series {number} with {count} images" for number, count in sorted(counts.items()))


def _axes(header: FileDataset) -> Array:
    along_row, along_column = np.reshape(np.array(header.ImageOrientationPatient, float), (2, 3))
    return np.stack([along_row, along_column, np.cross(along_row, along_column)], 1)


def by_view(headers: list[FileDataset]) -> list[list[FileDataset]]:
    """Grouped by the size and orientation of their planes."""
    views: list[list[FileDataset]] = []
    for header in headers:
        same = (
            v
            for v in views
            if (v[0].Rows, v[0].Columns) == (header.Rows, header.Columns)
            and np.allclose(_axes(v[0]), _axes(header), atol=0.01)
        )
        if view := next(same, None):
            view.append(header)
        else:
            views.append([header])
    return views


def by_position(headers: list[FileDataset]) -> list[list[FileDataset]]:
    """Images of one view, grouped by slice in the order of the planes' normal."""
    normal = _axes(headers[0])[:, 2]
    placed = sorted(
        ((float(normal @ np.array(h.ImagePositionPatient, float)), h) for h in headers), key=lambda pair: pair[0]
    )
    stack = [[placed[0][1]]]
    for (below, _), (height, header) in pairwise(placed):
        if height - below > SAME_SLICE_MM:
            stack.append([])
        stack[-1].append(header)
    return stack


def stack_grid(slices: list[FileDataset], source: Path) -> Grid:
    """Spacing comes from the slices' positions, since their thickness says nothing of gaps."""
    first, axes = slices[0], _axes(slices[0])
    positions = np.array([header.ImagePositionPatient for header in slices], float)
    along_axes = (positions - positions[0]) @ axes
    row_mm, column_mm = (float(mm) for mm in first.PixelSpacing)
    step = along_axes[-1, 2] / (len(slices) - 1) if len(slices) > 1 else float(first.get("SliceThickness") or 1)
    if np.abs(along_axes[:, 2] - step * np.arange(len(slices))).max() > STACK_TOLERANCE * step:
        steps = np.diff(along_axes[:, 2])
        raise InputError(
            f"The slices of {source} are {steps.min():.1f} to {steps.max():.1f} mm apart, the widest gap being after "
            f"{Path(str(slices[steps.argmax()].filename)).name}. Add any missing files, or resample to even steps."
        )
    shifted = np.abs(along_axes[:, :2]).max() > min(row_mm, column_mm)
    if shifted or not np.allclose([header.PixelSpacing for header in slices], first.PixelSpacing, rtol=1e-3):
        raise InputError(
            f"The slices of {source} are shifted or scaled against each other, as with a tilted gantry. "
            "Resample them to a regular grid first."
        )
    size = (first.Columns, first.Rows, len(slices))
    return Grid(size, (column_mm, row_mm, float(step)), tuple(positions[0].tolist()), tuple(axes.ravel().tolist()))
