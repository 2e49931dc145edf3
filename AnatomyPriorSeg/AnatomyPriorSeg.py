"""Slicer's entry to the module. The work is in AnatomyPriorSegLib."""

import sys
from pathlib import Path
from typing import Any

from slicer.ScriptedLoadableModule import ScriptedLoadableModule

# An installed extension has the shared packages beside this file; a checkout has them in src.
_CHECKOUT = Path(__file__).resolve().parents[1] / "src"
if (_CHECKOUT / "anatomotion_slicer").is_dir():
    sys.path.insert(0, str(_CHECKOUT))

from AnatomyPriorSegLib.logic import AnatomyPriorSegLogic  # noqa: E402
from AnatomyPriorSegLib.self_test import AnatomyPriorSegTest  # noqa: E402
from AnatomyPriorSegLib.widget import AnatomyPriorSegWidget  # noqa: E402

__all__ = ["AnatomyPriorSeg", "AnatomyPriorSegLogic", "AnatomyPriorSegTest", "AnatomyPriorSegWidget"]


class AnatomyPriorSeg(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        ScriptedLoadableModule.__init__(self, parent)
        parent.title = "Anatomy Prior Segmentation"
        parent.categories = ["Segmentation"]
        parent.contributors = ["Anatomotion maintainers"]
        parent.helpText = (
            "Segments organs, vertebrae and ribs on CT under a learned anatomical prior. "
            "For research, not for diagnosis."
        )
        parent.acknowledgementText = (
            "The network is our reconstruction of AIC-Net (Jeon et al., arXiv 2403.18878). "
            "The model cards credit the training data."
        )
