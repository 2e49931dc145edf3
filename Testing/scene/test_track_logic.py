import json
from dataclasses import replace

import numpy as np
import pytest
import slicer
import vtk

from AdaptiveRegistrationLib.logic import AdaptiveRegistrationLogic
from AdaptiveRegistrationLib.self_test import add_phantom
from anatomotion import InputError
from anatomotion.anatomy.colours import colour_of
from anatomotion.io.cine import read_cine
from anatomotion.io.dicom_cine import read_cine_series
from anatomotion.samples.beating_heart import beating_heart
from anatomotion.samples.echo_clip import LABELLED_FRAME, echo_clip, echo_labels
from anatomotion_slicer.nodes import Segment, grid_of_volume, segmentation_node
from geometry import oblique

ES = 2


@pytest.fixture
def heart():
    heart = beating_heart(frames=4)
    grid = oblique(heart.labels.grid.size, heart.labels.grid.spacing_mm)
    return replace(heart, sequence=replace(heart.sequence, grid=grid), labels=replace(heart.labels, grid=grid))


def mask(job, segment):
    return slicer.util.arrayFromSegmentBinaryLabelmap(job.nodes["segmentation"], segment, job.nodes["image"]) > 0


def test_results_play_in_step_and_survive_saving(scene, heart, tmp_path):
    sequence, labels = add_phantom(heart)
    job = AdaptiveRegistrationLogic().track(sequence, labels).wait()

    assert np.array_equal(mask(job, "myocardium"), heart.labels.array == 2)
    job.nodes["browser"].SetSelectedItemNumber(ES)
    cavity, wall = mask(job, "left_ventricle"), mask(job, "myocardium")
    assert cavity.sum() * heart.labels.grid.voxel_ml == pytest.approx(job.results["esv_ml"], abs=0.01)
    strain = slicer.util.arrayFromVolume(job.nodes["circumferential"])
    assert np.array_equal(strain > -100, wall)
    assert strain[wall].mean() == pytest.approx(heart.gcs_percent, abs=4)
    assert job.nodes["circumferential"].GetDisplayNode().GetWindowLevelMax() == 30
    assert grid_of_volume(job.nodes["score"]).matches(heart.labels.grid)

    # Slicer's own resampling through the transform must move the labels as the backend did.
    drawn = slicer.util.addVolumeFromArray(heart.labels.array, nodeClassName="vtkMRMLLabelMapVolumeNode")
    drawn.CopyOrientation(job.nodes["image"])
    drawn.SetAndObserveTransformNodeID(job.nodes["transform"].GetID())
    moved = slicer.modules.volumes.logic().ResampleVolumeToReferenceVolume(drawn, job.nodes["image"])
    assert ((slicer.util.arrayFromVolume(moved) == 3) != cavity).sum() < 0.01 * cavity.sum()

    names = {role: job.nodes[role].GetName() for role in ("browser", "segmentation", "image")}
    assert scene.WriteToMRB(str(tmp_path / "scene.mrb"))
    assert scene.ReadFromMRB(str(tmp_path / "scene.mrb"), True)
    browser = scene.GetFirstNodeByClass("vtkMRMLSequenceBrowserNode")
    job.nodes = {
        role: browser.GetProxyNode(scene.GetFirstNode(names[role], "vtkMRMLSequenceNode"))
        for role in ("segmentation", "image")
    }
    browser.SetSelectedItemNumber(0)
    assert np.array_equal(mask(job, "myocardium"), heart.labels.array == 2)
    browser.SetSelectedItemNumber(ES)
    assert np.array_equal(mask(job, "myocardium"), wall)


def test_an_rgb_echo_as_slicer_loads_it_gives_the_command_lines_figures(scene, demo):
    clip = read_cine_series([echo_clip()], None)
    sequence = scene.AddNewNodeByClass("vtkMRMLSequenceNode", "Echo")
    sequence.SetIndexName("frame")
    for index, grey in enumerate(clip.array):
        frame = slicer.vtkMRMLVectorVolumeNode()
        slicer.util.updateVolumeFromArray(frame, np.repeat(grey.round().astype(np.uint8)[None, ..., None], 3, -1))
        frame.SetIJKToRASDirections(-1, 0, 0, 0, -1, 0, 0, 0, 1)
        sequence.SetDataNodeAtValue(frame, str(index))
    segments = {label: Segment(f"Segment_{label}", f"<b>Räume</b> {label}", colour_of(label)) for label in (1, 2)}
    labels = scene.AddNode(segmentation_node(echo_labels().array[None], grid_of_volume(frame), segments))

    job = (
        AdaptiveRegistrationLogic()
        .track(sequence, labels, LABELLED_FRAME, cavity="Segment_1", myocardium="Segment_2")
        .wait()
    )

    expected = json.loads((demo / "echo_clip" / "results.json").read_bytes())
    assert (job.results["model"], job.results["edv_ml"]) == ("echo", None)
    assert job.results["gls_percent"] == pytest.approx(expected["gls_percent"], abs=0.5)
    assert job.results["labels"]["1"] == "<b>Räume</b> 1"
    assert "longitudinal" in job.nodes and "circumferential" not in job.nodes


def test_labels_are_matched_to_a_transformed_sequence_by_position(scene, heart):
    sequence, labels = add_phantom(heart)
    browser = scene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode")
    browser.AddSynchronizedSequenceNode(sequence)
    slicer.modules.sequences.logic().UpdateProxyNodesFromSequences(browser)
    shift = vtk.vtkTransform()
    shift.Translate(30, 20, -10)
    parent = scene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    parent.SetMatrixTransformToParent(shift.GetMatrix())
    for node in (browser.GetProxyNode(sequence), labels):
        node.SetAndObserveTransformNodeID(parent.GetID())
    labels.HardenTransform()

    job = AdaptiveRegistrationLogic().track(sequence, labels).wait()

    assert job.nodes["browser"] is browser
    browser.SetSelectedItemNumber(1)
    browser.SetSelectedItemNumber(0)
    assert np.array_equal(mask(job, "myocardium"), heart.labels.array == 2)
    assert job.nodes["segmentation"].GetTransformNodeID() == job.nodes["score"].GetTransformNodeID() == parent.GetID()


def test_messages_name_nodes_and_not_temporary_files(scene, heart):
    sequence, labels = add_phantom(heart)
    sequence.GetNthDataNode(3).SetOrigin(5, 5, 5)
    with pytest.raises(InputError, match=r"^'Heart phantom, frame 3' and 'Heart phantom, frame 0' differ"):
        AdaptiveRegistrationLogic().track(sequence, labels).wait()


def test_a_segmentation_without_segments_is_refused(scene, heart):
    sequence, _ = add_phantom(heart)
    with pytest.raises(InputError, match="no segments"):
        AdaptiveRegistrationLogic().track(sequence, scene.AddNewNodeByClass("vtkMRMLSegmentationNode"))


def test_the_command_line_reads_files_as_slicer_saves_them(scene, heart, tmp_path):
    sequence, labels = add_phantom(heart)
    for node, name in ((sequence, "cine.seq.nrrd"), (labels, "labels.seg.nrrd")):
        node.AddDefaultStorageNode()
        node.GetStorageNode().SetFileName(str(tmp_path / name))
        assert node.GetStorageNode().WriteData(node)

    frames, label_map = read_cine([tmp_path / "cine.seq.nrrd"], tmp_path / "labels.seg.nrrd", 0, None, [])

    assert np.array_equal(frames.array, heart.sequence.array) and frames.grid.matches(heart.sequence.grid)
    assert label_map.names == {3: "left_ventricle", 2: "myocardium"}
    assert np.array_equal(label_map.array == 2, heart.labels.array == 2)
