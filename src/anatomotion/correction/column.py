"""The vertebrae in order along the spine, however it curves."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from anatomotion.core.images import Array
from anatomotion.correction.vertebrae import SACRAL, STEP_MM
from anatomotion.correction.voxels import Voxels, means, tally

# Ribs can be in view whose vertebrae are not.
PLACES_BEYOND = 2
# Between two bones that do not touch, in usual steps: from here on, a level is missing.
GAP_STEPS = 1.6
LEAST_STEP_MM = 15.0
NEAR_SACRUM_MM = 40.0
SOLID_SHARE = 0.6


@dataclass(frozen=True)
class Column:
    """A row per place for a vertebra, from the lowest up. Places without a bone are gaps or lie beyond the ends.

    `place_of` gives each voxel's row, or -1 for the sacrum. `label_ml` is (places, 256): each bone's old labels.
    A bone is `whole` if the scan does not cut it, and `solid` if enough of it is left to give its centre.
    """

    place_of: Array
    centres_mm: Array
    label_ml: Array
    whole: Array
    solid: Array
    on_sacrum: bool

    @cached_property
    def volumes_ml(self) -> Array:
        return self.label_ml.sum(1)

    @cached_property
    def bones(self) -> Array:
        return np.flatnonzero(self.volumes_ml)

    def axis_at(self, heights_mm: Array) -> Array:
        """The spine's (x, y) at these z."""
        rising = np.maximum.accumulate(self.centres_mm[:, 2])
        return np.stack([np.interp(heights_mm, rising, self.centres_mm[:, axis]) for axis in (0, 1)], -1)


def arrange(spine: Voxels, bone_of: Array) -> Column:
    sizes, centres = np.bincount(bone_of), means(bone_of, spine.positions)
    whole = np.bincount(bone_of, spine.on_edge) < 0.005 * sizes
    volumes_ml, touching = sizes * spine.grid.voxel_ml, spine.contacts(bone_of + 1)[1:, 1:] > 0
    chain = _chain(centres, [bone for bone in np.flatnonzero(sizes).tolist() if bone != SACRAL])
    steps = np.linalg.norm(np.diff(centres[chain], axis=0), axis=1)
    places = [PLACES_BEYOND]
    for index, pair in enumerate(pairwise(chain)):
        others = np.delete(steps, index)[max(index - 2, 0) : index + 2]
        usual = max(np.median([*others, STEP_MM * np.cbrt(volumes_ml[list(pair)].max())]), LEAST_STEP_MM)
        comparable = sizes[list(pair)].min() > sizes[list(pair)].max() / 4
        missing = comparable and not touching[pair] and steps[index] > GAP_STEPS * usual
        places.append(places[-1] + (round(steps[index] / usual) if missing else 1))

    place_of_bone = np.full(len(sizes), -1)
    place_of_bone[chain] = places
    count = places[-1] + PLACES_BEYOND + 1
    label_ml, is_whole = np.zeros((count, 256)), np.zeros(count, bool)
    label_ml[places], is_whole[places] = tally(bone_of, spine.labels, 256)[chain] * spine.grid.voxel_ml, whole[chain]
    sacrum = spine.positions[bone_of == SACRAL]
    reach_mm = np.linalg.norm(sacrum - centres[chain[0]], axis=1).min(initial=np.inf)
    on_sacrum = volumes_ml[SACRAL] > 2 and reach_mm < NEAR_SACRUM_MM
    step_mm = max(STEP_MM * np.cbrt(volumes_ml[chain].max()), LEAST_STEP_MM)
    solid = list(chain)
    for end, inner in ((0, slice(1, 3)), (-1, slice(-3, -1))):
        while len(solid) > 1 and not whole[solid[end]] and sizes[solid[end]] < SOLID_SHARE * sizes[solid[inner]].max():
            solid.pop(end)
    centres_mm = _filled(centres[solid], place_of_bone[solid], count, step_mm)
    is_solid = np.isin(np.arange(count), place_of_bone[solid])
    return Column(place_of_bone[bone_of], centres_mm, label_ml, is_whole, is_solid, bool(on_sacrum))


def _chain(centres: Array, bones: list[int]) -> list[int]:
    """The shortest way through all centres that exchanging stretches can find, starting from their heights."""
    order = sorted(bones, key=lambda bone: centres[bone, 2])
    apart = np.linalg.norm(centres[:, None] - centres, axis=2)
    while True:
        rivals = [
            order[:start] + order[start:stop][::-1] + order[stop:]
            for start in range(len(order))
            for stop in range(start + 2, len(order) + (start > 0))
        ]
        best = min([order, *rivals], key=lambda way: apart[way[:-1], way[1:]].sum())
        if best is order:
            return order if centres[order[0], 2] <= centres[order[-1], 2] else order[::-1]
        order = best


def _filled(centres: Array, places: Array, count: int, lone_step_mm: float) -> Array:
    """Centres for every place: between the bones', and straight on beyond them."""
    ends = []
    for near, far, end in ((0, min(2, len(places) - 1), 0), (-1, -min(3, len(places)), count - 1)):
        apart = places[near] - places[far]
        step = (centres[near] - centres[far]) / apart if apart else np.array([0, 0, lone_step_mm])
        ends.append(centres[near] + (end - places[near]) * step)
    known = np.vstack([ends[0], centres, ends[1]])
    return np.stack([np.interp(np.arange(count), [0, *places, count - 1], axis) for axis in known.T], 1)
