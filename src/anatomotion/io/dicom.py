"""DICOM files to arrays with geometry: CT series, cine MRI and ultrasound clips."""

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
from anatomotion.core.images import Array, Image, Sequence
from anatomotion.io.files import require_exists, to_grey
from anatomotion.io.limits import require_within_limits

PREAMBLE_BYTES = 132
SAME_SLICE_MM = 0.05
# How far a slice may lie from its place in an even, unsheared stack, as a share of the step.
STACK_TOLERANCE = 0.1
CENTIMETRES, TISSUE_REGION = 3, 1


def is_dicom_input(path: Path) -> bool:
    require_exists(path)
    return path.is_dir() or is_dicom(path)


def read_ct_series(path: Path) -> Image:
    headers = _image_headers([path])
    modalities = {str(header.get("Modality", "")) for header in headers}
    if "CT" not in modalities:
        raise InputError(f"{path} holds {' and '.join(sorted(modalities))} images, and segmenting needs a CT.")
    slices = [h for h in headers if h.get("Modality") == "CT" and "LOCALIZER" not in h.get("ImageType", [])]
    if len(slices) == 1 and _frame_count(slices[0]) > 1:
        raise InputError(
            f"{path} is a multi-frame CT, which cannot be read directly. Load it in Slicer, or convert it to NIfTI."
        )
    if len(slices) < 2:
        raise InputError(
            f"{path} holds no CT volume, only a single slice or localisers. Give the folder of the whole series."
        )
    with _reading(path):
        series = {(header.get("SeriesInstanceUID"), header.get("SeriesNumber")) for header in slices}
        stack = _by_position(slices, path) if len(series) == 1 else []
        if not stack or any(len(images) > 1 for images in stack):
            raise InputError(f"{path} holds more than one CT volume ({_listing(slices)}). Give a folder with just one.")
        grid = _stack_grid([images[0] for images in stack], path)
    return Image(np.stack([_pixels(images[0]) for images in stack]), grid)


def read_cine_series(paths: list[Path], series: list[int] | None) -> Sequence:
    """One ultrasound clip, or MR images that are sorted by position and then by time."""
    source, found = paths[0], _image_headers(paths)
    headers = [header for header in found if not series or header.get("SeriesNumber") in series]
    if not headers:
        raise InputError(f"{source} has no such series. It holds {_listing(found)}.")
    with _reading(source):
        if any(_frame_count(header) > 1 for header in headers):
            if len(headers) > 1:
                raise InputError(f"{source} holds several clips ({_listing(headers)}). Give the file of one.")
            return _clip(headers[0])
        stack = [sorted(images, key=_time_order) for images in _by_position(headers, source)]
        _require_whole_cycles(stack, source)
        grid = _stack_grid([images[0] for images in stack], source)
    frames = np.stack([np.stack([_pixels(image) for image in frame]) for frame in zip(*stack, strict=True)])
    return Sequence(frames, grid, modality=headers[0].get("Modality"))


@contextmanager
def _reading(path: Path | str) -> Iterator[None]:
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


def _image_headers(paths: list[Path]) -> list[FileDataset]:
    listed = (file for path in paths for file in (sorted(path.rglob("*")) if path.is_dir() else [path]))
    recognised = {file: is_dicom(file) for file in listed if file.is_file() and not file.name.startswith(".")}
    suffixes = {file.suffix for file, dicom in recognised.items() if dicom}
    headers = []
    # Skipping a cut-off image would silently shorten the stack or the cycle.
    for file, dicom in recognised.items():
        with _reading(file):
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
    with _reading(paths[0]):
        require_within_limits(paths[0], sum(header.Rows * header.Columns * _frame_count(header) for header in headers))
    return headers


def _frame_count(header: FileDataset) -> int:
    return int(header.get("NumberOfFrames") or 1)


def _pixels(header: FileDataset) -> Array:
    with _reading(str(header.filename)):
        stored = pixel_array(str(header.filename))
        if header.PhotometricInterpretation == "PALETTE COLOR":
            return to_grey(apply_color_lut(stored, header))
        if header.SamplesPerPixel > 1:
            return to_grey(stored)
        return np.asarray(apply_modality_lut(stored, header), np.float32)


def _listing(headers: list[FileDataset]) -> str:
    counts: dict[int, int] = defaultdict(int)
    for header in headers:
        counts[int(header.get("SeriesNumber") or 0)] += _frame_count(header)
    return ", ".join(f"series {number} with {count} images" for number, count in sorted(counts.items()))


def _axes(header: FileDataset) -> Array:
    along_row, along_column = np.reshape(np.array(header.ImageOrientationPatient, float), (2, 3))
    return np.stack([along_row, along_column, np.cross(along_row, along_column)], 1)


def _by_position(headers: list[FileDataset], source: Path) -> list[list[FileDataset]]:
    """Images of one plane orientation, grouped by slice in the order of the planes' normal."""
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
    if len(views) > 1:
        choices = "; ".join(f"view {number}: {_listing(view)}" for number, view in enumerate(views, 1))
        raise InputError(
            f"{source} holds several views ({choices}). Give the files of one, or for a cine choose it with --series."
        )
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


def _stack_grid(slices: list[FileDataset], source: Path) -> Grid:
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


def _time_order(header: FileDataset) -> tuple[float, int]:
    return float(header.get("TriggerTime") or 0), int(header.get("InstanceNumber") or 0)


def _require_whole_cycles(stack: list[list[FileDataset]], source: Path) -> None:
    for images in stack:
        if len({image.get("SeriesNumber") for image in images}) > 1 or len(set(map(_time_order, images))) < len(images):
            raise InputError(
                f"{source} holds one slice more than once ({_listing(images)}). "
                "Remove the copies, or choose with --series."
            )
    counts = sorted({len(images) for images in stack})
    if len(counts) > 1:
        raise InputError(
            f"The slices of {source} have {counts[0]} to {counts[-1]} frames. "
            "Add the missing files, or choose with --series."
        )


def _clip(header: FileDataset) -> Sequence:
    if "PerFrameFunctionalGroupsSequence" in header:
        raise InputError(
            f"{header.filename!s} is enhanced multi-frame DICOM, which cannot be read directly. "
            "Load it in Slicer, or convert it to NIfTI."
        )
    require_within_limits(Path(str(header.filename)), 0, _frame_count(header))
    # A region that reaches outside the picture was measured before the clip was shrunk, so its scale is stale.
    scales = {
        (abs(region.PhysicalDeltaX) * 10, abs(region.PhysicalDeltaY) * 10)
        for region in header.get("SequenceOfUltrasoundRegions", [])
        if region.RegionSpatialFormat == TISSUE_REGION
        and region.PhysicalUnitsXDirection == region.PhysicalUnitsYDirection == CENTIMETRES
        and region.RegionLocationMaxX1 <= header.Columns
        and region.RegionLocationMaxY1 <= header.Rows
    }
    calibrated = len(scales) == 1
    grid = Grid.axis_aligned((header.Columns, header.Rows), scales.pop() if calibrated else (1.0, 1.0))
    return Sequence(_pixels(header), grid, calibrated, header.get("Modality"))
