import ctypes
import gc
import importlib.util
import os

# Read when NumPy is imported. Idle threads would spin on the other workers' cores.
os.environ.setdefault('OPENBLAS_NUM_THREADS', '1')

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, settings
from numpy.lib import NumpyVersion

# Read when Triton is imported. With a GPU, the same tests run on it instead.
if not torch.cuda.is_available():
    os.environ['TRITON_INTERPRET'] = '1'

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import native
from torch_geometric_gcl.cli import main
from torch_geometric_gcl.ops.backends import guarded
from torch_geometric_gcl.recommenders.blend import learning

settings.register_profile(
    'seeded',
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=12,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
settings.load_profile('seeded')


def pytest_collection_finish():
    gc.freeze()  # The collector would walk all imported modules again and again.


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has one seed, one thread and its own folder."""
    torch.manual_seed(0)
    torch.set_num_threads(1)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, 'fsync', lambda file: None)  # No test cuts the power.
    monkeypatch.setenv('TORCH_GCL_HOME', str(tmp_path / 'home'))


@pytest.fixture
def short_blends(monkeypatch):
    """For tests that do not ask how well a blend ranks."""
    for name in ('FINAL', 'TRIAL'):
        monkeypatch.setattr(learning, name, (8, 16))


@pytest.fixture
def cli(capsys):
    """Runs a command. Gives its output, or with a `status`, its errors."""

    def run(line, *more, status=0):
        with pytest.raises(SystemExit) as stop:
            main([*line.split(), *more])
        out, err = capsys.readouterr()
        assert stop.value.code == status, err
        return err if status else out

    return run


@pytest.fixture
def kernel_device():
    """Where Triton's kernels run."""
    if importlib.util.find_spec('triton') is None:
        pytest.skip('Triton is not installed')
    if not torch.cuda.is_available():
        import triton

        if (
            triton.__version__.startswith('3.6')
            and NumpyVersion(np.__version__) >= '2.4.0'
        ):
            pytest.skip('The interpreter of Triton 3.6 needs NumPy below 2.4')
    return 'cuda' if torch.cuda.is_available() else 'cpu'


@pytest.fixture
def unchecked(monkeypatch):
    """Skips the check before a kernel's first use: the test is the check."""
    monkeypatch.setattr(guarded, '_is_recording', lambda device: True)


@pytest.fixture
def triton_device(unchecked, kernel_device):
    with ops.use_backend('triton'):
        yield kernel_device


@pytest.fixture(params=['reference', 'portable', 'avx2', 'avx512', 'triton'])
def device(request, monkeypatch, unchecked):
    """Runs a test on every back end and instruction set; gives the device."""
    name = request.param
    if name not in ('reference', 'triton'):
        if name not in native.instruction_sets():
            pytest.skip(f'{name} is not built, or this CPU lacks it')
        other = os.environ.get('TORCH_GCL_TEST_CORE')  # A build with a sanitizer.
        core = ctypes.CDLL(other) if other else native.load(name)
        monkeypatch.setattr(native, 'core', lambda: core)
        name = 'cpp'
    with ops.use_backend(name):
        yield request.getfixturevalue('kernel_device') if name == 'triton' else 'cpu'
