"""The cine cache with what an outliner needs besides: a tracker's motion, and long-axis planes."""

from pathlib import Path

import torch
import torch.nn.functional as F

from anatomotion.models.tracker import SIZE_MULTIPLE, Tracker
from anatomotion.training.cache import LONG_AXIS_SUFFIX, Case
from anatomotion.training.long_axis_views import can_be_bent, long_axis_pair
from anatomotion.training.prepare_cine import prepare_cine
from anatomotion.training.random_fields import pick
from anatomotion.training.recipes import OutlineRecipe

PLANES_PER_PATIENT = 10


def prepare_outlines(folder: Path, recipe: OutlineRecipe, tracker: Tracker) -> dict[str, Case]:
    cases = prepare_cine(folder, recipe.tracking)
    torch.manual_seed(0)
    if recipe.long_axis_share:
        cases |= {name + LONG_AXIS_SUFFIX: planes for name, case in cases.items() if (planes := _long_axis_case(case))}
    for case in cases.values():
        size = case["frames"].shape[-1]
        padded = F.pad(torch.tensor(case["frames"]) / 255, (0, -size % SIZE_MULTIPLE) * 2)
        ed, es = (tracker.displacement.features(frames[:, None]) for frames in padded)
        case["velocity"] = tracker.displacement(ed, es)[..., : size // 2, : size // 2].half().numpy()
    return cases


def _long_axis_case(case: Case) -> Case | None:
    frames, labels = torch.tensor(case["frames"]) / 255, torch.tensor(case["labels"])
    slices = [z for z in range(labels.shape[1]) if can_be_bent(labels[:, z], frames.shape[-1])]
    if not slices:
        return None
    chosen = [slices[pick(len(slices))] for _ in range(PLANES_PER_PATIENT)]
    planes, outlines = zip(*(long_axis_pair(frames[:, z], labels[:, z]) for z in chosen), strict=True)
    return {"frames": (torch.stack(planes, 1) * 255).round().byte().numpy(), "labels": torch.stack(outlines, 1).numpy()}
