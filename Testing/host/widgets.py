"""Stand-ins for the CTK and qMRML widgets that the panels use. They offer only names that the real ones have."""

from PySide6.QtCore import Property, Signal
from PySide6.QtWidgets import QComboBox, QGroupBox, QHBoxLayout, QLineEdit, QWidget


def _stored(kind, name, default):
    return Property(
        kind,
        lambda self: self.__dict__.get(f"_{name}", default),
        lambda self, value: self.__dict__.update({f"_{name}": value}),
    )


def _fill_with(widget, child):
    layout = QHBoxLayout(widget)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.addWidget(child)
    return child


class ctkCollapsibleButton(QGroupBox):
    text = Property(str, lambda self: self.title(), lambda self, title: self.setTitle(title))
    collapsed = _stored(bool, "collapsed", False)


class ctkPathLineEdit(QWidget):
    currentPathChanged = Signal(str)
    currentPath = Property(str, lambda self: self._edit.text(), lambda self, path: self._edit.setText(path))

    def __init__(self):
        super().__init__()
        self._edit = _fill_with(self, QLineEdit())
        self._edit.textChanged.connect(self.currentPathChanged)


class qMRMLNodeComboBox(QWidget):
    currentNodeIDChanged = Signal(str)
    nodeTypes = _stored("QStringList", "nodeTypes", [])
    showChildNodeTypes = _stored(bool, "showChildNodeTypes", True)
    addEnabled = _stored(bool, "addEnabled", True)
    removeEnabled = _stored(bool, "removeEnabled", True)
    selectNodeUponCreation = _stored(bool, "selectNodeUponCreation", True)

    def __init__(self):
        super().__init__()
        self._box = _fill_with(self, QComboBox())
        self._scene, self._current, self._tags = None, None, []

    def setMRMLScene(self, scene):
        for tag in self._tags:
            self._scene.RemoveObserver(tag)
        self._scene, self._tags = scene, []
        if scene:
            self._tags = [
                scene.AddObserver(e, lambda *_: self._refresh()) for e in (scene.NodeAddedEvent, scene.NodeRemovedEvent)
            ]
            self._refresh()

    def currentNode(self):
        return self._current

    def setCurrentNode(self, node):
        changed, self._current = node is not self._current, node
        self._box.clear()
        self._box.addItem(node.GetName() if node else "")
        if changed:
            self.currentNodeIDChanged.emit(node.GetID() if node else "")

    def _refresh(self):
        nodes = [self._scene.GetNthNode(index) for index in range(self._scene.GetNumberOfNodes())]
        listed = [node for node in nodes if node.GetClassName() in self.nodeTypes and not node.GetHideFromEditors()]
        self.setCurrentNode(self._current if self._current in listed else next(iter(listed), None))
