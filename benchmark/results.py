"""The data file that the benchmarks write their results to."""

import json
import platform
from datetime import date
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
import torch_geometric
from filelock import FileLock

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import disk
from torch_geometric_gcl._utils.native import instruction_sets

#: What is measured here, and what the manual shows.
MEASURED, PUBLISHED = Path('runs/results.json'), Path(__file__).with_suffix('.json')

Tables = dict[str, dict[str, dict[str, Any]]]  # By table, and then by row.


def machine(device: torch.device | str = 'cpu') -> str:
    if (device := torch.device(device)).type == 'cuda':
        card = f'{ops.get_backend(device)} ({torch.cuda.get_device_name(device)})'
        return f'{card}, Triton {import_module("triton").__version__}'
    cpuinfo = Path('/proc/cpuinfo')
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.split(': ')[1] for line in lines if line.startswith('model name')]
    name = (names or [platform.machine()])[0]
    core = ops.get_backend('cpu')
    core += f' ({instruction_sets()[0]})' if core == 'cpp' else ''
    return f'{name}, {torch.get_num_threads()} thread(s), {core}'


def load(path: Path) -> Tables:
    return json.loads(path.read_text('utf-8')) if path.exists() else {}


def record(
    table: str,
    name: str,
    figures: dict[str, Any],
    settings: dict[str, Any] | None = None,
    device: torch.device | str = 'cpu',
) -> None:
    """Prints one row and saves it at once. The `settings` include any seeds."""
    shown = (
        f'{k} {x:.4g}' if isinstance(x, float) else f'{k} {x}'
        for k, x in figures.items()
    )
    print(f'{name}: {"; ".join(shown)}', flush=True)
    row = {
        'figures': figures,
        'settings': settings or {},
        'machine': machine(device),
        'versions': {
            'torch': torch.__version__,
            'torch_geometric': torch_geometric.__version__,
        },
        'date': date.today().isoformat(),
    }
    MEASURED.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f'{MEASURED}.lock'):
        tables = load(MEASURED)
        tables.setdefault(table, {})[name] = row
        disk.save_json(tables, MEASURED)
