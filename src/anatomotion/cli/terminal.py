"""What the commands show in a terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from anatomotion.cardiac.result import headline_lines
from anatomotion.core.progress import Progress, silent

LINE_WIDTH = 70
SHOWN_CHANGES = 20


@contextmanager
def progress_line() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield silent
        return

    def show(text: str) -> None:
        print(f"{text:{LINE_WIDTH}}", end="\r", file=sys.stderr, flush=True)

    try:
        yield lambda fraction, stage: show(f"{fraction:4.0%} {stage}")
    finally:
        show("")


def summary(command: str, result: Any, output: Path) -> str:
    if command == "train":
        return f"Model: {output}" if result else "Stopped with a checkpoint. Run the same command to go on."
    if command == "demo":
        return "\n\n".join(f"== {name}\n{_job_summary(command, job, output / name)}" for name, job in result.items())
    return _job_summary(command, result, output)


def _job_summary(command: str, result: Any, output: Path) -> str:
    lines = [f"Note ({note.code}): {note.message}" for note in result.notes]
    if command == "repair":
        lines += [str(change) for change in result.changes[:SHOWN_CHANGES]]
        more = ", all listed in the report" if len(result.changes) > SHOWN_CHANGES else ""
        lines.append(f"Changes: {len(result.changes)}{more}.")
    elif hasattr(result, "structures"):
        lines.append(f"Found {len(result.structures)} structures.")
    else:
        lines += headline_lines(vars(result))
    return "\n".join([*lines, f"Report: {output / 'report.html'}"])
