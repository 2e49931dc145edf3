"""One of Slicer's slice views, rendered off screen."""

import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

WIDTH, HEIGHT = 560, 480


class SliceView:
    def __init__(self, application_logic):
        self.logic = slicer.vtkMRMLSliceLogic()
        self.logic.SetMRMLApplicationLogic(application_logic)
        self.logic.SetMRMLScene(slicer.mrmlScene)
        self.node = self.logic.AddSliceNode("Red")
        application_logic.GetSliceLogics().AddItem(self.logic)

        self._image, actor, renderer = vtk.vtkImageMapper(), vtk.vtkActor2D(), vtk.vtkRenderer()
        self._image.SetColorWindow(255)
        self._image.SetColorLevel(127.5)
        actor.SetMapper(self._image)
        renderer.AddViewProp(actor)
        self._window, self._interactor = vtk.vtkRenderWindow(), vtk.vtkGenericRenderWindowInteractor()
        self._window.SetOffScreenRendering(True)
        self._window.SetSize(WIDTH, HEIGHT)
        self._window.AddRenderer(renderer)
        self._interactor.SetRenderWindow(self._window)

        factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance()
        factory.SetMRMLApplicationLogic(application_logic)
        for manager in ("vtkMRMLSegmentationsDisplayableManager2D", "vtkMRMLColorLegendDisplayableManager"):
            if not factory.IsDisplayableManagerRegistered(manager):
                factory.RegisterDisplayableManager(manager)
        self._managers = slicer.vtkMRMLDisplayableManagerGroup()
        self._managers.Initialize(factory, renderer)
        self._managers.SetMRMLDisplayableNode(self.node)

    def look_at(self, ras, orientation="Axial", width_mm=200):
        self.node.SetOrientation(orientation)
        self.logic.ResizeSliceNode(WIDTH, HEIGHT)
        self.node.SetFieldOfView(width_mm, width_mm * HEIGHT / WIDTH, 1)
        self.node.JumpSliceByCentering(*ras)

    def render(self):
        """(rows, columns, 3) bytes, top row first."""
        self._image.SetInputConnection(self.logic.GetImageDataConnection())
        self._window.Render()
        grab = vtk.vtkWindowToImageFilter()
        grab.SetInput(self._window)
        grab.ReadFrontBufferOff()
        grab.Update()
        return vtk_to_numpy(grab.GetOutput().GetPointData().GetScalars()).reshape(HEIGHT, WIDTH, 3)[::-1].copy()
