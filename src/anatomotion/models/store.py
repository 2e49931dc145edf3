"""The model folder: safetensors weights, a versioned description and a model card. Nothing in it is code."""

import json
from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from anatomotion.core.errors import InputError

# Versions 2 and 3 each added an optional stage, so older folders read as they are.
FORMAT_VERSION = 3
BUILT_IN = Path(__file__).parents[1] / "weights"
DESCRIPTION, WEIGHTS, CARD = "model.json", "weights.safetensors", "README.md"
# A later stage has its own file, so that either stage can change without the other being stored again.
STAGE_WEIGHTS = {"local": "local.safetensors", "outliner": "outliner.safetensors"}
# Larger tensors are stored as 8-bit integers with a scale per output channel, which halves the CT model.
LARGE_TENSOR = 200_000
SCALE_SUFFIX = ":scale"

Network = TypeVar("Network", bound=nn.Module)


@dataclass(frozen=True)
class Description:
    """`kind` is segmentation, numbering or registration; `architecture` holds the network's arguments."""

    name: str
    kind: str
    architecture: dict[str, Any]
    classes: dict[int, str]
    preprocessing: dict[str, Any]


def save_model(folder: Path, description: Description, network: nn.Module, card: str) -> None:
    files: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, value in network.state_dict().items():
        files[STAGE_WEIGHTS.get(key.split(".")[0], WEIGHTS)] |= _packed(key, value.detach().cpu().contiguous())
    for name, tensors in files.items():
        (folder / name).write_bytes(save(tensors))
    (folder / CARD).write_text(card, encoding="utf-8")
    text = json.dumps({"format_version": FORMAT_VERSION} | asdict(description), indent=1)
    (folder / DESCRIPTION).write_text(text + "\n", encoding="utf-8")


def _packed(key: str, value: Tensor) -> dict[str, Tensor]:
    if not value.is_floating_point() or value.ndim == 1:
        return {key: value}
    if value.numel() < LARGE_TENSOR:
        return {key: value.half()}
    scale = value.abs().amax(list(range(1, value.ndim)), keepdim=True).clamp_min(1e-12) / 127
    return {key: (value / scale).round().to(torch.int8), key + SCALE_SUFFIX: scale}


def read_weights(path: Path) -> dict[str, Tensor]:
    try:
        stored = load_file(path)
    except (OSError, SafetensorError) as error:
        raise InputError(f"The weights in {path} are missing or damaged ({error}). Copy the model again.") from error
    return {
        key: value * stored[key + SCALE_SUFFIX] if key + SCALE_SUFFIX in stored else value
        for key, value in stored.items()
        if not key.endswith(SCALE_SUFFIX)
    }


def find_model(model: str | Path) -> Path:
    """The folder of a built-in model's name, or of a path."""
    built_in = sorted(path.parent.name for path in BUILT_IN.glob(f"*/{DESCRIPTION}"))
    folder = BUILT_IN / model if model in built_in else Path(model)
    if not (folder / DESCRIPTION).is_file():
        raise InputError(
            f"'{model}' is neither a built-in model ({', '.join(built_in)}) nor a folder with a {DESCRIPTION}."
        )
    return folder


def load_model(
    model: str | Path, kind: str, network_type: type[Network], device: torch.device
) -> tuple[Network, Description]:
    folder = find_model(model)
    try:
        fields = json.loads((folder / DESCRIPTION).read_bytes())
        if fields.pop("format_version") > FORMAT_VERSION:
            raise InputError(f"The model '{model}' is from a newer release. Update Anatomotion to use it.")
        description = Description(**fields | {"classes": {int(key): name for key, name in fields["classes"].items()}})
        if description.kind != kind:
            raise InputError(f"'{model}' is a {description.kind} model, and this job needs a {kind} model.")
        network = network_type(**description.architecture)
        files = [WEIGHTS, *(name for stage, name in STAGE_WEIGHTS.items() if description.architecture.get(stage))]
        network.load_state_dict({key: value for name in files for key, value in read_weights(folder / name).items()})
    except (ValueError, KeyError, TypeError, AttributeError, RuntimeError) as error:
        raise InputError(f"The {DESCRIPTION} in {folder} is damaged or does not describe its weights.") from error
    return network.to(device).eval().requires_grad_(False), description
