"""From a CT volume to a segmentation, with no dialogs."""

from pathlib import Path
from typing import Any

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from anatomotion.anatomy.colours import colour_of
from anatomotion_slicer.job import Job, preparing_job
from anatomotion_slicer.nodes import Node, Segment, read_result, segmentation_node, table_node, write_volume


class AnatomyPriorSegLogic(ScriptedLoadableModuleLogic):
    """In Slicer's Python console:

    >>> job = slicer.util.getModuleLogic("AnatomyPriorSeg").segment(volume).wait()
    >>> job.results["structures"]["liver"]["volume_ml"]
    """

    def segment(self, volume: Node, model: str = "torso", fast: bool = False, anchor: str | None = None) -> Job:
        """Start segmenting and return at once. The job's nodes will be `segmentation` and `table`."""
        with preparing_job() as job:
            ct = job.input_file("ct.nrrd", volume.GetName() if volume else "")
            write_volume(ct, volume)
            arguments = {"ct": str(ct), "model": str(model), "fast": fast, "anchor": anchor}
            job.start("segment", arguments, lambda *result: _addNodes(volume, *result))
        return job


def _addNodes(volume: Node, folder: Path, results: dict[str, Any]) -> dict[str, Node]:
    structures = results["structures"]
    segments = {s["label"]: Segment(name, name, colour_of(s["label"], name)) for name, s in structures.items()}
    segmentation = segmentation_node(*read_result(folder / "labels.nii.gz"), segments)
    segmentation.SetName(slicer.mrmlScene.GenerateUniqueName(f"{volume.GetName()} segmentation"))
    slicer.mrmlScene.AddNode(segmentation)
    segmentation.CreateDefaultDisplayNodes()
    if volume.GetScene():
        segmentation.SetNodeReferenceID(segmentation.GetReferenceImageGeometryReferenceRole(), volume.GetID())
        segmentation.SetAndObserveTransformNodeID(volume.GetTransformNodeID())

    names = sorted(structures, key=lambda name: structures[name]["confidence"])
    columns = {
        "Structure": names,
        "Volume, mL": [round(structures[name]["volume_ml"], 2) for name in names],
        "Mean HU": [structures[name]["mean_hu"] for name in names],
        "Confidence": [structures[name]["confidence"] for name in names],
        "Cut by the scan's edge": ["yes" if structures[name]["partial"] else "no" for name in names],
    }
    return {"segmentation": segmentation, "table": table_node(f"{volume.GetName()} structures", columns)}
