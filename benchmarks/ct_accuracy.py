"""CT accuracy on the test splits, through `anatomotion.segment` and in each input's own grid.

python benchmarks/ct_accuracy.py DATA [torso] [ablation] [head_neck] [necks] [surgery]
"""

import csv
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from unittest import mock

import cc3d
import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.stats import spearmanr

import anatomotion
from anatomotion.anatomy import head_neck as neck
from anatomotion.anatomy.torso import GROUPS, IDS, STRUCTURES
from anatomotion.correction.numbering import Numbering
from anatomotion.evaluation.overlap import dice_by_label
from anatomotion.models.store import load_model
from anatomotion.training.case_lists import list_cases
from anatomotion.training.recipes import CtRecipe
from operations import OPERATIONS
from scoring import main, mean_of, voxels

# Most real scans show only part of the body, so each test scan is also scored in parts.
CROPS = {"tsexample_abdomen": 3, "btcv_0035": 2, "verse_012": 2}
PHANTOM_VOXELS = 80
MOST_BLANK_RIM = 0.05
# Abdominal and pelvic organs, and the spine from L1 down.
NEVER_IN_A_NECK = {*range(1, 10), *range(18, 23), *range(25, 32)}


def hd95(found, wanted, spacing):
    """The larger of the two directed 95th percentiles, between the masks' edge voxels."""
    (box,) = ndimage.find_objects((found | wanted).view(np.uint8))
    edges = [np.argwhere(mask[box] & ~ndimage.binary_erosion(mask[box])) * spacing for mask in (found, wanted)]
    return max(np.quantile(KDTree(other).query(own)[0], 0.95) for own, other in (edges, edges[::-1]))


def piece_counts(labels):
    pieces = cc3d.connected_components(labels)
    return np.bincount(labels.ravel()[np.unique(pieces, return_index=True)[1]], minlength=256)


def score(case, groups, **options):
    """Figures for one scan, and (confidence, Dice) of each structure that was looked for and predicted."""
    with tempfile.TemporaryDirectory() as folder:
        result = anatomotion.segment(case.scan, folder, **options)
        predicted, reference = voxels(Path(folder, "labels.nii.gz")), voxels(case.labels)
    judged = {label for ids in groups.values() for label in ids} & set(case.annotated)
    dice, spacing = dice_by_label(predicted, reference, judged), sitk.ReadImage(case.labels).GetSpacing()[::-1]
    sizes, extra = np.bincount(predicted.ravel(), minlength=256), piece_counts(predicted) - piece_counts(reference)
    row = {group: fmean(dice[n] for n in own) for group, ids in groups.items() if (own := dice.keys() & ids)}
    if found := [label for label in dice if sizes[label]]:
        row["hd95_mm"] = fmean(hd95(predicted == label, reference == label, spacing) for label in found)
    row["missed"] = len(dice) - len(found)
    row["phantoms"] = int(sum(sizes[label] > PHANTOM_VOXELS for label in judged - dice.keys()))
    row["islands"] = int(sum(max(extra[label], 0) for label in dice))
    return row, [(s.confidence, dice.get(s.label, 0) / 100) for s in result.structures.values() if s.label in judged]


def summary(scores):
    rows, pairs = zip(*scores, strict=True)
    confidence, dice = np.concatenate([np.reshape(own, (-1, 2)) for own in pairs]).T
    return mean_of(rows) | {
        "confidence_rank_correlation": spearmanr(confidence, dice).statistic,
        "confidence_minus_dice": (confidence - dice).mean(),
    }


def torso_cases(data):
    return [case for case in list_cases(data / "ct" / "torso", STRUCTURES) if case.name in CtRecipe.test_cases]


@contextmanager
def cropped(cases):
    with tempfile.TemporaryDirectory() as folder:
        crops = []
        for case in cases:
            for part in range(CROPS[case.name]):
                paths = {key: Path(folder, f"{case.name}_{part}_{key}.nii.gz") for key in ("scan", "labels")}
                for key, path in paths.items():
                    image = sitk.ReadImage(getattr(case, key))
                    depth = image.GetDepth() // CROPS[case.name]
                    sitk.WriteImage(image[:, :, part * depth : (part + 1) * depth], path)
                crops.append(replace(case, **paths))
        yield crops


def torso(data):
    scores = {case.name: score(case, GROUPS) for case in torso_cases(data)}
    return {name: row for name, (row, _) in scores.items()} | {"mean": summary(scores.values())}


def _without_prior(stack):
    def unguided(*arguments):
        network, description = load_model(*arguments)
        network.guidance.weight.zero_()
        return network, description

    stack.enter_context(mock.patch("anatomotion.pipelines.segment.load_model", unguided))
    stack.enter_context(mock.patch("anatomotion.models.segmenter.VETO", 0))


def _without_rules(stack, instead=lambda *_: Numbering()):
    stack.enter_context(mock.patch.multiple("anatomotion.pipelines.segment", _corrected=instead, FAINTEST=0))


def _largest_piece_only(stack):
    def keep_largest(labels, *_):
        pieces = cc3d.connected_components(labels.array)
        largest = [np.bincount(pieces[labels.array == label]).argmax() for label in labels.values]
        labels.array[~np.isin(pieces, largest)] = 0
        return Numbering()

    _without_rules(stack, keep_largest)


def ablation(data):
    variants = {
        "plain": ([_without_prior, _without_rules], False),
        "plain, largest piece": ([_without_prior, _largest_piece_only], False),
        "prior": ([_without_rules], False),
        "prior and numbering": ([], False),
        "prior and numbering, fast": ([], True),
    }
    rows, whole = {}, torso_cases(data)
    with cropped(whole) as crops:
        for kind, cases in (("whole", whole), ("cropped", crops)):
            for name, (changes, fast) in variants.items():
                with ExitStack() as stack:
                    for change in changes:
                        change(stack)
                    rows[f"{kind}: {name}"] = summary([score(case, GROUPS, fast=fast) for case in cases])
    return rows


def head_neck(data, every=1):
    folder = data / "ct" / "openkbp" / "test"
    with (folder / "cases.csv").open() as table:
        fair = {row["case"] for row in csv.DictReader(table) if float(row["blank_rim"]) <= MOST_BLANK_RIM}
    groups = {name: [label] for label, name in neck.STRUCTURES.items()}
    scores = {
        case.name: score(case, groups, model="head-neck") for case in list_cases(folder, neck.STRUCTURES)[::every]
    }
    rows = {}
    for title, names in (("fair scans", fair & scores.keys()), ("all scans", scores)):
        row = summary([scores[name] for name in names])
        by_scan = fmean(fmean(scores[name][0][organ] for organ in groups.keys() & scores[name][0]) for name in names)
        rows[title] = {"scans": len(names), "dice": fmean(row[n] for n in groups if n in row), "by_scan": by_scan} | row
    return rows


def necks(data):
    """The torso model's abdominal structures per head-and-neck scan."""

    def phantoms(scan):
        with tempfile.TemporaryDirectory() as folder:
            structures = anatomotion.segment(scan, folder, fast=True).structures.values()
        found = [structure for structure in structures if structure.label in NEVER_IN_A_NECK]
        return {"structures": len(found), "volume_ml": sum(structure.volume_ml for structure in found)}

    scans, rows = sorted((data / "ct" / "openkbp" / "test").glob("*_ct.nii.gz"))[::6], {}
    for name, changes in (("plain", [_without_prior, _without_rules]), ("prior", [_without_rules]), ("with rules", [])):
        with ExitStack() as stack:
            for change in changes:
                change(stack)
            rows[name] = mean_of(map(phantoms, scans))
    return rows


def surgery(data):
    """One test scan, operated on in the computer. Every figure is for the structure that was operated on."""
    case = next(case for case in torso_cases(data) if case.name == "tsexample_abdomen")
    scan, reference, rows = sitk.ReadImage(case.scan), voxels(case.labels), {}
    for operation, name in OPERATIONS.items():
        hu, wanted = sitk.GetArrayFromImage(scan), reference == IDS[name]
        operation(hu, wanted)
        operated = sitk.GetImageFromArray(hu)
        operated.CopyInformation(scan)
        with tempfile.TemporaryDirectory() as folder:
            sitk.WriteImage(operated, Path(folder, "ct.nrrd"))
            anatomotion.segment(Path(folder, "ct.nrrd"), folder)
            found = voxels(Path(folder, "labels.nii.gz")) == IDS[name]
        pieces, count = ndimage.label(wanted, np.ones((3, 3, 3)))
        rows[operation.__name__] = {
            "voxels_found": int(found.sum()),
            "per_cent_found_of_each_true_piece": [100 * found[pieces == n + 1].mean() for n in range(count)],
        }
    return rows


if __name__ == "__main__":
    main(__doc__, torso, ablation, head_neck, necks, surgery)
