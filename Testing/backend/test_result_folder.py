import errno
import resource

import numpy as np
import pytest

from anatomotion import InputError
from anatomotion.core.grid import Grid
from anatomotion.io.results import result_folder, write_image

ENTRIES = ["labels", "strain", "results.json"]


def write(folder, text, overwrite=False, inputs=(), entries=ENTRIES, then=None):
    with result_folder(folder, ENTRIES, list(inputs), overwrite) as staged:
        for entry in entries:
            (staged / entry).write_text(text)
        if then:
            raise then


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_other_files_are_left_alone_and_an_earlier_result_needs_overwrite(tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    write(tmp_path, "first")
    with pytest.raises(InputError, match="--overwrite"):
        write(tmp_path, "second")
    write(tmp_path, "third", overwrite=True, entries=["labels", "results.json"])
    assert contents(tmp_path) == {"mine.txt": "mine", "labels": "third", "results.json": "third"}


@pytest.mark.parametrize(
    ("failure", "raised"), [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "No space"), InputError)]
)
def test_a_failed_run_keeps_the_earlier_result_and_leaves_nothing(tmp_path, failure, raised):
    write(tmp_path, "first")
    for folder in (tmp_path, tmp_path / "new" / "deeper"):
        with pytest.raises(raised):
            write(folder, "second", overwrite=True, then=failure)
    assert contents(tmp_path) == dict.fromkeys(ENTRIES, "first")


def test_an_image_cut_short_by_a_full_disk_is_noticed(tmp_path):
    noise = np.random.default_rng(0).random((100, 100, 100), np.float32)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
    try:
        with pytest.raises(OSError, match="disk is full"):
            write_image(tmp_path / "noise.nii.gz", noise, Grid.axis_aligned(noise.shape, (1, 1, 1)))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_overwrite_spares_inputs_and_what_is_no_result(tmp_path):
    write(tmp_path, "first")
    with pytest.raises(InputError, match="would be replaced"):
        write(tmp_path, "second", overwrite=True, inputs=[tmp_path / "labels"])
    (tmp_path / "results.json").unlink()
    with pytest.raises(InputError, match="not part of an earlier result"):
        write(tmp_path, "second", overwrite=True)


def test_a_file_in_place_of_the_folder_is_a_message(tmp_path):
    (tmp_path / "out").write_text("mine")
    with pytest.raises(InputError, match="Cannot read or write"):
        write(tmp_path / "out", "first")
