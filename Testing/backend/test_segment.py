import json
import shutil

import numpy as np
import pytest
import SimpleITK as sitk
import torch
import torch.nn.functional as F
from scipy import ndimage

import anatomotion
from anatomotion.anatomy.torso import STRUCTURES
from anatomotion.core.progress import silent
from anatomotion.evaluation.overlap import dice_by_label
from anatomotion.io.itk import grid_of, resample
from anatomotion.models.alignment import voxel_centres
from anatomotion.models.segmenter import Segmenter
from anatomotion.models.store import find_model, load_model
from anatomotion.segmentation import inference, refinement
from anatomotion.segmentation.candidates import Candidates, averaged
from anatomotion.segmentation.inference import predict
from anatomotion.segmentation.upsampling import upsample
from geometry import oblique

LIVER, SPLEEN, LEFT_KIDNEY = 5, 1, 3


@pytest.fixture(scope="module")
def phantom(demo):
    return sitk.ReadImage(demo / "inputs" / "ct_phantom.nii.gz"), sitk.ReadImage(demo / "ct_phantom" / "labels.nii.gz")


@pytest.fixture
def network():
    return load_model("torso", "segmentation", Segmenter, torch.device("cpu"))[0]


def run(folder, image, name="ct.nii.gz", **options):
    sitk.WriteImage(image, folder / name)
    result = anatomotion.segment(folder / name, folder / "out", **options)
    labels = sitk.ReadImage(folder / "out" / "labels.nii.gz")
    assert grid_of(labels).matches(grid_of(image))
    return result, labels


def hu_of(image):
    return torch.from_numpy(sitk.GetArrayFromImage(image)).float()


def test_ids_and_names_are_totalsegmentators():
    spot_checks = {
        1: "spleen",
        22: "prostate",
        26: "vertebrae_S1",
        27: "vertebrae_L5",
        50: "vertebrae_C1",
        104: "rib_right_1",
    }
    assert len(STRUCTURES) == 74
    assert spot_checks.items() <= STRUCTURES.items()


def test_the_summary_describes_the_label_file(demo, phantom):
    structures = json.loads((demo / "ct_phantom" / "results.json").read_bytes())["structures"]
    labels = sitk.GetArrayFromImage(phantom[1])
    assert {structure["label"] for structure in structures.values()} == set(np.unique(labels)) - {0}
    assert structures["liver"]["volume_ml"] == pytest.approx((labels == LIVER).sum() * grid_of(phantom[1]).voxel_ml)
    assert not structures["liver"]["partial"]
    hu = sitk.GetArrayFromImage(phantom[0])
    assert structures["liver"]["mean_hu"] == pytest.approx(hu[labels == LIVER].mean(), abs=0.06)
    assert all(0 < structure["confidence"] <= 1 for structure in structures.values())


def test_axis_order_and_direction_do_not_change_the_result(phantom, tmp_path):
    _, labels = run(tmp_path, sitk.DICOMOrient(phantom[0], "IRA"), "ct.nrrd")
    assert np.array_equal(sitk.GetArrayFromImage(sitk.DICOMOrient(labels, "LPS")), sitk.GetArrayFromImage(phantom[1]))


def test_a_steeply_oblique_anisotropic_grid_gives_the_same_organs(phantom, tmp_path):
    ct, expected = phantom
    grid = oblique((250, 200, 130), (2, 2.5, 4))
    centre = np.array(ct.TransformContinuousIndexToPhysicalPoint([n / 2 for n in ct.GetSize()]))
    origin = centre - grid.index_to_mm @ grid.size / 2
    tilted = sitk.Resample(
        ct, grid.size, sitk.Transform(), sitk.sitkLinear, origin, grid.spacing_mm, grid.direction, -1000
    )
    _, labels = run(tmp_path, tilted, fast=True)
    wanted = resample(expected, grid_of(tilted), sitk.sitkNearestNeighbor)
    assert min(dice_by_label(sitk.GetArrayFromImage(labels), wanted, [LIVER, SPLEEN]).values()) > 85


def test_a_slab_marks_cut_organs_and_uncertain_numbering(phantom, tmp_path):
    middle = int(np.median(np.nonzero(sitk.GetArrayFromImage(phantom[1]) == LIVER)[0]))
    result, _ = run(tmp_path, phantom[0][:, :, middle - 12 : middle + 12])
    assert result.structures["liver"].partial
    assert "numbering_uncertain" in {note.code for note in result.notes}


def test_uncertainty_lies_on_the_grid_and_peaks_at_outlines(demo, phantom):
    image = sitk.ReadImage(demo / "ct_phantom" / "uncertainty.nii.gz")
    assert grid_of(image).matches(grid_of(phantom[0]))
    uncertainty, liver = sitk.GetArrayFromImage(image), sitk.GetArrayFromImage(phantom[1]) == LIVER
    core = ndimage.binary_erosion(liver, iterations=3)
    assert uncertainty[liver & ~ndimage.binary_erosion(liver)].mean() > 5 * uncertainty[core].mean()
    assert uncertainty.max() <= 100


def test_the_fitted_prior_and_its_deformation_lie_on_the_patient_in_any_axis_order(demo, phantom, tmp_path):
    run(tmp_path, sitk.DICOMOrient(phantom[0], "IRA"), fast=True)
    (prior, same_prior), (field, same_field) = (
        [sitk.ReadImage(folder / name) for folder in (demo / "ct_phantom", tmp_path / "out")]
        for name in ("prior.nii.gz", "deformation.nii.gz")
    )
    on_scan = resample(same_prior, grid_of(phantom[1]), sitk.sitkNearestNeighbor)
    assert min(dice_by_label(on_scan, sitk.GetArrayFromImage(phantom[1]), [LIVER, SPLEEN]).values()) > 60
    assert grid_of(prior).matches(grid_of(same_prior)) and grid_of(field).matches(grid_of(same_field))
    bend_mm = sitk.GetArrayFromImage(field)
    assert np.allclose(bend_mm, sitk.GetArrayFromImage(same_field), atol=0.01)
    assert 1 < np.abs(bend_mm).max() < 60


def test_a_removed_kidney_stays_absent(phantom, tmp_path):
    hu, labels = map(sitk.GetArrayFromImage, phantom)
    hu[ndimage.binary_dilation(labels == LEFT_KIDNEY, iterations=2) & np.isin(labels, [0, LEFT_KIDNEY])] = -95
    operated = sitk.GetImageFromArray(hu)
    operated.CopyInformation(phantom[0])
    result, _ = run(tmp_path, operated)
    assert "kidney_right" in result.structures and "kidney_left" not in result.structures
    assert LEFT_KIDNEY in sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "out" / "prior.nii.gz"))


def test_fast_stops_before_the_local_stage(phantom, tmp_path):
    part = sitk.Expand(phantom[0][24:104, 20:90, 25:55], (2, 2, 2), sitk.sitkLinear)
    (fine, fine_labels), (fast, fast_labels) = (
        run(tmp_path, part, fast=fast, overwrite=True) for fast in (False, True)
    )
    assert (fine.spacing_mm, fast.spacing_mm) == (1.5, 3.0)
    assert 85 < dice_by_label(*map(sitk.GetArrayFromImage, (fine_labels, fast_labels)), [LIVER])[LIVER] < 100


def test_an_anchor_shifts_every_level_of_a_slab(phantom, tmp_path):
    slab = phantom[0][:, :, 60:]
    plain, _ = run(tmp_path, slab, fast=True)
    anchored, _ = run(tmp_path, slab, fast=True, anchor="T7=T8", overwrite=True)
    for old, new in (
        ("vertebrae_T7", "vertebrae_T8"),
        ("vertebrae_T6", "vertebrae_T7"),
        ("rib_right_7", "rib_right_8"),
    ):
        assert anchored.structures[new].volume_ml == plain.structures[old].volume_ml


def test_a_model_without_vertebrae_refuses_an_anchor(phantom, tmp_path):
    with pytest.raises(anatomotion.InputError, match="no vertebrae"):
        run(tmp_path, phantom[0], model="head-neck", anchor="top=C1")


def test_a_model_folder_of_the_first_format_still_runs(phantom, tmp_path):
    folder = shutil.copytree(find_model("torso"), tmp_path / "model", ignore=shutil.ignore_patterns("local.*"))
    description = json.loads((folder / "model.json").read_bytes()) | {"format_version": 1}
    del description["architecture"]["local"]
    (folder / "model.json").write_text(json.dumps(description))
    _, labels = run(tmp_path, phantom[0], model=folder)
    assert np.array_equal(*map(sitk.GetArrayFromImage, (labels, phantom[1])))


def test_air_is_an_empty_result_and_says_so(tmp_path):
    air = sitk.Image(40, 40, 30, sitk.sitkInt16) - 1000
    air.SetSpacing((4, 4, 4))
    result, _ = run(tmp_path, air)
    assert (result.structures, [note.code for note in result.notes]) == ({}, ["empty_result"])


def test_the_prior_constrains_the_prediction(phantom, network):
    def liver():
        return int((predict(network, hu_of(phantom[0]), silent).candidates.labels[..., 0] == LIVER).sum())

    with_prior = liver()
    network.prior.heights[network.structures == LIVER] = 0
    assert liver() < 0.8 * with_prior


def test_the_prior_is_sampled_wherever_its_boxes_reach(network):
    torch.manual_seed(0)
    prior = network.prior
    canonical = voxel_centres((30, 20, 22), torch.tensor(14.0)) + torch.randn(30, 20, 22, 3) * 10
    in_boxes = (canonical - prior.centres_mm[:, None, None, None]) / prior.half_sizes_mm[:, None, None, None]
    heights = F.grid_sample(prior.heights, in_boxes, align_corners=False)[:, 0].movedim(0, -1)
    sampled = prior(canonical)
    prior.heights.zero_()
    assert torch.allclose(sampled - prior(canonical), heights, atol=1e-4)


def test_slabs_leave_no_seams(phantom, network, monkeypatch):
    def labels(cells):
        monkeypatch.setattr(inference, "SLAB_CELLS", cells)
        return predict(network, hu_of(phantom[0]), silent).candidates.labels[..., 0]

    whole = labels(1000)
    assert (labels(5) != whole).sum() < 0.002 * whole.count_nonzero()


def test_tiles_leave_no_seams(phantom, network, monkeypatch):
    hu = hu_of(phantom[0])[25:55, 20:90, 24:104]
    guide, fine = (
        predict(network, hu, silent).candidates,
        F.interpolate(hu[None, None], scale_factor=2.0, mode="trilinear")[0, 0],
    )

    def labels(tile):
        monkeypatch.setattr(refinement, "TILE", tile)
        return refinement.refine(network.local, guide, fine, fine.isfinite(), silent).labels[..., 0]

    whole = labels(1000)
    assert (labels(16) != whole).sum() < 0.03 * whole.count_nonzero()


def candidates_of(dense):
    candidates = Candidates.background(dense.shape[1:])
    candidates.fill(torch.ones(dense.shape[1:], dtype=torch.bool), dense.flatten(1).T, torch.arange(len(dense)))
    return candidates


def test_upsampling_equals_interpolating_every_class():
    torch.manual_seed(0)
    dense = F.interpolate(torch.randn(1, 3, 4, 4, 4) * 4, (20, 9, 8), mode="trilinear").softmax(1)
    fine = F.interpolate(dense, (70, 31, 20), mode="trilinear")[0]
    expected = (1 + fine[1:].argmax(0)) * (fine[0] < 0.5)
    labels, uncertainty = upsample(candidates_of(dense[0]), expected.shape, [])
    assert (labels != expected.numpy()).mean() < 3e-3
    assert np.abs(uncertainty - 100 * (1 - fine.gather(0, expected[None])[0].numpy())).mean() < 0.5


def test_a_bone_of_doubtful_number_is_still_a_bone():
    split = torch.tensor([0.4, 0.31, 0.29])[:, None, None, None].expand(3, 2, 2, 2)
    labels, uncertainty = upsample(candidates_of(split), (4, 4, 4), [1, 2])
    assert (labels == 1).all() and (uncertainty == 40).all()


def test_views_of_different_sizes_are_averaged():
    views = [
        torch.tensor(shares)[:, None, None, None].expand(3, n, n, n)
        for shares, n in (([0.2, 0.8, 0], 10), ([0.2, 0.2, 0.6], 9))
    ]
    mean = averaged([candidates_of(view) for view in views])
    for label, share in enumerate((0.2, 0.5, 0.3)):
        assert torch.allclose(mean.probability_of(label), torch.full((10, 10, 10), share), atol=0.005)
