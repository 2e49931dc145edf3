"""What users install: the wheel, the git URL and the extension's files."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from anatomotion.samples.echo_clip import echo_clip

ROOT = Path(__file__).parents[2]
CATALOG_BUDGET_MIB = 80
STAND_IN_SLICER_CONFIG = """
set(Slicer_USE_FILE ${CMAKE_CURRENT_LIST_DIR}/nothing.cmake)
set(Slicer_EXTENSION_GENERATE_CONFIG ${Slicer_USE_FILE})
set(Slicer_EXTENSION_CPACK ${Slicer_USE_FILE})
function(slicerMacroBuildScriptedModule)
  cmake_parse_arguments(PARSE_ARGV 0 module WITH_GENERIC_TESTS NAME "SCRIPTS;RESOURCES")
  foreach(shipped IN LISTS module_SCRIPTS module_RESOURCES)
    configure_file(${shipped} ${CMAKE_BINARY_DIR}/staged/${shipped} COPYONLY)
  endforeach()
endfunction()
"""

in_git = pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")


def run(*command, cwd, path=None):
    environment = os.environ | ({"PYTHONPATH": os.pathsep.join(map(str, path))} if path else {})
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def tool(name):
    return shutil.which(name, path=Path(sys.executable).parent)


def package_files(parent):
    return {
        path.relative_to(parent)
        for path in (parent / "anatomotion").rglob("*.*")
        if path.suffix not in (".pyc", ".typed")
    }


def assert_whole_and_tracks(installed, *command):
    folder = installed.parent
    assert package_files(installed) == package_files(ROOT / "src")
    assert str(installed) in run(
        sys.executable, "-c", "import anatomotion; print(anatomotion)", cwd=folder, path=[installed]
    )
    assert "Longitudinal strain: -" in run(*command, "track", echo_clip(), "-o", "clip", cwd=folder, path=[installed])


def assert_runs_the_demo(installed, *command):
    folder = installed.parent
    run(*command, "demo", "-o", "demo", cwd=folder, path=[installed])
    ct, mri, echo = (
        json.loads((folder / "demo" / name / "results.json").read_bytes())
        for name in ("ct_phantom", "mri_phantom", "echo_clip")
    )
    assert ct["structures"]["liver"]["volume_ml"] > 500 and mri["gcs_percent"] < -10 and echo["gls_percent"] < -10
    for report in (folder / "demo").glob("*/report.html"):
        assert 'src="data:image/png' in report.read_text() and "://" not in report.read_text()


def install(source, folder):
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--target",
        "site",
        source,
        cwd=folder,
    )
    return folder / "site", folder / "site" / "bin" / "anatomotion"


def test_the_wheel_runs_outside_the_checkout(tmp_path):
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, cwd=ROOT)
    installed, command = install(next(tmp_path.glob("*.whl")), tmp_path)
    assert_whole_and_tracks(installed, command)
    assert_runs_the_demo(installed, command)


@in_git
def test_the_git_url_runs_outside_the_checkout(tmp_path):
    assert_whole_and_tracks(*install(f"git+{ROOT.as_uri()}", tmp_path))


def test_the_extension_ships_everything_and_slicer_never_loads_torch(tmp_path):
    (tmp_path / "SlicerConfig.cmake").write_text(STAND_IN_SLICER_CONFIG)
    (tmp_path / "nothing.cmake").touch()
    run(tool("cmake"), "-S", ROOT, "-B", "build", f"-DSlicer_DIR={tmp_path}", cwd=tmp_path)
    staged = tmp_path / "build" / "staged"
    assert {path.stem for path in (staged / "Resources" / "Icons").iterdir()} == {
        path.stem for path in staged.glob("*.py")
    }
    opening = (
        "import sys, host.application, AnatomyPriorSeg, AdaptiveRegistration; "
        "print('torch' in sys.modules, sys.modules['anatomotion_slicer'])"
    )
    printed = run(sys.executable, "-c", opening, cwd=tmp_path, path=[staged, ROOT / "Testing"])
    assert printed.startswith("False") and str(staged) in printed
    assert_whole_and_tracks(staged, sys.executable, "-m", "anatomotion")


def test_imports_go_one_way():
    folders = [ROOT / name for name in ("src", "AnatomyPriorSeg", "AdaptiveRegistration")]
    assert "0 broken" in run(tool("lint-imports"), "--no-cache", cwd=ROOT, path=folders)


@in_git
def test_the_repository_fits_slicers_catalog():
    history = int(run("git", "rev-list", "--disk-usage", "--objects", "HEAD", cwd=ROOT))
    files = sum((ROOT / name).stat().st_size for name in run("git", "ls-files", "-z", cwd=ROOT).split("\0") if name)
    assert history + files < CATALOG_BUDGET_MIB * 2**20
