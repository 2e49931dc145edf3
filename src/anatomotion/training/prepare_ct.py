"""Folders of CT scans and label maps to a cache, with each case's alignment and the prior's starting point."""

from dataclasses import asdict
from pathlib import Path

import numpy as np

from anatomotion.models.alignment import Aligner
from anatomotion.models.prior import BIN_MM
from anatomotion.segmentation.resampling import to_network_grid
from anatomotion.training.atlas import align_cases, average_labels
from anatomotion.training.cache import PRIOR_ENTRY, Case
from anatomotion.training.case_lists import spacing_of, training_cases
from anatomotion.training.recipes import CtRecipe
from anatomotion.training.recombination import recombined
from anatomotion.training.tissues import tissue_map


def prepare_ct(data: Path, recipe: CtRecipe, scan_mm: float | None = None) -> dict[str, Case]:
    """Scans finer than `scan_mm`, which defaults to the network's spacing, are reduced to it."""
    listed = training_cases(data, recipe.folders, recipe.classes, recipe.test_cases)
    cases = {case.name: case.read(recipe.class_count) for case in listed}
    aligner = Aligner(list(recipe.lattice), recipe.lattice_spacing_mm)
    alignments = align_cases(cases, aligner)
    for name, alignment in alignments.items():
        cases[name] |= {key: value.numpy() for key, value in asdict(alignment).items()}
    training = {name: case for name, case in cases.items() if name not in recipe.validation_cases}
    body_mm = tuple(bins * BIN_MM for bins in recipe.position_bins)
    prepared = {
        PRIOR_ENTRY: average_labels(training, alignments, aligner, list(recipe.classes), body_mm, recipe.prior_cells)
    }
    for name, case in (cases | recombined(training, alignments, aligner, recipe.spacing_mm / 2)).items():
        if "hu" in case:
            prepared[name] = _reduced(case, scan_mm or recipe.spacing_mm)
        elif case["annotated"].all():
            prepared[name] = _with_tissues(case, recipe.spacing_mm)
    return prepared


def _reduced(case: Case, scan_mm: float) -> Case:
    if np.prod(spacing_of(case)) > 0.99 * scan_mm**3:
        return case
    return case | {"hu": to_network_grid(case["hu"], spacing_of(case), scan_mm).round().short().numpy()}


def _with_tissues(case: Case, network_mm: float) -> Case:
    """At twice the network's size over the same extent, since synthesis halves it."""
    labels, spacing_mm = case["labels"], spacing_of(case)
    sizes = [2 * round(n * mm / network_mm) for n, mm in zip(labels.shape, spacing_mm, strict=True)]
    nearest = np.ix_(
        *(((np.arange(new) + 0.5) * n / new).astype(int) for new, n in zip(sizes, labels.shape, strict=True))
    )
    return case | {"tissues": tissue_map(labels, spacing_mm)[nearest]}
