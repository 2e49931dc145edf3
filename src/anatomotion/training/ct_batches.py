"""Augmented CT patches, made on the training device."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from anatomotion.models.alignment import Aligner, Alignment, voxel_centres
from anatomotion.models.unet import CELL
from anatomotion.training.cache import Case
from anatomotion.training.degradation import degraded
from anatomotion.training.random_fields import chance, pick, smooth_noise, uniform
from anatomotion.training.recipes import CtRecipe
from anatomotion.training.synthesis import synthesise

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
        self.points_mm = self._points_per_class()

    def _points_per_class(self) -> dict[int, Tensor]:
        indices = self.labels.nonzero()[::23]
        points = ((indices + 0.5) / indices.new_tensor(self.labels.shape) - 0.5).flip(1) * self.extent_mm
        classes = self.labels[tuple(indices.T)]
        return {int(label): points[classes == label] for label in torch.unique(classes)}

    def random_point(self, group_of: Tensor | None = None) -> Tensor:
        """Drawn class by class, so that a rib is seen as often as the liver.

        With `group_of`, a large group such as the ribs counts for less, and classes of group 0 are not drawn.
        """
        labels = torch.tensor(list(self.points_mm))
        groups = labels if group_of is None else group_of.cpu()[labels]
        weights = (groups > 0) / groups.bincount()[groups].sqrt() + 1e-9
        points = self.points_mm[int(labels[weights.multinomial(1)])]
        return points[pick(len(points))]

    def random_patch(self, aligner: Aligner, recipe: CtRecipe) -> Patch:
        device, cells = self.labels.device, (recipe.patch // CELL,) * 3
        # As in use, a scan that is smaller than the patch lies in its middle.
        slack = F.relu(self.extent_mm - recipe.patch * recipe.spacing_mm) / 2 + 20
        matrix = random_matrix(device)
        elastic = smooth_noise(3, cells, 8, device) * 4 + smooth_noise(3, cells, 3, device) * 1.5
        cut, middle = random_cut((recipe.patch,) * 3, recipe.cut_chances, device)
        reach = torch.where(middle, self.extent_mm / 2, slack)
        # Some patches stray far from the labels, so that the network also meets the rest of the scan.
        scatter_mm = 90 if chance(recipe.unguided_patch_share) else 15
        centre = (self.random_point() + torch.randn(3, device=device) * scatter_mm).clamp(-reach, reach)
        patch = self._sample(matrix, centre, elastic, aligner, recipe)
        hu = degraded(patch.hu, patch.labels, recipe.spacing_mm, recipe.class_contrast_hu)
        return Patch(hu, patch.scanned & cut, patch.labels, patch.canonical, patch.annotated)

    def central_patch(self, aligner: Aligner, recipe: CtRecipe) -> Patch:
        identity = torch.eye(3, device=self.labels.device)
        middle = torch.stack([points.mean(0) for points in self.points_mm.values()]).mean(0)
        return self._sample(identity, middle, identity.new_zeros(3, *(recipe.patch // CELL,) * 3), aligner, recipe)

    def _sample(self, matrix: Tensor, centre: Tensor, elastic: Tensor, aligner: Aligner, recipe: CtRecipe) -> Patch:
        def in_scan(step_mm: float, warp: Tensor) -> Tensor:
            return voxel_centres(warp.shape[1:], centre.new_tensor(step_mm)) @ matrix.T + centre + warp.movedim(0, -1)

        fine_elastic = F.interpolate(elastic[None], scale_factor=float(CELL), mode="trilinear")[0]
        grid = in_scan(recipe.spacing_mm, fine_elastic) * 2 / self.extent_mm
        source = synthesise(self.arrays["tissues"]) if self.synthetic else self.arrays["hu"].float()
        hu = F.grid_sample(source[None, None], grid[None], padding_mode="border", align_corners=False)[0, 0]
        canonical = aligner(in_scan(recipe.spacing_mm * CELL, elastic), self.alignment)
        return Patch(
            hu, (grid.abs() < 1).all(-1), nearest_voxels(self.labels, grid).long(), canonical, self.arrays["annotated"]
        )


def nearest_voxels(volume: Tensor, grid: Tensor) -> Tensor:
    """The values of a [z, y, x] array of any type at (..., 3) positions, which run from -1 to 1 in (x, y, z)."""
    size = grid.new_tensor(volume.shape[::-1])
    x, y, z = ((grid + 1) / 2 * size).clamp(size * 0, size - 1).int().unbind(-1)
    return volume[z, y, x]


def random_matrix(device: torch.device, degrees: float = 12, axis_scale: float = 0.08, scale: float = 0.1) -> Tensor:
    """A small rotation and scaling. Never a mirroring: the body is not symmetric."""
    angles = (torch.rand(3, 3, device=device) * 2 - 1).triu(1) * math.radians(degrees)
    scales = (torch.rand(3, device=device) * 2 - 1) * axis_scale + uniform(-scale, scale)
    return torch.matrix_exp(angles - angles.T) * scales.exp()


def random_cut(shape: tuple[int, ...], chances: tuple[float, ...], device: torch.device) -> tuple[Tensor, Tensor]:
    """The mask of a narrower field of view about the patch's middle, and which (x, y, z) axes it cuts."""
    cut_axes = [chance(probability) for probability in chances]
    mask = torch.zeros(shape, dtype=torch.bool, device=device)
    narrowest = (NARROWEST_CUT_VOXELS, 2 * NARROWEST_CUT_VOXELS, 2 * NARROWEST_CUT_VOXELS)
    margins = [pick((n - least) // 2) * cut for n, least, cut in zip(shape, narrowest, cut_axes, strict=True)]
    mask[tuple(slice(margin, n - margin) for margin, n in zip(margins, shape, strict=True))] = True
    return mask, torch.tensor(cut_axes[::-1], device=device)


def draw_case(cases: list[CtCase], synthetic_share: float) -> CtCase:
    """Larger fields of view and fuller labels teach more, so cases are drawn by their number of structures."""
    synthetic = chance(synthetic_share)
    pool = [case for case in cases if case.synthetic == synthetic] or cases
    return pool[int(torch.tensor([len(case.points_mm) + 10.0 for case in pool]).multinomial(1))]
