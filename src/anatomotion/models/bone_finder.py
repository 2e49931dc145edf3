"""The network that tells one vertebra from the next by shape alone, in anyone's label map."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from anatomotion.models.device import mixed_precision
from anatomotion.models.light_unet import LightUNet

OFFSET_UNIT_MM = 20.0


def borders(labels: Tensor) -> Tensor:
    """Where two different non-zero labels touch, in (batch, z, y, x)."""
    found = torch.zeros_like(labels, dtype=torch.bool)
    for axis in (1, 2, 3):
        length = labels.shape[axis] - 1
        before, after = labels.narrow(axis, 0, length), labels.narrow(axis, 1, length)
        touching = (before != after) & (before > 0) & (after > 0)
        for start in (0, 1):
            found.narrow(axis, start, length).logical_or_(touching)
    return found


class BoneFinder(nn.Module):
    """Every voxel of the spine points to the middle of its vertebra, and says which of `levels` that looks like.

    It sees where labels meet but never their values, so wrong numbers cannot mislead it.
    """

    def __init__(self, widths: list[int], levels: int, spacing_mm: float) -> None:
        super().__init__()
        self.spacing_mm = spacing_mm
        self.body = LightUNet(3, widths)
        self.head = nn.Sequential(nn.Linear(widths[0], 64), nn.GELU(), nn.Linear(64, 3 + levels))

    def forward(self, labels: Tensor, scanned: Tensor) -> Tensor:
        """(batch, z, y, x, features) for `answer`, from upright (batch, 2z, 2y, 2x) arrays of half the spacing."""
        channels = torch.stack([labels > 0, borders(labels), scanned], 1).float()
        with mixed_precision(labels.device):
            features: Tensor = self.body(F.avg_pool3d(channels, 2))
        return features.movedim(1, -1)

    def answer(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """(P, 3) steps in (x, y, z) millimetres and (P, levels) logits."""
        output = self.head(features.float())
        return output[:, :3] * OFFSET_UNIT_MM, output[:, 3:]
