"""Augmented CT patches, made on the training device."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from anatomotion.models.alignment import Aligner, Alignment, voxel_centres
from anatomotion.models.unet import CELL
from anatomotion.training.cache import Case
from anatomotion.training.random_fields import chance, pick, smooth_noise, uniform
from anatomotion.training.recipes import TorsoRecipe
from anatomotion.training.synthesis import synthesise

CUT_CHANCE_PER_AXIS = (0.5, 0.2, 0.3)
NARROWEST_CUT_VOXELS = 12


@dataclass(frozen=True)
class Patch:
    """[z, y, x] tensors. `canonical` is each cell's true place in the prior, and `annotated` has a flag per class."""

    hu: Tensor
    scanned: Tensor
    labels: Tensor
    canonical: Tensor
    annotated: Tensor


class CtCase:
    """A cached case on the device."""

    def __init__(self, case: Case, device: torch.device) -> None:
        self.arrays = {key: torch.tensor(array, device=device) for key, array in case.items()}
        self.synthetic = "hu" not in case
        self.alignment = Alignment(*(self.arrays[key] for key in ("linear", "shift", "offsets")))
        self.extent_mm = self.arrays["extent_mm"]
        self.labels = self.arrays["labels"]
        self.centres_mm = self._points_per_class()

    def _points_per_class(self) -> list[Tensor]:
        """Patches are centred class by class, so that a rib is seen as often as the liver."""
        indices = self.labels.nonzero()[::23]
        points = ((indices + 0.5) / indices.new_tensor(self.labels.shape) - 0.5).flip(1) * self.extent_mm
        classes = self.labels[tuple(indices.T)]
        return [points[classes == label] for label in torch.unique(classes)]

    def random_patch(self, aligner: Aligner, recipe: TorsoRecipe) -> Patch:
        device, cells = self.labels.device, (recipe.patch // CELL,) * 3
        points = self.centres_mm[pick(len(self.centres_mm))]
        # As in use, a scan that is smaller than the patch lies in its middle.
        slack = F.relu(self.extent_mm - recipe.patch * recipe.spacing_mm) / 2 + 20
        matrix = _random_matrix(device)
        elastic = smooth_noise(3, cells, 8, device) * 4 + smooth_noise(3, cells, 3, device) * 1.5
        cut, middle = _random_cut(recipe.patch, device)
        reach = torch.where(middle, self.extent_mm / 2, slack)
        centre = (points[pick(len(points))] + torch.randn(3, device=device) * 15).clamp(-reach, reach)
        patch = self._sample(matrix, centre, elastic, aligner, recipe)
        hu = _degrade(patch.hu + _class_offsets(patch.labels, len(patch.annotated)))
        return Patch(hu, patch.scanned & cut, patch.labels, patch.canonical, patch.annotated)

    def central_patch(self, aligner: Aligner, recipe: TorsoRecipe) -> Patch:
        identity = torch.eye(3, device=self.labels.device)
        return self._sample(
            identity, identity[0] * 0, identity.new_zeros(3, *(recipe.patch // CELL,) * 3), aligner, recipe
        )

    def _sample(self, matrix: Tensor, centre: Tensor, elastic: Tensor, aligner: Aligner, recipe: TorsoRecipe) -> Patch:
        def in_scan(step_mm: float, warp: Tensor) -> Tensor:
            return voxel_centres(warp.shape[1:], centre.new_tensor(step_mm)) @ matrix.T + centre + warp.movedim(0, -1)

        fine_elastic = F.interpolate(elastic[None], scale_factor=float(CELL), mode="trilinear")[0]
        grid = in_scan(recipe.spacing_mm, fine_elastic) * 2 / self.extent_mm
        source = synthesise(self.arrays["tissues"]) if self.synthetic else self.arrays["hu"].float()
        hu = F.grid_sample(source[None, None], grid[None], padding_mode="border", align_corners=False)[0, 0]
        size = grid.new_tensor(self.labels.shape[::-1])
        x, y, z = ((grid + 1) / 2 * size).clamp(size * 0, size - 1).int().unbind(-1)
        canonical = aligner(in_scan(recipe.spacing_mm * CELL, elastic), self.alignment)
        return Patch(hu, (grid.abs() < 1).all(-1), self.labels[z, y, x].long(), canonical, self.arrays["annotated"])


def _random_matrix(device: torch.device) -> Tensor:
    """A small rotation and scaling. Never a mirroring: the body is not symmetric."""
    angles = (torch.rand(3, 3, device=device) * 2 - 1).triu(1) * math.radians(12)
    scales = (torch.rand(3, device=device) * 2 - 1) * 0.08 + uniform(-0.1, 0.1)
    return torch.matrix_exp(angles - angles.T) * scales.exp()


def _random_cut(size: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The mask of a narrower field of view about the patch's middle, and which (x, y, z) axes it cuts."""
    cut_axes = [chance(probability) for probability in CUT_CHANCE_PER_AXIS]
    mask = torch.zeros(size, size, size, dtype=torch.bool, device=device)
    margins = [pick((size - NARROWEST_CUT_VOXELS * (2 if axis else 1)) // 2) * cut for axis, cut in enumerate(cut_axes)]
    mask[tuple(slice(margin, size - margin) for margin in margins)] = True
    return mask, torch.tensor(cut_axes[::-1], device=device)


def _class_offsets(labels: Tensor, classes: int) -> Tensor:
    offsets = torch.randn(classes, device=labels.device) * uniform(0, 15)
    offsets[0] = 0
    return offsets[labels]


def _degrade(hu: Tensor) -> Tensor:
    """Thick slices, noise, and the narrow window that some data sets were saved with."""
    if chance(0.25):
        thick = F.interpolate(hu[None, None], (round(len(hu) / uniform(1.2, 2)), *hu.shape[1:]), mode="trilinear")
        hu = F.interpolate(thick, hu.shape, mode="trilinear")[0, 0]
    hu = hu + torch.randn_like(hu) * uniform(0, 20)
    return hu.clamp(-125, 275) if chance(0.1) else hu
