"""The test behind Slicer's Reload and Test button."""

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest

from AdaptiveRegistrationLib.logic import AdaptiveRegistrationLogic
from anatomotion.anatomy.colours import colour_of
from anatomotion.samples.beating_heart import LEFT_VENTRICLE, MYOCARDIUM, BeatingHeart, beating_heart
from anatomotion_slicer.nodes import Node, Segment, segmentation_node, volume_node


def add_phantom(heart: BeatingHeart) -> tuple[Node, Node]:
    """Put a generated cine and the labels of its first frame into the scene."""
    sequence = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceNode", "Heart phantom")
    for index, frame in enumerate(heart.sequence.array):
        sequence.SetDataNodeAtValue(volume_node(frame, heart.sequence.grid), str(index))
    names = {LEFT_VENTRICLE: "left_ventricle", MYOCARDIUM: "myocardium"}
    segments = {label: Segment(name, name, colour_of(label, name)) for label, name in names.items()}
    labels = slicer.mrmlScene.AddNode(segmentation_node(heart.labels.array, heart.labels.grid, segments))
    labels.SetName("Heart phantom labels")
    labels.CreateDefaultDisplayNodes()
    return sequence, labels


class AdaptiveRegistrationTest(ScriptedLoadableModuleTest):
    def setUp(self) -> None:
        slicer.mrmlScene.Clear()

    def test_measures_a_phantom(self) -> None:
        heart = beating_heart(frames=4)

        results = AdaptiveRegistrationLogic().track(*add_phantom(heart)).wait().results

        self.assertAlmostEqual(results["ef_percent"], heart.ef_percent, delta=5)
        self.assertAlmostEqual(results["gcs_percent"], heart.gcs_percent, delta=3)
