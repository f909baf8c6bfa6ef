"""Replaying a training step as a CUDA graph."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_gcl.data.relations import is_sampled
from torch_geometric_gcl.training.step import Step

WARM_UP = 3  # Ordinary steps, which compile kernels and build Adam's state.

Terms = dict[str, Tensor]


class Replay:
    """Does what `step` does. After the first few batches it records the step,
    and then only copies each batch into the recorded one. A batch of another
    shape, such as an epoch's last or a sampled one, takes the ordinary step.

    A recording holds addresses, so it must not outlive the epoch's views.
    """

    def __init__(self, step: Step, device: torch.device) -> None:
        self._step, self._device, self._calls = step, device, 0
        self._stream = torch.get_device_module(device).Stream(device)

    def __call__(self, batch: HeteroData) -> Terms:
        self._calls += 1
        if is_sampled(batch):
            return self._step(batch)
        if self._calls <= WARM_UP:
            return self._warm_up(batch)
        if self._calls == WARM_UP + 1:
            recorded = batch.clone()
            self._inputs = _tensors(recorded)
            self._replay = record(lambda: self._step(recorded), self._device)
        inputs = _tensors(batch)
        if [x.shape for x in inputs] != [x.shape for x in self._inputs]:
            return self._step(batch)
        for target, source in zip(self._inputs, inputs, strict=True):
            target.copy_(source)
        return {name: term.clone() for name, term in self._replay().items()}

    def _warm_up(self, batch: HeteroData) -> Terms:
        """What is set up lazily must not be tied to the default stream, which cannot
        be recorded."""
        module = torch.get_device_module(self._device)
        main = module.current_stream(self._device)
        self._stream.wait_stream(main)
        with module.stream(self._stream):
            terms = self._step(batch)
        main.wait_stream(self._stream)
        return terms


def record(work: Callable[[], Terms], device: torch.device) -> Callable[[], Terms]:
    """Records `work` without doing it. Each replay overwrites the same terms."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.device(device), torch.cuda.graph(graph):
        terms = work()

    def replay() -> Terms:
        graph.replay()
        return terms

    return replay


def _tensors(batch: HeteroData) -> list[Tensor]:
    values = (value for store in batch.stores for value in store.values())
    return [value for value in values if isinstance(value, Tensor)]
