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
    """ED labels propagated to ES, then a run with no labels. `volume` measures a cavity as the product does."""
    (ed, ed_labels), (es, es_labels) = labelled_pair(patient)
    with tempfile.TemporaryDirectory() as folder:
        result = anatomotion.track([ed, es], Path(folder, "given"), labels=ed_labels)
        unaided = anatomotion.track([ed, es], Path(folder, "unaided"))
        moved = voxels(Path(folder, "given", "labels", "frame_001.nii.gz"))
        outlined = voxels(Path(folder, "unaided", "labels", "frame_000.nii.gz"))
    spacing = sitk.ReadImage(ed_labels).GetSpacing()
    true_ef = 100 * (1 - volume(voxels(es_labels), spacing) / volume(voxels(ed_labels), spacing))
    dice = dice_by_label(moved, voxels(es_labels), (1, 2, 3))
    figures = {"dice": fmean(dice.values())} | {f"dice_label_{label}": score for label, score in dice.items()}
    for prefix, run in (("", result), ("unaided_", unaided)):
        figures[f"{prefix}no_ef"] = run.ef_percent is None
        if run.ef_percent is not None:
            figures |= {
                f"{prefix}ef_error": abs(run.ef_percent - true_ef),
                f"{prefix}ef_bias": run.ef_percent - true_ef,
            }
    return result, figures | {
        "unaided_ed_dice": fmean(dice_by_label(outlined, voxels(ed_labels), (1, 2, 3)).values()),
        "folded_voxels": result.folded_voxels,
        "untrusted_segments": fmean(not segment.trusted for segment in result.segments),
        "strain_withheld": result.grs_percent is None,
    }


def acdc(data, every=1):
    patients = sorted((data / "cardiac" / "acdc" / "test").iterdir())[::every]
    results, rows = zip(
        *(score_pair(p, lambda labels, _: np.count_nonzero(labels == 3)) for p in patients), strict=True
    )
    groups = [re.search(r"Group: (\w+)", (patient / "Info.cfg").read_text())[1] for patient in patients]
    return mean_of(rows) | {
        f"{key}_{group}": sorted(getattr(r, key) for r, own in zip(results, groups, strict=True) if own == group)
        for key in ("gcs_percent", "grs_percent")
        for group in ("NOR", "DCM")
    }


def camus(data, every=1):
    patients = sorted((data / "cardiac" / "camus" / "test").iterdir())[::every]
    results, rows = zip(
        *(score_pair(p, lambda labels, mm: single_plane_volume(labels == 1, labels == 2, mm)) for p in patients),
        strict=True,
    )
    first_segments = [result.segments[0].aha for result in results]
    # These views all have the septum on the left, where the segments begin.
    return mean_of(rows) | {"septum_found": first_segments.count(3), "septum_unknown": first_segments.count(None)}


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


def sunnybrook(data, every=1):
    rows = {}
    for archive in sorted((data / "cardiac" / "sunnybrook").glob("*.zip"))[::every]:
        with tempfile.TemporaryDirectory() as folder:
            dicom, labels, ed, es, cavity = unpack_sunnybrook(archive, Path(folder))
            result = anatomotion.track(dicom, Path(folder, "out"), labels=labels, reference=ed)
            moved = voxels(Path(folder, "out", "labels", f"frame_{es:03d}.nii.gz"))
            unaided = anatomotion.track(dicom, Path(folder, "unaided"))
            rows[archive.stem] = {
                "unaided_ef": unaided.ef_percent,
                "unaided_phases": [unaided.ed_frame, unaided.es_frame],
                "cavity_dice": dice_by_label(moved == 3, cavity, [1])[1],
                "ef": result.ef_percent,
                "contours_ef": 100 * (1 - cavity.sum() / (voxels(labels) == 3).sum()),
                "es_frame": result.es_frame,
                "contours_phases": [ed, es],
                "folded_voxels": max(result.folded_voxels, unaided.folded_voxels),
            }
    return rows


if __name__ == "__main__":
    main(__doc__, acdc, camus, sunnybrook)
