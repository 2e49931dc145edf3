"""The cine cache with a tracker's motion, which guides an outliner."""

from pathlib import Path

import torch
import torch.nn.functional as F

from anatomotion.models.tracker import SIZE_MULTIPLE, Tracker
from anatomotion.training.cache import Case
from anatomotion.training.prepare_cine import prepare_cine
from anatomotion.training.recipes import OutlineRecipe


def prepare_outlines(folder: Path, recipe: OutlineRecipe, tracker: Tracker) -> dict[str, Case]:
    cases = prepare_cine(folder, recipe.tracking)
    for case in cases.values():
        size = case["frames"].shape[-1]
        padded = F.pad(torch.tensor(case["frames"]) / 255, (0, -size % SIZE_MULTIPLE) * 2)
        ed, es = (tracker.displacement.features(frames[:, None]) for frames in padded)
        case["velocity"] = tracker.displacement(ed, es)[..., : size // 2, : size // 2].half().numpy()
    return cases
