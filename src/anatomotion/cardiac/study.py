"""Combining the views of one study."""

from dataclasses import dataclass
from statistics import fmean

from anatomotion.anatomy.heart_segments import FOUR, TWO
from anatomotion.cardiac.result import StudyResult, TrackResult
from anatomotion.cardiac.shape import View
from anatomotion.cardiac.volumes import Discs, biplane_volume
from anatomotion.core.notes import Note

# Two planes through one axis show it equally long, unless one misses the apex.
LENGTHS_DIFFER = 0.15
# Notes that stay with their view. All others also lead the study, whose figures they bear on.
ROUTINE_NOTES = ("model_chosen", "model_labelled", "single_plane", "left_the_slice")


@dataclass(frozen=True)
class MeasuredView:
    """`discs` are those of ED and ES, for a long-axis view."""

    result: TrackResult
    discs: list[Discs]


def combine(views: dict[str, MeasuredView], notes: list[Note]) -> StudyResult:
    """Volumes come from a stack, else two planes, else one. Longitudinal strain is the mean over kinds of view."""
    results = {name: view.result for name, view in views.items()}
    notes.append(Note("model_labelled", "The outlines are the model's own. Check them in the report."))
    for name, result in results.items():
        notes += [
            Note(note.code, f"In {name}: {note.message}") for note in result.notes if note.code not in ROUTINE_NOTES
        ]
    study = StudyResult(
        model=" and ".join(sorted({result.model for result in results.values()})), notes=notes, views=results
    )

    def take(name: str, *keys: str) -> None:
        for key in keys:
            if (value := getattr(results[name], key)) is not None:
                setattr(study, key, value)
                study.sources[key] = [name]

    long_axis = [name for name, result in results.items() if result.view == View.LONG_AXIS]
    stacks = sorted(
        (name for name in results if name not in long_axis), key=lambda name: -len(results[name].strain_slices)
    )
    if stacks:
        take(stacks[0], "gcs_percent", "grs_percent", "gls_percent", "mass_g")
    biplane = _add_biplane(study, views)
    with_volumes = [
        name
        for name in stacks + sorted(long_axis, key=lambda name: results[name].chambers != FOUR)
        if results[name].ef_percent is not None
    ]
    if biplane and with_volumes[0] in long_axis:
        take(biplane[0], "ed_frame", "es_frame")
        for key in ("edv_ml", "esv_ml", "ef_percent"):
            if (value := getattr(study, f"biplane_{key}")) is not None:
                setattr(study, key, value)
                study.sources[key] = biplane
    else:
        take([*with_volumes, *stacks, *long_axis][0], "ed_frame", "es_frame", "edv_ml", "esv_ml", "ef_percent")

    by_kind: dict[str, list[float]] = {}
    for name in long_axis:
        if (strain := results[name].gls_percent) is not None:
            by_kind.setdefault(results[name].chambers or name, []).append(strain)
            study.sources.setdefault("gls_percent", []).append(name)
    if by_kind:
        study.gls_percent = round(fmean(map(fmean, by_kind.values())), 2)
    return study


def _add_biplane(study: StudyResult, views: dict[str, MeasuredView]) -> list[str]:
    """Returns the two views used, if there are a four- and a two-chamber one."""
    planes = {name: view for name, view in views.items() if view.discs and view.result.ef_percent is not None}
    names = [
        name
        for kind in (FOUR, TWO)
        for name in [name for name, view in planes.items() if view.result.chambers == kind][:1]
    ]
    if len(names) < 2:
        if len(planes) > 1:
            message = "Biplane volumes need a four- and a two-chamber view. If these are, name them with --view."
            study.notes.append(Note("no_biplane", message))
        return []
    four, two = (planes[name].discs for name in names)
    calibrated = all(planes[name].result.edv_ml is not None for name in names)
    ratio = four[0].length / two[0].length
    if not calibrated:
        two = [discs.scaled(ratio) for discs in two]
    elif abs(ratio - 1) > LENGTHS_DIFFER:
        message = f"The planes show lengths of {four[0].length:.0f} and {two[0].length:.0f} mm. One may miss the apex."
        study.notes.append(Note("foreshortened", message))
    edv, esv = (biplane_volume(*pair) / 1000 for pair in zip(four, two, strict=True))
    study.biplane_ef_percent = round(100 * (1 - esv / edv), 2)
    if calibrated:
        study.biplane_edv_ml, study.biplane_esv_ml = round(edv, 2), round(esv, 2)
    study.sources["biplane_ef_percent"] = names
    return names
