from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.data import Batch, HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.containers import Graph
from torch_geometric_gcl.data.relations import (
    pair_keys,
    place_of,
    with_reverses,
)
from torch_geometric_gcl.data.subset import select
from torch_geometric_gcl.transforms.base import RandomTransform
from torch_geometric_gcl.transforms.blocks import JOINED
from torch_geometric_gcl.transforms.new_edges import Blocks, Members, free_pairs
from torch_geometric_gcl.transforms.ownership import edge_attributes
from torch_geometric_gcl.transforms.stores import (
    Relation,
    Sizes,
    find_relations,
    is_undirected,
    node_groups,
    node_labels,
)

FILL_VALUES = {'e_id': -1, 'edge_layer_mask': 1}


class NewEdges(NamedTuple):
    pairs: Tensor
    like: Tensor  # For each, the old edge whose time and kind it takes.

    def mirrored(self, index: Tensor, reverse: Tensor) -> 'NewEdges':
        """Returns them backwards, each like the reverse of its old edge, if any."""
        like = place_of(pair_keys(index[:, self.like].flip(0)), pair_keys(reverse))
        return NewEdges(self.pairs.flip(0), like.clamp(min=0))


class EdgeAddition(RandomTransform):
    r"""Appends random edges, the edge perturbation of `GraphCL
    <https://arxiv.org/abs/2010.13902>`_. They are uniform over the pairs that
    have no edge yet, distinct, and never self-loops.

    A reverse relation gets the same pairs, an undirected graph stays
    undirected, and in a batch no edge joins two graphs. In a graph with a
    :obj:`node_type`, two types get new edges in proportion to their old ones.

    A new edge takes its time, its rating and its whole numbers, such as an
    :obj:`edge_type`, from a random old edge between the same types.

    Args:
        p (float, optional): The number of new edges, as a share of the old;
            fewer if no more pairs are free. (default: :obj:`0.1`)
        edge_type (Tuple[str, str, str] or str, optional): The one relation to
            add to, with its reverse. (default: all)
        fill_values (Dict[str, float], optional): The new edges' attributes, by
            name. (default: :obj:`1` for :obj:`edge_weight`, :obj:`-1` for
            :obj:`e_id`, and :obj:`0` for what is not taken from an old edge)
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

    def _view(self, data: Graph) -> Graph:
        relations, sizes = find_relations(data, self.edge_type)
        new: dict[Any, NewEdges] = {}
        for relation in relations:
            key, index = relation.store._key, relation.edge_index
            if key in new:
                continue
            keys = with_reverses(data, key)[1:] if isinstance(data, HeteroData) else []
            back = {
                r.store._key: r.edge_index for r in relations if r.store._key in keys
            }
            known = torch.cat([index, *(x.flip(0) for x in back.values())], dim=1)
            new[key] = self._new_edges(data, relation, sizes, known)
            new |= {name: new[key].mirrored(index, x) for name, x in back.items()}
        for relation in relations:
            self._append(data, relation, new[relation.store._key])
        return data

    def _new_edges(
        self, data: Graph, relation: Relation, sizes: Sizes, known: Tensor
    ) -> NewEdges:
        """Returns the new edges between each two groups of nodes that have edges."""
        _, source, target, index = relation
        index, device = index.long(), index.device
        if not index.numel():
            return NewEdges(index, index[0])

        def draw(count: int) -> Tensor:
            return self.draw(torch.randint, 2**62, (count,), device=device)

        sources = targets = Members.by(node_groups(data, source, sizes[source], device))
        if source != target:
            targets = Members.by(node_groups(data, target, sizes[target], device))
        row, col = (
            x.group.index_select(0, y)
            for x, y in zip((sources, targets), index, strict=True)
        )
        edges = Members.by(row << 32 | col)
        first = edges.entries[edges.ptr[:-1]]
        row, col = row[first], col[first]
        graph, other = (
            node_labels(data, name, sizes[name], 'batch', device)
            for name in (source, target)
        )
        if isinstance(data, Batch) and not graph[index[0, first]].equal(
            other[index[1, first]]
        ):
            raise InputError(JOINED)
        is_mirrored = has_loops = (row == col) & (source == target)
        if source == target:
            is_mirrored = is_undirected(index, graph)[index[0, first]]
        is_half = has_loops & is_mirrored
        wanted = (self.p * edges.sizes / (1 + is_half)).round().long()
        wanted = wanted.masked_fill(is_mirrored & (row > col), 0)

        blocks = Blocks(row, col, wanted, has_loops, is_half)
        pairs, block = free_pairs(blocks, sources, targets, known, draw)
        like = edges.nth(block, draw(len(block)) % edges.sizes[block])
        twice = is_mirrored[block]
        back = NewEdges(pairs[:, twice], like[twice]).mirrored(index, index)
        return NewEdges(torch.cat([pairs, back.pairs], 1), torch.cat([like, back.like]))

    def _append(self, data: Graph, relation: Relation, new: NewEdges) -> None:
        store, index = relation.store, relation.edge_index
        for name, dim in edge_attributes(data, store).items():
            value = store[name]
            if name == 'edge_index':
                store[name] = torch.cat([index, new.pairs.to(index.dtype)], dim=1)
                if isinstance(value, EdgeIndex):
                    store[name] = EdgeIndex(
                        store[name], sparse_size=value.sparse_size()
                    )
                continue
            added = self._values(name, value, dim, new.like)
            if isinstance(value, list | tuple):
                store[name] = [*value, *added]
            else:
                join = torch.cat if isinstance(value, Tensor) else np.concatenate
                store[name] = join([value, added], dim)
        store.pop('num_sampled_edges', None)  # A new edge belongs to no hop.

    def _values(self, name: str, value: Any, dim: int, like: Tensor) -> Any:
        """Returns an attribute's values for the new edges."""
        if name not in self.fill_values and _has_no_zero(name, value) and len(value):
            return select(value, dim, like)
        fill = self.fill_values.get(name, int(name.startswith('edge_weight')))
        if isinstance(value, list | tuple):
            return [fill] * len(like)
        shape = list(value.shape)
        shape[dim] = len(like)
        if isinstance(value, Tensor):
            return value.new_full(shape, fill)
        return np.full(shape, fill, value.dtype)


def _has_no_zero(name: str, value: Any) -> bool:
    """Returns whether 0 would be a time, a rating or an id like any other."""
    is_whole = 'int' in str(getattr(value, 'dtype', ''))
    is_named = name == 't' or 'time' in name or 'rating' in name
    return is_named or (is_whole and not name.startswith('edge_weight'))
