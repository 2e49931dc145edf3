"""Training a tracker: each network warms up alone, then they take turns."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from monai.losses.dice import DiceLoss
from torch import Tensor

from anatomotion.models.device import mixed_precision
from anatomotion.models.tracker import Tracker
from anatomotion.models.warping import integrate, resize_field, roughness, warp
from anatomotion.training.adaptive_scoring import AdaptiveScoring
from anatomotion.training.cache import Case, split_patients
from anatomotion.training.cine_batches import CineBatch, centred_batch, random_batch, slice_pairs
from anatomotion.training.loop import Task
from anatomotion.training.recipes import CineRecipe
from anatomotion.training.wall_smoothness import uneven_stretch

DISPLACEMENT_WARM_UP_ENDS = 0.06
SCORE_WARM_UP_ENDS = 0.09
# The score network is small and settles early, so its turn gets only this many of the batch's pairs.
SCORE_PAIRS = 2


@dataclass(frozen=True)
class _Match:
    """Both directions of a batch: entry i of each tensor lies on frame i's grid and draws on its partner."""

    velocity: Tensor
    half_size_fields: Tensor
    fields: Tensor
    squared_residual: Tensor
    imaged: Tensor
    anatomy_logits: Tensor


def _partners(batch: Tensor) -> Tensor:
    return batch.roll(len(batch) // 2, 0)


class RegistrationTask(Task):
    def __init__(self, cache: dict[str, Case], recipe: CineRecipe, device: torch.device) -> None:
        super().__init__()
        self.network, self.recipe, self.device = Tracker(**recipe.architecture()), recipe, device
        self.scoring = AdaptiveScoring(recipe.score_trust, recipe.score_smoothness)
        self.to(device)
        training, planes, validation = split_patients(cache, recipe.validate_every_nth_patient)
        self.pairs, self.long_axis = slice_pairs(training, device), slice_pairs(planes, device)
        self.held_out = [slice_pairs([case], device) for case in validation]
        self.overlap_loss = DiceLoss(batch=True, squared_pred=True)
        self.optimisers = {
            name: torch.optim.AdamW(part.parameters(), recipe.learning_rate, weight_decay=0.05, fused=True)
            for name, part in self.network.named_children()
        }

    def losses(self, fraction: float) -> Iterator[tuple[str, Tensor]]:
        batch = random_batch(self.pairs, self.long_axis, self.recipe)
        if not DISPLACEMENT_WARM_UP_ENDS <= fraction < SCORE_WARM_UP_ENDS:
            yield "displacement", self._displacement_loss(batch, scored=fraction >= SCORE_WARM_UP_ENDS)
        if fraction >= DISPLACEMENT_WARM_UP_ENDS:
            yield "score", self._score_loss(batch.frames.unflatten(0, (2, -1))[:, -SCORE_PAIRS:].flatten(0, 1))

    def validate(self) -> dict[str, float]:
        """Dice of the ED labels moved to ES, per patient, on the network's grid."""
        scores = []
        for pairs in self.held_out:
            frames, labels = centred_batch(pairs, self.recipe)
            moved = warp(_partners(labels), self._match(frames).fields)
            scores.append(1 - self.overlap_loss(moved[len(pairs) :].round(), labels[len(pairs) :].round()))
        return {"validation_dice": float(torch.stack(scores).mean())} if scores else {}

    def _match(self, frames: Tensor) -> _Match:
        network = self.network.displacement
        with mixed_precision(self.device):
            pyramid = network.features(frames)
            sources, targets = zip(*(level.chunk(2) for level in pyramid), strict=True)
            velocity = network(sources, targets)
            anatomy_logits = network.anatomy(pyramid[-1]).float().contiguous()
        half_size = integrate(torch.cat([-velocity, velocity]))
        fields = resize_field(half_size, frames.shape[2:])
        residual = frames - warp(_partners(frames), fields)
        return _Match(velocity, half_size, fields, residual.square(), (frames + _partners(frames)) > 0, anatomy_logits)

    def _displacement_loss(self, batch: CineBatch, scored: bool) -> Tensor:
        recipe, match = self.recipe, self._match(batch.frames)
        self.network.score.eval()
        with torch.no_grad(), mixed_precision(self.device):
            score = self.network.score(batch.frames) if scored else torch.ones_like(batch.frames)
        on_targets = match.fields.chunk(2)[1][: len(batch.known_fields)]
        motion_error = F.smooth_l1_loss(on_targets, batch.known_fields, beta=0.2)
        shares = F.avg_pool2d(batch.labels, 2)
        by_name = dict(zip(recipe.classes.values(), shares.split(1, 1), strict=True))
        cavity, wall = by_name["left_ventricle"], by_name["myocardium"]
        overlap = self.overlap_loss(warp(_partners(batch.labels), match.fields), batch.labels)
        loss: Tensor = (
            self.scoring.displacement_loss(match.squared_residual, score, match.imaged)
            + recipe.smoothness * 2 * roughness(match.velocity, recipe.steep_velocity)
            + recipe.wall_smoothness * uneven_stretch(match.half_size_fields, cavity, wall)
            + recipe.known_motion_weight * motion_error
            + recipe.label_weight * (overlap + self._anatomy_loss(match.anatomy_logits, shares) / 2)
        )
        return loss

    def _anatomy_loss(self, logits: Tensor, shares: Tensor) -> Tensor:
        with_background = torch.cat([1 - shares.sum(1, keepdim=True), shares], 1)
        return F.cross_entropy(logits, with_background) + self.overlap_loss(logits.softmax(1)[:, 1:], shares)

    def _score_loss(self, frames: Tensor) -> Tensor:
        self.network.displacement.eval()
        self.network.score.train()
        with torch.no_grad():
            match = self._match(frames)
        with mixed_precision(self.device):
            score = self.network.score(frames)
        return self.scoring.score_loss(match.squared_residual, score, match.imaged)
