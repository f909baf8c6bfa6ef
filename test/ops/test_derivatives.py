"""A derivative is right, or it raises."""

import pytest
import torch
from helpers import assert_near
from torch.autograd import forward_ad

from torch_geometric_gcl.ops.checks import _cases

CASES = [*_cases(torch.device('cpu'), 4)][:-3]  # The last three have no gradient.


def by_dual(f, x, tangent):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(f(forward_ad.make_dual(x, tangent))).tangent


def by_jvp(f, x, tangent):
    return torch.func.jvp(f, (x,), (tangent,))[1]


def under_vmap(f, x, tangent):
    return by_jvp(lambda x: torch.func.vmap(f)(x[None])[0], x, tangent)


def under_another_jvp(f, x, tangent):
    one = torch.ones((), dtype=x.dtype)
    return by_jvp(lambda x: by_jvp(lambda s: s * f(x), one, one), x, tangent)


def by_a_dual_cotangent(f, x, tangent):
    out = f(x := x.clone().requires_grad_())
    pulled = by_dual(lambda g: torch.autograd.grad(out, x, g)[0], out.detach(), out**0)
    return (pulled * tangent).sum()


def by_grad(f, x, tangent):
    return (torch.func.grad(lambda x: f(x).sum())(x) * tangent).sum()


@pytest.mark.parametrize('name', CASES)
@pytest.mark.parametrize(
    'way',
    [by_dual, by_jvp, under_vmap, under_another_jvp, by_a_dual_cotangent, by_grad],
)
def test_a_derivative_along_a_direction(name, way):
    op, *inputs = _cases(torch.device('cpu'), 4)[name]
    inputs = [x.double() for x in inputs]
    for at, x in enumerate(inputs):

        def f(x, at=at):
            return op(*inputs[:at], x, *inputs[at + 1 :]).sin()

        tangent = torch.randn_like(x)
        wanted = (f(x + 1e-7 * tangent) - f(x - 1e-7 * tangent)).sum() / 2e-7
        try:
            found = way(f, x, tangent)
        except (NotImplementedError, RuntimeError):
            continue
        assert_near(found.sum(), wanted, 1e-4)
