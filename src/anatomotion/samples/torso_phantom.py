"""A generated CT: the built-in prior's average anatomy, painted with typical Hounsfield units."""

import numpy as np
import torch

from anatomotion.anatomy.torso import RIBS, VERTEBRAE
from anatomotion.core.grid import Grid
from anatomotion.core.images import Array, Image
from anatomotion.models.alignment import voxel_centres
from anatomotion.models.segmenter import Segmenter
from anatomotion.models.store import load_model
from anatomotion.training.synthesis import FAT, LUNGS, MUSCLE, synthesise
from anatomotion.training.tissues import tissue_map

SHAPE, SPACING_MM = (96, 96, 128), 3.0
CENTRE_MM = (0.0, 0.0, 40.0)
# A structure is drawn where its prior logit is above this, or near its peak. Ribs are much thinner than their prior.
DRAWN_LOGIT = -0.3
BELOW_PEAK, RIBS_BELOW_PEAK = 2.2, 1.0

HEART, AORTA, CORD = 51, 52, 79
# The prior has no heart, vessels or muscles. Tubes follow the spine: (label, offset, radii) in (x, y) millimetres.
ALONG_SPINE = [
    (CORD, (0, 13), (5, 5)),
    (AORTA, (14, -42), (11, 11)),
    (86, (30, 38), (27, 22)),
    (87, (-30, 38), (27, 22)),
]
HEART_CENTRE_MM, HEART_RADII_MM = (22, -35, 55), (62, 50, 52)
TRUNK_RADII_MM = (160, 112)


@torch.no_grad()
def torso_phantom() -> Image:
    network, _ = load_model("torso", "segmentation", Segmenter, torch.device("cpu"))
    positions = voxel_centres(SHAPE, torch.tensor(SPACING_MM)) + torch.tensor(CENTRE_MM)
    is_rib = torch.isin(network.structures, torch.tensor(list(RIBS)))
    thresholds = (network.prior.peaks() - torch.where(is_rib, RIBS_BELOW_PEAK, BELOW_PEAK)).clamp_max(DRAWN_LOGIT)
    slabs = [(network.prior(slab) - thresholds).max(-1) for slab in positions.split(8)]
    labels = torch.cat([network.structures[slab.indices] * (slab.values > 0) for slab in slabs]).byte().numpy()

    tissues = torch.from_numpy(_with_soft_tissue(labels, positions.numpy()))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(3)
        hu = synthesise(tissues) + torch.randn(SHAPE) * 8
    return Image(hu.numpy().astype(np.int16), Grid.axis_aligned(SHAPE[::-1], (SPACING_MM,) * 3))


def _with_soft_tissue(labels: Array, positions: Array) -> Array:
    """A tissue map of twice the size, as synthesis wants it."""

    def inside(offsets: Array, radii: tuple[float, ...]) -> Array:
        return np.square(offsets / radii).sum(-1) < 1

    spine = positions[np.isin(labels, list(VERTEBRAE))]
    curve = [np.polyval(np.polyfit(spine[:, 2], spine[:, axis], 4), positions[:, 0, 0, 2]) for axis in (0, 1)]
    from_spine = positions[..., :2] - np.stack(curve, -1)[:, None, None]
    for label, offset, radii in ALONG_SPINE:
        labels[inside(from_spine - offset, radii) & np.isin(labels, [0, *LUNGS])] = label
    labels[inside(positions - HEART_CENTRE_MM, HEART_RADII_MM) & (labels == 0)] = HEART
    trunk = positions[..., :2]
    wall = inside(trunk, TRUNK_RADII_MM) & ~inside(trunk * 1.08, TRUNK_RADII_MM)
    labels[wall & (labels == 0)] = MUSCLE
    labels, in_trunk = (a.repeat(2, 0).repeat(2, 1).repeat(2, 2) for a in (labels, inside(trunk, TRUNK_RADII_MM)))
    tissues = tissue_map(labels, (SPACING_MM / 2,) * 3)
    tissues[in_trunk & (tissues == 0)] = FAT
    return tissues
