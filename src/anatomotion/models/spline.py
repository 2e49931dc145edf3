"""The 3-D thin-plate spline, with fixed target points."""

import torch
from torch import Tensor, nn


def _kernel(points: Tensor, controls: Tensor) -> Tensor:
    squared = torch.cdist(points, controls).square()
    return torch.xlogy(squared, squared)


class ThinPlateSpline(nn.Module):
    """Sends each of the fixed (N, 3) `targets` to `targets + offsets`, with the kernel r² log r².

    The system is inverted once, here. After that the map is linear in the offsets.
    """

    controls: Tensor
    solution: Tensor

    def __init__(self, targets: Tensor) -> None:
        super().__init__()
        # In millimetres the system is singular to float64. One factor for all axes leaves the map unchanged.
        self.unit = float(targets.abs().max())
        controls = targets.double() / self.unit
        polynomial = torch.cat([torch.ones_like(controls[:, :1]), controls], 1)
        system = torch.cat(
            [
                torch.cat([_kernel(controls, controls), polynomial], 1),
                torch.cat([polynomial.T, polynomial.new_zeros(4, 4)], 1),
            ]
        )
        self.register_buffer("controls", controls, persistent=False)
        self.register_buffer("solution", torch.linalg.inv(system)[:, : len(controls)], persistent=False)

    @property
    def bending(self) -> Tensor:
        """The (N, N) matrix E for which trace(offsetsᵀ E offsets) is the bend penalty: zero for affine maps only."""
        return self.solution[: len(self.controls)]

    def basis(self, points: Tensor) -> Tensor:
        """The (P, N) share of each control point's offset in the displacement of (P, 3) points."""
        return (self._terms(points) @ self.solution).to(points.dtype)

    def forward(self, points: Tensor, offsets: Tensor) -> Tensor:
        return points + (self._terms(points) @ (self.solution @ offsets.double())).to(points.dtype)

    def _terms(self, points: Tensor) -> Tensor:
        scaled = points.double() / self.unit
        return torch.cat([_kernel(scaled, self.controls), torch.ones_like(scaled[:, :1]), scaled], 1)
