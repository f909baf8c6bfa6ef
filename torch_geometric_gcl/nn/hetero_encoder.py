"""A user's own encoder over all node types and relations of a graph."""

import copy
import warnings
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module, Parameter, ParameterDict
from torch_geometric.data import HeteroData
from torch_geometric.nn import HANConv, HeteroConv, HGTConv, MessagePassing
from torch_geometric.transforms import Compose
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.relations import count_nodes, relations, reverses
from torch_geometric_gcl.data.split import on_device
from torch_geometric_gcl.nn.encoder import Encoder
from torch_geometric_gcl.nn.graph_contrast import encoding
from torch_geometric_gcl.nn.link_contrast import two_sides
from torch_geometric_gcl.transforms import NodeDropout

#: A training step hides all edges of this share of the nodes with features, so that the
#: encoder also learns to do without, as it must for a new node.
COLD = 0.15


class HeteroEncoder(Module):
    """Gives a copy of a `module` the whole graph. A node type without `x` gets learned
    rows: users and items those of the model's table, and any other type its own."""

    def __init__(
        self, module: Module, data: HeteroData, key: EdgeType, embedding_dim: int
    ) -> None:
        super().__init__()
        self.module, self._key = copy.deepcopy(module), key
        self._data = data = _with_reverse(data, key)
        self._size = [count_nodes(data, name) for name in key[::2]]
        cold = [NodeDropout(COLD, node_type=x) for x in key[::2] if 'x' in data[x]]
        self._view = Compose(cold)
        self.tables = ParameterDict()
        for name in sorted({end for x in relations(data) for end in x[::2]}):
            if name not in key[::2] and 'x' not in data[name]:
                rows = torch.randn(count_nodes(data, name), embedding_dim)
                self.tables[name] = Parameter(rows / embedding_dim**0.5)
        self.to(device := data[key].edge_index.device)
        self._try(torch.zeros(sum(self._size), embedding_dim, device=device))

    def readout(self, table: Tensor, start: int = 0) -> Tensor:
        """Returns the module's rows of the users, and then those of the items."""
        if self._data[self._key].edge_index.device != table.device:
            self._data = on_device(self._data, table.device)
        data = copy.copy(self._data)
        data = self._view(data) if self.training else data
        own = dict(zip(self._key[::2], table.split(self._size), strict=True))
        for name, rows in {**self.tables, **own}.items():
            if 'x' not in data[name]:
                data[name].x = rows
        inputs = encoding.infer_inputs(self.module, data, is_pooled=False)
        with torch.autocast(table.device.type, enabled=False):
            z = encoding.encode(self.module, data, inputs)
        return torch.cat(two_sides(z, self._key, self._size))

    def has_features(self, side: int) -> Tensor:
        """Marks the users, or the items, that it can encode without a pair."""
        x = self._data[self._key[2 * side]].get('x')
        if x is None:
            return torch.zeros(self._size[side], dtype=torch.bool)
        return x.to_dense().reshape(len(x), -1).any(1)

    def check_mode(self, mode: str) -> None:
        raise InputError(
            'An encoder of your own needs the whole graph: start it without torchrun'
        )

    @torch.no_grad()
    def _try(self, table: Tensor) -> None:
        """Checks the module by one call, which also makes any lazy weights."""
        self.eval()
        try:
            self.readout(table)
        except (RuntimeError, TypeError, ValueError, AttributeError, KeyError) as error:
            raise InputError(
                f'The encoder fails on the relations {relations(self._data)}, where a '
                f"node type without 'x' has {table.size(1)} columns ('embedding_dim'): "
                f'{type(error).__name__}: {error}'
            ) from error
        self.train()


def is_hetero_encoder(module: Any) -> bool:
    """Returns whether a module takes the node types apart, as those of `to_hetero` do,
    and is no layer to stack."""
    if not isinstance(module, Module) or isinstance(module, Encoder):
        return False
    kinds = torch.fx.GraphModule, HeteroConv, HGTConv, HANConv
    if any(isinstance(part, kinds) for part in module.modules()):
        return True
    names = [parameter.name for parameter in encoding.parameters_of(module)]
    if any(name.endswith('_dict') or name == 'data' for name in names):
        return True
    return not isinstance(module, MessagePassing) and _needs_dictionaries(module)


@torch.no_grad()
def _needs_dictionaries(module: Module) -> bool:
    """Returns whether a module fails on plain tensors, and not for their widths."""
    try:
        with torch.random.fork_rng([]), warnings.catch_warnings(action='ignore'):
            copy.deepcopy(module).cpu()(torch.ones(2, 1), torch.eye(2).long())
    except (TypeError, IndexError, AttributeError):
        return len(encoding.parameters_of(module)) > 1
    except (RuntimeError, ValueError, AssertionError):
        pass
    return False


def input_width(module: Any) -> int | None:
    """Returns the one width that a module from `to_hetero` takes, unless it is lazy."""
    if not isinstance(module, torch.fx.GraphModule):
        return None
    called = (node.target for node in module.graph.nodes if node.op == 'call_module')
    for layer in map(module.get_submodule, map(str, called)):
        width = getattr(layer, 'in_channels', getattr(layer, 'in_features', None))
        if width is not None:
            return width if isinstance(width, int) and width > 0 else None
    return None


def _with_reverse(data: HeteroData, key: EdgeType) -> HeteroData:
    """Lets messages reach the users, by the relation that `ToUndirected` would add."""
    data = copy.copy(data)
    if not reverses(data, key):
        store, back = data[key], data[key[2], f'rev_{key[1]}', key[0]]
        back.update({name: store[name] for name in store.edge_attrs()})
        back.edge_index = store.edge_index.flip(0)
    return data
