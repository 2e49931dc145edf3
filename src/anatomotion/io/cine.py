"""Reading a study's views, or one sequence and the labels of one of its frames."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from anatomotion.anatomy.heart_segments import chambers_named
from anatomotion.checks.content import looks_like_clip, looks_like_ultrasound
from anatomotion.core.errors import InputError
from anatomotion.core.grid import Grid
from anatomotion.core.images import Array, LabelMap, Sequence, credible_times
from anatomotion.core.notes import Note
from anatomotion.io.dicom import is_dicom_input
from anatomotion.io.dicom_cine import read_cine_views
from anatomotion.io.files import ImageFile, read_image_file, segments_of
from anatomotion.io.itk import array_to_itk, resample
from anatomotion.io.limits import require_within_limits

MOST_LABELS, MOST_VIEWS = 64, 12
SLICE_STEPS_MM = (2.0, 20.0)
# Labels on another grid belong to this sequence only if resampling keeps about all of them.
KEPT_SHARE = (0.9, 1.1)


def read_study(paths: list[Path], series: list[int] | None, notes: list[Note]) -> list[Sequence]:
    """Every view that the files hold."""
    views = _read_views(paths, None, series, notes)
    if len(views) > MOST_VIEWS:
        raise InputError(f"A study can have {MOST_VIEWS} views, and this has {len(views)}. Choose files, or --series.")
    return views


def read_cine(
    paths: list[Path], labels_path: Path, reference: int, series: list[int] | None, notes: list[Note]
) -> tuple[Sequence, LabelMap]:
    """The one sequence, and the labels of frame `reference` on its grid."""
    if is_dicom_input(labels_path):
        raise InputError(f"{labels_path} is DICOM or a folder. Give the labels as one NIfTI or NRRD file.")
    label_file = read_image_file(labels_path)
    sequence, *others = _read_views(paths, label_file, series, notes)
    if others:
        raise InputError(f"{paths[0]} is a whole clip, and labels belong to one. Give one clip, or leave out --labels.")
    require_frame("--reference", reference, len(sequence))
    return sequence, _labels(label_file, labels_path, sequence, reference, notes)


def require_frame(option: str, frame: int | None, count: int) -> None:
    if frame is not None and not 0 <= frame < count:
        raise InputError(f"{option} {frame} is not a frame of this sequence, whose frames are 0 to {count - 1}.")


def _read_views(
    paths: list[Path], labels: ImageFile | None, series: list[int] | None, notes: list[Note]
) -> list[Sequence]:
    if not paths:
        raise InputError("No sequence was given.")
    is_dicom = [is_dicom_input(path) for path in paths]
    if all(is_dicom):
        views = read_cine_views(paths, series, labels is not None, notes)
    elif any(is_dicom) or series:
        raise InputError("DICOM cannot be mixed with other formats, and --series applies to DICOM alone.")
    else:
        views = _from_files(paths, labels, notes)
    if len(views[0]) < 2:
        raise InputError(
            f"{paths[0]} is one still image with no time axis. Give a 4-D file, a clip, or its frames in order."
        )
    require_within_limits(paths[0], sum(view.array.size for view in views), max(map(len, views)))
    return views


def _from_files(paths: list[Path], labels: ImageFile | None, notes: list[Note]) -> list[Sequence]:
    """Whole clips are views of one study, and still images are frames of one view."""
    files = [_with_time_axis(read_image_file(path), labels, notes) for path in paths]
    clips = [len(file.frames) > 1 for file in files]
    if all(clips):
        return [_sequence(file, path) for file, path in zip(files, paths, strict=True)]
    if any(clips):
        raise InputError(
            f"{paths[clips.index(True)]} is a whole clip among still images. Give clips, or one file per frame."
        )
    for path, file in zip(paths, files, strict=True):
        if not file.grid.matches(files[0].grid):
            raise InputError(
                f"{path} and {paths[0]} differ in size or position, so they are not frames of one sequence."
            )
    return [
        _sequence(replace(files[0], frames=np.concatenate([file.frames for file in files]), frame_step_s=0), paths[0])
    ]


def _sequence(file: ImageFile, path: Path) -> Sequence:
    grid, count = file.grid, len(file.frames)
    # Exactly 1 is what programs write for a single plane whose scale they do not know.
    calibrated = grid.stack_shape[0] > 1 or grid.spacing_mm[:2] != (1, 1)
    times = credible_times(np.arange(count) * file.frame_step_s * 1000, count)
    return Sequence(file.frames, grid, calibrated, "US" if file.was_colour else None, times, chambers_named(path.name))


def _with_time_axis(file: ImageFile, labels: ImageFile | None, notes: list[Note]) -> ImageFile:
    if not _third_axis_is_time(file, labels):
        return file
    notes.append(Note("third_axis_is_time", f"A file's third axis was read as {file.grid.size[2]} frames in time."))
    return replace(file, frames=file.frames[0], grid=_plane(file.grid))


def _third_axis_is_time(file: ImageFile, labels: ImageFile | None) -> bool:
    """The header cannot say. It is time where the step is no slice distance, and labels or images are a plane's."""
    if len(file.frames) > 1 or file.grid.stack_shape[0] == 1:
        return False
    if SLICE_STEPS_MM[0] <= file.grid.spacing_mm[2] <= SLICE_STEPS_MM[1]:
        return False
    if labels and labels.grid.stack_shape[0] == 1:
        return True
    echo = file.grid.spacing_mm[2] == 1 and (file.was_colour or looks_like_ultrasound(file.frames[0]))
    # The slices of a volume can show a sector too, but do not stay in one place.
    return (echo and _sector_stays(file.frames[0])) or (labels is None and looks_like_clip(file.frames[0]))


def _sector_stays(planes: Array) -> bool:
    areas = [np.count_nonzero(plane > planes.min()) for plane in (planes[0], planes[len(planes) // 2], planes[-1])]
    return bool(min(areas) > 0.7 * max(areas))


def _plane(grid: Grid) -> Grid:
    """A single plane as a 2-D grid. One that is tilted in space has no 2-D direction, as in ITK."""
    axes = grid.axes[:2, :2] if np.isclose(abs(np.linalg.det(grid.axes[:2, :2])), 1) else np.eye(2)
    return Grid(grid.size[:2], grid.spacing_mm[:2], grid.origin_mm[:2], tuple(axes.ravel().tolist()))


def _labels(file: ImageFile, path: Path, sequence: Sequence, reference: int, notes: list[Note]) -> LabelMap:
    frames, grid = file.frames, file.grid
    if sequence.grid.dimension == 2 and grid.stack_shape[0] > 1 and len(frames) == 1:
        frames, grid = frames[0], _plane(grid)
    if len(frames) > 1:
        if len(frames) != len(sequence) or "Segment0_ID" in file.metadata:
            raise InputError(f"{path} has {len(frames)} frames or layers. Give one label map, for the reference frame.")
        notes.append(Note("labels_of_reference", f"The label file has every frame; only frame {reference} was used."))
    array = frames[reference if len(frames) > 1 else 0]
    values = np.unique(array)
    if (
        file.was_colour
        or len(values) > MOST_LABELS + 1
        or values[0] < 0
        or values[-1] >= 2**16
        or (values % 1 != 0).any()
    ):
        raise InputError(
            f"{path} is not a label map: that has at most {MOST_LABELS} whole numbers from 1 to 65535, and 0."
        )
    if not values.any():
        raise InputError(f"{path} labels nothing on frame {reference}. Label the structures that should be tracked.")
    array = array.astype(np.uint8 if values[-1] < 2**8 else np.uint16)
    names = {segment.value: segment.name for segment in segments_of(file.metadata)}
    return LabelMap(_on_grid(array, grid, sequence, path, notes), sequence.grid, names)


def _on_grid(array: Array, grid: Grid, sequence: Sequence, path: Path, notes: list[Note]) -> Array:
    target = sequence.grid
    if grid.stack_shape[0] == target.stack_shape[0] == 1 and (
        grid.dimension == 2 or target.dimension == 2 or not sequence.calibrated
    ):
        array, grid, target = array.reshape(grid.stack_shape[1:]), _plane(grid), _plane(target)
        if grid.size == target.size and np.allclose(grid.axes, target.axes, atol=1e-3):
            # A plane's origin does not survive a change of dimension, and an unknown scale cannot be compared.
            grid = replace(grid, origin_mm=target.origin_mm)
            if not sequence.calibrated or grid.spacing_mm == (1, 1):
                grid = target
    if grid.matches(target):
        return array.reshape(sequence.grid.shape)
    if grid.dimension == target.dimension and _positions_are_credible(grid, target, sequence.calibrated):
        moved = resample(array_to_itk(array, grid), target, sitk.sitkNearestNeighbor)
        kept = (
            np.count_nonzero(moved) * np.prod(target.spacing_mm) / (np.count_nonzero(array) * np.prod(grid.spacing_mm))
        )
        if KEPT_SHARE[0] < kept < KEPT_SHARE[1]:
            notes.append(Note("labels_resampled", "The labels lie on another grid and were matched by position."))
            return moved.reshape(sequence.grid.shape)
    raise InputError(
        f"The labels in {path} do not lie on the sequence's images. Give labels that were drawn on this sequence."
    )


def _positions_are_credible(labels: Grid, images: Grid, calibrated: bool) -> bool:
    """A file of the images' size that covers another region has lost its header, and would land beside the heart."""
    same_pixels = np.allclose(sorted(labels.spacing_mm), sorted(images.spacing_mm), rtol=0.01)
    if sorted(labels.size) != sorted(images.size):
        return calibrated or same_pixels
    centres = [grid.to_mm((np.array(grid.size) - 1) / 2) for grid in (labels, images)]
    return same_pixels and bool(np.linalg.norm(centres[0] - centres[1]) < min(images.spacing_mm) / 2)
