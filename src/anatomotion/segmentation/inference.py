"""The global stage's pass over one scan."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from anatomotion.core.progress import Progress
from anatomotion.models.alignment import Alignment
from anatomotion.models.segmenter import Segmenter
from anatomotion.models.unet import CELL, ungroup_voxels
from anatomotion.segmentation.candidates import Candidates

# The network has never seen a volume smaller than its training patch.
SMALLEST_INPUT = 96
SLAB_CELLS = 24
# Cells beyond a slab that its last convolutions reach.
HALO_CELLS = 2
# Against the background's: a probability under 1 %.
HOPELESS_LOGIT = -5.0


@dataclass(frozen=True)
class Prediction:
    """`centre_mm` is the (x, y, z) middle of the scan in the frame that `alignment` maps from."""

    candidates: Candidates
    alignment: Alignment
    centre_mm: Tensor


@torch.inference_mode()
def predict(network: Segmenter, hu: Tensor, progress: Progress, scanned: Tensor | None = None) -> Prediction:
    """`hu` is upright and at the network's spacing; `scanned` masks it if the scan does not fill it."""
    device, multiple = network.structures.device, network.size_multiple
    missing = [max(SMALLEST_INPUT, -(-n // multiple) * multiple) - n for n in hu.shape]
    padding = [side for m in reversed(missing) for side in (m // 2, m - m // 2)]
    scanned = torch.ones_like(hu, dtype=torch.bool) if scanned is None else scanned
    padded, scanned = (F.pad(volume.to(device), padding) for volume in (hu, scanned))
    progress(0, "Fitting the anatomical prior")
    trunk = network.trunk(padded[None], scanned[None])
    alignment = network.align(network.position_logits(trunk)[0], scanned)

    cells = tuple(trunk.cells.shape[2:])
    scan = [slice(m // 2, m // 2 + n) for m, n in zip(missing, hu.shape, strict=True)]
    depth, rows, columns = (slice(axis.start // CELL, -(-axis.stop // CELL)) for axis in scan)
    slabs = []
    for start in range(depth.start, depth.stop, SLAB_CELLS):
        progress(0.4 + 0.6 * (start - depth.start) / (depth.stop - depth.start), "Segmenting")
        wanted = (slice(start, min(start + SLAB_CELLS, depth.stop)), rows, columns)
        window = tuple(
            slice(max(axis.start - HALO_CELLS, 0), min(axis.stop + HALO_CELLS, n))
            for axis, n in zip(wanted, cells, strict=True)
        )
        prior = network.fitted_prior(alignment, cells, window)
        features = network.decode(trunk.crop(window), prior)
        inner = tuple(
            slice(2 * (a.start - w.start), 2 * (a.stop - w.start)) for a, w in zip(wanted, window, strict=True)
        )
        slabs += [_best(network, *plane) for plane in zip(features[inner].split(1), prior[inner].split(1), strict=True)]
    inside = tuple(slice(axis.start % CELL, axis.start % CELL + n) for axis, n in zip(scan, hu.shape, strict=True))
    candidates = Candidates(*(ungroup_voxels(torch.cat(parts))[inside].cpu() for parts in zip(*slabs, strict=True)))
    centre = torch.tensor([m // 2 - m / 2 for m in reversed(missing)], device=device)
    return Prediction(candidates, alignment, centre * network.spacing_mm)


def _best(network: Segmenter, features: Tensor, prior: Tensor) -> tuple[Tensor, Tensor]:
    """Classes that are only context count as background."""
    best = Candidates.background(features.shape[:-1], features.device)
    # Most voxels are plain background, and weighing their classes would take longer than the network.
    head, structures = network.backbone.head, network.structures
    leads = F.linear(features.float(), head.weight[structures] - head.weight[0], head.bias[structures] - head.bias[0])
    unsure = leads.flatten(-2).amax(-1) > HOPELESS_LOGIT
    reported = network.classify(features[unsure], prior[unsure]).softmax(-1)[..., structures]
    probabilities = torch.cat([1 - reported.sum(-1, keepdim=True), reported], -1).flatten(0, 1)
    best.fill(unsure[..., None].expand(best.shape), probabilities, F.pad(structures, (1, 0)))
    return best.labels, best.shares
