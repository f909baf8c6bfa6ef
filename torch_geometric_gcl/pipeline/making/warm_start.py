"""Starting a model from the weights of an earlier run."""

import copy
import warnings
from collections.abc import Collection
from pathlib import Path

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_gcl import _files, ops
from torch_geometric_gcl.data import Split, target_edge_type
from torch_geometric_gcl.data.relations import checked_pairs, node_ids, pair_keys
from torch_geometric_gcl.models import ZOO, Blend, Model, RankingModel
from torch_geometric_gcl.pipeline.auto import Auto
from torch_geometric_gcl.pipeline.folder import RunFolder
from torch_geometric_gcl.pipeline.making.node_state import (
    Renumbering,
    carry_over,
    node_dims,
)
from torch_geometric_gcl.pipeline.making.source import make_split
from torch_geometric_gcl.pipeline.settings import Settings, keywords
from torch_geometric_gcl.tasks import BundleTask
from torch_geometric_gcl.tasks.labelled import LabelledTask


def takes_warm_start(cls: type[Model]) -> bool:
    is_ranked = not issubclass(cls.task, LabelledTask | BundleTask)
    return (
        issubclass(cls, RankingModel)
        and is_ranked
        and not issubclass(cls, Blend | Auto)
    )


class WarmStart:
    """It reads the old run's files, and so needs none of its code."""

    def __init__(self, path: str | Path, cls: type[Model]) -> None:
        if not takes_warm_start(cls):
            raise ValueError(f'{cls.__name__} cannot take a warm start')
        folder = RunFolder(path).serving()
        self._manifest, self._path, self._cls = folder.read_manifest(), path, cls
        if not folder.checkpoint.exists():
            raise ValueError(f"'{path}' has no weight that this model has")
        self._state = _files.load_tensors(folder.checkpoint)['best_model']
        train = folder.read_split().train
        key = target_edge_type(train, self._manifest['settings'].get('edge_type'))
        self._pairs = checked_pairs(train, key)[0]
        self._ids = {'user': node_ids(train, key[0]), 'item': node_ids(train, key[2])}

    @property
    def is_same_model(self) -> bool:
        return self._manifest['model'] == self._cls.__name__

    @property
    def width(self) -> int | None:
        """That of the old table, which a size rule must not change."""
        table = self._state.get('embedding')
        return None if table is None or table.dim() != 2 else table.size(1)

    def settings(self) -> Settings:
        """Those of the old run; for another model, only how its data was split."""
        return (
            self._manifest['settings'] if self.is_same_model else self.split_settings()
        )

    def split_settings(self) -> Settings:
        task, name, old = (
            self._cls.task,
            self._manifest['model'],
            self._manifest['settings'],
        )
        is_alike = issubclass(ZOO.get(name, self._cls).task, task)
        takers = (task.read, task.clean, task.make_split) * is_alike
        return {k: old[k] for taker in takers for k in keywords(taker) if k in old}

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
                f"'{self._path}' was trained on {count:,} of the held-out pairs, "
                'so the metrics are too high',
                stacklevel=3,
            )
        return split

    @torch.no_grad()
    def load_into(self, model: RankingModel, data: HeteroData) -> dict[str, Tensor]:
        """Copies the state of the same name. Returns each parameter's old entries: as
        rows, or where the nodes are not its rows, as a mask."""
        old, new = self._state, model.state_dict()
        parameters = dict(model.named_parameters()).keys()
        if not parameters & old.keys():
            raise ValueError(f"'{self._path}' has no weight that this model has")
        settings, size = (
            {'edge_type': model.edge_type},
            (model.num_users, model.num_items),
        )
        nodes = Renumbering(
            self._places(data, settings), ops.CSR(model.edge_index, size=size)
        )
        kept = {}
        for name in (name for name in new if name in old):
            dims = node_dims(model, name, old[name], new[name], nodes)
            if _other_lengths(old[name], dims) != _other_lengths(new[name], dims):
                if name not in parameters:
                    continue  # State that training makes again.
                raise ValueError(
                    f"'{name}' has the shape {list(old[name].shape)} in "
                    f"'{self._path}', and {list(new[name].shape)} here"
                )
            mask = carry_over(old[name], new[name], dims, nodes)
            if dims and name in parameters:
                rows = mask.reshape(len(mask), -1)[:, 0].nonzero().view(-1)
                kept[name] = rows if list(dims) == [0] else mask.contiguous()
        learned, now = self._learned(data, settings), pair_keys(model.edge_index).cpu()
        is_same = self._pairs.size(1) == len(now) and torch.isin(now, learned).all()
        model.on_warm_start(bool(is_same))
        return kept

    def _places(self, data: HeteroData, settings: Settings) -> dict[str, Tensor]:
        """The new index of each old user and item, or -1."""
        key, places = target_edge_type(data, settings['edge_type']), {}
        for side, ids in self._ids.items():
            names = node_ids(data, key[0] if side == 'user' else key[2])
            index = {name: n for n, name in enumerate(names)}
            places[side] = torch.tensor([index.get(name, -1) for name in ids])
        return places

    def _learned(self, data: HeteroData, settings: Settings) -> Tensor:
        places, (user, item) = self._places(data, settings), self._pairs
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


def _other_lengths(x: Tensor, dims: Collection[int]) -> list[int]:
    lengths = list(x.shape)
    for dim in dims:
        lengths[dim] = -1
    return lengths
