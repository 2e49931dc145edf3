import importlib
import unittest
from types import SimpleNamespace

import numpy as np
import pytest
import qt
import slicer
from PySide6.QtWidgets import QWidget

from AdaptiveRegistrationLib.self_test import add_phantom
from anatomotion.anatomy.colours import colour_of
from anatomotion.samples.beating_heart import beating_heart
from anatomotion_slicer.worker_process import chosen_python
from host.application import run_events_until
from host.widgets import qMRMLNodeComboBox

MODULES = ["AnatomyPriorSeg", "AdaptiveRegistration"]


@pytest.fixture
def open_panel(scene):
    panels = []

    def open_panel(name):
        parent = qt.QWidget()
        qt.QVBoxLayout(parent)
        panels.append(getattr(importlib.import_module(name), f"{name}Widget")(parent))
        panels[-1].setup()
        parent.show()
        return panels[-1]

    yield open_panel
    for panel in panels:
        panel.cleanup()
        for child in panel.parent.findChildren(QWidget):
            if isinstance(child, qMRMLNodeComboBox):
                child.setMRMLScene(None)


def load_ct(demo):
    return slicer.modules.volumes.logic().AddArchetypeVolume(str(demo / "inputs" / "ct_phantom.nii.gz"), "Phantom")


def apply_and_wait(panel):
    panel.applyButton.click()
    assert panel.cancelButton.enabled and panel.progressBar.visible and not panel.applyButton.enabled
    steps = set()
    run_events_until(lambda: steps.add(panel.progressBar.value) or panel.applyButton.enabled)
    assert not panel.cancelButton.enabled and not panel.progressBar.visible
    return steps


def centre_of(picture):
    return picture[len(picture) // 2, picture.shape[1] // 2].astype(int)


@pytest.mark.parametrize("name", MODULES)
def test_an_empty_scene_disables_apply_and_says_why(open_panel, name):
    panel = open_panel(name)
    assert not panel.applyButton.enabled and not panel.cancelButton.enabled
    assert "first" in panel.applyButton.toolTip


def test_apply_shows_the_liver_in_a_slice_view(open_panel, demo, slice_view):
    panel = open_panel("AnatomyPriorSeg")
    load_ct(demo)

    assert len(apply_and_wait(panel)) >= 3

    assert "structures" in panel.statusLabel.text
    segmentation = panel.job.nodes["segmentation"]
    slice_view.look_at(segmentation.GetSegmentCenterRAS("liver"))
    tinted = centre_of(slice_view.render())
    segmentation.GetDisplayNode().SetVisibility(False)
    grey = centre_of(slice_view.render())
    assert np.ptp(grey) == 0
    assert tinted == pytest.approx((grey + 255 * np.array(colour_of(5, "liver"))) / 2, abs=4)


def test_cancel_and_failure_both_end_the_busy_state(open_panel, demo):
    panel, ct = open_panel("AnatomyPriorSeg"), load_ct(demo)
    panel.applyButton.click()
    panel.cancelButton.click()
    assert panel.statusLabel.text == "Cancelled." and panel.applyButton.enabled

    slicer.util.updateVolumeFromArray(ct, slicer.util.arrayFromVolume(ct) + 1100)
    apply_and_wait(panel)
    assert "Hounsfield" in panel.statusLabel.text
    assert not slicer.util.getNodesByClass("vtkMRMLSegmentationNode")


def test_a_wrong_python_is_reported_in_the_panel(open_panel, demo, tmp_path):
    panel = open_panel("AnatomyPriorSeg")
    load_ct(demo)
    panel.pythonPath.currentPath = str(tmp_path / "missing")
    panel.applyButton.click()
    run_events_until(lambda: panel.applyButton.enabled)
    assert chosen_python() == str(tmp_path / "missing")
    assert "could not be started" in panel.statusLabel.text


def test_apply_shows_strain_on_the_moving_wall(open_panel, slice_view):
    panel = open_panel("AdaptiveRegistration")
    add_phantom(beating_heart(frames=4))
    assert (panel.referenceFrame.maximum, panel.cavityChoice.count) == (3, 3)

    apply_and_wait(panel)

    assert f"Ejection fraction: {panel.job.results['ef_percent']:.1f} %" in panel.statusLabel.text
    assert panel.overlayChoice.currentText == "Circumferential strain, %"
    panel.job.nodes["browser"].SetSelectedItemNumber(2)
    # 20 mm from the centre is blood at end-diastole and wall at end-systole.
    slice_view.look_at((-88.9 - 20, -88.9, 10))
    red, _, blue = centre_of(slice_view.render())
    assert blue > red + 30
    panel.overlayChoice.currentIndex = panel.overlayChoice.findText("Radial strain, %")
    red, _, blue = centre_of(slice_view.render())
    assert red > blue + 30
    legends = slicer.util.getNodesByClass("vtkMRMLColorLegendDisplayNode")
    assert [legend.GetTitleText() for legend in legends if legend.GetVisibility()] == ["Radial strain, %"]


def test_the_labelled_frame_follows_the_frame_that_is_drawn_on(scene, open_panel):
    panel, heart = open_panel("AdaptiveRegistration"), beating_heart(frames=4)
    sequence, labels = add_phantom(heart)
    browser = scene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode")
    browser.AddSynchronizedSequenceNode(sequence)
    browser.SetSelectedItemNumber(3)

    added = labels.GetSegmentation().AddEmptySegment("", "RV")
    slicer.util.updateSegmentBinaryLabelmapFromArray(
        (heart.labels.array == 1).astype(np.uint8), labels, added, browser.GetProxyNode(sequence)
    )
    browser.SetSelectedItemNumber(1)

    assert panel.referenceFrame.value == 3
    assert panel.cavityChoice.findText("RV") > 0


@pytest.mark.parametrize("name", MODULES)
def test_the_module_describes_itself_and_passes_its_self_test(scene, name):
    module, parent = importlib.import_module(name), SimpleNamespace()
    getattr(module, name)(parent)
    assert "research" in parent.helpText

    outcome = unittest.TestResult()
    unittest.defaultTestLoader.loadTestsFromTestCase(getattr(module, f"{name}Test")).run(outcome)
    assert (outcome.testsRun, outcome.errors, outcome.failures) == (1, [], [])
