"""The child process that Slicer starts: `python -m anatomotion.cli.worker`. It speaks JSON lines.

It says `hello` with its protocol and version, reads one request `{"job": ..., "arguments": {...}}`, sends `progress`
and ends with `done` or `failed`. Closing its standard input stops it at once.
"""

import json
import os
import threading
from typing import Any, BinaryIO

import anatomotion

PROTOCOL = 1
JOBS = ("segment", "repair", "track", "demo")


def _exit_when_closed(requests: BinaryIO) -> None:
    requests.read()
    os._exit(1)


def _failure(error: Exception) -> str:
    if isinstance(error, anatomotion.InputError):
        return str(error)
    if isinstance(error, ModuleNotFoundError):
        return f"The package '{error.name}' is missing. Under Backend, choose a Python with Anatomotion's packages."
    return f"The backend failed with {type(error).__name__}: {error}"


def main() -> int:
    # Private copies: libraries print to standard output, and on Windows some hang while standard input is being read.
    requests, events = os.fdopen(os.dup(0), "rb", buffering=0), os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    def send(event: str, **fields: Any) -> None:
        print(json.dumps({"event": event} | fields), file=events, flush=True)

    send("hello", protocol=PROTOCOL, version=anatomotion.__version__)
    try:
        request = json.loads(requests.readline())
        if request["job"] not in JOBS:
            raise anatomotion.InputError(f"Unknown job '{request['job']}'.")
        threading.Thread(target=_exit_when_closed, args=(requests,), daemon=True).start()
        job = getattr(anatomotion, request["job"])
        job(**request["arguments"], progress=lambda fraction, stage: send("progress", fraction=fraction, stage=stage))
    except Exception as error:
        send("failed", message=_failure(error))
        return 1
    send("done")
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
