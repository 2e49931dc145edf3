"""The learnable anatomical prior, and the head that finds a scan's place in it."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from anatomotion.models.alignment import Aligner, Alignment

ABSENT_LOGIT = -8.0
# Above and below its box a structure keeps getting less likely: a low kidney happens, a bladder in the head does not.
MM_PER_LOGIT = 40.0
BIN_MM = 12.0
# Neighbouring cells make the same mistakes, so this many count as one observation.
CELLS_PER_OBSERVATION = 30
MOST_CELLS = 6000
UNINFORMED_MM = 50.0
OUTLIER_MM = 30.0


class AnatomicalPrior(nn.Module):
    """Logits per structure against a background of 0, in a canonical body.

    Each structure has a small grid over its own box, since one grid for the body would be mostly empty.
    """

    centres_mm: Tensor
    half_sizes_mm: Tensor

    def __init__(self, structures: int, cells: int) -> None:
        super().__init__()
        self.heights = nn.Parameter(torch.zeros(structures, 1, cells, cells, cells))
        self.register_buffer("centres_mm", torch.zeros(structures, 3))
        self.register_buffer("half_sizes_mm", torch.ones(structures, 3))

    def peaks(self) -> Tensor:
        """Each structure's largest logit."""
        return self.heights.flatten(1).amax(1) + ABSENT_LOGIT

    def forward(self, canonical: Tensor) -> Tensor:
        """(z, y, x, structures) logits at (z, y, x, 3) canonical positions."""
        beyond_mm = (canonical[..., 2:].detach() - self.centres_mm[:, 2]).abs_().sub_(self.half_sizes_mm[:, 2]).relu_()
        logits = beyond_mm.div_(-MM_PER_LOGIT).add_(ABSENT_LOGIT)
        for index, (heights, window) in enumerate(zip(self.heights.split(1), self._windows(canonical), strict=True)):
            if all(axis.start < axis.stop for axis in window):
                in_box = (canonical[window] - self.centres_mm[index]) / self.half_sizes_mm[index]
                logits[window][..., index] += F.grid_sample(heights, in_box[None], align_corners=False)[0, 0]
        return logits

    def _windows(self, canonical: Tensor) -> list[tuple[slice, ...]]:
        """For each structure, the part of the array that can touch its box."""
        # Interpolation reaches half a cell beyond a box.
        reach = self.half_sizes_mm * (1 + 1 / self.heights.shape[-1])
        spans = []
        for axis, component in enumerate((2, 1, 0)):
            low, high = canonical[..., component].movedim(axis, 0).flatten(1).aminmax(dim=1)
            starts = (high.cummax(0).values < (self.centres_mm - reach)[:, component, None]).sum(1)
            stops = (low.flip(0).cummin(0).values <= (self.centres_mm + reach)[:, component, None]).sum(1)
            spans.append(map(slice, starts.tolist(), stops.tolist()))
        return list(zip(*spans, strict=True))


class PositionHead(nn.Module):
    """Says for every coarse cell where in the canonical body it lies, as a distribution along each axis.

    The affine map and the spline's source points are the least-squares summary of those answers, so each cell
    counts as much as it is sure and a scan may show any part of the body.
    """

    def __init__(self, channels: int, bins: list[int]) -> None:
        super().__init__()
        self.bins = bins
        self.layers = nn.Sequential(
            nn.Conv3d(channels, channels, 3, padding=1),
            nn.GELU(),
            nn.Conv3d(channels, 2 * channels, 1),
            nn.GELU(),
            nn.Conv3d(2 * channels, sum(bins), 1),
        )

    def forward(self, features: Tensor) -> Tensor:
        """(batch, z, y, x, bins of all three axes) logits."""
        logits: Tensor = self.layers(features)
        return logits.movedim(1, -1).float()

    def loss(self, logits: Tensor, canonical: Tensor) -> Tensor:
        """Cross-entropy of (P, bins) logits per cell, against (P, 3) positions shared between their nearest bins."""
        total = torch.zeros_like(logits[:, 0])
        for axis, part in enumerate(logits.split(self.bins, -1)):
            centres = _bin_centres(part)
            position = canonical[:, axis, None].clamp(centres[0], centres[-1])
            total = total + F.cross_entropy(part, F.relu(1 - (centres - position).abs() / BIN_MM), reduction="none")
        return total / 3

    def positions(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """Mean and variance, each (P, 3)."""
        means, variances = [], []
        for part in logits.split(self.bins, -1):
            probability, centres = part.softmax(-1), _bin_centres(part)
            means.append(probability @ centres)
            variances.append((probability * (centres - means[-1][:, None]).square()).sum(-1))
        return torch.stack(means, 1), torch.stack(variances, 1)

    def align(self, logits: Tensor, points: Tensor, aligner: Aligner) -> Alignment:
        """The alignment that (P, bins) logits at (P, 3) scan positions imply."""
        targets, variance = self.positions(logits)
        spread = variance.sum(1).sqrt()
        informed = torch.nonzero(spread <= spread.median().clamp_min(UNINFORMED_MM))[:, 0]
        stride = -(-len(informed) // MOST_CELLS)
        points, targets, variance = (values[informed[::stride]] for values in (points, targets, variance))
        precision = trusted = stride / CELLS_PER_OBSERVATION / (variance + BIN_MM**2 / 4)
        for _ in range(3):
            miss = (aligner.fit_affine(points, targets, trusted).affine(points) - targets).norm(dim=1, keepdim=True)
            trusted = precision / (1 + (miss / OUTLIER_MM) ** 4)
        return aligner.fit(points, targets, trusted)


def _bin_centres(logits: Tensor) -> Tensor:
    count = logits.shape[-1]
    return (torch.arange(count, device=logits.device) - (count - 1) / 2) * BIN_MM
