"""Starting a model from the settings and the weights of an earlier fit."""

import copy
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import disk
from torch_geometric_gcl._utils.config import Settings
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl._utils.keywords import call
from torch_geometric_gcl.data import Split, target_edge_type
from torch_geometric_gcl.data.nodes import located, places_in
from torch_geometric_gcl.data.relations import pair_keys
from torch_geometric_gcl.models import ZOO, RankingModel
from torch_geometric_gcl.settings.layers import (
    DEFAULTS,
    GIVEN,
    WARM,
    Layers,
    as_saved,
    data_settings,
)
from torch_geometric_gcl.storage.folder import SavedFit
from torch_geometric_gcl.tasks import Task
from torch_geometric_gcl.training.node_state import Renumbering, carry_over, node_dims
from torch_geometric_gcl.transforms import AttributesAsUsers

if TYPE_CHECKING:
    from torch_geometric_gcl.recommenders.base import Recommender

FEW = 0.25  # If at most this share of the pairs is new, a short training is enough.
SHORT = {'replay': 1.0, 'epochs': 1, 'decay_epochs': 1}
SLOWER = 0.3  # The short training has this share of the first one's learning rate.


@dataclass(frozen=True)
class WarmStart:
    """It reads the old run's files, and so needs none of its code.

    Attributes:
        path: The folder of the old run.
        find: It finds the old fit, which a resumed run may never need.
        freeze: Whether the rows of its users and items must not move.
        prefix: What precedes the names of this model's state in the checkpoint.
    """

    path: str
    find: Callable[[], SavedFit]
    freeze: bool = False
    prefix: str = ''

    @cached_property
    def fit(self) -> SavedFit:
        return self.find()

    @cached_property
    def state(self) -> dict[str, Tensor]:
        file = self.fit.checkpoint
        state = disk.load_tensors(file)['best_model'] if file.exists() else {}
        return {k.removeprefix(self.prefix): x for k, x in state.items()}

    def member(self, label: str, name: str) -> 'WarmStart | None':
        """Returns the start for a blend's member, if the old blend has that member."""
        members = self.fit.settings['members']
        if members.get(label, {}).get('model', '').rpartition(':')[2] != name:
            return None
        settings = {k: v for k, v in members[label].items() if k != 'model'}
        fit = replace(self.fit, name=name, settings=settings)
        return replace(
            self, find=lambda: fit, prefix=f'members.{[*members].index(label)}.'
        )

    def laid_over(self, layers: Layers, cls: type[RankingModel]) -> Layers:
        """Lets the old settings stand in for a preset, unless one is asked for. Another
        model takes only those of the data."""
        layers, name, usual = dict(layers), f"'{self.path}'", as_saved(layers[DEFAULTS])
        given, old = layers.pop(GIVEN), self.fit.settings
        old = {k: v for k, v in old.items() if v != usual.get(k, v)}
        if self.fit.name == cls.__name__ and 'preset' not in given:
            layers = {DEFAULTS: usual, name: old}
        elif ZOO.get(self.fit.name, cls).task.target == cls.task.target:
            layers[name] = {k: old[k] for k in data_settings(cls.task) if k in old}
        own: Settings = {'spectral_start': 0.0}
        table = self.state.get('embedding', torch.empty(0))
        if table.dim() == 2 and 'embedding_dim' in usual:  # No size rule may change it.
            own['embedding_dim'] = table.size(1)
        return layers | {WARM: own, GIVEN: given}

    def marked(self, split: Split) -> Split:
        """Gives the training pairs a `new_mask` of those that the old fit lacks."""
        train = copy.copy(split.train)
        store = train[target_edge_type(train)]
        store.new_mask = ~self.has_learned(store.edge_index, train)
        return split._replace(train=train)

    def has_learned(self, pairs: Tensor, graph: HeteroData) -> Tensor:
        """Marks the pairs of another graph that the old fit was trained on."""
        old = self.fit.split.train
        learned = located(old[target_edge_type(old)].edge_index, old, graph)
        return torch.isin(pair_keys(pairs).cpu(), pair_keys(learned))

    def shortened(
        self, new: 'Recommender', settings: Settings, split: Split
    ) -> Settings:
        """Returns the settings of a short training, if few pairs are new. A run that
        has had them keeps them."""
        share = split.train[target_edge_type(split.train)].new_mask.float().mean()
        is_due = (
            0 < share <= FEW and self.fit.name == new.name and 'preset' not in new.given
        )
        if (
            not is_due
            or settings.get('replay', 0) is not None
            or new.cls.task.target != 'items'
        ):
            return {}
        short = SHORT | {'learning_rate': SLOWER * settings['learning_rate']}
        short['decay_epochs'] = new.given.get('epochs', short['decay_epochs'])
        has_table = 'embedding_dim' in settings
        return {k: v for k, v in short.items() if k not in new.given and has_table}

    @torch.no_grad()
    def load_into(self, model: RankingModel, task: Task) -> dict[str, Tensor]:
        """Copies the state of the same name. If it is to `freeze`, it returns each
        parameter's old entries: as rows, or where the nodes are no rows, as a mask."""
        if not model.is_trainable():  # It is solved again, on the new graph.
            if self.freeze:
                name = type(model).__name__
                raise InputError(f"{name} has no table of its own to 'freeze'")
            return {}
        old, new = self.state, model.state_dict()
        if not (parameters := dict(model.named_parameters()).keys()) & old.keys():
            raise InputError(f"'{self.path}' has no weight that this model has")
        before = self.fit.split.train
        now = task.graph if model.takes_attributes else task.split.train
        if model.takes_attributes and 'attribute_weight' in self.fit.settings:
            before = call(AttributesAsUsers, self.fit.settings)(before)
        places = dict(zip(('user', 'item'), places_in(before, now), strict=True))
        size = model.num_users, model.num_items
        nodes, kept = Renumbering(places, ops.CSR(model.edge_index, size=size)), {}
        for name in (name for name in new if name in old):
            dims = node_dims(model, name, old[name], new[name], nodes)
            if _other_lengths(old[name], dims) != _other_lengths(new[name], dims):
                if name not in parameters:
                    continue  # Training makes this state again.
                raise InputError(
                    f"'{name}' has the shape {list(old[name].shape)} in "
                    f"'{self.path}', and {list(new[name].shape)} here"
                )
            mask = carry_over(old[name], new[name], dims, nodes)
            if dims and name in parameters:
                rows = mask.reshape(len(mask), -1)[:, 0].nonzero().view(-1)
                kept[name] = (rows if list(dims) == [0] else mask.contiguous()).cpu()
        pairs = located(before[target_edge_type(before)].edge_index, before, now)
        learned, keys = pair_keys(pairs), pair_keys(model.edge_index).cpu()
        model.on_warm_start(
            len(learned) == len(keys) and bool(torch.isin(keys, learned).all())
        )
        return kept if self.freeze else {}


def _other_lengths(x: Tensor, dims: Collection[int]) -> list[int]:
    lengths = list(x.shape)
    for dim in dims:
        lengths[dim] = -1
    return lengths
