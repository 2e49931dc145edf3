"""The settings that the built-in models were trained with."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from anatomotion.anatomy import head_neck, torso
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
    # Of the slices drawn: long-axis planes made from short-axis slices, since no labelled ones are to be had.
    long_axis_share: float = 0.0
    validate_every_nth_patient: int = 12

    def architecture(self) -> dict[str, Any]:
        return {"widths": list(self.widths), "score_widths": list(self.score_widths), "classes": len(self.classes)}

    def description(self, name: str) -> Description:
        preprocessing = {"view": self.view, "spacing_mm": self.spacing_mm}
        return Description(name, self.kind, self.architecture(), self.classes, preprocessing)


@dataclass(frozen=True)
class OutlineRecipe:
    """An outliner for a finished tracker, which sees the data as `tracking` does."""

    kind: ClassVar[str] = "registration"
    tracking: CineRecipe
    steps: int
    widths: tuple[int, ...] = (32, 64, 96)
    batch_size: int = 12
    learning_rate: float = 1.5e-3
    # Of the slices drawn. Those in neither of the first two are guided by their own labels, slightly moved.
    unguided_share: float = 0.38
    other_phase_share: float = 0.5
    open_valve_share: float = 0.0

    def stage_architecture(self) -> dict[str, Any]:
        return {"widths": list(self.widths), "classes": len(self.tracking.classes)}


@dataclass(frozen=True)
class CtRecipe:
    """The global stage. The defaults are the torso's."""

    kind: ClassVar[str] = "segmentation"
    folders: tuple[str, ...] = ("torso", "labelmaps")
    classes: dict[int, str] = field(default_factory=torso.STRUCTURES.copy)
    class_count: int = torso.CLASS_COUNT
    series: tuple[tuple[int, int], ...] = tuple(torso.SERIES)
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
    centroid_weight: float = 1.0
    # Of every eight. A sample keeps a head with many classes cheap.
    scored_voxels: int = 2
    # When starting from trained weights. A GPU can afford to train everything.
    freeze_trunk: bool = True
    warm_backbone_rate: float = 0.15
    # Brightening whole structures varies the contrast phase, but it gives faint outlines away.
    class_contrast_hu: float = 15.0
    cut_chances: tuple[float, ...] = (0.5, 0.2, 0.3)
    unguided_patch_share: float = 0.0
    synthetic_share: float = 0.55
    test_cases: tuple[str, ...] = ("tsexample_abdomen", "btcv_0035", "verse_012")
    validation_cases: tuple[str, ...] = ("btcv_0037", "verse_005")

    def architecture(self) -> dict[str, Any]:
        return {
            "widths": list(self.widths),
            "classes": self.class_count,
            "structures": list(self.classes),
            "series": [list(ends) for ends in self.series],
            "spacing_mm": self.spacing_mm,
            "prior_cells": self.prior_cells,
            "position_bins": list(self.position_bins),
            "lattice": list(self.lattice),
            "lattice_spacing_mm": self.lattice_spacing_mm,
        }

    def description(self, name: str) -> Description:
        return Description(name, self.kind, self.architecture(), self.classes, {"orientation": "LPS", "units": "HU"})


@dataclass(frozen=True)
class LocalRecipe:
    """The local stage, added to a finished global stage."""

    kind: ClassVar[str] = "segmentation"
    global_stage: CtRecipe = field(default_factory=CtRecipe)
    steps: int = 12000
    widths: tuple[int, ...] = (48, 64, 96)
    patch: int = 40
    batch_size: int = 2
    learning_rate: float = 1.5e-3
    synthetic_share: float = 0.3
    class_contrast_hu: float = 10.0

    def stage_architecture(self) -> dict[str, Any]:
        return {"widths": list(self.widths), "families": torso.FAMILIES}


@dataclass(frozen=True)
class SpineRecipe:
    kind: ClassVar[str] = "numbering"
    folders: tuple[str, ...] = CtRecipe.folders
    steps: int = 16000
    spacing_mm: float = 3.0
    widths: tuple[int, ...] = (16, 48, 80, 112)
    patch: tuple[int, ...] = (48, 40, 32)
    batch_size: int = 1
    learning_rate: float = 2e-3
    naming_weight: float = 0.15
    # The last two are the references that `repair` is scored against.
    test_cases: tuple[str, ...] = (*CtRecipe.test_cases, "ts_s0010", "ts_s0327")
    validation_cases: tuple[str, ...] = ("verse_005",)

    def architecture(self) -> dict[str, Any]:
        return {"widths": list(self.widths), "levels": len(torso.VERTEBRAE), "spacing_mm": self.spacing_mm}

    def description(self, name: str) -> Description:
        return Description(name, self.kind, self.architecture(), torso.VERTEBRAE, {"orientation": "LPS"})


Recipe = CineRecipe | OutlineRecipe | CtRecipe | LocalRecipe | SpineRecipe

MRI = CineRecipe(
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
    long_axis_share=0.14,
)
ECHO = CineRecipe(
    view="long_axis",
    classes={1: "left_ventricle", 2: "myocardium", 3: "left_atrium"},
    spacing_mm=1.3,
    crop=112,
    rotation_degrees=25,
    score_trust=0.04,
    steps=5000,
)

RECIPES: dict[str, Recipe] = {
    "torso": CtRecipe(),
    "torso-local": LocalRecipe(),
    "head-neck": CtRecipe(
        folders=("openkbp/train",),
        classes=head_neck.STRUCTURES,
        class_count=len(head_neck.STRUCTURES) + 1,
        series=(),
        steps=11000,
        widths=(16, 48, 96, 160),
        prior_cells=28,
        position_bins=(36, 26, 44),
        lattice=(4, 4, 6),
        lattice_spacing_mm=60.0,
        patch=56,
        decoded_patch=56,
        scored_voxels=8,
        freeze_trunk=False,
        warm_backbone_rate=0.35,
        class_contrast_hu=0.0,
        cut_chances=(0.15, 0.0, 0.0),
        unguided_patch_share=0.08,
        validation_cases=tuple(f"pt_{n:03d}" for n in range(190, 201)),
    ),
    "spine": SpineRecipe(),
    "mri": MRI,
    "mri-label-free": replace(MRI, label_weight=0.0, wall_smoothness=0.0, long_axis_share=0.0),
    "mri-outliner": OutlineRecipe(MRI, steps=11000),
    "echo": ECHO,
    "echo-label-free": replace(ECHO, label_weight=0.0, wall_smoothness=0.0),
    "echo-outliner": OutlineRecipe(ECHO, steps=5500, open_valve_share=0.35),
}
