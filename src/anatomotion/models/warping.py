"""2-D warps on tensors. Fields are (batch, 2, rows, columns), in pixels, x first; they pull values."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

SQUARINGS = 5


def pixel_centres(rows: int, columns: int, device: torch.device) -> Tensor:
    """(rows, columns, 2) positions as `grid_sample` wants them, with `align_corners=False`."""
    y, x = ((torch.arange(n, device=device) * 2 + 1) / n - 1 for n in (rows, columns))
    return torch.stack(torch.meshgrid(x, y, indexing="xy"), dim=-1)


def warp(images: Tensor, field: Tensor) -> Tensor:
    """`images(x + field(x))`; the border value continues outside."""
    rows, columns = field.shape[2:]
    positions = pixel_centres(rows, columns, field.device) + field.movedim(1, -1) * field.new_tensor(
        [2 / columns, 2 / rows]
    )
    return F.grid_sample(images.float(), positions, padding_mode="border", align_corners=False)


def resize_field(field: Tensor, shape: tuple[int, ...]) -> Tensor:
    """The same motion on another number of pixels over the same extent."""
    gain = field.new_tensor([shape[1] / field.shape[3], shape[0] / field.shape[2]])
    return F.interpolate(field * gain[:, None, None], shape, mode="bilinear")


def integrate(velocity: Tensor) -> Tensor:
    """The displacement after unit time, by scaling and squaring. Its inverse is `integrate(-velocity)`."""
    field = velocity / 2**SQUARINGS
    for _ in range(SQUARINGS):
        field = field + warp(field, field)
    return field


def roughness(maps: Tensor, linear_above: float = math.inf) -> Tensor:
    """Mean squared forward difference, over positions, channels and both axes. Huber's rule tempers large ones."""
    differences = [maps.diff(dim=axis).abs() for axis in (2, 3)]
    capped = [difference.clamp_max(linear_above) for difference in differences]
    return torch.stack([(c * (2 * d - c)).mean() for c, d in zip(capped, differences, strict=True)]).mean()
