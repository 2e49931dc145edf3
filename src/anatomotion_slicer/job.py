"""One run of the backend, from nodes to nodes."""

import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import slicer

from anatomotion.core.errors import InputError
from anatomotion.io.results import SUMMARY
from anatomotion_slicer.worker_process import WorkerProcess

RUNNING, DONE, FAILED, CANCELLED = "running", "done", "failed", "cancelled"
RESULTS_ATTRIBUTE = "Anatomotion.Results"


class Job:
    """`state` is running, done, failed or cancelled; `fraction` and `message` say how far it is or why it failed.

    Once done, `results` holds what `results.json` does, and `nodes` the new nodes by role.
    `on_change` is called after every change. Files live in a private folder that is removed when the job ends.
    """

    def __init__(self) -> None:
        self.state, self.fraction, self.message = RUNNING, 0.0, "Starting the backend"
        self.results: dict[str, Any] = {}
        self.nodes: dict[str, Any] = {}
        self.on_change: Callable[[], None] = lambda: None
        self._folder = tempfile.TemporaryDirectory(prefix="anatomotion-", dir=slicer.app.temporaryPath)
        self._output = Path(self._folder.name, "result")
        self._input_names: dict[str, str] = {}
        self._cancelled = False
        self._worker = WorkerProcess(self._progressed, self._exited)

    def input_file(self, name: str, shown_as: str) -> Path:
        """A place for an input. Messages that mention it will say `shown_as` instead."""
        path = Path(self._folder.name, name)
        self._input_names[str(path)] = f"'{shown_as}'"
        return path

    def start(
        self, name: str, arguments: dict[str, Any], load: Callable[[Path, dict[str, Any]], dict[str, Any]]
    ) -> None:
        """`load` turns the result folder and its summary into nodes."""
        self._load = load
        self._close_observer = slicer.mrmlScene.AddObserver(slicer.mrmlScene.StartCloseEvent, lambda *_: self.cancel())
        self._worker.start(name, arguments | {"output": str(self._output)})

    def wait(self) -> "Job":
        """Block until the job ends. Raises `InputError` if it failed."""
        if self.state == RUNNING:
            self._worker.wait()
        if self.state == FAILED:
            raise InputError(self.message)
        return self

    def cancel(self) -> None:
        if self.state == RUNNING:
            self._cancelled = True
            self._worker.stop()

    def discard(self) -> None:
        """Remove the files of a job, also one that was never started."""
        self._folder.cleanup()

    def _progressed(self, fraction: float, stage: str) -> None:
        self.fraction, self.message = fraction, stage
        self.on_change()

    def _exited(self, failure: str | None) -> None:
        slicer.mrmlScene.RemoveObserver(self._close_observer)
        if self._cancelled:
            self.state, self.message = CANCELLED, "Cancelled."
        elif failure := failure or self._load_results():
            for path, name in self._input_names.items():
                failure = failure.replace(path, name)
            self.state, self.message = FAILED, failure
        else:
            self.state, self.message = DONE, "Done."
        self.discard()
        self.on_change()

    def _load_results(self) -> str | None:
        try:
            self.results = json.loads((self._output / SUMMARY).read_bytes())
            self.nodes = self._load(self._output, self.results)
            self.nodes["segmentation"].SetAttribute(RESULTS_ATTRIBUTE, json.dumps(self.results))
        except Exception as error:  # Raised from a Qt signal, it would leave the panel busy for ever.
            return f"The result could not be loaded: {error}"
        return None


@contextmanager
def preparing_job() -> Iterator[Job]:
    """A new job whose files are removed again if its inputs cannot be written."""
    job = Job()
    try:
        yield job
    except (OSError, RuntimeError) as error:
        job.discard()
        raise InputError(f"The inputs could not be handed to the backend: {error}") from error
    except BaseException:
        job.discard()
        raise
