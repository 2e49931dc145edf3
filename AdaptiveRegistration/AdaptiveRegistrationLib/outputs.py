"""From a result folder to sequences that play in step with the input."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from AdaptiveRegistrationLib.inputs import browser_of
from anatomotion.anatomy.overlays import OVERLAYS, Overlay
from anatomotion.core.errors import InputError
from anatomotion.core.orientation import AxisSwap
from anatomotion.io.results import frame_name
from anatomotion_slicer.nodes import (
    Node,
    Segment,
    read_result,
    segmentation_node,
    table_node,
    transform_node,
    volume_node,
)

# Far below any strain or score. The display's threshold hides it.
NO_VALUE = -1000.0
LOWEST_SHOWN = -100.0


def add_nodes(cine: Node, segments: dict[int, Segment], folder: Path, results: dict[str, Any]) -> dict[str, Node]:
    """The browser, the table, and the proxy node of the input and of every new sequence."""
    if cine.GetScene() is None or cine.GetNumberOfDataNodes() != results["frames"]:
        raise InputError("the sequence was removed or changed while it was being tracked.")
    browser = browser_of(cine) or _new_browser(cine)
    slicer.modules.sequences.logic().UpdateProxyNodesFromSequences(browser)
    nodes = {"browser": browser, "image": browser.GetProxyNode(cine)}

    def add(role: str, kind: str, build: Callable[[Path], Node]) -> Node:
        frames = [build(folder / kind / frame_name(index)) for index in range(results["frames"])]
        nodes[role] = _add_sequence(f"{cine.GetName()} {role}", cine, browser, frames)
        nodes[role].SetAndObserveTransformNodeID(nodes["image"].GetTransformNodeID())
        return nodes[role]

    def score(path: Path) -> Node:
        values, grid = read_result(path)
        return volume_node(np.where(values > 0, values, np.float32(NO_VALUE)), grid)

    def strain(path: Path) -> Node:
        # ITK reads the NaN outside the wall as 0, so the wall is taken from the labels.
        values, grid = read_result(path)
        wall = read_result(folder / "labels" / path.name)[0] == results["myocardium_label"]
        by_slice = AxisSwap.slices_last(grid).array(wall)
        by_slice[~np.isin(np.arange(len(by_slice)), results["strain_slices"])] = False
        return volume_node(np.where(wall, values, np.float32(NO_VALUE)), grid)

    add(
        "segmentation", "labels", lambda path: segmentation_node(*read_result(path), segments)
    ).CreateDefaultDisplayNodes()
    add("transform", "displacement", lambda path: transform_node(*read_result(path)))
    _style_overlay(add("score", "score", score), OVERLAYS["score"])
    for direction in results["strain_curves_percent"]:
        _style_overlay(add(direction, f"strain/{direction}", strain), OVERLAYS[direction])

    curves = {"Cavity, mL": results["volume_curve_ml"], "Cavity, % of ED": results["cavity_curve_percent"]}
    curves |= {OVERLAYS[direction].title: curve for direction, curve in results["strain_curves_percent"].items()}
    columns = {"Frame": list(range(results["frames"]))} | {title: curve for title, curve in curves.items() if curve}
    return nodes | {"table": table_node(f"{cine.GetName()} curves", columns)}


def _new_browser(cine: Node) -> Node:
    browser = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode", f"{cine.GetName()} browser")
    browser.AddSynchronizedSequenceNode(cine)
    return browser


def _add_sequence(name: str, cine: Node, browser: Node, frames: list[Node]) -> Node:
    """A browser plays only sequences whose index matches. Returns the proxy node."""
    sequence = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceNode", slicer.mrmlScene.GenerateUniqueName(name))
    sequence.SetIndexName(cine.GetIndexName())
    sequence.SetIndexUnit(cine.GetIndexUnit())
    sequence.SetIndexType(cine.GetIndexType())
    for index, frame in enumerate(frames):
        sequence.SetDataNodeAtValue(frame, cine.GetNthIndexValue(index))
    browser.AddSynchronizedSequenceNode(sequence)
    slicer.modules.sequences.logic().UpdateProxyNodesFromSequences(browser)
    return browser.GetProxyNode(sequence)


def _style_overlay(volume: Node, style: Overlay) -> None:
    volume.CreateDefaultDisplayNodes()
    display = volume.GetDisplayNode()
    display.SetAndObserveColorNodeID(style.slicer_colours)
    display.AutoWindowLevelOff()
    display.SetWindowLevelMinMax(style.low, style.high)
    display.InterpolateOff()
    display.SetThreshold(LOWEST_SHOWN, float(np.finfo(np.float32).max))
    display.ApplyThresholdOn()
    legend = slicer.modules.colors.logic().AddDefaultColorLegendDisplayNode(volume)
    legend.SetVisibility(False)
    legend.SetTitleText(style.title)
    legend.SetLabelFormat("%.2f" if style.high <= 1 else "%.0f")
