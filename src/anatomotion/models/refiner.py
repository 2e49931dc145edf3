"""The local stage: redraws the global stage's outlines at twice its resolution."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from anatomotion.models.device import mixed_precision
from anatomotion.models.light_unet import LightUNet, activate, convolution
from anatomotion.models.unet import group_voxels, network_input, ungroup_voxels

FINE_FEATURES = 16
HANDED_DOWN = 13
# A structure may grow by about a coarse voxel beyond where the global stage saw any of it.
SPREAD = 0.03
LEAST_PROBABILITY = 1e-5


def spread(probabilities: Tensor) -> Tensor:
    """(classes, z, y, x) with a faint halo."""
    halo = probabilities
    for axis in (1, 2, 3):
        padded = torch.cat([halo.narrow(axis, 0, 1), halo, halo.narrow(axis, -1, 1)], axis)
        halo = (padded.narrow(axis, 0, halo.shape[axis]) + halo + padded.narrow(axis, 2, halo.shape[axis])) / 3
    return probabilities.lerp(halo, SPREAD)


class Refiner(nn.Module):
    """Corrects the logarithm of the guide: the global stage's probabilities, which the fitted prior has shaped.

    The classes of one of `families`, such as all ribs, share a correction. So a few scans teach them all, and the
    local stage, which sees too little to name a bone, cannot rename one. Every other class is background.
    """

    family_of: Tensor

    def __init__(self, widths: list[int], families: list[list[int]]) -> None:
        super().__init__()
        self.families = len(families) + 1
        self.body = LightUNet(8 * 3 + self.families, widths)
        self.hand_down = convolution(widths[0], 8 * HANDED_DOWN, 1, gain=0.5)
        self.fine = convolution(HANDED_DOWN + 3, FINE_FEATURES)
        self.head = nn.Linear(FINE_FEATURES, self.families)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)
        family_of = torch.zeros(256, dtype=torch.long)
        for family, members in enumerate(families, start=1):
            family_of[members] = family
        self.register_buffer("family_of", family_of, persistent=False)

    def forward(self, hu: Tensor, scanned: Tensor, guide: Tensor) -> Tensor:
        """(batch, 2z, 2y, 2x, features) for `logits`, from fine scans and their (batch, families, z, y, x) guides."""
        image = network_input(hu, scanned).movedim(1, -1)
        grouped = group_voxels(image.flatten(0, 1)).flatten(3).unflatten(0, (len(hu), -1))
        with mixed_precision(hu.device):
            coarse = self.body(torch.cat([grouped, guide.movedim(1, -1)], -1).movedim(-1, 1))
            context = ungroup_voxels(self.hand_down(coarse).movedim(1, -1).flatten(0, 1).unflatten(-1, (8, -1)))
            fine = torch.cat([context.unflatten(0, (len(hu), -1)), image.to(context.dtype)], -1)
            return activate(self.fine(fine.movedim(-1, 1))).movedim(1, -1)

    def logits(self, features: Tensor, probabilities: Tensor, positions: Tensor, families: Tensor) -> Tensor:
        """(P, classes) at (P, 3) positions from -1 to 1, for coarse (classes, z, y, x) probabilities of `families`."""
        guide = F.grid_sample(
            spread(probabilities)[None], positions[None, None, None], padding_mode="border", align_corners=False
        )
        correction = F.linear(features.float(), self.head.weight[families], self.head.bias[families])
        return (guide[0, :, 0, 0].T + LEAST_PROBABILITY).log() + correction


def fine_positions(indices: Tensor, shape: tuple[int, ...]) -> Tensor:
    """(P, 3) [z, y, x] indices as the (x, y, z) positions that `Refiner.logits` takes."""
    return ((2 * indices + 1) / indices.new_tensor(shape) - 1).flip(1)
