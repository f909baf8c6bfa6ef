import torch
import torch_geometric

from torch_geometric_gcl import ops
from torch_geometric_gcl._version import __version__
from torch_geometric_gcl.datasets import DATASETS
from torch_geometric_gcl.models import ZOO
from torch_geometric_gcl.ops.backends.library import instruction_sets


def describe_install() -> dict[str, str]:
    cpu = ops.get_backend('cpu')
    return {
        'torch_geometric_gcl': __version__,
        'torch': torch.__version__,
        'torch_geometric': torch_geometric.__version__,
        'CPU back end': f'cpp ({instruction_sets()[0]})' if cpu == 'cpp' else cpu,
        'CPU threads': str(torch.get_num_threads()),
        'CUDA back end': (
            f'{ops.get_backend("cuda")} ({torch.cuda.get_device_name()})'
            if torch.cuda.is_available()
            else 'no GPU'
        ),
        'models': ', '.join(ZOO),
        'datasets': ', '.join(DATASETS),
    }
