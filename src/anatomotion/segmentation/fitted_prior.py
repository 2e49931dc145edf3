"""The prior as it was fitted to a scan, for people to look at."""

import torch

from anatomotion.core.grid import Grid
from anatomotion.core.images import DisplacementField, LabelMap
from anatomotion.models.alignment import voxel_centres
from anatomotion.models.segmenter import Segmenter
from anatomotion.models.unet import CELL
from anatomotion.segmentation.inference import Prediction
from anatomotion.segmentation.resampling import interpolate, interpolation_matrix, shape_at

# A probability of 0.2. Thin ribs never reach a half, since they lie differently in everyone.
SHOWN_LOGIT = -1.4
SHOWN_MM = 4.0
PLANES_AT_ONCE = 8


@torch.inference_mode()
def fitted_prior(
    network: Segmenter, prediction: Prediction, upright: Grid, names: dict[int, str]
) -> tuple[LabelMap, DisplacementField]:
    """Both cover `upright` with larger voxels. The field is the spline's part of the fit, after the affine map."""
    alignment, shape = prediction.alignment, prediction.candidates.shape
    cells = tuple(-(-n // CELL) + 1 for n in shape)
    cell_mm = alignment.shift.new_tensor([n * network.spacing_mm / m for n, m in zip(shape, cells, strict=True)][::-1])
    points = voxel_centres(cells, cell_mm) + prediction.centre_mm
    canonical = network.aligner(points, alignment)
    bend_mm = (canonical - alignment.affine(points)) @ torch.linalg.inv(alignment.linear).T
    field = DisplacementField((bend_mm.cpu().numpy() @ upright.axes.T).astype("float32"), upright.resized(cells))

    shown = shape_at(shape, (network.spacing_mm,) * 3, SHOWN_MM)
    matrices = [interpolation_matrix(new, old).to(points.device) for new, old in zip(shown, cells, strict=True)]
    everything = (slice(None),) * 3
    places = interpolate(canonical.movedim(-1, 0), matrices, everything, everything).movedim(0, -1)
    likeliest = (network.prior(planes).max(-1) for planes in places.split(PLANES_AT_ONCE))
    labels = torch.cat([network.structures[best.indices] * (best.values > SHOWN_LOGIT) for best in likeliest])
    return LabelMap(labels.byte().cpu().numpy(), upright.resized(shown), names), field
