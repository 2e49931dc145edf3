"""Training the local stage to mend the global stage's outlines."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from anatomotion.models.alignment import voxel_centres
from anatomotion.models.refiner import Refiner, fine_positions
from anatomotion.training.cache import Case
from anatomotion.training.ct_batches import CtCase, draw_case, nearest_voxels, random_matrix
from anatomotion.training.degradation import degraded
from anatomotion.training.loop import Task
from anatomotion.training.overlap_losses import mean_dice, partial_label_loss
from anatomotion.training.random_fields import pick, smooth_noise, uniform
from anatomotion.training.recipes import LocalRecipe
from anatomotion.training.synthesis import synthesise

# Of the voxels at model-labelled structures, this share is scored.
MODEL_LABELLED_SHARE = 0.25
VALIDATION_PATCHES = 40
RIM = 2


@dataclass(frozen=True)
class _Patch:
    """`families` is the truth. `guide` is (families, z, y, x), at half the size of the others."""

    hu: Tensor
    scanned: Tensor
    families: Tensor
    model_labelled: Tensor
    guide: Tensor


class LocalTask(Task):
    def __init__(self, cache: dict[str, Case], recipe: LocalRecipe, device: torch.device) -> None:
        super().__init__()
        self.network, self.recipe = Refiner(**recipe.stage_architecture()).to(device), recipe
        held_out = recipe.global_stage.validation_cases
        self.cases = [CtCase(case, device) for name, case in cache.items() if name not in held_out]
        self.held_out = [CtCase(cache[name], device) for name in held_out if name in cache]
        self.optimisers = {
            "local": torch.optim.AdamW(self.parameters(), recipe.learning_rate, weight_decay=0.1, fused=True)
        }

    def losses(self, fraction: float) -> Iterator[tuple[str, Tensor]]:
        cases = [draw_case(self.cases, self.recipe.synthetic_share) for _ in range(self.recipe.batch_size)]
        patches = [self._patch(case, augment=True) for case in cases]
        yield "local", torch.stack(list(map(self._loss, patches, self._features(patches)))).mean()

    def validate(self) -> dict[str, float]:
        """Dice of the families in random patches, with the local stage and with its guide alone."""
        if not self.held_out:
            return {}
        columns = []
        for _ in range(VALIDATION_PATCHES):
            patch = self._patch(self.held_out[pick(len(self.held_out))], augment=False)
            used = patch.scanned & ~patch.model_labelled
            present, logits = self._logits(patch, self._features([patch])[0], used)
            plain = F.interpolate(patch.guide[None], scale_factor=2.0, mode="trilinear")[0][:, used].argmax(0)
            columns.append(torch.stack([patch.families[used], present[logits.argmax(1)], plain]))
        truth, refined, plain = torch.cat(columns, 1)
        return {"validation_dice": mean_dice(refined, truth), "validation_guide_dice": mean_dice(plain, truth)}

    def _features(self, patches: list[_Patch]) -> Tensor:
        features: Tensor = self.network(
            *map(torch.stack, zip(*((p.hu, p.scanned, p.guide) for p in patches), strict=True))
        )
        return features

    def _loss(self, patch: _Patch, features: Tensor) -> Tensor:
        near = F.max_pool3d((patch.guide[:1] < 0.995).float(), 3, 1, 1)
        near = F.interpolate(near[None], scale_factor=2.0)[0, 0].bool() | (patch.families > 0)
        share = torch.where(patch.model_labelled, MODEL_LABELLED_SHARE, 1.0) * near * patch.scanned
        used = F.pad(share[RIM:-RIM, RIM:-RIM, RIM:-RIM], (RIM,) * 6) / 2 > torch.rand_like(share)
        used[(self.recipe.patch // 2,) * 3] = True
        present, logits = self._logits(patch, features, used)
        labels = torch.bucketize(patch.families[used], present)
        # A patch with a handful of voxels must not weigh as much as a full one.
        return partial_label_loss(logits, labels, present >= 0) * min(1, len(labels) / 3000)

    def _logits(self, patch: _Patch, features: Tensor, used: Tensor) -> tuple[Tensor, Tensor]:
        """The families that matter in this patch, background first, and their logits at the used voxels."""
        matters = patch.guide.flatten(1).amax(1) > 0.01
        matters[F.pad(patch.families[used], (1, 0))] = True
        present = matters.nonzero()[:, 0]
        positions = fine_positions(used.nonzero(), used.shape)
        return present, self.network.logits(features[used], patch.guide[present], positions, present)

    def _patch(self, case: CtCase, augment: bool) -> _Patch:
        device, size = case.labels.device, self.recipe.patch
        family_of, fine_mm = self.network.family_of, self.recipe.global_stage.spacing_mm / 2
        matrix = random_matrix(device, 15, 0.12, 0.15) if augment else torch.eye(3, device=device)
        centre = case.random_point(family_of) + torch.randn(3, device=device) * 8

        def grid(voxels: int) -> Tensor:
            points = voxel_centres((voxels,) * 3, centre.new_tensor(fine_mm * size / voxels))
            return (points @ matrix.T + centre) * 2 / case.extent_mm

        fine, coarse = grid(size), grid(size // 2)
        labels = nearest_voxels(case.labels, fine).long()
        if case.synthetic:
            hu = synthesise(nearest_voxels(case.arrays["tissues"], grid(2 * size)))
        else:
            source = case.arrays["hu"].float()[None, None]
            hu = F.grid_sample(source, fine[None], padding_mode="border", align_corners=False)[0, 0]
        if augment:
            hu = degraded(hu, labels, fine_mm, self.recipe.class_contrast_hu)
            # The global stage knows these subjects too well, so its outlines are pushed about as on a new one.
            push_mm = sum(smooth_noise(3, coarse.shape[:3], cell, device) * uniform(0, 2) for cell in (3, 8))
            coarse = coarse + torch.movedim(torch.as_tensor(push_mm), 0, -1) * 2 / case.extent_mm
        guide, guessed = self._guide(case, coarse)
        if augment:
            doubt = smooth_noise(len(guide), guide.shape[1:], 5, device) * uniform(0, 1)
            guide = F.normalize(guide.pow(uniform(0.55, 1.2)) * doubt.exp(), 1, 0)
        model_labelled = F.interpolate(guessed[None, None], scale_factor=2.0)[0, 0] > 0.02
        model_labelled |= ~case.arrays["annotated"][labels]
        return _Patch(hu, (fine.abs() < 1).all(-1), family_of[labels], model_labelled, guide)

    def _guide(self, case: CtCase, grid: Tensor) -> tuple[Tensor, Tensor]:
        """The probability of each family at `grid`, and that of the classes which the case did not annotate."""
        size = grid.new_tensor(case.arrays["guide_labels"].shape[2::-1])
        indices = (((grid + 1) * size - 1) / 2).clamp(size * 0, size - 1)
        low, high = indices.flatten(0, 2).aminmax(dim=0)
        box = tuple(slice(int(low[axis]), int(high[axis]) + 2) for axis in (2, 1, 0))
        labels, shares = case.arrays["guide_labels"][box].long(), case.arrays["guide_shares"][box] / 255
        dense = shares.new_zeros(*labels.shape[:3], self.network.families + 1)
        dense.scatter_add_(-1, self.network.family_of[labels], shares)
        dense[..., -1] = (shares * ~case.arrays["annotated"][labels]).sum(-1)
        in_box = (2 * (indices - low.floor()) + 1) / grid.new_tensor(labels.shape[2::-1]) - 1
        sampled = F.grid_sample(dense.movedim(-1, 0)[None], in_box[None], padding_mode="border", align_corners=False)
        return sampled[0, :-1], sampled[0, -1]
