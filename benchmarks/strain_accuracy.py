"""Strain on the test splits' real frames, moved by known motion and given noise.

python benchmarks/strain_accuracy.py DATA [short_axis] [long_axis] [akinetic] [obscured]
"""

import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

import anatomotion
from anatomotion.cardiac.shape import View, ring_slices
from anatomotion.cardiac.strain import wall_directions
from anatomotion.core.grid import Grid
from anatomotion.io.results import write_image
from anatomotion.training.prepare_cine import labelled_pair
from known_motion import contraction, rendered, rigid, shortening, true_strain
from scoring import main, mean_of, voxels

# Of the brightest value.
NOISE = 0.025
MYOCARDIUM = 2


def first_frames(data, name):
    """(image, labels, spacing) at ED, as stacks."""
    for patient in sorted((data / "cardiac" / name / "test").iterdir()):
        image, labels = labelled_pair(patient)[0]
        stacks = [array.reshape(-1, *array.shape[-2:]) for array in map(voxels, (image, labels))]
        yield *stacks, sitk.ReadImage(image).GetSpacing()


def moved_pair(image, spacing, motions, random):
    pair = np.stack(
        [image, [rendered(plane, spacing[1::-1], moved) for plane, moved in zip(image, motions, strict=True)]]
    )
    # An echo has no noise outside its sector.
    noise = random.normal(0, NOISE * image.max(), pair.shape) * (len(image) > 1 or pair > 1)
    return (pair + noise).clip(0).astype(np.float32)


def track_pair(pair, labels, spacing, **options):
    grid = Grid.axis_aligned(labels.shape[::-1][: len(spacing)], spacing)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{name}.nii.gz") for name in ("ed", "es", "labels")]
        for path, array in zip(paths, (*pair, labels), strict=True):
            write_image(path, array.reshape(grid.shape), grid)
        return anatomotion.track(paths[:2], Path(folder, "out"), labels=paths[2], ed=0, es=1, **options)


def strain_errors(image, labels, spacing, cavity_label, view, motions, random):
    result = track_pair(moved_pair(image, spacing, motions, random), labels, spacing)
    wall, errors = labels == MYOCARDIUM, {}
    for direction, vectors in wall_directions(labels == cavity_label, wall, view, spacing).items():
        truth = [true_strain(wall[z], spacing[1::-1], motions[z], vectors[z]) for z in result.strain_slices]
        errors[direction] = abs(result.global_strain[direction].end_systolic_percent - np.concatenate(truth).mean())
    return errors


def score_motions(frames, cavity_label, view, contractions):
    random, rows = np.random.default_rng(1), {}
    for image, labels, spacing in frames:
        mm, cavities = spacing[1::-1], labels == cavity_label
        motions = {name: [move(cavity, mm) for cavity in cavities] for name, move in contractions(random).items()}
        motions["rigid"] = [rigid(image.shape[1:], mm, random.uniform(-8, 8), random.uniform(-5, 5, 2))] * len(image)
        motions["still"] = [rigid(image.shape[1:], mm, 0, 0)] * len(image)
        for name, moved in motions.items():
            rows.setdefault(name, []).append(strain_errors(image, labels, spacing, cavity_label, view, moved, random))
    return {
        name: mean_of(errors) | {"worst": max(max(row.values()) for row in errors)} for name, errors in rows.items()
    }


def short_axis(data):
    """Three middle slices. In one motion the wall thickens as muscle does, and in the other all shrinks alike."""

    def middle_slices():
        for image, labels, spacing in first_frames(data, "acdc"):
            rings = ring_slices(labels == 3, labels == MYOCARDIUM)
            chosen = rings[len(rings) // 2 - 1 :][:3]
            yield image[chosen], labels[chosen], spacing

    def contractions(random):
        squeeze, twist = random.uniform(0.65, 0.85), random.uniform(-10, 10)
        return {
            "thickening": lambda cavity, mm: contraction(cavity, mm, squeeze, twist),
            "even": lambda cavity, mm: contraction(cavity, mm, squeeze + 0.08, twist, (squeeze + 0.08) ** 2),
        }

    return score_motions(middle_slices(), 3, View.SHORT_AXIS, contractions)


def long_axis(data):
    def contractions(random):
        across, along = random.uniform(0.7, 0.9), random.uniform(0.8, 0.92)
        return {"shortening": lambda cavity, mm: shortening(cavity, mm, across, along)}

    return score_motions(list(first_frames(data, "camus"))[::3], 1, View.LONG_AXIS, contractions)


def plant_akinesia(image, labels, spacing, wall, random):
    """A contraction in which one of the six walls stays still, counted from the anteroseptal.

    ACDC's images are stored as seen from the apex, so the walls run anticlockwise on the screen.
    """
    rings = ring_slices(labels == 3, labels == MYOCARDIUM)
    middle = labels[rings[len(rings) // 2]]
    y, x = (
        np.argwhere((middle == MYOCARDIUM) & ndimage.binary_dilation(middle == 1, iterations=2))
        - ndimage.center_of_mass(middle == 3)
    ).T
    septum = np.angle(np.exp(1j * np.arctan2(y, x)).sum())
    towards = septum + np.radians(30 - 60 * wall)
    still = rigid(image.shape[1:], spacing[1::-1], 0, 0)
    motions = [
        contraction(plane == 3, spacing[1::-1], 0.72, 0, still_towards=towards) if (plane == 3).any() else still
        for plane in labels
    ]
    return moved_pair(image, spacing, motions, random)


def restored(array, turns, mirrored, reversed_slices):
    """The array turned and flipped, under a header that says nothing of it."""
    return np.flip(np.rot90(array, turns, (-2, -1)), [-1] * mirrored + [-3] * reversed_slices).copy()


def weakest_mid_segment(result):
    return max(
        (s for s in result.segments if s.aha in range(7, 13)),
        key=lambda s: s.strain["circumferential"].end_systolic_percent,
    ).aha


def akinetic(data):
    """Each patient in four of the 16 ways to store a stack; together they try every way."""
    random, ways, found = np.random.default_rng(1), list(product(range(4), (0, 1), (0, 1))), []
    for index, (image, labels, spacing) in enumerate(first_frames(data, "acdc")):
        pair = plant_akinesia(image, labels, spacing, index % 6, random)
        for way in (ways[(index + step * 5) % len(ways)] for step in range(4)):
            result = track_pair(restored(pair, *way), restored(labels, *way), spacing)
            found.append(weakest_mid_segment(result) == (8, 9, 10, 11, 12, 7)[index % 6])
    return {"right_segment": sum(found), "of": len(found)}


def obscured(data):
    """One of six sectors of the wall is blacked out at ES, or filled with noise. Does any segment lose its trust?"""
    random, rows = np.random.default_rng(1), {}
    for name, cavity in (("acdc", 3), ("camus", 1)):
        for index, patient in enumerate(sorted((data / "cardiac" / name / "test").iterdir())[::2]):
            (ed, ed_labels), (es, es_labels) = labelled_pair(patient)
            spacing = sitk.ReadImage(ed).GetSpacing()
            pair, labels = (
                np.stack([voxels(path).reshape(-1, *voxels(path).shape[-2:]) for path in paths])
                for paths in ((ed, es), (ed_labels, es_labels))
            )
            y, x = np.indices(labels.shape[2:]) - np.reshape(ndimage.center_of_mass(labels[0] == cavity)[1:], (2, 1, 1))
            near_wall = ndimage.distance_transform_edt((labels != MYOCARDIUM).all((0, 1))) * spacing[0] < 8
            sector = near_wall & ((np.arctan2(y, x) + np.pi) // (np.pi / 3) == (0, 2, 3, 5)[index % 4])
            before = track_pair(pair, labels[0], spacing)
            for kind, brightest in (("black", 0), ("noise", 200)):
                pair[1][:, sector] = random.uniform(0, brightest, pair[1][:, sector].shape)
                after = track_pair(pair, labels[0], spacing)
                lost = {s.name for s in before.segments if s.trusted} - {s.name for s in after.segments if s.trusted}
                rows.setdefault(f"{name} {kind}", []).append(bool(lost))
    return {name: f"{sum(marked)} of {len(marked)}" for name, marked in rows.items()}


if __name__ == "__main__":
    main(__doc__, short_axis, long_axis, akinetic, obscured)
