"""The stand-ins must not offer what desktop Slicer lacks."""

import json

import pytest
import qt

from host import widgets


def test_the_proxy_is_as_strict_as_pythonqt(application):
    label = qt.QLabel("text")
    with pytest.raises(TypeError):
        label.text()
    with pytest.raises(AttributeError):
        label.colour = "red"
    with pytest.raises(AttributeError):
        label.connect("clicked()", print)


@pytest.mark.parametrize("name", ["ctkCollapsibleButton", "ctkPathLineEdit", "qMRMLNodeComboBox"])
def test_widgets_offer_only_real_names(data, name):
    listing = data.parent / "slicer" / "api.json"
    if not listing.exists():
        pytest.skip("needs the listing of Slicer's API")
    real = json.loads(listing.read_bytes())["qt"][name]
    members = [
        *real["properties"],
        *(m.split("(")[0] for kind in ("slots", "invokables", "signals") for m in real.get(kind, [])),
    ]
    offered = {key for key in vars(getattr(widgets, name)) if not key.startswith("_")}
    # Qt's own: `text` is inherited from QAbstractButton.
    assert offered - set(members) <= {"staticMetaObject", "text"}
