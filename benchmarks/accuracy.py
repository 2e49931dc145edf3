"""Accuracy on the test splits, through the public functions and in each input's own grid.

python benchmarks/accuracy.py DATA [torso] [necks] [acdc] [camus] [sunnybrook]
"""

import argparse
import json
import re
import tempfile
import zipfile
from pathlib import Path
from statistics import fmean
from unittest import mock

import numpy as np
import SimpleITK as sitk
from matplotlib.path import Path as Polygon

import anatomotion
from anatomotion.anatomy.torso import GROUPS, STRUCTURES
from anatomotion.cardiac.volumes import single_plane_volume
from anatomotion.evaluation.overlap import dice_by_label
from anatomotion.io.dicom import read_cine_series
from anatomotion.io.results import write_image
from anatomotion.training.prepare_cine import labelled_pair
from anatomotion.training.prepare_torso import list_cases
from anatomotion.training.recipes import TorsoRecipe

# Thirds of a scan that is long enough, since most real scans show only part of the body.
CROPPED_CASE, CROPS = "tsexample_abdomen", 3
SUNNYBROOK_PHASES = 20
# Abdominal and pelvic organs, and the spine from L1 down.
NEVER_IN_A_NECK = {*range(1, 10), *range(18, 23), *range(25, 32)}


def voxels(path):
    return sitk.GetArrayFromImage(sitk.ReadImage(path))


def score_ct(scan, labels, annotated):
    """Mean Dice per group over the structures in the reference, and how many others were predicted."""
    with tempfile.TemporaryDirectory() as folder:
        anatomotion.segment(scan, folder)
        predicted, reference = voxels(Path(folder, "labels.nii.gz")), voxels(labels)
    scores = {group: dice_by_label(predicted, reference, set(ids) & set(annotated)) for group, ids in GROUPS.items()}
    phantoms = (set(np.unique(predicted)) - set(np.unique(reference))) & set(annotated) & set(STRUCTURES)
    return {group: fmean(dice.values()) for group, dice in scores.items() if dice} | {
        "phantom_structures": len(phantoms)
    }


def mean_of(rows):
    return {key: fmean(row[key] for row in rows if key in row) for key in dict.fromkeys(k for row in rows for k in row)}


def torso(data):
    cases = {case.name: case for case in list_cases(data / "ct" / "torso") if case.name in TorsoRecipe.test_cases}
    rows = {name: score_ct(case.scan, case.labels, case.annotated) for name, case in cases.items()}
    rows["mean"] = mean_of(rows.values())
    case, crops = cases[CROPPED_CASE], []
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "ct.nii.gz"), Path(folder, "labels.nii.gz")
        for part in range(CROPS):
            for source, path in zip((case.scan, case.labels), paths, strict=True):
                image = sitk.ReadImage(source)
                depth = image.GetDepth() // CROPS
                sitk.WriteImage(image[:, :, part * depth : (part + 1) * depth], path)
            crops.append(score_ct(*paths, case.annotated))
    return rows | {f"thirds of {CROPPED_CASE}": mean_of(crops)}


def necks(data):
    """Phantom structures per head-and-neck scan, with the prior's veto and without."""

    def phantoms(scan):
        with tempfile.TemporaryDirectory() as folder:
            found = [s for s in anatomotion.segment(scan, folder).structures.values() if s.label in NEVER_IN_A_NECK]
        return {"structures": len(found), "volume_ml": sum(structure.volume_ml for structure in found)}

    scans = sorted((data / "ct" / "openkbp" / "test").glob("*_ct.nii.gz"))
    with mock.patch("anatomotion.models.segmenter.VETO", 0):
        without = mean_of([phantoms(scan) for scan in scans])
    return {"with the veto": mean_of([phantoms(scan) for scan in scans]), "without": without}


def score_pair(patient, volume):
    """ED labels propagated to ES. `volume` measures the reference's cavity as the product measures its own."""
    (ed, ed_labels), (es, es_labels) = labelled_pair(patient)
    with tempfile.TemporaryDirectory() as folder:
        result = anatomotion.track([ed, es], folder, labels=ed_labels)
        moved = voxels(Path(folder, "labels", "frame_001.nii.gz"))
    spacing = sitk.ReadImage(ed_labels).GetSpacing()
    true_ef = 100 * (1 - volume(voxels(es_labels), spacing) / volume(voxels(ed_labels), spacing))
    dice = dice_by_label(moved, voxels(es_labels), (1, 2, 3))
    return (
        {"dice": fmean(dice.values())}
        | {f"dice_label_{label}": score for label, score in dice.items()}
        | {"ef_error": abs(result.ef_percent - true_ef), "ef_bias": result.ef_percent - true_ef}
    )


def acdc(data):
    patients = sorted((data / "cardiac" / "acdc" / "test").iterdir())
    return mean_of([score_pair(patient, lambda labels, _: np.count_nonzero(labels == 3)) for patient in patients])


def camus(data):
    patients = sorted((data / "cardiac" / "camus" / "test").iterdir())
    return mean_of(
        [
            score_pair(patient, lambda labels, mm: single_plane_volume(labels == 1, labels == 2, mm))
            for patient in patients
        ]
    )


def unpack_sunnybrook(archive, folder):
    """The DICOM folder, a label file for ED, the ED and ES frames, and the ES cavity."""
    with zipfile.ZipFile(archive) as zipped:
        zipped.extractall(folder)
    dicom = next(folder.rglob("dicom"))
    sequence = read_cine_series([dicom], None)
    pixels = np.indices(sequence.grid.shape[1:])[::-1].reshape(2, -1).T
    # Files are numbered slice by slice, against the direction of the planes' normal or along it.
    first = sitk.GetArrayFromImage(sitk.ReadImage(dicom / "1.dcm"))[0]
    order = 1 if np.array_equal(first, sequence.array[0, 0]) else -1
    labels = np.zeros(sequence.array.shape, np.uint8)
    for kind, value in (("o", 2), ("i", 3)):
        for path in folder.rglob(f"*-{kind}contour-manual.txt"):
            z, phase = divmod(int(re.search(r"(\d+)-[io]contour", path.name)[1]) - 1, SUNNYBROOK_PHASES)
            plane = labels[phase, ::order][z]
            plane[Polygon(np.loadtxt(path)).contains_points(pixels).reshape(plane.shape)] = value
    ed = int((labels == 2).sum((1, 2, 3)).argmax())
    es = int(((labels == 3).sum((1, 2, 3)) * (np.arange(len(labels)) != ed)).argmax())
    write_image(folder / "labels.nii.gz", labels[ed], sequence.grid)
    return dicom, folder / "labels.nii.gz", ed, es, labels[es] == 3


def sunnybrook(data):
    rows = {}
    for archive in sorted((data / "cardiac" / "sunnybrook").glob("*.zip")):
        with tempfile.TemporaryDirectory() as folder:
            dicom, labels, ed, es, cavity = unpack_sunnybrook(archive, Path(folder))
            result = anatomotion.track(dicom, Path(folder, "out"), labels=labels, reference=ed)
            moved = voxels(Path(folder, "out", "labels", f"frame_{es:03d}.nii.gz"))
            rows[archive.stem] = {
                "cavity_dice": dice_by_label(moved == 3, cavity, [1])[1],
                "ef": result.ef_percent,
                "contours_ef": 100 * (1 - cavity.sum() / (voxels(labels) == 3).sum()),
                "es_frame": result.es_frame,
                "contours_es_frame": es,
            }
    return rows


if __name__ == "__main__":
    sets = {function.__name__: function for function in (torso, necks, acdc, camus, sunnybrook)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="*", default=list(sets))
    options = parser.parse_args()
    for name in options.sets:
        print(name, re.sub(r"(\.\d\d)\d+", r"\1", json.dumps(sets[name](options.data), indent=1)), flush=True)
