from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.nn.losses import InfoNCELoss


class GraphContrast(torch.nn.Module):
    r"""Adds contrast to a model that you already have, as in `SGL
    <https://arxiv.org/abs/2010.10783>`_: encodes two views of a graph, and
    returns the :class:`InfoNCELoss` between them, to add to your loss.

    .. code-block:: python

        contrast = GraphContrast(model, EdgeDropout(0.2))
        loss = your_loss + 0.1 * contrast(data)

    Each group of nodes is contrasted within itself, and the groups' means are
    added. Time grows with the square of a group, so on a large graph name the
    nodes of your batch.

    Args:
        encoder (callable): Returns a row per node; for a
            :class:`~torch_geometric.data.HeteroData`, a dictionary of them.
        transform (callable): Draws a view that keeps the nodes' ids, or, as
            :class:`~torch_geometric_gcl.transforms.MultiView` does, both views.
        temperature (float, optional): :math:`\tau`. (default: :obj:`0.2`)
        inputs (List[str], optional): The attributes of a view that the encoder
            takes, in order; of a :class:`~torch_geometric.data.HeteroData`, as
            dictionaries. (default: :obj:`("x", "edge_index")`)
        projector (torch.nn.Module, optional): A head that is applied before the
            contrast. (default: :obj:`None`)
    """

    def __init__(
        self,
        encoder: Callable,
        transform: Callable,
        temperature: float = 0.2,
        *,
        inputs: Sequence[str] = ('x', 'edge_index'),
        projector: torch.nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.transform = transform
        self.inputs = [inputs] if isinstance(inputs, str) else list(inputs)
        self.projector = torch.nn.Identity() if projector is None else projector
        self.contrast = InfoNCELoss(temperature)

    def forward(
        self,
        data: Data | HeteroData,
        nodes: Tensor | Sequence[Tensor] | Mapping[str, Tensor] | None = None,
    ) -> Tensor:
        r"""Returns the contrastive term, a scalar.

        Args:
            data (Data or HeteroData): The graph or mini-batch.
            nodes (torch.Tensor or list or dict, optional): The indices of the
                nodes to contrast: one group, a list of groups, or a group for
                each node type. A repeated node counts once. (default: all, with
                each type as a group)
        """
        views = self.transform(data)
        if not isinstance(views, tuple | list):
            views = views, self.transform(data)
        if len(views) != 2:
            raise ValueError(f"'transform' must give two views (got {len(views)})")
        first, second = (self.encoder(*self._arguments(view)) for view in views)

        groups: list[tuple[Tensor, Tensor, Any]]
        if isinstance(first, Mapping):
            by_type = dict.fromkeys(first) if nodes is None else nodes
            if not isinstance(by_type, Mapping) or not by_type.keys() <= first.keys():
                raise ValueError(f"'nodes' must map some of {list(first)} to indices")
            groups = [(first[name], second[name], by_type[name]) for name in by_type]
        else:
            indices = nodes if isinstance(nodes, list | tuple) else [nodes]
            groups = [(first, second, index) for index in indices]
        return torch.stack([self._term(*group) for group in groups]).sum()

    def _arguments(self, view: Data | HeteroData) -> list[Any]:
        for name in self.inputs:
            if not any(name in store for store in view.stores):
                raise ValueError(f"'data' has no '{name}': name the encoder's 'inputs'")
        hetero = isinstance(view, HeteroData)
        return [view.collect(name) if hetero else view[name] for name in self.inputs]

    def _term(self, query: Tensor, key: Tensor, index: Tensor | None) -> Tensor:
        check.tensor("the encoder's second view", key, 'float', query.shape)
        if index is not None:
            check.tensor('nodes', index, 'index', (None,), query.device)
            check.in_range('nodes', index, len(query))
            query, key = query.index_select(0, index), key.index_select(0, index)
        return self.contrast(self.projector(query), self.projector(key), index)
