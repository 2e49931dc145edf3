"""From a tracked sequence to its maps and figures."""

import numpy as np

from anatomotion.anatomy.heart_segments import FOUR, VIEW_NAMES
from anatomotion.cardiac.beats import find_cycle
from anatomotion.cardiac.following import Followed
from anatomotion.cardiac.function import add_volumes, cavity_size, is_whole, mass_g
from anatomotion.cardiac.options import NO_MODEL, TrackOptions
from anatomotion.cardiac.regions import RegionalStrain
from anatomotion.cardiac.result import TrackResult
from anatomotion.cardiac.shape import View
from anatomotion.cardiac.strain import green_lagrange_percent
from anatomotion.cardiac.ventricle import CAVITY, CAVITY_CLASS, WALL, WALL_CLASS
from anatomotion.cardiac.volumes import Discs
from anatomotion.cardiac.wall_strain import Deformation, strain_slices
from anatomotion.core.images import Array, Sequence
from anatomotion.core.notes import Note
from anatomotion.registration.motion import FrameMotion
from anatomotion.registration.propagation import pull_labels


class Measurement:
    """Phases and volumes are known at once. Strain is, once `maps` has seen every frame and `finish` was called."""

    def __init__(self, sequence: Sequence, followed: Followed, options: TrackOptions, notes: list[Note]) -> None:
        motion, ventricle = followed.motion, followed.ventricle
        self._followed, self._spacing, self._options = followed, sequence.grid.spacing_mm, options
        self._parts = ventricle.parts[motion.window.region]
        roles = {ventricle.cavity_label: CAVITY_CLASS, ventricle.wall_label: WALL_CLASS}
        self.result = result = TrackResult(
            model=followed.model.description.name if followed.model else NO_MODEL,
            notes=notes,
            frames=len(sequence),
            reference_frame=motion.reference,
            labels={
                value: followed.labels.names.get(value) or roles.get(value, f"label_{value}")
                for value in followed.labels.values
            },
            model_labelled=followed.model_labelled,
            view=ventricle.view and ventricle.view.value,
            cavity_label=ventricle.cavity_label,
            myocardium_label=ventricle.wall_label,
            times_ms=None if sequence.times_ms is None else [round(time, 2) for time in sequence.times_ms],
            ed_frame=options.ed,
            es_frame=options.es,
        )
        self.regions: RegionalStrain | None = None
        # At ED and ES of a whole long-axis cavity, for biplane volumes.
        self.discs: list[Discs] = []
        self._ed = motion.at(motion.reference if options.ed is None else options.ed)
        if (self._parts == CAVITY).any():
            self._measure_heart(sequence)
        if (
            followed.model
            and ventricle.view
            and (
                ventricle.view is not followed.model.view
                or (result.chambers not in (None, FOUR) and followed.sector is not None)
            )
        ):
            seen = VIEW_NAMES.get(result.chambers or "", ventricle.view.value.replace("_", "-"))
            message = f"The model learned from no real {seen} views, and was not scored on any. Check the outlines."
            notes.append(Note("untrained_view", message))

    def _measure_heart(self, sequence: Sequence) -> None:
        followed, result, options = self._followed, self.result, self._options
        motion, ventricle = followed.motion, followed.ventricle
        # A cavity with no wall to tell the view by is taken for an apical one in an echo.
        view = (
            View.LONG_AXIS
            if ventricle.wall_label is None and followed.sector is not None and not ventricle.view
            else ventricle.view
        )
        sizes = [cavity_size(self._moved(motion.at(frame)), view, self._spacing) for frame in range(len(motion))]
        ed = motion.reference if result.model_labelled else options.ed
        # Gated MRI is one cycle even where its first frames are brighter than its last.
        looped = motion.looped or (sequence.modality == "MR" and sequence.times_ms is not None)
        cycle = find_cycle(
            sizes, looped, motion.reference, None if result.model_labelled else options.beat, ed, options.es
        )
        whole = is_whole(ventricle.parts, view, motion.window.volumetric, self._spacing)
        add_volumes(result, sizes, cycle, whole, sequence.calibrated)
        self._ed, es = motion.at(cycle.beat.ed_frame), motion.at(cycle.beat.es_frame)
        phases = [self._moved(self._ed), self._moved(es)]
        if view is View.LONG_AXIS and whole:
            self.discs = [Discs.of(parts[0] == CAVITY, parts[0] == WALL, self._spacing) for parts in phases]
            result.notes.append(
                Note("single_plane", "Volumes and ejection fraction come from one plane, by the method of discs.")
            )
        if ventricle.view is None:
            return
        result.mass_g = mass_g(phases[0], sequence) if whole else None
        at_ed = pull_labels(self._parts, self._ed.pull)
        result.strain_slices = strain_slices(at_ed, phases[1], ventricle.view, result.notes)
        if result.strain_slices:
            self.regions = RegionalStrain(sequence, followed, at_ed, self._ed, cycle, whole, result)

    def _moved(self, frame: FrameMotion) -> Array:
        return pull_labels(self._parts, frame.to_reference)

    def deformation(self, frame: FrameMotion) -> Deformation:
        return Deformation(self._ed, frame, self._followed.motion.reference, self._spacing)

    def maps(self, frame: FrameMotion, deformation: Deformation) -> dict[str, Array]:
        """On the frame's own grid, by the name of their folder. Strain is NaN off the measured wall."""
        sector = self._followed.sector
        score = frame.score * (1 if sector is None else sector)
        if self.regions is None:
            return {"score": score, "jacobian": deformation.carried(deformation.jacobian[..., None])[..., 0]}
        percent = self.regions.measure(frame.frame, deformation, score)
        jacobian, *strains = np.moveaxis(
            deformation.carried(np.concatenate([deformation.jacobian[..., None], percent], -1)), -1, 0
        )
        measured = (self._moved(frame) == WALL) & self.regions.measured_slices
        maps = {"score": score, "jacobian": jacobian}
        for direction, values in zip(self.regions.directions, strains, strict=True):
            maps[f"strain/{direction}"] = np.where(measured, values, np.float32(np.nan))
            maps[f"green_lagrange/{direction}"] = green_lagrange_percent(maps[f"strain/{direction}"])
        return maps

    def finish(self) -> TrackResult:
        if self.regions:
            self.regions.add_figures(self._options.drift_correction)
        return self.result
