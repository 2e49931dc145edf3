import sys
from pathlib import Path

import pytest
from hypothesis import settings

ROOT = Path(__file__).parents[1]

settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--data", type=Path, default=ROOT.parent / "shared" / "data", help="folder with cardiac/ and ct/")


@pytest.fixture(scope="session")
def data(request):
    folder = request.config.getoption("--data")
    if not folder.is_dir():
        pytest.skip("needs the real scans: give their folder with --data=FOLDER")
    return folder


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The folder that `anatomotion demo` writes. Tests only read it."""
    import anatomotion

    folder = tmp_path_factory.mktemp("demo")
    anatomotion.demo(folder)
    return folder


@pytest.fixture(scope="session")
def application(tmp_path_factory):
    from host import application

    return application.start(tmp_path_factory.mktemp("slicer"))


@pytest.fixture
def scene(application, monkeypatch):
    """An empty MRML scene. Errors that VTK only logs, and exceptions in callbacks, fail the test."""
    import slicer
    import vtk

    from anatomotion_slicer.worker_process import choose_python

    choose_python(sys.executable)
    raised, log = [], vtk.vtkStringOutputWindow()
    monkeypatch.setattr(sys, "excepthook", lambda kind, error, trace: raised.append(error))
    vtk.vtkOutputWindow.SetInstance(log)
    yield slicer.mrmlScene
    logged = log.GetOutput()
    slicer.mrmlScene.Clear()
    assert not raised
    assert "ERROR" not in logged
    assert not any(Path(slicer.app.temporaryPath).iterdir()), "patient data was left behind"


@pytest.fixture(scope="session")
def slice_view(application):
    from host.slice_view import SliceView

    return SliceView(application)
