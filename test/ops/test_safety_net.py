"""Planted faults in the Triton back end, which the interpreter runs here."""

import warnings
from importlib import import_module
from types import SimpleNamespace

import pytest
import torch
from helpers import assert_near, train, write_log
from torch.utils._pytree import tree_map_only

from torch_geometric_gcl import ops
from torch_geometric_gcl.ops import checks, dispatch
from torch_geometric_gcl.ops.backends import cpp, guarded

KERNELS = {  # And an op that needs each.
    'product': 'propagate with noise',
    'scaled_product': 'relational_spmm',
    'edge_dot': 'edge_dot',
    'softmax': 'softmax',
    'perturb': 'perturb',
    'info_nce': 'info_nce',
    'group_logsumexp': 'group_logsumexp',
    'top_k': 'top_k',
    'nth_absent': 'sample_negatives',
}
CPU = torch.device('cpu')


@pytest.fixture
def backend(monkeypatch):
    """The CPU chooses Triton by itself, and has seen none of its kernels."""
    pytest.importorskip('triton')
    monkeypatch.setitem(dispatch.NATIVE, 'cpu', 'triton')
    monkeypatch.setattr(guarded, '_trusted', set())
    monkeypatch.setattr(guarded, '_failed', set())
    dispatch._automatic.cache_clear()
    yield import_module('torch_geometric_gcl.ops.backends.triton')
    dispatch._automatic.cache_clear()


@pytest.fixture
def quick(backend, monkeypatch):
    for name in KERNELS:
        monkeypatch.setattr(backend, name, getattr(cpp, name))
    return backend


def results(kernel, dtype=torch.float32):
    return checks._results(KERNELS[kernel], CPU, 8, torch.float32, dtype)


def last_row_lost(kernel):
    def lose(x):
        return torch.cat([x[:-1], x[-1:] * 0 - 1])

    return lambda *args, **kw: tree_map_only(torch.Tensor, lose, kernel(*args, **kw))


def no_number(kernel):
    return lambda *a, **kw: tree_map_only(
        torch.Tensor, lambda x: x / 0 * 0, kernel(*a, **kw)
    )


def no_compiler(kernel):
    def fail(*args, **options):
        raise RuntimeError('Failed to find C compiler')

    return fail


@pytest.mark.parametrize('kernel', KERNELS)
@pytest.mark.parametrize(
    ('fault', 'cause'),
    [
        (last_row_lost, 'off by'),
        (no_number, 'off by'),
        (no_compiler, "Python's headers"),
    ],
)
def test_a_faulty_kernel_gives_way(quick, monkeypatch, kernel, fault, cause):
    with ops.use_backend('reference'):
        wanted = results(kernel, torch.float64)
    monkeypatch.setattr(quick, kernel, fault(getattr(cpp, kernel)))
    with pytest.warns(UserWarning, match=f"'{kernel}' fails on cpu.*{cause}") as caught:
        for _ in range(2):
            for ours, theirs in zip(results(kernel), wanted, strict=True):
                assert_near(ours, theirs)
    assert len(caught) == 1

    monkeypatch.setenv('TORCH_GCL_BACKEND', 'triton')
    with pytest.raises(RuntimeError, match=f"'{kernel}' fails on cpu.*{cause}"):
        results(kernel)


def test_a_fault_at_one_width_or_size_is_caught(quick, monkeypatch):
    def perturb(x, noise, rows=None):
        if len(x) > 100:
            raise RuntimeError('out of resource: shared memory')
        return cpp.perturb(x, noise, rows) * (x.size(1) != 9)

    monkeypatch.setattr(quick, 'perturb', perturb)
    for shape, cause in (((3, 9), 'off by'), ((101, 8), 'shared memory')):
        guarded._failed.clear()
        with warnings.catch_warnings(action='error'):
            ops.perturb(torch.ones(3, 8), 0.1)
        with pytest.warns(UserWarning, match=cause):
            assert (ops.perturb(torch.ones(shape), 0.1) > 1).all()


def test_a_fault_at_one_length_or_under_tf32_is_caught(quick, monkeypatch):
    def top_k(query, key, k, *args):
        is_faulty = k == 3 or matmul.fp32_precision == 'tf32'
        return cpp.top_k(-query if is_faulty else query, key, k, *args)

    matmul, x = SimpleNamespace(), torch.eye(8)
    monkeypatch.setattr(torch.backends.cuda, 'matmul', matmul)
    monkeypatch.setattr(quick, 'top_k', top_k)
    for k, precision in ((3, 'ieee'), (2, 'tf32')):
        guarded._failed.clear()
        matmul.fp32_precision = 'ieee'
        with warnings.catch_warnings(action='error'):
            ops.top_k(x, x, 2)
        matmul.fp32_precision = precision
        with pytest.warns(UserWarning, match='off by'):
            assert ops.top_k(x, x, k)[1][:, 0].tolist() == [*range(8)]


def test_nothing_falls_back_on_a_poisoned_device(quick, monkeypatch):
    def illegal(*args, **options):
        raise RuntimeError('CUDA error: an illegal memory access was encountered')

    monkeypatch.setattr(quick, 'perturb', illegal)
    monkeypatch.setattr(guarded.devices, 'wait_for', illegal)
    with pytest.raises(RuntimeError, match='unusable.*illegal.*Start again'):
        ops.perturb(torch.ones(3, 8), 0.1)


@pytest.mark.slow
def test_the_real_kernels_pass(backend, kernel_device):
    found = checks.check_ops(torch.device(kernel_device), [torch.float32], width=8)
    assert [x for _, check in found if not (x := check()).passes] == []
    assert {kind[0] for kind in guarded._trusted} == KERNELS.keys()


def test_a_training_without_any_kernel_gives_the_same_result(quick, monkeypatch):
    write_log('log.csv')
    wanted = train().model.embedding
    for name in KERNELS:
        monkeypatch.setattr(quick, name, no_compiler(None))
    with pytest.warns(UserWarning, match='C compiler'):
        assert_near(train().model.embedding, wanted, 1e-2)


def test_the_table_for_a_bug_report(cli, monkeypatch, capsys):
    assert cli('info --check').count('| ok |') == 37
    monkeypatch.setattr(cpp, 'softmax', last_row_lost(cpp.softmax))
    monkeypatch.setattr(cpp, 'top_k', no_compiler(None))
    cli('info --check', status=1)
    failed = {
        x.name.split(',')[0]: x.verdict
        for _, check in checks.check_ops(CPU)
        if not (x := check()).passes
    }
    assert failed.pop('softmax') == 'wrong' and 'C compiler' in failed.pop('top_k')
    assert not failed


@pytest.mark.parametrize(
    ('capability', 'hip', 'wanted'),
    [((7, 5), None, 'reference'), ((8, 0), None, 'triton'), ((7, 5), '6.4', 'triton')],
)
def test_the_card_chooses_the_back_end(backend, monkeypatch, capability, hip, wanted):
    monkeypatch.setattr(torch.version, 'hip', hip)
    monkeypatch.setattr(torch.cuda, 'is_available', lambda: True)
    monkeypatch.setattr(torch.cuda, 'get_device_capability', lambda _: capability)
    monkeypatch.setattr(torch.cuda, 'get_device_name', lambda _: 'Tesla T4')
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter('always')
        assert [ops.get_backend('cuda:0') for _ in range(2)] == [wanted] * 2
    assert ['T4 has 7.5' in str(x.message) for x in caught] == [True] * (
        wanted != 'triton'
    )
