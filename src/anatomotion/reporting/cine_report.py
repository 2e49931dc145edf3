"""The report of a tracked sequence."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from anatomotion.anatomy.colours import colour_of
from anatomotion.anatomy.overlays import OVERLAYS
from anatomotion.cardiac.result import HEADLINES, TrackResult
from anatomotion.core.images import Array
from anatomotion.reporting.page import picture, write_page

WIDTH_INCHES = 11.0
MARGIN_SHARE = 0.15


@dataclass(frozen=True)
class ShownFrame:
    """(slices, rows, columns) arrays of one frame."""

    image: Array
    labels: Array
    score: Array
    strain: dict[str, Array]


def write_cine_report(
    path: Path, result: TrackResult, shown: dict[int, ShownFrame], spacing: tuple[float, ...]
) -> None:
    frames = picture(_frames(result, shown, spacing[1] / spacing[0]))
    curves = result.cavity_curve_percent and picture(_curves(result))
    write_page(path, "cine.html", result=result, headlines=HEADLINES, frames=frames, curves=curves)


def _frames(result: TrackResult, shown: dict[int, ShownFrame], aspect: float) -> Figure:
    (first_index, first), (second_index, second) = shown.items()
    labelled = (first.labels > 0) | (second.labels > 0)
    usable = result.strain_slices or np.flatnonzero(labelled.any((1, 2))).tolist() or [0]
    slices = sorted({usable[int(share * len(usable))] for share in (0.2, 0.5, 0.8)})
    box = _box_around(labelled[slices].max(0))
    overlays = {"score": second.score} | second.strain
    phases = {result.ed_frame: "ED, ", result.es_frame: "ES, "}

    cell = WIDTH_INCHES / max(4, 2 + len(overlays))
    row_inches = min(cell * aspect * labelled[0][box].shape[0] / labelled[0][box].shape[1], 2 * cell)
    height = len(slices) * row_inches + 0.9
    figure = Figure((WIDTH_INCHES, height))
    margins = {
        "left": 0.025,
        "right": 0.995,
        "top": 1 - 0.3 / height,
        "bottom": 0.6 / height,
        "wspace": 0.03,
        "hspace": 0.03,
    }
    rows = figure.subplots(len(slices), 2 + len(overlays), squeeze=False, gridspec_kw=margins)
    for row, z in zip(rows, slices, strict=True):
        low, high = np.quantile([first.image[z][box], second.image[z][box]], [0, 0.995])
        for axes, frame in zip(row, [first] + [second] * (len(row) - 1), strict=True):
            axes.imshow(frame.image[z][box], cmap="gray", vmin=low, vmax=high, aspect=aspect, interpolation="bilinear")
            axes.set(xticks=[], yticks=[])
        _outline(row[0], first.labels[z][box], result.labels)
        _outline(row[1], second.labels[z][box], result.labels)
        for axes, (name, values) in zip(row[2:], overlays.items(), strict=True):
            style = OVERLAYS[name]
            drawn = axes.imshow(
                values[z][box], cmap=style.colours, vmin=style.low, vmax=style.high, aspect=aspect, alpha=0.85
            )
            if z == slices[-1]:
                figure.colorbar(
                    drawn, axes.inset_axes((0.08, -0.2 / row_inches, 0.84, 0.1 / row_inches)), orientation="horizontal"
                )
        if len(labelled) > 1:
            row[0].set_ylabel(f"Slice {z}")
    titles = [f"{phases.get(index, '')}frame {index}" for index in (first_index, second_index)]
    for axes, title in zip(rows[0], titles + [OVERLAYS[name].title for name in overlays], strict=True):
        axes.set_title(title, size=10)
    return figure


def _box_around(mask: Array) -> tuple[slice, ...]:
    points = np.argwhere(mask if mask.any() else ~mask)
    margin = 2 + int(MARGIN_SHARE * np.ptp(points, axis=0).max())
    return tuple(
        slice(max(0, low - margin), high + margin) for low, high in zip(points.min(0), points.max(0), strict=True)
    )


def _outline(axes: Axes, labels: Array, names: dict[int, str]) -> None:
    # Walls first, so that the line which they share with a cavity shows the cavity's colour.
    for label, name in sorted(names.items(), key=lambda item: "myo" not in item[1].lower()):
        if (labels == label).any():
            axes.contour(labels == label, [0.5], colors=[colour_of(label, name)], linewidths=1.2)


def _curves(result: TrackResult) -> Figure:
    cavity = (
        ("Cavity, mL", result.volume_curve_ml)
        if result.volume_curve_ml
        else ("Cavity, % of ED", result.cavity_curve_percent)
    )
    curves = [
        cavity,
        *((OVERLAYS[name].title, curve) for name, curve in reversed(result.strain_curves_percent.items())),
    ]
    figure = Figure((WIDTH_INCHES, 2.8))
    margins = {"left": 0.05, "right": 0.99, "bottom": 0.17, "top": 0.9}
    for axes, (title, curve) in zip(
        figure.subplots(1, len(curves), squeeze=False, gridspec_kw=margins)[0], curves, strict=True
    ):
        axes.plot(curve, marker=".", color="#1f6fb5")
        axes.set_title(title, size=10)
        axes.set_xlabel("Frame")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.spines[["top", "right"]].set_visible(False)
        for phase, frame in (("ED", result.ed_frame), ("ES", result.es_frame)):
            axes.axvline(frame, color="#8896a5", linestyle=":")
            axes.text(frame, 0.5, f" {phase}", color="#5b6876", transform=axes.get_xaxis_transform())
    return figure
