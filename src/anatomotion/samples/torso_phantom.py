"""A generated CT: the built-in prior's average anatomy, painted with typical Hounsfield units."""

import numpy as np
import torch

from anatomotion.core.grid import Grid
from anatomotion.core.images import Image
from anatomotion.models.alignment import voxel_centres
from anatomotion.models.segmenter import Segmenter
from anatomotion.models.store import load_model
from anatomotion.training.synthesis import synthesise
from anatomotion.training.tissues import tissue_map

SHAPE, SPACING_MM = (176, 100, 128), 3.0
CENTRE_MM = (0.0, 0.0, -20.0)
# A structure is drawn where its prior is within this of its own peak.
LOGITS_BELOW_PEAK = 2.0


@torch.no_grad()
def torso_phantom() -> Image:
    network, _ = load_model("torso", "segmentation", Segmenter, torch.device("cpu"))
    positions = voxel_centres(SHAPE, torch.tensor(SPACING_MM)) + torch.tensor(CENTRE_MM)
    thresholds = (network.prior.peaks() - LOGITS_BELOW_PEAK).clamp(-3, -0.5)
    slabs = [(network.prior(slab) - thresholds).max(-1) for slab in positions.split(8)]
    labels = torch.cat([network.structures[slab.indices] * (slab.values > 0) for slab in slabs]).byte().numpy()
    tissues = torch.from_numpy(tissue_map(labels, (SPACING_MM,) * 3))
    for axis in range(3):
        tissues = tissues.repeat_interleave(2, axis)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(3)
        hu = synthesise(tissues) + torch.randn(SHAPE) * 8
    return Image(hu.numpy().astype(np.int16), Grid.axis_aligned(SHAPE[::-1], (SPACING_MM,) * 3))
