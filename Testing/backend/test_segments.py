"""AHA segments lie on the same tissue however a heart is stored."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from anatomotion.cardiac.landmarks import ANTERIOR_DIRECTION, APEX_DIRECTION, short_axis_compass, shown_as_usual
from anatomotion.cardiac.segments import long_axis_segments, short_axis_segments
from anatomotion.cardiac.shape import long_axis
from anatomotion.cardiac.ventricle import CAVITY, WALL
from anatomotion.core.grid import Grid
from strain_accuracy import restored

Y, X = np.indices((120, 120)) - 59.5
# Seen from the apex with the anterior wall on top: 0 at the anterior insertion, and 60 in the middle of the septum.
DEGREES, R = (np.degrees(np.arctan2(-Y, X)) - 120) % 360, np.hypot(X, Y)
RADII = np.array([25, 25, 24, 22, 19, 14])[:, None, None]
PARTS = np.select([R < RADII, R < RADII + 8], [CAVITY, WALL])
RIGHT = (PARTS == 0) & (R < RADII + 20) & (DEGREES < 120)
IMAGES = np.select([PARTS == CAVITY, RIGHT, (PARTS == 0) & (Y < 0)], [200.0, 200.0, 5.0], 70.0)
GRID = Grid.axis_aligned((120, 120, 6), (1, 1, 12))
WAYS = st.tuples(st.integers(0, 3), st.integers(0, 1), st.integers(0, 1))


def agreement(segments, way):
    expected = np.take([2, 3, 4, 5, 6, 1], (DEGREES // 60).astype(int)) + np.array([0, 0, 6, 6, 0, 0])[:, None, None]
    expected[4:] = np.take([14, 15, 16, 13], ((DEGREES - 15) // 90).astype(int), mode="wrap")
    found = sum(segment.aha * segment.mask for segment in segments)
    return (found == restored(expected, *way))[restored(PARTS, *way) == WALL].mean()


@given(WAYS)
def test_the_lung_tells_the_anterior_wall_under_any_flip_or_turn(way):
    images, parts, right = (restored(array, *way) for array in (IMAGES, PARTS, RIGHT))
    compass = short_axis_compass(images, parts, right, GRID, True)
    assert compass.certain
    assert agreement(short_axis_segments(parts, compass, True, GRID.spacing_mm), way) > 0.95


@pytest.mark.parametrize("mirrored", [0, 1])
def test_a_scanners_header_tells_it_where_the_images_do_not(mirrored):
    z = APEX_DIRECTION / np.linalg.norm(APEX_DIRECTION)
    x = np.cross(ANTERIOR_DIRECTION, z) / np.linalg.norm(np.cross(ANTERIOR_DIRECTION, z))
    axes = np.stack([x * (-1 if mirrored else 1), np.cross(x, z), z], 1)
    parts, right = (restored(array, 0, mirrored, 0) for array in (PARTS, RIGHT))
    blank, grid = (parts == CAVITY) * 1.0, Grid(GRID.size, GRID.spacing_mm, GRID.origin_mm, tuple(axes.ravel()))
    compass = short_axis_compass(blank, parts, right, grid, True)
    assert compass.certain and not short_axis_compass(blank, parts, right, GRID, True).certain
    assert agreement(short_axis_segments(parts, compass, True, grid.spacing_mm), (0, mirrored, 0)) > 0.95


def test_a_slab_has_walls_but_no_numbers():
    compass = short_axis_compass(IMAGES[:2], PARTS[:2], RIGHT[:2], GRID, False)
    segments = short_axis_segments(PARTS[:2], compass, False, GRID.spacing_mm)
    assert [(s.aha, s.name) for s in segments[::5]] == [(None, "anteroseptal"), (None, "anterior")]


@given(WAYS)
def test_the_septum_of_a_four_chamber_view_is_beside_the_right_ventricle(way):
    inner, outer = ((np.hypot(X / r, (Y - 40) / (r + 55)) < 1) & (Y < 40) for r in (20, 28))
    parts, right, septal, height = (
        restored(array[None], *way)
        for array in (np.select([inner, outer], [CAVITY, WALL]), (X < -28) & (Y > 0), X < 0, -Y)
    )
    axis = long_axis(parts[0] == CAVITY, parts[0] == WALL, (1, 1))
    as_usual = shown_as_usual("4ch", axis, parts[0], parts[0], right[0], None, GRID)
    masks = {segment.aha: segment.mask for segment in long_axis_segments(parts, axis, "4ch", as_usual, (1, 1))}
    assert [septal[masks[n]].mean() for n in (3, 9, 14, 6, 12, 16)] == pytest.approx([1, 1, 1, 0, 0, 0], abs=0.02)
    assert height[masks[3]].mean() < height[masks[9]].mean() < height[masks[14]].mean()
    assert [mask.sum() for mask in masks.values()] == pytest.approx([(parts == WALL).sum() / 6] * 6, rel=0.12)
