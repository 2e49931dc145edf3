"""Between MRML nodes and the backend's images. The scene is RAS and the backend LPS; only this file converts."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk

from anatomotion.anatomy.colours import Colour
from anatomotion.core.errors import InputError
from anatomotion.core.grid import Grid
from anatomotion.core.images import Array
from anatomotion.io.itk import array_to_itk, grid_of

# MRML classes have no Python types.
Node = Any

RAS_TO_LPS = np.array([-1.0, -1.0, 1.0])
SKEW_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Segment:
    identifier: str
    name: str
    colour: Colour


def grid_of_volume(volume: Node) -> Grid:
    """In the volume's own coordinates, before any parent transform."""
    matrix = vtk.vtkMatrix4x4()
    volume.GetIJKToRASDirectionMatrix(matrix)
    axes = slicer.util.arrayFromVTKMatrix(matrix)[:3, :3] * RAS_TO_LPS[:, None]
    if not np.allclose(axes.T @ axes, np.eye(3), atol=SKEW_TOLERANCE):
        raise InputError(f"The axes of '{volume.GetName()}' are skewed. Resample it to a regular grid first.")
    origin = tuple((volume.GetOrigin() * RAS_TO_LPS).tolist())
    return Grid(volume.GetImageData().GetDimensions(), volume.GetSpacing(), origin, tuple(axes.ravel().tolist()))


def write_volume(path: Path, volume: Node) -> None:
    if volume is None or not volume.IsA("vtkMRMLScalarVolumeNode") or volume.GetImageData() is None:
        raise InputError("The input holds no image. Choose a volume.")
    sitk.WriteImage(array_to_itk(slicer.util.arrayFromVolume(volume), grid_of_volume(volume)), path)


def read_result(path: Path) -> tuple[Array, Grid]:
    image = sitk.ReadImage(path)
    return sitk.GetArrayFromImage(image), grid_of(image)


def _index_to_ras(grid: Grid) -> Any:
    matrix = np.eye(4)
    matrix[:3] = np.column_stack([grid.index_to_mm, grid.origin_mm]) * RAS_TO_LPS[:, None]
    return slicer.util.vtkMatrixFromArray(matrix)


def _filled(image: Any, array: Array, grid: Grid) -> Any:
    image.SetDimensions(grid.size)
    image.GetPointData().SetScalars(numpy_to_vtk(array.reshape(-1, *array.shape[3:]), deep=True))
    return image


def volume_node(array: Array, grid: Grid) -> Node:
    """Like the other builders here, returns a node that is in no scene yet."""
    node = slicer.vtkMRMLScalarVolumeNode()
    node.SetIJKToRASMatrix(_index_to_ras(grid))
    node.SetAndObserveImageData(_filled(vtk.vtkImageData(), array, grid))
    return node


def segmentation_node(array: Array, grid: Grid, segments: dict[int, Segment]) -> Node:
    """All segments share the one label map."""
    labels = _filled(slicer.vtkOrientedImageData(), array, grid)
    labels.SetImageToWorldMatrix(_index_to_ras(grid))
    node, converter = slicer.vtkMRMLSegmentationNode(), slicer.vtkSegmentationConverter
    segmentation = node.GetSegmentation()
    segmentation.SetConversionParameter(
        converter.GetReferenceImageGeometryParameterName(), converter.SerializeImageGeometry(labels)
    )
    for value, style in segments.items():
        segment = slicer.vtkSegment()
        segment.SetName(style.name)
        segment.SetColor(*style.colour)
        segment.SetLabelValue(value)
        segment.AddRepresentation(converter.GetBinaryLabelmapRepresentationName(), labels)
        segmentation.AddSegment(segment, style.identifier)
    return node


def transform_node(field_lps: Array, grid: Grid) -> Node:
    """From a pulling field: whatever lies on the moving image appears, under this transform, as on the fixed one."""
    vectors = _filled(vtk.vtkImageData(), field_lps * RAS_TO_LPS.astype(field_lps.dtype), grid)
    vectors.SetOrigin(*(grid.origin_mm * RAS_TO_LPS))
    vectors.SetSpacing(*grid.spacing_mm)
    directions = np.eye(4)
    directions[:3, :3] = grid.axes * RAS_TO_LPS[:, None]
    transform = slicer.vtkOrientedGridTransform()
    transform.SetDisplacementGridData(vectors)
    transform.SetGridDirectionMatrix(slicer.util.vtkMatrixFromArray(directions))
    node = slicer.vtkMRMLGridTransformNode()
    node.SetAndObserveTransformFromParent(transform)
    return node


def table_node(name: str, columns: dict[str, list[Any]]) -> Node:
    """Adds a table to the scene. A column holds either text or numbers."""
    table = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTableNode", slicer.mrmlScene.GenerateUniqueName(name))
    for title, values in columns.items():
        column = vtk.vtkStringArray() if any(isinstance(value, str) for value in values) else vtk.vtkDoubleArray()
        column.SetName(title)
        for value in values:
            column.InsertNextValue(value)
        table.AddColumn(column)
    table.SetUseColumnTitleAsColumnHeader(True)
    return table
