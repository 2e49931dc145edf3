"""The `cases.csv` files that say which CT cases exist and what was looked for in each."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from anatomotion.core.errors import InputError
from anatomotion.core.orientation import Upright
from anatomotion.io.files import read_image_file
from anatomotion.training.cache import Case


@dataclass(frozen=True)
class ListedCase:
    """A row of a `cases.csv`. Classes outside `annotated` may be in view and still be 0."""

    name: str
    scan: Path
    labels: Path
    annotated: list[int]
    non_commercial: bool

    def read(self, class_count: int) -> Case:
        """Upright arrays on the case's own voxels. There is no `hu` where the case has no scan."""
        file = read_image_file(self.labels)
        upright = Upright.of(file.grid)
        labels = np.ascontiguousarray(upright.apply(file.frames[0]), np.uint8)
        case = {
            "labels": labels,
            "annotated": np.isin(np.arange(class_count), [0, *self.annotated]),
            "extent_mm": np.multiply(labels.shape, upright.spacing_mm)[::-1].astype(np.float32),
        }
        if self.scan.exists():
            scan = read_image_file(self.scan)
            if not scan.grid.matches(file.grid):
                raise InputError(f"{self.scan} and its labels are not on one grid.")
            case["hu"] = np.ascontiguousarray(upright.apply(scan.frames[0]))
        return case


def list_cases(folder: Path, classes: dict[int, str]) -> list[ListedCase]:
    """A table has either `annotated_ids`, as ranges, or a 0/1 column named after each of `classes`."""
    with (folder / "cases.csv").open(newline="", encoding="utf-8-sig") as table:
        return [
            ListedCase(
                row["case"],
                folder / f"{row['case']}_ct.nii.gz",
                folder / f"{row['case']}_labels.nii.gz",
                _expand_ranges(row["annotated_ids"])
                if "annotated_ids" in row
                else [label for label, name in classes.items() if row.get(name) == "1"],
                "NC" in row.get("licence", ""),
            )
            for row in csv.DictReader(table)
        ]


def training_cases(
    data: Path, folders: tuple[str, ...], classes: dict[int, str], test_cases: tuple[str, ...]
) -> list[ListedCase]:
    """The first of `folders` must exist. Leaving out non-commercial cases keeps the weights free for any use."""
    if not (data / folders[0] / "cases.csv").is_file():
        raise InputError(f"{data} has no {folders[0]}/cases.csv. See docs/training.md for the layout.")
    present = [data / name for name in folders if (data / name / "cases.csv").is_file()]
    listed = [case for folder in present for case in list_cases(folder, classes)]
    return [case for case in listed if not case.non_commercial and case.name not in test_cases]


def spacing_of(case: Case, array: str = "labels") -> tuple[float, ...]:
    """Of one of the case's arrays, in [z, y, x] order."""
    return tuple((case["extent_mm"][::-1] / case[array].shape).tolist())


def _expand_ranges(text: str) -> list[int]:
    bounds = [part.split("-") for part in text.split()]
    return [label for ends in bounds for label in range(int(ends[0]), int(ends[-1]) + 1)]
