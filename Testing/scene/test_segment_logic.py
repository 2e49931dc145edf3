import json
import sys

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
import vtk

from anatomotion import InputError, repair
from anatomotion_slicer.job import RESULTS_ATTRIBUTE
from anatomotion_slicer.worker_process import choose_python
from AnatomyPriorSegLib.logic import AnatomyPriorSegLogic
from host.application import run_events_until


@pytest.fixture
def ct(scene, demo):
    return slicer.modules.volumes.logic().AddArchetypeVolume(str(demo / "inputs" / "ct_phantom.nii.gz"), "Phantom")


def test_segments_match_the_command_line_and_follow_a_parent_transform(scene, ct, demo):
    shift = vtk.vtkTransform()
    shift.Translate(40, -25, 300)
    parent = scene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    parent.SetMatrixTransformToParent(shift.GetMatrix())
    ct.SetAndObserveTransformNodeID(parent.GetID())
    before = slicer.util.arrayFromVolume(ct).copy()

    job = AnatomyPriorSegLogic().segment(ct).wait()

    segmentation = job.nodes["segmentation"]
    expected = sitk.GetArrayFromImage(sitk.ReadImage(demo / "ct_phantom" / "labels.nii.gz"))
    assert set(segmentation.GetSegmentation().GetSegmentIDs()) == set(job.results["structures"])
    for name, label in (("liver", 5), ("kidney_left", 3), ("vertebrae_L1", 31)):
        assert np.array_equal(slicer.util.arrayFromSegmentBinaryLabelmap(segmentation, name, ct) > 0, expected == label)
    assert segmentation.GetTransformNodeID() == parent.GetID()
    assert json.loads(segmentation.GetAttribute(RESULTS_ATTRIBUTE)) == job.results
    assert job.nodes["table"].GetNumberOfRows() == len(job.results["structures"])
    assert np.array_equal(slicer.util.arrayFromVolume(ct), before)


def test_a_segmentation_that_slicer_saved_is_repaired_by_its_names(scene, ct, demo, tmp_path):
    expected = sitk.GetArrayFromImage(sitk.ReadImage(demo / "ct_phantom" / "labels.nii.gz"))
    node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    node.SetReferenceImageGeometryParameterFromVolumeNode(ct)
    # T11 is part of T12, and two more segments overlap the others, which takes three layers.
    masks = {"L1 vertebra": [31], "T12 vertebra": [32, 33], "T10 vertebra": [34], "T9": [35], "T8": [36], "Liver": [5]}
    for name, labels in (masks | {"Target": [5, 1], "Margin": [5, 1, 3]}).items():
        segment = node.GetSegmentation().AddEmptySegment("", name)
        slicer.util.updateSegmentBinaryLabelmapFromArray(np.isin(expected, labels).astype(np.uint8), node, segment, ct)
    storage = scene.AddNewNodeByClass("vtkMRMLSegmentationStorageNode")
    storage.SetFileName(str(tmp_path / "saved.seg.nrrd"))
    assert storage.WriteData(node)

    result = repair(tmp_path / "saved.seg.nrrd", tmp_path / "out", image=demo / "inputs" / "ct_phantom.nii.gz")

    labels = sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "out" / "labels.nii.gz"))
    assert (labels[expected == 33] == 33).mean() > 0.9 and np.array_equal(labels == 5, expected == 5)
    assert np.array_equal(labels == result.structures["Target"].label, expected == 1)
    assert {"overlap", "unknown_segments"} <= {note.code for note in result.notes}


def test_a_refusal_names_the_cause_and_adds_no_node(scene, ct):
    slicer.util.updateVolumeFromArray(ct, slicer.util.arrayFromVolume(ct) + 1100)
    count = scene.GetNumberOfNodes()
    with pytest.raises(InputError, match="Hounsfield"):
        AnatomyPriorSegLogic().segment(ct).wait()
    assert scene.GetNumberOfNodes() == count


def test_an_empty_volume_is_refused_before_the_backend_starts(scene):
    with pytest.raises(InputError, match="no image"):
        AnatomyPriorSegLogic().segment(scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode"))


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (None, "could not be started"),
        ("kill -9 $$", "run out of memory"),
        ("echo 'No module named numpy' >&2; exit 1", "No module named numpy"),
        ("""echo '{"event": "hello", "protocol": 99, "version": "9.0"}'; cat > /dev/null""", "Anatomotion 9.0"),
    ],
)
def test_a_broken_backend_ends_the_job_with_a_message(ct, tmp_path, script, message):
    program = tmp_path / "python"
    if script:
        program.write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o755)
    choose_python(str(program))
    with pytest.raises(InputError, match=message):
        AnatomyPriorSegLogic().segment(ct).wait()


def test_cancel_reaches_a_worker_behind_a_launcher(scene, ct, tmp_path, monkeypatch):
    launcher, ended = tmp_path / "PythonSlicer", tmp_path / "ended"
    launcher.write_text(f'#!/bin/sh\n"{sys.executable}" "$@"\necho $? > "{ended}"\n')
    launcher.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:/usr/bin:/bin")
    choose_python("")
    count = scene.GetNumberOfNodes()
    job = AnatomyPriorSegLogic().segment(ct)
    run_events_until(lambda: job.fraction > 0)

    job.cancel()

    assert job.state == "cancelled"
    assert ended.read_text().strip() == "1"
    assert scene.GetNumberOfNodes() == count


def test_closing_the_scene_cancels_the_job(scene, ct):
    job = AnatomyPriorSegLogic().segment(ct)
    scene.Clear()
    assert job.state == "cancelled"
    assert not slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
