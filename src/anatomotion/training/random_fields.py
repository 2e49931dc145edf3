"""Random numbers and smooth random fields for augmentation."""

import torch
import torch.nn.functional as F
from torch import Tensor


def uniform(low: float, high: float) -> float:
    return low + (high - low) * float(torch.rand(()))


def chance(probability: float) -> bool:
    return uniform(0, 1) < probability


def pick(count: int) -> int:
    return int(torch.randint(count, ()))


def smooth_noise(channels: int, shape: tuple[int, ...], cell: float, device: torch.device) -> Tensor:
    """(channels, *shape) Gaussian noise that varies over about `cell` voxels."""
    coarse = torch.randn(1, channels, *(int(n / cell) + 2 for n in shape), device=device)
    return F.interpolate(coarse, shape, mode="bicubic" if len(shape) == 2 else "trilinear", align_corners=True)[0]
