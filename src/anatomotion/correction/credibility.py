"""Whether a label map's ids and header can mean what they say. Repairing one that cannot would wreck it."""

import numpy as np

from anatomotion.anatomy.spine import C1, C2, HEIGHT_MM, RIB_OF_ID, S1, SPINE_IDS
from anatomotion.core.errors import InputError
from anatomotion.core.images import LabelMap
from anatomotion.correction.voxels import Voxels, means

# Several bones may share a label, so these are generous.
LARGEST_VERTEBRA_ML, LARGEST_RIB_ML = 450.0, 150.0
SIZEABLE_ML = 4.0
REMEDY = "Correct the orientation in its header, for example by copying the CT's."


def require_credible(labels: LabelMap) -> None:
    bones = Voxels.of(labels).with_labels([*SPINE_IDS, *RIB_OF_ID])
    if not len(bones):
        return
    volumes_ml = np.bincount(bones.labels, minlength=256) * labels.grid.voxel_ml
    for label, limit_ml in (
        dict.fromkeys(HEIGHT_MM, LARGEST_VERTEBRA_ML) | dict.fromkeys(RIB_OF_ID, LARGEST_RIB_ML)
    ).items():
        if volumes_ml[label] > limit_ml:
            raise InputError(
                f"{labels.names[label]} would measure {volumes_ml[label]:.0f} mL, so the ids or the voxel size are not "
                "what they seem. Give the ids of TotalSegmentator v2's total task or VerSe's, or named masks."
            )
    centres = means(bones.labels, bones.positions, 256)
    levels = [level for level in HEIGHT_MM if volumes_ml[level] > SIZEABLE_ML]
    if len(levels) >= 3 and np.corrcoef([HEIGHT_MM[level] for level in levels], centres[levels, 2])[0, 1] < -0.5:
        raise InputError(f"The spine is upside down, or its ids count the other way. {REMEDY}")
    # A vertebra has its mass in front and a long tail behind.
    backwards = (bones.positions[:, 1] - centres[bones.labels, 1])[:, None]
    variance, third_moment = means(bones.labels, backwards ** [2, 3], 256).T
    cut = np.bincount(bones.labels, bones.on_edge, 256) > 0
    typical = [level for level in levels if level not in (S1, C2, C1) and not cut[level]]
    if len(typical) >= 2 and np.median(third_moment[typical] / variance[typical].clip(1e-6) ** 1.5) < -0.2:
        raise InputError(f"The vertebrae's spinous processes point forwards, so front and back are exchanged. {REMEDY}")
    ribs = [(label, side) for label, (side, _) in RIB_OF_ID.items() if volumes_ml[label] > 1]
    if levels and len(ribs) >= 4:
        on_left = [centres[label, 0] > np.median(centres[levels, 0]) for label, _ in ribs]
        if np.mean([left == (side == "left") for left, (_, side) in zip(on_left, ribs, strict=True)]) < 0.25:
            raise InputError(f"The left ribs lie on the patient's right, so the map is mirrored. {REMEDY}")
