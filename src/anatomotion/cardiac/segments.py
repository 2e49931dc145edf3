"""Cutting the end-diastolic wall into segments. Masks are (slices, rows, columns)."""

from dataclasses import dataclass

import numpy as np

from anatomotion.anatomy.heart_segments import APICAL_OFFSET, LEVELS, LONG_AXIS_WALLS, NAMES, RINGS, WALLS
from anatomotion.cardiac.landmarks import Compass, around_cavity, base_is_last
from anatomotion.cardiac.shape import LongAxis, points_of
from anatomotion.cardiac.ventricle import CAVITY, WALL
from anatomotion.core.images import Array

WALL_LINE_POINTS = 12


@dataclass(frozen=True)
class WallSegment:
    aha: int | None
    name: str
    mask: Array


def short_axis_segments(parts: Array, compass: Compass, whole: bool, spacing: tuple[float, ...]) -> list[WallSegment]:
    """The 16 segments of a `whole` stack. Fewer slices are of unknown level, and give six walls."""
    slices = np.flatnonzero((parts == CAVITY).any((1, 2)))[:: -1 if base_is_last(parts) else 1]
    numbers = np.zeros(parts.shape, int)
    for rank, z in enumerate(slices):
        level = int(len(LEVELS) * (rank + 0.5) / len(slices)) if whole else 0
        degrees = compass.degrees(np.angle(around_cavity(parts[z], spacing))) - APICAL_OFFSET * (level == 2)
        numbers[z] = np.take(RINGS[level], (degrees * len(RINGS[level]) // 360).astype(int), mode="wrap") * (
            parts[z] == WALL
        )
    if not whole:
        return [WallSegment(None, wall, numbers == number) for wall, number in zip(WALLS, RINGS[0], strict=True)]
    return [WallSegment(number, NAMES[number], numbers == number) for number in sorted(NAMES)]


def long_axis_segments(
    parts: Array, axis: LongAxis, chambers: str | None, as_usual: bool | None, spacing: tuple[float, ...]
) -> list[WallSegment]:
    """Three equal lengths of each wall. Unless view and sides are known, walls are left and right with the apex up."""
    wall = parts == WALL
    points = points_of(wall[0], spacing)
    along, across = axis.coordinates(points)
    angles, segments = np.arctan2(across, along - 0.4), []
    for side, (name, on_side) in enumerate((("left", angles < 0), ("right", angles >= 0))):
        if on_side.sum() < WALL_LINE_POINTS:
            continue
        levels = np.full(len(points), -1)
        levels[on_side] = (len(LEVELS) * (1 - _share_from_apex(points[on_side], np.abs(angles[on_side])))).clip(0, 2)
        for level, level_name in enumerate(LEVELS):
            mask = wall.copy()
            mask[wall] = levels == level
            if chambers and as_usual is not None:
                number = LONG_AXIS_WALLS[chambers][side if as_usual else 1 - side][level]
                segments.append(WallSegment(number, NAMES[number], mask))
            else:
                segments.append(WallSegment(None, f"{level_name} {name} wall", mask))
    return segments


def _share_from_apex(points: Array, angles: Array) -> Array:
    groups = np.array_split(np.argsort(angles), WALL_LINE_POINTS)
    steps = np.linalg.norm(np.diff([points[group].mean(0) for group in groups], axis=0), axis=1)
    lengths = np.cumsum([steps[0] / 2, *steps, steps[-1] / 2])
    return np.interp(angles, [angles[group].mean() for group in groups], lengths[:-1] / lengths[-1])
