"""How the ranks share a training: by columns of the table, by users, or by rows of a
batch."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, cast

import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel
from torch_geometric.data import HeteroData

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl._utils.ranks import Ranks
from torch_geometric_gcl._utils.shares import Share, TableShares
from torch_geometric_gcl.loader.portion import portion
from torch_geometric_gcl.models import EmbeddingModel, Model, RankingModel
from torch_geometric_gcl.ops.backends.buffers import release_spare
from torch_geometric_gcl.tasks.base import Batches, Task
from torch_geometric_gcl.tasks.protocols import RankingModule

State = dict[str, Tensor]


class Whole:
    """Each rank has the whole model and the whole batch: the way of one process.

    Attributes:
        shares_start: Whether the ranks work out a spectral start together.
    """

    shares_start = False

    def __init__(self, model: Model, task: Task, ranks: Ranks) -> None:
        self.model, self.task, self.ranks = model, task, ranks
        self.module = cast(RankingModule, model)

    @contextmanager
    def sharing(self) -> Iterator[None]:
        """Starts from rank 0's weights, and ends with whole ones on each rank."""
        if (
            self.ranks.size > 1 and not self.task.lists.is_shard
        ):  # Shards are drawn alike.
            state = {name: x.cpu() for name, x in self.model.state_dict().items()}
            self.model.load_state_dict(self.ranks.from_first(state))
            del state
        with self.scoring():
            yield

    @contextmanager
    def scoring(self) -> Iterator[None]:
        """Shares out the making of lists."""
        with self.task.among(self.ranks):
            yield

    def batches(self) -> Batches:
        return self.task.batches(self.model.device, self.module)

    def steps(self, batch: HeteroData) -> Iterator[State]:
        return self.model.steps(batch)

    def overall(self, terms: State) -> State:
        """Returns the loss of the whole batch, from this rank's."""
        return terms

    def whole(self, state: State, weight: Tensor | None = None) -> State:
        """Returns, on rank 0, a state as one process has it: the model's, or the
        optimiser's for one `weight`."""
        return state

    def own(self, state: State, weight: Tensor | None = None) -> State:
        """Undoes `whole`. Only the state of rank 0 counts."""
        return self.ranks.from_first(state)

    def own_rows(self, weight: Tensor, rows: Tensor) -> Tensor:
        """Returns where this rank has some rows of a whole weight."""
        return rows


class ByTable(Whole, ABC):
    """A rank has a part of the table, and all of the other state."""

    model: Any  # It has a parameter `embedding`.

    @abstractmethod
    def _joined(self, part: Tensor) -> Tensor:
        """Returns the whole table, at least on rank 0."""

    @abstractmethod
    def _dealt(self, table: Tensor | None, dtype: torch.dtype) -> Tensor:
        """Returns this rank's part of a table that only rank 0 has."""

    def whole(self, state: State, weight: Tensor | None = None) -> State:
        whole = {}
        for name, x in state.items():
            if self._is_table(name, x, weight):
                x = self._joined(x.to(self.model.device))
            if self.ranks.rank == 0:
                whole[name] = x.cpu()
        return whole

    def own(self, state: State, weight: Tensor | None = None) -> State:
        tables = {k: x.dtype for k, x in state.items() if self._is_table(k, x, weight)}
        own = self.ranks.from_first({k: x for k, x in state.items() if k not in tables})
        for name, dtype in self.ranks.from_first(tables).items():
            own[name] = self._dealt(state.get(name), dtype)
        return own

    def _is_table(self, name: str, x: Tensor, weight: Tensor | None) -> bool:
        if weight is None:
            return name == 'embedding'
        return weight is self.model.embedding and x.dim() == 2


class ByColumns(ByTable):
    """A rank has some columns of the table."""

    def __init__(self, model: EmbeddingModel, task: Task, ranks: Ranks) -> None:
        super().__init__(model, task, ranks)
        if ranks.size > model.embedding_dim:
            raise InputError(f"'embedding_dim' must be at least the {ranks.size} ranks")

    @contextmanager
    def sharing(self) -> Iterator[None]:
        with super().sharing(), self.model.sharing_columns(self.ranks):
            yield

    def _joined(self, part: Tensor) -> Tensor:
        return self.model.all_columns(part)

    def _dealt(self, table: Tensor | None, dtype: torch.dtype) -> Tensor:
        columns = self.ranks.part(self.model.embedding_dim)
        return self.ranks.from_first(table)[:, columns].contiguous()


class ByUsers(ByTable):
    """A rank has some users with their edges, and some of the items' rows. The loss is
    the sum of the ranks' losses."""

    shares_start = True

    def __init__(self, model: RankingModel, task: Task, ranks: Ranks) -> None:
        super().__init__(model, task, ranks)
        if ranks.size > min(model.num_users, model.num_items):
            raise InputError(
                f'{ranks.size} ranks need as many users, and as many items'
            )
        sizes = {'user': model.num_users, 'item': model.num_items}
        kinds = cast(tuple[str, ...], model.node_state()['embedding'])
        self._rows = TableShares(ranks, [sizes[kind] for kind in kinds])

    @contextmanager
    def scoring(self) -> Iterator[None]:
        with (
            self.task.among(self.ranks, is_sharded=True),
            nullcontext() if self.task.lists.is_shard else self._table_cut(),
            self.model.sharing_users(Share(self.ranks, self.model.num_users)),
        ):
            yield

    def overall(self, terms: State) -> State:
        return {name: self.ranks.sum(term.clone()) for name, term in terms.items()}

    def own_rows(self, weight: Tensor, rows: Tensor) -> Tensor:
        if weight is not self.model.embedding:
            return rows
        is_given = rows.bincount(minlength=self._rows.total)
        return self._rows.of(is_given).nonzero().view(-1)

    @contextmanager
    def _table_cut(self) -> Iterator[None]:
        table = self.model.embedding
        table.data = self._rows.of(table.data)
        release_spare()
        yield
        table.data = self._rows.gathered(table.data, is_wanted=True)

    def _joined(self, part: Tensor) -> Tensor:
        return self._rows.gathered(part, is_wanted=self.ranks.rank == 0)

    def _dealt(self, table: Tensor | None, dtype: torch.dtype) -> Tensor:
        own = torch.empty_like(self.model.embedding, dtype=dtype, device='cpu')
        self._rows.deal_into(own, table)
        return own


class ByRows(Whole):
    """All ranks draw the same batch, and each takes a share of its rows."""

    @contextmanager
    def sharing(self) -> Iterator[None]:
        with super().sharing():
            with warnings.catch_warnings():  # Older torch lacks the keyword's new name.
                warnings.filterwarnings('ignore', '`broadcast_buffers` is deprecated')
                self._loss = DistributedDataParallel(
                    _Loss(self.model), init_sync=False, broadcast_buffers=False
                )
            yield
            del self._loss

    def batches(self) -> Batches:
        return self.task.batches(
            self.model.device,
            self.module,
            lambda batch: portion(batch, self.ranks),
        )

    def steps(self, batch: HeteroData) -> Iterator[State]:
        yield self._loss(batch)

    def overall(self, terms: State) -> State:
        total = self.ranks.sum(torch.stack(list(terms.values())))
        return dict(zip(terms, total / self.ranks.size, strict=True))


class _Loss(torch.nn.Module):
    """DistributedDataParallel watches `forward` alone."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: HeteroData) -> State:
        return {k: batch.loss_weight * x for k, x in self.model.loss(batch).items()}


def choose(model: Model, task: Task, ranks: Ranks) -> Whole:
    """Refuses a model, or a part of one, that the ranks cannot share."""
    if ranks.size == 1 or not model.is_trainable():
        return Whole(model, task, ranks)
    ways = model.parallel_modes()
    if 'batches' in ways or ('samples' in ways and task.is_sampled):
        model.check_mode('rows')
        return ByRows(model, task, ranks)
    if 'columns' in ways and not task.is_sampled and isinstance(model, EmbeddingModel):
        model.check_mode('columns')
        return ByColumns(model, task, ranks)
    if 'users' in ways and isinstance(model, RankingModel):
        model.check_mode('users')
        return ByUsers(model, task, ranks)
    fix = "set 'num_neighbors', or " if 'samples' in ways else ''
    raise InputError(
        f'{type(model).__name__} cannot train on {ranks.size} processes: {fix}start '
        'it without torchrun'
    )
