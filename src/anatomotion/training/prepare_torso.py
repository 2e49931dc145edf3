"""Folders of CT scans and label maps to a cache, with each case's alignment and the prior's starting point."""

import csv
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from anatomotion.anatomy import torso
from anatomotion.core.errors import InputError
from anatomotion.core.orientation import Upright
from anatomotion.io.files import read_image_file
from anatomotion.models.alignment import Aligner
from anatomotion.models.prior import BIN_MM
from anatomotion.segmentation.resampling import to_network_grid
from anatomotion.training.atlas import align_cases, average_labels
from anatomotion.training.cache import PRIOR_ENTRY, Case
from anatomotion.training.recipes import TorsoRecipe
from anatomotion.training.tissues import tissue_map


@dataclass(frozen=True)
class ListedCase:
    """A row of a `cases.csv`. Classes outside `annotated` may be in view and still be 0."""

    name: str
    scan: Path
    labels: Path
    annotated: list[int]
    non_commercial: bool


def list_cases(folder: Path) -> list[ListedCase]:
    with (folder / "cases.csv").open(newline="", encoding="utf-8-sig") as table:
        return [
            ListedCase(
                row["case"],
                folder / f"{row['case']}_ct.nii.gz",
                folder / f"{row['case']}_labels.nii.gz",
                _expand_ranges(row["annotated_ids"]),
                "NC" in row["licence"],
            )
            for row in csv.DictReader(table)
        ]


def _expand_ranges(text: str) -> list[int]:
    bounds = [part.split("-") for part in text.split()]
    return [label for ends in bounds for label in range(int(ends[0]), int(ends[-1]) + 1)]


def prepare_torso(data: Path, recipe: TorsoRecipe) -> dict[str, Case]:
    """`data` holds `torso/` (scans with labels) and, optionally, `labelmaps/` (labels alone)."""
    if not (data / "torso" / "cases.csv").is_file():
        raise InputError(f"{data} has no torso/cases.csv. See docs/training.md for the layout.")
    listed = [
        case
        for name in ("torso", "labelmaps")
        if (data / name / "cases.csv").is_file()
        for case in list_cases(data / name)
    ]
    # Leaving out non-commercial cases keeps the weights free for any use.
    usable = [case for case in listed if not case.non_commercial and case.name not in recipe.test_cases]
    cases = {case.name: _prepare_case(case, recipe) for case in usable}

    aligner = Aligner(list(recipe.lattice), recipe.lattice_spacing_mm)
    alignments = align_cases(cases, aligner)
    for name, alignment in alignments.items():
        cases[name] |= {key: value.numpy() for key, value in asdict(alignment).items()}
    training = {name: case for name, case in cases.items() if name not in recipe.validation_cases}
    body_mm = tuple(bins * BIN_MM for bins in recipe.position_bins)
    prior = average_labels(training, alignments, aligner, list(torso.STRUCTURES), body_mm, recipe.prior_cells)
    # A partly labelled map with no scan shapes the prior, but cannot be rendered as a CT.
    return {name: case for name, case in cases.items() if "hu" in case or "tissues" in case} | {PRIOR_ENTRY: prior}


def _prepare_case(listed: ListedCase, recipe: TorsoRecipe) -> Case:
    file = read_image_file(listed.labels)
    upright = Upright.of(file.grid)
    labels = np.ascontiguousarray(upright.apply(file.frames[0]), np.uint8)
    annotated = np.isin(np.arange(torso.CLASS_COUNT), [0, *listed.annotated])
    extent_mm = (np.multiply(labels.shape, upright.spacing_mm)[::-1]).astype(np.float32)
    case = {"labels": labels, "annotated": annotated, "extent_mm": extent_mm}
    if listed.scan.exists():
        scan = read_image_file(listed.scan)
        if not scan.grid.matches(file.grid):
            raise InputError(f"{listed.scan} and its labels are not on one grid.")
        hu = upright.apply(scan.frames[0])
        case["hu"] = to_network_grid(hu, upright.spacing_mm, recipe.spacing_mm).round().short().numpy()
    elif annotated.all():
        # Twice the network's size over the same extent, since synthesis halves it.
        sizes = [2 * round(n * mm / recipe.spacing_mm) for n, mm in zip(labels.shape, upright.spacing_mm, strict=True)]
        nearest = np.ix_(
            *(((np.arange(new) + 0.5) * n / new).astype(int) for new, n in zip(sizes, labels.shape, strict=True))
        )
        case["tissues"] = tissue_map(labels, upright.spacing_mm)[nearest]
    return case
