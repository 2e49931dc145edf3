"""Starts real MRML with its module logics, and installs the stand-ins for what only desktop Slicer has."""

import os
import sys
import time
from types import SimpleNamespace

os.environ["QT_QPA_PLATFORM"] = "offscreen"
os.environ["VTK_DEFAULT_OPENGL_WINDOW"] = "vtkEGLRenderWindow"

import slicer
import vtk
from PySide6.QtCore import QCoreApplication, QProcessEnvironment, QSettings
from PySide6.QtWidgets import QApplication

from host import scripted_module, widgets
from host.python_qt import ProxyClass, qt_module

LOGICS = {
    "Colors": slicer.vtkSlicerColorLogic,
    "Volumes": slicer.vtkSlicerVolumesLogic,
    "Terminologies": slicer.vtkSlicerTerminologiesModuleLogic,
    "Sequences": slicer.vtkSlicerSequencesLogic,
    "Segmentations": slicer.vtkSlicerSegmentationsModuleLogic,
    "Transforms": slicer.vtkSlicerTransformLogic,
    "Tables": slicer.vtkSlicerTablesLogic,
}
# Desktop Slicer reads these from files that slicer-core lacks.
COLOUR_FILES = {
    "FileViridis.txt": [(0.27, 0.0, 0.33), (0.13, 0.57, 0.55), (0.99, 0.91, 0.14)],
    "FileDivergingBlueRed.txt": [(0.23, 0.3, 0.75), (0.87, 0.87, 0.87), (0.71, 0.02, 0.15)],
}

sys.modules["qt"] = qt_module()
sys.modules["ctk"] = SimpleNamespace(
    ctkCollapsibleButton=ProxyClass(widgets.ctkCollapsibleButton), ctkPathLineEdit=ProxyClass(widgets.ctkPathLineEdit)
)
sys.modules["slicer.ScriptedLoadableModule"] = scripted_module
slicer.qMRMLNodeComboBox = ProxyClass(widgets.qMRMLNodeComboBox)


def start(folder):
    """Returns the application logic. Settings and temporary files go under `folder`."""
    application = QApplication.instance() or QApplication([])
    application.setOrganizationName("AnatomotionTests")
    QSettings.setDefaultFormat(QSettings.IniFormat)
    QSettings.setPath(QSettings.IniFormat, QSettings.UserScope, str(folder / "settings"))
    temporary = folder / "temporary"
    temporary.mkdir()

    scene = slicer.mrmlScene = slicer.vtkMRMLScene()
    cache, transfers = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
    cache.SetRemoteCacheDirectory(str(folder))
    transfers.SetCacheManager(cache)
    scene.SetCacheManager(cache)
    scene.SetDataIOManager(transfers)
    logic = slicer.vtkSlicerApplicationLogic()
    logic.SetMRMLScene(scene)
    logic.SetTemporaryPath(str(folder))
    logic.SetSliceLogics(vtk.vtkCollection())
    slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene, True)
    slicer.modules = SimpleNamespace(**{name.lower(): _module(name, kind(), logic) for name, kind in LOGICS.items()})
    slicer.modules.sequences.showSequenceBrowser = lambda browser: None
    slicer.app = SimpleNamespace(
        temporaryPath=str(temporary),
        startupEnvironment=QProcessEnvironment.systemEnvironment,
        applicationLogic=lambda: logic,
        layoutManager=lambda: None,
    )
    for tag, colours in COLOUR_FILES.items():
        scene.AddNode(_colour_table(tag, colours))
    return logic


def _module(name, module_logic, application_logic):
    module_logic.SetMRMLApplicationLogic(application_logic)
    application_logic.SetModuleLogic(name, module_logic)
    module_logic.SetMRMLScene(slicer.mrmlScene)
    return SimpleNamespace(logic=lambda: module_logic)


def _colour_table(tag, colours):
    ramp = vtk.vtkColorTransferFunction()
    for position, colour in zip((0, 127.5, 255), colours, strict=True):
        ramp.AddRGBPoint(position, *colour)
    table = slicer.vtkMRMLColorTableNode()
    table.SetTypeToUser()
    table.SetSingletonTag(tag)
    table.SetSaveWithScene(False)
    table.SetNumberOfColors(256)
    for index in range(256):
        table.SetColor(index, str(index), *ramp.GetColor(index), 1)
    return table


def run_events_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        QCoreApplication.processEvents()
        time.sleep(0.01)
