"""Finding each vertebra in a spine's voxels, whatever their labels say."""

from dataclasses import dataclass

import cc3d
import numpy as np
from scipy import ndimage

from anatomotion.anatomy.spine import S1, SACRUM
from anatomotion.core.images import Array
from anatomotion.correction.voxels import Voxels, means, tally

SURVEY_MM = 10.0
DETACHED_SPINE_ML = 15.0
VOTE_BIN_MM = 3.0
# Centres lie about this far apart, per cube root of a vertebra's millilitres.
STEP_MM = 8.0
# In such steps: nearer centres are one bone's.
SAME_BONE_STEPS, CUT_BONE_STEPS, OWN_LEVEL_STEPS = 0.45, 0.25, 0.5
NEIGHBOUR_MM = 45.0
# Of its largest neighbour's volume: less is no vertebra, unless the scan cuts it.
SMALLEST_SHARE, SMALLEST_ML = 0.2, 2.0
# Of the bone that it votes for: a part this large moves there whatever it touches.
DECISIVE_SHARE = 0.25
# The votes are too coarse to move less than this across a border.
SLIVER_ML = 0.5
# The bone number of the sacrum below S1. Vertebrae count from 1.
SACRAL = 0


@dataclass(frozen=True)
class Votes:
    """Voxel i lies in cell `cell_of[i]`. Each cell names its vertebra's centre, and the level that it looks like."""

    cell_of: Array
    centres_mm: Array
    looks: Array


def in_column(spine: Voxels) -> Array:
    """Which voxels belong to the spine itself: near its largest part, or a sizeable stretch above or below that."""
    cells = tuple(((spine.positions - spine.positions.min(0)) // SURVEY_MM).astype(int).T)
    occupied = np.zeros([axis.max() + 1 for axis in cells], bool)
    occupied[cells] = True
    clusters = cc3d.connected_components(ndimage.maximum_filter(occupied, 2))[cells]
    volumes_ml, centres = np.bincount(clusters) * spine.grid.voxel_ml, means(clusters, spine.positions)
    apart = centres - centres[volumes_ml.argmax()]
    stacked = np.abs(apart[:, 2]) >= np.hypot(apart[:, 0], apart[:, 1])
    return (stacked & (volumes_ml >= min(DETACHED_SPINE_ML, volumes_ml.max() / 3)))[clusters]


def find_vertebrae(spine: Voxels, votes: Votes) -> Array:
    """A bone number per voxel. A label keeps its outline, except where its parts plainly belong to different bones."""
    is_sacrum = spine.labels == SACRUM
    if is_sacrum.any():
        is_sacrum |= (votes.looks[votes.cell_of, 0] > 0.7) & (spine.labels != S1)
    if is_sacrum.all():
        return np.full(len(spine), SACRAL)
    cells = len(votes.centres_mm)
    volumes_ml = np.bincount(votes.cell_of, ~is_sacrum, cells) * spine.grid.voxel_ml
    centres = _centres(votes.centres_mm, volumes_ml, np.bincount(votes.cell_of, spine.on_edge, cells) > 0)
    nearest = _nearest(votes.centres_mm, centres)
    # What is called sacrum makes no vertebra, but it can be a misnamed part of a lumbar one.
    on_target = np.linalg.norm(votes.centres_mm - centres[nearest], axis=1) < 2 * VOTE_BIN_MM
    is_sacrum &= ~(on_target & (votes.looks[:, 2:7].sum(1) > 0.8))[votes.cell_of]
    voted = np.where(is_sacrum, SACRAL, 1 + nearest[votes.cell_of])
    _add_overlooked(spine, votes, voted)
    return _respecting_labels(spine, voted)


def _add_overlooked(spine: Voxels, votes: Votes, voted: Array) -> None:
    """In place: a label with no bone of its own gets one if it lies a level away from the bone that took it.

    That saves slivers at the scan's edge, and a neck's thin vertebrae where thick slices have fused them.
    """
    shared_ml = tally(voted, spine.labels) * spine.grid.voxel_ml
    centroids = means(voted, spine.positions)
    for label in np.flatnonzero(shared_ml.sum(0) > SLIVER_ML / 3):
        home = shared_ml[:, label].argmax()
        host = shared_ml[home].argmax()
        if label in (host, SACRUM) or home == SACRAL:
            continue
        own, rest = ((voted == home) & (spine.labels == value) for value in (label, host))
        step_mm = STEP_MM * np.cbrt(shared_ml[home].sum())
        apart = spine.positions[own].mean(0) - spine.positions[rest].mean(0)
        if spine.on_edge[own].any():
            aims = [np.median(votes.centres_mm[votes.cell_of[part]], axis=0) for part in (own, rest)]
            # A sliver shows too little shape to vote on, so its label stands if it is the next in order.
            next_sliver = label - host == np.sign(apart[2]) and own.sum() < SMALLEST_SHARE * rest.sum()
            if next_sliver or np.linalg.norm(aims[0] - aims[1]) > CUT_BONE_STEPS * step_mm:
                voted[own] = voted.max() + 1
                continue
        upwards = _spine_direction(centroids[shared_ml.any(1)], centroids[home])
        along = abs(apart @ upwards)
        stacked = along > OWN_LEVEL_STEPS * step_mm and along > 0.8 * np.linalg.norm(apart)
        if stacked and shared_ml[home, label] > shared_ml[home, host] / 3:
            voted[own] = voted.max() + 1


def _spine_direction(centroids: Array, at: Array) -> Array:
    near = centroids[np.linalg.norm(centroids - at, axis=1).argsort()[:3]]
    return np.linalg.svd(near - near.mean(0))[2][0] if len(near) > 1 else np.array([0.0, 0.0, 1.0])


def _nearest(points: Array, centres: Array) -> Array:
    return (np.square(centres).sum(1) - 2 * points @ centres.T).argmin(1)


def _centres(votes_mm: Array, volumes_ml: Array, cut: Array) -> Array:
    """The peaks of the votes' density, thinned until each could be a vertebra."""
    corner = votes_mm.min(0)
    bins = tuple(((votes_mm - corner) / VOTE_BIN_MM).round().astype(int).T)
    density = np.zeros([axis.max() + 1 for axis in bins], np.float32)
    np.add.at(density, bins, volumes_ml)
    density = ndimage.gaussian_filter(density, 1.0, mode="constant", truncate=2)
    peaks = np.argwhere((density == ndimage.maximum_filter(density, 3)) & (density > 0.002 * density.max()))
    heights, centres = density[tuple(peaks.T)], corner + peaks * VOTE_BIN_MM
    while True:
        owner = _nearest(votes_mm, centres)
        sizes_ml = np.bincount(owner, volumes_ml, len(centres))
        is_cut = np.bincount(owner, cut * volumes_ml, len(centres)) > 0.03 * sizes_ml
        apart = np.linalg.norm(centres[:, None] - centres, axis=2)
        largest_near = (sizes_ml * (apart < NEIGHBOUR_MM)).max(1)
        together_ml = np.maximum(sizes_ml[:, None] + sizes_ml, 1.5 * largest_near[:, None])
        weaker = np.argsort(np.argsort(heights))
        crowded = (apart < SAME_BONE_STEPS * STEP_MM * np.cbrt(together_ml)) & (weaker[:, None] < weaker)
        smallest_ml = np.where(is_cut, 2 * SLIVER_ML, (SMALLEST_SHARE * largest_near).clip(SMALLEST_ML))
        doubtful = crowded.any(1) | (sizes_ml < smallest_ml) | _beside_a_larger(centres, sizes_ml, apart)
        doubtful[sizes_ml.argmax()] &= len(centres) > 1
        if not doubtful.any():
            return centres
        kept = np.arange(len(centres)) != np.where(doubtful, heights, np.inf).argmin()
        heights, centres = heights[kept], centres[kept]


def _beside_a_larger(centres: Array, sizes_ml: Array, apart: Array) -> Array:
    """Vertebrae are stacked. Even a bent spine leans further forwards than sideways."""
    larger = sizes_ml > 2 * sizes_ml[:, None]
    nearest = np.where(larger, apart, np.inf).argmin(1)
    x, y, z = np.abs(centres - centres[nearest]).T
    return larger.any(1) & (np.hypot(x, y / 2) > 1.2 * z)


def _respecting_labels(spine: Voxels, voted: Array) -> Array:
    """A part that votes against the rest of its label follows its vote only if it holds on better there."""
    bones = int(voted.max()) + 1
    parts = spine.pieces(spine.labels.astype(np.intp) * bones + voted)
    sizes = np.bincount(parts)
    label, vote = (np.zeros(len(sizes), np.intp) for _ in range(2))
    label[parts], vote[parts] = spine.labels, voted
    home = tally(spine.labels, voted).argmax(1)[label]
    home[label == SACRUM] = SACRAL
    settled = (vote == home) | (sizes >= DECISIVE_SHARE * np.bincount(voted)[vote])
    contacts, bone = spine.contacts(parts), vote.copy()
    for part in sorted(np.flatnonzero(~settled[1:]) + 1, key=lambda part: -sizes[part]):
        holds = np.bincount(bone, contacts[part] * settled, bones)
        own_label = np.bincount(bone, contacts[part] * settled * (label == label[part]), bones)
        sliver = sizes[part] * spine.grid.voxel_ml < SLIVER_ML
        if own_label.any() and (sliver or own_label.max() >= holds[vote[part]]):
            bone[part] = own_label.argmax()
        settled[part] = True
    return bone[parts]
