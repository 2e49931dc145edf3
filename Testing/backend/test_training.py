import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import anatomotion
from anatomotion.cardiac.shape import View, view_of
from anatomotion.io.ct import read_ct
from anatomotion.io.results import write_image
from anatomotion.models.store import load_model, read_weights, save_model
from anatomotion.models.tracker import Tracker
from anatomotion.models.warping import integrate, warp
from anatomotion.samples.beating_heart import beating_heart
from anatomotion.training import recipes
from anatomotion.training.adaptive_scoring import AdaptiveScoring
from anatomotion.training.cache import read_cache
from anatomotion.training.cine_batches import random_batch, slice_pairs
from anatomotion.training.long_axis_views import long_axis_pair
from anatomotion.training.overlap_losses import centroid_loss, partial_label_loss
from anatomotion.training.registration_task import RegistrationTask
from anatomotion.training.wall_smoothness import uneven_stretch

CPU = torch.device("cpu")
SMALL_MRI = replace(recipes.RECIPES["mri"], widths=(4, 8, 8, 8), spacing_mm=3.0, crop=32, validate_every_nth_patient=2)
SMALL_TORSO = replace(
    recipes.RECIPES["torso"],
    widths=(4, 8, 16, 16),
    spacing_mm=9.0,
    patch=32,
    decoded_patch=32,
    prior_cells=8,
    lattice=(3, 3, 5),
    lattice_spacing_mm=200.0,
    validation_cases=("second",),
)


@pytest.fixture(autouse=True)
def small_recipes(monkeypatch):
    monkeypatch.setitem(recipes.RECIPES, "mri", SMALL_MRI)
    monkeypatch.setitem(recipes.RECIPES, "torso", SMALL_TORSO)
    local = recipes.LocalRecipe(SMALL_TORSO, steps=60, widths=(8, 8), patch=16, learning_rate=1e-2)
    monkeypatch.setitem(recipes.RECIPES, "torso-local", local)
    spine = recipes.SpineRecipe(
        widths=(8, 16, 16), patch=(24, 24, 16), learning_rate=5e-3, validation_cases=("second",)
    )
    monkeypatch.setitem(recipes.RECIPES, "spine", spine)


@pytest.fixture
def patients(tmp_path):
    heart = beating_heart(frames=2)
    for patient in ("a", "b"):
        for name, frame, labels in zip(
            ("ED", "ES"), heart.sequence.array, (heart.labels, heart.es_labels), strict=True
        ):
            write_image(tmp_path / "data" / patient / f"{name}.nii.gz", frame, labels.grid)
            write_image(tmp_path / "data" / patient / f"{name}_gt.nii.gz", labels.array, labels.grid)
    return tmp_path / "data"


def train_mri(data, model, steps, **options):
    return anatomotion.train("registration", data, model, recipe="mri", steps=steps, device="cpu", **options)


def log_of(model, key):
    rows = map(json.loads, (model / "training" / "log.jsonl").read_text().splitlines())
    return [row[key] for row in rows if key in row]


def test_the_best_score_is_the_closed_form():
    scoring, residual = AdaptiveScoring(trust=0.02, smoothness=0), torch.tensor([0.003, 0.04]).expand(1, 1, 2, 2)
    score = torch.tensor([0.925, 0.0]).repeat(1, 1, 2, 1).requires_grad_()
    scoring.score_loss(residual, score, torch.ones(())).backward()
    assert score.grad.abs().max() < 1e-8


@pytest.mark.parametrize(("residual", "settles_at"), [(0.012, 0.588), (0.0052, 0.918), (0.5, 0)])
def test_momentum_rises_as_the_residual_falls_and_is_never_negative(residual, settles_at):
    scoring, one = AdaptiveScoring(0.02, 1.5), torch.ones(1, 1, 2, 2)
    for _ in range(900):
        scoring.displacement_loss(one * residual, one, one)
    assert float(scoring.momentum) == pytest.approx(settles_at, abs=0.002)


def test_the_networks_warm_up_alone_then_alternate_and_never_train_each_other(patients, tmp_path):
    train_mri(patients, tmp_path / "model", 1)
    task = RegistrationTask(read_cache(tmp_path / "model/training/cache.npz"), SMALL_MRI, CPU)
    for fraction, turns in ((0, ["displacement"]), (0.07, ["score"]), (0.5, ["displacement", "score"])):
        taken = []
        for name, loss in task.train().losses(fraction):
            task.zero_grad()
            loss.backward()
            assert {key.split(".")[0] for key, p in task.network.named_parameters() if p.grad is not None} == {name}
            taken.append(name)
        assert taken == turns


def test_a_known_field_really_moves_the_source_onto_the_target(patients, tmp_path):
    train_mri(patients, tmp_path / "model", 1)
    torch.manual_seed(0)
    pairs = slice_pairs(list(read_cache(tmp_path / "model/training/cache.npz").values()), CPU)
    batch = random_batch(pairs, [], replace(SMALL_MRI, known_motion_pairs=8, crop=48))
    sources, targets = batch.labels.chunk(2)
    assert (warp(sources, batch.known_fields) - targets).abs().mean() < 0.3 * (sources - targets).abs().mean()


def test_the_negated_velocity_gives_the_inverse():
    torch.manual_seed(0)
    velocity = torch.nn.functional.interpolate(torch.randn(1, 2, 4, 4) * 2, (64, 64), mode="bicubic")
    forward, backward = integrate(velocity), integrate(-velocity)
    assert (forward + warp(backward, forward))[..., 8:-8, 8:-8].abs().max() < 0.1 < (forward + backward).abs().max()


def test_sliding_along_the_wall_is_penalised_and_even_contraction_is_not():
    y, x = torch.meshgrid(*[torch.arange(48.0) - 23.5] * 2, indexing="ij")
    radius = torch.hypot(x, y)
    cavity, wall = ((mask.float()[None, None]) for mask in (radius < 9, (radius >= 9) & (radius < 13)))
    contraction = torch.stack([x, y]) * ((radius**2 - 40).clamp_min(1).sqrt() / radius - 1)
    sliding = torch.stack([-y, x]) * 0.08 * torch.sin(4 * torch.atan2(y, x))
    assert uneven_stretch(contraction[None], cavity, wall) < 0.1 * uneven_stretch(sliding[None], cavity, wall)


def test_a_tracker_learns_and_its_folder_runs(patients, tmp_path):
    assert train_mri(patients, tmp_path / "model", 150)
    dice = log_of(tmp_path / "model", "validation_dice")
    assert dice[-1] > max(dice[0] + 0.05, 0.8)
    case = patients / "b"
    result = anatomotion.track(
        [case / "ED.nii.gz", case / "ES.nii.gz"],
        tmp_path / "out",
        labels=case / "ED_gt.nii.gz",
        model=tmp_path / "model",
    )
    assert result.model == "model" and result.ef_percent > 30
    with pytest.raises(anatomotion.InputError, match="has no outliner"):
        anatomotion.track([case / "ED.nii.gz", case / "ES.nii.gz"], tmp_path / "unaided", model=tmp_path / "model")


def test_the_label_free_recipe_ignores_the_labels(patients, tmp_path):
    train_mri(patients, tmp_path / "model", 1)
    recipe = replace(recipes.RECIPES["mri-label-free"], widths=SMALL_MRI.widths, crop=SMALL_MRI.crop)
    cache, losses = read_cache(tmp_path / "model/training/cache.npz"), []
    for cases in (cache, {name: case | {"labels": np.sign(case["labels"])} for name, case in cache.items()}):
        torch.manual_seed(0)
        losses.append({name: loss.item() for name, loss in RegistrationTask(cases, recipe, CPU).losses(0.5)})
    assert losses[0] == losses[1] and losses[0].keys() == {"displacement", "score"}


def test_an_outliner_is_added_to_a_tracker_and_learns(patients, tmp_path, monkeypatch):
    recipe = recipes.OutlineRecipe(
        SMALL_MRI, steps=50, widths=(8, 8, 8), batch_size=6, learning_rate=5e-3, open_valve_share=0.1
    )
    monkeypatch.setitem(recipes.RECIPES, "mri-outliner", recipe)
    train_mri(patients, tmp_path / "tracker", 1)
    options = {"recipe": "mri-outliner", "start_from": tmp_path / "tracker", "device": "cpu"}
    with pytest.raises(anatomotion.InputError, match="ResNet-18"):
        anatomotion.train(
            "registration", patients, tmp_path / "model", encoder=tmp_path / "tracker/weights.safetensors", **options
        )
    assert anatomotion.train("registration", patients, tmp_path / "model", **options)
    assert log_of(tmp_path / "model", "validation_ed_dice")[-1] > 0.6
    assert (tmp_path / "model/weights.safetensors").read_bytes() == (
        tmp_path / "tracker/weights.safetensors"
    ).read_bytes()
    assert load_model(tmp_path / "model", "registration", Tracker, CPU)[0].outliner is not None


def test_a_plane_bent_from_a_slice_is_a_long_axis_view_that_shortens():
    heart = beating_heart(frames=2)
    labels = torch.tensor(np.stack([heart.labels.array[1], heart.es_labels.array[1]]))
    torch.manual_seed(0)
    planes, outlines = (
        tensor.numpy() for tensor in long_axis_pair(torch.tensor(heart.sequence.array[:, 1]) / 300, labels)
    )
    lengths = (outlines == 3).any(2).sum(1)
    assert [view_of(plane[None] == 3, plane[None] == 2, (1, 1)) for plane in outlines] == [View.LONG_AXIS] * 2
    assert 0.7 < lengths[1] / lengths[0] < 0.95
    assert np.median(planes[outlines == 3]) > 2.5 * np.median(planes[outlines == 2])


def test_a_resumed_run_equals_an_unbroken_one_and_needs_only_the_cache(patients, tmp_path):
    train_mri(patients, tmp_path / "unbroken", 12)
    assert not train_mri(patients, tmp_path / "resumed", 12, minutes=0)
    patients.rename(tmp_path / "gone")
    with pytest.raises(anatomotion.InputError, match="12 steps"):
        train_mri(patients, tmp_path / "resumed", 13)
    while not train_mri(patients, tmp_path / "resumed", 12, minutes=0):
        pass
    unbroken, resumed = (
        load_file(tmp_path / name / "training/checkpoint.safetensors") for name in ("unbroken", "resumed")
    )
    assert all(torch.equal(value, resumed[key]) for key, value in unbroken.items())
    with pytest.raises(anatomotion.InputError, match="finished model"):
        train_mri(patients, tmp_path / "resumed", 12)


def test_a_class_that_nobody_looked_for_is_not_an_error():
    logits, labels = torch.tensor([[0.0, 0, 20], [0, 20, 0]]), torch.tensor([0, 1])
    assert partial_label_loss(logits, labels, torch.tensor([True, True, False])) < 1e-3
    assert partial_label_loss(logits, labels, torch.tensor([True, True, True])) > 5


def test_the_centroid_loss_pulls_a_prior_that_does_not_overlap_and_skips_what_is_cut():
    prior, truth, seen = (
        torch.zeros(20, 20, 20, 2),
        torch.zeros(20, 20, 20, 2, dtype=torch.bool),
        torch.ones(20, 20, 20, dtype=torch.bool),
    )
    prior[4:6, 4:6, 4:6] = 1
    truth[14:16, 4:6, 4:6, 0] = truth[18:, 4:6, 4:6, 1] = True
    loss = centroid_loss(prior.requires_grad_(), truth, seen)
    assert loss.item() == pytest.approx(1.0)
    loss.backward()
    assert prior.grad[6, 4, 4, 0] < 0 < prior.grad[3, 4, 4, 0] and not prior.grad[..., 1].any()


@pytest.fixture
def scans(demo, tmp_path):
    """Two scans, a full label map, a map of the liver alone, and two cases that must be left out."""
    ct, labels = (read_ct(demo / path) for path in ("inputs/ct_phantom.nii.gz", "ct_phantom/labels.nii.gz"))
    rows = {"first": "1-117,CC BY 4.0", "second": "1-117,MIT", "map": "1-117,MIT", "liver": "5,MIT"}
    rows |= {"verse_012": "1-117,MIT", "restricted": "1-117,CC BY-NC 4.0"}
    for name in rows:
        array = labels.array * (labels.array == 5) if name == "liver" else labels.array
        write_image(tmp_path / "torso" / f"{name}_labels.nii.gz", array, labels.grid)
        if name not in ("map", "liver"):
            write_image(tmp_path / "torso" / f"{name}_ct.nii.gz", ct.array, ct.grid)
    table = "case,annotated_ids,licence\n" + "".join(f"{name},{row}\n" for name, row in rows.items())
    (tmp_path / "torso" / "cases.csv").write_text(table)
    return tmp_path


def test_the_bone_finder_learns(scans):
    assert anatomotion.train("numbering", scans, scans / "model", steps=150, device="cpu")
    misses = log_of(scans / "model", "validation_miss_mm")
    assert misses[-1] < 0.85 * misses[0]


def test_both_stages_learn_from_scratch_without_test_or_non_commercial_cases(demo, scans, tmp_path):
    assert anatomotion.train("segmentation", tmp_path, tmp_path / "model", steps=60, device="cpu")

    cache = read_cache(tmp_path / "model/training/cache.npz")
    assert set(cache) == {"first", "second", "map", "liver", "(prior)"}
    assert {1, 5, 32} <= set(np.unique(cache["liver"]["labels"])), "the liver is set among the full map's structures"
    losses = log_of(tmp_path / "model", "segmentation_loss")
    assert losses[-1] < 0.85 * losses[0]
    weights = read_weights(tmp_path / "model" / "weights.safetensors")
    assert weights["guidance.weight"].any()
    assert np.abs(weights["prior.heights"].numpy() - cache["(prior)"]["heights"]).max() > 0.02

    with pytest.raises(anatomotion.InputError, match="--start-from"):
        anatomotion.train("segmentation", scans, scans / "fine", recipe="torso-local")
    assert anatomotion.train("segmentation", scans, scans / "fine", recipe="torso-local", start_from=scans / "model")
    dice, guide_dice = (log_of(scans / "fine", key)[-1] for key in ("validation_dice", "validation_guide_dice"))
    assert dice > guide_dice
    result = anatomotion.segment(demo / "inputs/ct_phantom.nii.gz", scans / "out", model=scans / "fine")
    assert (result.model, result.spacing_mm) == ("fine", 4.5)


def test_large_tensors_are_stored_compactly_and_come_back_close(tmp_path):
    layer = torch.nn.Linear(500, 500)
    save_model(tmp_path, SMALL_MRI.description("x"), layer, "")
    assert (tmp_path / "weights.safetensors").stat().st_size < 260_000
    error = read_weights(tmp_path / "weights.safetensors")["weight"] - layer.weight
    assert error.abs().max() < 0.004 * layer.weight.abs().max()
