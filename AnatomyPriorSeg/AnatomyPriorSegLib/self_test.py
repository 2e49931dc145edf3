"""The test behind Slicer's Reload and Test button."""

import tempfile
from pathlib import Path

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest

from anatomotion.core.progress import silent
from anatomotion_slicer.nodes import read_result, volume_node
from anatomotion_slicer.worker_process import WorkerProcess
from AnatomyPriorSegLib.logic import AnatomyPriorSegLogic


class AnatomyPriorSegTest(ScriptedLoadableModuleTest):
    def setUp(self) -> None:
        slicer.mrmlScene.Clear()

    def test_finds_the_liver_to_the_right_of_the_spleen(self) -> None:
        # Generating the phantom needs torch, so the backend does it.
        outcomes: list[str | None] = []
        with tempfile.TemporaryDirectory(dir=slicer.app.temporaryPath) as folder:
            worker = WorkerProcess(silent, outcomes.append)
            worker.start("demo", {"output": folder})
            worker.wait()
            self.assertEqual(outcomes, [None])
            volume = slicer.mrmlScene.AddNode(volume_node(*read_result(Path(folder, "inputs", "ct_phantom.nii.gz"))))

        segmentation = AnatomyPriorSegLogic().segment(volume).wait().nodes["segmentation"]

        liver, spleen = (segmentation.GetSegmentCenterRAS(name) for name in ("liver", "spleen"))
        self.assertGreater(liver[0] - spleen[0], 80)
