"""What the user asked of one tracking run."""

import math
from dataclasses import dataclass
from pathlib import Path

from anatomotion.core.errors import InputError

NO_MODEL = "none"


@dataclass(frozen=True, kw_only=True)
class TrackOptions:
    """As `anatomotion.track` describes them."""

    reference: int = 0
    model: str | Path | None = None
    ed: int | None = None
    es: int | None = None
    beat: int | None = None
    drift_correction: bool = True
    cavity: int | str | None = None
    myocardium: int | str | None = None
    spacing_mm: float | None = None
    frame_time_ms: float | None = None
    device: str = "auto"

    def __post_init__(self) -> None:
        if self.ed is not None and self.ed == self.es:
            raise InputError(f"Frame {self.ed} cannot be both end-diastole and end-systole.")
        if self.beat is not None and (self.ed, self.es) != (None, None):
            raise InputError("--ed and --es already say which beat to measure. Leave out --beat.")
        for value, meaning in (
            (self.spacing_mm, "--spacing is the size of a pixel in millimetres"),
            (self.frame_time_ms, "--frame-time is the time between frames in milliseconds"),
        ):
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"{meaning}, and cannot be {value}.")
