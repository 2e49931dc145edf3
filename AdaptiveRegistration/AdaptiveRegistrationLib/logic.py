"""From a sequence and one labelled frame to tracked sequences, with no dialogs."""

from functools import partial

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from AdaptiveRegistrationLib.inputs import write_frames, write_labels
from AdaptiveRegistrationLib.outputs import add_nodes
from anatomotion.anatomy.overlays import OVERLAYS
from anatomotion.core.errors import InputError
from anatomotion_slicer.job import Job, preparing_job
from anatomotion_slicer.nodes import Node, Segment

# The score covers the whole heart, so the images must show through it.
SCORE_OPACITY, STRAIN_OPACITY = 0.4, 0.8


class AdaptiveRegistrationLogic(ScriptedLoadableModuleLogic):
    """In Slicer's Python console:

    >>> job = slicer.util.getModuleLogic("AdaptiveRegistration").track(sequence, segmentation, reference=0).wait()
    >>> job.results["ef_percent"]
    """

    def track(
        self,
        sequence: Node,
        segmentation: Node,
        reference: int = 0,
        model: str | None = None,
        cavity: str | None = None,
        myocardium: str | None = None,
    ) -> Job:
        """Start tracking from frame `reference` and return at once. `cavity` and `myocardium` are segment IDs.

        The job's nodes will be `browser`, `table` and the proxies `image`, `segmentation`, `transform` and `score`,
        with `radial` and `circumferential` or `longitudinal` where there is strain.
        """
        with preparing_job() as job:
            frames, grid = write_frames(job, sequence)
            labels, segments = write_labels(job, segmentation, sequence, grid)
            arguments = {
                "cine": [str(path) for path in frames],
                "labels": str(labels),
                "reference": reference,
                "model": model and str(model),
                "cavity": _labelOf(cavity, segments),
                "myocardium": _labelOf(myocardium, segments),
            }
            job.start("track", arguments, partial(add_nodes, sequence, segments))
        return job

    def showOverlay(self, job: Job, overlay: str | None) -> None:
        """Show a finished job's images in the slice views, under one of its maps or none."""
        shown = job.nodes[overlay] if overlay else None
        opacity = SCORE_OPACITY if overlay == "score" else STRAIN_OPACITY
        slicer.util.setSliceViewerLayers(background=job.nodes["image"], foreground=shown, foregroundOpacity=opacity)
        for name in OVERLAYS.keys() & job.nodes.keys():
            slicer.modules.colors.logic().GetColorLegendDisplayNode(job.nodes[name]).SetVisibility(name == overlay)
        # Filled segments would tint the map.
        if display := job.nodes["segmentation"].GetDisplayNode():
            display.SetVisibility2DFill(shown is None)


def _labelOf(identifier: str | None, segments: dict[int, Segment]) -> int | None:
    labels = {segment.identifier: label for label, segment in segments.items()}
    if identifier is not None and identifier not in labels:
        raise InputError(f"The segmentation has no segment with the ID '{identifier}'.")
    return None if identifier is None else labels[identifier]
