"""The `anatomotion` command. Options are named after the arguments of the Python functions."""

import argparse
import signal
import sys
from pathlib import Path
from typing import Any, NoReturn

import anatomotion
from anatomotion.cli import terminal

REFUSED, INTERRUPTED = 2, 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="anatomotion", description=anatomotion.__doc__)
    parser.add_argument("--version", action="version", version=anatomotion.__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, output: str = "DIR") -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.add_argument("-o", "--output", type=Path, required=True, metavar=output, help="folder to write to")
        if name != "repair":
            sub.add_argument(
                "--device", choices=["auto", "cpu", "cuda"], default="auto", help="auto takes a GPU if there is one"
            )
        if output == "DIR":
            sub.add_argument("--overwrite", action="store_true", help="replace an earlier result in DIR")
        return sub

    command("demo", "Run both jobs on a real echo clip and on generated phantoms.")

    segment = command("segment", "Segment organs, vertebrae and ribs on CT.")
    segment.add_argument("ct", type=Path, metavar="CT", help="image file or DICOM folder")
    segment.add_argument("--model", default="torso", help="torso (default), head-neck or a model folder")
    segment.add_argument("--fast", action="store_true", help="stop after one pass of the 3 mm stage")

    repair = command("repair", "Make a label map's vertebrae and ribs whole and in order, and remove stray pieces.")
    repair.add_argument(
        "labels", type=Path, metavar="LABELS", help="label file, folder of masks, .seg.nrrd, or a result to renumber"
    )
    repair.add_argument("--image", type=Path, metavar="CT", help="its CT, for mean HU and the report's pictures")
    repair.add_argument("--scheme", choices=["totalsegmentator", "verse"], help="default: recognised from the ids")
    for numbering in (segment, repair):
        numbering.add_argument(
            "--anchor",
            metavar="WHICH=LEVEL",
            help="one vertebra's true level: T7=T8 (now called T7), top=T8, bottom=L5 or R4,P52,S310=T8 (a point, mm)",
        )

    track = command("track", "Find the heart in cine MRI or echo, track it, and measure function and strain.")
    track.add_argument(
        "cine", type=Path, nargs="+", metavar="CINE", help="a sequence, still images in time order, or a study's views"
    )
    track.add_argument(
        "--labels", type=Path, metavar="FILE", help="label map of the reference frame (default: outline the heart)"
    )
    track.add_argument("--reference", type=int, default=0, metavar="N", help="the labelled frame, from 0 (default 0)")
    track.add_argument("--model", help="mri, echo, a model folder or none (default: chosen from the images)")
    track.add_argument("--ed", type=int, metavar="N", help="end-diastolic frame (default: the largest cavity)")
    track.add_argument("--es", type=int, metavar="N", help="end-systolic frame (default: the smallest cavity)")
    track.add_argument("--beat", type=int, metavar="N", help="which beat of a longer clip, from 0")
    track.add_argument(
        "--no-drift-correction",
        dest="drift_correction",
        action="store_false",
        help="leave a beat's drift in the strain",
    )
    track.add_argument(
        "--view", nargs="+", metavar="VIEW", help="4ch, 2ch, 3ch or sax for each view (default: from its name)"
    )
    track.add_argument(
        "--frame-time", type=float, dest="frame_time_ms", metavar="MS", help="time between frames, replacing the file's"
    )
    track.add_argument("--cavity", metavar="LABEL", help="value or name of the left ventricle's cavity")
    track.add_argument("--myocardium", metavar="LABEL", help="value or name of its wall")
    track.add_argument("--series", type=int, nargs="+", metavar="NUMBER", help="DICOM series numbers to use")
    track.add_argument(
        "--spacing", type=float, dest="spacing_mm", metavar="MM", help="pixel size, replacing the file's"
    )

    train = command("train", "Train a model. The same command resumes a stopped run.", "MODEL")
    train.add_argument("kind", choices=["segmentation", "numbering", "registration"])
    train.add_argument("data", type=Path, metavar="DATA", help="data folder (see docs/training.md)")
    train.add_argument("--recipe", help="such as torso (default), spine, mri or echo (see docs/training.md)")
    train.add_argument("--steps", type=int, metavar="N", help="default: the recipe's")
    train.add_argument("--start-from", metavar="MODEL", help="model or backbone weights to begin with")
    train.add_argument("--encoder", type=Path, metavar="FILE", help="ResNet-18 weights for an outliner to begin with")
    train.add_argument("--minutes", type=float, help="stop with a checkpoint after this long")
    return parser


def _interrupt(*_: Any) -> NoReturn:
    raise KeyboardInterrupt


def main(arguments: list[str] | None = None) -> int:
    options = vars(_parser().parse_args(arguments))
    command = options.pop("command")
    # So that a polite kill also removes the unfinished result.
    signal.signal(signal.SIGTERM, _interrupt)
    try:
        with terminal.progress_line() as progress:
            result = getattr(anatomotion, command)(**options, progress=progress)
    except anatomotion.InputError as error:
        print(f"anatomotion: {error}", file=sys.stderr)
        return REFUSED
    except KeyboardInterrupt:
        print("anatomotion: stopped.", file=sys.stderr)
        return INTERRUPTED
    print(terminal.summary(command, result, options["output"]))
    return 0
