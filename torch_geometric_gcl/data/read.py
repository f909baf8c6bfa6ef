"""From a user's files to a graph."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_gcl.data.interactions import (
    ATTRIBUTES,
    EDGE_TYPE,
    add_knowledge,
    as_pairs,
    bundle_graph,
    interaction_graph,
    set_labels,
)
from torch_geometric_gcl.data.tables import Column, find_file, open_tables

USER = Column('user', 'user', ('uid', 'customer', 'customerid', 'reviewerid'))
ITEM = Column('item', 'item', ('iid', 'product', 'productid', 'movieid', 'asin'))
BUNDLE = Column('bundle', 'bundle')
RATING = Column('rating', 'number', ('overall', 'stars'))
REVIEW = Column('review', 'text', ('reviewtext', 'text'), optional=True)
LABEL = Column('label', 'number', ('click', 'clicked'), optional=True)
TRIPLE = (
    Column('head', 'entity'),
    Column('relation', 'relation'),
    Column('tail', 'entity'),
)

Table = dict[str, np.ndarray]


def read_interactions(path: str | Path) -> HeteroData:
    r"""Reads an interaction log as a graph with the relation
    :obj:`("user", "interacts", "item")`.

    Ids are text, listed by node type in :obj:`data.raw_ids`. A file is a table
    whose header names a :obj:`user` and an :obj:`item` column, or a :obj:`.txt`
    file with lines :obj:`user item item ...`.

    Args:
        path (str or Path): A file, or a folder with the files :obj:`train`
            and, optionally, :obj:`valid` and :obj:`test`. These become
            :obj:`edge_index`, :obj:`valid_edge_label_index` and
            :obj:`edge_label_index`. Ids that only the test file has get no
            node, and are numbered from :obj:`num_nodes` on.
    """
    tables, ids = _read(path, [USER, ITEM])
    return interaction_graph(_parts(tables, 'item'), ids['user'], ids['item'])


def read_reviews(path: str | Path) -> HeteroData:
    r"""Reads ratings and reviews, such as any Amazon review file, as
    :func:`read_interactions` does. The edges get a :obj:`rating` and, if there
    is such a column, the text of each :obj:`review`. The reviews of a
    :obj:`valid` or :obj:`test` file are dropped.

    Args:
        path (str or Path): A file, or a folder of split files, with the columns
            :obj:`user`, :obj:`item`, :obj:`rating` and optionally :obj:`review`.
    """
    tables, ids = _read(path, [USER, ITEM, RATING, REVIEW])
    data = interaction_graph(_parts(tables, 'item'), ids['user'], ids['item'])
    names = {'train': 'rating', 'valid': 'valid_edge_label', 'test': 'edge_label'}
    for part, table in tables.items():
        data[EDGE_TYPE][names[part]] = torch.from_numpy(table['rating'])
    if 'review' in tables['train']:
        data[EDGE_TYPE].review = tables['train']['review'].tolist()
    return data


def read_knowledge(path: str | Path) -> HeteroData:
    r"""Reads clicks and a knowledge graph, as :func:`read_interactions` does.

    Each item gets its :obj:`entity`, or :obj:`-1`. A triple is an edge of type
    :obj:`("entity", "describes", "entity")` from its tail to its head, with an
    :obj:`edge_type`. Training rows labelled 0 are no edges: they become
    :obj:`negative_edge_label_index`.

    Args:
        path (str or Path): A folder with split files (:obj:`user`, :obj:`item`
            and optionally a :obj:`label` of 0 or 1), :obj:`triples`
            (:obj:`head`, :obj:`relation`, :obj:`tail`) and :obj:`links`
            (:obj:`item`, :obj:`entity`).
    """
    others = {'triples': TRIPLE, 'links': [ITEM, Column('entity', 'entity')]}
    tables, ids = _read(path, [USER, ITEM, LABEL], others)
    parts = _parts(tables, 'item')
    data = interaction_graph(parts, ids['user'], ids['item'])
    for part in parts:
        if 'label' in tables[part]:
            set_labels(data, part, torch.from_numpy(tables[part]['label']))
    item, entity = as_pairs(*tables['links'].values()).unique(dim=1)
    if len(repeated := item[1:][item.diff() == 0]):
        raise ValueError(
            f"'links' gives the item {ids['item'][repeated[0]]!r} two entities"
        )
    entity_of = torch.full((len(ids['item']),), -1).index_copy_(0, item, entity)
    triples = torch.from_numpy(np.stack([*tables['triples'].values()]))
    add_knowledge(data, triples, entity_of, ids['entity'])
    data.raw_ids['relation'] = ids['relation']
    return data


def read_bundles(path: str | Path) -> HeteroData:
    r"""Reads bundles, as :func:`read_interactions` does, into the relations
    :obj:`("user", "picks", "bundle")`, which is to be predicted,
    :obj:`("user", "interacts", "item")` and :obj:`("bundle", "holds", "item")`.

    Args:
        path (str or Path): A folder with split files (:obj:`user`,
            :obj:`bundle`), :obj:`user_item` and :obj:`bundle_item`.
    """
    others = {'user_item': [USER, ITEM], 'bundle_item': [BUNDLE, ITEM]}
    tables, ids = _read(path, [USER, BUNDLE], others)
    user_item, bundle_item = (as_pairs(*tables[name].values()) for name in others)
    return bundle_graph(_parts(tables, 'bundle'), user_item, bundle_item, ids)


def _parts(tables: dict[str, Table], target: str) -> dict[str, Tensor]:
    return {
        part: as_pairs(tables[part]['user'], tables[part][target])
        for part in ATTRIBUTES
        if part in tables
    }


def _read(
    path: str | Path,
    columns: Sequence[Column],
    others: Mapping[str, Sequence[Column]] | None = None,
) -> tuple[dict[str, Table], dict[str, list[str]]]:
    """The split files and the `others` by name, and each set of ids."""
    path, others = Path(path), others or {}
    if not path.exists():
        raise FileNotFoundError(f"There is no file or folder '{path}'")
    if others and not path.is_dir():
        raise ValueError(
            f"'{path}' must be a folder with the files train, {', '.join(others)}"
        )
    wanted = {'train': columns, **others, 'valid': columns, 'test': columns}
    files: dict[str, Path | None] = {'train': path}
    if path.is_dir():
        files = {
            name: find_file(path, name, name in ('train', *others)) for name in wanted
        }
    with open_tables() as tables:
        for name, file in files.items():
            if file is not None:
                tables.load(name, file, wanted[name])
        kinds = {column.kind for group in wanted.values() for column in group}
        ids = {kind: tables.number(kind, 'test') for kind in kinds - {'number', 'text'}}
        return {name: tables.fetch(name) for name, file in files.items() if file}, ids
