"""CT in; labels, measurements and a report out."""

from dataclasses import replace
from pathlib import Path

from anatomotion.anatomy import torso
from anatomotion.checks.content import require_ct
from anatomotion.core.errors import InputError
from anatomotion.core.images import LabelMap
from anatomotion.core.notes import Note
from anatomotion.core.progress import Progress, part_of, silent
from anatomotion.correction.anchor import Anchor
from anatomotion.correction.changes import list_changes
from anatomotion.correction.findings import findings
from anatomotion.correction.islands import remove_islands
from anatomotion.correction.numbering import OWN_LABEL_TRUST, Numbering, renumber
from anatomotion.correction.rules import correct_torso
from anatomotion.correction.structures import Census, SegmentResult, low_confidence
from anatomotion.correction.votes import cast_votes
from anatomotion.io.ct import read_ct
from anatomotion.io.results import (
    CT_ENTRIES,
    DEFORMATION,
    LABELS,
    PRIOR,
    REPORT,
    UNCERTAINTY,
    result_folder,
    write_summary,
    writing_images,
)
from anatomotion.models.device import choose_device
from anatomotion.models.segmenter import Segmenter
from anatomotion.models.store import load_model
from anatomotion.reporting.ct_report import write_ct_report
from anatomotion.segmentation.scan import segment_scan
from anatomotion.segmentation.upsampling import expected_dice

# With less outline confidence, the network finds hardly any voxel of an organ likelier than not.
FAINTEST = 0.3


def segment(
    ct: str | Path,
    output: str | Path,
    *,
    model: str | Path = "torso",
    fast: bool = False,
    anchor: str | None = None,
    device: str = "auto",
    overwrite: bool = False,
    remark: Note | None = None,
    progress: Progress = silent,
) -> SegmentResult:
    """Segment a CT (an image file or a DICOM folder, in Hounsfield units) into the folder `output`.

    `fast` stops after one pass of the global stage. `anchor`, such as "T7=T8", names one vertebra's true level.
    `remark` leads the notes. Raises `InputError`, and writes nothing, for input that cannot give a right answer.

    >>> result = anatomotion.segment("ct.nii.gz", "out")
    >>> result.structures["liver"].volume_ml
    """
    known = Anchor.parse(anchor) if anchor else None
    with result_folder(Path(output), CT_ENTRIES, [Path(ct)], overwrite) as folder:
        progress(0, "Reading the CT")
        network, description = load_model(model, "segmentation", Segmenter, choose_device(device))
        has_spine = torso.VERTEBRAE.items() <= description.classes.items()
        if known and not has_spine:
            raise InputError(f"The model '{description.name}' has no vertebrae for the anchor to name.")
        image = read_ct(Path(ct))
        require_ct(image)
        names = torso.NAMES | description.classes if has_spine else description.classes
        found = segment_scan(image, network, names, fast, part_of(progress, 0.05, 0.8))

        progress(0.8, "Checking the anatomy")
        labels = replace(found.labels, array=found.labels.array.copy())
        numbering = _corrected(labels, has_spine, known)
        census = Census.of(labels)
        outline = expected_dice(census.mean(found.uncertainty) / 100)
        census = census.without({n for n in census.present - numbering.certainty.keys() if outline[n] < FAINTEST})

        progress(0.9, "Writing results")
        with writing_images(folder) as write:
            write(LABELS, labels.array, labels.grid)
            write(UNCERTAINTY, found.uncertainty, labels.grid)
            write(PRIOR, found.prior.array, found.prior.grid)
            write(DEFORMATION, found.deformation.array, found.deformation.grid)
            structures = census.structures(outline, numbering.certainty, census.mean(image.array))
            notes = [remark] if remark else []
            if not structures:
                notes.append(Note("empty_result", f"The model '{description.name}' found none of its structures."))
            notes += findings(numbering, census.present) if has_spine else []
            changes = list_changes(found.labels.array, labels)
            result = SegmentResult(
                description.name, structures, notes + low_confidence(structures), changes, found.spacing_mm
            )
            write_ct_report(folder / REPORT, "CT segmentation", result, labels, image, prior=found.prior)
        write_summary(folder, result)
    progress(1, "Done")
    return result


def _corrected(labels: LabelMap, has_spine: bool, anchor: Anchor | None) -> Numbering:
    """In place. An anchor speaks of the names that the user has seen, so it comes after a numbering without it."""
    if not has_spine:
        remove_islands(labels, set(labels.names))
        return Numbering()
    numbering = correct_torso(labels, cast_votes, OWN_LABEL_TRUST)
    return renumber(labels, None, OWN_LABEL_TRUST, anchor) if anchor else numbering
