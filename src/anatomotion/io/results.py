"""Writing a result folder whole or not at all."""

import json
import os
import shutil
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import SimpleITK as sitk

from anatomotion.core.errors import InputError
from anatomotion.core.grid import Grid
from anatomotion.core.images import Array
from anatomotion.io.itk import array_to_itk

SCHEMA_VERSION = 1
NIFTI_HEADER_BYTES = 352
# Bounds the memory that images hold until they are written.
WAITING_IMAGES = 4
SUMMARY, REPORT, LABELS = "results.json", "report.html", "labels.nii.gz"
UNCERTAINTY, PRIOR, DEFORMATION = "uncertainty.nii.gz", "prior.nii.gz", "deformation.nii.gz"
CT_ENTRIES = [LABELS, UNCERTAINTY, PRIOR, DEFORMATION, REPORT, SUMMARY]


def frame_name(index: int) -> str:
    return f"frame_{index:03d}.nii.gz"


@contextmanager
def result_folder(folder: Path, entries: list[str], inputs: list[Path], overwrite: bool) -> Iterator[Path]:
    """Yields a private folder to write `entries` in, and moves them into `folder` once all is written.

    Other files in `folder` are left alone. The last entry marks a finished result: it goes first and comes last.
    """
    taken = [folder / entry for entry in entries if (folder / entry).exists()]
    if taken and not overwrite:
        raise InputError(f"{taken[0]} already exists. Choose another folder, or replace the result with --overwrite.")
    if taken and folder / entries[-1] not in taken:
        raise InputError(f"{taken[0]} is not part of an earlier result, so it is not replaced. Choose another folder.")
    for source in inputs:
        if any(source.resolve().is_relative_to(path.resolve()) for path in taken):
            raise InputError(f"The input {source} would be replaced by the result. Choose another folder.")
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=folder) as private:
            staged, replaced = Path(private, "new"), Path(private, "old")
            staged.mkdir()
            replaced.mkdir()
            yield staged
            for path in reversed(taken):
                path.rename(replaced / path.name)
            for entry in entries:
                if (staged / entry).exists():
                    (staged / entry).rename(folder / entry)
    except BaseException as error:
        for path in created:
            if path.is_dir() and not any(path.iterdir()):
                shutil.rmtree(path)
        if isinstance(error, OSError):
            raise InputError(f"Cannot read or write {error.filename or folder}: {error.strerror or error}.") from error
        raise


def write_image(path: Path, array: Array, grid: Grid) -> None:
    """As gzipped NIfTI."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if array.ndim == 4 and len(array) == 1:
        # ITK reads a one-slice vector image back as 2-D, which loses its place in space.
        array, grid = array.repeat(2, 0), replace(grid, size=(*grid.size[:2], 2))
    try:
        sitk.WriteImage(array_to_itk(array, grid), path)
    except RuntimeError as error:
        raise OSError("the disk is full or cannot be written to") from error
    # ITK reports no full disk, but only a whole gzip file ends with the length of its content.
    with path.open("rb") as written:
        written.seek(-4, os.SEEK_END)
        if int.from_bytes(written.read(4), "little") != (NIFTI_HEADER_BYTES + array.nbytes) % 2**32:
            raise OSError("the disk is full")


@contextmanager
def writing_images(folder: Path) -> Iterator[Callable[[str, Array, Grid], None]]:
    """Yields `write(name, array, grid)`, which compresses on other cores. All is written on leaving."""
    writes: deque[Future[None]] = deque()

    def submit(name: str, array: Array, grid: Grid) -> None:
        writes.append(pool.submit(write_image, folder / name, array, grid))
        if len(writes) > WAITING_IMAGES:
            writes.popleft().result()

    with ThreadPoolExecutor(2) as pool:
        yield submit
    for write in writes:
        write.result()


def write_summary(folder: Path, result: Any) -> None:
    """A result dataclass as `results.json`."""
    text = json.dumps({"schema_version": SCHEMA_VERSION} | asdict(result), indent=2, allow_nan=False)
    (folder / SUMMARY).write_text(text + "\n", encoding="utf-8")
