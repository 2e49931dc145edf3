"""How much `anatomotion.repair` keeps of clean label maps, and how much it mends in faulty ones.

python benchmarks/repair_accuracy.py DATA [clean] [pieces] [injected] [faulty]
"""

import csv
import re
import tempfile
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from statistics import fmean

import cc3d
import numpy as np
from scipy import ndimage

import anatomotion
from anatomotion.anatomy.spine import C1, L5, S1, SACRUM
from anatomotion.anatomy.torso import CLASS_COUNT, GROUPS, NAMES, RIBS, STRUCTURES, VERTEBRAE
from anatomotion.core.grid import Grid
from anatomotion.evaluation.overlap import dice_by_label
from anatomotion.io.results import write_image
from anatomotion.training.case_lists import list_cases, spacing_of
from anatomotion.training.recipes import SpineRecipe
from faults import FAULTS
from scoring import main, voxels

SEED = 2027
UNDONE_SHARE = 0.9
WHOLE_SHARE = 0.95
PIECE_ML = 1.0


def repaired(array, grid):
    with tempfile.TemporaryDirectory() as folder:
        write_image(Path(folder, "given.nii.gz"), array, grid)
        anatomotion.repair(Path(folder, "given.nii.gz"), folder, scheme="totalsegmentator")
        return voxels(Path(folder, "labels.nii.gz"))


def unseen_maps(data):
    """The spines that the bone finder was not trained on."""
    for case in list_cases(data / "ct" / "labelmaps", {}):
        if (case.non_commercial or case.name in SpineRecipe.test_cases) and VERTEBRAE.keys() & case.annotated:
            arrays = case.read(CLASS_COUNT)
            yield case.name, arrays["labels"], Grid.axis_aligned(arrays["labels"].shape[::-1], spacing_of(arrays)[::-1])


def clean(data):
    """Per cent of the bone voxels that keep their label."""
    kept = {
        name: 100 * (repaired(array, grid) == array)[np.isin(array, [*VERTEBRAE, *RIBS])].mean()
        for name, array, grid in unseen_maps(data)
    }
    return kept | {"mean": fmean(kept.values())}


def pieces(data):
    """[kept, all] of the pieces besides each structure's largest, when fully labelled maps are cut into slabs."""
    outcomes = defaultdict(list)
    for case in list_cases(data / "ct" / "labelmaps", {}):
        if len(case.annotated) == CLASS_COUNT - 1:
            arrays = case.read(CLASS_COUNT)
            for slab in (arrays["labels"], *np.array_split(arrays["labels"], 4)):
                grid = Grid.axis_aligned(slab.shape[::-1], spacing_of(arrays)[::-1])
                after, found = repaired(slab, grid), defaultdict(list)
                for where in ndimage.value_indices(cc3d.connected_components(slab), ignore_value=0).values():
                    if len(where[0]) * grid.voxel_ml >= PIECE_ML and slab[where][0] in STRUCTURES:
                        found[slab[where][0]].append((len(where[0]), after[where].all()))
                for label, own in found.items():
                    outcomes[re.sub(r"(rib|vertebrae|lung)_.*", r"\1", NAMES[label])] += [
                        k for _, k in sorted(own)[:-1]
                    ]
    return _counted(outcomes)


def _counted(outcomes):
    everything = [outcome for own in outcomes.values() for outcome in own]
    return {name: [int(sum(own)), len(own)] for name, own in (outcomes | {"all": everything}).items() if own}


def injected(data):
    """[undone, injected] per kind of fault."""
    outcomes, random = defaultdict(list), np.random.default_rng(SEED)
    for _, array, grid in unseen_maps(data):
        boxes = enumerate(ndimage.find_objects(array), start=1)
        levels = [n for n, box in boxes if box and L5 <= n <= C1 and box[0].start > 0 and box[0].stop < len(array)]
        for fault in FAULTS:
            spoilt = array.copy()
            fault(spoilt, levels, random)
            if (changed := spoilt != array).any():
                outcomes[fault.__name__].append((repaired(spoilt, grid) == array)[changed].mean() >= UNDONE_SHARE)
    return _counted(outcomes)


def spine_faults(array):
    """How many levels are in pieces, and how many are missing or out of order. The array's z runs upwards."""
    boxes = {n: box for n, box in enumerate(ndimage.find_objects(array), start=1) if box and L5 <= n <= C1}
    broken, heights = 0, {}
    for level, box in boxes.items():
        mask = array[box] == level
        sizes = np.bincount(cc3d.connected_components(mask)[mask])
        cut = box[0].start == 0 or box[0].stop == len(array)
        broken += not cut and sizes.max() < WHOLE_SHARE * sizes.sum()
        heights[level] = box[0].start + np.nonzero(mask)[0].mean()
    disordered = sum(upper != lower + 1 or heights[upper] <= heights[lower] for lower, upper in pairwise(heights))
    return {"in_pieces": int(broken), "out_of_order": int(disordered)}


def faulty(data):
    """Before and after. The 104-class model has no S1, so the reference's counts as sacrum."""
    folder, rows = data / "ct" / "faulty", {}
    with (folder / "cases.csv").open() as table:
        references = {row["case"]: row["reference"] for row in csv.DictReader(table)}
    for case in list_cases(folder, {}):
        with tempfile.TemporaryDirectory() as output:
            anatomotion.repair(case.labels, output)
            maps = {"before": voxels(case.labels), "after": voxels(Path(output, "labels.nii.gz"))}
        for when, array in maps.items():
            row = rows[f"{case.name} {when}"] = spine_faults(array)
            if references[case.name]:
                reference = voxels(data / "ct" / references[case.name])
                reference[reference == S1] = SACRUM
                for group, ids in GROUPS.items():
                    row[group] = fmean(dice_by_label(array, reference, ids.keys() & case.annotated).values())
    return rows


if __name__ == "__main__":
    main(__doc__, clean, pieces, injected, faulty)
