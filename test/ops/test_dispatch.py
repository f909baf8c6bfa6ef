import warnings

import pytest
import torch
from helpers import assert_near, random_index

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import native
from torch_geometric_gcl.ops import dispatch


def every_op(adj, x, weight):
    rows = torch.arange(0, x.size(0), 2, device=x.device)
    layers = ops.propagate([adj] * 2, x, rows=rows, noise=[0.0, 0.1], seed=7)
    attention = ops.softmax(adj, ops.edge_dot(adj, x, x) * weight)
    h = ops.spmm(adj.with_weight(attention), ops.perturb(x, 0.1, seed=3))
    h = h + ops.scatter(adj, weight, 'mean').unsqueeze(1)
    loss = ops.info_nce(*layers[2]) + ops.info_nce(h, x, reduction='none').mean()
    return loss, ops.top_k(h, x, 3, exclude=adj)[1]


def run(function=every_op, size=30):
    torch.manual_seed(0)
    adj = ops.CSR(random_index(size, size, 20 * size), size=(size, size))
    inputs = (
        torch.randn(size, 24).requires_grad_(),
        torch.rand(20 * size).requires_grad_(),
    )
    loss, best = function(adj, *inputs)
    return loss.detach(), best, *torch.autograd.grad(loss, inputs)


def test_the_core_is_built():
    assert ops.get_backend('cpu') == 'cpp'
    assert ops.get_backend('meta') == 'reference'


def test_threads_do_not_change_a_bit():
    expected = run(size=700)
    torch.set_num_threads(3)
    for actual, wanted in zip(run(size=700), expected, strict=True):
        assert actual.equal(wanted)


def test_ops_compile_without_a_graph_break():
    compiled = torch.compile(every_op, backend='aot_eager', fullgraph=True)
    for actual, expected in zip(run(compiled), run(), strict=True):
        assert_near(actual, expected)


def test_ops_run_in_forked_workers():
    torch.set_num_threads(2)  # The parent has used its thread pool.
    expected = run(size=700)[0]

    def work(_):
        with torch.no_grad():
            torch.manual_seed(0)
            adj = ops.CSR(random_index(700, 700, 14000), size=(700, 700))
            return every_op(adj, torch.randn(700, 24), torch.rand(14000))[0]

    loader = torch.utils.data.DataLoader(
        range(2),
        num_workers=2,
        collate_fn=work,
        multiprocessing_context='fork',
        timeout=60,
    )
    assert_near(torch.stack(list(loader)), expected.repeat(2))


def test_a_back_end_can_be_forced(monkeypatch):
    monkeypatch.setenv('TORCH_GCL_BACKEND', 'reference')
    with ops.use_backend('cpp'):
        assert ops.get_backend() == 'cpp'
        with pytest.raises(ValueError, match="cannot run on the device 'cuda'"):
            ops.get_backend('cuda')
    assert ops.get_backend() == 'reference'
    monkeypatch.setenv('TORCH_GCL_BACKEND', 'fast')
    with pytest.raises(ValueError, match='TORCH_GCL_BACKEND'):
        ops.get_backend()


@pytest.mark.parametrize(('kind', 'hint'), [('cpu', 'compiler'), ('cuda', 'Triton')])
def test_a_missing_back_end_warns_once(monkeypatch, request, kind, hint):
    monkeypatch.setattr(native, 'instruction_sets', tuple)
    monkeypatch.setattr(dispatch.importlib.util, 'find_spec', lambda name: None)
    dispatch._automatic.cache_clear()
    request.addfinalizer(dispatch._automatic.cache_clear)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter('always')
        assert [ops.get_backend(kind) for _ in range(2)] == ['reference'] * 2
    assert len(caught) == 1 and hint in str(caught[0].message)
