"""Pictures of the tracked frames: a moving overlay, and end-systole's maps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from PIL import Image
from scipy import ndimage

from anatomotion.anatomy.colours import colour_of
from anatomotion.anatomy.overlays import OVERLAYS
from anatomotion.cardiac.result import TrackResult
from anatomotion.core.images import Array
from anatomotion.reporting.page import WIDTH_INCHES

MARGIN_SHARE = 0.12
MOST_MOVING_FRAMES = 60
# Of the moving overlay.
WIDEST_PIXELS, TALLEST_PIXELS = 660, 380
OPACITY = 0.8
ARROWS_ACROSS = 22


@dataclass(frozen=True)
class _Frame:
    """(shown slices, rows, columns) arrays. `steps` lies on the first frame and leads to this one."""

    image: Array
    labels: Array
    maps: dict[str, Array]
    steps: Array


class ShownFrames:
    """Keeps up to three slices of some frames, cut to the labels."""

    def __init__(self, result: TrackResult, labels: Array, spacing: tuple[float, ...]) -> None:
        self._result, self._aspect = result, spacing[1] / spacing[0]
        labelled = labels > 0 if labels.any() else np.ones(labels.shape, bool)
        usable = result.strain_slices or np.flatnonzero(labelled.any((1, 2))).tolist()
        self._slices = sorted({usable[int(share * len(usable))] for share in (0.2, 0.5, 0.8)})
        self._stacked = len(labels) > 1
        self._cut: tuple[Any, ...] = (self._slices, *_box_around(labelled[self._slices].max(0)))
        self._first = result.reference_frame if result.ed_frame is None else result.ed_frame
        halfway = (self._first + result.frames // 2) % result.frames
        self._second = halfway if result.es_frame in (None, self._first) else result.es_frame or 0
        self._moving = range(result.frames)
        if result.beats and result.beat is not None and (end := result.beats[result.beat].end_frame):
            self._moving = range(self._first, end)
        self._moving = self._moving[:: -(-len(self._moving) // MOST_MOVING_FRAMES)]
        self._frames: dict[int, _Frame] = {}

    def add(self, index: int, image: Array, maps: dict[str, Array], steps: Array) -> None:
        if index in self._moving or index in (self._first, self._second):
            overlays = {
                name: values[self._cut]
                for name in reversed(OVERLAYS)
                if (values := maps.get(f"strain/{name}", maps.get(name))) is not None
            }
            labels = maps["labels"][self._cut] if "labels" in maps else np.zeros_like(image[self._cut], np.uint8)
            self._frames[index] = _Frame(image[self._cut].astype(np.float32), labels, overlays, steps[self._cut])

    @property
    def leading_strain(self) -> str | None:
        return next((name for name in self._frames[self._first].maps if name != "score"), None)

    @property
    def frame_ms(self) -> float:
        times = self._result.times_ms
        return (
            times[-1] / (len(times) - 1) * self._moving.step if times else max(33, min(600, 1200 / len(self._moving)))
        )

    def _greys(self, row: int) -> Normalize:
        low, high = np.quantile([self._frames[index].image[row] for index in (self._first, self._second)], [0, 0.995])
        return Normalize(low, high, clip=True)

    def moving(self) -> list[Image.Image]:
        count, rows, columns = self._frames[self._first].image.shape
        zoom = min(WIDEST_PIXELS / count / columns, TALLEST_PIXELS / rows / self._aspect)
        size = max(1, round(columns * zoom)), max(1, round(rows * zoom * self._aspect))
        greys = [self._greys(row) for row in range(count)]
        strips = (
            np.hstack([self._painted(self._frames[index], row, greys[row], size) for row in range(count)])
            for index in self._moving
        )
        return [Image.fromarray((strip * 255).astype(np.uint8)) for strip in strips]

    def _painted(self, frame: _Frame, row: int, greys: Normalize, size: tuple[int, int]) -> Array:
        def enlarged(plane: Array) -> Array:
            return np.array(Image.fromarray(np.asarray(plane, np.float32)).resize(size, Image.Resampling.BILINEAR))

        picture = enlarged(greys(frame.image[row]))[..., None].repeat(3, -1)
        if name := self.leading_strain:
            style, known = OVERLAYS[name], enlarged(np.isfinite(frame.maps[name][row]))
            wall = known > 0.5
            values = enlarged(np.nan_to_num(frame.maps[name][row]))[wall] / known[wall]
            picture[wall] += OPACITY * (
                colormaps[style.colours](Normalize(style.low, style.high)(values))[:, :3] - picture[wall]
            )
        for label, colour in self._outline_colours():
            inside = enlarged(frame.labels[row] == label) > 0.5
            picture[inside & ~ndimage.binary_erosion(inside)] = colour
        return picture.clip(0, 1)

    def _outline_colours(self) -> list[tuple[int, tuple[float, ...]]]:
        """Walls first, so that the line which they share with a cavity shows the cavity's colour."""
        ordered = sorted(self._result.labels.items(), key=lambda item: item[0] != self._result.myocardium_label)
        return [(label, colour_of(label, name)) for label, name in ordered]

    def end_systole(self) -> Figure:
        first, second, result = self._frames[self._first], self._frames[self._second], self._result
        cell = WIDTH_INCHES / max(4, 2 + len(second.maps))
        row_inches = min(cell * self._aspect * first.image.shape[1] / first.image.shape[2], 2 * cell)
        height = len(self._slices) * row_inches + 0.9
        figure = Figure((WIDTH_INCHES, height))
        margins = {
            "left": 0.025,
            "right": 0.995,
            "top": 1 - 0.3 / height,
            "bottom": 0.6 / height,
            "wspace": 0.03,
            "hspace": 0.03,
        }
        rows = figure.subplots(len(self._slices), 2 + len(second.maps), squeeze=False, gridspec_kw=margins)
        for row, cells in enumerate(rows):
            for axes, frame in zip(cells, [first] + [second] * (len(cells) - 1), strict=True):
                axes.imshow(
                    frame.image[row], cmap="gray", norm=self._greys(row), aspect=self._aspect, interpolation="bilinear"
                )
                axes.set(xticks=[], yticks=[], autoscale_on=False)
            for axes, labels in zip(cells, (first.labels[row], second.labels[row]), strict=False):
                for label, colour in self._outline_colours():
                    if (labels == label).any():
                        axes.contour(labels == label, [0.5], colors=[colour], linewidths=1.2)
            for axes, (name, values) in zip(cells[2:], second.maps.items(), strict=True):
                style = OVERLAYS[name]
                drawn = axes.imshow(
                    values[row], cmap=style.colours, vmin=style.low, vmax=style.high, aspect=self._aspect, alpha=OPACITY
                )
                if row == len(rows) - 1:
                    figure.colorbar(
                        drawn,
                        axes.inset_axes((0.08, -0.2 / row_inches, 0.84, 0.1 / row_inches)),
                        orientation="horizontal",
                    )
            self._arrows(cells[2 if self.leading_strain else 1], first.labels[row], second.steps[row])
            if self._stacked:
                cells[0].set_ylabel(f"Slice {self._slices[row]}")
        phases = {result.ed_frame: "ED, ", result.es_frame: "ES, "}
        titles = [f"{phases.get(index, '')}frame {index}" for index in (self._first, self._second)]
        for axes, title in zip(rows[0], titles + [OVERLAYS[name].title for name in second.maps], strict=True):
            axes.set_title(title, size=10)
        return figure

    def _arrows(self, axes: Axes, labels: Array, steps: Array) -> None:
        """From where points of the wall began to where they are, at true length."""
        moving = (
            labels == self._result.myocardium_label if self.leading_strain else (labels > 0) | (not self._result.labels)
        )
        every = max(1, round(max(labels.shape) / ARROWS_ACROSS))
        rows, columns = np.argwhere(moving[::every, ::every]).T * every
        if len(rows):
            x, y = steps[rows, columns, :2].T
            axes.quiver(columns, rows, x, y, angles="xy", scale_units="xy", scale=1, color="#ffd84d", width=0.006)


def _box_around(mask: Array) -> tuple[slice, ...]:
    points = np.argwhere(mask)
    margin = 2 + int(MARGIN_SHARE * np.ptp(points, axis=0).max())
    return tuple(
        slice(max(0, low - margin), high + margin) for low, high in zip(points.min(0), points.max(0), strict=True)
    )
