"""Each set of the scorers' kernels, against dense forms in float64."""

import numpy as np
import pytest
import torch
from helpers import seeds
from hypothesis import given
from hypothesis import strategies as st

from torch_geometric_gcl import ops
from torch_geometric_gcl.ops.backends import cpp, reference
from torch_geometric_gcl.ops.scoring import DeviceKernels
from torch_geometric_gcl.scoring.histories import Histories
from torch_geometric_gcl.scoring.kernels import Kernels, Order, as_numpy
from torch_geometric_gcl.scoring.native import host_kernels

sizes = st.integers(1, 70)
KERNELS = {
    'numpy': Kernels,
    'core': host_kernels,
    'torch': lambda: DeviceKernels(torch.device('cpu')),
    'cuda': lambda: DeviceKernels(torch.device('cuda')),
}


@pytest.fixture(params=KERNELS)
def kernels(request):
    if request.param == 'cuda' and not torch.cuda.is_available():
        pytest.skip('There is no GPU')
    return KERNELS[request.param]()


def rows_of(dense):
    row, item = dense.nonzero()
    weight = dense[row, item].astype(np.float32)
    return Histories.grouped(row, item.astype(np.int32), len(dense), weight)


def normal(rng, *shape):
    return rng.normal(size=shape).astype(np.float32)


def sparse(rng, *shape):
    return rng.integers(-2, 4, shape) * (rng.random(shape) < 0.3)


def assert_close(found, wanted):
    np.testing.assert_allclose(as_numpy(found), wanted, rtol=1e-4, atol=1e-4)


def assert_best(ranked, scores, k, barred, mask, order):
    for row, own in enumerate(scores.tolist()):
        is_free = mask & ~barred[row] & (scores[row] > -np.inf)
        free = [n for n in order.tolist() if is_free[n]]
        best = sorted(free, key=lambda n: -own[n])[:k]
        lacking = k - len(best)
        assert ranked[1][row].tolist() == best + [-1] * lacking
        assert ranked[0][row].tolist() == [own[n] for n in best] + [-np.inf] * lacking


@given(seeds, sizes, sizes)
def test_dense_products(kernels, seed, size, width):
    rng, array = np.random.default_rng(seed), kernels.array
    query, key = normal(rng, 5, width), normal(rng, size, width)
    wanted, items = query.astype(float) @ key.T, rng.integers(size, size=(5, 9))
    assert_close(kernels.matmul(array(key), array(query).T), wanted.T)
    found = kernels.dots(array(query), array(key), items)
    assert_close(found, np.take_along_axis(wanted, items, 1))


@given(seeds, sizes, sizes)
def test_sparse_products(kernels, seed, size, width):
    rng = np.random.default_rng(seed)
    left, right = sparse(rng, 6, size), sparse(rng, size, width)
    x, items = normal(rng, size, width), rng.integers(width, size=(6, 9))
    found = kernels.spmm(kernels.matrix(rows_of(left), size), kernels.array(x))
    assert_close(found, left @ x.astype(float))
    found = kernels.product_at(rows_of(left), rows_of(right), width, items)
    assert_close(found, np.take_along_axis(left @ right, items, 1))


@given(seeds, sizes, sizes)
def test_lists_keep_their_limits_and_break_ties_alike(kernels, seed, size, k):
    rng, array = np.random.default_rng(seed), kernels.array
    left, right = sparse(rng, 6, 8).astype('f4'), sparse(rng, 8, size).astype('f4')
    barred, mask = rng.random((6, size)) < 0.2, rng.random(size) < 0.8
    scores, order = left @ right, rng.permutation(size)
    limits, ties = (k, rows_of(barred), mask), Order.of(order)

    found = kernels.top_k(array(left), array(right.T.copy()), *limits)
    assert_best(found, scores, k, barred, mask, np.arange(size))
    found = kernels.product_top_k(rows_of(left), rows_of(right), *limits, ties)
    assert_best(found, scores, k, barred, mask, order)
    scores[rng.random(scores.shape) < 0.1] = np.nan
    scores[rng.random(scores.shape) < 0.1] = -np.inf
    found = kernels.best_of(array(scores), *limits, ties)
    assert_best(found, scores, k, barred, mask, order)


def network_scores(features, shares, shift, hidden, output):
    layer = torch.einsum('bfk,fh->bkh', features, hidden) + shift[:, None]
    return torch.einsum('bfk,bf->bk', features, shares) + layer.relu() @ output


def network_weights(count, size):
    return [torch.randn(x) for x in ((count, size), (count, 32), (size, 32), (32,))]


@given(seeds, sizes, st.integers(1, 20))
def test_the_network_of_a_blend(kernels, seed, width, size):
    torch.manual_seed(seed)
    inputs = [torch.randn(4, size, width), *network_weights(4, size)]
    wanted = network_scores(*(x.double() for x in inputs))
    assert_close(kernels.network(*map(kernels.array, inputs)), wanted.numpy())


@pytest.mark.parametrize('backend', [cpp, reference])
@given(seeds, sizes, st.integers(1, 20))
def test_the_loss_of_that_network_and_its_gradients(backend, seed, width, size):
    if backend is cpp and ops.get_backend(torch.device('cpu')) != 'cpp':
        pytest.skip('The C++ core is not built')
    torch.manual_seed(seed)
    torch.set_num_threads(1 + seed % 3)
    features, noise = torch.randn(7, size, width), torch.randn(size, width) / 5
    is_candidate = torch.rand(7, width) < 0.7
    is_candidate[:, 0] = True
    wanted = torch.rand(7, width) * is_candidate
    wanted /= wanted.sum(1, keepdim=True)
    users, weights = torch.randint(7, (5,)), [x / 3 for x in network_weights(5, size)]

    choices = reference.Choices(features, is_candidate, wanted, users, noise)
    found = backend.network_loss(choices, *weights)

    exact = [x.double().requires_grad_() for x in weights]
    scores = network_scores(features[users].double() + noise, *exact)
    total = scores.masked_fill(~is_candidate[users], -torch.inf).logsumexp(1)
    loss = (total - (wanted[users] * scores).sum(1)).mean()
    for ours, theirs in zip(
        found, [loss, *torch.autograd.grad(loss, exact)], strict=True
    ):
        assert_close(ours, theirs.detach().numpy())
