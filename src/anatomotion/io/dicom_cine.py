"""DICOM cine MRI and ultrasound clips, view by view."""

from pathlib import Path

import numpy as np
from pydicom.dataset import FileDataset

from anatomotion.anatomy.heart_segments import chambers_named
from anatomotion.core.errors import InputError
from anatomotion.core.grid import Grid
from anatomotion.core.images import Sequence, credible_times
from anatomotion.core.notes import Note
from anatomotion.io.dicom import (
    by_position,
    by_view,
    frame_count,
    image_headers,
    listing,
    read_pixels,
    reading,
    stack_grid,
)
from anatomotion.io.limits import require_within_limits

CENTIMETRES, TISSUE_REGION = 3, 1


def read_cine_views(paths: list[Path], series: list[int] | None, just_one: bool, notes: list[Note]) -> list[Sequence]:
    """Each clip in the order given, then MR images by orientation, in the order of their series."""
    source, found = paths[0], image_headers(paths)
    headers = [header for header in found if not series or header.get("SeriesNumber") in series]
    if not headers:
        raise InputError(f"{source} has no such series. It holds {listing(found)}.")
    with reading(source):
        clips = [[header] for header in headers if frame_count(header) > 1]
        planes = [header for header in headers if frame_count(header) == 1]
        placed = [header for header in planes if "ImagePositionPatient" in header]
        stacks = by_view(
            sorted(placed if placed or clips else planes, key=lambda header: int(header.get("SeriesNumber") or 0))
        )
        views = clips + [view for view in stacks if len(by_position(view)) < len(view)] or stacks[:1]
        if left_out := len(headers) - sum(map(len, views)):
            notes.append(Note("stills_skipped", f"Left out as part of no cine: {left_out} of the study's images."))
        if just_one and len(views) > 1:
            choices = "; ".join(f"view {number}: {listing(view)}" for number, view in enumerate(views, 1))
            raise InputError(
                f"{source} holds several views ({choices}), and labels belong to one. "
                "Give the files of one, choose it with --series, or leave out --labels."
            )
        return [_clip(view[0]) if frame_count(view[0]) > 1 else _stack(view, source) for view in views]


def read_cine_series(paths: list[Path], series: list[int] | None) -> Sequence:
    return read_cine_views(paths, series, True, [])[0]


def _stack(headers: list[FileDataset], source: Path) -> Sequence:
    """Slices are recorded in different beats, so a frame's time is the mean of theirs."""
    stack = [sorted(images, key=_time_order) for images in by_position(headers)]
    _require_whole_cycles(stack, source)
    grid = stack_grid([images[0] for images in stack], source)
    frames = np.stack([np.stack([read_pixels(image) for image in frame]) for frame in zip(*stack, strict=True)])
    times = credible_times(np.mean([[_time_order(image)[0] for image in images] for images in stack], 0), len(frames))
    return Sequence(frames, grid, True, headers[0].get("Modality"), times, _chambers(headers[0]))


def _chambers(header: FileDataset) -> str | None:
    stated = chambers_named(f"{header.get('SeriesDescription', '')} {header.get('ViewName', '')}")
    return stated or chambers_named(Path(str(header.filename)).name)


def _time_order(header: FileDataset) -> tuple[float, int]:
    return float(header.get("TriggerTime") or 0), int(header.get("InstanceNumber") or 0)


def _require_whole_cycles(stack: list[list[FileDataset]], source: Path) -> None:
    for images in stack:
        if len({image.get("SeriesNumber") for image in images}) > 1 or len(set(map(_time_order, images))) < len(images):
            raise InputError(
                f"{source} holds one slice more than once ({listing(images)}). "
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
    require_within_limits(Path(str(header.filename)), 0, frame_count(header))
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
    steps = header.get("FrameTimeVector") or [header.get("FrameTime") or 0] * frame_count(header)
    times = credible_times(np.cumsum(np.array(steps, float)), frame_count(header))
    return Sequence(read_pixels(header), grid, calibrated, header.get("Modality"), times, _chambers(header))
