"""The built-in models on scans that they were not trained on. Skipped where the data folder is absent."""

import json
import tarfile
import zipfile

import numpy as np
import pytest

import anatomotion
import cine_accuracy
import ct_accuracy
import repair_accuracy
from anatomotion.anatomy.torso import GROUPS, STRUCTURES
from anatomotion.io.ct import read_ct
from anatomotion.io.dicom_cine import read_cine_series


def unpacked(data, name, folder):
    with tarfile.open(data / "ct" / "dicom" / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def test_torso_dice(data):
    mean = ct_accuracy.torso(data)["mean"]
    assert mean["organs"] >= 77 and mean["vertebrae"] >= 85 and mean["ribs"] >= 80


def test_head_and_neck_dice(data):
    assert ct_accuracy.head_neck(data, every=40)["all scans"]["dice"] >= 70


def test_faulty_predictions_come_out_whole_in_order_and_better(data):
    rows = repair_accuracy.faulty(data)
    for case in {name.split()[0] for name in rows}:
        before, after = rows[f"{case} before"], rows[f"{case} after"]
        assert after["in_pieces"] == after["out_of_order"] == 0
        assert all(after[group] >= before[group] for group in GROUPS if group in before)


def test_acdc_dice_and_ejection_fraction(data):
    mean = cine_accuracy.acdc(data, every=12)
    assert mean["dice"] >= 84 and mean["ef_error"] <= 6


def test_camus_dice_and_ejection_fraction(data):
    mean = cine_accuracy.camus(data, every=12)
    assert mean["dice"] >= 90 and mean["ef_error"] <= 7


def test_whole_cycles_from_another_scanner(data):
    for case in cine_accuracy.sunnybrook(data, every=2).values():
        assert case["cavity_dice"] > 85 and abs(case["es_frame"] - case["contours_phases"][1]) <= 1
        assert case["unaided_ef"] == pytest.approx(case["contours_ef"], abs=7)


def test_a_half_cycle_echo_contracts_steadily(data, tmp_path):
    clip = data / "cardiac/camus/sequences/patient0001/patient0001_4CH_half_sequence"
    result = anatomotion.track(f"{clip}.nii.gz", tmp_path, labels=f"{clip}_gt.nii.gz")
    assert (result.model, result.frames, result.ed_frame) == ("echo", 20, 0) and result.es_frame >= 16
    assert np.diff(result.cavity_curve_percent).max() < 3


def test_class_names_are_the_data_sets(data):
    names = json.loads((data / "ct/torso/classes.json").read_bytes())
    assert all(names[str(label)] == name for label, name in STRUCTURES.items())


def test_a_compressed_series_has_the_extent_and_values_of_its_nifti(data, tmp_path):
    dicom, nifti = (
        read_ct(unpacked(data, "siemens_jpeg2000", tmp_path)),
        read_ct(data / "ct/torso/tsexample_slab_ct.nii.gz"),
    )
    assert np.multiply(dicom.grid.size, dicom.grid.spacing_mm) == pytest.approx(
        np.multiply(nifti.grid.size, nifti.grid.spacing_mm), abs=1.5
    )
    assert dicom.array.mean() == pytest.approx(nifti.array.mean(), abs=3)


@pytest.mark.parametrize("name", ["ge_tilt_uneven", "tiny_gap"])
def test_uneven_series_are_not_squeezed_together(data, tmp_path, name):
    with pytest.raises(anatomotion.InputError, match="mm apart"):
        read_ct(unpacked(data, name, tmp_path))


def test_a_study_with_a_series_per_slice(data, tmp_path):
    with zipfile.ZipFile(data / "cardiac/bivme/patient1.zip") as archive:
        archive.extractall(tmp_path)
    with pytest.raises(anatomotion.InputError, match="several views"):
        read_cine_series([tmp_path], None)
    stack = read_cine_series([tmp_path], list(range(7001, 13001, 1000)))
    assert stack.array.shape[:2] == (25, 6) and stack.grid.spacing_mm == pytest.approx((1.406, 1.406, 17.7), abs=0.05)
