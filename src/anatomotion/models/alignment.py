"""The map from a scan into the prior's canonical body: an affine map, then a thin-plate spline."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from anatomotion.models.spline import ThinPlateSpline

# How much bodies differ. These hold the fit where a narrow field of view leaves it open.
LINEAR_SPREAD = 0.1
OFFSET_SPREAD_MM = 18.0
# Under a third, which keeps the matrix diagonally dominant and so rules out mirroring.
LINEAR_LIMIT = 0.32
OFFSET_LIMIT_SPACINGS = 0.45


@dataclass(frozen=True)
class Alignment:
    """`canonical = spline(affine(points), offsets)`, in (x, y, z) millimetres."""

    linear: Tensor
    shift: Tensor
    offsets: Tensor

    def affine(self, points: Tensor) -> Tensor:
        return points @ self.linear.T + self.shift


def voxel_centres(shape: tuple[int, ...], spacing_mm: Tensor) -> Tensor:
    """(*shape, 3) positions in (x, y, z) millimetres from the middle of a [z, y, x] array."""
    z, y, x = torch.meshgrid(*(torch.arange(n, device=spacing_mm.device) - (n - 1) / 2 for n in shape), indexing="ij")
    return torch.stack([x, y, z], -1) * spacing_mm


class Aligner(nn.Module):
    """Fits and applies alignments. The spline's lattice lies in the canonical body, so it suits any field of view."""

    def __init__(self, lattice: list[int], lattice_spacing_mm: float) -> None:
        super().__init__()
        self.offset_limit_mm = OFFSET_LIMIT_SPACINGS * lattice_spacing_mm
        self.spline = ThinPlateSpline(
            voxel_centres(tuple(lattice[::-1]), torch.tensor(lattice_spacing_mm)).flatten(0, 2)
        )

    def forward(self, points: Tensor, alignment: Alignment) -> Tensor:
        """Canonical positions of (..., 3) scan positions."""
        affine = alignment.affine(points.reshape(-1, 3))
        return torch.cat([self.spline(part, alignment.offsets) for part in affine.split(4096)]).reshape(points.shape)

    def fit(self, points: Tensor, targets: Tensor, precision: Tensor) -> Alignment:
        """The most probable alignment of (P, 3) points with targets known to the (P, 3) `precision`, in 1/mm²."""
        unbent = self.fit_affine(points, targets, precision)
        moved = unbent.affine(points)
        bending = self.spline.bending.float()
        stiffness = torch.eye(len(bending), device=points.device) + bending / bending.diagonal().mean()
        offsets = _ridge(self.spline.basis(moved), targets - moved, precision, stiffness / OFFSET_SPREAD_MM**2)
        return Alignment(unbent.linear, unbent.shift, _bounded(offsets, self.offset_limit_mm))

    def fit_affine(self, points: Tensor, targets: Tensor, precision: Tensor) -> Alignment:
        identity = torch.eye(3, device=points.device)
        design = torch.cat([points, torch.ones_like(points[:, :1])], 1)
        penalty = torch.block_diag(identity / LINEAR_SPREAD**2, identity[:1, :1] * 0)
        linear = identity + _bounded(_ridge(design, targets - points, precision, penalty)[:3].T, LINEAR_LIMIT)
        shift = ((targets - points @ linear.T) * precision).sum(0) / precision.sum(0)
        return Alignment(linear, shift, torch.zeros_like(self.spline.controls, dtype=points.dtype))


def _ridge(design: Tensor, values: Tensor, precision: Tensor, penalty: Tensor) -> Tensor:
    """Penalised weighted least squares for each of the three axes: (unknowns, 3)."""
    weighted = design.T * precision.T[:, None]
    solution: Tensor = torch.linalg.solve(
        (weighted @ design + penalty).double(), (weighted @ values.T[..., None]).double()
    )
    return solution[..., 0].T.to(design.dtype)


def _bounded(values: Tensor, limit: float) -> Tensor:
    return limit * torch.tanh(values / limit)
