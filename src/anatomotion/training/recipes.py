"""The settings that the built-in models were trained with."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

from anatomotion.anatomy import torso
from anatomotion.models.store import Description


@dataclass(frozen=True)
class CineRecipe:
    kind: ClassVar[str] = "registration"
    view: str
    classes: dict[int, str]
    spacing_mm: float
    crop: int
    rotation_degrees: float
    score_trust: float
    steps: int
    widths: tuple[int, ...] = (16, 32, 48, 64, 96)
    score_widths: tuple[int, ...] = (8, 16, 16, 32)
    batch_size: int = 8
    known_motion_pairs: int = 2
    learning_rate: float = 3e-3
    smoothness: float = 0.03
    # Steeper velocity gradients cost only linearly, so that a cavity can close where it leaves the slice.
    steep_velocity: float = math.inf
    wall_smoothness: float = 0.08
    score_smoothness: float = 1.5
    label_weight: float = 0.1
    known_motion_weight: float = 0.004
    validate_every_nth_patient: int = 12

    def architecture(self) -> dict[str, Any]:
        return {"widths": list(self.widths), "score_widths": list(self.score_widths), "classes": len(self.classes)}

    def description(self, name: str) -> Description:
        preprocessing = {"view": self.view, "spacing_mm": self.spacing_mm}
        return Description(name, self.kind, self.architecture(), self.classes, preprocessing)


@dataclass(frozen=True)
class TorsoRecipe:
    kind: ClassVar[str] = "segmentation"
    steps: int = 6000
    spacing_mm: float = 3.0
    widths: tuple[int, ...] = (16, 48, 96, 160, 224)
    prior_cells: int = 20
    # The canonical body, along (x, y, z).
    position_bins: tuple[int, ...] = (40, 30, 84)
    lattice: tuple[int, ...] = (6, 5, 13)
    lattice_spacing_mm: float = 75.0
    patch: int = 96
    decoded_patch: int = 64
    batch_size: int = 1
    learning_rate: float = 2e-3
    prior_weight: float = 0.5
    # When starting from trained weights. A GPU can afford to train everything.
    freeze_trunk: bool = True
    synthetic_share: float = 0.55
    test_cases: tuple[str, ...] = ("tsexample_abdomen", "btcv_0035", "verse_012")
    validation_cases: tuple[str, ...] = ("btcv_0037", "verse_005")

    def architecture(self) -> dict[str, Any]:
        return {
            "widths": list(self.widths),
            "classes": torso.CLASS_COUNT,
            "structures": list(torso.STRUCTURES),
            "series": [list(ends) for ends in torso.SERIES],
            "spacing_mm": self.spacing_mm,
            "prior_cells": self.prior_cells,
            "position_bins": list(self.position_bins),
            "lattice": list(self.lattice),
            "lattice_spacing_mm": self.lattice_spacing_mm,
        }

    def description(self, name: str) -> Description:
        return Description(
            name, self.kind, self.architecture(), torso.STRUCTURES, {"orientation": "LPS", "units": "HU"}
        )


RECIPES: dict[str, CineRecipe | TorsoRecipe] = {
    "torso": TorsoRecipe(),
    "mri": CineRecipe(
        view="short_axis",
        classes={1: "right_ventricle", 2: "myocardium", 3: "left_ventricle"},
        spacing_mm=1.5,
        crop=96,
        rotation_degrees=180,
        score_trust=0.02,
        steps=12000,
        steep_velocity=0.15,
        label_weight=0.25,
        wall_smoothness=0.2,
        known_motion_weight=0.008,
    ),
    "echo": CineRecipe(
        view="long_axis",
        classes={1: "left_ventricle", 2: "myocardium", 3: "left_atrium"},
        spacing_mm=1.3,
        crop=112,
        rotation_degrees=25,
        score_trust=0.04,
        steps=5000,
    ),
}
