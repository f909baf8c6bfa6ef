import copy
import inspect
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_gcl._utils.config import Settings
from torch_geometric_gcl.data import Split
from torch_geometric_gcl.data.relations import pair_graph
from torch_geometric_gcl.datasets.planted import plant
from torch_geometric_gcl.models import Model
from torch_geometric_gcl.runs import Run, train
from torch_geometric_gcl.runs.answers import FitAnswers
from torch_geometric_gcl.runs.fingerprint import fingerprint
from torch_geometric_gcl.settings.parts import OwnPart
from torch_geometric_gcl.testing.warm_start import check_warm_start

Fit = Callable[..., Run]
RELATION = ('reader', 'borrows', 'book')


def check_model(
    model: type[Model],
    data: Any = None,
    *,
    device: torch.device | str = 'cpu',
    **settings: Any,
) -> None:
    r"""Trains a model on small generated graphs, and raises an
    :obj:`AssertionError` unless it keeps the promises of the zoo:

    - it takes the graph, and then only keywords with defaults;
    - it accepts any type names, isolated nodes and a graph of three users, and
      leaves its input intact;
    - if it learns, it finds two communities, and trains each of its parameters;
    - it recommends unseen items, each once, best first, and the same ones after
      saving, loading and copying;
    - in a warm start on a shuffled and grown log, all its state follows the ids;
    - on the CPU, a resumed run ends with the very state of an unbroken one, so
      all that training changes is in its :meth:`state_dict`.

    Args:
        model (type): A subclass of :class:`~torch_geometric_gcl.models.Model`.
        data (Any, optional): Small data of your own, as for
            :func:`~torch_geometric_gcl.train`, for a model that needs further
            relations. What needs the generated graphs is then left out: the type names,
            the tiny graph and the communities.
        device (torch.device or str, optional): Where to train.
            (default: :obj:`"cpu"`)
        **settings (optional): Settings, as for
            :func:`~torch_geometric_gcl.train`, on top of the preset :obj:`"paper"`.
    """
    settings = {'preset': 'paper', 'refit': False, **settings}
    for parameter in list(inspect.signature(model).parameters.values())[1:]:
        _require(
            parameter.default is not parameter.empty
            or parameter.kind is parameter.VAR_KEYWORD,
            f"'{parameter.name}' must be a keyword with a default",
        )
    with TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter('ignore', UserWarning)  # Of how small the graphs are.

        def fit(name: str, graph: Any = None, **options: Any) -> Run:
            graph = data if graph is None else graph
            graph = _graph(_communities(), model.task.name) if graph is None else graph
            is_graph = isinstance(graph, HeteroData | Split)
            before = is_graph and fingerprint(graph)
            out, options = Path(folder, name), settings | options
            run = train(model, graph, out=out, device=device, progress=False, **options)
            is_intact = before == (is_graph and fingerprint(graph))
            _require(is_intact, 'The model must leave its input intact')
            return run

        whole: Settings = {} if isinstance(data, Split) else {'valid_ratio': 0}
        untested: Settings = whole and whole | {'test_ratio': 0}
        run = _check_training(partial(fit, **untested))
        if data is None:
            _check_communities(run)
            _check_tiny_graph(fit, model.task.name)
        if model.task.takes_warm_start:
            check_warm_start(fit('old', epochs=2, **whole))
        if torch.device(device).type == 'cpu':
            _check_resume(partial(fit, **whole))


def _require(condition: Any, message: str) -> None:
    if not condition:
        raise AssertionError(message)


def _graph(has_edge: Tensor, task: str) -> HeteroData:
    data = pair_graph(RELATION, has_edge.nonzero().T, (len(has_edge), has_edge.size(1)))
    taste = np.arange(has_edge.size(1)) % 2
    return plant(data, RELATION, taste, task, np.random.RandomState(0))


def _communities() -> Tensor:
    """Even users take even items, and odd ones odd. The last of each has none."""
    draw = torch.rand(61, 91, generator=torch.Generator().manual_seed(0))
    has_edge = (draw < 0.4) & (torch.arange(61)[:, None] % 2 == torch.arange(91) % 2)
    has_edge[-1], has_edge[:, -1] = False, False
    return has_edge


def _check_training(fit: Fit) -> Run:
    first, run = fit('first', epochs=1), fit('learn', epochs=20)
    for name, weight in run.model.named_parameters():
        moved = not weight.equal(first.model.get_parameter(name))
        _require(moved or not weight.requires_grad, f"'{name}' is never trained")

    lines = run.recommend(run.users[:-1], k=5)
    listed = [(line.user, line.item) for line in lines]
    _require(len({*listed}) == len(listed), 'A user must get the items once each')
    parts = {k: v for k, v in run.settings.items() if isinstance(v, OwnPart)}
    twin = FitAnswers(replace(run.fit, model=copy.deepcopy(run.model)))
    loaded = Run.load(
        run.path, device=run.model.device, model=type(run.model), parts=parts
    )
    for other in (twin, loaded):
        again = other.recommend(run.users[:-1], k=5)
        _require(
            [line.item for line in again] == [line.item for line in lines],
            'A copied or loaded model must give the same recommendations',
        )
    return run


def _check_communities(run: Run) -> None:
    lines = run.recommend(run.users[:-1], k=5)
    right = sum(int(line.user) % 2 == int(line.item) % 2 for line in lines) / len(lines)
    _require(
        right > 0.8 or not run.model.is_trainable(),
        f"Only {right:.0%} of the recommendations are from the user's own community",
    )


def _check_tiny_graph(fit: Fit, task: str) -> None:
    has_edge = torch.tensor([[1, 1, 0, 1, 0], [0, 1, 1, 0, 0], [1, 0, 0, 0, 1]])
    options = {'epochs': 2, 'valid_ratio': 0, 'test_ratio': 0, 'batch_size': 3}
    run = fit('tiny', _graph(has_edge, task), **options)  # The last batch has one row.
    source, target = run.task.split.train[RELATION].edge_index
    for user in run.users:
        lines = run.recommend(user, k=4)
        unseen = sorted(set(range(5)) - set(target[source == int(user)].tolist()))
        scores = [line.score for line in lines]
        _require(
            sorted(int(line.item) for line in lines) == unseen
            and scores == sorted(scores, reverse=True),
            f'User {user} must get the items {unseen}, best first (got {lines})',
        )


def _check_resume(fit: Fit) -> None:
    unbroken = fit('unbroken', epochs=4)
    fit('resumed', epochs=2)
    resumed = fit('resumed', epochs=4, resume=True).model.state_dict()
    for name, value in unbroken.model.state_dict().items():
        _require(
            value.equal(resumed[name]),
            f"'{name}' differs after a resume: is all state in the state_dict?",
        )
