import copy
import re
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.transforms import BaseTransform
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl.data.items import as_number
from torch_geometric_gcl.data.nodes import tie_keys, with_nodes
from torch_geometric_gcl.data.relations import (
    checked_pairs,
    node_ids,
    reverses,
    target_edge_type,
)
from torch_geometric_gcl.data.reviews import text_vectors
from torch_geometric_gcl.data.weights import pair_weights
from torch_geometric_gcl.ops.sparse_ranking import top_k_of_product
from torch_geometric_gcl.serving.catalogue import split_tags

NUM_BINS, NUM_NEIGHBORS = 10, 10
COMMON = 1000  # A word of more items says little, and would take quadratic time.
MARK = '\0'  # It starts the id of each added user, and none of a log.

Groups = tuple[list[str], Tensor]  # Their names, and pairs of a group and a row.


class AttributesAsUsers(BaseTransform):
    r"""Lets any graph model learn from the graph's :obj:`item_table` (see
    :func:`~torch_geometric_gcl.data.add_item_table`), by adding nodes after the last
    user. Items that share such a node grow alike, even without any interaction.

    - Each category, each tag and each tenth of a column of numbers becomes one more
      user, who has the items that it describes.
    - For text, each item's ten nearest items by cosine, itself among them, become the
      items of one more user. This is the fixed neighbour graph of `FREEDOM
      <https://arxiv.org/abs/2211.06924>`_, as a part of the bipartite graph.

    A node that would have only one item is left out. The relation keeps only its
    :obj:`edge_index` and :obj:`edge_weight`, and its reverses are removed. A graph
    without a table is returned as it is.

    Args:
        attribute_weight (float, optional): The mean weight of an edge to an attribute,
            where an interaction has 1. (default: :obj:`1.0`)
        text_weight (float, optional): The weight that an item's ten edges to its
            neighbours have together. (default: :obj:`1.0`)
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
        if (table := getattr(data, 'item_table', None)) is None:
            return data
        key = target_edge_type(data, self.edge_type)
        pairs, num_users, _ = checked_pairs(data, key)
        index = {name: n for n, name in enumerate(node_ids(data, key[2]))}
        node = torch.tensor([index.get(name, -1) for name in table['id']])
        own = pair_weights(data, key)
        weights = [torch.ones_like(pairs[0]).float() if own is None else own]
        edges = [pairs]
        ids: list[str] = []
        for weight, exponent, (names, (group, row)) in self._groups(table):
            group, item = group[node[row] >= 0], node[row][node[row] >= 0]
            is_shared = (count := group.bincount(minlength=len(names))) > 1
            place = is_shared.cumsum(0) - 1 + num_users + len(ids)
            added = torch.stack([place[group], item])[:, is_shared[group]]
            ids += [MARK + names[n] for n in is_shared.nonzero().view(-1).tolist()]
            edges.append(added.to(pairs.device))
            share = count[group[is_shared[group]]].float() ** -exponent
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

    def _groups(self, table: dict) -> Iterator[tuple[float, float, Groups]]:
        """Returns the links of the attributes, and of the text, with their weight and
        exponent."""
        texts: list[list[str]] = []
        values: list[list[str]] = [[] for _ in table['id']]
        for title, cells in table['cells'].items():
            kind = table['kinds'][title]
            if kind == 'text':
                texts.append(cells)
            elif kind != 'label' and self.attribute_weight:
                cells = _bins(cells) if kind == 'number' else cells
                for own, cell in zip(values, cells, strict=True):
                    own += (f'{title}={tag}' for tag in split_tags(cell))
        yield self.attribute_weight, self.attribute_exponent, _grouped(values)
        if texts and self.text_weight:
            joined = tuple(' '.join(row) for row in zip(*texts, strict=True))
            pairs = _neighbors(joined, tuple(table['id']), self.text_encoder)
            names = [f'near {name}' for name in table['id']]
            yield self.text_weight / NUM_NEIGHBORS, 0, (names, pairs)

    def __repr__(self) -> str:
        return f'{type(self).__name__}({self.attribute_weight}, {self.text_weight})'


def table_weights(data: HeteroData) -> list[str]:
    """Returns the keywords that have an effect on this graph."""
    kinds = set(getattr(data, 'item_table', {}).get('kinds', {}).values()) - {'label'}
    return ['attribute_weight'] * bool(kinds - {'text'}) + ['text_weight'] * (
        'text' in kinds
    )


def _grouped(rows: list[list[str]]) -> Groups:
    index: dict[str, int] = {}
    pairs = [
        (index.setdefault(value, len(index)), row)
        for row, values in enumerate(rows)
        for value in dict.fromkeys(values)
    ]
    return list(index), torch.tensor(pairs, dtype=torch.long).view(-1, 2).T


def _bins(cells: list[str]) -> list[str]:
    x = np.array([as_number(cell) for cell in cells])
    ordered = np.sort(x[~np.isnan(x)])
    tenth = NUM_BINS * np.searchsorted(ordered, x) // max(len(ordered), 1)
    return [f'tenth {n + 1}' * bool(cell) for n, cell in zip(tenth, cells, strict=True)]


@lru_cache(1)  # A search builds many models on one table.
def _neighbors(
    texts: tuple[str, ...], ids: tuple[str, ...], encoder: str | None
) -> Tensor:
    """Returns pairs of a row and one of its nearest rows. A row without text has
    none."""
    rows, k = torch.arange(len(texts)), NUM_NEIGHBORS - 1
    itself = ops.CSR(rows.expand(2, -1), size=(len(rows), len(rows)))
    if encoder is not None:
        x = F.normalize(text_vectors(texts, encoder))
        cosine, near = ops.top_k(x, x, k, exclude=itself)
    else:
        words, (word, row) = _grouped([re.findall(r'\w+', x.casefold()) for x in texts])
        count = word.bincount(minlength=len(words))
        word, row = word[count[word] <= COMMON], row[count[word] <= COMMON]
        weight = (len(rows) / count[word]).log()  # TF-IDF, with each word once.
        length = weight.new_zeros(len(rows)).index_add_(0, row, weight.square()).sqrt()
        weight = weight / length[row].clamp(min=1e-12)
        bag = ops.CSR(torch.stack([row, word]), weight, size=(len(rows), len(words)))
        cosine, near = top_k_of_product(
            bag, bag.t(), rows, k, itself, None, tie_keys(ids)
        )
    row, rank = (cosine > 0).nonzero().T
    return torch.cat([rows.expand(2, -1), torch.stack([row, near[row, rank]])], 1)
