"""The user's word on one vertebra: "this is T8"."""

import re
from dataclasses import dataclass

import numpy as np

from anatomotion.anatomy.spine import HEIGHT_MM, short_name
from anatomotion.core.errors import InputError
from anatomotion.correction.column import Column
from anatomotion.correction.voxels import Voxels

FARTHEST_MM = 15.0
_LEVELS = {short_name(level): level for level in HEIGHT_MM}
_DIRECTIONS = {"L": (0, 1), "R": (0, -1), "P": (1, 1), "A": (1, -1), "S": (2, 1), "I": (2, -1)}
_COORDINATE = r"([LRPASI])([-+]?\d+(?:\.\d*)?)"


@dataclass(frozen=True)
class Anchor:
    """`level` is the true id of the vertebra at `where`: an LPS point, the id that it now has, TOP or BOTTOM."""

    level: int
    where: tuple[float, ...] | int | str

    @classmethod
    def parse(cls, text: str) -> "Anchor":
        """`T7=T8`, `top=T8`, `bottom=L5`, or a point as Slicer's Data Probe shows it: `R4,P52,S310=T8`."""
        where, _, level = re.sub(r"\s|VERTEBRAE?_?|[()]", "", text.upper()).partition("=")
        if level in _LEVELS:
            if where in (*_LEVELS, "TOP", "BOTTOM"):
                return cls(_LEVELS[level], _LEVELS.get(where, where))
            if re.fullmatch(",?".join([_COORDINATE] * 3), where):
                parts = [(*_DIRECTIONS[letter], float(mm)) for letter, mm in re.findall(_COORDINATE, where)]
                if len({axis for axis, _, _ in parts}) == 3:
                    return cls(_LEVELS[level], tuple(sign * mm for _, sign, mm in sorted(parts)))
        raise InputError(
            f"The anchor '{text}' is not understood. Name a vertebra and its true level: T7=T8 (the one now called T7 "
            "is T8), top=T8, bottom=L5, or R4,P52,S310=T8 (a point in it, in millimetres)."
        )

    def place(self, spine: Voxels, column: Column) -> int:
        if isinstance(self.where, str):
            return int(column.bones[-1 if self.where == "TOP" else 0])
        if isinstance(self.where, int):
            claims = column.label_ml[:, self.where]
            if (claims > column.volumes_ml / 2).sum() != 1:
                raise InputError(
                    f"The anchor names {short_name(self.where)}, and no single vertebra has that label. "
                    "Give a point in the vertebra instead, such as R4,P52,S310=T8."
                )
            return int((claims / column.volumes_ml.clip(1e-9)).argmax())
        apart = np.linalg.norm(spine.positions - self.where, axis=1)
        if apart.min() > FARTHEST_MM or column.place_of[apart.argmin()] < 0:
            raise InputError("The anchor's point is not in a vertebra. Check its letters (R/L, A/P, S/I) and signs.")
        return int(column.place_of[apart.argmin()])
