"""The panel."""

from typing import Any

import slicer

from anatomotion_slicer.job import Job
from anatomotion_slicer.panel import JobPanel
from AnatomyPriorSegLib.logic import AnatomyPriorSegLogic


class AnatomyPriorSegWidget(JobPanel):
    def addInputs(self, form: Any) -> None:
        self.logic = AnatomyPriorSegLogic()
        self.volumeSelector = self.addNodeSelector(
            form, "CT:", "vtkMRMLScalarVolumeNode", "A CT of any part of the trunk, in Hounsfield units."
        )

    def missingInput(self) -> str:
        return "" if self.volumeSelector.currentNode() else "Load a CT first."

    def startJob(self) -> Job:
        return self.logic.segment(self.volumeSelector.currentNode())

    def showResult(self, job: Job) -> list[str]:
        segmentation = job.nodes["segmentation"]
        if volume := segmentation.GetNodeReference(segmentation.GetReferenceImageGeometryReferenceRole()):
            slicer.util.setSliceViewerLayers(background=volume)
        return [
            f"Found {len(job.results['structures'])} structures.",
            f"Their volumes are in the table '{job.nodes['table'].GetName()}'.",
        ]
