"""Real hearts. The training patients used here were held out for validation."""

import zipfile

import numpy as np
import pytest
import SimpleITK as sitk

import anatomotion
from anatomotion.cardiac.shape import View
from anatomotion.evaluation.overlap import dice_by_label
from anatomotion.io.itk import grid_of
from anatomotion.training.prepare_cine import labelled_pair
from cines import codes, resampled, track_arrays, values, written
from known_motion import contraction, rigid
from scoring import voxels
from strain_accuracy import plant_akinesia, restored, strain_errors, track_pair, weakest_mid_segment


def patient(data, name):
    pair = labelled_pair(data / "cardiac" / name)
    images, labels = (np.stack([voxels(path) for path in paths]) for paths in zip(*pair, strict=True))
    return images, labels, grid_of(sitk.ReadImage(pair[0][0]))


@pytest.fixture(scope="module")
def normal(data):
    return patient(data, "acdc/train/patient078")


def true_ef(labels):
    return 100 * (1 - (labels[1] == 3).sum() / (labels[0] == 3).sum())


def test_labels_follow_the_heart_out_of_the_basal_slice(normal, tmp_path):
    images, labels, grid = normal
    result = track_arrays(tmp_path, images, labels[0], grid)
    moved = values(tmp_path, "labels", 1)
    assert np.mean(list(dice_by_label(moved, labels[1], (1, 2, 3)).values())) > 87
    assert result.ef_percent == pytest.approx(true_ef(labels), abs=5)
    assert np.abs(values(tmp_path, "displacement", 1)[..., 2]).max() > grid.spacing_mm[2] / 2
    assert np.count_nonzero(resampled(labels[0], grid, written(tmp_path, "displacement", 1)) != moved) <= 2
    assert result.folded_voxels == 0 and all(segment.trusted for segment in result.segments)


def test_a_heart_is_found_off_centre_with_its_phases_in_either_order(normal, tmp_path):
    images, labels, grid = normal
    wide = np.pad(images[::-1], [(0, 0), (0, 0), (0, 90), (70, 0)])
    result = track_arrays(tmp_path, wide, None, grid.axis_aligned(wide.shape[:0:-1], grid.spacing_mm))
    assert (result.model, result.ed_frame, result.es_frame) == ("mri", 1, 0)
    assert min(dice_by_label(values(tmp_path, "labels", 1)[:, :-90, 70:], labels[0], (1, 2, 3)).values()) > 85
    assert result.ef_percent == pytest.approx(true_ef(labels), abs=6)


def test_known_motion_gives_its_strain(normal):
    image, labels, spacing = normal[0][0, 3:5], normal[1][0, 3:5], normal[2].spacing_mm
    squeezed = [contraction(plane == 3, spacing[:2], 0.75, 7) for plane in labels]
    for motions, radial in ((squeezed, 4), ([rigid(image.shape[1:], spacing[:2], 6, (3, -4))] * 2, 1)):
        errors = strain_errors(image, labels, spacing, 3, View.SHORT_AXIS, motions, np.random.default_rng(0))
        assert errors["circumferential"] < 0.6 and errors["radial"] < radial


@pytest.mark.parametrize("way", [(0, 0, 0), (1, 1, 0), (2, 1, 1)])
def test_an_akinetic_wall_is_found_in_its_segment(normal, way):
    labels, spacing = normal[1][0], normal[2].spacing_mm
    pair = plant_akinesia(normal[0][0], labels, spacing, 3, np.random.default_rng(0))
    assert weakest_mid_segment(track_pair(restored(pair, *way), restored(labels, *way), spacing)) == 11


def test_walls_that_drop_out_of_an_echo_are_not_trusted(data, tmp_path):
    images, labels, grid = patient(data, "camus/train/patient0050")
    images, labels = images[..., ::-1].copy(), labels[..., ::-1]
    clear = track_arrays(tmp_path / "clear", images, labels[0], grid, view="4ch")
    assert [(s.aha, s.trusted) for s in clear.segments] == [(n, True) for n in (6, 12, 16, 3, 9, 14)]

    images[1, :, int(np.argwhere(labels[0] == 1)[:, 1].mean()) :] = 0
    shadowed = track_arrays(tmp_path / "shadowed", images, labels[0], grid, view="4ch")
    assert [s.trusted for s in shadowed.segments[3:]] == [False] * 3
    assert shadowed.gls_percent is None and "poor_tracking" in codes(shadowed)


def test_a_dicom_study_combines_its_short_and_long_axis(data, tmp_path):
    with zipfile.ZipFile(data / "cardiac/bivme/patient1.zip") as archive:
        archive.extractall(tmp_path / "study")
    study = anatomotion.track(tmp_path / "study", tmp_path / "out")
    stack, plane = study.views.values()
    assert (stack.view, plane.chambers) == ("short_axis", "4ch")
    assert (study.ef_percent, study.gcs_percent, study.gls_percent) == (
        stack.ef_percent,
        stack.gcs_percent,
        plane.gls_percent,
    )
    # Two views of one heart, tracked apart. The stack's slices are 18 mm apart, so its volumes are rough.
    assert plane.ef_percent == pytest.approx(stack.ef_percent, abs=12)
    assert abs(plane.es_frame - stack.es_frame) <= 2
    curve = np.array(stack.strain_curves_percent["circumferential"])
    assert np.abs(np.diff(np.r_[curve, curve[:2]], 2)).max() < 0.15 * np.ptp(curve)
