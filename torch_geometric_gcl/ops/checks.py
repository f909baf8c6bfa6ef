"""Whether each op gives, on a device, what float64 gives on the CPU."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from torch_geometric_gcl import ops
from torch_geometric_gcl.ops.backends import guarded

SIZE = 150, 700


class Check(NamedTuple):
    name: str
    error: float
    allowed: float
    fault: str = ''  # Why there is no result.

    @property
    def passes(self) -> bool:
        return self.error <= self.allowed

    @property
    def verdict(self) -> str:
        return self.fault or ('ok' if self.passes else 'wrong')


def attempt(name: str, errors: Callable[[], Sequence[float]], allowed: float) -> Check:
    try:
        return Check(name, float(torch.tensor(errors()).max()), allowed)
    except Exception as error:  # The report goes on.
        return Check(name, torch.nan, allowed, guarded.cause_of(error))


def check_ops(
    device: torch.device,
    dtypes: Sequence[torch.dtype] = tuple(guarded.TOLERANCE),
    width: int = 64,
) -> Iterator[tuple[str, Callable[[], Check]]]:
    """Yields the name of each check, and a function that makes it, of values and
    gradients. No kernel may hide behind the reference."""
    backend, cpu = ops.get_backend(device), torch.device('cpu')

    def errors(name: str, dtype: torch.dtype) -> list[float]:
        with ops.use_backend(backend):
            found = _results(name, device, width, dtype, dtype)
        with ops.use_backend('reference'):
            where = device if name == 'sample_negatives' else cpu  # Which draws.
            wanted = _results(name, where, width, dtype, torch.float64)
        return [*map(guarded.error_of, found, wanted)]

    for name in _cases(cpu, width):
        is_exact = name == 'sample_negatives'
        for dtype in [torch.int64] if is_exact else dtypes:
            label = f'{name}, {str(dtype).removeprefix("torch.")}'
            allowed = 0 if is_exact else guarded.tolerance(dtype)
            yield label, partial(attempt, label, partial(errors, name, dtype), allowed)


def _results(
    name: str,
    device: torch.device,
    width: int,
    rounded: torch.dtype,
    dtype: torch.dtype,
) -> list[Tensor]:
    function, *inputs = _cases(device, width)[name]
    inputs = [x.to(rounded).to(device, dtype).requires_grad_() for x in inputs]
    out = function(*inputs)
    if not out.requires_grad:
        return [out]
    grad = torch.arange(out.numel()).view(out.shape).cos().to(out)
    return [out, *torch.autograd.grad(out, inputs, grad)]


def _cases(device: torch.device, width: int) -> dict[str, tuple]:
    """Returns each op, and its inputs on the CPU. The degrees run from none to
    hundreds."""
    draw = partial(torch.rand, generator=torch.Generator().manual_seed(0))
    odds = 0.8 / torch.arange(1, SIZE[0] + 1).square().clamp(max=300)
    pairs = (draw(SIZE) < odds[:, None]).nonzero().T.to(device)
    user, item = (2 * draw(count, width) - 1 for count in SIZE)
    table, edge = torch.cat([user, item]), 2 * draw(pairs.size(1)) - 1
    seen, rows = ops.CSR(pairs, size=SIZE), pairs[0, ::20]
    types = ops.CSR(torch.stack([pairs[1] % 7, pairs[0]]), size=(7, SIZE[0]))
    one_way = torch.stack([pairs[0], pairs[1] + SIZE[0]])
    index = torch.cat([one_way, one_way.flip(0)], dim=1)
    adj = ops.CSR(index, torch.full_like(index[0], 1) / 16, size=(len(table),) * 2)

    groups = [torch.arange(n, device=device).view(-1, 2).T - 1 for n in SIZE]

    def negatives() -> Tensor:
        generator = torch.Generator(device).manual_seed(0)
        return ops.sample_negatives(seen, rows, generator=generator)

    return {
        'spmm': (lambda w, x: ops.spmm(seen.with_weight(w), x), edge, item),
        'relational_spmm': (
            lambda w, *xs: ops.relational_spmm(seen.with_weight(w), types, *xs),
            *(edge, item, user[:7]),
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
        'group_logsumexp': (
            lambda q, k: ops.group_logsumexp(q, k, groups[0], groups[1], 2.0),
            *(user, item),
        ),
        'top_k': (lambda q, k: ops.top_k(q, k, 20, exclude=seen)[0], user, item),
        'top_k_of_product': (
            lambda w: ops.top_k_of_product(seen.with_weight(w), seen.t(), 20)[0],
            edge,
        ),
        'sample_negatives': (negatives,),
    }
