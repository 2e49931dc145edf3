"""ACDC and CAMUS folders to a cache of frame pairs around the heart."""

from pathlib import Path

import numpy as np
import torch

from anatomotion.core.errors import InputError
from anatomotion.io.files import read_image_file
from anatomotion.registration.frames import network_frames
from anatomotion.training.cache import LONG_AXIS_SUFFIX, Case
from anatomotion.training.long_axis_views import long_axis_case
from anatomotion.training.recipes import CineRecipe

# Room around the training crop for rotation and scaling.
CACHED_CROPS = 1.5


def labelled_pair(patient: Path) -> list[tuple[Path, Path]]:
    """(image, labels) of a patient's labelled frames. ED sorts before ES in both data sets' names."""
    return [(path.with_name(path.name.replace("_gt", "")), path) for path in sorted(patient.glob("*_gt.nii.gz"))]


def prepare_cine(folder: Path, recipe: CineRecipe) -> dict[str, Case]:
    patients = sorted({path.parent for path in folder.glob("*/*_gt.nii.gz")})
    if not patients:
        raise InputError(
            f"{folder} has no patient folders with *_gt.nii.gz labels. See docs/training.md for the layout."
        )
    cases = {patient.name: _prepare_patient(patient, recipe) for patient in patients}
    torch.manual_seed(0)
    if recipe.long_axis_share:
        cases |= {name + LONG_AXIS_SUFFIX: planes for name, case in cases.items() if (planes := long_axis_case(case))}
    return cases


def _prepare_patient(patient: Path, recipe: CineRecipe) -> Case:
    files = [read_image_file(path) for frame in labelled_pair(patient) for path in frame]
    if len(files) != 4 or not all(file.grid.matches(files[0].grid) and len(file.frames) == 1 for file in files):
        raise InputError(f"{patient} must hold exactly two labelled frames, ED and ES, all on one grid.")
    frames, labels = (np.concatenate([file.frames for file in files[start::2]]) for start in (0, 1))
    if not labels.any() or not np.isin(labels, [0, *recipe.classes]).all():
        raise InputError(f"The labels of {patient} must use the values {recipe.classes}.")
    labels = labels.astype(np.uint8)
    frames, labels = (array.reshape(2, -1, *array.shape[-2:]) for array in (frames, labels))
    spacing = np.array(files[0].grid.spacing_mm[1::-1])

    labelled = np.argwhere(labels.any((0, 1)))
    centre = (labelled.min(0) + labelled.max(0)) // 2
    half = np.round(recipe.crop * recipe.spacing_mm * CACHED_CROPS / 2 / spacing).astype(int)
    rows, columns = (slice(middle, middle + 2 * reach) for middle, reach in zip(centre, half, strict=True))
    padding = [(0, 0), (0, 0), *((reach, reach) for reach in half)]
    frames, labels = (np.pad(array, padding)[..., rows, columns] for array in (frames, labels))
    pixels = round(recipe.crop * CACHED_CROPS)
    scaled = network_frames(torch.from_numpy(frames.astype(np.float32)), (pixels, pixels))
    return {"frames": (scaled * 255).round().byte().numpy(), "labels": labels}
