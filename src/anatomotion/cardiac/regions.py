"""Strain of the whole wall, its layers and its segments, and how far each segment's tracking can be trusted."""

import numpy as np

from anatomotion.anatomy.heart_segments import FOUR
from anatomotion.cardiac.beats import Cycle
from anatomotion.cardiac.curves import strain_figures, without_drift
from anatomotion.cardiac.following import Followed
from anatomotion.cardiac.landmarks import short_axis_compass, shown_as_usual
from anatomotion.cardiac.result import SegmentFigures, StrainFigures, TrackResult
from anatomotion.cardiac.segments import WallSegment, long_axis_segments, short_axis_segments
from anatomotion.cardiac.shape import View, long_axis
from anatomotion.cardiac.strain import CIRCUMFERENTIAL, LONGITUDINAL, RADIAL, green_lagrange_percent
from anatomotion.cardiac.ventricle import CAVITY, WALL
from anatomotion.cardiac.wall_strain import Deformation, WallStrain
from anatomotion.core.images import Array, Sequence
from anatomotion.core.notes import Note
from anatomotion.registration.motion import FrameMotion
from anatomotion.registration.propagation import chain, pull_labels, pull_values

# Quality is the score's root, halved by a round trip that misses by so many working pixels.
HALVING_PIXELS = 2.0
# Set between the validation patients' segments and the same ones blacked out.
TRUSTED_QUALITY = 0.4
# Global strain is doubted above this share of untrusted segments: over two of a long-axis view's six.
MOST_UNTRUSTED = 1 / 3
FEWEST_PIXELS = 4


class RegionalStrain:
    """Every figure is a weighted mean over the end-diastolic wall, so each frame leaves only a few numbers behind."""

    def __init__(
        self,
        sequence: Sequence,
        followed: Followed,
        at_ed: Array,
        ed: FrameMotion,
        cycle: Cycle,
        whole: bool,
        result: TrackResult,
    ) -> None:
        self._followed, self._cycle, self._result, self._sides_certain = followed, cycle, result, True
        self._calibrated, self._spacing, view = sequence.calibrated, sequence.grid.spacing_mm, View(result.view or "")
        self.measured_slices = np.isin(np.arange(len(at_ed)), result.strain_slices)[:, None, None]
        self._strain = WallStrain(at_ed * self.measured_slices, view, self._spacing)
        self.directions = self._strain.directions

        images = sequence.stacks[ed.frame][followed.motion.window.region].astype(np.float32)
        right = pull_labels(followed.right_ventricle, ed.pull)
        found = []
        if view is View.SHORT_AXIS:
            found = self._ring_segments(sequence, images, at_ed, right, whole)
        elif view is View.LONG_AXIS:
            found = self._wall_segments(sequence, images, at_ed, right)
        self.segments = [
            WallSegment(s.aha, s.name, mask)
            for s in found
            if (mask := s.mask & self.measured_slices).sum() >= FEWEST_PIXELS
        ]
        self._layers = {} if view is View.VOLUME else self._strain.layers()
        weights = np.array(
            [self._strain.wall, *(segment.mask for segment in self.segments), *self._layers.values()], np.float32
        )
        self._used = weights.any(0)
        self._weights = weights[:, self._used] / weights.sum((1, 2, 3))[:, None].clip(1e-9)
        # Engineering and Green-Lagrange, by frame, region and direction.
        self._means = np.zeros((2, result.frames, len(weights), len(self.directions)))
        self._scores, self._round_trips = np.zeros(len(weights)), None
        result.folded_voxels = 0

    def _ring_segments(
        self, sequence: Sequence, images: Array, parts: Array, right: Array, whole: bool
    ) -> list[WallSegment]:
        compass = short_axis_compass(images, parts, right, sequence.grid, whole)
        if compass is None:
            self._result.notes.append(Note("no_segments", "No right ventricle was found to name the segments by."))
            return []
        if not compass.certain:
            message = (
                "The images do not show which wall is anterior. It was taken from the header, so no segment is trusted."
            )
            self._result.notes.append(Note("orientation", message))
        self._sides_certain = compass.certain
        return short_axis_segments(parts, compass, whole, self._spacing)

    def _wall_segments(self, sequence: Sequence, images: Array, parts: Array, right: Array) -> list[WallSegment]:
        axis, sector = long_axis(parts[0] == CAVITY, parts[0] == WALL, self._spacing), self._followed.sector
        # Only a four-chamber view cuts this much of the right ventricle.
        self._result.chambers = chambers = sequence.chambers or (
            FOUR if right.sum() > 0.5 * (parts == CAVITY).sum() else None
        )
        as_usual = (
            shown_as_usual(chambers, axis, images[0], parts[0], right[0], sector, sequence.grid) if chambers else None
        )
        if as_usual is None:
            cause = (
                "Nothing shows which wall is which" if chambers else "The view is not stated (--view 4ch, 2ch or 3ch)"
            )
            self._result.notes.append(Note("walls_unnamed", f"{cause}, so walls are left and right, with the apex up."))
        return long_axis_segments(parts, axis, chambers, as_usual, self._spacing)

    def measure(self, frame: int, deformation: Deformation, score: Array) -> Array:
        """Takes in one frame, and returns its strain on ED's grid."""
        percent = self._strain.percent(deformation)
        used = percent[self._used]
        self._means[:, frame] = self._weights @ used, self._weights @ green_lagrange_percent(used)
        folded = np.count_nonzero(deformation.jacobian[self._strain.wall] <= 0)
        self._result.folded_voxels = max(self._result.folded_voxels or 0, int(folded))
        if frame == self._cycle.beat.es_frame:
            self._scores = self._weights @ pull_values(score[..., None], deformation.steps)[self._used, 0]
            model = self._followed.model
            back = (
                model.track_back(self._followed.motion, frame, self._cycle.beat.ed_frame)
                if model and self.segments
                else None
            )
            if back is not None:
                misses = np.linalg.norm(chain(deformation.steps, back) * deformation.spacing, axis=-1)
                self._round_trips = self._weights @ misses[self._used]
        return percent

    def add_figures(self, drift_correction: bool) -> None:
        result, cycle = self._result, self._cycle
        result.drift_corrected = drift_correction and cycle.beat.end_frame is not None
        result.global_strain = self._figures(0)
        result.strain_curves_percent = {
            direction: figures.curve_percent for direction, figures in result.global_strain.items()
        }
        at_es = {direction: figures.end_systolic_percent for direction, figures in result.global_strain.items()}
        result.grs_percent, result.gcs_percent, result.gls_percent = map(
            at_es.get, (RADIAL, CIRCUMFERENTIAL, LONGITUDINAL)
        )
        for region, layer in enumerate(self._layers, 1 + len(self.segments)):
            curve = self._means[0, :, region, -1]
            curve = without_drift(curve, cycle) if result.drift_corrected else curve
            result.layer_strain_percent[layer] = round(float(curve[cycle.beat.es_frame]), 2)
        result.segments = [self._segment(region, segment) for region, segment in enumerate(self.segments, 1)]
        if result.drift_corrected:
            drift = result.global_strain[self.directions[-1]].drift_percent
            message = f"A drift of {drift:.1f} points was taken out of the strain. --no-drift-correction leaves it in."
            result.notes.append(Note("drift_corrected", message))
        self._doubt_poor_tracking()

    def _figures(self, region: int) -> dict[str, StrainFigures]:
        result = self._result
        return {
            direction: strain_figures(curve, green, self._cycle, result.times_ms, result.drift_corrected)
            for direction, (curve, green) in zip(
                self.directions, np.moveaxis(self._means[:, :, region], -1, 0), strict=True
            )
        }

    def _segment(self, region: int, segment: WallSegment) -> SegmentFigures:
        score = float(self._scores[region])
        miss = None if self._round_trips is None else float(self._round_trips[region])
        quality = round(
            score**0.5 / (1 + ((miss or 0) / self._followed.motion.window.pixel_size / HALVING_PIXELS) ** 4), 2
        )
        trusted = quality >= TRUSTED_QUALITY and self._sides_certain
        miss_mm = round(miss, 2) if miss is not None and self._calibrated else None
        return SegmentFigures(
            segment.aha, segment.name, quality, trusted, round(score, 2), miss_mm, self._figures(region)
        )

    def _doubt_poor_tracking(self) -> None:
        result = self._result
        poor = sum(segment.quality < TRUSTED_QUALITY for segment in result.segments)
        if poor > MOST_UNTRUSTED * len(result.segments):
            message = f"{poor} of {len(result.segments)} segments track poorly"
            if result.gls_percent is None:
                message += ". Check the outlines before using any figure."
            else:
                message += ", so there is no global strain. Check the outlines before using the volumes."
                result.gls_percent = result.grs_percent = None
            result.notes.append(Note("poor_tracking", message))
