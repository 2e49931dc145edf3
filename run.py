"""Set up `.venv` if need be, then run a job in it.

python3 run.py test [PYTEST OPTIONS]    the tests
python3 run.py lint                     ruff and mypy
python3 run.py COMMAND ...              any `anatomotion` command, such as: demo -o demo
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = str(VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))
PIP = [PYTHON, "-m", "pip", "install", "--quiet"]

TORCH = "torch==2.13.0"
TORCH_CPU_INDEX = "https://download.pytorch.org/whl/cpu"
# What Qt and Slicer's views need to draw off screen.
DEBIAN_PACKAGES = [
    "libegl1",
    "libegl-mesa0",
    "libgl1",
    "libgl1-mesa-dri",
    "libx11-6",
    "libxkbcommon0",
    "libdbus-1-3",
    "libfontconfig1",
    "fonts-dejavu-core",
]


def succeeds(*command: str) -> bool:
    return subprocess.run(command, capture_output=True).returncode == 0


def install_torch() -> None:
    """On Linux, PyPI's torch brings gigabytes of CUDA, which only a machine with an NVIDIA GPU should get."""
    if succeeds(PYTHON, "-m", "pip", "show", "torch"):
        return
    if sys.platform == "linux" and not succeeds("sh", "-c", "nvidia-smi -L"):
        if succeeds(*PIP, f"{TORCH}+cpu") or succeeds(*PIP, f"{TORCH}+cpu", "--index-url", TORCH_CPU_INDEX):
            return
        print("No CPU build of torch could be fetched, so the full one is installed.", flush=True)
    subprocess.run([*PIP, TORCH], check=True)


def install_system_libraries() -> None:
    if shutil.which("apt-get") and not succeeds("dpkg", "--status", *DEBIAN_PACKAGES):
        apt = [*([] if os.geteuid() == 0 else ["sudo"]), "apt-get", "--quiet", "--yes"]
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, "install", *DEBIAN_PACKAGES, "libglib2.0-0"], check=True)


def set_up(extra: str) -> None:
    stamp = VENV / f"installed-{extra}-{hashlib.sha256((ROOT / 'pyproject.toml').read_bytes()).hexdigest()[:12]}"
    if stamp.exists():
        return
    print(f"Installing packages into {VENV}. This takes a few minutes, once.", flush=True)
    if not Path(PYTHON).exists():
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    install_torch()
    subprocess.run([*PIP, "--editable", f"{ROOT}[{extra}]" if extra else str(ROOT)], check=True)
    stamp.touch()


def main(arguments: list[str]) -> int:
    if arguments[:1] == ["test"]:
        install_system_libraries()
        set_up("test")
        return subprocess.run([PYTHON, "-m", "pytest", *arguments[1:]], cwd=ROOT).returncode
    if arguments == ["lint"]:
        set_up("lint")
        checks = (["ruff", "check"], ["ruff", "format", "--check"], ["mypy"])
        return max(subprocess.run([PYTHON, "-m", *check], cwd=ROOT).returncode for check in checks)
    set_up("")
    return subprocess.run([PYTHON, "-m", "anatomotion", *arguments]).returncode


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("Anatomotion needs Python 3.11 or newer.")
    try:
        sys.exit(main(sys.argv[1:]))
    except subprocess.CalledProcessError as error:
        sys.exit(f"Set-up failed at: {' '.join(error.cmd)}")
