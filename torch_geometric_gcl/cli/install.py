import platform
from collections.abc import Iterator
from importlib.metadata import packages_distributions, version

import torch
import torch_geometric

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils.native import instruction_sets
from torch_geometric_gcl._utils.version import __version__
from torch_geometric_gcl.datasets import NAMES
from torch_geometric_gcl.models import ZOO
from torch_geometric_gcl.ops.checks import Check, check_ops


def describe_install() -> dict[str, str]:
    cpu = ops.get_backend('cpu')
    return {
        'torch_geometric_gcl': __version__,
        'torch': torch.__version__,
        'torch_geometric': torch_geometric.__version__,
        'triton': _triton_version(),
        'python': f'{platform.python_version()} on {platform.platform()}',
        'CPU back end': f'cpp ({instruction_sets()[0]})' if cpu == 'cpp' else cpu,
        'CPU threads': str(torch.get_num_threads()),
        'CUDA back end': (
            f'{ops.get_backend("cuda")} ({torch.cuda.get_device_name()})'
            if torch.cuda.is_available()
            else 'no GPU'
        ),
        'models': ', '.join(ZOO),
        'datasets': ', '.join(NAMES),
    }


def _triton_version() -> str:
    """Finds Triton's version by its distribution, which has another name with ROCm."""
    names = packages_distributions().get('triton', ())
    return ', '.join(map(version, names)) or 'not installed'


def check_devices() -> Iterator[tuple[str, Check]]:
    """Returns every op on each device, beside the name of that device and its back
    end."""
    gpus = [torch.device('cuda', n) for n in range(torch.cuda.device_count())]
    for device in (torch.device('cpu'), *gpus):
        name = f'{device}, {ops.get_backend(device)}'
        if device.type == 'cuda':
            card = torch.cuda.get_device_properties(device)
            name += f', {card.name} ({card.major}.{card.minor})'
        yield from ((name, check()) for _, check in check_ops(device))
