"""The prior-guided CT network: our reconstruction of AIC-Net (Jeon et al., arXiv 2403.18878)."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from anatomotion.models.alignment import Aligner, Alignment, voxel_centres
from anatomotion.models.device import mixed_precision
from anatomotion.models.prior import AnatomicalPrior, PositionHead
from anatomotion.models.refiner import Refiner
from anatomotion.models.unet import CELL, Trunk, UNet, Window, group_voxels, network_input

# Below this logit the prior starts to veto a structure, by this much per unit. The veto is finite, so the decoder
# can still overrule it where the image is clear.
PLAUSIBLE_LOGIT = -4.5
VETO = 2.0


class Segmenter(nn.Module):
    """Predicts `classes` (background first), of which those in `structures` have a prior. Arrays are LPS.

    Each of `series` is the first and last class of a run of look-alike bones. `local` holds the arguments of the
    local stage, if the model has one; the methods here are the global stage.
    """

    structures: Tensor

    def __init__(
        self,
        widths: list[int],
        classes: int,
        structures: list[int],
        series: list[list[int]],
        spacing_mm: float,
        prior_cells: int,
        position_bins: list[int],
        lattice: list[int],
        lattice_spacing_mm: float,
        local: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.spacing_mm, self.series = spacing_mm, series
        self.size_multiple = 2 ** (len(widths) - 1)
        self.guided_widths = [widths[1], widths[0]]
        self.backbone = UNet(widths, classes)
        self.position = PositionHead(widths[2], position_bins)
        self.aligner = Aligner(lattice, lattice_spacing_mm)
        self.prior = AnatomicalPrior(len(structures), prior_cells)
        # Adding this projection equals concatenating the prior and mixing, at a fraction of the memory.
        self.guidance = nn.Linear(len(structures), sum(self.guided_widths), bias=False)
        nn.init.zeros_(self.guidance.weight)
        self.local = Refiner(**local) if local else None
        self.register_buffer("structures", torch.tensor(structures), persistent=False)

    def trunk(self, hu: Tensor, scanned: Tensor) -> Trunk:
        with mixed_precision(hu.device):
            return self.backbone.trunk(network_input(hu, scanned))

    def position_logits(self, trunk: Trunk) -> Tensor:
        with mixed_precision(trunk.cells.device):
            return self.position(trunk.cells)

    def cell_centres(self, cells: tuple[int, ...]) -> Tensor:
        return voxel_centres(cells, torch.tensor(self.spacing_mm * CELL, device=self.structures.device))

    def align(self, position_logits: Tensor, scanned: Tensor) -> Alignment:
        """Fit the prior to one scan, from the cells that are most fully inside it."""
        cover = F.avg_pool3d(scanned[None].float(), CELL)[0]
        inside = cover >= cover.max() / 2
        return self.position.align(position_logits[inside], self.cell_centres(cover.shape)[inside], self.aligner)

    def fitted_prior(self, alignment: Alignment, cells: tuple[int, ...], window: Window) -> Tensor:
        """Half-size (z, y, x, structures) logits in `window`. The spline is smooth, so once per cell is enough."""
        canonical = self.aligner(self.cell_centres(cells)[window], alignment).movedim(-1, 0)[None]
        return self.prior(F.interpolate(canonical, scale_factor=2.0, mode="trilinear")[0].movedim(0, -1))

    def decode(self, trunk: Trunk, prior_logits: Tensor) -> Tensor:
        """(z, y, x, 8, features) of one scan: the eight voxels under each voxel of the fitted prior."""
        with mixed_precision(prior_logits.device):
            guidance = self.guidance(prior_logits.sigmoid())[None].movedim(-1, 1)
            features = self.backbone.finish(trunk, *guidance.split(self.guided_widths, 1))
        return group_voxels(features[0].movedim(0, -1))

    def classify(self, features: Tensor, prior_logits: Tensor) -> Tensor:
        """Class logits for (..., voxels, features), under the veto of (..., structures) prior logits."""
        logits: Tensor = self.backbone.head(features.float())
        veto = torch.zeros_like(logits[..., 0, :])
        veto[..., self.structures] = VETO * F.relu(PLAUSIBLE_LOGIT - prior_logits)
        vetoed = logits - veto[..., None, :]
        # A bone with an implausible number is still a bone: its share goes to the others of its series.
        for first, last in self.series:
            own = (..., slice(first, last + 1))
            regained = logits[own].logsumexp(-1, True) - vetoed[own].clone().logsumexp(-1, True)
            vetoed[own] += regained - veto[own].amin(-1, True)[..., None]
        return vetoed
