"""Whether each model gives, on a device, what the reference gives."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import cycle, islice, product

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from benchmark.field import Field
from torch_geometric_gcl import models, ops
from torch_geometric_gcl.data.interactions import EDGE_TYPE, PICKS
from torch_geometric_gcl.data.relations import pair_graph
from torch_geometric_gcl.datasets.planted import plant
from torch_geometric_gcl.ops.backends.guarded import error_of, tolerance
from torch_geometric_gcl.ops.checks import Check, attempt
from torch_geometric_gcl.serving.lists import Request
from torch_geometric_gcl.tasks import Task
from torch_geometric_gcl.training.replay import WARM_UP, Replay
from torch_geometric_gcl.training.step import make_optimizer, train_step

KINDS = (128, torch.bfloat16), (129, torch.float32), (256, torch.bfloat16)


def _on_reference(function: Callable) -> list[Tensor]:
    with ops.use_backend('reference'):
        return function()


@contextmanager
def _never_waiting(device: torch.device) -> Iterator[None]:
    if device.type == 'cuda':
        torch.cuda.set_sync_debug_mode('error')
    try:
        yield
    finally:
        if device.type == 'cuda':
            torch.cuda.set_sync_debug_mode('default')


def _task(field: Field, cls: type[Task]) -> Task:
    """The field's graph, with the side information that a task needs."""
    key = PICKS if cls.name == 'bundle' else EDGE_TYPE
    data, taste = (
        pair_graph(key, field.pairs.cpu(), field.size),
        np.arange(field.size[1]) % 8,
    )
    data = plant(data, key, taste, cls.name, np.random.RandomState(0))
    return cls(
        cls.make_split(data, valid_ratio=0, test_ratio=0), batch_size=field.batch_size
    )


def _train(field: Field, cls: type[models.Model], mode: str = '') -> list[Tensor]:
    """The losses of a few steps, and then some users' best scores."""
    torch.manual_seed(0)
    task = _task(field, cls.task)
    model, losses = cls(task.split.train).to(field.device), []
    if model.is_trainable():
        model.on_epoch_start(99)  # Past any warm-up of the model's own.
        step = partial(train_step, model, make_optimizer(model))
        step = Replay(step, field.device) if mode == 'replayed' else step
        *early, last = islice(cycle(task.batches(field.device)), WARM_UP + 2)
        losses = [sum(step(batch).values()) for batch in early]
        with _never_waiting(
            field.device if mode and cls.fixed_shapes else torch.device('cpu')
        ):
            losses.append(sum(step(last).values()))
    users = field.pairs[0, ::500].cpu().numpy()
    score = task.lists.of(model.eval()).rank(users, Request(5))[0]
    return [*losses, torch.tensor(score.mean(), device=field.device)]


def model_checks(field: Field) -> Iterator[tuple[str, Callable[[], Check]]]:
    """Each model against itself on the reference back end, from one seed."""

    def errors(cls: type[models.Model], mode: str) -> list[float]:
        wanted = _on_reference(partial(_train, field, cls))
        return [*map(error_of, _train(field, cls, mode), wanted)]

    for name, cls in models.ZOO.items():
        replays = field.device.type == 'cuda' and cls.fixed_shapes
        for mode in ['eager', 'replayed'] if replays else ['eager']:
            label = f'{name}, {mode}'
            yield label, partial(attempt, label, partial(errors, cls, mode), 1e-2)


def full_size_checks(field: Field) -> Iterator[tuple[str, Callable[[], Check]]]:
    """Each main op on the whole graph, at the widths that the models take. A race
    between a GPU's programs shows only where there are many, so each op must also give
    the same bits twice."""
    adj, count = ops.CSR(field.pairs, size=field.size), max(field.size[1] // 1024, 1)
    groups = [
        torch.randperm(n, device=field.device)[n % count :].view(count, -1)
        for n in field.size
    ]
    positive = field.pairs[1, : field.batch_size]
    cases = {
        'spmm': lambda user, item: ops.spmm(adj, item) * user,
        'group_logsumexp': lambda *x: ops.group_logsumexp(*x, *groups, 0.2),
        'info_nce': lambda user, item: ops.info_nce(
            item[positive].detach() + 0.1, item, positive=positive
        ),
        'top_k': lambda user, item: ops.top_k(user, item, 20, exclude=adj)[0],
    }

    def errors(op: Callable, width: int, dtype: torch.dtype) -> list[float]:
        sides = (torch.randn(n, width, device=field.device) for n in field.size)
        inputs = [F.normalize(x).to(dtype).requires_grad_() for x in sides]

        def results() -> list[Tensor]:
            if not (out := op(*inputs)).requires_grad:
                return [out]
            return [
                out,
                *torch.autograd.grad(out.sum(), inputs, materialize_grads=True),
            ]

        first, second = results(), results()
        if not all(map(torch.equal, first, second)):
            raise ArithmeticError('two calls give other results')
        return [*map(error_of, first, _on_reference(results))]

    for (name, op), (width, dtype) in product(cases.items(), KINDS):
        label = f'{name} at full size, {width}, {str(dtype).removeprefix("torch.")}'
        check = partial(errors, op, width, dtype)
        yield label, partial(attempt, label, check, tolerance(dtype))
