from itertools import product

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from anatomotion.models.alignment import Aligner
from anatomotion.models.spline import ThinPlateSpline

CUBE = torch.tensor([*product((-1.0, 1.0), repeat=3), (0, 0, 0)], dtype=torch.float64)
CENTRE_MOVED = torch.zeros_like(CUBE)
CENTRE_MOVED[-1, 0] = 0.1
seeds = st.integers(0, 2**31)


def random(seed, *shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def test_matches_the_closed_form_for_a_cube_with_its_centre_moved():
    spline = ThinPlateSpline(CUBE)
    coefficients = spline.solution @ (CUBE + CENTRE_MOVED)[:, 0]
    assert coefficients.tolist() == pytest.approx([-0.002292] * 8 + [0.018337, 0.160436, 1, 0, 0], abs=1e-6)
    moved = spline(torch.tensor([[0.5, 0, 0], [0.5, 0.5, 0.5]], dtype=torch.float64), CENTRE_MOVED)
    assert moved.flatten().tolist() == pytest.approx([0.580971, 0, 0, 0.557407, 0.5, 0.5], abs=1e-6)


def test_millimetres_give_the_same_map_scaled():
    moved = ThinPlateSpline(CUBE * 200)(torch.tensor([[100.0, 0, 0]]), CENTRE_MOVED * 200)
    assert moved[0].tolist() == pytest.approx([116.1942, 0, 0], abs=1e-3)


@given(seeds)
def test_control_points_land_on_their_sources(seed):
    targets, offsets = random(seed, 40, 3) * 150, random(seed + 1, 40, 3) * 20
    spline = ThinPlateSpline(targets)
    assert torch.allclose(spline(targets, offsets), targets + offsets, atol=1e-5)
    assert torch.trace(offsets.T @ spline.bending @ offsets) > 0


@given(seeds)
def test_affine_sources_give_that_map_everywhere_with_no_bending(seed):
    spline, matrix, shift, points = (
        ThinPlateSpline(CUBE),
        random(seed, 3, 3),
        random(seed + 1, 3),
        random(seed + 2, 9, 3),
    )
    offsets = CUBE @ matrix + shift - CUBE
    assert torch.allclose(spline(points, offsets), points @ matrix + shift)
    assert torch.allclose(points + spline.basis(points) @ offsets, points @ matrix + shift)
    assert (spline.bending @ offsets).abs().max() < 1e-9


def test_the_fit_recovers_a_bent_body():
    aligner, points = Aligner([5, 5, 7], 75.0), (random(0, 3000, 3) * torch.tensor([70, 60, 110])).float()
    targets = points * torch.tensor([1.1, 0.9, 1.05]) + torch.tensor([10.0, -20, 30])
    targets[:, 1] += 12 * torch.sin(points[:, 2] / 70)
    precision = torch.full_like(points, 0.1)

    def miss(alignment):
        return (aligner(points, alignment) - targets).norm(dim=1).median()

    assert miss(aligner.fit(points, targets, precision)) < 0.5
    assert miss(aligner.fit_affine(points, targets, precision)) > 3


def test_the_fit_never_mirrors():
    points = (random(0, 500, 3) * 80).float()
    alignment = Aligner([3, 3, 3], 75.0).fit(points, points * torch.tensor([-1, 1, 1]), torch.ones_like(points))
    assert torch.det(alignment.linear) > 0
