"""Fields, their inverses, and tracking with no model."""

import numpy as np
import pytest
import torch
from scipy import ndimage

from anatomotion.cardiac.strain import deformation_gradient, jacobian
from anatomotion.core.grid import Grid
from anatomotion.evaluation.overlap import dice_by_label
from anatomotion.models.warping import warp
from anatomotion.registration.descent import Ends, inverse_descent
from anatomotion.registration.filters import blur
from anatomotion.registration.halfway import pulling_field, unfolded
from anatomotion.registration.smoothing import closes_loop, smooth_in_time
from cines import codes, resampled, track_arrays, values, written
from geometry import oblique


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def least_jacobian(halfway):
    return jacobian(deformation_gradient(pulling_field(halfway).movedim(1, -1).numpy(), (1, 1))).min()


def test_a_negated_field_is_the_inverse():
    halfway = blur(noise(1, 2, 64, 64), 6.0) * 25
    there, back = pulling_field(halfway), pulling_field(-halfway)
    assert there.abs().max() > 4
    assert (there + warp(back, there))[..., 12:-12, 12:-12].abs().max() < 0.05


def test_folds_are_smoothed_away_and_nothing_else_changes():
    halfway = blur(noise(2, 2, 48, 48), 3.0) * torch.tensor([45.0, 5.0])[:, None, None, None]
    safe = unfolded(halfway)
    assert least_jacobian(halfway) < 0 < min(least_jacobian(safe), least_jacobian(-safe))
    assert torch.equal(safe[1], halfway[1])


def test_a_chamber_that_leaves_the_end_slice_descends():
    before = torch.zeros(5, 1, 40, 40)
    before[:4, :, 8:32, 8:32] = 1
    now = before.clone()
    now[3] = 0
    ends = Ends(first=1, last=2, reach=1)
    descent = ends.find(before, now)
    assert descent[:, 0, 20, 20].tolist() == pytest.approx([0, 0, 0, 1, 1], abs=0.01)
    assert inverse_descent(descent)[:, 0, 20, 20].tolist() == pytest.approx([0, 0, 0, -0.5, -1], abs=0.01)
    assert torch.equal(ends.shown(before, descent), now)
    assert not ends.find(before, before).any()


def test_smoothing_in_time_removes_jitter_and_keeps_peaks_and_jumps():
    true = (3 * torch.sin(torch.pi * torch.arange(20) / 20) ** 2).reshape(20, 1, 1, 1, 1).expand(20, 1, 2, 8, 8)
    jittery = true + 0.1 * noise(*true.shape)
    smoothed = smooth_in_time(jittery, 0, True)
    assert (smoothed - true).std() < 0.8 * (jittery - true).std()
    assert torch.equal(smoothed[0], jittery[0])
    assert smoothed[10].mean() == pytest.approx(3, abs=0.03)
    jittery[10] += 4
    assert smooth_in_time(jittery, 0, True)[10].mean() == pytest.approx(7, abs=0.03)
    assert closes_loop(true) and not closes_loop(true[:11])


def tissue(shape):
    """Hounsfield-like blobs, and a ball among them."""
    image = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), 2)
    ball = np.linalg.norm(np.moveaxis(np.indices(shape), 0, -1) - np.divide(shape, 2), axis=-1) < 10
    return (image / image.std() * 150 + 400 * ndimage.gaussian_filter(ball * 1.0, 1) - 300).astype(np.float32), ball


def test_a_ct_volume_is_registered_in_three_dimensions(tmp_path):
    (image, ball), grid = tissue((40, 48, 44)), oblique((44, 48, 40), (1.5, 1.5, 2))
    places = np.indices(ball.shape, float)
    steps = np.stack([3 + np.sin(places[1] / 12), -2 + 0.1 * (places[0] - 20), 1.5 * np.cos(places[2] / 10)])
    moved = ndimage.map_coordinates(image, places + steps, mode="nearest")
    labels = (ball * 40).astype(np.uint8)
    result = track_arrays(tmp_path, [image, moved], labels, grid)

    truth = ndimage.map_coordinates(labels, places + steps, order=0)
    true_mm = np.moveaxis(steps[::-1], 0, -1) @ grid.index_to_mm.T
    assert (result.model, result.ef_percent) == ("none", None) and "no_model" in codes(result)
    assert np.linalg.norm(values(tmp_path, "displacement", 1) - true_mm, axis=-1)[truth > 0].mean() < 0.2
    assert dice_by_label(values(tmp_path, "labels", 1), truth, [40])[40] > 97
    assert np.array_equal(resampled(labels, grid, written(tmp_path, "displacement", 1)), values(tmp_path, "labels", 1))


def test_a_plane_with_no_heart_gets_motion_and_no_figures_and_an_intruder_does_not_pull(tmp_path):
    image = tissue((110, 120))[0] + 1000
    moved = np.roll(image, (5, -7), (0, 1))
    moved[30:42, 70:82] = image.max()
    result = track_arrays(tmp_path, [image, moved], None, Grid.axis_aligned((120, 110), (2, 2)))

    assert (result.ef_percent, result.labels) == (None, {}) and "empty_result" in codes(result)
    assert not (tmp_path / "out/labels").exists()
    assert np.abs(values(tmp_path, "displacement", 1)[25:-25, 25:-25] - (14, -10)).max() < 1
    score = values(tmp_path, "score", 1)
    assert score[33:39, 73:79].max() < 0.1 and score[60:90, 20:100].min() > 0.9
