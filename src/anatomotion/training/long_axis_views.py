"""Long-axis planes bent out of short-axis slices: real wall, blood and neighbours around a drawn pair of atria."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from anatomotion.models.warping import pixel_centres
from anatomotion.training.cache import Case
from anatomotion.training.random_fields import chance, pick, smooth_noise, uniform

RIGHT_VENTRICLE, WALL, CAVITY = 1, 2, 3
# In the frames' pixels.
SMALLEST_RADIUS, WIDEST_WALL = 11, 9
PLANES_PER_PATIENT = 10


def can_be_bent(labels: Tensor, size: int) -> bool:
    """Whether a slice, (phases, rows, columns), is a mid-ventricular one at both phases."""
    areas = [(labels == value).float().mean((1, 2)) * size**2 for value in (RIGHT_VENTRICLE, WALL, CAVITY)]
    return bool(torch.stack(areas).min() > 40 and areas[2][0] > math.pi * SMALLEST_RADIUS**2)


def long_axis_pair(frames: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """A four- or two-chamber look-alike at ED and ES, apex up. The labels come back on the frames' pixels."""
    size = frames.shape[-1]
    shares = F.interpolate(F.one_hot(labels.long(), CAVITY + 1).movedim(-1, 1).float(), (size, size), mode="bilinear")
    x, y = (pixel_centres((size, size), frames.device) * size / 2).unbind(-1)
    centres = torch.stack([(shares * axis).sum((2, 3)) for axis in (x, y)], -1) / shares.sum((2, 3))[..., None]
    radii = (shares[:, CAVITY].sum((1, 2)) / math.pi).sqrt().tolist()
    towards_right = math.atan2(*(centres[0, RIGHT_VENTRICLE] - centres[0, CAVITY]).flip(0).tolist())

    four_chambers = chance(0.7)
    right_at = math.radians(uniform(80, 110) if four_chambers else uniform(165, 195))
    ed_length = min(radii[0] * uniform(2.7, 3.9), uniform(60, 72))
    lengths = [ed_length, ed_length * (1 - (1 - radii[1] / radii[0]) * uniform(0.3, 0.7))]
    apex, cut, thinning, bend = -ed_length * 0.6, uniform(0.15, 0.55), uniform(0.1, 1.0), uniform(-0.3, 0.3)
    uneven = smooth_noise(2, (size, size), 20, frames.device) * 1.3
    x, y = x + uneven[0], y + uneven[1]
    tilt, atrial_end = uniform(-0.2, 0.2), apex + ed_length + uniform(20, 38)
    atria = [(uniform(-3, 3), radii[0] * uniform(0.8, 1.15), uniform(0.8, 1.15))]
    if four_chambers:
        atria.append((atria[0][1] + uniform(13, 19), uniform(11, 17), uniform(0.75, 1.15)))
    blood_texture = 1 + smooth_noise(1, (size, size), uniform(3, 12), frames.device)[0] * uniform(0.02, 0.1)
    blood, muscle = (frames[0, shares[0, value] > 0.5].quantile(q) for value, q in ((CAVITY, 0.55), (WALL, 0.4)))
    lumps = smooth_noise(1, (size, size), 10, frames.device)[0] * uniform(0.5, 2)
    rim, sense = uniform(0.3, 1.0), 1 if chance(0.5) else -1

    planes, outlines = [], []
    for frame, share, centre, radius, length in zip(frames, shares, centres[:, CAVITY], radii, lengths, strict=True):
        half_length = length / (1 + cut)
        along = (apex + half_length - y) / half_length
        across = x / radius + bend * along.clamp(0, 1.3).square()
        depth, angle = torch.hypot(along, across).clamp_min(1e-3), torch.atan2(across, along)
        outside = (depth - 1) * depth / torch.hypot(along / half_length, across / radius).clamp_min(1e-4)
        # The wall thins towards the apex, and the right ventricle ends before it.
        squeeze = 1 + thinning * angle.cos().relu() ** 4 + (outside / 6).clamp(0, 1.5) * angle.cos().relu() ** 2
        reach = torch.where(depth < 1, depth * radius, radius + outside * squeeze)
        turned = towards_right + sense * (angle - right_at)
        rays = torch.stack([turned.cos(), turned.sin()], -1)
        ventricles, beyond = (
            F.grid_sample(
                torch.cat([frame[None], share])[None],
                ((centre + rays * distance[..., None]) * 2 / size)[None],
                padding_mode="reflection",
                align_corners=False,
            )[0]
            for distance in (reach, radius + WIDEST_WALL + (outside - WIDEST_WALL).abs())
        )
        past_base = y - apex - length - tilt * x + lumps / 2
        behind = beyond[0]
        for middle, half_width, brightness in atria:
            half_depth = (atrial_end - apex - length) * 0.62
            inside = (1 - torch.hypot((x - middle) / half_width, past_base / half_depth - 0.55)) * half_width
            inside = inside + lumps
            behind = behind.lerp(muscle, rim * torch.sigmoid(2 * (inside + 1.8)))
            behind = behind.lerp(blood * brightness * blood_texture, 0.92 * torch.sigmoid(2 * inside))
        plane = ventricles[0].lerp(behind, torch.sigmoid(past_base * uniform(0.35, 1.5)))
        valves = (-(past_base + (x / radius * 2).cos().relu() * uniform(-1, 4)).square()).exp() * (
            x.abs() < 2.5 * radius
        )
        planes.append(plane.lerp(torch.minimum(plane, muscle), valves * uniform(0, 0.6)))
        outlines.append(ventricles[1:].argmax(0) * (past_base < 0) * (reach < size / 2))
    noise = torch.randn_like(frames) * uniform(0.005, 0.025)
    return (torch.stack(planes) + noise).clamp(0, 1), torch.stack(outlines).byte()


def long_axis_case(case: Case) -> Case | None:
    """Planes from a patient's stack, if it has a slice to make them from."""
    frames, labels = torch.tensor(case["frames"]) / 255, torch.tensor(case["labels"])
    slices = [z for z in range(labels.shape[1]) if can_be_bent(labels[:, z], frames.shape[-1])]
    if not slices:
        return None
    chosen = [slices[pick(len(slices))] for _ in range(PLANES_PER_PATIENT)]
    planes, outlines = zip(*(long_axis_pair(frames[:, z], labels[:, z]) for z in chosen), strict=True)
    return {"frames": (torch.stack(planes, 1) * 255).round().byte().numpy(), "labels": torch.stack(outlines, 1).numpy()}
