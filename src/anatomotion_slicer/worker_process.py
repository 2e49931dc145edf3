"""The backend's child process, so that a crash or Cancel never costs the user their scene."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import qt
import slicer

import anatomotion
from anatomotion.cli.worker import PROTOCOL
from anatomotion.core.progress import Progress

PYTHON_SETTING = "Anatomotion/Python"
GRACE_MS = 1500


def chosen_python() -> str:
    """The interpreter that the user chose, or an empty string for Slicer's own."""
    return str(qt.QSettings().value(PYTHON_SETTING) or "")


def choose_python(path: str) -> None:
    qt.QSettings().setValue(PYTHON_SETTING, path)


class WorkerProcess:
    """Runs one job. `on_exit` is called exactly once, with a message unless the job was done."""

    def __init__(self, on_progress: Progress, on_exit: Callable[[str | None], None]) -> None:
        self._on_progress, self._on_exit = on_progress, on_exit
        self._unread = b""
        self._done = self._exited = False
        self._failure: str | None = None
        self._python = chosen_python() or shutil.which("PythonSlicer") or "PythonSlicer"
        self._process = qt.QProcess()
        self._process.connect("readyReadStandardOutput()", self._read)
        self._process.connect("finished(int,QProcess::ExitStatus)", self._finished)
        self._process.connect("errorOccurred(QProcess::ProcessError)", self._errored)

    def start(self, job: str, arguments: dict[str, Any]) -> None:
        if chosen_python():
            # Slicer's PYTHONHOME would break any other interpreter.
            self._process.setProcessEnvironment(slicer.app.startupEnvironment())
        # `-m` looks in the working directory first, so the worker is this extension's own copy of the backend.
        self._process.setWorkingDirectory(str(Path(anatomotion.__file__).parents[1]))
        self._process.start(self._python, ["-m", "anatomotion.cli.worker"])
        if not self._exited:
            self._process.write(json.dumps({"job": job, "arguments": arguments}).encode() + b"\n")

    def wait(self) -> None:
        self._process.waitForFinished(-1)

    def stop(self) -> None:
        """Closing its input ends the worker even behind Slicer's launcher, which a kill would not reach."""
        self._process.closeWriteChannel()
        if not self._exited and not self._process.waitForFinished(GRACE_MS):
            self._process.kill()
            self.wait()

    def _read(self) -> None:
        *lines, self._unread = (self._unread + self._process.readAllStandardOutput().data()).split(b"\n")
        # A launcher or a site's start-up script may print before the worker speaks.
        for message in (json.loads(line) for line in lines if line.startswith(b'{"event"')):
            if message["event"] == "hello" and message["protocol"] != PROTOCOL:
                self._failure = (
                    f"{self._python} runs Anatomotion {message['version']}, which does not match this extension."
                )
                self._process.closeWriteChannel()
            elif message["event"] == "progress":
                self._on_progress(message["fraction"], message["stage"])
            elif message["event"] == "failed":
                self._failure = message["message"]
            elif message["event"] == "done":
                self._done = True

    def _errored(self, error: Any) -> None:
        if error == qt.QProcess.FailedToStart:
            self._exit(f"{self._python} could not be started. Under Backend, choose a Python program.")

    def _finished(self, code: int, status: Any) -> None:
        self._read()
        if self._failure or self._done:
            self._exit(self._failure)
            return
        complaint = self._process.readAllStandardError().data().decode(errors="replace").strip().splitlines()
        self._exit(
            f"The backend stopped unexpectedly: {complaint[-1] if complaint else 'it may have run out of memory.'}"
        )

    def _exit(self, failure: str | None) -> None:
        if not self._exited:
            self._exited = True
            self._on_exit(failure)
