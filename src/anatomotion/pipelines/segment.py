"""CT in; labels, measurements and a report out."""

from pathlib import Path

from anatomotion.checks.content import require_ct
from anatomotion.core.notes import Note
from anatomotion.core.progress import Progress, silent
from anatomotion.io.ct import read_ct
from anatomotion.io.results import REPORT, SUMMARY, result_folder, write_image, write_summary
from anatomotion.models.device import choose_device
from anatomotion.models.segmenter import Segmenter
from anatomotion.models.store import load_model
from anatomotion.reporting.ct_report import write_ct_report
from anatomotion.segmentation.scan import segment_scan
from anatomotion.segmentation.structures import SegmentResult, doubts, measure

LABELS = "labels.nii.gz"


def segment(
    ct: str | Path,
    output: str | Path,
    *,
    model: str | Path = "torso",
    device: str = "auto",
    overwrite: bool = False,
    remark: Note | None = None,
    progress: Progress = silent,
) -> SegmentResult:
    """Segment a CT (an image file or a DICOM folder, in Hounsfield units) into the folder `output`.

    Writes `labels.nii.gz` on the CT's own grid, `results.json` and `report.html`. `remark` leads their notes.
    Raises `InputError`, and writes nothing, for input that cannot give a right answer.

    >>> result = anatomotion.segment("ct.nii.gz", "out")
    >>> result.structures["liver"].volume_ml
    """
    with result_folder(Path(output), [LABELS, REPORT, SUMMARY], [Path(ct)], overwrite) as folder:
        progress(0, "Reading the CT")
        network, description = load_model(model, "segmentation", Segmenter, choose_device(device))
        image = read_ct(Path(ct))
        require_ct(image)
        labels, confidence = segment_scan(image, network, description.classes, progress)

        progress(0.9, "Writing results")
        structures = measure(labels, confidence)
        result = SegmentResult(description.name, structures, ([remark] if remark else []) + doubts(structures))
        write_image(folder / LABELS, labels.array, labels.grid)
        write_ct_report(folder / REPORT, result, image, labels)
        write_summary(folder, result)
    progress(1, "Done")
    return result
