"""The local stage's pass over one scan, tile by tile where the global stage found something."""

from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor

from anatomotion.core.progress import Progress
from anatomotion.models.refiner import Refiner, fine_positions
from anatomotion.models.unet import scaled
from anatomotion.segmentation.candidates import CERTAIN, Candidates
from anatomotion.segmentation.resampling import Box, span

# In coarse voxels.
TILE, HALO = 40, 4
# Where the global stage gives all structures less than this, in 255ths, the local stage does not look.
FAINTEST = 3


@torch.inference_mode()
def refine(network: Refiner, guide: Candidates, hu: Tensor, scanned: Tensor, progress: Progress) -> Candidates:
    """`hu` and `scanned` have twice the size of `guide`."""
    refined = Candidates.background(hu.shape)
    wanted = (guide.labels[..., 0] > 0) | (guide.shares[..., 0] <= CERTAIN - FAINTEST)
    starts = list(product(*(range(0, n, TILE) for n in guide.shape)))
    for index, start in enumerate(starts):
        progress(index / len(starts), "Refining outlines")
        tile = tuple(slice(first, first + TILE) for first in start)
        if wanted[tile].any():
            spans = (span(wanted[tile].movedim(axis, 0).flatten(1).any(1)) for axis in range(3))
            core = tuple(slice(first + own.start, first + own.stop) for first, own in zip(start, spans, strict=True))
            _refine_tile(network, guide, hu, scanned, core, wanted[core], refined[scaled(core, 2)])
    return refined


def _refine_tile(
    network: Refiner, guide: Candidates, hu: Tensor, scanned: Tensor, core: Box, wanted: Tensor, refined: Candidates
) -> None:
    device, multiple = network.family_of.device, network.body.size_multiple
    outer = [(axis.start - HALO, axis.stop + HALO + (axis.start - axis.stop) % multiple) for axis in core]
    window = tuple(slice(max(low, 0), min(high, n)) for (low, high), n in zip(outer, guide.shape, strict=True))
    beyond = [
        side
        for (low, high), own in zip(outer[::-1], window[::-1], strict=True)
        for side in (own.start - low, high - own.stop)
    ]
    labels = guide[window].present()
    probabilities = F.pad(guide[window].dense(labels), beyond, "replicate").to(device)
    families = network.family_of[labels]
    by_family = probabilities.new_zeros(network.families, *probabilities.shape[1:])
    image, mask = (F.pad(volume[scaled(window, 2)], [2 * n for n in beyond]).to(device) for volume in (hu, scanned))
    features = network(image[None], mask[None], by_family.index_add_(0, families, probabilities)[None])[0]

    fine = wanted.repeat_interleave(2, 0).repeat_interleave(2, 1).repeat_interleave(2, 2)
    indices = fine.nonzero().to(device) + 2 * HALO
    logits = network.logits(features[*indices.T], probabilities, fine_positions(indices, image.shape), families)
    refined.fill(fine, logits.softmax(1), labels.to(device))
