"""Training an outliner, with and without a guide from another frame."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from monai.losses.dice import DiceLoss
from torch import Tensor

from anatomotion.models.device import mixed_precision
from anatomotion.models.outliner import PHOTO_SPREAD, Outliner, make_guide, with_neighbours
from anatomotion.models.warping import integrate, pixel_centres
from anatomotion.training.cache import Case, split_patients
from anatomotion.training.cine_batches import random_matrix
from anatomotion.training.loop import Task
from anatomotion.training.open_valve import with_open_valve
from anatomotion.training.random_fields import chance, pick, smooth_noise, uniform
from anatomotion.training.recipes import OutlineRecipe

ED, ES = 0, 1


@dataclass(frozen=True)
class _Slice:
    """Both phases. `fields` lie on each phase and pull the other, in units of half the extent."""

    frames: Tensor
    labels: Tensor
    fields: Tensor


def _slices(case: Case, stacked: bool, device: torch.device) -> list[_Slice]:
    frames, labels, velocity = (torch.tensor(case[key], device=device) for key in ("frames", "labels", "velocity"))
    frames = with_neighbours(frames) if stacked else frames[:, :, None].expand(-1, -1, 3, -1, -1)
    fields = [integrate(sign * velocity.float()) * 2 / velocity.shape[-1] for sign in (-1, 1)]
    return [_Slice(*parts) for parts in zip(frames.unbind(1), labels.unbind(1), torch.stack(fields, 1), strict=True)]


def _at(maps: Tensor, positions: Tensor, mode: str = "bilinear") -> Tensor:
    return F.grid_sample(maps[None].float(), positions[None], mode, align_corners=False)[0]


class OutlineTask(Task):
    def __init__(self, cache: dict[str, Case], recipe: OutlineRecipe, device: torch.device) -> None:
        super().__init__()
        self.network, self.recipe, self.device = Outliner(**recipe.stage_architecture()), recipe, device
        self.to(device)
        training, planes, held_out = split_patients(cache, recipe.tracking.validate_every_nth_patient)
        self.held_out = [_slices(case, True, device) for case in held_out]
        self.slices = [item for case in training for item in _slices(case, True, device)]
        self.long_axis = [item for case in planes for item in _slices(case, False, device)]
        crop, cached = recipe.tracking.crop, self.slices[0].frames.shape[-1]
        self.pixel, self.window = 2 / cached, pixel_centres((crop, crop), device) * crop / cached
        self.values = torch.arange(1, len(recipe.tracking.classes) + 1, device=device)[:, None, None]
        self.overlap_loss = DiceLoss(batch=True, squared_pred=True)
        parameters = self.network.parameters()
        self.optimisers = {
            "outline": torch.optim.AdamW(parameters, recipe.learning_rate, weight_decay=0.05, fused=True)
        }

    def losses(self, fraction: float) -> Iterator[tuple[str, Tensor]]:
        samples = [self._random_sample() for _ in range(self.recipe.batch_size)]
        slices, guide, shares = map(torch.stack, zip(*samples, strict=True))
        with mixed_precision(self.device):
            logits = self.network(slices, guide)
        log_chances = logits.log_softmax(1)
        entropy = -(torch.cat([1 - shares.sum(1, keepdim=True), shares], 1) * log_chances).sum(1).mean()
        yield "outline", 2 * entropy + self.overlap_loss(log_chances[:, 1:].exp(), shares)

    def validate(self) -> dict[str, float]:
        """Dice per patient on the network's grid: alone at both phases, and at ES with ED as the guide."""
        scores: dict[str, list[Tensor]] = {}
        for items in self.held_out:
            for name, phase, guided in (("ed_dice", ED, False), ("es_dice", ES, False), ("guided_dice", ES, True)):
                samples = [self._sample(item, phase, self.window, 1 - phase) for item in items]
                slices, guide, shares = map(torch.stack, zip(*samples, strict=True))
                found = self.network(slices, guide * guided).argmax(1, keepdim=True) == self.values
                scores.setdefault(name, []).append(1 - self.overlap_loss(found.float(), shares.round()))
        return {f"validation_{name}": float(torch.stack(values).mean()) for name, values in scores.items()}

    def _sample(
        self, item: _Slice, phase: int, positions: Tensor, guiding: int, error: Tensor | float = 0, follow: float = 1
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Slices, guide and true shares. The guide follows that share of the tracked motion, and is off by `error`."""
        slices = _at(item.frames[phase], positions, "bicubic").clamp(0, 255) / 255
        motion = _at(item.fields[phase], positions).movedim(0, -1)
        sources = positions + error + motion * (follow if guiding != phase else 0)
        # A guide of the same phase pretends to have come some way, as between ED and ES.
        origins = positions if guiding != phase else positions - motion * uniform(0, 0.8)
        one_hot = (item.labels[guiding] == self.values).float()
        moved_frame = _at(item.frames[guiding, 1:2], sources) / 255
        parts = (slices[1:2], moved_frame, _at(one_hot, sources), _at(one_hot, origins))
        return slices, make_guide(*(part[None] for part in parts))[0], _at(item.labels[phase] == self.values, positions)

    def _random_sample(self) -> tuple[Tensor, Tensor, Tensor]:
        recipe, device = self.recipe, self.device
        items = self.long_axis if self.long_axis and chance(recipe.tracking.long_axis_share) else self.slices
        item, draw, shape = items[pick(len(items))], uniform(0, 1), self.window.shape[:2]
        unguided = draw < recipe.unguided_share
        from_other_phase = not unguided and draw < recipe.unguided_share + recipe.other_phase_share
        phase = ES if chance(0.85 if from_other_phase else 0.4) else ED
        # Far-off views show what lies around a heart, so that it can be found in a whole field of view.
        shift = torch.randn(2, device=device) * (28 if unguided and chance(0.2) else 6)
        bends, error = (smooth_noise(2, shape, cell, device).movedim(0, -1) * self.pixel for cell in (32, 16))
        positions = self.window @ random_matrix(recipe.tracking, device).T + shift * self.pixel + bends * 1.8
        guiding = 1 - phase if from_other_phase else phase
        slices, guide, shares = self._sample(
            item, phase, positions, guiding, error * uniform(0, 1.0), uniform(0.75, 1.1)
        )
        if chance(recipe.open_valve_share):
            opened = with_open_valve(slices[1], shares)
            guide[0] += (slices[1] - opened) / PHOTO_SPREAD
            slices = opened.expand_as(slices)
        guide[0] += torch.randn_like(guide[0]) * uniform(0, 0.45) ** 2
        return _other_scanner(slices, shares), guide * (not unguided), shares


def _other_scanner(slices: Tensor, shares: Tensor) -> Tensor:
    """Another contrast, shading, sharpness, noise and slice order; sometimes a slice on its own."""
    slices = slices[[1, 1, 1]] if chance(0.15) else slices.flip(0) if chance(0.5) else slices
    shading = smooth_noise(1, slices.shape[1:], 48, slices.device) * 0.14 + uniform(-0.35, 0.3)
    by_class = torch.einsum("c,chw->hw", torch.randn(len(shares), device=slices.device) * 0.07, shares)
    slices = slices ** (2 ** uniform(-0.6, 0.7)) * (shading + by_class).exp()
    if chance(0.3):
        slices = slices.lerp(F.avg_pool2d(slices, 3, 1, 1), uniform(-0.8, 1))
    return (slices + torch.randn_like(slices) * uniform(0, 0.24) ** 2 * (slices > 0)).clamp(0, 1)
