"""Training a segmenter: the backbone, the head that places the scan, and the prior itself."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from anatomotion.models.alignment import Alignment
from anatomotion.models.segmenter import Segmenter
from anatomotion.models.unet import CELL, Trunk, Window, group_voxels, scaled
from anatomotion.training.cache import PRIOR_ENTRY, Case
from anatomotion.training.ct_batches import CtCase, Patch, draw_case
from anatomotion.training.loop import Task
from anatomotion.training.overlap_losses import centroid_loss, mean_dice, partial_label_loss
from anatomotion.training.random_fields import chance
from anatomotion.training.recipes import CtRecipe

# With a frozen trunk: the share of the steps that train the position head alone.
POSITION_WARM_UP_ENDS = 0.6
UNLABELLED_CELL_WEIGHT = 0.05


class SegmentationTask(Task):
    """With `warm`, the backbone is already trained. Freezing its trunk then lets a CPU take the steps."""

    def __init__(
        self,
        network: Segmenter,
        recipe: CtRecipe,
        training: list[Case],
        validation: list[Case],
        device: torch.device,
        warm: bool,
    ) -> None:
        super().__init__()
        self.network, self.recipe, self.warm = network.to(device), recipe, warm
        self.frozen = warm and recipe.freeze_trunk
        self.cases = [CtCase(case, device) for case in training]
        self.held_out = [CtCase(case, device) for case in validation]
        rate = recipe.learning_rate
        *convolutions, weight, bias = network.backbone.parameters()
        groups: list[dict[str, Any]] = [
            {"params": convolutions, "lr": rate * (recipe.warm_backbone_rate if warm else 1)},
            {"params": [weight, bias], "lr": rate * (recipe.warm_backbone_rate if self.frozen else 1)},
            {"params": [*network.position.parameters(), *network.guidance.parameters()]},
            {"params": network.prior.parameters(), "lr": rate * 3, "weight_decay": 0.0, "eps": 1e-5},
        ]
        self.optimisers = {"segmentation": torch.optim.AdamW(groups, rate, weight_decay=0.03, fused=True)}

    @classmethod
    def of(cls, cache: dict[str, Case], recipe: CtRecipe, device: torch.device, warm: bool) -> "SegmentationTask":
        network = Segmenter(**recipe.architecture())
        network.prior.load_state_dict({key: torch.tensor(array) for key, array in cache[PRIOR_ENTRY].items()})
        training = [case for name, case in cache.items() if name not in (PRIOR_ENTRY, *recipe.validation_cases)]
        return cls(
            network, recipe, training, [cache[name] for name in recipe.validation_cases if name in cache], device, warm
        )

    def losses(self, fraction: float) -> Iterator[tuple[str, Tensor]]:
        if self.warm:
            # One patch a step cannot estimate batch statistics.
            self.network.backbone.eval()
        cases = [draw_case(self.cases, self.recipe.synthetic_share) for _ in range(self.recipe.batch_size)]
        patches = [case.random_patch(self.network.aligner, self.recipe) for case in cases]
        with torch.set_grad_enabled(not self.frozen):
            trunk = self._trunk(patches)
        losses = []
        for sample, (patch, position) in enumerate(zip(patches, self.network.position_logits(trunk), strict=True)):
            losses.append(self._position_loss(position, patch))
            if not self.frozen or fraction >= POSITION_WARM_UP_ENDS:
                alignment = _disturbed(self.network.align(position, patch.scanned))
                window = self._random_window(patch)
                losses.append(self._decoding_loss(trunk.crop(window, sample), alignment, patch, window))
        yield "segmentation", torch.stack(losses).sum() / len(patches)

    def validate(self) -> dict[str, float]:
        """Mean Dice of the prediction and of the fitted prior alone, over the structures in each central patch."""
        network, scores = self.network, []
        for case in self.held_out:
            patch = case.central_patch(network.aligner, self.recipe)
            trunk, cells = self._trunk([patch]), patch.canonical.shape[:3]
            alignment = network.align(network.position_logits(trunk)[0], patch.scanned)
            prior = network.fitted_prior(alignment, cells, tuple(slice(0, n) for n in cells))
            predicted = network.classify(network.decode(trunk, prior), prior).argmax(-1)
            expected = self._as_class_logits(prior).argmax(-1, keepdim=True).expand_as(predicted)
            labels, scanned = (group_voxels(volume)[..., 0] for volume in (patch.labels, patch.scanned))
            truth = labels * torch.isin(labels, network.structures)
            scores.append(torch.tensor([mean_dice(guess[scanned], truth[scanned]) for guess in (predicted, expected)]))
        names = ("validation_dice", "validation_prior_dice")
        return dict(zip(names, torch.stack(scores).mean(0).tolist(), strict=True)) if scores else {}

    def _trunk(self, patches: list[Patch]) -> Trunk:
        return self.network.trunk(torch.stack([p.hu for p in patches]), torch.stack([p.scanned for p in patches]))

    def _position_loss(self, logits: Tensor, patch: Patch) -> Tensor:
        """A case's alignment is only known near its labels; elsewhere cells learn just enough to be unsure."""
        labelled, scanned = (
            F.avg_pool3d(m[None].float(), CELL)[0] for m in ((patch.labels > 0) & patch.scanned, patch.scanned)
        )
        weight = labelled.sqrt() + UNLABELLED_CELL_WEIGHT * scanned * patch.annotated.float().mean().gt(0.5)
        used = weight > 0
        losses = self.network.position.loss(logits[used], patch.canonical[used])
        return (losses * weight[used]).sum() / weight.sum().clamp_min(200)

    def _random_window(self, patch: Patch) -> Window:
        """Cells to decode, around a scanned voxel that is labelled if any is."""
        size, cells = self.recipe.decoded_patch // CELL, len(patch.canonical)
        step = (slice(None, None, CELL),) * 3
        interest = patch.scanned[step] * ((patch.labels[step] > 0) + 1e-3) + 1e-9
        centre = torch.unravel_index(interest.flatten().multinomial(1)[0], interest.shape)
        starts = [min(max(int(index) - size // 2, 0), cells - size) for index in centre]
        return tuple(slice(start, start + size) for start in starts)

    def _decoding_loss(self, trunk: Trunk, alignment: Alignment, patch: Patch, window: Window) -> Tensor:
        network = self.network
        prior = network.fitted_prior(alignment, patch.canonical.shape[:3], window)
        features = network.decode(trunk, prior)
        labels, scanned = (
            group_voxels(volume[scaled(window, CELL)])[..., 0] for volume in (patch.labels, patch.scanned)
        )
        # The window's rim lacks context.
        used = torch.zeros_like(scanned[..., 0])
        used[2:-2, 2:-2, 2:-2] = scanned[2:-2, 2:-2, 2:-2].all(-1)
        if not used.any():
            return features.new_zeros((), dtype=torch.float32)
        centroids = centroid_loss(prior.sigmoid(), labels[..., :1] == network.structures, used)
        voxels = torch.randperm(8)[: self.recipe.scored_voxels]
        labels, prior = labels[used][:, voxels], prior[used]
        logits = network.classify(features[used][:, voxels], prior)
        with_prior = torch.where(torch.isin(labels[:, 0], network.structures), labels[:, 0], 0)
        prediction_loss = partial_label_loss(logits.flatten(0, 1), labels.flatten(), patch.annotated)
        prior_loss = partial_label_loss(self._as_class_logits(prior), with_prior, patch.annotated)
        return prediction_loss + self.recipe.prior_weight * prior_loss + self.recipe.centroid_weight * centroids

    def _as_class_logits(self, prior: Tensor) -> Tensor:
        logits = prior.new_full((*prior.shape[:-1], self.network.backbone.head.out_features), -30.0)
        logits[..., 0] = 0
        logits[..., self.network.structures] = prior
        return logits


def _disturbed(alignment: Alignment) -> Alignment:
    """The prior fits training subjects better than it will fit new ones, and the decoder must not count on that."""
    error_mm = torch.randn_like(alignment.shift) * (9 if chance(0.3) else 3)
    return replace(alignment, shift=alignment.shift + error_mm)
