"""Label maps to a cache of their spines."""

from pathlib import Path

import numpy as np
from scipy import ndimage

from anatomotion.anatomy import torso
from anatomotion.training.cache import Case
from anatomotion.training.case_lists import spacing_of, training_cases
from anatomotion.training.recipes import SpineRecipe

FEWEST_LEVELS = 3


def prepare_spines(data: Path, recipe: SpineRecipe) -> dict[str, Case]:
    listed = training_cases(data, recipe.folders, torso.STRUCTURES, recipe.test_cases)
    with_spine = [case for case in listed if len(torso.VERTEBRAE.keys() & case.annotated) >= FEWEST_LEVELS]
    spines = {case.name: _spine(case.read(torso.CLASS_COUNT)) for case in with_spine}
    return {name: spine for name, spine in spines.items() if len(np.unique(spine["levels"])) > FEWEST_LEVELS}


def _spine(case: Case) -> Case:
    """`levels` count from 1, the sacrum. `centres_mm` is NaN for a level that is absent or cut by the scan."""
    labels, spacing_mm = case["labels"], np.array(spacing_of(case))
    levels = np.where(np.isin(labels, list(torso.VERTEBRAE)), labels - (min(torso.VERTEBRAE) - 1), 0).astype(np.uint8)
    centres_mm = np.full((len(torso.VERTEBRAE) + 1, 3), np.nan, np.float32)
    for level, indices in ndimage.value_indices(levels, ignore_value=0).items():
        voxels = np.stack(indices, 1)
        on_edge = ((voxels == 0) | (voxels == np.subtract(levels.shape, 1))).any(1)
        if level > 1 and on_edge.mean() < 0.005:
            centres_mm[level] = ((voxels.mean(0) + 0.5 - np.divide(levels.shape, 2)) * spacing_mm)[::-1]
    return {"levels": levels, "centres_mm": centres_mm, "extent_mm": case["extent_mm"]}
