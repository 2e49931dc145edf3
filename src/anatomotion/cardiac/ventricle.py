"""Which labels are the left ventricle's cavity and wall."""

import re
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from anatomotion.cardiac.shape import View, view_of
from anatomotion.core.errors import InputError
from anatomotion.core.images import Array, LabelMap
from anatomotion.core.notes import Note

CAVITY, WALL = 1, 2
CAVITY_CLASS, WALL_CLASS, RIGHT_CLASS = "left_ventricle", "myocardium", "right_ventricle"
_LEFT = r"(lv|leftventric(le|ular))"
_NAMES = {
    CAVITY: re.compile(rf"(heart)?({_LEFT}|ventricleleft)(ofheart)?|{_LEFT}?(cavity|bloodpool|blood|endo|endocardium)"),
    WALL: re.compile(rf"(heart)?{_LEFT}?(myo|myocardium)(of{_LEFT})?|{_LEFT}wall"),
}


@dataclass(frozen=True)
class Ventricle:
    """`parts` is a (slices, rows, columns) array of CAVITY, WALL and 0. `view` is known from a wall around a cavity."""

    parts: Array
    cavity_label: int | None
    wall_label: int | None
    view: View | None

    def doubts(self) -> list[Note]:
        if not (self.parts == CAVITY).any():
            message = (
                "The left ventricle is not known among the labels, so they were propagated without volumes or strain. "
                "Name them 'LV' and 'myocardium', or give --cavity and --myocardium."
            )
            return [Note("heart_not_identified", message)]
        if self.view is None:
            message = (
                "Strain needs a myocardium label that rings the cavity (short axis) or is open at the base (long axis)."
            )
            return [Note("no_strain", message)]
        return []


def find_ventricle(
    labels: LabelMap,
    cavity: int | str | None,
    wall: int | str | None,
    classes: dict[int, str],
    volumetric: bool,
    notes: list[Note],
) -> Ventricle:
    """A label's meaning comes from the options, else its name, else the model's ids if the shapes agree."""
    cavity_label = _chosen(labels, cavity, "--cavity") or _named(labels, CAVITY)
    wall_label = _chosen(labels, wall, "--myocardium") or _named(labels, WALL)
    if cavity_label is not None and cavity_label == wall_label:
        raise InputError(f"Label {cavity_label} cannot be both the cavity and the myocardium.")
    if cavity_label is None or wall_label is None:
        ids = {name: label for label, name in classes.items()}
        guess = (cavity_label or ids.get(CAVITY_CLASS), wall_label or ids.get(WALL_CLASS))
        if all(label in labels.values for label in guess) and (guessed := _ventricle(labels, *guess, volumetric)).view:
            message = f"By id and shape, label {guess[0]} was taken as the LV cavity and {guess[1]} as its wall."
            notes.append(Note("labels_assumed", message))
            return guessed
    return _ventricle(labels, cavity_label, wall_label, volumetric)


def _ventricle(labels: LabelMap, cavity_label: int | None, wall_label: int | None, volumetric: bool) -> Ventricle:
    cavity, wall = (labels.stack == (label or -1) for label in (cavity_label, wall_label))
    if cavity_label is None and wall.any():
        cavity = np.stack([ndimage.binary_fill_holes(plane) & ~plane for plane in wall])
    parts = (cavity * CAVITY + wall * WALL).astype(np.uint8)
    return Ventricle(parts, cavity_label, wall_label, view_of(cavity, wall, labels.grid.spacing_mm, volumetric))


def _chosen(labels: LabelMap, choice: int | str | None, option: str) -> int | None:
    if choice is None:
        return None
    values = labels.values
    matches = [value for value in values if str(value) == str(choice)] or [
        value for value in values if labels.names.get(value, "").casefold() == str(choice).casefold()
    ]
    if len(matches) != 1:
        present = ", ".join(f"{value} {labels.names.get(value, '')}".strip() for value in values)
        raise InputError(f"{option} {choice} does not name exactly one label. The labels are: {present}.")
    return matches[0]


def _named(labels: LabelMap, part: int) -> int | None:
    spelled = {value: re.sub("[^a-z]", "", labels.names.get(value, "").lower()) for value in labels.values}
    matches = [value for value, name in spelled.items() if _NAMES[part].fullmatch(name)]
    return matches[0] if len(matches) == 1 else None
