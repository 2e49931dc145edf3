"""CT segmentation under a learned anatomical prior, and cine tracking with strain. For research use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from anatomotion.core.errors import InputError

if TYPE_CHECKING:
    from anatomotion.pipelines.demo import demo
    from anatomotion.pipelines.repair import repair
    from anatomotion.pipelines.segment import segment
    from anatomotion.pipelines.track import track
    from anatomotion.pipelines.train import train

__version__ = "0.1.0"
__all__ = ["InputError", "demo", "repair", "segment", "track", "train"]


def __getattr__(name: str) -> Any:
    # On first use, so that Slicer's own process and `--help` never load torch.
    if name in __all__:
        return getattr(import_module(f"anatomotion.pipelines.{name}"), name)
    raise AttributeError(f"module 'anatomotion' has no attribute '{name}'")
