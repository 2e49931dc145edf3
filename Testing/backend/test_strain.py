"""The strain and volume code against exact fields and shapes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from anatomotion.cardiac.shape import View, view_of
from anatomotion.cardiac.strain import (
    deformation_gradient,
    engineering_strain,
    green_lagrange_percent,
    jacobian,
    wall_directions,
    wall_gradient,
)
from anatomotion.cardiac.ventricle import CAVITY, WALL
from anatomotion.cardiac.volumes import covers_ventricle, single_plane_volume
from anatomotion.cardiac.wall_strain import strain_slices

SPACING = (0.2, 0.3)
ROWS, COLUMNS = np.indices((1, 700, 500))[1:]
X, Y = (COLUMNS - 249.5) * SPACING[0], (ROWS - 349.5) * SPACING[1]
R = np.hypot(X, Y)
POINTS = np.stack([X, Y], -1)


def strains(moved, cavity, view, wall=(R >= 25) & (R < 33)):
    gradient = deformation_gradient(moved - POINTS, SPACING)
    return {
        name: 100 * engineering_strain(gradient, along)
        for name, along in wall_directions(cavity, wall, view, SPACING).items()
    }


def half_ellipse(radius, length):
    return (np.hypot(X / radius, Y / length) < 1) & (Y < 0)


@given(st.floats(-180, 180))
def test_rigid_motion_has_no_strain(degrees):
    c, s = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    for strain in strains(POINTS @ np.array([[c, s], [-s, c]]) + (3, -7), R < 25, View.SHORT_AXIS).values():
        assert np.abs(strain).max() < 1e-3


def test_uniform_scaling_is_the_same_in_all_directions():
    for strain in strains(POINTS * 0.8, R < 25, View.SHORT_AXIS).values():
        assert np.abs(strain + 20).max() < 1e-3


def test_shear_stretches_only_across_it():
    gradient = deformation_gradient(np.stack([0.3 * Y, 0 * Y], -1), SPACING)
    assert np.allclose(engineering_strain(gradient, np.array([1, 0])), 0)
    assert np.allclose(engineering_strain(gradient, np.array([0, 1])), np.sqrt(1 + 0.3**2) - 1)


def test_an_incompressible_cylinder_gives_the_closed_form_values():
    radius = np.sqrt(np.maximum(17**2 + (R**2 - 25**2) / 0.85, 1))
    strain = strains(POINTS * (radius / R)[..., None], R < 25, View.SHORT_AXIS)
    for at, circumferential, radial in ((25, -32.00, 73.01), (29, -19.64, 46.40), (33, -12.44, 34.36)):
        ring = np.abs(R - at) < 0.1
        assert strain["circumferential"][ring].mean() == pytest.approx(circumferential, abs=0.05)
        assert strain["radial"][ring].mean() == pytest.approx(radial, abs=0.1)
    wall = (R >= 25) & (R < 33)
    assert strain["circumferential"][wall].mean() == pytest.approx(-20.04, abs=0.03)
    assert strain["radial"][wall].mean() == pytest.approx(47.84, abs=0.05)


def test_longitudinal_strain_follows_the_wall_of_a_half_ellipsoid():
    cavity = half_ellipse(25, 80)
    strain = strains(POINTS * (0.7, 0.85), cavity, View.LONG_AXIS, half_ellipse(33, 88) & ~cavity)
    angles = np.linspace(0.002, np.pi - 0.002, 2000)
    x, y = 25 * np.cos(angles), -80 * np.sin(angles)
    endocardium = strain["longitudinal"][
        0, np.rint(y / SPACING[1] + 349.5).astype(int), np.rint(x / SPACING[0] + 249.5).astype(int)
    ]
    lengths = np.hypot(np.gradient(x), np.gradient(y))
    assert set(strain) == {"radial", "longitudinal"}
    assert np.average(endocardium, weights=lengths) == pytest.approx(-17.09, abs=0.3)


@pytest.mark.parametrize("with_wall", [True, False])
def test_discs_give_a_half_ellipsoids_volume_and_ejection_fraction(with_wall):
    def volume(across, along):
        cavity = half_ellipse(25 * across, 80 * along)[0]
        return single_plane_volume(cavity, half_ellipse(33, 88)[0] & ~cavity & with_wall, SPACING)

    assert volume(1, 1) / 1000 == pytest.approx(104.75, rel=0.005)
    assert 100 * (1 - volume(0.7, 0.85) / volume(1, 1)) == pytest.approx(58.35, abs=0.3)


def test_the_view_is_told_from_the_shapes():
    disc, ring, long = R < 25, (R >= 25) & (R < 33), half_ellipse(25, 80)
    oval = np.hypot(X / 20, Y / 45) < 1
    assert view_of(disc, ring, SPACING) is View.SHORT_AXIS
    assert view_of(long, half_ellipse(33, 88) & ~long, SPACING) is View.LONG_AXIS
    assert view_of(ring, disc, SPACING) is None
    assert view_of(disc, ring & (X < 15), SPACING) is None
    assert view_of(oval, (np.hypot(X / 28, Y / 53) < 1) & ~oval, SPACING) is None


@pytest.mark.parametrize(
    ("labelled", "width_mm", "step_mm", "whole"),
    [
        ("0111111", 60, 10, True),
        ("0111110", 35, 10, False),
        ("1110111", 50, 10, False),
        ("1111111", 50, 7, False),
        ("1111111", 35, 7, True),
    ],
)
def test_only_an_unbroken_stack_of_a_ventricles_length_gives_volumes(labelled, width_mm, step_mm, whole):
    cavity = np.array([digit == "1" for digit in labelled])[:, None, None] & (width_mm / 2 > R)
    assert covers_ventricle(cavity, (*SPACING, step_mm)) is whole


def test_a_slice_that_the_wall_leaves_gives_no_strain():
    def parts(inner, outer):
        return np.select([inner > R, outer > R], [CAVITY, WALL])[0]

    notes, at_es = [], np.stack([parts(8, 13), parts(17, 29), parts(17, 28)])
    assert strain_slices(np.stack([parts(25, 33)] * 3), at_es, View.SHORT_AXIS, notes) == [1, 2]
    assert [note.code for note in notes] == ["left_the_slice"]


def test_the_jacobian_and_green_lagrange_strain_of_known_maps():
    assert np.allclose(jacobian(deformation_gradient(POINTS * (-0.2, 0.5), SPACING)), 1.2)
    matrices = np.random.default_rng(0).normal(size=(5, 3, 3))
    assert np.allclose(jacobian(matrices), np.linalg.det(matrices))
    assert green_lagrange_percent(np.array([-20.0, 40.0])) == pytest.approx([-18, 48])


def test_the_bloods_motion_does_not_leak_into_the_walls_strain():
    wall = (X > 0) & (X < 1)
    creased = np.stack([np.where(X < 0, -0.3 * X, np.minimum(0.5 * X, 0.5)), 0 * X], -1)
    assert np.allclose(wall_gradient(creased, SPACING, wall, wall), [[1.5, 0], [0, 1]])


def test_a_volumes_directions_follow_its_long_axis():
    z, y, x = (np.indices((60, 40, 40)) - np.reshape((5, 19.5, 19.5), (3, 1, 1, 1))) * 2.0
    cavity, outer = ((np.sqrt((x**2 + y**2) / r**2 + z**2 / (r + 70) ** 2) < 1) & (z > 0) for r in (22, 32))
    wall, spacing = outer & ~cavity, (2.0, 2.0, 2.0)
    gradient = deformation_gradient(np.stack([-0.2 * x, -0.2 * y, -0.1 * z], -1), spacing)
    near_base = wall & (z > 6) & (z < 20)
    strain = {
        n: engineering_strain(gradient, d)[near_base].mean()
        for n, d in wall_directions(cavity, wall, View.VOLUME, spacing).items()
    }
    assert view_of(cavity, wall, spacing, volumetric=True) is View.VOLUME
    assert strain == pytest.approx({"radial": -0.2, "circumferential": -0.2, "longitudinal": -0.1}, abs=0.005)
