"""A data folder in; a model folder out. Preparing reads the scans once; fitting needs only the cache."""

import json
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path

import torch
from torch import nn

from anatomotion.core.errors import InputError
from anatomotion.core.progress import Progress, silent
from anatomotion.models.device import choose_device
from anatomotion.models.outliner import Outliner
from anatomotion.models.segmenter import Segmenter
from anatomotion.models.store import (
    DESCRIPTION,
    WEIGHTS,
    Description,
    Network,
    find_model,
    load_model,
    read_weights,
    save_model,
)
from anatomotion.models.tracker import Tracker
from anatomotion.training.cache import Case, read_cache, write_cache
from anatomotion.training.local_task import LocalTask
from anatomotion.training.loop import fit
from anatomotion.training.outline_task import OutlineTask
from anatomotion.training.recipes import RECIPES, CineRecipe, CtRecipe, LocalRecipe, OutlineRecipe, Recipe, SpineRecipe
from anatomotion.training.registration_task import RegistrationTask
from anatomotion.training.segmentation_task import SegmentationTask
from anatomotion.training.spine_task import SpineTask


def train(
    kind: str,
    data: str | Path,
    output: str | Path,
    *,
    recipe: str | None = None,
    steps: int | None = None,
    start_from: str | Path | None = None,
    encoder: str | Path | None = None,
    minutes: float | None = None,
    device: str = "auto",
    progress: Progress = silent,
) -> bool:
    """Train a `segmentation` or `registration` model on `data` into the folder `output`.

    The same call resumes a stopped run. Returns whether the model was finished before `minutes` ran out.
    `start_from` is a model, or a safetensors file with the CT network's backbone alone.
    `encoder` is a safetensors file with a ResNet-18, from which an outliner starts.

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
    cases = _cached_cases(work, run, lambda: _prepare(Path(data), settings, start_from, progress))

    torch.manual_seed(0)
    task: SegmentationTask | LocalTask | SpineTask | RegistrationTask | OutlineTask
    match settings:
        case CtRecipe():
            task = SegmentationTask.of(cases, settings, processor, warm=weights is not None)
        case LocalRecipe():
            task, weights = LocalTask(cases, settings, processor), None
        case SpineRecipe():
            task = SpineTask(cases, settings, processor)
        case CineRecipe():
            task = RegistrationTask(cases, settings, processor)
        case OutlineRecipe():
            task, weights = OutlineTask(cases, settings, processor), None
            if encoder is not None:
                _start_encoder(task.network, Path(encoder))
    if weights is not None:
        _start_from(task.network, weights, str(start_from))
    if not fit(task, settings.steps, work, seconds=None if minutes is None else minutes * 60, progress=progress):
        return False
    title = output.resolve().name
    network: nn.Module = task.network
    if isinstance(settings, LocalRecipe | OutlineRecipe):
        stage, first_type = ("local", Segmenter) if isinstance(settings, LocalRecipe) else ("outliner", Tracker)
        network, description = _first_stage(start_from, settings, first_type)
        setattr(network, stage, task.network)
        architecture = description.architecture | {stage: settings.stage_architecture()}
        description = replace(description, name=title, architecture=architecture)
    else:
        description = settings.description(title)
    save_model(output, description, network, _card(title, run, settings, work))
    return True


def _choose_recipe(kind: str, name: str | None, steps: int | None) -> tuple[str, Recipe]:
    choices = [key for key, recipe in RECIPES.items() if recipe.kind == kind]
    if not choices:
        raise InputError(f"Cannot train '{kind}'. Choose segmentation, numbering or registration.")
    name = name or (None if kind == "registration" else choices[0])
    if name is None or name not in choices:
        raise InputError(f"Choose a {kind} recipe with --recipe: {', '.join(choices)}.")
    if steps is not None and steps < 1:
        raise InputError("--steps must be at least 1.")
    return name, replace(RECIPES[name], steps=steps or RECIPES[name].steps)


def _weights_file(source: str | Path) -> Path:
    return Path(source) if Path(source).is_file() else find_model(source) / WEIGHTS


def _start_from(network: nn.Module, weights: dict[str, torch.Tensor], source: str) -> None:
    """Takes the tensors that fit, so that a model with other classes or fewer levels can start from the torso's."""
    own = network.state_dict()
    renamed = {key if key in own else f"backbone.{key}": value for key, value in weights.items()}
    fitting = {key: value for key, value in renamed.items() if key in own and own[key].shape == value.shape}
    if 2 * sum(map(torch.numel, fitting.values())) < sum(map(torch.numel, own.values())):
        raise InputError(f"The weights of {source} do not fit this recipe's network.")
    network.load_state_dict(fitting, strict=False)


def _start_encoder(network: Outliner, path: Path) -> None:
    try:
        network.start_from_photographs(read_weights(path))
    except (KeyError, RuntimeError) as error:
        raise InputError(f"{path} does not hold a ResNet-18.") from error


def _first_stage(model: str | Path | None, recipe: Recipe, network_type: type[Network]) -> tuple[Network, Description]:
    if model is None:
        raise InputError("This recipe adds a stage to a finished model. Name that with --start-from.")
    return load_model(model, recipe.kind, network_type, torch.device("cpu"))


def _cached_cases(work: Path, run: dict[str, object], prepare: Callable[[], dict[str, Case]]) -> dict[str, Case]:
    cache, record = work / "cache.npz", work / "run.json"
    if cache.exists():
        if (begun := json.loads(record.read_bytes())) != run:
            raise InputError(
                f"{work.parent} holds a run that began with {begun}. Resume it with those, or choose another folder."
            )
        return read_cache(cache)
    cases = prepare()
    work.mkdir(parents=True, exist_ok=True)
    record.write_text(json.dumps(run), encoding="utf-8")
    write_cache(cache, cases)
    return cases


def _prepare(data: Path, recipe: Recipe, start_from: str | Path | None, progress: Progress) -> dict[str, Case]:
    progress(0, "Preparing the data")
    # Imported here because a machine that only fits has no image libraries.
    from anatomotion.training.prepare_cine import prepare_cine
    from anatomotion.training.prepare_ct import prepare_ct
    from anatomotion.training.prepare_local import prepare_local
    from anatomotion.training.prepare_outlines import prepare_outlines
    from anatomotion.training.prepare_spines import prepare_spines

    match recipe:
        case CtRecipe():
            return prepare_ct(data, recipe)
        case LocalRecipe():
            return prepare_local(data, recipe, _first_stage(start_from, recipe, Segmenter)[0])
        case OutlineRecipe():
            return prepare_outlines(data, recipe, _first_stage(start_from, recipe, Tracker)[0])
        case SpineRecipe():
            return prepare_spines(data, recipe)
        case CineRecipe():
            return prepare_cine(data, recipe)


def _card(title: str, run: dict[str, object], recipe: Recipe, work: Path) -> str:
    last = json.loads((work / "log.jsonl").read_bytes().splitlines()[-1])
    rows = "\n".join(f"| {key} | {value} |" for key, value in (run | asdict(recipe) | last).items())
    return (
        f"# {title}\n\nAn Anatomotion {recipe.kind} model, for research. It carries the terms of its training data "
        f"and of any model that it started from.\n\n| Setting or final figure | Value |\n|---|---|\n{rows}\n"
    )
