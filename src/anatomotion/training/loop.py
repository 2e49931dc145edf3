"""The training loop behind every model: schedule, updates, checkpoints and resuming."""

import json
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from anatomotion.core.errors import InputError
from anatomotion.core.progress import Progress, silent

CHECKPOINT_FORMAT = "1"
CHECKPOINT_SECONDS = 50
WARM_UP_SHARE = 0.02
GRADIENT_NORM_LIMIT = 1.0
VALIDATIONS = 10


class Task(nn.Module, ABC):
    """What is trained. Its parameters and buffers, with the optimisers, are all that a checkpoint holds."""

    optimisers: dict[str, torch.optim.Optimizer]

    @abstractmethod
    def losses(self, fraction: float) -> Iterator[tuple[str, Tensor]]:
        """Draw a batch and yield (optimiser's name, loss). Each update is applied before the next loss is asked for."""

    @abstractmethod
    def validate(self) -> dict[str, float]:
        """Figures on held-out cases."""


def fit(task: Task, steps: int, folder: Path, *, seconds: float | None = None, progress: Progress = silent) -> bool:
    """Train on from `folder`'s checkpoint, if any. Returns false where `seconds` ran out before the last step.

    Each step seeds its own random numbers, so a resumed run sees the batches of an unbroken one.
    """
    checkpoint = folder / "checkpoint.safetensors"
    first = _restore(task, checkpoint, steps) if checkpoint.exists() else 0
    # After restoring, which replaces the groups.
    peak_rates = [(group, group["lr"]) for optimiser in task.optimisers.values() for group in optimiser.param_groups]
    started = saved = time.monotonic()
    recent: dict[str, list[float]] = defaultdict(list)
    for step in range(first, steps):
        torch.manual_seed(step)
        for group, peak in peak_rates:
            group["lr"] = peak * min((step + 1) / (WARM_UP_SHARE * steps), 1 - step / steps)
        task.train()
        for name, loss in task.losses(step / steps):
            _update(task.optimisers[name], loss)
            recent[name].append(loss.item())

        done, now = step + 1, time.monotonic()
        out_of_time = seconds is not None and now - started >= seconds
        validation_due = done * VALIDATIONS // steps > step * VALIDATIONS // steps
        if validation_due or out_of_time or now - saved >= CHECKPOINT_SECONDS:
            _save(task, checkpoint, done, steps)
            figures = {f"{name}_loss": fmean(values) for name, values in recent.items()}
            _log(folder, done, figures | (_validate(task) if validation_due else {}))
            recent.clear()
            saved = now
        progress(done / steps, "Training")
        if out_of_time:
            return done == steps
    return True


def _update(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    optimiser.zero_grad()
    torch.autograd.backward(loss)
    parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
    nn.utils.clip_grad_norm_(parameters, GRADIENT_NORM_LIMIT, error_if_nonfinite=True)
    optimiser.step()


def _validate(task: Task) -> dict[str, float]:
    torch.manual_seed(0)
    with torch.no_grad():
        return task.eval().validate()


def _log(folder: Path, step: int, figures: dict[str, float]) -> None:
    with (folder / "log.jsonl").open("a", encoding="utf-8") as log:
        print(json.dumps({"step": step} | {key: round(value, 5) for key, value in figures.items()}), file=log)


def _save(task: Task, path: Path, step: int, steps: int) -> None:
    tensors = {f"task/{key}": value for key, value in task.state_dict().items()}
    for name, optimiser in task.optimisers.items():
        for index, state in optimiser.state_dict()["state"].items():
            tensors |= {f"{name}/{index}/{key}": value for key, value in state.items()}
    unfinished = path.with_suffix(".partial")
    metadata = {"format_version": CHECKPOINT_FORMAT, "step": str(step), "steps": str(steps)}
    save_file({key: value.contiguous() for key, value in tensors.items()}, unfinished, metadata)
    unfinished.replace(path)


def _restore(task: Task, path: Path, steps: int) -> int:
    with safe_open(path, "pt") as file:
        metadata = file.metadata()
    if metadata["format_version"] != CHECKPOINT_FORMAT:
        raise InputError(f"{path} is from a newer release. Update Anatomotion to resume it.")
    if int(metadata["steps"]) != steps:
        raise InputError(f"{path} belongs to a run of {metadata['steps']} steps. Ask for those, or use a new folder.")
    owners: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for entry, value in load_file(path).items():
        owner, key = entry.split("/", 1)
        owners[owner][key] = value
    task.load_state_dict(owners["task"])
    for name, optimiser in task.optimisers.items():
        state: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for entry, value in owners[name].items():
            index, key = entry.split("/")
            state[int(index)][key] = value
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    return int(metadata["step"])
