"""A data folder in; a model folder out. Preparing reads the scans once; fitting needs only the cache."""

import json
from dataclasses import asdict, replace
from pathlib import Path

import torch
from torch import nn

from anatomotion.core.errors import InputError
from anatomotion.core.progress import Progress, silent
from anatomotion.models.device import choose_device
from anatomotion.models.store import DESCRIPTION, WEIGHTS, find_model, read_weights, save_model
from anatomotion.training.cache import Case, read_cache, write_cache
from anatomotion.training.loop import fit
from anatomotion.training.recipes import RECIPES, CineRecipe, TorsoRecipe
from anatomotion.training.registration_task import RegistrationTask
from anatomotion.training.segmentation_task import SegmentationTask


def train(
    kind: str,
    data: str | Path,
    output: str | Path,
    *,
    recipe: str | None = None,
    steps: int | None = None,
    start_from: str | Path | None = None,
    minutes: float | None = None,
    device: str = "auto",
    progress: Progress = silent,
) -> bool:
    """Train a `segmentation` or `registration` model on `data` into the folder `output`.

    The same call resumes a stopped run. Returns whether the model was finished before `minutes` ran out.
    `start_from` is a model, or a safetensors file with the CT network's backbone alone.

    >>> anatomotion.train("registration", "acdc/train", "my-model", recipe="mri", steps=2000)
    """
    output, processor = Path(output), choose_device(device)
    name, settings = _choose_recipe(kind, recipe, steps)
    if (output / DESCRIPTION).exists():
        raise InputError(f"{output} already holds a finished model. Choose another folder.")
    weights = None if start_from is None else read_weights(_weights_file(start_from))
    work = output / "training"
    run: dict[str, object] = {
        "recipe": name,
        "data": Path(data).resolve().name,
        "start_from": start_from and Path(start_from).name,
    }
    cases = _cached_cases(Path(data), work, settings, run, progress)

    torch.manual_seed(0)
    task: SegmentationTask | RegistrationTask
    if isinstance(settings, TorsoRecipe):
        task = SegmentationTask.of(cases, settings, processor, warm=weights is not None and settings.freeze_trunk)
    else:
        task = RegistrationTask.of(cases, settings, processor)
    if weights is not None:
        _start_from(task.network, weights, str(start_from))
    if not fit(task, settings.steps, work, seconds=None if minutes is None else minutes * 60, progress=progress):
        return False
    title = output.resolve().name
    save_model(output, settings.description(title), task.network, _card(title, run, settings, work))
    return True


def _choose_recipe(kind: str, name: str | None, steps: int | None) -> tuple[str, CineRecipe | TorsoRecipe]:
    choices = [key for key, recipe in RECIPES.items() if recipe.kind == kind]
    if not choices:
        raise InputError(f"Cannot train '{kind}'. Choose segmentation or registration.")
    name = name or (choices[0] if len(choices) == 1 else None)
    if name is None or name not in choices:
        raise InputError(f"Choose a {kind} recipe with --recipe: {' or '.join(choices)}.")
    if steps is not None and steps < 1:
        raise InputError("--steps must be at least 1.")
    return name, replace(RECIPES[name], steps=steps or RECIPES[name].steps)


def _weights_file(source: str | Path) -> Path:
    return Path(source) if Path(source).is_file() else find_model(source) / WEIGHTS


def _start_from(network: nn.Module, weights: dict[str, torch.Tensor], source: str) -> None:
    whole = weights.keys() == network.state_dict().keys()
    try:
        (network if whole else network.get_submodule("backbone")).load_state_dict(weights)
    except (RuntimeError, AttributeError) as error:
        raise InputError(f"The weights of {source} do not fit this recipe's network.") from error


def _cached_cases(
    data: Path, work: Path, recipe: CineRecipe | TorsoRecipe, run: dict[str, object], progress: Progress
) -> dict[str, Case]:
    cache, record = work / "cache.npz", work / "run.json"
    if cache.exists():
        if (begun := json.loads(record.read_bytes())) != run:
            raise InputError(
                f"{work.parent} holds a run that began with {begun}. Resume it with those, or choose another folder."
            )
        return read_cache(cache)
    progress(0, "Preparing the data")
    # Imported here because a machine that only fits has no image libraries.
    from anatomotion.training.prepare_cine import prepare_cine
    from anatomotion.training.prepare_torso import prepare_torso

    cases = prepare_torso(data, recipe) if isinstance(recipe, TorsoRecipe) else prepare_cine(data, recipe)
    work.mkdir(parents=True, exist_ok=True)
    record.write_text(json.dumps(run), encoding="utf-8")
    write_cache(cache, cases)
    return cases


def _card(title: str, run: dict[str, object], recipe: CineRecipe | TorsoRecipe, work: Path) -> str:
    last = json.loads((work / "log.jsonl").read_bytes().splitlines()[-1])
    rows = "\n".join(f"| {key} | {value} |" for key, value in (run | asdict(recipe) | last).items())
    return (
        f"# {title}\n\nAn Anatomotion {recipe.kind} model, for research. It carries the terms of its training data "
        f"and of any model that it started from.\n\n| Setting or final figure | Value |\n|---|---|\n{rows}\n"
    )
