"""The file of a training's state. It is the same for any number of ranks."""

from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from torch_geometric_gcl._utils import disk
from torch_geometric_gcl.models import Model
from torch_geometric_gcl.training.history import History
from torch_geometric_gcl.training.parallel import State, Whole


def save(
    path: Path,
    way: Whole,
    optimizer: torch.optim.Optimizer,
    history: History,
    best: State,
) -> None:
    is_best = history.best_epoch == len(history.epochs)
    best, moments = way.whole(best), optimizer.state_dict()['state']
    weights = _weights(optimizer)
    content = {
        'model': best if is_best else way.whole(way.model.state_dict()),
        'best_model': best,
        'task': way.task.state_dict(),
        'optimizer': {n: way.whole(state, weights[n]) for n, state in moments.items()},
        'history': asdict(history),
    }
    if way.ranks.rank == 0:
        disk.save_tensors(content, path)


def restore(
    path: Path | None, way: Whole, optimizer: torch.optim.Optimizer
) -> tuple[History, State]:
    """Returns the history and the best weights; empty ones, if there is no file."""
    content: dict[str, Any] = defaultdict(dict)  # Only rank 0 has any.
    if way.ranks.rank == 0 and path is not None and path.exists():
        content = disk.load_tensors(path)
    if not way.ranks.from_first(bool(content)):
        return History(), {}
    way.model.load_state_dict(way.own(content['model']))
    way.task.load_state_dict(way.ranks.from_first(content['task']))
    weights, saved = _weights(optimizer), content['optimizer']
    moments = {}
    for n in way.ranks.from_first([*saved]):
        own = way.own(saved.get(n, {}), weights[n])
        moments[n] = {name: x.clone() for name, x in own.items()}  # Not parked.
    optimizer.load_state_dict({**optimizer.state_dict(), 'state': moments})
    history = History(**way.ranks.from_first(content['history']))
    return history, way.own(content['best_model'])


def _weights(optimizer: torch.optim.Optimizer) -> list[torch.Tensor]:
    return [weight for group in optimizer.param_groups for weight in group['params']]


def load_best(path: Path, model: Model) -> History:
    """Gives `model` the best weights of a checkpoint."""
    content = disk.load_tensors(path)
    model.load_state_dict(content['best_model'])
    return History(**content['history'])


def solve(path: Path | None, model: Model) -> None:
    """Loads what a model without a training loop has fitted, or fits and saves it."""
    if path is not None and path.exists():
        load_best(path, model)
        return
    model.solve()
    if path is not None and (state := model.state_dict()):
        content = {'model': state, 'best_model': state, 'history': asdict(History())}
        disk.save_tensors(content, path)
