"""Starting a model from the settings and the weights of an earlier run."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import disk
from torch_geometric_gcl.data import target_edge_type
from torch_geometric_gcl.data.relations import checked_pairs, node_ids, pair_keys
from torch_geometric_gcl.models import ZOO, Blend, Model, RankingModel
from torch_geometric_gcl.pipeline.answering.run import learning_graph
from torch_geometric_gcl.pipeline.auto import Auto
from torch_geometric_gcl.pipeline.folder import RunFolder
from torch_geometric_gcl.pipeline.making.members import nested
from torch_geometric_gcl.pipeline.making.node_state import (
    Renumbering,
    carry_over,
    node_dims,
)
from torch_geometric_gcl.pipeline.making.old_log import OldLog
from torch_geometric_gcl.pipeline.settings import Settings, splitting_settings
from torch_geometric_gcl.tasks import BundleTask
from torch_geometric_gcl.tasks.labelled import LabelledTask

#: If at most this share of the pairs is new, a short training is enough.
FEW = 0.25
SHORT = {'replay': 1.0, 'epochs': 1, 'decay_epochs': 1}
SLOWER = 0.3  # Its learning rate, against that of the first training.


def takes_warm_start(cls: type[Model]) -> bool:
    is_ranked = not issubclass(cls.task, LabelledTask | BundleTask)
    return issubclass(cls, RankingModel) and is_ranked and cls is not Auto


def served_model(path: str | Path) -> str:
    """What Auto goes on with, instead of searching again."""
    manifest = RunFolder(path).serving().read_manifest()
    if manifest['model'] not in ZOO or manifest.get('model_code'):
        raise ValueError(
            f"Auto can go on only from a finished run of the zoo, not '{path}'"
        )
    return manifest['model']


class WarmStart:
    """It reads the old run's files, and so needs none of its code."""

    def __init__(self, path: str | Path, cls: type[Model]) -> None:
        if not takes_warm_start(cls):
            raise ValueError(f'{cls.__name__} cannot take a warm start')
        outer = RunFolder(path)
        folder = outer.serving()
        self._manifest, self._path, self._cls = folder.read_manifest(), path, cls
        folder.verify()
        self._reading = outer.read_manifest()['settings']  # An inner run reads nothing.
        self._state: dict[str, Tensor] = {}
        if folder.checkpoint.exists():
            self._state = disk.load_tensors(folder.checkpoint)['best_model']
        split = folder.read_split()
        self._train, self.log = split.train, OldLog(split, self._reading, f"'{path}'")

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
        own = self._manifest['settings'] if self.is_same_model else {}
        return own | self.split_settings()

    def split_settings(self) -> Settings:
        task, name = self._cls.task, self._manifest['model']
        is_alike = issubclass(ZOO.get(name, self._cls).task, task)
        names = splitting_settings(task) if is_alike else ()
        return {k: v for k, v in self._reading.items() if k in names}

    def with_members(self, settings: Settings, given: Settings) -> Settings:
        """A blend's members go on with their old settings, and their old shares."""
        old = self._manifest['settings'].get('members')
        if not (issubclass(self._cls, Blend) and old):
            return settings
        members = dict(
            nested(self._cls, {'members': given.get('members', old)})['members']
        )
        for label, own in members.items():
            if old.get(label, {}).get('model') == own['model']:
                kept = {k: v for k, v in old[label].items() if k not in given}
                changes = own if 'members' in given else {}
                members[label] = kept | {'spectral_start': 0.0} | changes
        if list(members) == list(old) and 'shares' not in given and self._state:
            settings = settings | {'shares': self._state['shares'].tolist()}
        return settings | {'members': members}

    def shortened(self, settings: Settings, given: Settings, share: float) -> Settings:
        """The changes for a `share` of new pairs. A run that had them keeps them."""
        if not (0 < share <= FEW and self.is_same_model) or 'preset' in given:
            return {}
        if issubclass(self._cls, Blend):
            members = {
                label: own
                | self._short(own, given | given.get('members', {}).get(label, {}))
                if label in self._manifest['settings']['members']
                else own
                for label, own in settings['members'].items()
            }
            return {'members': members}
        return self._short(settings, given)

    @staticmethod
    def _short(settings: Settings, given: Settings) -> Settings:
        if settings.get('replay', 0) is not None or 'embedding_dim' not in settings:
            return {}
        short = SHORT | {'learning_rate': SLOWER * settings['learning_rate']}
        short['decay_epochs'] = given.get('epochs', short['decay_epochs'])
        return {k: v for k, v in short.items() if k not in given}

    @torch.no_grad()
    def load_into(
        self, model: RankingModel, data: HeteroData, settings: Settings
    ) -> dict[str, Tensor]:
        """Copies the state of the same name. Returns each parameter's old entries: as
        rows, or where the nodes are not its rows, as a mask."""
        old = self._manifest['settings']
        if not isinstance(model, Blend):
            return self._load(model, self._state, old, data, settings)
        if not self.is_same_model:
            raise ValueError(
                f"'{self._path}' is no blend, so Blend cannot start from it"
            )
        places = {label: n for n, label in enumerate(old['members'])}
        members: Any = zip(model.members, settings['members'].items(), strict=True)
        for member, (label, own) in members:
            if label in places:
                prefix = f'members.{places[label]}.'
                state = {k.removeprefix(prefix): v for k, v in self._state.items()}
                self._load(member, state, old['members'][label], data, own)
        return {}

    def _load(
        self,
        model: RankingModel,
        old: dict[str, Tensor],
        old_settings: Settings,
        data: HeteroData,
        settings: Settings,
    ) -> dict[str, Tensor]:
        if not model.is_trainable():  # It is solved again, on the new graph.
            return {}
        new, parameters = model.state_dict(), dict(model.named_parameters()).keys()
        if not parameters & old.keys():
            raise ValueError(f"'{self._path}' has no weight that this model has")
        before = learning_graph(type(model), self._train, old_settings)
        key = target_edge_type(before, old_settings.get('edge_type'))
        now, places = learning_graph(type(model), data, settings), {}
        for side, n in (('user', 0), ('item', 2)):
            index = {
                name: at for at, name in enumerate(node_ids(now, model.edge_type[n]))
            }
            ids = node_ids(before, key[n])
            places[side] = torch.tensor([index.get(name, -1) for name in ids])
        size = model.num_users, model.num_items
        nodes, kept = Renumbering(places, ops.CSR(model.edge_index, size=size)), {}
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
        user, item = checked_pairs(before, key)[0]
        learned = pair_keys(torch.stack([places['user'][user], places['item'][item]]))
        keys = pair_keys(model.edge_index).cpu()
        model.on_warm_start(
            len(learned) == len(keys) and bool(torch.isin(keys, learned).all())
        )
        return kept


def _other_lengths(x: Tensor, dims: Collection[int]) -> list[int]:
    lengths = list(x.shape)
    for dim in dims:
        lengths[dim] = -1
    return lengths
