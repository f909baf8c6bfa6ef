import copy
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.transforms import BaseTransform
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl.data.further import VECTORS
from torch_geometric_gcl.data.nodes import tie_keys, with_nodes
from torch_geometric_gcl.data.relations import (
    checked_pairs,
    node_ids,
    reverses,
    target_edge_type,
)
from torch_geometric_gcl.data.reviews import text_vectors
from torch_geometric_gcl.data.weights import pair_weights
from torch_geometric_gcl.ops.nearest import diagonal, nearest_rows
from torch_geometric_gcl.serving.catalogue import as_number, split_tags

NUM_BINS, NUM_NEIGHBORS = 10, 10
COMMON = 1000  # A word of more items says little, and would take quadratic time.
MARK = '\0'  # It starts the id of each added user, and none of a log.
ATTRIBUTES = 'category', 'tags', 'number'

Neighbors = tuple[Tensor, Tensor]  # Pairs of a row and a near one, and their cosines.


class Groups(NamedTuple):
    """Holds their names, pairs of a group and a row, and a weight for each pair."""

    names: list[str]
    pairs: Tensor
    weight: Tensor | None = None


class AttributesAsUsers(BaseTransform):
    r"""Lets any graph model learn from the graph's :obj:`item_table` (see
    :func:`~torch_geometric_gcl.data.add_item_table`), by adding nodes after the last
    user. Items that share such a node grow alike, even without any interaction.

    - Each category, each tag and each tenth of a column of numbers becomes one more
      user, who has the items that it describes.
    - For text, and for each column of vectors, an item's ten nearest items, itself
      among them, become the items of one more user. A neighbour weighs in proportion
      to the square of its cosine, and the items themselves have half of all the
      weight, however small the cosines are. This is the fixed neighbour graph of
      `FREEDOM <https://arxiv.org/abs/2211.06924>`_, as a part of the bipartite graph.

    A node that would have only one item is left out. The relation keeps only its
    :obj:`edge_index` and :obj:`edge_weight`, and its reverses are removed. A graph
    without a table is returned as it is.

    Args:
        attribute_weight (float, optional): The mean weight of an edge to an attribute,
            where an interaction has 1. (default: :obj:`1.0`)
        text_weight (float, optional): The weight that an item's ten edges to its
            neighbours, by text or by vector, have together on average. (default:
            :obj:`1.0`)
        attribute_exponent (float, optional): An attribute's weight falls with this
            power of the number of its items, so that a brand counts for more than a
            department. (default: :obj:`0.5`)
        text_encoder (str, optional): A model for
            :func:`~torch_geometric_gcl.data.encode_texts`. (default: texts are compared
            by their rarer words, which needs no download)
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
    """

    def __init__(
        self,
        attribute_weight: float = 1.0,
        text_weight: float = 1.0,
        *,
        attribute_exponent: float = 0.5,
        text_encoder: str | None = None,
        edge_type: EdgeType | str | None = None,
    ) -> None:
        self.attribute_weight = check.non_negative('attribute_weight', attribute_weight)
        self.text_weight = check.non_negative('text_weight', text_weight)
        self.attribute_exponent = check.finite('attribute_exponent', attribute_exponent)
        self.text_encoder, self.edge_type = text_encoder, edge_type

    def forward(self, data: HeteroData) -> HeteroData:
        if getattr(data, 'item_table', None) is None:
            return data
        key = target_edge_type(data, self.edge_type)
        pairs, num_users, _ = checked_pairs(data, key)
        node = _nodes(data, key)
        own = pair_weights(data, key)
        weights = [torch.ones_like(pairs[0]).float() if own is None else own]
        edges = [pairs]
        ids: list[str] = []
        for weight, exponent, (names, (group, row), each) in self._groups(data, key):
            is_kept = node[row] >= 0
            is_shared = (count := group[is_kept].bincount(minlength=len(names))) > 1
            is_kept &= is_shared[group]
            place = is_shared.cumsum(0) - 1 + num_users + len(ids)
            added = torch.stack([place[group], node[row]])[:, is_kept]
            ids += [MARK + names[n] for n in is_shared.nonzero().view(-1).tolist()]
            edges.append(added.to(pairs.device))
            share = count[group[is_kept]].float() ** -exponent
            share = share if each is None else share * each[is_kept]
            weights.append((weight * share / share.mean()).to(pairs.device))
        if not ids:
            return data
        data = copy.copy(with_nodes(data, key, 0, ids))
        for relation in (*reverses(data, key), key):
            del data[relation]
        data[key].edge_index = torch.cat(edges, 1)
        data[key].edge_weight = torch.cat(weights)
        data.target_edge_type, data.item_table = key, None
        return data

    def with_neighbors(self, data: HeteroData) -> HeteroData:
        r"""Returns the graph with its items' nearest neighbours in its
        :obj:`item_table`, so that no later call searches for them again."""
        if getattr(data, 'item_table', None) is None or not self.text_weight:
            return data
        found = self._neighbors(data, target_edge_type(data, self.edge_type))
        data = copy.copy(data)
        saved = {'encoder': self.text_encoder, 'found': found}
        data.item_table = data.item_table | {'neighbors': saved}
        return data

    def _groups(
        self, data: HeteroData, key: EdgeType
    ) -> Iterator[tuple[float, float, Groups]]:
        """Yields the groups of the attributes, and of each search for neighbours, with
        their weight and exponent."""
        table = data.item_table
        values: list[list[str]] = [[] for _ in table['id']]
        for title, cells in table['cells'].items():
            if (kind := table['kinds'][title]) in ATTRIBUTES and self.attribute_weight:
                cells = _bins(cells) if kind == 'number' else cells
                for own, cell in zip(values, cells, strict=True):
                    own += (f'{title}={tag}' for tag in split_tags(cell))
        yield self.attribute_weight, self.attribute_exponent, _grouped(values)
        found = self._neighbors(data, key) if self.text_weight else {}
        is_even = table.get('has_even_neighbors')  # A saved run may have them.
        for prefix, (pairs, cosine) in found.items():
            names = [f'{prefix} {name}' for name in table['id']]
            each = None if is_even else _neighbor_weights(pairs, cosine).cpu()
            yield self.text_weight / NUM_NEIGHBORS, 0, Groups(names, pairs.cpu(), each)

    def _neighbors(self, data: HeteroData, key: EdgeType) -> dict[str, Neighbors]:
        """Searches the texts, and each column of vectors."""
        table, found = data.item_table, {}
        if (saved := table.get('neighbors')) and saved['encoder'] == self.text_encoder:
            return saved['found']
        kinds = table['kinds']
        if texts := [
            x for title, x in table['cells'].items() if kinds[title] == 'text'
        ]:
            joined = tuple(' '.join(row) for row in zip(*texts, strict=True))
            found['near'] = _by_text(joined, tuple(table['id']), self.text_encoder)
        for title in (title for title in kinds if kinds[title] == 'vector'):
            if (x := data[key[2]].get(title + VECTORS)) is not None:
                found[f'{title} near'] = _by_vector(x.cpu()[_nodes(data, key)])
        return found

    def __repr__(self) -> str:
        return f'{type(self).__name__}({self.attribute_weight}, {self.text_weight})'


def table_weights(data: HeteroData) -> list[str]:
    """Returns the keywords that have an effect on this graph."""
    kinds = {*getattr(data, 'item_table', {}).get('kinds', {}).values()}
    used = {'attribute_weight': ATTRIBUTES, 'text_weight': ('text', 'vector')}
    return [name for name in used if kinds.intersection(used[name])]


def _nodes(data: HeteroData, key: EdgeType) -> Tensor:
    """Returns the item of each row of the table, or -1."""
    index = {name: n for n, name in enumerate(node_ids(data, key[2]))}
    return torch.tensor([index.get(name, -1) for name in data.item_table['id']])


def _grouped(rows: list[list[str]]) -> Groups:
    index: dict[str, int] = {}
    pairs = [
        (index.setdefault(value, len(index)), row)
        for row, values in enumerate(rows)
        for value in dict.fromkeys(values)
    ]
    return Groups([*index], torch.tensor(pairs, dtype=torch.long).view(-1, 2).T)


def _bins(cells: list[str]) -> list[str]:
    x = np.array([as_number(cell) for cell in cells])
    ordered = np.sort(x[~np.isnan(x)])
    tenth = NUM_BINS * np.searchsorted(ordered, x) // max(len(ordered), 1)
    return [
        '' if np.isnan(y) else f'tenth {n + 1}' for n, y in zip(tenth, x, strict=True)
    ]


@lru_cache(1)  # A search builds many models on one table.
def _by_text(
    texts: tuple[str, ...], ids: tuple[str, ...], encoder: str | None
) -> Neighbors:
    """Without an encoder, it compares the words by TF-IDF, and counts each once."""
    if encoder is not None:
        return _by_vector(text_vectors(texts, encoder))
    size = len(texts)
    words, (word, row), _ = _grouped([re.findall(r'\w+', x.casefold()) for x in texts])
    count = word.bincount(minlength=len(words))
    word, row = word[count[word] <= COMMON], row[count[word] <= COMMON]
    weight = (size / count[word]).log()
    length = weight.new_zeros(size).index_add_(0, row, weight.square()).sqrt()
    weight = weight / length[row].clamp(min=1e-12)
    bag = ops.CSR(torch.stack([row, word]), weight, size=(size, len(words)))
    found = ops.top_k_of_product(
        bag,
        bag.t(),
        NUM_NEIGHBORS - 1,
        exclude=diagonal(size, bag.device),
        priority=tie_keys(ids),
    )
    return _with_itself(*found)


def _by_vector(x: Tensor) -> Neighbors:
    return _with_itself(*nearest_rows(x, NUM_NEIGHBORS - 1, with_itself=False))


def _neighbor_weights(pairs: Tensor, cosine: Tensor) -> Tensor:
    """Long texts have small cosines, beside which an item's own 1 would drown them."""
    is_own, weight = pairs[0] == pairs[1], cosine.square()
    return weight.where(~is_own, weight[~is_own].sum() / is_own.sum())


def _with_itself(cosine: Tensor, near: Tensor) -> Neighbors:
    """A row that has nothing in common with any other keeps only itself."""
    row, rank = (cosine > 0).nonzero().T
    own, others = torch.arange(len(near)), torch.stack([row, near[row, rank]])
    pairs = torch.cat([own.expand(2, -1), others], 1)
    return pairs, F.pad(cosine[row, rank].float(), (len(own), 0), value=1)
