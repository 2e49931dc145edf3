"""PySide6 behind PythonQt's rules: properties are values, unknown attributes fail, signals connect by signature."""

import enum
import types

from PySide6 import QtCore, QtWidgets


def _unwrap(value):
    return value._object if isinstance(value, Proxy) else value


def _wrap(value):
    return Proxy(value) if isinstance(value, QtCore.QObject) else value


def _class_attribute(qt_class, name):
    """Enum values sit directly on their class."""
    try:
        return getattr(qt_class, name)
    except AttributeError:
        for member in (getattr(qt_class, key) for key in dir(qt_class)):
            if isinstance(member, enum.EnumMeta) and name in member.__members__:
                return member[name]
        raise


class Proxy:
    def __init__(self, qt_object):
        object.__setattr__(self, "_object", qt_object)

    def _property(self, name):
        meta = self._object.metaObject()
        index = meta.indexOfProperty(name)
        return meta.property(index) if index >= 0 else None

    def __getattr__(self, name):
        if self._property(name):
            return self._object.property(name)
        method = getattr(self._object, name)
        return lambda *arguments: _wrap(method(*map(_unwrap, arguments)))

    def __setattr__(self, name, value):
        known = self._property(name)
        if not known or not known.isWritable():
            raise AttributeError(f"{type(self._object).__name__} has no writable property '{name}'")
        if not self._object.setProperty(name, value):
            raise TypeError(f"{name} cannot be {value!r}")

    def connect(self, signature, callback):
        if self._object.metaObject().indexOfSignal(signature) < 0:
            raise AttributeError(f"{type(self._object).__name__} has no signal {signature}")
        name, parameters = signature.rstrip(")").split("(")
        count = len(parameters.split(",")) if parameters else 0
        getattr(self._object, name).connect(lambda *arguments: callback(*arguments[:count]))


class ProxyClass:
    def __init__(self, qt_class):
        self._class = qt_class

    def __call__(self, *arguments):
        return _wrap(self._class(*map(_unwrap, arguments)))

    def __getattr__(self, name):
        return _class_attribute(self._class, name)


def qt_module():
    module = types.ModuleType("qt")

    def find(name):
        for library in (QtWidgets, QtCore):
            if name.startswith("Q") and hasattr(library, name):
                return ProxyClass(getattr(library, name))
        raise AttributeError(name)

    module.__getattr__ = find
    return module
