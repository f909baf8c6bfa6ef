"""Compiles the Triton kernels for an H100, which need not be there, and records what
each takes of it. That shows faults of design, but no speed."""

import re
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import torch
import triton
from triton.backends.compiler import GPUTarget

from benchmark.results import record
from torch_geometric_gcl import ops
from torch_geometric_gcl.ops.backends import triton as backend
from torch_geometric_gcl.ops.backends.reference import Contrast, Groups, Noise

CUOBJDUMP = Path(triton.__file__).parent / 'backends/nvidia/bin/cuobjdump'
ROWS = 1024


def pretend(card: str) -> None:
    """Makes Triton compile for a card such as sm_90 or gfx942."""
    is_amd = card.startswith('gfx')
    torch.version.hip = '6.4' if is_amd else None
    target = ('hip', card, 64) if is_amd else ('cuda', int(card[3:]), 32)
    driver = SimpleNamespace(
        get_current_target=lambda: GPUTarget(*target),
        get_current_device=lambda: 0,
        get_current_stream=lambda device: 0,
    )
    triton.runtime.driver.set_active(driver)


def build(kernel: Any, grid: tuple, *args: Any, **options: Any) -> Any:
    """Takes the place of a launch."""
    dense = (x.contiguous() if torch.is_tensor(x) else x for x in args)
    return kernel.warmup(*dense, grid=grid, enable_fp_fusion=True, **options)


def usage(built: Any) -> dict:
    with TemporaryDirectory() as folder:
        (file := Path(folder, 'kernel.cubin')).write_bytes(built.asm['cubin'])
        line = [CUOBJDUMP, '--dump-resource-usage', '--dump-sass', file]
        text = subprocess.check_output(line, text=True, stderr=subprocess.DEVNULL)
    instructions = re.findall(r'/\*[0-9a-f]{4,}\*/\s+(?:@\S+ )?(\S+)', text)
    products = {x.split('.')[0] for x in instructions if re.match('HG?MMA', x)}
    loads = [x for x in instructions if x.startswith('LDG')]
    return {
        'instructions': len(instructions),
        'registers': int(re.search(r'REG:(\d+)', text)[1]),
        'spilled': int(re.search(r'STACK:(\d+)', text)[1]),
        'shared': built.metadata.shared / 1024,
        'products': ', '.join(sorted(products)) or None,
        'loads': len(loads),
        'wide': sum('.128' in x for x in loads),
    }


def calls() -> Iterator[tuple[str, Callable[[], object]]]:
    """Yields each op at the widths and types that the default models give it."""
    every, ones = torch.arange(ROWS), torch.ones(ROWS)
    adj = ops.CSR(every.expand(2, -1), size=(ROWS, ROWS))._rows
    barred = adj.col, adj.ptr[:-1], adj.ptr[1:]
    groups = Groups(every.view(2, -1), every.view(2, -1), ones, ones, 0.2)
    options = dict.fromkeys(Contrast._fields) | {'exclude_positive': False}
    options |= {'positive': every, 'weight': ones, 'temperature': 0.2}
    contrast = Contrast(**options | {'normalize': True})
    noise = Noise(0.1, torch.tensor(1), 0, 0, 0)

    def table(
        width: int, dtype: torch.dtype = torch.float32
    ) -> tuple[str, torch.Tensor]:
        name = f'{width}, {str(dtype).removeprefix("torch.")}'
        return name, torch.ones(ROWS, width, dtype=dtype)

    for kind, x in (table(128), table(128, torch.bfloat16), table(256, torch.bfloat16)):
        yield f'groups, {kind}', lambda x=x: backend.group_logsumexp(x, x, groups, True)
        yield f'InfoNCE, {kind}', lambda x=x: backend.info_nce(x, x, contrast, True)
    for kind, x in (table(128, torch.bfloat16), table(145)):
        yield f'product, {kind}', lambda x=x: backend.product(adj, x)
    for kind, x in (table(129), table(256)):
        yield f'top 20, {kind}', lambda x=x: backend.top_k(x, x, 20, barred, None)
    kind, x = table(64)
    yield f'edge_dot, {kind}', lambda: backend.edge_dot(adj, x, x)
    yield f'perturb, {kind}', lambda: backend.perturb(x, noise)
    yield 'softmax, 4, float32', lambda: backend.softmax(adj, x[:, :4])
    yield 'negatives', lambda: backend.nth_absent(adj, every, every)


def main() -> None:
    pretend('sm_90')
    seen = set()
    for name, call in calls():

        def launch(kernel: Any, *args: Any, name: str = name, **options: Any) -> None:
            if (built := build(kernel, *args, **options)).hash not in seen:
                seen.add(built.hash)
                row = f'{name}: `{kernel.fn.__name__}`'
                record('sm_90', row, usage(built), {'triton': triton.__version__})

        with patch.object(backend.runtime, 'launch', launch):
            call()


if __name__ == '__main__':
    main()
