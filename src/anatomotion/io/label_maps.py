"""Reading other tools' label maps: one file, a folder of masks or a Slicer segmentation."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from anatomotion.anatomy.names import torso_id
from anatomotion.anatomy.torso import NAMES
from anatomotion.core.errors import InputError
from anatomotion.core.grid import Grid
from anatomotion.core.images import Array, LabelMap
from anatomotion.core.notes import Note
from anatomotion.io.files import ImageFile, read_image_file, segments_of

MASK_SUFFIX = re.compile(r"\.(nii(\.gz)?|nrrd|mha|mhd)$", re.IGNORECASE)
FIRST_FREE_ID = 128


@dataclass(frozen=True)
class _Mask:
    name: str
    flat: Array


def read_label_map(path: Path, notes: list[Note]) -> LabelMap:
    """Named masks and segments get the torso's ids, and the result has names. Bare ids are returned without."""
    if path.is_dir():
        files = sorted(file for file in path.iterdir() if MASK_SUFFIX.search(file.name) and file.name[0] != ".")
        if not any(torso_id(MASK_SUFFIX.sub("", file.name)) for file in files):
            raise InputError(f"{path} holds no masks named after structures, such as vertebrae_L1.nii.gz.")
        return _combined(*_masks_in(files, notes), notes)
    file = _read_volume(path)
    segments = segments_of(file.metadata)
    if any(torso_id(segment.name) for segment in segments):
        masks = [_Mask(s.name, np.flatnonzero(file.frames[s.layer] == s.value)) for s in segments]
        return _combined(masks, file.grid, notes)
    if len(file.frames) > 1:
        raise InputError(f"{path} has {len(file.frames)} frames or layers, and no names that say what they are.")
    array = file.frames[0]
    if not (array.min() >= 0 and array.max() <= 255) or (array.dtype.kind == "f" and (array % 1).any()):
        raise InputError(f"{path} is not a label map: that has whole numbers from 0 to 255. Give a CT with --image.")
    return LabelMap(np.array(array, np.uint8, order="C"), file.grid)


def _read_volume(path: Path) -> ImageFile:
    file = read_image_file(path)
    if file.was_colour or file.grid.dimension == 2 or min(file.grid.size) == 1:
        raise InputError(f"{path} is a {'colour' if file.was_colour else '2-D'} image, not a 3-D label map.")
    return file


def _masks_in(paths: list[Path], notes: list[Note]) -> tuple[list[_Mask], Grid]:
    """A CT or a combined map often lies beside the masks."""
    masks, grids = [], []
    for path in paths:
        file, name = _read_volume(path), MASK_SUFFIX.sub("", path.name)
        flat = np.flatnonzero(file.frames.ravel() != 0)
        values = file.frames.ravel()[flat]
        if len(file.frames) > 1 or (values != values[:1]).any():
            if torso_id(name):
                raise InputError(f"{path} is not a mask: it has more than one value besides 0.")
            notes.append(Note("file_skipped", f"{path.name} is not a mask, and was left out."))
            continue
        grids.append(file.grid)
        if not file.grid.matches(grids[0]):
            raise InputError(f"{path} is not on the same grid as the other masks. Give the masks of one scan.")
        masks.append(_Mask(name, flat))
    return masks, grids[0]


def _combined(masks: list[_Mask], grid: Grid, notes: list[Note]) -> LabelMap:
    """Where masks overlap, a known structure wins over another, and a smaller one over a larger."""
    masks = [mask for mask in masks if len(mask.flat)]
    others = list(dict.fromkeys(mask.name for mask in masks if not torso_id(mask.name)))
    if FIRST_FREE_ID + len(others) > 256:
        raise InputError(f"{len(others)} segments are no torso structures, and a result holds {256 - FIRST_FREE_ID}.")
    other_ids = {name: label for label, name in enumerate(others, start=FIRST_FREE_ID)}
    array = np.zeros(grid.shape, np.uint8)
    for mask in sorted(masks, key=lambda mask: (mask.name not in other_ids, -len(mask.flat))):
        array.ravel()[mask.flat] = torso_id(mask.name) or other_ids[mask.name]
    if others:
        notes.append(
            Note("unknown_segments", f"These are no torso structures, and were not checked: {', '.join(others)}.")
        )
    if overlap := sum(len(mask.flat) for mask in masks) - np.count_nonzero(array):
        message = f"Segments overlap by {overlap * grid.voxel_ml:.3g} mL. There, the smaller torso structure was kept."
        notes.append(Note("overlap", message))
    return LabelMap(array, grid, NAMES | {label: name for name, label in other_ids.items()})
