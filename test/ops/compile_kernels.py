"""Compiles every Triton kernel for a GPU that need not be there.

Run as `python compile_kernels.py 80`, without TRITON_INTERPRET. The back end's
own functions choose the arguments; each launch is compiled instead of run.
"""

import sys

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.jit import mangle_type

from torch_geometric_gcl import ops
from torch_geometric_gcl.ops.backends import triton as backend
from torch_geometric_gcl.ops.backends.reference import Contrast, Factor, Noise

# Bytes that a block gets on the smallest GPU of each generation.
SHARED_MEMORY = {'80': 99 * 1024, '90': 227 * 1024}[sys.argv[1]]
TARGET = GPUTarget('cuda', int(sys.argv[1]), 32)


def compile_instead(kernel, grid, *args, **options):
    signature, constants, hints = {}, {}, {}
    for at, (parameter, value) in enumerate(zip(kernel.params, args, strict=True)):
        is_one = type(value) is int and value == 1 and not parameter.do_not_specialize
        if parameter.is_constexpr or value is None or is_one:  # As Triton's JIT does.
            signature[parameter.name], constants[parameter.name] = 'constexpr', value
            continue
        signature[parameter.name] = mangle_type(value)
        if torch.is_tensor(value) or (isinstance(value, int) and value % 16 == 0):
            hints[at,] = [['tt.divisibility', 16]]
    source = ASTSource(kernel, signature, constants, hints)
    compiled = triton.compile(source, TARGET, {**options, 'enable_fp_fusion': True})
    assert compiled.asm['cubin']
    assert compiled.metadata.shared <= SHARED_MEMORY, compiled.metadata.shared
    print(f'{kernel.fn.__module__}.{kernel.fn.__name__}')


def launch_all(dtype, count, width, options):
    rows, x = torch.arange(count), torch.ones(count, width, dtype=dtype)
    adj = ops.CSR(rows.repeat(2, 1), size=(count, count))._rows
    ones, noise = torch.ones(count), Noise(0.1, torch.tensor(1), 1, 1, 32)
    backend.edge_dot(adj, x, x)
    backend.softmax(adj, x)
    backend.nth_absent(adj, rows, rows)
    if options:
        backend.scaled_product(adj, x, Factor(x, adj.col))
        backend.edge_dot(adj, x, x, Factor(x, adj.col))
        backend.product(adj, x, rows, rows.int(), x, rows.int(), noise)
        backend.perturb(x, noise, rows)
        spec = Contrast(rows, ones, ones > 0, ones, rows, 0.2, False, True)
        backend.top_k(x, x, 20, (adj.col, rows, rows), ones > 0)
    else:
        backend.product(adj, x)
        backend.perturb(x, noise)
        spec = Contrast(rows, ones, None, None, None, 0.2, True, False)
        backend.top_k(x, x, 1, None, None)
    backend.info_nce(x, x, spec, with_grad=True)


backend.runtime.launch = compile_instead
launch_all(torch.float32, 300, 64, options=True)
launch_all(torch.bfloat16, 300, 300, options=False)
launch_all(torch.float16, 1, 1, options=False)
