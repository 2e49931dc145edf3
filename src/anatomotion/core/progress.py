"""How long jobs tell their caller where they are."""

from collections.abc import Callable

Progress = Callable[[float, str], None]
"""Called with the finished share (0 to 1) and the current stage. Raising from it cancels the job."""


def silent(fraction: float, stage: str) -> None:
    """Discard progress."""


def part_of(progress: Progress, start: float, end: float) -> Progress:
    """Map one stage's 0 to 1 onto `start` to `end` of the whole job."""
    return lambda fraction, stage: progress(start + fraction * (end - start), stage)
