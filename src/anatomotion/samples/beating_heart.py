"""A generated short-axis cine whose strain is known: stacked incompressible cylinders with textured walls."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from anatomotion.core.grid import Grid
from anatomotion.core.images import Array, LabelMap, Sequence

CAVITY_RADII_MM = (25.0, 25.0, 24.0, 23.0, 21.0, 18.0, 15.0)
WALL_MM = 8.0
# At end-systole.
CAVITY_SCALE, AXIAL_STRETCH = 0.68, 0.85
PIXELS, PIXEL_MM, SLICE_MM = 128, 1.4, 10.0
RIGHT_VENTRICLE, MYOCARDIUM, LEFT_VENTRICLE = 1, 2, 3
BRIGHTNESS = np.array([95.0, 205.0, 55.0, 220.0])


@dataclass(frozen=True)
class BeatingHeart:
    """`labels` belongs to frame 0, which is end-diastole. The figures are exact, for end-systole."""

    sequence: Sequence
    labels: LabelMap
    es_labels: LabelMap
    ef_percent: float
    gcs_percent: float
    grs_percent: float


def beating_heart(frames: int = 12) -> BeatingHeart:
    random = np.random.default_rng(0)
    y, x = (np.indices((PIXELS, PIXELS)) - (PIXELS - 1) / 2) * PIXEL_MM
    images = np.zeros((frames, len(CAVITY_RADII_MM), PIXELS, PIXELS), np.float32)
    labels = np.stack([_anatomy(x, y, radius) for radius in CAVITY_RADII_MM])
    for z, radius in enumerate(CAVITY_RADII_MM):
        texture = 1 + 0.9 * ndimage.gaussian_filter(random.normal(size=x.shape), 2.0) * np.where(labels[z], 0.4, 2.0)
        for frame in range(frames):
            scale = _origin_scale(np.hypot(x, y), radius, np.sin(np.pi * frame / frames) ** 2)
            moved = ndimage.map_coordinates(
                texture, np.stack([y, x]) * scale / PIXEL_MM + (PIXELS - 1) / 2, mode="nearest"
            )
            images[frame, z] = ndimage.gaussian_filter(BRIGHTNESS[_anatomy(x * scale, y * scale, radius)] * moved, 0.7)
    images = np.abs(images + random.normal(0, 3, images.shape)).astype(np.float32)

    scales = [_origin_scale(np.hypot(x, y), radius, 1) for radius in CAVITY_RADII_MM]
    at_es = np.stack([_anatomy(x * s, y * s, radius) for s, radius in zip(scales, CAVITY_RADII_MM, strict=True)])
    slices, rows, columns = np.nonzero(labels == MYOCARDIUM)
    at_ed, inner = np.hypot(x, y)[rows, columns], np.array(CAVITY_RADII_MM)[slices]
    around = np.sqrt((inner * CAVITY_SCALE) ** 2 + (at_ed**2 - inner**2) / AXIAL_STRETCH) / at_ed
    grid = Grid.axis_aligned((PIXELS, PIXELS, len(labels)), (PIXEL_MM, PIXEL_MM, SLICE_MM))
    return BeatingHeart(
        Sequence(images, grid, modality="MR"),
        LabelMap(labels, grid),
        LabelMap(at_es, grid),
        ef_percent=100 * (1 - CAVITY_SCALE**2),
        gcs_percent=float(100 * (around.mean() - 1)),
        grs_percent=float(100 * ((1 / (around * AXIAL_STRETCH)).mean() - 1)),
    )


def _anatomy(x: Array, y: Array, radius: float) -> Array:
    distance = np.hypot(x, y)
    right = np.hypot((x + radius) / 1.25, y / 1.4) < radius
    parts = [distance < radius, distance < radius + WALL_MM, right]
    return np.select(parts, [LEFT_VENTRICLE, MYOCARDIUM, RIGHT_VENTRICLE]).astype(np.uint8)


def _origin_scale(distance: Array, radius: float, contraction: float) -> Array:
    """How much farther from the centre each point lay at end-diastole."""
    inner, stretch = radius * (1 + contraction * (CAVITY_SCALE - 1)), 1 + contraction * (AXIAL_STRETCH - 1)
    outer = np.sqrt(inner**2 + ((radius + WALL_MM) ** 2 - radius**2) / stretch)
    in_wall = np.sqrt(radius**2 + stretch * (distance**2 - inner**2))
    outside = distance + (radius + WALL_MM - outer) * np.exp(-(distance - outer) / 25)
    return np.select([distance < inner, distance < outer], [distance * radius / inner, in_wall], outside) / distance
