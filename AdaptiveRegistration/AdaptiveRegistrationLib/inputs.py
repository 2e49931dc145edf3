"""From a sequence node and a segmentation to the backend's files."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk
import slicer

from anatomotion.core.errors import InputError
from anatomotion.core.grid import Grid
from anatomotion.io.itk import array_to_itk
from anatomotion_slicer.job import Job
from anatomotion_slicer.nodes import Node, Segment, grid_of_volume, volume_node, write_volume


def browser_of(sequence: Node) -> Node | None:
    return slicer.modules.sequences.logic().GetFirstBrowserNodeForSequenceNode(sequence)


def holds_images(sequence: Node) -> bool:
    first = sequence.GetNthDataNode(0) if sequence and sequence.GetNumberOfDataNodes() else None
    return bool(first and first.IsA("vtkMRMLScalarVolumeNode") and not first.IsA("vtkMRMLLabelMapVolumeNode"))


def write_frames(job: Job, sequence: Node) -> tuple[list[Path], Grid]:
    if not holds_images(sequence):
        raise InputError("The sequence holds no images. Choose a cine MRI or echo sequence.")
    frames = [sequence.GetNthDataNode(index) for index in range(sequence.GetNumberOfDataNodes())]
    paths = [
        job.input_file(f"frame_{index}.nrrd", f"{sequence.GetName()}, frame {index}") for index in range(len(frames))
    ]
    for path, frame in zip(paths, frames, strict=True):
        write_volume(path, frame)
    return paths, grid_of_volume(frames[0])


def write_labels(job: Job, segmentation: Node, sequence: Node, grid: Grid) -> tuple[Path, dict[int, Segment]]:
    """Matched to the frames by position. Where segments overlap the smaller wins, so a filled wall keeps its cavity."""
    if segmentation is None or not segmentation.GetSegmentation().GetNumberOfSegments():
        raise InputError("The segmentation has no segments. Label the heart on one frame first.")
    identifiers = segmentation.GetSegmentation().GetSegmentIDs()
    sources = [segmentation.GetSegmentation().GetSegment(identifier) for identifier in identifiers]
    values = [source.GetLabelValue() for source in sources]
    if len(set(values)) < len(values):
        values = list(range(1, len(values) + 1))

    labels = np.zeros(grid.shape, np.uint16)
    frame = slicer.mrmlScene.AddNode(volume_node(labels, grid))
    try:
        browser = browser_of(sequence)
        proxy = browser and browser.GetProxyNode(sequence)
        frame.SetAndObserveTransformNodeID(proxy and proxy.GetTransformNodeID())
        masks = [
            slicer.util.arrayFromSegmentBinaryLabelmap(segmentation, identifier, frame) > 0
            for identifier in identifiers
        ]
    finally:
        slicer.mrmlScene.RemoveNode(frame)
    for value, mask in sorted(zip(values, masks, strict=True), key=lambda pair: -pair[1].sum()):
        labels[mask] = value

    image = array_to_itk(labels, grid)
    segments = {}
    for index, (value, identifier, source) in enumerate(zip(values, identifiers, sources, strict=True)):
        segments[value] = Segment(identifier, source.GetName(), source.GetColor())
        image.SetMetaData(f"Segment{index}_LabelValue", str(value))
        image.SetMetaData(f"Segment{index}_Name", source.GetName())
    path = job.input_file("labels.nrrd", segmentation.GetName())
    sitk.WriteImage(image, path)
    return path, segments
