import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

import anatomotion
import faults
from anatomotion.anatomy.names import torso_id
from anatomotion.anatomy.spine import C1, SPINE_IDS
from anatomotion.anatomy.torso import IDS, NAMES
from anatomotion.io.ct import read_ct
from anatomotion.io.itk import array_to_itk, grid_of
from anatomotion.io.results import write_image

T12, T11, T10, T7 = (IDS[f"vertebrae_T{n}"] for n in (12, 11, 10, 7))


@pytest.fixture(scope="module")
def settled(demo, tmp_path_factory):
    """The phantom's ribs are in loose pieces, whose numbers only a second pass settles."""
    folder = tmp_path_factory.mktemp("settled")
    anatomotion.repair(demo / "ct_phantom", folder, image=demo / "inputs/ct_phantom.nii.gz")
    return folder


@pytest.fixture(scope="module")
def clean(settled):
    return read_ct(settled / "labels.nii.gz")


@pytest.fixture(scope="module")
def faulty(clean):
    array = clean.array.copy()
    array[array == T11] = T12
    return array


def repaired(folder, source, **options):
    result = anatomotion.repair(source, folder / "out", **options)
    return result, sitk.GetArrayFromImage(sitk.ReadImage(folder / "out" / "labels.nii.gz"))


def written(folder, array, grid):
    write_image(folder / "in.nii.gz", array, grid)
    return folder / "in.nii.gz"


def restored(array, clean):
    return (array[clean.array == T11] == T11).mean() > 0.9 and (array == clean.array)[clean.array > 0].mean() > 0.995


@pytest.mark.parametrize("fault", faults.FAULTS)
def test_a_fault_is_undone_and_listed(fault, clean, tmp_path):
    array = clean.array.copy()
    fault(array, list(range(T12 - 1, T7 + 1)), np.random.default_rng(0))
    result, fixed = repaired(tmp_path, written(tmp_path, array, clean.grid))
    assert (fixed == clean.array)[array != clean.array].mean() > 0.8
    listed_ml = sum(change.volume_ml for change in result.changes)
    assert listed_ml == pytest.approx((fixed != array).sum() * clean.grid.voxel_ml, abs=0.01)


def test_padding_above_a_cut_vertebra_changes_nothing(clean, tmp_path):
    cut = clean.array[: np.nonzero(clean.array == T7)[0].min() + 9]
    results = []
    for array in (cut, np.pad(cut, ((0, 20), (0, 0), (0, 0)))):
        source = written(tmp_path, array, replace(clean.grid, size=array.shape[::-1]))
        structures = anatomotion.repair(source, tmp_path / "out", overwrite=True).structures
        results.append({name: (s.volume_ml, s.partial) for name, s in structures.items()})
    assert results[1] == results[0]
    assert any(partial for name, (_, partial) in results[1].items() if name.startswith("vertebrae"))


def test_without_the_ct_there_are_no_hounsfield_units_and_with_it_in_any_axis_order_there_are(demo, tmp_path):
    labels, stated = demo / "ct_phantom" / "labels.nii.gz", json.loads((demo / "ct_phantom/results.json").read_bytes())
    assert anatomotion.repair(labels, tmp_path / "without").structures["liver"].mean_hu is None
    sitk.WriteImage(sitk.DICOMOrient(sitk.ReadImage(demo / "inputs/ct_phantom.nii.gz"), "IRA"), tmp_path / "ct.nrrd")
    liver = anatomotion.repair(labels, tmp_path / "with", image=tmp_path / "ct.nrrd").structures["liver"]
    assert liver.mean_hu == pytest.approx(stated["structures"]["liver"]["mean_hu"], abs=0.2)


def test_another_scan_is_refused_as_the_ct(demo, tmp_path):
    sitk.WriteImage(sitk.ReadImage(demo / "inputs/ct_phantom.nii.gz")[:, :, :40], tmp_path / "ct.nrrd")
    with pytest.raises(anatomotion.InputError, match="reach beyond"):
        anatomotion.repair(demo / "ct_phantom/labels.nii.gz", tmp_path / "out", image=tmp_path / "ct.nrrd")


def test_float_labels_in_another_axis_order_stay_on_their_grid(clean, faulty, tmp_path):
    image = sitk.DICOMOrient(array_to_itk(faulty.astype(np.float32), clean.grid), "SRA")
    sitk.WriteImage(image, tmp_path / "in.mha")
    anatomotion.repair(tmp_path / "in.mha", tmp_path / "out")
    labels = sitk.ReadImage(tmp_path / "out" / "labels.nii.gz")
    assert grid_of(labels).matches(grid_of(image))
    assert restored(sitk.GetArrayFromImage(sitk.DICOMOrient(labels, "LPS")), clean)


def test_a_folder_of_masks_with_a_ct_and_a_foreign_mask_among_them(demo, clean, faulty, tmp_path):
    for label in [*np.unique(faulty)[1:], C1]:
        write_image(tmp_path / "masks" / f"{NAMES[label]}.nii.gz", (faulty == label).astype(np.uint8), clean.grid)
    lesion = np.zeros_like(faulty)
    lesion[:3, :3, :3] = 255
    write_image(tmp_path / "masks" / "<b>lesion.nii.gz", lesion, clean.grid)
    write_image(tmp_path / "masks" / "ct.nii.gz", read_ct(demo / "inputs/ct_phantom.nii.gz").array, clean.grid)
    result, array = repaired(tmp_path, tmp_path / "masks")
    assert restored(array, clean)
    assert (array[lesion > 0] == result.structures["<b>lesion"].label).all()
    assert {"file_skipped", "unknown_segments"} <= {note.code for note in result.notes}
    assert "<b>lesion" not in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


def test_verse_ids_are_recognised_and_written_back(clean, faulty, tmp_path):
    def as_verse(array):
        return np.where((array > 26) & (array <= C1), C1 + 1 - array, 0).astype(np.uint8)

    result, array = repaired(tmp_path, written(tmp_path, as_verse(faulty), clean.grid))
    assert (array[clean.array == T11] == 18).mean() > 0.9 and result.structures["vertebrae_T12"].label == 19
    assert "scheme_assumed" in {note.code for note in result.notes}
    again = anatomotion.repair(tmp_path / "out", tmp_path / "again", anchor="T7=T6")
    assert again.structures["vertebrae_T6"].volume_ml == result.structures["vertebrae_T7"].volume_ml
    assert again.structures["vertebrae_T6"].label == 13


@pytest.mark.parametrize(
    ("name", "known_as"),
    [
        ("T12 vertebra", "vertebrae_T12"),
        ("Th12", "vertebrae_T12"),
        ("l1", "vertebrae_L1"),
        ("Left 5th rib", "rib_left_5"),
        ("right eleventh rib", "rib_right_11"),
        ("Superior lobe of left lung", "lung_upper_lobe_left"),
        ("Left adrenal gland", "adrenal_gland_left"),
        ("Segment_1", None),
        ("kidney", None),
        ("liver lesion", None),
    ],
)
def test_names_as_people_write_them(name, known_as):
    assert NAMES.get(torso_id(name)) == known_as


def test_every_name_is_its_own():
    assert [torso_id(name) for name in NAMES.values()] == list(range(1, 124))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda array: array * 0, "empty"),
        (lambda array: array.astype(np.int16) - 1000, "not a label map"),
        (lambda array: array / np.float32(7), "not a label map"),
        (lambda array: array[::-1], "upside down"),
        (lambda array: array[:, :, ::-1], "mirrored"),
        (lambda array: np.where(array == 5, T10, array), "not what they seem"),
        (lambda array: np.where(np.isin(array, SPINE_IDS), array - 26, 0), "--scheme"),
    ],
)
def test_a_map_that_repair_would_wreck_is_refused(spoil, cause, clean, tmp_path):
    with pytest.raises(anatomotion.InputError, match=cause):
        repaired(tmp_path, written(tmp_path, spoil(clean.array), clean.grid))
    assert not (tmp_path / "out").exists()


def test_an_anchor_renumbers_a_result_without_torch_and_keeps_its_measures(settled, tmp_path):
    program = (
        "import sys; from anatomotion.cli.commands import main; main(sys.argv[1:]); assert 'torch' not in sys.modules"
    )
    arguments = ["repair", settled, "-o", tmp_path, "--anchor", "T7=T6"]
    shown = subprocess.run([sys.executable, "-c", program, *arguments], check=True, capture_output=True, text=True)
    assert "vertebrae_T7 is now vertebrae_T6" in shown.stdout
    old, new = (json.loads((f / "results.json").read_bytes())["structures"] for f in (settled, tmp_path))
    for was, now in (("vertebrae_T7", "vertebrae_T6"), ("rib_right_7", "rib_right_6"), ("liver", "liver")):
        for key in ("volume_ml", "mean_hu", "outline_confidence"):
            assert new[now][key] == old[was][key]


@pytest.mark.parametrize("stored", ["edited", "first release"])
def test_a_result_whose_bones_may_not_be_whole_is_repaired_in_full(stored, settled, clean, faulty, tmp_path):
    summary = json.loads((settled / "results.json").read_bytes())
    if stored == "first release":
        kept = ("label", "volume_ml", "confidence", "partial")
        structures = {name: {key: s[key] for key in kept} for name, s in summary["structures"].items()}
        structures["vertebrae_T12"]["volume_ml"] += structures.pop("vertebrae_T11")["volume_ml"]
        summary = {"schema_version": 1, "model": "torso", "structures": structures, "notes": []}
    write_image(tmp_path / "old" / "labels.nii.gz", faulty, clean.grid)
    (tmp_path / "old" / "results.json").write_text(json.dumps(summary))
    result, array = repaired(tmp_path, tmp_path / "old", anchor="T7=T7")
    assert restored(array, clean) and result.structures["liver"].mean_hu is None


def test_a_repair_never_replaces_its_input(clean, tmp_path):
    anatomotion.repair(written(tmp_path, clean.array, clean.grid), tmp_path / "out")
    with pytest.raises(anatomotion.InputError, match="would be replaced"):
        anatomotion.repair(tmp_path / "out", tmp_path / "out", overwrite=True)


def test_masks_of_two_scans_are_refused(clean, tmp_path):
    for name, grid in (("liver", clean.grid), ("spleen", replace(clean.grid, origin_mm=(9.0, 0.0, 0.0)))):
        write_image(tmp_path / "masks" / f"{name}.nii.gz", (clean.array == IDS[name]).astype(np.uint8), grid)
    with pytest.raises(anatomotion.InputError, match="same grid"):
        repaired(tmp_path, tmp_path / "masks")
