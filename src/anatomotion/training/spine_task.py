"""Training the bone finder on spines that are bent, worn and mislabelled at random."""

import math
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from anatomotion.anatomy.spine import SACRUM, T1
from anatomotion.models.alignment import voxel_centres
from anatomotion.models.bone_finder import BoneFinder
from anatomotion.training.cache import Case
from anatomotion.training.ct_batches import nearest_voxels, random_cut, random_matrix
from anatomotion.training.loop import Task
from anatomotion.training.random_fields import chance, pick, smooth_noise, uniform
from anatomotion.training.recipes import SpineRecipe

VALIDATION_PATCHES = 20
NECK_REPEATS = 3


class SpineTask(Task):
    def __init__(self, cache: dict[str, Case], recipe: SpineRecipe, device: torch.device) -> None:
        super().__init__()
        self.network, self.recipe = BoneFinder(**recipe.architecture()).to(device), recipe
        cases = {
            name: {key: torch.tensor(array, device=device) for key, array in case.items()}
            for name, case in cache.items()
        }
        # The neck's vertebrae are the hardest to tell apart and the rarest in the data.
        whole = [
            (name, centre)
            for name, case in cases.items()
            for level, centre in enumerate(case["centres_mm"], start=SACRUM - 1)
            for _ in range(NECK_REPEATS if level >= T1 else 1)
            if centre.isfinite().all()
        ]
        self.vertebrae = [(cases[name], centre) for name, centre in whole if name not in recipe.validation_cases]
        self.held_out = [(cases[name], centre) for name, centre in whole if name in recipe.validation_cases]
        self.positions = voxel_centres(recipe.patch, torch.tensor(recipe.spacing_mm, device=device))
        self.optimisers = {
            "numbering": torch.optim.AdamW(self.parameters(), recipe.learning_rate, weight_decay=0.05, fused=True)
        }

    def losses(self, fraction: float) -> Iterator[tuple[str, Tensor]]:
        errors = [self._errors(*self.vertebrae[pick(len(self.vertebrae))]) for _ in range(self.recipe.batch_size)]
        miss_mm, naming = torch.stack(errors).mean(0)
        yield "numbering", miss_mm / 10 + self.recipe.naming_weight * naming

    def validate(self) -> dict[str, float]:
        if not self.held_out:
            return {}
        errors = [self._errors(*self.held_out[pick(len(self.held_out))]) for _ in range(VALIDATION_PATCHES)]
        return dict(zip(("validation_miss_mm", "validation_naming"), torch.stack(errors).mean(0).tolist(), strict=True))

    def _errors(self, case: dict[str, Tensor], centre: Tensor) -> Tensor:
        """How far the voxels of one random patch miss their centres, and their cross-entropy over the levels."""
        levels, scanned, centres = self._sample(case, centre)
        shown = _mislabelled(_worn(levels)) * scanned
        truth = F.max_pool3d((levels * (shown > 0))[None].float(), 2)[0].long()
        used = truth > 0
        steps, logits = self.network.answer(self.network(shown[None], scanned[None])[0][used])
        wanted = centres[truth[used]] - self.positions[used]
        known = wanted.isfinite().all(1)
        miss = F.smooth_l1_loss(steps[known], wanted[known], reduction="sum") / known.sum().clamp_min(500)
        naming = F.cross_entropy(logits, truth[used] - 1, reduction="sum", label_smoothing=0.05)
        return torch.stack([miss, naming / used.sum().clamp_min(500)])

    def _sample(self, case: dict[str, Tensor], centre: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Levels and the scan's mask at half the network's spacing, and each level's centre in the patch."""
        device = centre.device
        matrix = random_matrix(device, degrees=22, axis_scale=0.15, scale=0.22)
        centre = centre + torch.randn(3, device=device) * centre.new_tensor([5, 6, 15])
        waves, phases = torch.randn(3, 6, device=device) / 40, torch.rand(6, device=device) * math.tau
        amplitudes = torch.randn(6, 3, device=device) * uniform(0, 3)

        def bend(points: Tensor) -> Tensor:
            return (points @ waves + phases).sin() @ amplitudes

        coarse = ((self.positions + bend(self.positions)) @ matrix.T + centre).movedim(-1, 0)
        in_scan = F.interpolate(coarse[None], scale_factor=2.0, mode="trilinear")[0].movedim(0, -1)
        if chance(0.45):
            voxel_mm = torch.rand(3, device=device) * centre.new_tensor([3.0, 3.0, 4.0]) + 1
            in_scan = (in_scan / voxel_mm).round() * voxel_mm
        grid = in_scan * 2 / case["extent_mm"]
        inside = (grid.abs() < 1).all(-1)
        levels = nearest_voxels(case["levels"], grid) * inside
        unbent = centres = (case["centres_mm"] - centre) @ torch.linalg.inv(matrix).T
        for _ in range(8):
            centres = unbent - bend(centres)
        # Many label maps have no sacrum, or stop short of the scan's edge.
        if chance(0.3):
            levels = levels * (levels > 2)
        cut = random_cut(levels.shape, (0.3, 0.0, 0.2), device)[0]
        return levels, cut & (inside | chance(0.3)), centres


def _worn(levels: Tensor) -> Tensor:
    """As a coarse network draws them: discs bridged, thin processes lost, pieces missing."""
    if chance(0.3):
        return levels
    coarse = F.max_pool3d(levels[None].float(), 2)
    share = F.avg_pool3d((levels > 0)[None].float(), 2)
    share = share.lerp(F.avg_pool3d(share, 3, 1, 1), uniform(0, 1))
    share = share * (1 + smooth_noise(1, share.shape[1:], 5, levels.device) * uniform(0, 0.45))
    kept = F.interpolate(share[None], scale_factor=2.0, mode="trilinear")[0, 0] > uniform(0.18, 0.55)
    return torch.where(levels > 0, levels, F.interpolate(coarse[None], scale_factor=2.0)[0, 0].byte()) * kept


def _mislabelled(levels: Tensor) -> Tensor:
    """Neighbours that share a label, and labels that change within a bone."""
    if chance(0.25):
        return levels
    merged = (torch.rand(256, device=levels.device) > uniform(0, 0.8)).cumsum(0)[levels.int()]
    drift = smooth_noise(1, levels.shape, uniform(12, 50), levels.device)[0] * uniform(0, 1.2)
    return (merged + (drift + uniform(0, 1)).floor().long() + 20) * (levels > 0)
