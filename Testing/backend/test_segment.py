import json

import numpy as np
import pytest
import SimpleITK as sitk
import torch
import torch.nn.functional as F

import anatomotion
from anatomotion.anatomy.torso import STRUCTURES
from anatomotion.core.progress import silent
from anatomotion.evaluation.overlap import dice_by_label
from anatomotion.io.itk import grid_of, resample
from anatomotion.models.alignment import voxel_centres
from anatomotion.models.segmenter import Segmenter
from anatomotion.models.store import load_model
from anatomotion.segmentation import inference
from anatomotion.segmentation.inference import Candidates, predict
from anatomotion.segmentation.islands import remove_islands
from anatomotion.segmentation.structures import Structure, doubts
from anatomotion.segmentation.upsampling import upsample
from geometry import oblique

LIVER, SPLEEN, COLON = 5, 1, 20


@pytest.fixture(scope="module")
def phantom(demo):
    return sitk.ReadImage(demo / "inputs" / "ct_phantom.nii.gz"), sitk.ReadImage(demo / "ct_phantom" / "labels.nii.gz")


@pytest.fixture
def network():
    return load_model("torso", "segmentation", Segmenter, torch.device("cpu"))[0]


def run(folder, image, name="ct.nii.gz"):
    sitk.WriteImage(image, folder / name)
    result = anatomotion.segment(folder / name, folder / "out")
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
    _, labels = run(tmp_path, tilted)
    wanted = resample(expected, grid_of(tilted), sitk.sitkNearestNeighbor)
    assert min(dice_by_label(sitk.GetArrayFromImage(labels), wanted, [LIVER, SPLEEN]).values()) > 85


def test_a_slab_marks_cut_organs_and_uncertain_numbering(phantom, tmp_path):
    middle = int(np.median(np.nonzero(sitk.GetArrayFromImage(phantom[1]) == LIVER)[0]))
    result, _ = run(tmp_path, phantom[0][:, :, middle - 12 : middle + 12])
    assert result.structures["liver"].partial
    assert "numbering_uncertain" in {note.code for note in result.notes}


@pytest.mark.parametrize(("l3_ml", "codes"), [(58, []), (115, ["numbering_uncertain"])])
def test_two_vertebrae_under_one_name_make_the_numbering_uncertain(l3_ml, codes):
    volumes = {"sacrum": 200, "vertebrae_L5": 65, "vertebrae_L4": 62, "vertebrae_L3": l3_ml}
    assert [note.code for note in doubts({name: Structure(1, ml, 0.9, False) for name, ml in volumes.items()})] == codes


def test_air_is_an_empty_result_and_says_so(tmp_path):
    air = sitk.Image(40, 40, 30, sitk.sitkInt16) - 1000
    air.SetSpacing((4, 4, 4))
    result, _ = run(tmp_path, air)
    assert (result.structures, [note.code for note in result.notes]) == ({}, ["empty_result"])


def test_the_prior_constrains_the_prediction(phantom, network):
    def liver():
        return int((predict(network, hu_of(phantom[0]), silent).labels[..., 0] == LIVER).sum())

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
        return predict(network, hu_of(phantom[0]), silent).labels[..., 0]

    whole = labels(1000)
    assert (labels(5) != whole).sum() < 0.002 * whole.count_nonzero()


def test_upsampling_equals_interpolating_every_class():
    torch.manual_seed(0)
    dense = F.interpolate(torch.randn(1, 3, 4, 4, 4) * 4, (20, 9, 8), mode="trilinear").softmax(1)
    probabilities, labels = dense[0].movedim(0, -1).topk(3)
    expected = F.interpolate(dense, (70, 31, 20), mode="trilinear")[0].argmax(0).numpy()
    assert (upsample(Candidates(labels.byte(), probabilities), expected.shape) != expected).mean() < 1e-3


def test_a_stray_piece_goes_but_loops_of_bowel_stay():
    labels = torch.zeros(40, 40, 40, 3, dtype=torch.uint8)
    for label, x in ((SPLEEN, 5), (COLON, 25)):
        labels[5:15, 5:15, x : x + 10, 0] = labels[30:33, 30:33, x : x + 3, 0] = label
    remove_islands(Candidates(labels, torch.zeros(labels.shape)), STRUCTURES)
    assert [int((labels == label).sum()) for label in (SPLEEN, COLON)] == [1000, 1027]
