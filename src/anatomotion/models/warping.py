"""2-D and 3-D warps on tensors. Fields are (batch, axes, *shape), in pixels, x first; they pull values."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

SQUARINGS = 5


def pixel_centres(shape: tuple[int, ...], device: torch.device) -> Tensor:
    """(*shape, axes) positions as `grid_sample` wants them, with `align_corners=False`."""
    along_axes = [(torch.arange(n, device=device) * 2 + 1) / n - 1 for n in shape]
    return torch.stack(torch.meshgrid(along_axes, indexing="ij")[::-1], dim=-1)


def _per_component(field: Tensor, values: list[float]) -> Tensor:
    return field.new_tensor(values[::-1]).reshape(-1, *[1] * len(values))


def warp(images: Tensor, field: Tensor) -> Tensor:
    """`images(x + field(x))`; the border value continues outside."""
    shape = field.shape[2:]
    centres = pixel_centres(shape, field.device).movedim(-1, 0).contiguous()
    positions = torch.addcmul(centres, field, _per_component(field, [2 / n for n in shape]))
    return F.grid_sample(images.float(), positions.movedim(1, -1), padding_mode="border", align_corners=False)


def resize(maps: Tensor, shape: tuple[int, ...]) -> Tensor:
    return F.interpolate(maps, shape, mode="bilinear" if len(shape) == 2 else "trilinear")


def resize_field(field: Tensor, shape: tuple[int, ...]) -> Tensor:
    """The same motion on another number of pixels over the same extent."""
    return resize(
        field * _per_component(field, [new / old for new, old in zip(shape, field.shape[2:], strict=True)]), shape
    )


def integrate(velocity: Tensor, squarings: int = SQUARINGS) -> Tensor:
    """The displacement after unit time, by scaling and squaring. Its inverse is `integrate(-velocity)`."""
    field = velocity / 2**squarings
    for _ in range(squarings):
        field = field + warp(field, field)
    return field


def roughness(maps: Tensor, linear_above: float = math.inf) -> Tensor:
    """Mean squared forward difference, over positions, channels and both axes. Huber's rule tempers large ones."""
    differences = [maps.diff(dim=axis).abs() for axis in (2, 3)]
    capped = [difference.clamp_max(linear_above) for difference in differences]
    return torch.stack([(c * (2 * d - c)).mean() for c, d in zip(capped, differences, strict=True)]).mean()
