import csv
import json
from dataclasses import replace

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

import anatomotion
from anatomotion.core.grid import Grid
from anatomotion.evaluation.overlap import dice_by_label
from anatomotion.io.dicom_cine import read_cine_series
from anatomotion.io.itk import grid_of
from anatomotion.samples.beating_heart import beating_heart
from anatomotion.samples.echo_clip import LABELLED_FRAME, echo_clip, echo_labels
from cines import codes, resampled, track_arrays, values, written
from geometry import oblique
from known_motion import rendered

HEART = beating_heart(frames=4)
ES = 2


def run(folder, frames=HEART.sequence.array, labels=HEART.labels.array, grid=HEART.labels.grid, **options):
    return track_arrays(folder, frames, labels, grid, **options)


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
    assert result.gcs_percent == pytest.approx(HEART.gcs_percent, abs=2)
    assert result.grs_percent == pytest.approx(HEART.grs_percent, abs=6)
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

    ours, theirs = written(tmp_path, "labels", ES), resampled(labels, grid, written(tmp_path, "displacement", ES))
    assert grid_of(ours).matches(grid)
    assert np.count_nonzero(theirs != sitk.GetArrayFromImage(ours)) <= 2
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
    assert abs(result.gcs_percent) < 0.5 and abs(result.grs_percent) < 0.5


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


def test_the_other_maps_agree_with_labels_and_strain(plain):
    folder, result = plain
    at_es, grid = values(folder, "labels", ES), HEART.labels.grid
    back = resampled(at_es, grid, written(folder, "inverse_displacement", ES))
    assert min(dice_by_label(back, HEART.labels.array, (1, 2, 3)).values()) > 93
    assert (1 / values(folder, "jacobian", ES)[at_es == 3]).sum() == pytest.approx(
        (HEART.labels.array == 3).sum(), rel=0.04
    )
    stretch = 1 + values(folder, "strain/radial", ES)[at_es == 2] / 100
    assert values(folder, "green_lagrange/radial", ES)[at_es == 2] == pytest.approx(50 * (stretch**2 - 1), abs=0.01)
    assert result.folded_voxels == 0
    assert result.mass_g == pytest.approx(1.05 * (HEART.labels.array == 2).sum() * grid.voxel_ml, abs=0.1)
    assert result.layer_strain_percent["endocardial"] == pytest.approx(-32, abs=3)
    assert result.layer_strain_percent["epicardial"] == pytest.approx(-11, abs=2)


def test_the_tables_hold_the_results_numbers(plain):
    folder, result = plain
    with (folder / "out/measurements.csv").open() as file:
        rows = {(row["region"], row["direction"], row["measure"]): float(row["value"]) for row in csv.DictReader(file)}
    with (folder / "out/curves.csv").open() as file:
        curve = [float(row["global_radial_percent"]) for row in csv.DictReader(file)]
    segment = result.segments[7]
    assert rows["ventricle", "", "ef_percent"] == result.ef_percent
    assert rows["mid anteroseptal", "radial", "end_systolic_percent"] == segment.strain["radial"].end_systolic_percent
    assert curve == result.strain_curves_percent["radial"]


def test_a_heart_that_does_not_show_its_anterior_side_has_no_trusted_segment(plain):
    assert "orientation" in codes(plain[1])
    assert [segment.trusted for segment in plain[1].segments] == [False] * 16


def test_an_echo_needs_no_labels(demo, tmp_path):
    drawn = json.loads((demo / "echo_clip" / "results.json").read_bytes())
    result = anatomotion.track(echo_clip(), tmp_path, view="4ch")
    assert (result.model, result.model_labelled, result.reference_frame) == ("echo", True, result.ed_frame)
    assert result.ef_percent == pytest.approx(drawn["ef_percent"], abs=8)
    assert result.times_ms[1] == pytest.approx(33.3, abs=0.1)
    assert [segment.aha for segment in result.segments] == [3, 9, 14, 6, 12, 16]
    assert [segment["aha"] for segment in drawn["segments"]] == [None] * 6


def test_a_long_clip_is_split_into_beats_and_its_drift_taken_out(tmp_path):
    # The second beat is weaker and shorter, and the picture slowly grows.
    plane = beating_heart(frames=12).sequence.array[:, 2]
    order = [*range(12), 0, 1, 2, 3, 4, 4, 3, 9, 10, 11, 0, 1, 2]
    frames = [
        rendered(plane[frame], (1, 1), lambda p, t=t: (p - 63.5) * (1 + 0.002 * t) + 63.5)
        for t, frame in enumerate(order)
    ]
    given = {"labels": HEART.labels.array[2], "grid": Grid.axis_aligned((128, 128), (1.4, 1.4)), "frame_time_ms": 100}
    first, raw = (
        run(tmp_path / "a", frames, **given),
        run(tmp_path / "b", frames, **given, beat=1, drift_correction=False),
    )

    assert [(beat.ed_frame, beat.es_frame, beat.end_frame) for beat in first.beats] == [(0, 6, 12), (12, 16, 22)]
    figures = first.global_strain["circumferential"]
    assert {"several_beats", "drift_corrected"} <= codes(first)
    assert (figures.drift_percent, figures.curve_percent[12]) == (pytest.approx(2.4, abs=0.5), 0)
    assert figures.time_to_peak_ms == 600
    assert (raw.ed_frame, raw.es_frame, raw.drift_corrected) == (12, 16, False)
    assert raw.strain_curves_percent["circumferential"][22] == pytest.approx(2, abs=0.5)
    assert raw.gcs_percent > first.gcs_percent + 3
