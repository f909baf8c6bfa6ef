from collections.abc import Iterator
from itertools import chain
from typing import ClassVar

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_gcl.tasks import Task


class Model(torch.nn.Module):
    r"""What the trainer needs of a model: a :obj:`task` and a :meth:`loss`. The
    other methods are optional hooks. All state that training changes belongs in
    :meth:`state_dict`.

    A subclass takes the training graph, and then keywords with defaults.

    Attributes:
        task (type): What it is trained for.
        fixed_shapes (bool): Whether the shapes in a step depend only on the
            batch size, so that a GPU can replay it.
        parallel (Tuple[str, ...]): How several processes can share its training:
            by the :obj:`"columns"` of its table, by the rows of its
            :obj:`"batches"`, or by rows if the batches are :obj:`"samples"` of the
            graph. A subclass may have another loss, so it does not inherit this.
        search_space (dict): Where :func:`~torch_geometric_gcl.tune` looks, if not
            by its general rules: by setting, a list of choices, or a pair of bounds.
    """

    task: ClassVar[type[Task]]
    fixed_shapes: ClassVar[bool] = True
    parallel: ClassVar[tuple[str, ...]] = ()
    search_space: ClassVar[dict[str, list | tuple]] = {}

    def loss(self, batch: HeteroData) -> dict[str, Tensor]:
        r"""Returns the terms of the loss by name, weighted: their sum is
        minimised."""
        raise NotImplementedError

    def steps(self, batch: HeteroData) -> Iterator[dict[str, Tensor]]:
        r"""Yields the terms of each optimiser step on one batch. The default is
        one step, on :meth:`loss`."""
        yield self.loss(batch)

    def on_epoch_start(self, epoch: int) -> None:
        r"""Does the work that precedes each epoch, counted from 1."""

    def parameter_groups(self) -> list[dict]:
        r"""Returns the groups of parameters for the optimiser, each with any
        options of its own."""
        return [{'params': list(self.parameters())}]

    def is_trainable(self) -> bool:
        r"""Returns whether the model has anything to learn."""
        return any(weight.requires_grad for weight in self.parameters())

    @property
    def device(self) -> torch.device:
        r"""The device of the model."""
        return next(chain(self.parameters(), self.buffers())).device


class Epoch(torch.nn.Module):
    """The current epoch, for a model with a schedule. Unlike a buffer it stays
    on the host, so reading it makes nobody wait; it is saved all the same."""

    value = 1

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self.value)

    def set_extra_state(self, state: Tensor) -> None:
        self.value = int(state)
