"""A stand-in for a probability volume per class, which would not fit in a laptop's memory."""

from dataclasses import dataclass

import torch
from torch import Tensor

from anatomotion.segmentation.resampling import Box, interpolate, interpolation_matrix, support

CANDIDATES = 3
CERTAIN = 255
PLANES_AT_ONCE = 8


@dataclass(frozen=True)
class Candidates:
    """The likeliest labels of each voxel and their probabilities in 255ths: both (z, y, x, CANDIDATES) bytes.

    Background comes first only where it is likelier than all else together: a bone of doubtful number is still a bone.
    """

    labels: Tensor
    shares: Tensor

    @classmethod
    def background(cls, shape: tuple[int, ...], device: torch.device | None = None) -> "Candidates":
        labels, shares = (torch.zeros(*shape, CANDIDATES, dtype=torch.uint8, device=device) for _ in range(2))
        shares[..., 0] = CERTAIN
        return cls(labels, shares)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.labels.shape[:-1])

    def __getitem__(self, window: Box) -> "Candidates":
        """A view."""
        return Candidates(self.labels[window], self.shares[window])

    def fill(self, where: Tensor, probabilities: Tensor, labels: Tensor) -> None:
        """From (P, classes) probabilities of `labels`, background first, for the P voxels of the mask `where`."""
        ranking, background = probabilities.clone(), probabilities[:, 0]
        ranking[:, 0] = torch.where(background >= 0.5, 2, background.minimum(probabilities[:, 1:].amax(1) * 0.999))
        ranks = ranking.topk(min(CANDIDATES, len(labels))).indices
        shares = (probabilities.gather(1, ranks) * CERTAIN).round().byte()
        for target, values in ((self.labels, labels.byte()[ranks] * (shares > 0)), (self.shares, shares)):
            target[..., : ranks.shape[1]][where.to(target.device)] = values.to(target.device)

    def probability_of(self, label: int) -> Tensor:
        first, second, third = (self.shares * (self.labels == label)).unbind(-1)
        return (first.float() + second + third) / CERTAIN

    def present(self) -> Tensor:
        """The labels that occur, background first."""
        counts = self.labels.flatten().bincount(minlength=1)
        counts[0] = 1
        return counts.nonzero()[:, 0]

    def dense(self, labels: Tensor) -> Tensor:
        """(labels, z, y, x) probabilities. `labels` are sorted and include all that occur."""
        rows = torch.bucketize(torch.arange(256), labels)[self.labels.int()].movedim(-1, 0)
        return torch.zeros(len(labels), *self.shape).scatter_add_(0, rows, self.shares.movedim(-1, 0) / CERTAIN)


def averaged(views: list[Candidates]) -> Candidates:
    """On the first one's grid. All cover the same extent."""
    shape = views[0].shape
    mean = Candidates.background(shape)
    matrices = [[interpolation_matrix(new, old) for new, old in zip(shape, view.shape, strict=True)] for view in views]
    for start in range(0, shape[0], PLANES_AT_ONCE):
        slab = (slice(start, min(start + PLANES_AT_ONCE, shape[0])), slice(0, shape[1]), slice(0, shape[2]))
        supports = [support(matrix, slab) for matrix in matrices]
        labels = torch.cat([view[box].present() for view, box in zip(views, supports, strict=True)]).unique()
        total = sum(
            interpolate(view[box].dense(labels), matrix, slab, box)
            for view, matrix, box in zip(views, matrices, supports, strict=True)
        )
        probabilities = torch.as_tensor(total).movedim(0, -1) / len(views)
        unsure = probabilities[..., 0] < 1 - 1 / CERTAIN
        if len(labels) > 1:
            mean[slab].fill(unsure, probabilities[unsure], labels)
    return mean
