"""Both jobs on inputs that need no download."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from anatomotion.cardiac.result import Summary
from anatomotion.core.notes import Note
from anatomotion.core.progress import Progress, part_of, silent
from anatomotion.correction.structures import SegmentResult
from anatomotion.io.results import frame_name, result_folder, write_image
from anatomotion.pipelines.segment import segment
from anatomotion.pipelines.track import track
from anatomotion.samples.beating_heart import beating_heart
from anatomotion.samples.echo_clip import LABELLED_FRAME, echo_clip, echo_labels
from anatomotion.samples.torso_phantom import torso_phantom

CT, MRI, ECHO = "ct_phantom", "mri_phantom", "echo_clip"


def demo(
    output: str | Path, *, device: str = "auto", overwrite: bool = False, progress: Progress = silent
) -> dict[str, SegmentResult | Summary]:
    """Write a result folder each for a CT phantom, a cine MRI phantom and a real echo clip, and their `inputs`."""
    with result_folder(Path(output), ["inputs", CT, MRI, ECHO], [], overwrite) as folder:
        progress(0, "Generating phantoms")
        inputs = folder / "inputs"
        ct, heart, outline = torso_phantom(), beating_heart(), echo_labels()
        ct_file, heart_labels, clip_labels = (
            inputs / f"{name}.nii.gz" for name in (CT, f"{MRI}_labels", f"{ECHO}_labels")
        )
        frame_files = [inputs / MRI / frame_name(index) for index in range(len(heart.sequence))]
        for path, data in ((ct_file, ct), (heart_labels, heart.labels), (clip_labels, outline)):
            write_image(path, data.array, data.grid)
        for path, frame in zip(frame_files, heart.sequence.array, strict=True):
            write_image(path, frame, heart.sequence.grid)

        about_ct = (
            "This is a generated phantom, not a patient. "
            "It is drawn from the model's own prior, so it says nothing of accuracy."
        )
        about_mri = (
            f"This is a generated phantom, not a patient. Its true ejection fraction is {heart.ef_percent:.1f} %, "
            f"circumferential strain {heart.gcs_percent:.1f} % and radial strain {heart.grs_percent:.1f} %."
        )
        about_echo = (
            f"This is the real echo clip that pydicom ships. The outline on frame {LABELLED_FRAME} is model-labelled, "
            "and the clip has no reference values."
        )
        jobs: dict[str, tuple[Callable[..., SegmentResult | Summary], str]] = {
            CT: (partial(segment, ct_file), about_ct),
            MRI: (partial(track, frame_files, labels=heart_labels), about_mri),
            ECHO: (partial(track, echo_clip(), labels=clip_labels, reference=LABELLED_FRAME), about_echo),
        }
        results: dict[str, SegmentResult | Summary] = {}
        for index, (name, (job, about)) in enumerate(jobs.items()):
            share = part_of(progress, index / len(jobs), (index + 1) / len(jobs))
            results[name] = job(folder / name, device=device, remark=Note("demo", about), progress=share)
    return results
