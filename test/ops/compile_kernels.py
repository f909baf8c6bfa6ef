"""Compiles every Triton kernel for a card that need not be there, and checks that it
fits. Real trainings choose the arguments, and Triton's own JIT specialises on them.

Run as `python compile_kernels.py sm_80`, without TRITON_INTERPRET.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

sys.path.extend(map(str, Path(__file__).parents[1:3]))
import dry_kernels

import torch_geometric_gcl as gcl
from benchmark.compiled import build, pretend, usage
from torch_geometric_gcl import ops
from torch_geometric_gcl.recommenders import baselines

CARD = sys.argv[1]
# The most shared memory that one block may take, in KiB.
LIMIT = {'sm_80': 163, 'sm_86': 99, 'sm_90': 227, 'sm_120': 99, 'gfx942': 64}[CARD]
IS_AMD = CARD.startswith('gfx')
# The assembler may spill a few words by choice, to stay at 128 registers and fit a
# second block. A tile that is too large for the registers spills hundreds of bytes.
MAX_SPILL = 32
compiled = set()


def compile_instead(kernel, grid, *args, **options):
    built = build(kernel, grid, *args, **options)
    if built.hash not in compiled:
        compiled.add(built.hash)
        name = f'{kernel.fn.__module__}.{kernel.fn.__name__}'
        assert built.asm['hsaco' if IS_AMD else 'cubin']
        assert built.metadata.shared <= 1024 * LIMIT, (name, built.metadata.shared)
        if CARD == 'sm_90' or (name.endswith('_top_k') and CARD in ('sm_80', 'sm_86')):
            assert (spilled := usage(built)['spilled']) <= MAX_SPILL, (name, spilled)
        print(name)


pretend(CARD)
dry_kernels.install('cpu', compile_instead)
baselines.SHARE = 0  # The models that a run is compared with are not compiled.

with TemporaryDirectory() as folder, ops.use_backend('triton'):
    for name, width in (('XSimGCL', 128), ('MCCLK', 64), ('SoftmaxGCL', 256)):
        task = gcl.models.ZOO[name].task.name
        data = gcl.datasets.Demo(task, num_users=40, num_items=150)[0]
        options = {'embedding_dim': width, 'epochs': 1, 'spectral_start': 0.0}
        options |= {'split': 'random', 'refit': False}
        gcl.train(name, data, out=f'{folder}/{name}', progress=False, **options)

    # The largest tiles, and half precision with the options that those runs lack.
    x = torch.randn(300, 256, requires_grad=True)
    ops.top_k(x, x, 128)
    x, bias = x.bfloat16(), torch.zeros(300)
    ops.info_nce(x, x, key_bias=bias, normalize=False, exclude_positive=True)
    ops.perturb(x, 0.1)
    ops.group_logsumexp(x, x, *[torch.arange(300).view(2, -1)] * 2, reduction='sum')
