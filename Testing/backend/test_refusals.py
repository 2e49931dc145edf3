"""Input that cannot give a right answer gets one clear message, and nothing is written."""

import json
import os
import shutil

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from anatomotion.cli.commands import main
from anatomotion.core.grid import Grid
from anatomotion.io.itk import array_to_itk
from anatomotion.models.store import BUILT_IN
from anatomotion.samples.beating_heart import beating_heart
from anatomotion.samples.echo_clip import echo_clip
from dicom_files import write_dicom

HEART = beating_heart(frames=2)
GRID = HEART.labels.grid
CT = np.where(HEART.labels.array > 0, HEART.sequence.array[0], -1000).astype(np.int16)


@pytest.fixture
def refused(tmp_path, capfd, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, array in (
        ("ed", HEART.sequence.array[0]),
        ("es", HEART.sequence.array[1]),
        ("labels", HEART.labels.array),
        ("ct", CT),
    ):
        write(f"{name}.nii.gz", array)

    def refused(command, cause):
        before = set(tmp_path.rglob("*"))
        assert main([*command.split(), "-o", "results/case"]) == 2
        printed = capfd.readouterr()
        assert (printed.out, printed.err.count("\n")) == ("", 1)
        assert cause in printed.err and "Secret" not in printed.err
        assert set(tmp_path.rglob("*")) == before

    return refused


def write(name, array, grid=GRID):
    sitk.WriteImage(array_to_itk(array, grid), name)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("segment missing.nii.gz", "missing.nii.gz does not exist"),
        ("segment ed.nii.gz", "Hounsfield"),
        ("segment labels.nii.gz", "Hounsfield"),
        ("segment .", "no DICOM images"),
        ("segment ct.nii.gz --model mri", "needs a segmentation model"),
        ("segment ct.nii.gz --model nowhere", "echo, head-neck, mri"),
        ("track ed.nii.gz missing.nii.gz --labels labels.nii.gz", "missing.nii.gz does not exist"),
        ("track ed.nii.gz es.nii.gz --labels missing.nrrd", "missing.nrrd does not exist"),
        ("track ed.nii.gz --labels labels.nii.gz", "no time axis"),
        ("track ed.nii.gz es.nii.gz --labels es.nii.gz", "not a label map"),
        ("track ed.nii.gz labels.nii.gz --labels labels.nii.gz", "Frame 1 is blank or a label map"),
        ("track ct.nii.gz ct.nii.gz --model mri", "looks like CT"),
        ("track ed.nii.gz", "no time axis"),
        ("track ed.nii.gz es.nii.gz --cavity 3", "Give --labels"),
        ("track ed.nii.gz es.nii.gz --view 4ch 2ch", "for each view"),
        ("track ed.nii.gz es.nii.gz --view apical", "for each view"),
        ("track ed.nii.gz es.nii.gz --frame-time 0", "time between frames"),
        ("track ed.nii.gz es.nii.gz --beat 0 --es 1", "Leave out --beat"),
        ("track ed.nii.gz es.nii.gz --labels labels.nii.gz --beat 1", "not in this clip"),
        ("track ed.nii.gz es.nii.gz --labels labels.nii.gz --reference 2", "frames are 0 to 1"),
        ("track ed.nii.gz es.nii.gz --labels labels.nii.gz --es -1", "frames are 0 to 1"),
        ("track ed.nii.gz es.nii.gz --labels labels.nii.gz --ed 1 --es 1", "cannot be both"),
        ("track ed.nii.gz es.nii.gz --labels labels.nii.gz --cavity 9", "labels are: 1, 2, 3"),
        ("track ed.nii.gz es.nii.gz --labels labels.nii.gz --spacing nan", "size of a pixel"),
        ("track ed.nii.gz es.nii.gz --labels labels.nii.gz --model torso", "needs a registration model"),
        ("train registration . --recipe mri", "no patient folders"),
        ("train registration .", "mri, mri-label-free"),
        ("train segmentation .", "no torso/cases.csv"),
    ],
)
def test_missing_and_wrong_kinds_of_input(refused, command, cause):
    refused(command, cause)


@pytest.mark.parametrize("kept", [0, 0.002, 0.5, 0.99])
@pytest.mark.parametrize("name", ["cut.nii", "cut.nii.gz", "cut.nrrd", "cut.mha"])
def test_a_truncated_file(refused, tmp_path, name, kept):
    write(name, CT)
    os.truncate(name, int((tmp_path / name).stat().st_size * kept))
    refused(f"segment {name}", "cut short")
    refused(f"track ed.nii.gz {name} --labels labels.nii.gz", "cut short")


@pytest.mark.parametrize("size", [0, 60, 200, 500, 20_000])
def test_a_truncated_last_slice_of_a_dicom_series(refused, tmp_path, size):
    last = write_dicom(tmp_path / "series", CT[None], GRID, "CT")[0, 6]
    os.truncate(last, size)
    refused("segment series", f"{last.name} cannot be read")


def test_a_truncated_ultrasound_clip(refused, tmp_path):
    (tmp_path / "clip.dcm").write_bytes(echo_clip().read_bytes()[:150_000])
    refused("track clip.dcm --labels labels.nii.gz", "cut short")


def test_dicom_with_missing_files_or_of_the_wrong_kind(refused, tmp_path):
    write_dicom(tmp_path / "gap", CT[None], GRID, "CT")[0, 3].unlink()
    refused("segment gap", "10.0 to 20.0 mm apart")
    write_dicom(tmp_path / "cine", HEART.sequence.array, GRID, "MR")[1, 3].unlink()
    refused("track cine --labels labels.nii.gz", "1 to 2 frames")
    refused("segment cine", "holds MR images")


@pytest.mark.parametrize(
    ("array", "grid", "cause"),
    [
        (CT[0], Grid.axis_aligned((128, 128), (1, 1)), "2-D image"),
        (np.stack([CT, CT], -1), GRID, "2 volumes"),
        (CT + 1024, GRID, "from 24 to"),
        (CT / 1000, GRID, "Hounsfield"),
        (np.where(CT.max() == CT, np.nan, CT), GRID, "not numbers"),
        (CT, Grid.axis_aligned(GRID.size, (0.0014, 0.0014, 0.01)), "voxel spacing"),
    ],
)
def test_an_image_that_is_no_ct(refused, array, grid, cause):
    write("odd.nrrd", array, grid)
    refused("segment odd.nrrd", cause)


def test_labels_that_are_empty_or_from_elsewhere(refused):
    write("empty.nrrd", HEART.labels.array * 0)
    refused("track ed.nii.gz es.nii.gz --labels empty.nrrd", "labels nothing")
    write("far.nrrd", HEART.labels.array, Grid(GRID.size, GRID.spacing_mm, (0, 0, 40), GRID.direction))
    refused("track ed.nii.gz es.nii.gz --labels far.nrrd", "do not lie on")
    write("headerless.nrrd", HEART.labels.array, Grid.axis_aligned(GRID.size, (1, 1, 10)))
    refused("track ed.nii.gz es.nii.gz --labels headerless.nrrd", "do not lie on")
    refused("track ed.nii.gz far.nrrd --labels labels.nii.gz", "differ in size or position")


def test_a_skewed_grid(refused):
    affine = np.diag([1.4, 1.4, 10, 1])
    affine[1, 2] = 3
    nibabel.Nifti1Image(CT.T, affine).to_filename("skewed.nii")
    refused("segment skewed.nii", "are skewed")


def test_a_huge_image_is_refused_from_its_header(refused, tmp_path):
    header = nibabel.Nifti1Image(np.zeros((1, 1, 1), np.int16), np.eye(4)).header
    header.set_data_shape((2000, 2000, 2000))
    (tmp_path / "huge.nii").write_bytes(header.binaryblock + bytes(4))
    refused("segment huge.nii", "the limit is")


def test_a_damaged_or_newer_model(refused, tmp_path):
    model = shutil.copytree(BUILT_IN / "mri", tmp_path / "model")
    command = "track ed.nii.gz es.nii.gz --labels labels.nii.gz --model model"
    os.truncate(model / "weights.safetensors", 5000)
    refused(command, "missing or damaged")
    (model / "model.json").write_text(json.dumps({"format_version": 99}))
    refused(command, "newer release")
    (model / "model.json").write_text("{")
    refused(command, "damaged")
