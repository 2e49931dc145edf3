"""The spines that people have, and which rib and organ goes with which vertebra."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from anatomotion.anatomy.torso import EXTRA_VERTEBRAE, IDS, NAMES, VERTEBRAE

SACRUM, S1, L5, T12, T1, C7, C2, C1 = 25, 26, 27, 32, 43, 44, 49, 50
T13, L6 = 118, 119
SPINE_IDS = [*VERTEBRAE, *EXTRA_VERTEBRAE]
SIDES = ("left", "right")
# Rib 0 is a cervical one.
RIB_ID = {(side, n): IDS[f"rib_{side}_{n or 'cervical'}"] for side in SIDES for n in range(14)}
RIB_OF_ID = {label: rib for rib, label in RIB_ID.items()}

# Roughly how common each count is: about one spine in ten is unusual.
THORACIC_SHARE = {12: 0.95, 11: 0.035, 13: 0.015}
LUMBAR_SHARE = {5: 0.93, 4: 0.025, 6: 0.045}

_STEPS_MM = [0, 32, 35, 35, 34, 33, 30, 28, 26, 24, 23, 22, 22, 21, 21, 20, 20, 19, 17, 16, 16, 16, 17, 20, 16]
# Of an average adult, above S1. An extra level counts as the one whose place it takes.
HEIGHT_MM = dict(enumerate(accumulate(_STEPS_MM), start=S1))
HEIGHT_MM |= {T13: HEIGHT_MM[T12], L6: HEIGHT_MM[L5]}

_BELLY, _BOWEL, _LUNG = (-40, 400), (-260, 400), (90, 540)
# Wide enough for a transplanted kidney or a hernia: some part of the structure lies between these heights.
_RANGES_MM = {
    (2, 3): (-140, 330),
    (1, 4, 5, 6, 7, 8, 9, 19): _BELLY,
    (10, 11, 12, 13, 14): _LUNG,
    (15,): (130, 560),
    (16, 17): (270, 600),
    (18, 20): _BOWEL,
    (21,): (-260, 90),
    (22,): (-260, 20),
    (116, 117): (0, 500),
}
HEIGHT_RANGE_MM = {label: span for labels, span in _RANGES_MM.items() for label in labels}


def short_name(level: int) -> str:
    return NAMES[level].removeprefix("vertebrae_")


@dataclass(frozen=True)
class Spine:
    thoracic: int
    lumbar: int

    @property
    def share(self) -> float:
        return THORACIC_SHARE[self.thoracic] * LUMBAR_SHARE[self.lumbar]

    @cached_property
    def levels(self) -> list[int]:
        """Ids from S1 upwards."""
        counts = (("S", 1), ("L", self.lumbar), ("T", self.thoracic), ("C", 7))
        return [IDS[f"vertebrae_{region}{n}"] for region, count in counts for n in range(count, 0, -1)]

    def rib_number(self, level: int) -> int | None:
        """Of a rib on that vertebra, where one can be."""
        number = self.lumbar + self.thoracic + 1 - self.levels.index(level)
        return number if 0 <= number <= min(self.thoracic + 1, 13) else None


SPINES = [Spine(thoracic, lumbar) for thoracic in THORACIC_SHARE for lumbar in LUMBAR_SHARE]
