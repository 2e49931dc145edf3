"""Augmented pairs of frames, made on the training device."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from anatomotion.models.warping import pixel_centres, warp
from anatomotion.training.cache import Case
from anatomotion.training.random_fields import chance, pick, smooth_noise, uniform
from anatomotion.training.recipes import CineRecipe


@dataclass(frozen=True)
class SlicePair:
    """One slice at ED and ES. Frames and labels cover the same extent, the labels with the scan's own pixels."""

    frames: Tensor
    labels: Tensor


@dataclass(frozen=True)
class CineBatch:
    """`frames` and one-hot `labels` hold all sources, then all targets.

    The first `len(known_fields)` targets are their sources moved by those fields.
    """

    frames: Tensor
    labels: Tensor
    known_fields: Tensor


def slice_pairs(cases: list[Case], device: torch.device) -> list[SlicePair]:
    pairs = []
    for case in cases:
        frames = torch.tensor(case["frames"], device=device) / 255
        labels = torch.tensor(case["labels"], device=device)
        pairs += [SlicePair(frames[:, z], labels[:, z]) for z in range(labels.shape[1]) if labels[:, z].any()]
    return pairs


def random_batch(pairs: list[SlicePair], long_axis: list[SlicePair], recipe: CineRecipe) -> CineBatch:
    """Real ED-ES pairs teach contraction; frames moved by a known field teach small steps and motion along the wall."""
    sources, targets, known_fields = [], [], []
    offsets = _offsets(recipe.crop, pairs[0].frames.device)
    still = torch.zeros(2, recipe.crop, recipe.crop, device=offsets.device)
    for index in range(recipe.batch_size):
        drawn = long_axis if long_axis and chance(recipe.long_axis_share) else pairs
        view = _RandomView(drawn[pick(len(drawn))], offsets, recipe)
        phase = pick(2)
        sources.append(view.sample(phase, still))
        if index < recipe.known_motion_pairs:
            known_fields.append(_random_motion(offsets))
            targets.append(view.sample(phase, known_fields[-1]))
        else:
            targets.append(view.sample(1 - phase, still + torch.randn(2, 1, 1, device=offsets.device) * 0.7))
    frames, labels = (torch.stack(parts) for parts in zip(*sources, *targets, strict=True))
    return CineBatch(frames, labels, torch.stack(known_fields))


def centred_batch(pairs: list[SlicePair], recipe: CineRecipe) -> tuple[Tensor, Tensor]:
    """Frames and one-hot labels with no augmentation: all ED, then all ES."""
    offsets = _offsets(recipe.crop, pairs[0].frames.device)
    samples = [_sample(pair, phase, offsets, len(recipe.classes)) for phase in (0, 1) for pair in pairs]
    frames, labels = (torch.stack(parts) for parts in zip(*samples, strict=True))
    return frames, labels


class _RandomView:
    """One random geometry and contrast, shared by both frames of a pair."""

    def __init__(self, pair: SlicePair, offsets: Tensor, recipe: CineRecipe) -> None:
        self.pair, self.offsets, self.recipe = pair, offsets, recipe
        shape, device = (recipe.crop, recipe.crop), pair.frames.device
        self.matrix = random_matrix(recipe, device)
        self.shift = torch.randn(2, 1, 1, device=device) * 5 + smooth_noise(2, shape, 32, device) * 1.5
        self.gain = (smooth_noise(1, shape, 64, device) * 0.12 + uniform(-0.25, 0.2)).exp()
        self.gamma = math.exp(uniform(-0.4, 0.5))
        self.noise = uniform(0, 0.17) ** 2

    def sample(self, phase: int, field: Tensor) -> tuple[Tensor, Tensor]:
        """This view of a frame and its labels, pulled through `field`."""
        shift = warp(self.shift[None], field[None])[0].movedim(0, -1)
        offsets = (self.offsets + field.movedim(0, -1)) @ self.matrix.T + shift
        frame, labels = _sample(self.pair, phase, offsets, len(self.recipe.classes))
        noise = torch.randn_like(frame) * self.noise * (frame > 0)
        return (frame**self.gamma * self.gain + noise).clamp(0, 1), labels


def random_matrix(recipe: CineRecipe, device: torch.device) -> Tensor:
    """A turn, a zoom, a slight stretch and perhaps a mirror."""
    angle = math.radians(uniform(-recipe.rotation_degrees, recipe.rotation_degrees))
    stretch = [uniform(0.92, 1.08) * (-1 if chance(0.5) else 1), uniform(0.92, 1.08)]
    return _rotation(angle, device) * torch.tensor(stretch, device=device) * math.exp(uniform(-0.2, 0.25))


def _offsets(crop: int, device: torch.device) -> Tensor:
    return pixel_centres((crop, crop), device) * crop / 2


def _rotation(angle: float, device: torch.device) -> Tensor:
    return torch.tensor([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]], device=device)


def _random_motion(offsets: Tensor) -> Tensor:
    """A smooth field with a twist and a contraction or dilation that fade away from the centre."""
    device, shape = offsets.device, offsets.shape[:2]
    similarity = _rotation(uniform(-0.15, 0.15), device) * math.exp(uniform(-0.25, 0.25))
    falloff = (-offsets.square().sum(-1, keepdim=True) / (2 * uniform(15, 50) ** 2)).exp()
    about_centre = ((offsets @ similarity.T - offsets) * falloff).movedim(-1, 0)
    ripples = smooth_noise(2, shape, 24, device) * uniform(0, 1.5) + torch.randn(2, 1, 1, device=device) * 2
    return (about_centre + ripples) * uniform(0.2, 1)


def _sample(pair: SlicePair, phase: int, offsets: Tensor, classes: int) -> tuple[Tensor, Tensor]:
    """One frame and its one-hot labels at `offsets`, in network pixels from the centre of the cached crop."""
    positions = (offsets * 2 / offsets.new_tensor(pair.frames.shape[:0:-1]))[None]
    # Bicubic, because in use a frame is interpolated once and here it is the second time.
    frame = F.grid_sample(pair.frames[phase][None, None], positions, mode="bicubic", align_corners=False)
    one_hot = pair.labels[phase] == torch.arange(1, classes + 1, device=offsets.device)[:, None, None]
    return frame[0].clamp(0, 1), F.grid_sample(one_hot[None].float(), positions, align_corners=False)[0]
