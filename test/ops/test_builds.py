"""The kernels under other compilers' eyes: for GPUs, and with sanitizers."""

import os
import re
import subprocess
import sys
import sysconfig

import pytest
import torch
from helpers import ROOT, assert_near

from torch_geometric_gcl import ops

OPS = ROOT / 'torch_geometric_gcl' / 'ops'


@pytest.mark.slow
@pytest.mark.parametrize('card', ['sm_80', 'sm_86', 'sm_90', 'sm_120', 'gfx942'])
def test_every_triton_kernel_compiles(card):
    pytest.importorskip('triton')
    script = ROOT / 'test' / 'ops' / 'compile_kernels.py'
    env = {**os.environ, 'TRITON_INTERPRET': '0'}
    out = subprocess.check_output([sys.executable, script, card], env=env)
    launched = {
        f'torch_geometric_gcl.ops.backends.triton.{file.stem}.{name}'
        for file in (OPS / 'backends' / 'triton').glob('*.py')
        for name in re.findall(r'runtime\.launch\(\s*(\w+)', file.read_text())
    }
    assert launched and set(out.decode().split()) == launched


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != 'linux', reason='preloads the sanitizer')
@pytest.mark.parametrize('lanes', [4, 16])
def test_the_core_under_address_sanitizer(tmp_path, lanes):
    """Each instruction has a portable form, so this also runs the AVX-512 tiling on a
    CPU that lacks it."""
    compiler, core = sysconfig.get_config_var('CXX').split()[0], tmp_path / 'core.so'
    flags = '-std=c++17 -O1 -w -Wno-psabi -shared -fPIC -fopenmp -fsanitize=address'
    sources = [f'-DGCL_LANES={lanes}', *(OPS / 'csrc').glob('*.cpp')]
    subprocess.run([compiler, *flags.split(), *sources, '-o', core], check=True)
    runtimes = [
        subprocess.check_output([compiler, f'-print-file-name={name}'], text=True)
        for name in ('libasan.so', 'libstdc++.so')
    ]
    env = {
        **os.environ,
        'LD_PRELOAD': ' '.join(path.strip() for path in runtimes),
        'ASAN_OPTIONS': 'detect_leaks=0',
        'TORCH_GCL_TEST_CORE': str(core),
    }
    command = [sys.executable, '-m', 'pytest', '-qxs', 'test/ops', '-k', 'portable']
    result = subprocess.run(command, env=env, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-4000:]


def test_offsets_past_32_bits(device):
    count, width = 2**25 + 1, 64
    if device == 'cuda':
        x = torch.empty(count, width, device=device)
    else:  # A file with holes: only the rows that are used take memory.
        x = torch.from_file('table', shared=True, size=count * width).view(-1, width)
        os.remove('table')
    x[0], x[-1] = 1, torch.arange(width)
    adj = ops.CSR(torch.tensor([[0, 0], [0, 1]], device=device), size=(1, 2))._rows
    adj = adj._replace(col=adj.col * (count - 1))
    backend = ops.dispatch.backend_for(x)
    assert_near(backend.product(adj, x)[0], torch.arange(width) + 1)
    assert backend.edge_dot(adj, x[:1].clone(), x).tolist() == [64, 2016]
