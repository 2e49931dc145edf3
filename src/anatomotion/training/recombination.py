"""New bodies: the structures of a partly labelled map, set among those of a fully labelled one."""

import numpy as np
import torch
from scipy import ndimage

from anatomotion.models.alignment import Aligner, Alignment, voxel_centres
from anatomotion.training.atlas import scan_positions
from anatomotion.training.cache import Case
from anatomotion.training.ct_batches import nearest_voxels
from anatomotion.training.synthesis import BONES

SHARED_STRUCTURES = 0.8
# The alignment is only known near the guest's labels.
REACH_MM = 25.0


def recombined(
    cases: dict[str, Case], alignments: dict[str, Alignment], aligner: Aligner, mm: float
) -> dict[str, Case]:
    """A fully labelled case, with voxels of `mm`, for each partly labelled map that some full one covers."""
    present = {name: set(np.unique(case["labels"]).tolist()) for name, case in cases.items() if "hu" not in case}
    full = [name for name in present if cases[name]["annotated"].all()]
    made: dict[str, Case] = {}
    for guest in (name for name in present if name not in full):
        hosts = [name for name in full if len(present[name] & present[guest]) > SHARED_STRUCTURES * len(present[guest])]
        if hosts:
            host = hosts[len(made) % len(hosts)]
            made[guest] = _merged(cases[guest], cases[host], alignments[guest], alignments[host], aligner, mm)
    return made


def _merged(guest: Case, host: Case, into: Alignment, out_of: Alignment, aligner: Aligner, mm: float) -> Case:
    extent = torch.tensor(guest["extent_mm"])
    heights = ndimage.find_objects((guest["labels"] > 0).view(np.uint8))[0][0]
    low, high = (float(extent[2]) * (end / len(guest["labels"]) - 0.5) for end in (heights.start, heights.stop))
    own_extent = torch.tensor([*extent[:2].clamp_max(390), min(high - low + 2 * REACH_MM, float(extent[2]))])
    shape = tuple(2 * round(float(length) / mm / 2) for length in own_extent.flip(0))
    centre = torch.tensor([0, 0, (low + high) / 2])
    positions = voxel_centres(shape, torch.tensor(mm)) + centre

    own = nearest_voxels(torch.tensor(guest["labels"]), positions * 2 / extent).numpy()
    in_host = scan_positions(positions, out_of, aligner, lambda points: aligner(points, into))
    in_host *= 2 / torch.tensor(host["extent_mm"])
    others = (nearest_voxels(torch.tensor(host["labels"]), in_host) * (in_host.abs() < 1).all(-1)).numpy()
    others[guest["annotated"][others]] = 0
    keeps_place = (own == 0) | (np.isin(others, BONES) & ~np.isin(own, BONES))
    return guest | {
        "labels": np.where(keeps_place, others, own),
        "annotated": host["annotated"],
        "extent_mm": np.float32(mm) * np.array(shape[::-1], np.float32),
        "shift": into.affine(centre).numpy(),
    }
