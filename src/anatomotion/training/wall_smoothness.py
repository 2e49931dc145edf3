"""A penalty on sliding along the heart's wall, which overlap cannot see but strain maps show as hot spots."""

import torch
import torch.nn.functional as F
from torch import Tensor

# Blurring the cavity this wide, twice, gives its outline's direction throughout the wall.
BLUR_PIXELS = 9


def _blurred(maps: Tensor) -> Tensor:
    reach = BLUR_PIXELS // 2
    along_rows = F.avg_pool2d(maps, (1, BLUR_PIXELS), 1, (0, reach))
    return F.avg_pool2d(along_rows, (BLUR_PIXELS, 1), 1, (reach, 0))


def _derivative(maps: Tensor, direction: Tensor) -> Tensor:
    along_y, along_x = torch.gradient(maps, dim=(2, 3))
    return along_x * direction[:, :1] + along_y * direction[:, 1:]


def uneven_stretch(fields: Tensor, cavity: Tensor, wall: Tensor) -> Tensor:
    """Total variation, along the wall, of the log stretch along it. Masks are (batch, 1, rows, columns).

    It leaves alone the real gradient across the wall, and charges little for one step into a weak segment.
    """
    inward_y, inward_x = torch.gradient(_blurred(_blurred(cavity)), dim=(2, 3))
    steepness = torch.hypot(inward_x, inward_y)
    tangent = torch.cat([-inward_y, inward_x], 1) / steepness.clamp_min(1e-6)
    weight = wall * (steepness > 1e-3)
    stretch = (tangent + _derivative(fields, tangent)).square().sum(1, keepdim=True).clamp_min(0.01).log() / 2
    return (_derivative(stretch, tangent).abs() * weight).sum() / weight.sum().clamp_min(1)
