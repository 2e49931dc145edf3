"""The user's labels in the classes that a model knows, whatever their values and however few."""

import numpy as np
import torch
from torch import Tensor

from anatomotion.cardiac.ventricle import CAVITY, CAVITY_CLASS, WALL, WALL_CLASS, Ventricle
from anatomotion.core.images import LabelMap
from anatomotion.models.outliner import soft_dice
from anatomotion.registration.window import Window

# The Dice from which a label is taken for the class that the outliner sees there.
SAME_STRUCTURE = 0.6


def class_shares(
    window: Window, labels: LabelMap, ventricle: Ventricle, classes: dict[int, str], seen: Tensor | None
) -> Tensor:
    """(slices, classes, rows, columns). `seen` is the outliner's own, which fills in classes that have no label."""
    roles = {CAVITY_CLASS: ventricle.parts == CAVITY, WALL_CLASS: ventricle.parts == WALL}
    shares = window.shares(np.stack([roles.get(name, np.zeros_like(ventricle.parts)) for name in classes.values()]))
    missing = [index for index in range(len(classes)) if not shares[:, index].any()]
    others = [value for value in labels.values if value not in (ventricle.cavity_label, ventricle.wall_label)]
    drawn = window.shares(np.stack([labels.stack == value for value in others])) if others else shares[:, :0]
    if seen is None:
        shares[:, missing[:1]] = drawn.sum(1, keepdim=True)
        return shares
    for index in missing:
        overlaps = soft_dice(drawn, seen[:, index, None], (0, 2, 3))
        match = drawn[:, overlaps.argmax()] if others and overlaps.max() > SAME_STRUCTURE else seen[:, index]
        shares[:, index] = torch.minimum(match, 1 - shares.sum(1)).clamp_min(0)
    return shares
