"""The compact arrays that preparing writes and fitting reads."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from anatomotion.core.images import Array

Case = dict[str, Array]
# The entry of a CT cache that is no case: the state that the prior starts from.
PRIOR_ENTRY = "(prior)"
# Added to a patient's name for the long-axis planes made from that patient's slices.
LONG_AXIS_SUFFIX = " (long axis)"


def write_cache(path: Path, cases: dict[str, Case]) -> None:
    arrays: dict[str, Any] = {f"{name}/{key}": array for name, case in cases.items() for key, array in case.items()}
    unfinished = path.with_suffix(".partial.npz")
    np.savez_compressed(unfinished, **arrays)
    unfinished.replace(path)


def read_cache(path: Path) -> dict[str, Case]:
    cases: dict[str, Case] = defaultdict(dict)
    with np.load(path, allow_pickle=False) as archive:
        for entry, array in archive.items():
            name, key = entry.rsplit("/", 1)
            cases[name][key] = array
    return dict(cases)


def split_patients(cache: dict[str, Case], nth: int) -> tuple[list[Case], list[Case], list[Case]]:
    """Of a cine cache: the training patients, the long-axis planes made from them, and every nth patient."""
    patients = [name for name in cache if not name.endswith(LONG_AXIS_SUFFIX)]
    training = [name for number, name in enumerate(patients, 1) if number % nth]
    planes = [cache[name + LONG_AXIS_SUFFIX] for name in training if name + LONG_AXIS_SUFFIX in cache]
    return [cache[name] for name in training], planes, [cache[name] for name in patients[nth - 1 :: nth]]
