import json
from dataclasses import replace

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

import anatomotion
from anatomotion.core.grid import Grid
from anatomotion.io.dicom_cine import read_cine_series
from anatomotion.io.itk import array_to_itk, grid_of
from anatomotion.samples.beating_heart import beating_heart
from anatomotion.samples.echo_clip import LABELLED_FRAME, echo_clip, echo_labels
from geometry import oblique

HEART = beating_heart(frames=4)
ES = 2


def run(folder, frames=HEART.sequence.array, labels=HEART.labels.array, grid=HEART.labels.grid, names=(), **options):
    folder.mkdir(exist_ok=True)
    paths = [folder / f"{index}.nrrd" for index in range(len(frames))]
    for path, frame in zip(paths, frames, strict=True):
        sitk.WriteImage(array_to_itk(frame, grid), path)
    label_image = array_to_itk(labels, grid)
    for index, (value, name) in enumerate(dict(names).items()):
        label_image.SetMetaData(f"Segment{index}_LabelValue", str(value))
        label_image.SetMetaData(f"Segment{index}_Name", name)
    sitk.WriteImage(label_image, folder / "labels.seg.nrrd")
    return anatomotion.track(paths, folder / "out", labels=folder / "labels.seg.nrrd", **options)


def written(folder, kind, frame):
    return sitk.ReadImage(folder / "out" / kind / f"frame_{frame:03d}.nii.gz")


def codes(result):
    return {note.code for note in result.notes}


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    return folder, run(folder)


@pytest.fixture(scope="module")
def echo_pair():
    """End-diastole and end-systole of the real clip, and the labels of the first."""
    return read_cine_series([echo_clip()], None).array[[LABELLED_FRAME, 4]], echo_labels().array


def test_a_phantom_gives_its_known_figures(plain):
    folder, result = plain
    assert (result.model, result.ed_frame, result.es_frame, result.gls_percent) == ("mri", 0, ES, None)
    assert result.edv_ml == pytest.approx((HEART.labels.array == 3).sum() * HEART.labels.grid.voxel_ml, abs=0.01)
    assert result.ef_percent == pytest.approx(HEART.ef_percent, abs=4)
    assert result.gcs_percent == pytest.approx(HEART.gcs_percent, abs=2.5)
    assert result.grs_percent == pytest.approx(HEART.grs_percent, abs=12)
    summary = json.loads((folder / "out" / "results.json").read_bytes())
    assert (summary["schema_version"], summary["gcs_percent"]) == (1, result.gcs_percent)


def test_every_frame_has_its_maps_and_strain_lies_on_that_frames_wall(plain):
    folder, result = plain
    for frame in range(4):
        score = sitk.GetArrayFromImage(written(folder, "score", frame))
        assert 0 <= score.min() < 0.9 and 0.5 < score.max() <= 1
        strain = np.asarray(nibabel.load(folder / "out/strain/circumferential" / f"frame_{frame:03d}.nii.gz").dataobj).T
        assert np.array_equal(np.isfinite(strain), sitk.GetArrayFromImage(written(folder, "labels", frame)) == 2)
        assert np.nanmean(strain) == pytest.approx(result.strain_curves_percent["circumferential"][frame], abs=1.5)


def stretched(array):
    """Twice the rows, for pixels that are half as high as wide."""
    return array.repeat(2, -2)


GEOMETRIES = {
    "oblique and anisotropic": (stretched, oblique((128, 256, 7), (1.4, 0.7, 10))),
    "slices along x": (lambda a: a.swapaxes(-1, -3), oblique((7, 128, 128), (10, 1.4, 1.4))),
    "one oblique slice": (lambda a: a[..., 2:3, :, :], oblique((128, 128, 1), (1.4, 1.4, 8))),
    "rotated 2-D": (lambda a: stretched(a[..., 2, :, :]), Grid((128, 256), (1.4, 0.7), (5, -9), (0.6, -0.8, 0.8, 0.6))),
}


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_simpleitk_reproduces_the_labels_from_the_saved_field(tmp_path, geometry):
    arrange, grid = GEOMETRIES[geometry]
    labels = arrange(HEART.labels.array)
    result = run(tmp_path, arrange(HEART.sequence.array), labels, grid)

    ours, field = written(tmp_path, "labels", ES), written(tmp_path, "displacement", ES)
    transform = sitk.DisplacementFieldTransform(sitk.Cast(field, sitk.sitkVectorFloat64))
    theirs = sitk.Resample(array_to_itk(labels, grid), ours, transform, sitk.sitkNearestNeighbor)
    assert grid_of(ours).matches(grid)
    assert np.count_nonzero(sitk.GetArrayFromImage(theirs) != sitk.GetArrayFromImage(ours)) <= 2
    assert np.count_nonzero(labels != sitk.GetArrayFromImage(ours)) > 500
    assert result.gcs_percent == pytest.approx(HEART.gcs_percent, abs=3)


def test_strain_refers_to_end_diastole_whichever_frame_was_labelled(plain, tmp_path):
    folder, from_ed = plain
    result = run(tmp_path, labels=sitk.GetArrayFromImage(written(folder, "labels", ES)), reference=ES)
    assert (result.ed_frame, result.es_frame) == (0, ES)
    assert result.gcs_percent == pytest.approx(from_ed.gcs_percent, abs=1)
    assert result.ef_percent == pytest.approx(from_ed.ef_percent, abs=2)


def test_equal_frames_give_no_motion_and_say_so(tmp_path):
    result = run(tmp_path, HEART.sequence.array[[0, 0]])
    assert (result.ef_percent, result.gcs_percent) == (0, 0)
    assert "no_contraction" in codes(result)


def test_a_shift_is_followed_and_is_no_strain(tmp_path):
    first = HEART.sequence.array[0]
    result = run(tmp_path, [first, np.roll(first, (2, -3), (1, 2))], ed=0, es=1)
    wall = np.roll(HEART.labels.array, (2, -3), (1, 2)) == 2
    assert sitk.GetArrayFromImage(written(tmp_path, "displacement", 1))[wall].mean(0) == pytest.approx(
        (4.2, -2.8, 0), abs=0.5
    )
    assert abs(result.gcs_percent) < 1.5


def test_labels_of_unknown_meaning_are_propagated_without_figures(tmp_path):
    result = run(tmp_path, labels=np.array([0, 3, 700, 2], np.uint16)[HEART.labels.array])
    assert (result.ef_percent, result.gcs_percent, result.ed_frame) == (None, None, None)
    assert "heart_not_identified" in codes(result)
    assert set(np.unique(sitk.GetArrayFromImage(written(tmp_path, "labels", ES)))) == {0, 2, 3, 700}
    assert not (tmp_path / "out" / "strain").exists()


def test_the_labelled_frame_may_be_end_systole_where_no_heart_is_known(tmp_path):
    result = run(tmp_path, labels=HEART.labels.array * 10, es=0)
    assert (result.ed_frame, result.es_frame) == (None, 0)
    assert (tmp_path / "out" / "report.html").exists()


@pytest.mark.parametrize(
    "meaning",
    [
        {"cavity": 7, "myocardium": "9"},
        {"names": {7: "LV blood pool", 9: "Myocardium", 4: "Right ventricle"}},
        {"names": {7: "a", 9: "<script>b"}, "cavity": "A", "myocardium": "<script>b"},
    ],
)
def test_options_and_names_say_what_labels_mean(plain, tmp_path, meaning):
    result = run(tmp_path, labels=np.array([0, 4, 9, 7], np.uint8)[HEART.labels.array], **meaning)
    assert (result.ef_percent, result.gcs_percent) == (plain[1].ef_percent, plain[1].gcs_percent)
    assert "<script>" not in (tmp_path / "out" / "report.html").read_text()


def test_a_slab_gives_strain_but_no_volumes(tmp_path):
    result = run(
        tmp_path, HEART.sequence.array[:, :3], HEART.labels.array[:3], replace(HEART.labels.grid, size=(128, 128, 3))
    )
    assert (result.edv_ml, result.ef_percent) == (None, None)
    assert result.gcs_percent == pytest.approx(HEART.gcs_percent, abs=3)
    assert "partial_coverage" in codes(result)


def test_a_wrong_spacing_is_doubted_and_does_not_spoil_the_strain(tmp_path):
    result = run(tmp_path, spacing_mm=14)
    assert "unusual_size" in codes(result)
    assert result.gcs_percent == pytest.approx(HEART.gcs_percent, abs=3)


def test_a_slice_with_an_open_ring_is_left_out_of_the_strain(tmp_path):
    labels = HEART.labels.array.copy()
    labels[0, :55][labels[0, :55] == 2] = 0
    assert run(tmp_path, labels=labels).strain_slices == [1, 2, 3, 4, 5, 6]


def test_a_stale_calibration_gives_no_millilitres_until_the_user_gives_one(demo, tmp_path):
    stale = json.loads((demo / "echo_clip" / "results.json").read_bytes())
    assert (stale["edv_ml"], stale["gcs_percent"]) == (None, None)
    assert "uncalibrated" in {note["code"] for note in stale["notes"]}

    labels = demo / "inputs" / "echo_clip_labels.nii.gz"
    scaled = anatomotion.track(echo_clip(), tmp_path, labels=labels, reference=LABELLED_FRAME, spacing_mm=1.02)
    assert 100 < scaled.edv_ml < 180
    assert scaled.ef_percent == pytest.approx(stale["ef_percent"], abs=4)


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_an_echo_gives_the_same_figures_whichever_way_up(echo_pair, tmp_path, turns):
    def turned(count):
        frames, labels = (np.rot90(array, count, (-2, -1)) for array in echo_pair)
        return run(tmp_path / str(count), frames, labels, Grid.axis_aligned(labels.shape[::-1], (1.02, 1.02)))

    upright, result = turned(0), turned(turns)
    assert result.model == "echo" and upright.gls_percent < -10
    assert (result.ef_percent, result.gls_percent) == pytest.approx((upright.ef_percent, upright.gls_percent), abs=0.3)
