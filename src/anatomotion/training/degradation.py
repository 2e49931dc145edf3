"""What differs between scanners and protocols, applied at random to a CT patch."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from anatomotion.models.alignment import voxel_centres
from anatomotion.training.random_fields import chance, uniform

THICKEST_SLICE_MM = 6.0
METAL_HU = 3000.0


def degraded(hu: Tensor, labels: Tensor, spacing_mm: float, class_contrast_hu: float) -> Tensor:
    """Another contrast phase and bone density, metal, thick slices, noise, and some data sets' narrow window."""
    offsets = torch.randn(256, device=hu.device) * uniform(0, class_contrast_hu)
    offsets[0] = 0
    hu = hu + offsets[labels] + F.relu(hu - 100) * uniform(-0.25, 0.25)
    if chance(0.05):
        hu = _with_metal(hu, spacing_mm)
    if chance(0.25):
        slices = round(len(hu) / uniform(1.2, THICKEST_SLICE_MM / min(spacing_mm, 3)))
        thick = F.interpolate(hu[None, None], (slices, *hu.shape[1:]), mode="area")
        hu = F.interpolate(thick, hu.shape, mode="trilinear")[0, 0]
    hu = hu + torch.randn_like(hu) * uniform(0, 20)
    return hu.clamp(-125, 275) if chance(0.1) else hu


def _with_metal(hu: Tensor, spacing_mm: float) -> Tensor:
    """A screw or filling in a dense place, with streaks that stay in its slices."""
    positions = voxel_centres(hu.shape, hu.new_tensor(spacing_mm)).flatten(0, 2)
    offsets = positions - positions[(hu.flatten().clamp(0, 400) * torch.rand_like(hu).flatten()).argmax()]
    axis = F.normalize(torch.randn(3, device=hu.device) * hu.new_tensor([1, 1, 0.3]), dim=0)
    half_length_mm = uniform(1, 20)
    from_rod = (offsets - (offsets @ axis).clamp(-half_length_mm, half_length_mm)[:, None] * axis).norm(dim=1)
    angle = torch.atan2(offsets[:, 1], offsets[:, 0])
    rays = sum(torch.sin(angle * rate + uniform(0, math.tau)) for rate in (4, 10, 18))
    streaks = rays * uniform(30, 150) * torch.exp(-from_rod / 40 - (offsets[:, 2] / 6).square())
    metal = ((uniform(2, 4) - from_rod) / spacing_mm + 0.5).clamp(0, 1)
    return (hu.flatten() + streaks).lerp(hu.new_tensor(METAL_HU), metal).reshape(hu.shape)
