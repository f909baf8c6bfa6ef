from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.data import Batch, HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.data.relations import (
    first_occurrence,
    mirrors,
    pair_keys,
    with_reverses,
)
from torch_geometric_gcl.transforms.base import RandomTransform
from torch_geometric_gcl.transforms.stores import (
    Graph,
    Relation,
    edge_attributes,
    find_relations,
    graph_by_graph,
)

FILL_VALUES = {'edge_weight': 1, 'e_id': -1, 'edge_layer_mask': 1}


class EdgeAddition(RandomTransform):
    r"""Appends random edges, the edge perturbation of `GraphCL
    <https://arxiv.org/abs/2010.13902>`_. They are uniform over the pairs that
    have no edge yet, distinct, and never self-loops.

    A reverse relation gets the same pairs, an undirected graph stays
    undirected, and in a batch no edge joins two graphs.

    Args:
        p (float, optional): The number of new edges, as a share of the old;
            fewer if no more pairs are free. (default: :obj:`0.1`)
        edge_type (Tuple[str, str, str] or str, optional): The one relation to
            add to, with its reverse. (default: all)
        fill_values (Dict[str, float], optional): The new edges' attributes, by
            name. (default: :obj:`1` for :obj:`edge_weight`, :obj:`-1` for
            :obj:`e_id`, and otherwise :obj:`0`)
        generator (torch.Generator, optional): The source of randomness.
            (default: :obj:`None`)
    """

    def __init__(
        self,
        p: float = 0.1,
        *,
        edge_type: EdgeType | str | None = None,
        fill_values: Mapping[str, Any] | None = None,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__(generator)
        self.p = check.rate('p', p)
        self.edge_type = edge_type
        self.fill_values = {**FILL_VALUES, **(fill_values or {})}

    def forward(self, data: Graph) -> Graph:
        if isinstance(data, Batch):
            return graph_by_graph(data, self)
        relations, sizes = find_relations(data, self.edge_type)
        new: dict[Any, Tensor] = {}
        for relation in relations:
            key, known = relation.store._key, relation.edge_index
            if key in new:
                continue
            back = with_reverses(data, key)[1:] if isinstance(data, HeteroData) else []
            flipped = [r.edge_index.flip(0) for r in relations if r.store._key in back]
            size = sizes[relation.source], sizes[relation.target]
            new[key] = self._new_pairs(relation, torch.cat([known, *flipped], 1), size)
            new |= {other: new[key].flip(0) for other in back}
        for relation in relations:
            self._append(data, relation, new[relation.store._key])
        return data

    def _new_pairs(
        self, relation: Relation, known: Tensor, size: tuple[int, int]
    ) -> Tensor:
        index, square = relation.edge_index, relation.source == relation.target
        undirected = square and mirrors(index, index)
        count = round(self.p * index.size(1) / (2 if undirected else 1))
        taken, found = pair_keys(known), index[:, :0].long()
        cells, tries = size[0] * size[1], 2 * count
        while found.size(1) < count:
            # Once the tries rival the cells, all cells are tried, and that ends it.
            whole = tries >= cells // 2
            args = (
                (torch.randperm, cells) if whole else (torch.randint, cells, (tries,))
            )
            cell = self.draw(*args, device=index.device)
            pairs = torch.stack([cell // size[1], cell % size[1]])
            if square:
                pairs = pairs[
                    :, pairs[0] < pairs[1] if undirected else pairs[0] != pairs[1]
                ]
            keys = pair_keys(pairs)
            found = pairs[:, first_occurrence(keys) & ~torch.isin(keys, taken)]
            if whole:
                break
            tries *= 4
        found = found[:, :count].to(index.dtype)
        return torch.cat([found, found.flip(0)], dim=1) if undirected else found

    def _append(self, data: Graph, relation: Relation, pairs: Tensor) -> None:
        store, count = relation.store, pairs.size(1)
        for name, dim in edge_attributes(data, store).items():
            value, fill = store[name], self.fill_values.get(name, 0)
            if name == 'edge_index':
                store[name] = torch.cat([relation.edge_index, pairs], dim=1)
                if isinstance(value, EdgeIndex):
                    store[name] = EdgeIndex(
                        store[name], sparse_size=value.sparse_size()
                    )
            elif isinstance(value, list | tuple):
                store[name] = [*value, *[fill] * count]
            else:
                shape = list(value.shape)
                shape[dim] = count
                store[name] = (
                    torch.cat([value, value.new_full(shape, fill)], dim)
                    if isinstance(value, Tensor)
                    else np.concatenate([value, np.full(shape, fill, value.dtype)], dim)
                )
        if 'num_sampled_edges' in store:  # A new edge belongs to no hop.
            del store.num_sampled_edges
