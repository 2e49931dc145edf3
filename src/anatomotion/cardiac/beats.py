"""Heartbeats and their phases, from the cavity's size in each frame."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import ndimage

from anatomotion.cardiac.result import Beat
from anatomotion.core.errors import InputError
from anatomotion.core.images import Array

# The labelled frame is known better than any other, so it stays ED unless another is clearly larger.
ED_TOLERANCE = 0.02
# Shares of the range of sizes. A beat passes from above the first to below the second.
FULL, EMPTY = 0.65, 0.35
# At the end of a clip, end-diastole must have this share of the nearest one's fullness, and have stopped filling.
FULL_AT_THE_ENDS, LEVELLED_OFF = 0.9, 0.04
# Under this relative change in size, ups and downs are noise.
LEAST_SWING = 0.08


@dataclass(frozen=True)
class Cycle:
    """A clip's beats and the one that is measured. A `looped` clip is one whole beat, which may begin anywhere."""

    beats: list[Beat]
    index: int
    frames: int
    looped: bool

    @property
    def beat(self) -> Beat:
        return self.beats[self.index]

    @property
    def course(self) -> Array | None:
        """The beat's frames in time order from ED, if the clip shows its systole."""
        beat = self.beat
        if self.looped:
            return (beat.ed_frame + np.arange(self.frames)) % self.frames
        return (
            np.arange(beat.ed_frame, (beat.end_frame or self.frames - 1) + 1) if beat.ed_frame < beat.es_frame else None
        )


def find_cycle(
    sizes: list[float],
    looped: bool,
    reference: int | None,
    index: int | None = None,
    ed: int | None = None,
    es: int | None = None,
) -> Cycle:
    """Measures beat `index`, else the one whose systole is nearest to `es`, `ed`, the labelled frame or the start."""
    weighted = np.multiply(sizes, 1 + ED_TOLERANCE * (np.arange(len(sizes)) == reference))
    looped = looped and _systoles(np.roll(weighted, -weighted.argmax()))[1] < 2
    beats = [] if looped else _beats(weighted)
    if index is not None and not 0 <= index < max(1, len(beats)):
        raise InputError(f"--beat {index} is not in this clip. Beats count from 0, and it has {max(1, len(beats))}.")
    if not beats:
        return Cycle([Beat(*_phases(weighted, np.arange(len(sizes)), ed, es))], 0, len(sizes), looped)
    if index is None:
        given = next((frame for frame in (es, ed, reference) if frame is not None), 0)
        index = int(np.argmin([max(beat.ed_frame - given, given - beat.es_frame) for beat in beats]))
    found = beats[index]
    first, last = found.ed_frame, found.end_frame or len(sizes) - 1
    ed, es = _phases(weighted, np.arange(first, last + 1), first if ed is None and es != first else ed, es)
    # Strain should return to 0 at the next ED only if it was measured from a frame as full as that.
    closes = max(ed, es) < last and _fullness(weighted)[ed] >= FULL_AT_THE_ENDS * _fullness(weighted)[first]
    beats[index] = Beat(ed, es, found.end_frame if closes else None)
    return Cycle(beats, index, len(sizes), False)


def _phases(sizes: Array, frames: Array, ed: int | None, es: int | None) -> tuple[int, int]:
    """ED has the largest cavity and ES the smallest, where the user has not said."""
    if ed is None:
        ed = int(max(frames[frames != es], key=sizes.__getitem__))
    return ed, int(min(frames[frames != ed], key=sizes.__getitem__)) if es is None else es


def _fullness(sizes: Array) -> Array:
    return (sizes - sizes.min()) / max(np.ptp(sizes), 1e-9)


def _systoles(sizes: Array) -> tuple[Array, int]:
    """Numbers the stretches between full frames in which the cavity empties."""
    if np.ptp(sizes) <= LEAST_SWING * sizes.max():
        return np.zeros(len(sizes), int), 0
    fullness = _fullness(sizes)
    return ndimage.label(ndimage.binary_propagation(fullness < EMPTY, mask=fullness < FULL))


def _beats(sizes: Array) -> list[Beat]:
    """Those with both ED and ES inside the clip."""
    fullness, last = _fullness(sizes), len(sizes) - 1
    numbered, count = _systoles(sizes)
    troughs = (
        [int(frame) for (frame,) in ndimage.minimum_position(sizes, numbered, range(1, count + 1))] if count else []
    )
    edges = [0, *troughs, last]
    peaks = [start + int(sizes[start : stop + 1].argmax()) for start, stop in pairwise(edges)]
    nearest = {0: fullness[peaks[:2]].max(), last: fullness[peaks[-2:]].max()}
    real = [peak if fullness[peak] >= max(FULL, FULL_AT_THE_ENDS * nearest.get(peak, 0)) else None for peak in peaks]
    if fullness[last] - fullness[last - 1] > LEVELLED_OFF and peaks[-1] == last:
        real[-1] = None
    beats = [Beat(ed, es, end) for ed, es, end in zip(real, troughs, real[1:], strict=False) if ed is not None]
    return [beat for beat in beats if beat.es_frame < last]
