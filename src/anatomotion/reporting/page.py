"""The self-contained HTML page that both reports are."""

import base64
import io
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from PIL import Image

from anatomotion import __version__
from anatomotion.anatomy.colours import colour_of

WIDTH_INCHES = 11.0
_templates = Environment(loader=PackageLoader("anatomotion.reporting"), autoescape=True, undefined=StrictUndefined)


def picture(figure: Figure) -> str:
    """The figure as a data URL."""
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=100, pil_kwargs={"compress_level": 2})
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()


def moving_picture(frames: list[Image.Image], frame_ms: float) -> str:
    """A looping animation as a data URL."""
    webp = io.BytesIO()
    frames[0].save(
        webp, "WEBP", save_all=True, append_images=frames[1:], duration=round(frame_ms), quality=85, method=0
    )
    return "data:image/webp;base64," + base64.b64encode(webp.getvalue()).decode()


def write_page(path: Path, template: str, **content: Any) -> None:
    page = _templates.get_template(template).render(
        version=__version__, swatch=lambda label, name: to_hex(colour_of(label, name)), **content
    )
    path.write_text(page, encoding="utf-8")
