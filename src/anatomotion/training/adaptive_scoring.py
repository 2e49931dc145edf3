"""The loss terms of adaptive correspondence scoring (Zhang et al., ECCV 2024). Intensities are in [0, 1]."""

import math

import torch
from torch import Tensor, nn

from anatomotion.models.warping import roughness

MOMENTUM = 0.99
# The weighted residual at which the score map's smoothness penalty is switched off.
LARGE_RESIDUAL = 0.01


class AdaptiveScoring(nn.Module):
    """`trust` (the paper's alpha) keeps scores from falling to 0; `smoothness` is its beta."""

    momentum: Tensor

    def __init__(self, trust: float, smoothness: float) -> None:
        super().__init__()
        self.trust, self.smoothness = trust, smoothness
        self.register_buffer("momentum", torch.zeros(()))

    def displacement_loss(self, squared_residual: Tensor, score: Tensor, imaged: Tensor) -> Tensor:
        """Step 1, which reaches the displacement network alone. Also moves the momentum on."""
        loss = (score.detach() * squared_residual * imaged).mean()
        # Halved because the loss covers both directions, and the threshold refers to one at weight 0.5.
        settled = torch.cos((loss.detach() / 2 / LARGE_RESIDUAL).clamp_max(1) * math.pi / 2)
        self.momentum.lerp_(settled, 1 - MOMENTUM)
        return loss

    def score_loss(self, squared_residual: Tensor, score: Tensor, imaged: Tensor) -> Tensor:
        """Step 2, which reaches the score network alone."""
        per_pixel = score * squared_residual.detach() + self.trust * (1 - score).square()
        return (per_pixel * imaged).mean() + self.smoothness * self.momentum * roughness(score)
