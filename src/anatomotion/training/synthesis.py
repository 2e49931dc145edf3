"""CT synthesised from a tissue map, on the training device."""

import torch
import torch.nn.functional as F
from torch import Tensor

from anatomotion.anatomy.torso import CLASS_COUNT
from anatomotion.training.random_fields import smooth_noise, uniform

# Ids of TotalSegmentator's `total` task, then our fillers.
FAT, MUSCLE, CORTEX = range(CLASS_COUNT, CLASS_COUNT + 3)
VERTEBRAE_AND_RIBS = [*range(25, 51), *range(92, 117)]
BONES = [*VERTEBRAE_AND_RIBS, *range(69, 79), 91]
LUNGS = list(range(10, 15))
TRACHEA, CARTILAGE, STOMACH, COLON = 16, 117, 6, 20

# Typical Hounsfield units without contrast agent, and the most that it adds.
UNENHANCED_AND_GAIN = [
    ([1], 45, 90),
    ([2, 3], 32, 170),
    ([4, 21, 23, 24], 12, 5),
    ([5], 55, 60),
    ([7, 8, 9, 22], 35, 60),
    ([6, 15, 18, 19, 20], 20, 50),
    ([17], 95, 70),
    ([51, 53, 61, 62, 63, 64, 59, 60, 67, 68], 40, 140),
    ([52, 54, 55, 56, 57, 58, 65, 66], 42, 230),
    ([79, 90], 28, 8),
    ([*range(80, 90), MUSCLE], 42, 12),
]


def synthesise(tissues: Tensor) -> Tensor:
    """Hounsfield units at half the size of `tissues`, so that edges get a real partial-volume look."""
    device = tissues.device
    enhancement = max(0.0, uniform(-0.3, 1.1))
    table = torch.full((CORTEX + 1,), -1000.0, device=device)
    for labels, plain, gain in UNENHANCED_AND_GAIN:
        table[labels] = plain + gain * enhancement * uniform(0.7, 1.3)
    density = uniform(0.65, 1.3)
    table[BONES], table[CORTEX], table[CARTILAGE] = 190 * density, 400 * density, uniform(70, 160)
    table[LUNGS], table[TRACHEA], table[FAT] = uniform(-880, -700), -950, uniform(-115, -75)
    hu = F.avg_pool3d(table[tissues.int()][None], 2)[0]

    coarse = tissues[tuple(slice(0, 2 * n, 2) for n in hu.shape)]
    texture = smooth_noise(2, hu.shape, 4, device)
    gas = ((coarse == COLON) | (coarse == STOMACH)) * (texture[0] - uniform(0, 0.8)).mul(4).clamp(0, 1)
    roughness = torch.full_like(table, 8)
    roughness[LUNGS], roughness[BONES], roughness[FAT], roughness[0] = 70, 40, 20, 0
    return hu.lerp(hu.new_tensor(-900.0), gas) + texture[1] * roughness[coarse.int()]
