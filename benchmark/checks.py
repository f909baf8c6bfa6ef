"""Whether each op and model gives, on a device, what the reference gives."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import cycle, islice

import numpy as np
import torch
from torch import Tensor

from benchmark.field import Field
from torch_geometric_gcl import models, ops
from torch_geometric_gcl.data.interactions import EDGE_TYPE, PICKS
from torch_geometric_gcl.data.relations import pair_graph
from torch_geometric_gcl.datasets.planted import plant
from torch_geometric_gcl.nn import bipartite_adjacency
from torch_geometric_gcl.tasks import Task
from torch_geometric_gcl.training.replay import WARM_UP, Replay
from torch_geometric_gcl.training.step import make_optimizer, train_step

TOLERANCE = {torch.float32: 1e-4, torch.float16: 1e-2, torch.bfloat16: 5e-2}

Check = tuple[str, float, float]  # A name, its error and its tolerance.


def _error(actual: list[Tensor], expected: list[Tensor]) -> float:
    """The largest difference, relative to the largest expected value."""
    errors = [
        (ours.double() - theirs).abs().max() / theirs.abs().max().clamp(min=1e-30)
        for ours, theirs in zip(actual, expected, strict=True)
    ]
    return float(torch.stack(errors).detach().max())


def _with_gradients(function: Callable, inputs: list[Tensor], dtype) -> list[Tensor]:
    inputs = [x.to(dtype, copy=True).requires_grad_() for x in inputs]
    out = function(*inputs)
    if not out.requires_grad:
        return [out]
    grad = torch.arange(out.numel(), device=out.device).view(out.shape).cos()
    return [out, *torch.autograd.grad(out, inputs, grad.to(out.dtype))]


def check_ops(field: Field) -> Iterator[Check]:
    """Values and gradients against float64, which always takes the reference."""
    seen = ops.CSR(field.pairs, size=field.size)
    adj, rows = bipartite_adjacency(field.pairs, field.size), field.pairs[0, ::50]
    user, item = (100 * field.random(count).detach() for count in field.size)
    table, edge = torch.cat([user, item]), torch.randn_like(seen.weight)
    types = ops.CSR(
        torch.stack([field.pairs[1] % 7, field.pairs[0]]), size=(7, len(user))
    )
    cases = {
        'spmm': (lambda w, x: ops.spmm(seen.with_weight(w), x), edge, item),
        'relational_spmm': (
            lambda w, *xs: ops.relational_spmm(seen.with_weight(w), types, *xs),
            edge,
            item,
            user[:7],
        ),
        'edge_dot': (partial(ops.edge_dot, seen), user, item),
        'scatter': (partial(ops.scatter, seen, reduce='mean'), edge),
        'softmax': (partial(ops.softmax, seen), edge),
        'perturb': (partial(ops.perturb, noise=2.0, seed=1), user),
        'propagate': (lambda x: ops.propagate([adj] * 3, x, rows=rows)[3], table),
        # A sum near zero could take either sign, and so either noise.
        'propagate with noise': (
            lambda x: ops.propagate([adj] * 2, x, noise=[1.0, 2.0], seed=1)[2],
            table.abs(),
        ),
        'info_nce': (partial(ops.info_nce, reduction='sum'), user, item),
        'top_k': (lambda q, k: ops.top_k(q, k, 5, exclude=seen)[0], user, item),
    }
    for name, (function, *inputs) in cases.items():
        for dtype, tolerance in TOLERANCE.items():
            rounded = [x.to(dtype) for x in inputs]
            results = (_with_gradients(function, rounded, t) for t in (dtype, float))
            yield f'{name}, {str(dtype)[6:]}', _error(*results), tolerance

    def negatives() -> list[Tensor]:
        torch.manual_seed(0)
        return [ops.sample_negatives(seen, rows)]

    yield 'sample_negatives', _error(negatives(), _on_reference(negatives)), 0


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
    score = task.recommend(model.eval(), field.pairs[0, ::500].cpu(), 5)[0]
    return [*losses, score.mean().to(field.device)]


def check_models(field: Field) -> Iterator[Check]:
    """Each model against itself on the reference back end, from one seed."""
    for name, cls in models.ZOO.items():
        replays = field.device.type == 'cuda' and cls.fixed_shapes
        modes = ['eager', 'replayed'] if replays else ['eager']
        expected = _on_reference(partial(_train, field, cls))
        for mode in modes:
            yield f'{name}, {mode}', _error(_train(field, cls, mode), expected), 1e-2
