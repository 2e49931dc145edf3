"""The bone finder's pass over a spine."""

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage

from anatomotion.core.images import Array
from anatomotion.correction.vertebrae import Votes
from anatomotion.correction.voxels import Voxels
from anatomotion.models.bone_finder import BoneFinder
from anatomotion.models.store import load_model

MARGIN_MM = 6.0


@torch.inference_mode()
def cast_votes(spine: Voxels) -> Votes:
    """On the CPU, since a spine is too small to gain from a GPU."""
    network, _ = load_model("spine", "numbering", BoneFinder, torch.device("cpu"))
    cell_mm, multiple = network.spacing_mm, network.body.size_multiple
    low, high = spine.positions.min(0), spine.positions.max(0)
    size = np.ceil((high - low + 2 * MARGIN_MM) / cell_mm / multiple).astype(int) * multiple
    corner = (low + high - size * cell_mm) / 2
    labels, scanned = (torch.from_numpy(array)[None] for array in _levelled(spine, corner, 2 * size, cell_mm / 2))
    features = network(labels, scanned)[0]

    in_cells = (spine.positions - corner) / cell_mm
    occupied, cell_of = np.unique(np.ravel_multi_index(in_cells.astype(int).T[::-1], size[::-1]), return_inverse=True)
    steps, logits = network.answer(features.flatten(0, 2)[occupied])
    centres = corner + (np.stack(np.unravel_index(occupied, size[::-1])[::-1], 1) + 0.5) * cell_mm
    return Votes(cell_of, centres + steps.numpy(), F.softmax(logits, 1).numpy())


def _levelled(spine: Voxels, corner: Array, size: Array, voxel_mm: float) -> tuple[Array, Array]:
    """The spine's labels and the scan's mask on a grid along the patient's axes."""
    grid = spine.grid
    whole = np.ones(grid.shape, np.uint8)
    whole.ravel()[spine.flat] = spine.labels + 1
    to_index = np.linalg.inv(grid.index_to_mm)
    offset = to_index @ (corner + voxel_mm / 2 - grid.origin_mm)
    sampled = ndimage.affine_transform(
        whole, to_index[::-1, ::-1] * voxel_mm, offset[::-1], tuple(size[::-1]), order=0, mode="grid-constant"
    )
    return sampled.clip(1) - 1, sampled > 0
