"""Tracking accuracy on the test splits, through the public functions and in each input's own grid.

python benchmarks/cine_accuracy.py DATA [acdc] [camus] [sunnybrook]
"""

import re
import tempfile
import zipfile
from pathlib import Path
from statistics import fmean

import numpy as np
import SimpleITK as sitk
from matplotlib.path import Path as Polygon

import anatomotion
from anatomotion.cardiac.volumes import single_plane_volume
from anatomotion.evaluation.overlap import dice_by_label
from anatomotion.io.dicom_cine import read_cine_series
from anatomotion.io.results import write_image
from anatomotion.training.prepare_cine import labelled_pair
from scoring import main, mean_of, voxels

SUNNYBROOK_PHASES = 20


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
    main(__doc__, acdc, camus, sunnybrook)
