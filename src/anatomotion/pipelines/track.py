"""A sequence and one labelled frame in; labels, fields, scores and strain on every frame out."""

import math
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from anatomotion.cardiac.framing import choose_framing
from anatomotion.cardiac.function import add_global_strain, add_phases_and_volumes
from anatomotion.cardiac.result import TrackResult
from anatomotion.cardiac.shape import View
from anatomotion.cardiac.ventricle import CAVITY_CLASS, WALL_CLASS, Ventricle, find_ventricle
from anatomotion.cardiac.wall_strain import WallStrain
from anatomotion.checks.content import imaged_area, looks_like_ultrasound, require_cine
from anatomotion.core.errors import InputError
from anatomotion.core.images import Array, DisplacementField, LabelMap, Sequence
from anatomotion.core.notes import Note
from anatomotion.core.orientation import AxisSwap
from anatomotion.core.progress import Progress, part_of, silent
from anatomotion.io.cine import read_cine, require_frame
from anatomotion.io.results import REPORT, SUMMARY, frame_name, result_folder, write_image, write_summary
from anatomotion.models.device import choose_device
from anatomotion.models.store import load_model
from anatomotion.models.tracker import Tracker
from anatomotion.registration.motion import Motion
from anatomotion.registration.propagation import pull_labels
from anatomotion.reporting.cine_report import ShownFrame, write_cine_report

ENTRIES = ["labels", "displacement", "score", "strain", REPORT, SUMMARY]


def track(
    cine: str | Path | Iterable[str | Path],
    output: str | Path,
    *,
    labels: str | Path,
    reference: int = 0,
    model: str | Path | None = None,
    ed: int | None = None,
    es: int | None = None,
    cavity: int | str | None = None,
    myocardium: int | str | None = None,
    series: list[int] | None = None,
    spacing_mm: float | None = None,
    device: str = "auto",
    overwrite: bool = False,
    remark: Note | None = None,
    progress: Progress = silent,
) -> TrackResult:
    """Track a cine (one file or DICOM folder, or still images in time order) into the folder `output`.

    `labels` belongs to frame `reference`; frames count from 0. `cavity` and `myocardium` are label values or names.
    `remark` leads the result's notes.
    Raises `InputError`, and writes nothing, for input that cannot give a right answer.

    >>> result = anatomotion.track(["ed.nii.gz", "es.nii.gz"], "out", labels="ed_labels.nii.gz")
    >>> result.ef_percent, result.gcs_percent
    """
    paths = [Path(cine)] if isinstance(cine, str | Path) else [Path(path) for path in cine]
    notes = [remark] if remark else []
    with result_folder(Path(output), ENTRIES, [*paths, Path(labels)], overwrite) as folder:
        progress(0, "Reading the sequence")
        sequence, label_map = read_cine(paths, Path(labels), reference, series, notes)
        _check(sequence, ed, es, spacing_mm)
        swap = AxisSwap.slices_last(sequence.grid)
        sequence, label_map = _as_stack(sequence, label_map, swap, spacing_mm, notes)
        ultrasound = _is_ultrasound(sequence)
        if model is None:
            model = "echo" if ultrasound else "mri"
            notes.append(Note("model_chosen", f"The {model} model was chosen from the images."))
        network, description = load_model(model, "registration", Tracker, choose_device(device))
        model_view, model_mm = View(description.preprocessing["view"]), description.preprocessing["spacing_mm"]

        ventricle = find_ventricle(label_map, cavity, myocardium, description.classes, notes)
        notes += ventricle.doubts(model_view)
        framing = choose_framing(label_map, ventricle, model_view, model_mm, sequence.calibrated, notes)
        motion = Motion(network, sequence, reference, label_map.stack > 0, framing, part_of(progress, 0.05, 0.4))

        names = _label_names(label_map, ventricle)
        result = TrackResult(description.name, len(sequence), reference, names, notes, ed_frame=ed, es_frame=es)
        add_phases_and_volumes(result, ventricle, motion, sequence, View.LONG_AXIS if ultrasound else None)
        strain = WallStrain.of(ventricle, motion, sequence.grid, result)
        sector = imaged_area(sequence.stacks[:, 0]) if ultrasound else None
        shown = _write_frames(
            folder, result, sequence, label_map, motion, strain, sector, swap, part_of(progress, 0.45, 0.95)
        )
        add_global_strain(result)
        write_cine_report(folder / REPORT, result, shown, sequence.grid.spacing_mm)
        write_summary(folder, result)
    progress(1, "Done")
    return result


def _check(sequence: Sequence, ed: int | None, es: int | None, spacing_mm: float | None) -> None:
    require_cine(sequence)
    require_frame("--ed", ed, len(sequence))
    require_frame("--es", es, len(sequence))
    if ed is not None and ed == es:
        raise InputError(f"Frame {ed} cannot be both end-diastole and end-systole.")
    if spacing_mm is not None and not 0 < spacing_mm < math.inf:
        raise InputError(f"--spacing is the size of a pixel in millimetres, and cannot be {spacing_mm}.")


def _as_stack(
    sequence: Sequence, labels: LabelMap, swap: AxisSwap, spacing_mm: float | None, notes: list[Note]
) -> tuple[Sequence, LabelMap]:
    """With the slices along the last axis, and the user's pixel size if there is one."""
    grid, calibrated = swap.grid(sequence.grid), sequence.calibrated or spacing_mm is not None
    if spacing_mm is not None:
        grid = grid.with_pixel_spacing(spacing_mm, spacing_mm)
        notes.append(Note("spacing_given", f"Pixels were taken to be {spacing_mm:g} mm wide, as given."))
    if not calibrated:
        message = (
            "The pixel size is missing or stale, so there are no millilitres, and displacements are not in "
            "millimetres. Give it with --spacing."
        )
        notes.append(Note("uncalibrated", message))
    return (
        replace(sequence, array=swap.array(sequence.array, leading=1), grid=grid, calibrated=calibrated),
        replace(labels, array=swap.array(labels.array), grid=grid),
    )


def _is_ultrasound(sequence: Sequence) -> bool:
    if sequence.grid.stack_shape[0] > 1:
        return False
    return sequence.modality == "US" if sequence.modality else looks_like_ultrasound(sequence.stacks[:, 0])


def _label_names(labels: LabelMap, ventricle: Ventricle) -> dict[int, str]:
    roles = {ventricle.cavity_label: CAVITY_CLASS, ventricle.wall_label: WALL_CLASS}
    return {value: labels.names.get(value) or roles.get(value, f"label_{value}") for value in labels.values}


def _write_frames(
    folder: Path,
    result: TrackResult,
    sequence: Sequence,
    labels: LabelMap,
    motion: Motion,
    strain: WallStrain | None,
    sector: Array | None,
    swap: AxisSwap,
    progress: Progress,
) -> dict[int, ShownFrame]:
    """Writes one frame at a time, so that memory does not grow with their number. Returns those for the report."""
    grid, window = sequence.grid, motion.window

    def whole(part: Array, outside: float = 0) -> Array:
        array = np.full((*grid.stack_shape, *part.shape[3:]), outside, part.dtype)
        array[window] = part
        return array

    first = result.reference_frame if result.ed_frame is None else result.ed_frame
    second = result.es_frame
    if second is None or second == first:
        second = (first + len(sequence) // 2) % len(sequence)
    shown = {}
    for frame in range(len(sequence)):
        progress(frame / len(sequence), "Measuring and writing frames")
        steps = motion.to_reference(frame)
        moved = pull_labels(labels.stack[window], steps)
        score = motion.score(frame) * (1 if sector is None else sector[window[1:]])
        strain_maps = {}
        if strain:
            measured = strain.at(frame, steps)
            strain_maps = measured.maps
            for direction, mean in measured.means.items():
                result.strain_curves_percent.setdefault(direction, []).append(round(mean, 2))
        images = {
            "labels": whole(moved).reshape(grid.shape),
            "displacement": DisplacementField.from_pixel_steps(whole(steps), grid).array,
            "score": whole(score).reshape(grid.shape),
        } | {
            f"strain/{direction}": whole(values, np.nan).reshape(grid.shape)
            for direction, values in strain_maps.items()
        }
        for kind, array in images.items():
            write_image(folder / kind / frame_name(frame), swap.array(array), swap.grid(grid))
        if frame in (first, second):
            shown[frame] = ShownFrame(sequence.stacks[frame][window], moved, score, strain_maps)
    return {frame: shown[frame] for frame in (first, second)}
