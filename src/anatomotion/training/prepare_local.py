"""The local stage's cache: each case with what the global stage makes of it."""

from pathlib import Path

import numpy as np
import torch

from anatomotion.core.progress import silent
from anatomotion.models.segmenter import Segmenter
from anatomotion.segmentation.inference import predict
from anatomotion.segmentation.resampling import to_network_grid
from anatomotion.segmentation.upsampling import upsample
from anatomotion.training.cache import PRIOR_ENTRY, Case
from anatomotion.training.case_lists import spacing_of
from anatomotion.training.prepare_ct import prepare_ct
from anatomotion.training.recipes import LocalRecipe
from anatomotion.training.synthesis import synthesise


def prepare_local(data: Path, recipe: LocalRecipe, teacher: Segmenter) -> dict[str, Case]:
    torch.manual_seed(0)
    cases = prepare_ct(data, recipe.global_stage, teacher.spacing_mm / 2)
    return {name: _taught(case, teacher) for name, case in cases.items() if name != PRIOR_ENTRY}


def _taught(case: Case, teacher: Segmenter) -> Case:
    """Self-training: classes that nobody looked for are model-labelled, and stay false in `annotated`."""
    if "hu" in case:
        hu = to_network_grid(case["hu"], spacing_of(case, "hu"), teacher.spacing_mm)
    else:
        hu = synthesise(torch.tensor(case["tissues"]))
    guide = predict(teacher, hu, silent).candidates
    taught = {"guide_labels": guide.labels.numpy(), "guide_shares": guide.shares.numpy()}
    if not case["annotated"].all():
        guessed = upsample(guide, case["labels"].shape, [])[0]
        taught["labels"] = np.where((case["labels"] == 0) & ~case["annotated"][guessed], guessed, case["labels"])
    return case | taught
