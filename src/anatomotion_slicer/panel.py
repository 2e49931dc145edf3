"""The part of both panels that runs a job: Apply, progress, Cancel, messages and the backend's Python."""

from typing import Any

import ctk
import qt
import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget

from anatomotion.core.errors import InputError
from anatomotion_slicer.job import DONE, FAILED, RUNNING, Job
from anatomotion_slicer.worker_process import choose_python, chosen_python

ERROR_STYLE = "color: #d9382f"


class JobPanel(ScriptedLoadableModuleWidget):
    """Subclasses add their inputs, start the job and say what came of it."""

    job: Job | None = None

    def addInputs(self, form: Any) -> None:
        raise NotImplementedError

    def missingInput(self) -> str:
        """What the user must still choose, or an empty string."""
        raise NotImplementedError

    def startJob(self) -> Job:
        raise NotImplementedError

    def showResult(self, job: Job) -> list[str]:
        """Show the new nodes, and return the lines that sum them up."""
        raise NotImplementedError

    def setup(self) -> None:
        ScriptedLoadableModuleWidget.setup(self)
        self.inputs = self.addSection("Inputs")
        self.applyButton, self.cancelButton = qt.QPushButton("Apply"), qt.QPushButton("Cancel")
        self.cancelButton.toolTip = "Stop the backend. The scene stays as it is."
        buttons = qt.QHBoxLayout()
        buttons.addWidget(self.applyButton, 2)
        buttons.addWidget(self.cancelButton, 1)
        self.layout.addLayout(buttons)
        self.progressBar, self.statusLabel = qt.QProgressBar(), qt.QLabel()
        # Messages quote the names of nodes and segments, which must stay text.
        self.statusLabel.textFormat = qt.Qt.PlainText
        self.statusLabel.wordWrap = True
        self.layout.addWidget(self.progressBar)
        self.layout.addWidget(self.statusLabel)
        self.addInputs(qt.QFormLayout(self.inputs))
        self._addBackendSection()
        self.layout.addStretch(1)
        self.applyButton.connect("clicked()", self.onApply)
        self.cancelButton.connect("clicked()", self.cancelJob)
        self.updateControls()

    def cleanup(self) -> None:
        self.cancelJob()

    def addSection(self, title: str) -> Any:
        section = ctk.ctkCollapsibleButton()
        section.text = title
        self.layout.addWidget(section)
        return section

    def addNodeSelector(self, form: Any, title: str, nodeType: str, toolTip: str) -> Any:
        selector = slicer.qMRMLNodeComboBox()
        selector.nodeTypes = [nodeType]
        selector.showChildNodeTypes = selector.addEnabled = selector.removeEnabled = False
        # Results must not replace the user's choice of input.
        selector.selectNodeUponCreation = False
        selector.toolTip = toolTip
        selector.setMRMLScene(slicer.mrmlScene)
        selector.connect("currentNodeIDChanged(QString)", lambda _: self.updateControls())
        form.addRow(title, selector)
        return selector

    def _addBackendSection(self) -> None:
        self.backendSection = self.addSection("Backend")
        self.pythonPath = ctk.ctkPathLineEdit()
        self.pythonPath.toolTip = (
            "A Python with torch and Anatomotion's other packages. Leave it empty for Slicer's own."
        )
        self.pythonPath.currentPath = chosen_python()
        self.pythonPath.connect("currentPathChanged(QString)", choose_python)
        qt.QFormLayout(self.backendSection).addRow("Python:", self.pythonPath)
        self.backendSection.collapsed = True

    def enter(self) -> None:
        # The other panel shares the setting.
        self.pythonPath.currentPath = chosen_python()

    def updateControls(self) -> None:
        running, missing = self.job is not None and self.job.state == RUNNING, self.missingInput()
        self.inputs.enabled = not running
        self.applyButton.enabled = not running and not missing
        self.applyButton.toolTip = missing or "Run in the background. Slicer stays usable."
        self.cancelButton.enabled = self.progressBar.visible = running

    def onApply(self) -> None:
        try:
            self.job = self.startJob()
        except InputError as error:
            self._say(str(error), failed=True)
            return
        self.job.on_change = self._onJobChanged
        self._onJobChanged()

    def cancelJob(self) -> None:
        if self.job is not None:
            self.job.cancel()

    def _onJobChanged(self) -> None:
        job = self.job
        assert job is not None
        self.progressBar.value = round(100 * job.fraction)
        self.updateControls()
        if job.state == DONE:
            self._say(
                "\n\n".join([*(note["message"] for note in job.results["notes"]), "\n".join(self.showResult(job))])
            )
        else:
            self._say(job.message, failed=job.state == FAILED)

    def _say(self, text: str, failed: bool = False) -> None:
        self.statusLabel.text = text
        self.statusLabel.styleSheet = ERROR_STYLE if failed else ""
