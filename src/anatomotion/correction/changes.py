"""What a correction did, structure by structure."""

from dataclasses import dataclass

import numpy as np

from anatomotion.core.images import Array, LabelMap
from anatomotion.correction.voxels import tally


@dataclass(frozen=True)
class Change:
    """`kind` is `renamed` (most of a structure), `reassigned` (a part of it) or `removed`, where `to` is None."""

    kind: str
    structure: str
    to: str | None
    volume_ml: float

    def __str__(self) -> str:
        if self.kind == "renamed":
            return f"{self.structure} is now {self.to} ({self.volume_ml:.3g} mL)."
        return f"{self.volume_ml:.3g} mL of {self.structure} {f'went to {self.to}' if self.to else 'was removed'}."


def list_changes(before: Array, after: LabelMap) -> list[Change]:
    """The largest first."""
    differs = before != after.array
    if not differs.any():
        return []
    moved, changes = tally(before[differs], after.array[differs]), []
    sizes = np.bincount(before[before != 0])
    for old, new in np.argwhere(moved).tolist():
        kind = "removed" if not new else "renamed" if 2 * moved[old, new] > sizes[old] else "reassigned"
        volume_ml = round(float(moved[old, new]) * after.grid.voxel_ml, 4)
        changes.append(Change(kind, after.names[old], after.names.get(new), volume_ml))
    return sorted(changes, key=lambda change: -change.volume_ml)
