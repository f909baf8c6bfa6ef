import oracles
import pytest
import torch
from helpers import assert_matches, assert_near, dense, random_index, seeds, widths
from hypothesis import given
from hypothesis import strategies as st

from torch_geometric_gcl import ops

N = 14


@given(
    seeds,
    st.integers(0, 3),
    widths,
    st.sampled_from([None, 0, 9, 30]),
    st.sampled_from([0.0, 0.3, [0.2], [0.0, 0.1, 0.1]]),
)
def test_propagate(device, seed, depth, width, num_rows, noise):
    check_propagate(device, seed, depth, width, num_rows, noise)


@pytest.mark.parametrize('depth', [1, 3])
@pytest.mark.parametrize('noise', [0.3, [0.0, 0.1, 0.1]])
@pytest.mark.parametrize('learned', [False, True])
def test_propagate_a_noisy_batch(device, depth, noise, learned):
    check_propagate(device, 1, depth, 20, 9, noise, learned, count=400)


@pytest.mark.parametrize('learned', [False, True])
@pytest.mark.parametrize('own', [slice(0, 5), slice(5, 38), slice(38, 40)], ids=str)
def test_some_columns_get_the_noise_of_the_whole_table(device, own, learned):
    index, x = random_index(N, N, 50), torch.randn(N, 40)
    weight = torch.randn(50, requires_grad=learned)
    adj = ops.CSR(index.to(device), weight.to(device), size=(N, N))
    options = {'noise': [0.3, 0.2], 'other_columns': (own.start, 40 - own.stop)}
    layers = ops.propagate([adj] * 2, x[:, own].to(device), seed=3, **options)
    matrices = [dense(index, weight, (N, N))] * 2
    for view, length in enumerate(options['noise']):
        wanted = oracles.layers(matrices, x.double(), length, 3, view)
        assert_near(torch.stack(layers)[:, view], torch.stack(wanted)[..., own])


def check_propagate(
    device, seed, depth, width, num_rows, noise, learned=False, count=50
):
    torch.manual_seed(seed)
    indices = [random_index(N, N, count) for _ in range(depth)]  # Not symmetric.
    weight = torch.randn(count) * (N / count) ** 0.5
    rows = None if num_rows is None else torch.randint(N, (num_rows,))

    def ours(x, weight=weight):
        adjs = [ops.CSR(i.to(device), weight.to(device), size=(N, N)) for i in indices]
        at = None if rows is None else rows.to(device)
        return torch.stack(ops.propagate(adjs, x, rows=at, noise=noise, seed=seed))

    def oracle(x, weight=weight):
        matrices = [dense(index, weight, (N, N)) for index in indices]
        views = [
            torch.stack(oracles.layers(matrices, x, length, seed, view))
            for view, length in enumerate(noise if isinstance(noise, list) else [noise])
        ]
        out = torch.stack(views, dim=1) if isinstance(noise, list) else views[0]
        return out if rows is None else out[..., rows, :]

    inputs = [torch.randn(N, width)] + [weight] * learned
    assert_matches(ours, oracle, *inputs, device=device)


def test_a_layer_may_go_unused(device):
    index, x = random_index(N, N, 40), torch.randn(N, 5)
    adj, matrix = (
        ops.CSR(index.to(device), size=(N, N)),
        dense(index, torch.ones(40), (N, N)),
    )
    assert_matches(
        lambda x: ops.propagate([adj] * 3, x.T.contiguous().T)[1],
        matrix.matmul,
        x,
        device=device,
    )


@pytest.mark.parametrize('width', [1, 7, 300])
def test_every_back_end_draws_the_same_noise(device, width):
    x = torch.randn(40, width)
    x[3] = 0
    direction = oracles.noise_direction(2**32 - 5, 0, 40, width)
    assert_matches(
        lambda x: ops.perturb(x, 0.25, seed=2**32 - 5),
        lambda x: x + 0.25 * x.sign() * direction,
        x,
        device=device,
    )
    rows = torch.tensor([7, 2, 7])
    part = ops.perturb(x[rows].to(device), 0.25, rows=rows.to(device), seed=2**32 - 5)
    assert_near(part, (x + 0.25 * x.sign() * direction)[rows])


def test_noise_is_uniform_and_independent():
    def draw(**options):
        return ops.perturb(torch.ones(500, 400), 1.0, **options).double() - 1

    delta = draw(seed=1)
    assert_near(delta.norm(dim=1), torch.ones(500))
    uniform = delta / delta.amax(1, keepdim=True)
    assert (uniform.histc(10, 0, 1) / 20_000 - 1).abs().max() < 0.05
    for other in (delta.roll(1, 0), delta.roll(1, 1), draw(seed=2), draw()):
        assert torch.stack([delta, other]).flatten(1).corrcoef()[0, 1].abs() < 0.01
    assert not draw().equal(draw())


def test_bad_input_is_named():
    adj, x = ops.CSR(random_index(3, 3, 4), size=(3, 3)), torch.ones(3, 2)
    for row in (3, -1):
        with pytest.raises(IndexError, match="'rows'"):
            ops.propagate([adj], x, rows=torch.tensor([row]))
    with pytest.raises(ValueError, match="'adjs'"):
        ops.propagate([adj], torch.ones(4, 2))
    with pytest.raises(TypeError, match="'adjs'"):
        ops.propagate(adj, x)
    for noise in (-0.1, float('nan'), []):
        with pytest.raises(ValueError, match="'noise'"):
            ops.propagate([adj], x, noise=noise)
