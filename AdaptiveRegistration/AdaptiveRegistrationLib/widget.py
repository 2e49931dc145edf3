"""The panel."""

from typing import Any

import qt
import slicer

from AdaptiveRegistrationLib.inputs import browser_of, holds_images
from AdaptiveRegistrationLib.logic import AdaptiveRegistrationLogic
from anatomotion.anatomy.overlays import OVERLAYS
from anatomotion.cardiac.result import headline_lines
from anatomotion_slicer.job import Job
from anatomotion_slicer.panel import JobPanel

AUTOMATIC = {"": "Automatic"}
MODELS = AUTOMATIC | {"mri": "Cine MRI, short axis", "echo": "Echo, apical view"}


class AdaptiveRegistrationWidget(JobPanel):
    _shown: Job | None = None
    _observed: tuple[Any, list[int]] | None = None

    def addInputs(self, form: Any) -> None:
        self.logic = AdaptiveRegistrationLogic()
        self.sequenceSelector = self.addNodeSelector(
            form, "Sequence:", "vtkMRMLSequenceNode", "A cine MRI or an echo clip."
        )
        self.labelsSelector = self.addNodeSelector(
            form, "Labels:", "vtkMRMLSegmentationNode", "Segments drawn on one frame."
        )
        self.referenceFrame = qt.QSpinBox()
        self.referenceFrame.toolTip = "The frame that the labels were drawn on, counted from 0."
        form.addRow("Labelled frame:", self.referenceFrame)
        self.cavityChoice = _addChoice(
            form, "LV cavity:", "The left ventricle's blood pool. Automatic goes by name and shape."
        )
        self.myocardiumChoice = _addChoice(
            form, "Myocardium:", "The left ventricle's wall. Automatic goes by name and shape."
        )
        self.modelChoice = _addChoice(form, "Model:", "Automatic goes by the images.")
        _fill(self.modelChoice, MODELS)
        self.display = self.addSection("Display")
        self.overlayChoice = _addChoice(qt.QFormLayout(self.display), "Overlay:", "The map shown over the images.")
        self.display.enabled = False

        self.sequenceSelector.connect("currentNodeIDChanged(QString)", lambda _: self._onSequenceChosen())
        self.labelsSelector.connect("currentNodeIDChanged(QString)", lambda _: self._onLabelsChosen())
        self.overlayChoice.connect("currentIndexChanged(int)", lambda _: self._showOverlay())
        self._onLabelsChosen()

    def cleanup(self) -> None:
        JobPanel.cleanup(self)
        self._observe(None)

    def missingInput(self) -> str:
        if not holds_images(self.sequenceSelector.currentNode()):
            return "Choose a sequence of images first."
        return "" if self.labelsSelector.currentNode() else "Label the heart on one frame first."

    def startJob(self) -> Job:
        return self.logic.track(
            self.sequenceSelector.currentNode(),
            self.labelsSelector.currentNode(),
            self.referenceFrame.value,
            *(_chosen(choice) for choice in (self.modelChoice, self.cavityChoice, self.myocardiumChoice)),
        )

    def showResult(self, job: Job) -> list[str]:
        self._shown = job
        self.display.enabled = True
        _fill(
            self.overlayChoice, {"": "None"} | {key: style.title for key, style in OVERLAYS.items() if key in job.nodes}
        )
        self.overlayChoice.currentIndex = self.overlayChoice.count - 1
        # The drawn labels belong to one frame, and would stand still over the moving ones.
        labels = self.labelsSelector.currentNode()
        if labels and labels.GetDisplayNode():
            labels.GetDisplayNode().SetVisibility(False)
        slicer.modules.sequences.showSequenceBrowser(job.nodes["browser"])
        return headline_lines(job.results) or ["Done."]

    def _showOverlay(self) -> None:
        if self._shown is not None and self._shown.nodes["image"].GetScene():
            self.logic.showOverlay(self._shown, _chosen(self.overlayChoice))

    def _onSequenceChosen(self) -> None:
        sequence = self.sequenceSelector.currentNode()
        self.referenceFrame.maximum = max(sequence.GetNumberOfDataNodes() - 1, 0) if sequence else 0
        browser = sequence and browser_of(sequence)
        self.referenceFrame.value = browser.GetSelectedItemNumber() if browser else 0

    def _onLabelsChosen(self) -> None:
        self._observe(self.labelsSelector.currentNode())
        self._onSequenceChosen()
        self._listSegments()

    def _observe(self, labels: Any) -> None:
        """Follow segments being added, renamed and drawn."""
        if self._observed:
            for tag in self._observed[1]:
                self._observed[0].RemoveObserver(tag)
        self._observed = None
        if labels:
            events = slicer.vtkSegmentation
            tags = [
                labels.AddObserver(e, lambda *_: self._listSegments())
                for e in (events.SegmentAdded, events.SegmentRemoved, events.SegmentModified)
            ]
            # Whatever frame is showing while the user draws is the one being labelled.
            tags.append(labels.AddObserver(events.SourceRepresentationModified, lambda *_: self._onSequenceChosen()))
            self._observed = (labels, tags)

    def _listSegments(self) -> None:
        labels = self.labelsSelector.currentNode()
        segmentation = labels and labels.GetSegmentation()
        names = {key: segmentation.GetSegment(key).GetName() for key in segmentation.GetSegmentIDs()} if labels else {}
        for choice in (self.cavityChoice, self.myocardiumChoice):
            _fill(choice, AUTOMATIC | names)


def _addChoice(form: Any, title: str, toolTip: str) -> Any:
    choice = qt.QComboBox()
    choice.toolTip = toolTip
    form.addRow(title, choice)
    return choice


def _chosen(choice: Any) -> str | None:
    return choice.itemData(choice.currentIndex) or None


def _fill(choice: Any, titles: dict[str, str]) -> None:
    """Replace the items, keeping the user's choice if it is still among them."""
    previous = _chosen(choice)
    choice.clear()
    for key, title in titles.items():
        choice.addItem(title, key)
    choice.currentIndex = list(titles).index(previous) if previous in titles else 0
