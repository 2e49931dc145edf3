"""Removing specks, stray pieces and structures that cannot be where they are."""

from collections.abc import Callable
from dataclasses import dataclass

import cc3d
import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from anatomotion.core.images import Array, LabelMap
from anatomotion.correction.voxels import scan_edges

SPECK_ML = 0.1
SAMPLED_POINTS = 2000
# Millimetres across its box per cube root of its millilitres. A ball has 21.
LONG = 26
# A stray piece with this share of its rim against one other structure is part of that. One at an impossible height
# is no mix-up of neighbours, and needs more.
EMBEDDED_SHARE, ENCLOSED_SHARE = 0.2, 0.6

Box = tuple[slice, ...]
# Whether a label can be between two LPS heights.
Plausible = Callable[[int, float, float], bool]


@dataclass(frozen=True)
class PieceRule:
    """Which pieces a structure keeps besides its largest.

    One of `smallest_ml` or more must lie within `gap_mm` of a kept one; the smallest get a third of that. It may lie
    `far_mm` away if the scan cuts both, if it has `large_ml`, or if it has a fifth of that and is long like a rib.
    """

    smallest_ml: float
    gap_mm: float
    large_ml: float
    far_mm: float


COMPACT = PieceRule(5.0, 12, 60, 60)
TUBE = PieceRule(0.3, 60, 5, 120)
# Fractures and implants part a bone, and the scan's edge can cut off a process or the middle of a rib.
VERTEBRA = PieceRule(0.3, 20, 15, 110)
# By a structure's name or its first word.
RULES = {
    "vertebrae": VERTEBRA,
    "sacrum": VERTEBRA,
    "rib": PieceRule(0.25, 45, 5, 220),
    "sternum": PieceRule(0.3, 25, 10, 60),
    "costal_cartilages": PieceRule(SPECK_ML, 160, 1, 300),
    "mandible": PieceRule(1.0, 40, 8, 130),
    "lung": PieceRule(10.0, 25, 200, 200),
    "small_bowel": PieceRule(1.0, 50, 15, 300),
    "colon": PieceRule(2.0, 90, 25, 300),
    "duodenum": PieceRule(1.5, 30, 10, 90),
    "stomach": PieceRule(8.0, 15, 60, 120),
    "pancreas": PieceRule(2.0, 25, 15, 80),
    "liver": PieceRule(15.0, 12, 200, 120),
    "thyroid_gland": PieceRule(0.5, 30, 2, 40),
    "esophagus": TUBE,
    "spinal_cord": TUBE,
    "trachea": TUBE,
}


def rule_for(name: str) -> PieceRule:
    return RULES.get(name) or RULES.get(name.split("_")[0], COMPACT)


def remove_islands(labels: LabelMap, judged: set[int], plausible: Plausible = lambda *_: True) -> None:
    """In place, for the labels in `judged`. A stray piece joins the structure that it lies against, if any."""
    array, grid, edges = labels.array, labels.grid, scan_edges(labels)
    pieces = cc3d.connected_components(array)
    statistics = cc3d.statistics(pieces)
    boxes, volumes_ml = statistics["bounding_boxes"], statistics["voxel_counts"] * grid.voxel_ml
    by_label: dict[int, list[int]] = {}
    for piece in np.argsort(-volumes_ml[1:], kind="stable") + 1:
        first_plane = (boxes[piece][0].start, *boxes[piece][1:])
        by_label.setdefault(int(array[first_plane][pieces[first_plane] == piece][0]), []).append(int(piece))

    def points(piece: int) -> Array:
        step = max(1, round(np.cbrt(volumes_ml[piece] / grid.voxel_ml / SAMPLED_POINTS / 4)))
        found = np.argwhere(pieces[boxes[piece]][::step, ::step, ::step] == piece) * step
        return grid.to_mm((found + [axis.start for axis in boxes[piece]])[:, ::-1])

    def in_place(label: int, piece: int) -> bool:
        corners = np.stack(np.meshgrid(*([axis.start, axis.stop] for axis in boxes[piece][::-1])), -1)
        heights = grid.to_mm(corners)[..., 2]
        return plausible(label, heights.min(), heights.max())

    strays = []
    for label in judged & by_label.keys():
        possible = [piece for piece in by_label[label] if volumes_ml[piece] >= SPECK_ML and in_place(label, piece)]
        cut = {piece: is_cut(boxes[piece], edges) for piece in possible}
        kept = _kept(possible, rule_for(labels.names[label]), volumes_ml, cut, points)
        strays += [piece for piece in by_label[label] if piece not in kept]
    is_stray = np.isin(np.arange(len(boxes)), strays)
    for piece in strays:
        box = tuple(slice(max(axis.start - 1, 0), axis.stop + 1) for axis in boxes[piece])
        inside = pieces[box] == piece
        rim = ndimage.binary_dilation(inside) & ~inside
        against = np.bincount(array[box][rim] * ~is_stray[pieces[box][rim]], minlength=256)
        heir = max(judged, key=lambda label: against[label])
        needed = EMBEDDED_SHARE if in_place(int(array[box][inside][0]), piece) else ENCLOSED_SHARE
        array[box][inside] = heir if against[heir] > needed * rim.sum() else 0


def is_cut(box: Box, edges: Array) -> bool:
    return any(axis.start <= first or axis.stop > last for axis, first, last in zip(box, *edges, strict=True))


def _kept(
    pieces: list[int], rule: PieceRule, volumes_ml: Array, cut: dict[int, bool], points: Callable[[int], Array]
) -> list[int]:
    """`pieces` come largest first."""
    if not pieces:
        return []
    smallest_ml = min(rule.smallest_ml, volumes_ml[pieces[0]] / 4)
    waiting = {piece: points(piece) for piece in pieces[1:] if cut[piece] or volumes_ml[piece] >= smallest_ml}
    kept = pieces[:1]
    for piece in kept:
        tree = KDTree(points(piece)) if waiting else None
        for other in list(waiting):
            size, length_mm = volumes_ml[other] / smallest_ml, np.linalg.norm(np.ptp(waiting[other], axis=0))
            large = volumes_ml[other] >= rule.large_ml / (5 if length_mm > LONG * np.cbrt(volumes_ml[other]) else 1)
            near_mm = rule.gap_mm * (size >= 1) * min(1, np.sqrt(size / 8))
            reach = rule.far_mm if large or (cut[piece] and cut[other]) else near_mm
            if tree and np.isfinite(tree.query(waiting[other], distance_upper_bound=reach)[0]).any():
                kept.append(other)
                del waiting[other]
    return kept
