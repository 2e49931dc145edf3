"""Strain and volume curves, and the bullseye."""

from statistics import fmean

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Wedge
from matplotlib.ticker import MaxNLocator

from anatomotion.anatomy.heart_segments import APICAL_OFFSET, RINGS
from anatomotion.anatomy.overlays import OVERLAYS
from anatomotion.cardiac.result import SegmentFigures, TrackResult
from anatomotion.reporting.page import WIDTH_INCHES

LINE, FAINT, QUIET = "#1f6fb5", "#a9bfd4", "#5b6876"
# Seen from the apex, the anterior insertion lies this far anticlockwise from the right.
INSERTION_DEGREES = 120


def curves(result: TrackResult) -> Figure:
    """A chart is its title, the whole ventricle's curve, and the direction of the segments' curves if it has any."""
    cavity = result.volume_curve_ml or result.cavity_curve_percent or []
    charts: list[tuple[str, list[float], str | None]] = [
        ("Cavity, mL" if result.volume_curve_ml else "Cavity, % of ED", cavity, None)
    ]
    charts += [(OVERLAYS[name].title, curve, name) for name, curve in reversed(result.strain_curves_percent.items())]
    for name, figures in list(result.global_strain.items())[-1:]:
        if figures.rate_curve_per_s:
            charts.append((f"{name.capitalize()} strain rate, 1/s", figures.rate_curve_per_s, None))
    figure, times = Figure((WIDTH_INCHES, 2.8)), result.times_ms or list(range(result.frames))
    margins = {"left": 0.05, "right": 0.98, "bottom": 0.17, "top": 0.86, "wspace": 0.25}
    for axes, (title, curve, direction) in zip(
        figure.subplots(1, len(charts), squeeze=False, gridspec_kw=margins)[0], charts, strict=True
    ):
        for segment in result.segments if direction else []:
            axes.plot(
                times,
                segment.strain[direction or ""].curve_percent,
                "-" if segment.trusted else ":",
                color=FAINT,
                linewidth=0.8,
            )
        axes.plot(times, curve, color=LINE, linewidth=2.2)
        axes.set_title(title, size=10, pad=14)
        axes.set_xlabel("Time, ms" if result.times_ms else "Frame")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.spines[["top", "right"]].set_visible(False)
        for phase, frame in (("ED", result.ed_frame), ("ES", result.es_frame)):
            axes.axvline(times[frame or 0], color=QUIET, linestyle=":", linewidth=1)
            axes.text(
                times[frame or 0], 1.01, phase, color=QUIET, size=8, ha="center", transform=axes.get_xaxis_transform()
            )
    return figure


def bullseye(segments: list[SegmentFigures], direction: str) -> Figure:
    """A segment that several views cut shows the mean of those that are trusted."""
    style, figure = OVERLAYS[direction], Figure((4.0, 4.2))
    scale = ScalarMappable(Normalize(style.low, style.high), colormaps[style.colours])
    axes = figure.add_axes((0, 0.13, 1, 0.87), xlim=(-4.4, 4.4), ylim=(-4.1, 4.1), aspect=1)
    axes.set_axis_off()
    for level, ring in enumerate(RINGS):
        span = 360 / len(ring)
        for place, number in enumerate(ring):
            start = INSERTION_DEGREES + APICAL_OFFSET * (level == 2) + place * span
            wedge = Wedge(
                (0, 0), 3.6 - level, start, start + span, width=1, facecolor="white", edgecolor=QUIET, linewidth=0.7
            )
            axes.add_patch(wedge)
            if seen := [segment for segment in segments if segment.aha == number]:
                trusted = [segment for segment in seen if segment.trusted]
                value = fmean(segment.strain[direction].end_systolic_percent for segment in trusted or seen)
                wedge.set_facecolor(tuple(scale.to_rgba(np.array([value]))[0]) if trusted else "#fff0bf")
                dark = trusted and abs(value) > 0.7 * style.high
                text = f"{round(value)}" if trusted else f"({round(value)})"
                _write_at(axes, 3.1 - level, start + span / 2, text, color="white" if dark else "#1d2733", size=11)
    for degrees, side in zip((90, 180, 270, 0), ("anterior", "septal", "inferior", "lateral"), strict=True):
        _write_at(axes, 3.85, degrees, side, color=QUIET, size=9, rotation=(degrees + 90) % 180)
    figure.colorbar(scale, figure.add_axes((0.15, 0.1, 0.7, 0.025)), orientation="horizontal").set_label(
        f"{style.title}, at ES", size=9, labelpad=1
    )
    return figure


def _write_at(axes: Axes, radius: float, degrees: float, text: str, color: str, size: int, rotation: float = 0) -> None:
    angle = np.radians(degrees)
    axes.text(
        radius * np.cos(angle),
        radius * np.sin(angle),
        text,
        ha="center",
        va="center",
        color=color,
        size=size,
        rotation=rotation,
    )
