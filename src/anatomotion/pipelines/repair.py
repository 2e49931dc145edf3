"""Anyone's label map in; the same with whole bones in order, and the list of changes, out."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from anatomotion.checks.content import require_ct
from anatomotion.core.errors import InputError
from anatomotion.core.images import Array, Image, LabelMap
from anatomotion.core.notes import Note
from anatomotion.core.progress import Progress, silent
from anatomotion.correction.anchor import Anchor
from anatomotion.correction.changes import list_changes
from anatomotion.correction.credibility import require_credible
from anatomotion.correction.findings import findings
from anatomotion.correction.numbering import GIVEN_LABEL_TRUST, renumber
from anatomotion.correction.rules import correct_torso
from anatomotion.correction.schemes import choose_scheme, scheme_of_result
from anatomotion.correction.structures import Census, SegmentResult, StoredResult, low_confidence, read_result
from anatomotion.correction.voxels import tally
from anatomotion.io.ct import read_ct
from anatomotion.io.itk import resample_scan
from anatomotion.io.label_maps import read_label_map
from anatomotion.io.results import CT_ENTRIES, LABELS, REPORT, SUMMARY, result_folder, write_summary, writing_images
from anatomotion.reporting.ct_report import write_ct_report


def repair(
    labels: str | Path,
    output: str | Path,
    *,
    image: str | Path | None = None,
    scheme: str | None = None,
    anchor: str | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> SegmentResult:
    """Repair a label file, a folder of masks, a Slicer segmentation or a result folder into the folder `output`.

    `image` is its CT, `scheme` is "totalsegmentator" or "verse", and `anchor`, such as "T7=T8", names one vertebra's
    true level. With an anchor, an unedited result folder is only renumbered, which needs no network.

    >>> for change in anatomotion.repair("labels.nii.gz", "repaired").changes:
    ...     print(change)
    """
    known, source, notes = Anchor.parse(anchor) if anchor else None, Path(labels), list[Note]()
    is_result = (source / SUMMARY).is_file() and (source / LABELS).is_file()
    path = source / LABELS if is_result else source
    with result_folder(Path(output), CT_ENTRIES, [path, *([Path(image)] if image else [])], overwrite) as folder:
        progress(0, "Reading the labels")
        given, earlier = read_label_map(path, notes), read_result(source / SUMMARY) if is_result else None
        ids = scheme_of_result(earlier) if earlier else choose_scheme(given, scheme, notes)
        before = LabelMap(ids.read(given.array), given.grid, ids.names)
        ct = _read_ct_under(before, Path(image)) if image else None
        original = Census.of(before)
        if not (known and earlier and earlier.has_whole_bones and original.matches(earlier)):
            earlier = None

        progress(0.2, "Numbering the bones")
        after = replace(before, array=before.array.copy())
        if earlier:
            numbering = renumber(after, None, GIVEN_LABEL_TRUST, known)
        else:
            # Only finding bones needs torch, and importing that takes longer than renumbering.
            from anatomotion.correction.votes import cast_votes

            require_credible(before)
            numbering = correct_torso(after, cast_votes, GIVEN_LABEL_TRUST, known)

        progress(0.8, "Writing results")
        with writing_images(folder) as write:
            write(LABELS, ids.written(after.array), after.grid)
            census = Census.of(after)
            outline, mean_hu = _inherited(census, original, earlier)
            structures = census.structures(outline, numbering.certainty, census.mean(ct.array) if ct else mean_hu)
            structures = {name: replace(s, label=int(ids.outward[s.label])) for name, s in structures.items()}
            notes = findings(numbering, census.present) + notes + low_confidence(structures)
            model = earlier.model if earlier else "spine"
            result = SegmentResult(model, structures, notes, list_changes(before.array, after))
            write_ct_report(folder / REPORT, "Repaired labels", result, after, ct, before=before)
        write_summary(folder, result)
    progress(1, "Done")
    return result


def _read_ct_under(labels: LabelMap, path: Path) -> Image:
    ct = read_ct(path)
    require_ct(ct)
    if ct.grid.matches(labels.grid):
        return ct
    hu = resample_scan(ct, labels.grid)
    if np.isnan(hu[labels.array != 0]).any():
        raise InputError(f"The labels reach beyond {path}. Give the CT that they were drawn on.")
    return Image(np.nan_to_num(hu, nan=-1000), labels.grid)


def _inherited(census: Census, original: Census, earlier: StoredResult | None) -> tuple[Array, Array]:
    """By label, from the input's structure that each mostly came from: trust in its outline, and its mean HU.

    The trust is their Dice, times what an earlier result had. The HU are NaN unless it had those for the same voxels.
    """
    outline, mean_hu = np.zeros(256), np.full(256, np.nan)
    shared = tally(census.values, original.labels.array[census.inside], 256)
    for label in census.present:
        origin = int(shared[label].argmax())
        outline[label] = 2 * shared[label, origin] / (census.counts[label] + original.counts[origin])
        if earlier:
            structure = earlier.structures[original.labels.names[origin]]
            if outline[label] == 1 and structure.mean_hu is not None:
                mean_hu[label] = structure.mean_hu
            outline[label] *= structure.outline_confidence
    return outline, mean_hu
