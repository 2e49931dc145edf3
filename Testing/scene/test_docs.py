"""The Python examples in the docs run as written."""

import re
import shutil
from pathlib import Path

import SimpleITK as sitk
import slicer

from AdaptiveRegistrationLib.logic import AdaptiveRegistrationLogic
from AdaptiveRegistrationLib.self_test import add_phantom
from anatomotion.samples.beating_heart import beating_heart
from AnatomyPriorSegLib.logic import AnatomyPriorSegLogic

DOCS = Path(__file__).parents[2] / "docs"


def run_examples(page, **names):
    exec("\n".join(re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)), names)
    return names


def test_segment(demo, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(demo / "inputs/ct_phantom.nii.gz", "ct.nii.gz")
    run_examples("segment.md")
    assert float(capsys.readouterr().out) > 500


def test_repair(demo, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    sitk.WriteImage(sitk.ChangeLabel(sitk.ReadImage(demo / "ct_phantom/labels.nii.gz"), {33: 32}), "labels.nii.gz")
    run_examples("repair.md")
    assert "vertebrae_T11" in capsys.readouterr().out


def test_track(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for source, name in (("/frame_000", "ed"), ("/frame_006", "es"), ("_labels", "ed_labels")):
        shutil.copy(demo / f"inputs/mri_phantom{source}.nii.gz", f"{name}.nii.gz")
    names = run_examples("track.md")
    assert sitk.Hash(names["moved"]) == sitk.Hash(sitk.ReadImage("out/labels/frame_001.nii.gz"))


def test_slicers_console(scene, demo, monkeypatch, slice_view):
    logics = {"AnatomyPriorSeg": AnatomyPriorSegLogic(), "AdaptiveRegistration": AdaptiveRegistrationLogic()}
    monkeypatch.setattr(slicer.util, "getModuleLogic", logics.get)
    volume = slicer.modules.volumes.logic().AddArchetypeVolume(str(demo / "inputs/ct_phantom.nii.gz"), "Phantom")
    sequence, segmentation = add_phantom(beating_heart(frames=4))
    job = run_examples("slicer.md", slicer=slicer, volume=volume, sequence=sequence, segmentation=segmentation)["job"]
    assert slice_view.logic.GetSliceCompositeNode().GetForegroundVolumeID() == job.nodes["circumferential"].GetID()
