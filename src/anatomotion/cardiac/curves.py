"""From a strain curve to its figures: drift, peaks and rates."""

import numpy as np

from anatomotion.cardiac.beats import Cycle
from anatomotion.cardiac.result import StrainFigures
from anatomotion.core.images import Array

# With fewer frames from ED to ES, the peaks lie between them.
FEWEST_SYSTOLIC_FRAMES = 4
# The share of diastole that counts as early.
EARLY_DIASTOLE = 0.65


def rounded(values: Array, digits: int = 2) -> list[float]:
    return (np.round(values, digits) + 0.0).tolist()


def without_drift(curve: Array, cycle: Cycle) -> Array:
    """Brings the curve back to 0 at every end-diastole, by a straight line in between."""
    diastoles = sorted(
        {frame for beat in cycle.beats for frame in (beat.ed_frame, beat.end_frame) if frame is not None}
    )
    return curve - np.interp(np.arange(len(curve)), diastoles, curve[diastoles])


def strain_figures(
    curve: Array, green: Array, cycle: Cycle, times_ms: list[float] | None, correct_drift: bool
) -> StrainFigures:
    """`curve` and `green` are the engineering and Green-Lagrange strain of every frame, in per cent."""
    beat, course = cycle.beat, cycle.course
    drift = None if beat.end_frame is None else round(float(curve[beat.end_frame]), 2)
    if correct_drift:
        curve, green = without_drift(curve, cycle), without_drift(green, cycle)
    figures: dict[str, float] = {}
    rate = None
    if course is not None and (systole := int(np.argmax(course == beat.es_frame)) + 1) >= FEWEST_SYSTOLIC_FRAMES:
        whole = cycle.looped or beat.end_frame is not None
        figures["peak_systolic_percent"] = max(curve[course[:systole]], key=abs)
        peak = course[np.abs(curve[course]).argmax()]
        if whole:
            figures["peak_percent"] = curve[peak]
        if times_ms is not None:
            times = np.array(times_ms)
            period = np.ptp(times) + np.median(np.diff(times))
            rate = _rate(curve, times, period if cycle.looped else None)
            # Towards end-systole, whichever sign that has for this direction and region.
            sign = np.sign(figures["peak_systolic_percent"])
            contracting = sign * rate[course]
            figures["systolic_rate_per_s"] = sign * contracting[:systole].max()
            if whole:
                figures["time_to_peak_ms"] = (times[peak] - times[beat.ed_frame]) % period
                late = systole + round(EARLY_DIASTOLE * (len(course) - systole))
                if systole < late < len(course):
                    figures["early_diastolic_rate_per_s"] = sign * contracting[systole:late].min()
                    figures["late_diastolic_rate_per_s"] = sign * contracting[late:].min()
    return StrainFigures(
        end_systolic_percent=rounded(curve)[beat.es_frame],
        end_systolic_green_lagrange_percent=rounded(green)[beat.es_frame],
        drift_percent=drift,
        curve_percent=rounded(curve),
        green_lagrange_curve_percent=rounded(green),
        rate_curve_per_s=None if rate is None else rounded(rate, 3),
        **{key: round(float(value), 2) for key, value in figures.items()},
    )


def _rate(curve_percent: Array, times_ms: Array, period_ms: float | None) -> Array:
    """Lagrangian, per second, by central differences."""
    if period_ms is None:
        return np.gradient(curve_percent / 100, times_ms / 1000)
    times = np.r_[times_ms[-1] - period_ms, times_ms, times_ms[0] + period_ms]
    return _rate(np.pad(curve_percent, 1, "wrap"), times, None)[1:-1]
