"""The report of a CT segmentation or of a repair."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from anatomotion.anatomy.colours import colour_of
from anatomotion.anatomy.spine import RIB_OF_ID, SACRUM, SPINE_IDS, short_name
from anatomotion.anatomy.torso import NAMES
from anatomotion.core.images import Array, Image, LabelMap
from anatomotion.core.orientation import Upright
from anatomotion.correction.structures import SegmentResult
from anatomotion.reporting.page import picture, write_page
from anatomotion.reporting.surfaces import shaded

WINDOW_HU = (-200, 400)
OPACITY = 0.45
# Looking at every few voxels is enough for the 3-D views, and to choose slices.
SURVEY_MM = 1.5
SIDE_COLOUR = "#ffd54f"


@dataclass(frozen=True)
class _Survey:
    """A thinned label map with the head up: [inferior, posterior, left]."""

    ids: Array
    spacing_mm: tuple[float, ...]
    palette: Array
    levels: list[int]
    ribs: list[int]

    @classmethod
    def of(cls, labels: LabelMap) -> "_Survey":
        upright = Upright.of(labels.grid)
        steps = [max(1, round(SURVEY_MM / mm)) for mm in upright.spacing_mm]
        ids = np.ascontiguousarray(upright.apply(labels.array)[:: -steps[0], :: steps[1], :: steps[2]])
        palette = np.array([colour_of(label, labels.names.get(label, "")) for label in range(256)], np.float32)
        levels, ribs = ([n for n in own if labels.names.get(n) == NAMES[n]] for own in (SPINE_IDS, RIB_OF_ID))
        return cls(ids, tuple(np.multiply(upright.spacing_mm, steps)), palette, levels, ribs)

    def only(self, labels: list[int]) -> Array:
        return (np.arange(256, dtype=np.uint8) * np.isin(np.arange(256), labels))[self.ids]


def write_ct_report(
    path: Path,
    title: str,
    result: SegmentResult,
    labels: LabelMap,
    ct: Image | None,
    prior: LabelMap | None = None,
    before: LabelMap | None = None,
) -> None:
    """The 3-D views set the result beside the fitted `prior`, or beside the labels `before` a repair."""
    survey = _Survey.of(labels)
    write_page(
        path,
        "ct.html",
        title=title,
        result=result,
        repaired=before is not None,
        ids={name: label for label, name in labels.names.items()},
        surfaces=picture(_surfaces(survey, prior, before)) if result.structures else None,
        slices=picture(_slices(ct, labels, survey)) if ct else None,
    )


def _surfaces(survey: _Survey, prior: LabelMap | None, before: LabelMap | None) -> Figure:
    views = []
    for caption, own in [("Before: ", _Survey.of(before)), ("After: ", survey)] if before else [("", survey)]:
        bones, spine = own.only(own.levels + own.ribs), own.only(own.levels)
        if not (before and bones.any()):
            views.append((f"{caption}from the front", own, own.ids, "RL"))
        if bones.any():
            views.append((f"{caption}bones from behind", own, bones[:, ::-1, ::-1], "LR"))
        views.append(
            (f"{caption}from the left", own, (spine if spine.any() else own.ids).swapaxes(1, 2)[:, ::-1], "AP")
        )
    if prior:
        fitted = _Survey.of(prior)
        views.append(("The fitted prior", fitted, fitted.ids, "RL"))

    pictures = []
    for _, own, ids, sides in views:
        z_mm, y_mm, x_mm = own.spacing_mm
        spacing_mm = (z_mm, x_mm, y_mm) if sides == "AP" else own.spacing_mm
        rgb = shaded(ids, own.palette, spacing_mm)
        pictures.append((rgb, (0, rgb.shape[1] * spacing_mm[2], rgb.shape[0] * z_mm, 0)))
    spans = [_filled_span(rgb, extent, 1, 45) for rgb, extent in pictures]
    top, bottom = _filled_span(*pictures[0], 0, 8)
    widths = [right - left for left, right in spans]
    figure = Figure((11, float(np.clip(11 * (bottom - top) / sum(widths) + 0.4, 1.5, 7))), facecolor="black")
    cells = figure.add_gridspec(1, len(views), width_ratios=widths, left=0, right=1, bottom=0.01, wspace=0)
    cells.update(top=1 - 0.35 / figure.get_figheight())
    for index, ((caption, own, ids, sides), (rgb, extent)) in enumerate(zip(views, pictures, strict=True)):
        axes = figure.add_subplot(cells[index])
        axes.imshow(rgb, extent=extent, interpolation="bilinear")
        axes.set(xlim=spans[index], ylim=(bottom, top))
        axes.set_title(caption[0].upper() + caption[1:], color="white", size=9)
        _mark_sides(axes, sides)
        if sides == "AP":
            _name_vertebrae(axes, ids.max(1), own.levels, (extent[1] / ids.shape[2], own.spacing_mm[0]))
    return figure


def _filled_span(rgb: Array, extent: tuple[float, ...], axis: int, margin_mm: float) -> tuple[float, float]:
    filled = np.flatnonzero(rgb.any((1 - axis, 2))) * extent[2 - axis] / rgb.shape[axis]
    return (filled[0] - margin_mm, filled[-1] + margin_mm) if len(filled) else (0, margin_mm)


def _slices(ct: Image, labels: LabelMap, survey: _Survey) -> Figure:
    """Radiological views: the patient's right is on the left."""
    upright = Upright.of(ct.grid)
    hu, ids = upright.apply(ct.array)[::-1], upright.apply(labels.array)[::-1]
    z_mm, y_mm, x_mm = upright.spacing_mm
    heights, row, column = _choose_slices(survey, upright.spacing_mm)

    figure = Figure((11, 8), facecolor="black")
    cells = figure.add_gridspec(2, 6, height_ratios=(5, 3), left=0.02, right=0.98, top=0.97, bottom=0.03, hspace=0.12)
    _draw(figure.add_subplot(cells[0, :3]), hu[:, row], ids[:, row], survey.palette, z_mm / x_mm, "RL")
    sagittal = figure.add_subplot(cells[0, 3:])
    _draw(sagittal, hu[:, :, column], ids[:, :, column], survey.palette, z_mm / y_mm, "AP")
    _name_vertebrae(sagittal, ids[:, :, column], survey.levels)
    for index, height in enumerate(heights):
        axial = figure.add_subplot(cells[1, 2 * index : 2 * index + 2])
        _draw(axial, hu[height], ids[height], survey.palette, y_mm / x_mm, "RLA")
    return figure


def _choose_slices(survey: _Survey, spacing_mm: tuple[float, ...]) -> tuple[list[int], int, int]:
    """Three axial slices through the labels, and the coronal and sagittal slices through the spine."""
    ids, steps = survey.ids[::2, ::2, ::2], 2 * np.divide(survey.spacing_mm, spacing_mm).round()
    labelled = np.argwhere(ids if ids.any() else ids == 0) * steps
    spine = np.argwhere(np.isin(ids, survey.levels)) * steps
    centre = spine if len(spine) else labelled
    heights = np.quantile(labelled[:, 0], [0.15, 0.5, 0.85]).astype(int).tolist()
    return heights, int(np.quantile(centre[:, 1], 0.25)), int(np.median(centre[:, 2]))


def _draw(axes: Axes, hu: Array, ids: Array, palette: Array, aspect: float, sides: str) -> None:
    grey = np.interp(hu, WINDOW_HU, (0, 1))[..., None]
    axes.imshow(grey + (palette[ids] - grey) * OPACITY * (ids > 0)[..., None], aspect=aspect, interpolation="bilinear")
    _mark_sides(axes, sides)


def _mark_sides(axes: Axes, sides: str) -> None:
    axes.set_axis_off()
    for letter, (x, y) in zip(sides, [(0.1, 0.97), (0.9, 0.97), (0.5, 0.97)], strict=False):
        axes.text(x, y, letter, color=SIDE_COLOUR, ha="center", va="top", transform=axes.transAxes)


def _name_vertebrae(axes: Axes, ids: Array, levels: list[int], scale: tuple[float, float] = (1, 1)) -> None:
    """In front of each body, in a side view whose pixels measure `scale` (x, y)."""
    for level in np.intersect1d(ids, [level for level in levels if level != SACRUM]):
        rows, columns = np.nonzero(ids == level)
        front, height = np.quantile(columns, 0.01), np.median(rows[columns <= np.quantile(columns, 0.3)])
        text = f"{short_name(level)} "
        axes.text(front * scale[0], (height + 0.5) * scale[1], text, color="white", size=8, ha="right", va="center")
