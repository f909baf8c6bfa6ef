"""Sizes that cannot fit are refused by name, under a cap on memory and time."""

import multiprocessing
import resource
import sys

import psutil
import pytest
import torch
from helpers import train, write_log

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import native
from torch_geometric_gcl.ops.backends import cpp
from torch_geometric_gcl.ops.backends.reference import Noise

pytestmark = pytest.mark.skipif(sys.platform != 'linux', reason='it needs RLIMIT_AS')


def assert_refused(work, match, kind=ValueError):
    def capped():
        most = psutil.Process().memory_info().vms + 2**31
        resource.setrlimit(resource.RLIMIT_AS, (most, most))
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
        with pytest.raises(kind, match=match):
            work()

    child = multiprocessing.get_context('fork').Process(target=capped)
    child.start()
    child.join()
    assert child.exitcode == 0


@pytest.mark.parametrize('size', [10**9, 10**30])
@pytest.mark.parametrize(
    'name', ['embedding_dim', 'num_layers', 'num_negatives', 'cutoffs']
)
def test_a_setting(name, size):
    write_log('log.csv')
    setting = {name: [size] if name == 'cutoffs' else size}
    assert_refused(lambda: train(**setting), f"'{name}' (is too large|must be at most)")


def test_an_allocation_that_no_bound_has_foreseen():
    write_log('log.csv')
    work = lambda: train('TwoTower', hidden_dims=[10**6, 10**6])  # noqa: E731
    assert_refused(work, 'Lower one of .*hidden_dims', MemoryError)


@pytest.mark.parametrize('size', [10**12, 10**30])
def test_the_ops(size):
    x, adj = torch.randn(3, 4), ops.CSR(torch.tensor([[0], [1]]), size=(3, 3))
    assert_refused(lambda: ops.top_k(x, x, size), "'k' is too large")
    assert_refused(
        lambda: ops.propagate([adj], x, noise=0.1, other_columns=(size, 0)),
        "'other_columns' must be at most",
    )


@pytest.mark.skipif(not native.instruction_sets(), reason='no C++ core')
@pytest.mark.parametrize('columns', [2**40, 2**62])
def test_a_kernel_without_memory_raises(columns):
    x, adj = torch.randn(3, 4), ops.CSR(torch.tensor([[0], [1]]), size=(3, 3))
    noise = Noise(0.1, torch.tensor(0), 0, columns, 0)
    assert_refused(lambda: cpp.perturb(x, noise), 'perturb', MemoryError)
    assert_refused(
        lambda: cpp.product(adj._rows, x, noise=noise), 'product', MemoryError
    )
