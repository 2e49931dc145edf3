"""Opening the mitral valve in an apical echo. It is shut at ED and ES, but users bring the frames between too."""

import torch
import torch.nn.functional as F
from torch import Tensor

from anatomotion.training.random_fields import smooth_noise, uniform


def _spread(mask: Tensor, reach: int) -> Tensor:
    return F.avg_pool2d(mask[None], 2 * reach + 1, 1, reach)[0]


def with_open_valve(frame: Tensor, shares: Tensor) -> Tensor:
    """Takes the leaflets out of the annulus and lays streaks into the ventricle. `shares` are CAMUS's classes."""
    cavity, wall, atrium = shares
    if min(cavity.sum(), atrium.sum()) < 50:
        return frame
    # Real blood from nearer the apex, since a flat patch would give the annulus away.
    blood, is_blood = torch.stack([frame, _spread(cavity, 2)]).roll(round(uniform(13, 20)), 1)
    inside = ((_spread((cavity + atrium).clamp_max(1), 3) - uniform(0.6, 0.8)) * 5).clamp(0, 1) * (1 - wall)
    annulus = (_spread(cavity, 7) * _spread(atrium, 7) * 9).clamp_max(1) * inside * is_blood
    opened = frame.lerp(blood, annulus)
    rows, columns = frame.shape
    streaks = smooth_noise(1, (rows // 4, columns), 4, frame.device).repeat_interleave(4, 1)[0]
    basal = (_spread(atrium, 16) * 8).clamp_max(1) * cavity
    return opened + _spread((streaks - 0.9).relu().clamp_max(1), 1) * basal * uniform(0, 0.7)
