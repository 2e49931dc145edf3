"""Slicer's entry to the module. The work is in AdaptiveRegistrationLib."""

import sys
from pathlib import Path
from typing import Any

from slicer.ScriptedLoadableModule import ScriptedLoadableModule

# An installed extension has the shared packages beside this file; a checkout has them in src.
_CHECKOUT = Path(__file__).resolve().parents[1] / "src"
if (_CHECKOUT / "anatomotion_slicer").is_dir():
    sys.path.insert(0, str(_CHECKOUT))

from AdaptiveRegistrationLib.logic import AdaptiveRegistrationLogic  # noqa: E402
from AdaptiveRegistrationLib.self_test import AdaptiveRegistrationTest  # noqa: E402
from AdaptiveRegistrationLib.widget import AdaptiveRegistrationWidget  # noqa: E402

__all__ = [
    "AdaptiveRegistration",
    "AdaptiveRegistrationLogic",
    "AdaptiveRegistrationTest",
    "AdaptiveRegistrationWidget",
]


class AdaptiveRegistration(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        ScriptedLoadableModule.__init__(self, parent)
        parent.title = "Adaptive Registration"
        parent.categories = ["Registration"]
        parent.contributors = ["Anatomotion maintainers"]
        parent.helpText = (
            "Tracks cine MRI and echo from one labelled frame, and shows score maps and strain. "
            "For research, not for diagnosis."
        )
        parent.acknowledgementText = (
            "Trained with adaptive correspondence scoring (Zhang et al., ECCV 2024). "
            "The model cards credit the training data."
        )
