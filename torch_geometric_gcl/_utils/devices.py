"""Choosing a device, and allowing for what it lacks."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor

from torch_geometric_gcl._utils.errors import InputError

WITHOUT_FLOAT64 = {'mps'}

_of_run: ContextVar[torch.device | str | None] = ContextVar('device', default=None)


@contextmanager
def running_on(device: torch.device | str) -> Iterator[None]:
    """Tells the work that comes before a model is moved where it belongs."""
    token = _of_run.set(device)
    try:
        yield
    finally:
        _of_run.reset(token)


def of_run() -> torch.device | None:
    """Returns the device of the run that is being trained, if there is one."""
    return None if (device := _of_run.get()) is None else available(device)


def chosen(device: torch.device | str) -> torch.device | str:
    """'auto' is the GPU, if there is one."""
    if device != 'auto':
        return device
    return 'cuda' if torch.cuda.is_available() else 'cpu'


def available(device: torch.device | str) -> torch.device:
    try:
        return torch.empty(0, device=chosen(device)).device
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"The device '{device}' is not available: {cause}") from None


def idle_gpu(device: torch.device | str) -> list[str]:
    """Returns a line for a run on the CPU, if there is something to say."""
    is_idle = torch.device(device).type == 'cpu' and torch.cuda.is_available()
    return ['A GPU stands idle: to train on it, pass --device auto'] * is_idle


def name_of(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == 'cuda' else str(device)


def widest_float(device: torch.device) -> torch.dtype:
    return torch.float32 if device.type in WITHOUT_FLOAT64 else torch.float64


def in_float64(x: Tensor) -> Tensor:
    """The result is on the host if the tensor's own device lacks that type."""
    return (x.cpu() if x.device.type in WITHOUT_FLOAT64 else x).double()


def upload(x: Tensor, device: torch.device) -> Tensor:
    """Moves a tensor to a device, without waiting for the work that is queued there.
    CUDA reads unpinned memory before it returns, which Apple's GPUs do not."""
    return x.to(device, non_blocking=device.type not in ('cpu', 'mps'))


def wait_for(device: torch.device) -> None:
    """Returns once this very device has done its work."""
    if device.type != 'cpu':
        torch.accelerator.synchronize(device)


def is_poisoned(device: torch.device) -> bool:
    """Returns whether a device is unusable. After an illegal access, CUDA answers
    every later call with that error."""
    try:
        wait_for(device)
    except RuntimeError:
        return True
    return False


@contextmanager
def one_thread() -> Iterator[None]:
    """Is for many small calls, in which threads would only wait for each other."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
