"""Starting a model from the weights of an earlier run."""

import copy
import warnings
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_gcl import ops
from torch_geometric_gcl.data import Split, target_edge_type
from torch_geometric_gcl.data.relations import node_ids, pair_keys
from torch_geometric_gcl.models import Model, RankingModel
from torch_geometric_gcl.pipeline.run import Run
from torch_geometric_gcl.pipeline.settings import Settings, keywords
from torch_geometric_gcl.pipeline.source import make_split
from torch_geometric_gcl.tasks import BundleTask
from torch_geometric_gcl.tasks.labelled import LabelledTask


class WarmStart:
    def __init__(self, old: Run, cls: type[Model]) -> None:
        if not issubclass(cls, RankingModel) or issubclass(
            cls.task, LabelledTask | BundleTask
        ):
            raise ValueError(f'{cls.__name__} cannot take a warm start')
        self._old, self._cls = old, cls

    def settings(self) -> Settings:
        """Those of the old run; for another model, only how its data was split."""
        old, task = self._old, self._cls.task
        if type(old.model).__name__ == self._cls.__name__:
            if old.settings.get('embedding_dim') == 'auto':  # It would follow the size.
                return old.settings | {'embedding_dim': old.model.embedding_dim}
            return old.settings
        parts = (task.read, task.clean, task.make_split) * isinstance(old.task, task)
        return {
            k: old.settings[k] for p in parts for k in keywords(p) if k in old.settings
        }

    def split(self, data: HeteroData | Split, settings: Settings) -> Split:
        """One that holds out no pair that the old run has learned."""
        split = make_split(self._cls.task, data, settings)
        if self._count_leaks(split, settings) and isinstance(data, HeteroData):
            key, data = target_edge_type(data, settings['edge_type']), copy.copy(data)
            learned = self._learned(data, settings)
            data[key].train_mask = torch.isin(pair_keys(data[key].edge_index), learned)
            split = make_split(self._cls.task, data, settings)
        if count := self._count_leaks(split, settings):
            warnings.warn(
                f"'{self._old.path}' was trained on {count:,} of the held-out pairs, "
                'so the metrics are too high',
                stacklevel=3,
            )
        return split

    @torch.no_grad()
    def load_into(self, model: Any, data: HeteroData) -> dict[str, Tensor]:
        """Copies the weights of the same name. Returns each table's old rows."""
        old, new = self._old.model.state_dict(), model.state_dict()
        parameters = dict(model.named_parameters()).keys()
        if not parameters & old.keys():
            raise ValueError(f"'{self._old.path}' has no weight that this model has")
        places, kept = self._places(data, {'edge_type': model.edge_type}), {}
        for name in new.keys() & old.keys():
            sides = model.node_tables.get(name)
            if old[name].shape[bool(sides) :] != new[name].shape[bool(sides) :]:
                if name not in parameters:
                    continue  # State that training makes again.
                raise ValueError(
                    f"'{name}' has the shape {list(old[name].shape)} in "
                    f"'{self._old.path}', and {list(new[name].shape)} here"
                )
            if sides:
                kept[name] = _copy_rows(model, old[name], new[name], sides, places)
            else:
                new[name].copy_(old[name])
        return kept

    def _places(self, data: HeteroData, settings: Settings) -> dict[str, Tensor]:
        """The new index of each old user and item, or -1."""
        key, places = target_edge_type(data, settings['edge_type']), {}
        for side, ids in (('user', self._old.users), ('item', self._old.items)):
            names = node_ids(data, key[0] if side == 'user' else key[2])
            index = {name: n for n, name in enumerate(names)}
            places[side] = torch.tensor([index.get(name, -1) for name in ids])
        return places

    def _learned(self, data: HeteroData, settings: Settings) -> Tensor:
        places, (user, item) = self._places(data, settings), self._old.model.edge_index
        pairs = torch.stack([places['user'][user], places['item'][item]])
        return pair_keys(pairs[:, (pairs >= 0).all(0)])

    def _count_leaks(self, split: Split, settings: Settings) -> int:
        key = target_edge_type(split.train, settings['edge_type'])
        learned = self._learned(split.train, settings)
        return sum(
            int(torch.isin(pair_keys(part[key].edge_label_index), learned).sum())
            for part in (split.valid, split.test)
            if part is not None
        )


def _copy_rows(
    model: RankingModel,
    old: Tensor,
    new: Tensor,
    sides: tuple[str, ...],
    places: dict[str, Tensor],
) -> Tensor:
    """A new node starts from the old ones of its type that share a neighbour."""
    pairs = ops.CSR(model.edge_index, size=(model.num_users, model.num_items))
    is_old, old = torch.zeros_like(new[:, :1]), old.to(new.device)
    start = old_start = 0
    for side in sides:
        adj, place = pairs if side == 'user' else pairs.t(), places[side].to(new.device)
        rows, mask = (x[start : start + adj.shape[0]] for x in (new, is_old))
        rows[place[place >= 0]] = old[old_start : old_start + len(place)][place >= 0]
        mask[place[place >= 0]] = 1
        total, count = (
            ops.spmm(adj, ops.spmm(adj.t(), x)) for x in (rows * mask, mask)
        )
        rows.copy_(rows.where((mask > 0) | (count == 0), total / count))
        start, old_start = start + len(rows), old_start + len(place)
    new[start:] = old[old_start:]  # Rows of no node, such as a mask token.
    return is_old.view(-1).nonzero().view(-1)
