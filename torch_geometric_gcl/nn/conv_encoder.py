import copy
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch_geometric.nn.inits import reset
from torch_geometric.nn.resolver import activation_resolver

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils.errors import InputError, InputTypeError
from torch_geometric_gcl.nn.encoder import Encoder

_edges: WeakKeyDictionary = WeakKeyDictionary()  # The `edge_index` of each matrix.


class ConvEncoder(Encoder):
    r"""Any of PyG's convolutions in LightGCN's place. Each layer is a copy of
    :obj:`conv` with new weights of its own:

    .. math::
        \mathbf{E}^{(l)} = \mathrm{perturb}(\sigma(\mathrm{conv}_l(\mathbf{E}^{(l-1)},
        \mathcal{E})))

    The graph is undirected and unweighted, over the users and then the items. Every
    view makes a pass of its own over all of it.

    Args:
        conv (torch.nn.Module): A layer that is called with :obj:`(x, edge_index)` and
            keeps the table's width, as :obj:`SAGEConv(64, 64)`.
        act (str, optional): The name of :math:`\sigma`, as :obj:`"relu"`. The last
            layer has none. (default: :obj:`None`)
    """

    conv: torch.nn.Module
    takes_weights = False

    def __init__(self, conv: torch.nn.Module, act: str | None = None) -> None:
        super().__init__()
        if not isinstance(conv, torch.nn.Module):
            raise InputTypeError(
                f'An encoder needs a layer, as SAGEConv(64, 64) (got {conv!r})'
            )
        if getattr(conv, 'cached', False):
            raise InputError(f'{conv} is cached, so it would see only its first graph')
        self.act = act
        vars(self)['conv'] = conv  # Only a pattern: its weights are no part of ours.
        self.convs = torch.nn.ModuleList()
        self.activation = activation_resolver(act) if act else torch.nn.Identity()

    def reset_parameters(self) -> None:
        if self._graph is not None and len(self.convs) != self.num_layers:
            pattern = self._fitted(copy.deepcopy(self.conv).cpu())
            self.convs = torch.nn.ModuleList(
                copy.deepcopy(pattern) for _ in range(self.num_layers)
            )
        reset(self.convs)

    @torch.no_grad()
    def _fitted(self, conv: torch.nn.Module) -> torch.nn.Module:
        """One call checks the width, and makes any lazy weights."""
        x, edges = torch.ones(2, self.embedding_dim), torch.tensor([[0, 1], [1, 0]])
        try:
            if (out := conv(x, edges)).shape != x.shape:
                raise RuntimeError(f'it returns {out.size(-1)} columns')
        except (RuntimeError, TypeError, AssertionError) as error:
            raise InputError(
                f"{conv} must take (x, edge_index) and keep the table's width, "
                f"which is {self.embedding_dim} ('embedding_dim'): {error}"
            ) from error
        return conv

    def propagate(
        self, adjs: list[ops.CSR], x: Tensor, rows: Tensor | None, noises: list[float]
    ) -> list[Tensor]:
        views = []
        for noise in noises:
            layers = [x]
            for conv, adj in zip(self.convs, adjs, strict=False):
                h = conv(layers[-1], _edge_index(adj))
                h = h if conv is self.convs[-1] else self.activation(h)
                layers.append(ops.perturb(h, noise) if noise else h)
            views.append(
                [h if rows is None else h.index_select(0, rows) for h in layers]
            )
        return [torch.stack(layer) for layer in zip(*views, strict=True)]


def _edge_index(adj: ops.CSR) -> Tensor:
    """On a sampled batch, an edge that the view has dropped has the weight 0."""
    if adj not in _edges:
        with torch.inference_mode(False):
            _edges[adj] = adj.index[:, adj.weight != 0].flip(0)
    return _edges[adj]
