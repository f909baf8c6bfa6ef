"""From a user's logs to a graph."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_gcl.data.columns import (
    BUNDLE,
    ENTITY,
    EVENT,
    ITEM,
    LABEL,
    RATING,
    REVIEW,
    TEXT,
    TIME,
    TRIPLE,
    USER,
    VALUES,
    WEIGHT,
    Column,
)
from torch_geometric_gcl.data.formats import find_file
from torch_geometric_gcl.data.interactions import (
    ATTRIBUTES,
    EDGE_TYPE,
    add_knowledge,
    as_pairs,
    bundle_graph,
    interaction_graph,
    set_labels,
)
from torch_geometric_gcl.data.tables import open_tables
from torch_geometric_gcl.data.weights import weights_of_events

ENCODING = 'utf-8-sig'  # With or without a byte order mark.


class Log(NamedTuple):
    """The columns of each table by name, and each set of ids."""

    tables: dict[str, dict[str, np.ndarray]]
    ids: dict[str, list[str]]
    notes: list[str]
    unread: dict[str, str]
    test_only_ids: dict[str, list[str]]
    has_dates: bool

    def parts(self, target: str = 'item') -> dict[str, Tensor]:
        return {
            part: as_pairs(self.tables[part]['user'], self.tables[part][target])
            for part in ATTRIBUTES
            if part in self.tables
        }

    def graph(self, held_out_rating: str = 'edge_label_rating') -> HeteroData:
        data = interaction_graph(self.parts(), self.ids['user'], self.ids['item'])
        store, train = data[EDGE_TYPE], self.tables['train']
        names = {'train': 'rating', 'valid': f'valid_{held_out_rating}'}
        for part, name in (names | {'test': held_out_rating}).items():
            if 'rating' in self.tables.get(part, ()):
                store[name] = torch.from_numpy(self.tables[part]['rating'])
        if 'time' in train:
            store.time = torch.from_numpy(train['time'])
        if 'review' in train:
            store.review = train['review'].tolist()
        return self.noted(data)

    def noted(self, data: HeteroData) -> HeteroData:
        data.notes, data.unread = self.notes, self.unread
        data.has_dates = self.has_dates or None
        data.test_only_ids = {
            kind: ids
            for kind, ids in self.test_only_ids.items()
            if ids and kind in data.node_types
        } or None
        return data


def read_interactions(
    source: Any,
    *,
    user_col: str | None = None,
    item_col: str | None = None,
    time_col: str | None = None,
    rating_col: str | None = None,
    time_format: str | None = None,
    encoding: str = ENCODING,
    weight_col: str | None = None,
    event_col: str | None = None,
    event_weights: Mapping[str, float] | str | None = None,
) -> HeteroData:
    r"""Reads an interaction log as a graph with the relation
    :obj:`("user", "interacts", "item")`, an edge for each row. The edges get a
    :obj:`time` and a :obj:`rating`, if the log has them.

    Ids are text, listed by node type in :obj:`data.raw_ids`, and
    :obj:`data.notes` say what was read.

    Args:
        source (str or Path or DataFrame or sparse matrix): A table in CSV, TSV,
            JSON lines, Parquet, or the forms of MovieLens and RecBole; a
            :obj:`.txt` file with lines :obj:`user item item ...`; a data frame; a
            SciPy matrix of users by items; or a folder with the files :obj:`train`
            and, optionally, :obj:`valid` and :obj:`test`. These become
            :obj:`edge_index`, :obj:`valid_edge_label_index` and
            :obj:`edge_label_index`. Ids that only the test file has get no
            node, and are numbered from :obj:`num_nodes` on.
        user_col (str, optional): The title of the users' column. (default: found)
        item_col (str, optional): That of the items. (default: found)
        time_col (str, optional): That of the times. (default: found, if any)
        rating_col (str, optional): That of the ratings. (default: found, if any)
        time_format (str, optional): How times are spelled, as :obj:`"%d/%m/%Y"`.
            (default: as numbers, or as dates with only one reading)
        encoding (str, optional): That of a text file. (default: UTF-8)
        weight_col (str, optional): The title of a column of counts or the like, which
            becomes the :obj:`edge_weight`. (default: none)
        event_col (str, optional): That of the kind of each row, whose weight multiplies
            the :obj:`edge_weight`. (default: none)
        event_weights (dict or str, optional): The weight of each kind, also as
            :obj:`"view=1,cart=3,purchase=5"`.
    """
    columns = _columns(user_col, item_col, time_col, rating_col)
    if event_weights is not None and event_col is None:
        raise ValueError("'event_weights' needs an 'event_col' (--event-col)")
    for column, title in ((WEIGHT, weight_col), (EVENT, event_col)):
        columns += [] if title is None else [column.named(title)]
    log = _read(source, columns, encoding, time_format)
    data = log.graph()
    if event_col is not None:
        events = log.ids['event'] + log.test_only_ids['event']
        by_event = np.array(weights_of_events(events, event_weights), np.float32)
    for part, table in log.tables.items():
        weight = table.get('weight')
        if 'event' in table:
            weight = by_event[table['event']] * (1 if weight is None else weight)
        if weight is not None:
            name = ATTRIBUTES[part].replace('index', 'weight')
            data[EDGE_TYPE][name] = torch.from_numpy(weight)
    return data


def read_reviews(
    source: Any,
    *,
    user_col: str | None = None,
    item_col: str | None = None,
    rating_col: str | None = None,
    review_col: str | None = None,
    encoding: str = ENCODING,
) -> HeteroData:
    r"""Reads ratings and reviews, such as any Amazon review file, with the
    arguments of :func:`read_interactions`. The edges get a :obj:`rating` and, if
    there is such a column, the text of each :obj:`review`. The reviews of a
    :obj:`valid` or :obj:`test` file are dropped.
    """
    user, item, time, rating = _columns(user_col, item_col, None, rating_col)
    columns = (
        user,
        item,
        rating._replace(optional=False),
        REVIEW.named(review_col),
        time,
    )
    return _read(source, columns, encoding).graph('edge_label')


def read_features(
    source: Any,
    *,
    user_col: str | None = None,
    item_col: str | None = None,
    time_col: str | None = None,
    rating_col: str | None = None,
    review_col: str | None = None,
    time_format: str | None = None,
    encoding: str = ENCODING,
) -> HeteroData:
    r"""Reads a log with text about its items, with the arguments of
    :func:`read_interactions`. The text is a :obj:`review` column, or in a folder,
    the file :obj:`items` with the columns :obj:`item` and :obj:`text`. That becomes
    the items' :obj:`text`, and may list items that the log lacks.
    """
    columns = _columns(user_col, item_col, time_col, rating_col)
    others = {'items': [columns[1], TEXT]} if _is_folder(source) else {}
    columns.append(REVIEW.named(review_col))
    log = _read(source, columns, encoding, time_format, others)
    data = log.graph()
    if others:
        data['item'].text = [''] * data['item'].num_nodes
        for item, text in zip(*log.tables['items'].values(), strict=True):
            data['item'].text[item] = f'{data["item"].text[item]} {text}'.strip()
    return data


def read_knowledge(
    source: str | Path,
    *,
    user_col: str | None = None,
    item_col: str | None = None,
    encoding: str = ENCODING,
) -> HeteroData:
    r"""Reads clicks and a knowledge graph, as :func:`read_interactions` does.

    Each item gets its :obj:`entity`, or :obj:`-1`. A triple is an edge of type
    :obj:`("entity", "describes", "entity")` from its tail to its head, with an
    :obj:`edge_type`. Training rows labelled 0 are no edges: they become
    :obj:`negative_edge_label_index`.

    Args:
        source (str or Path): A folder with split files (:obj:`user`, :obj:`item`
            and optionally a :obj:`label` of 0 or 1), :obj:`triples`
            (:obj:`head`, :obj:`relation`, :obj:`tail`) and :obj:`links`
            (:obj:`item`, :obj:`entity`).
    """
    columns = USER.named(user_col), ITEM.named(item_col), LABEL
    others = {'triples': TRIPLE, 'links': [columns[1], ENTITY]}
    log = _read(source, columns, encoding, others=others)
    data, tables, ids = log.graph(), log.tables, log.ids
    for part in ATTRIBUTES:
        if 'label' in tables.get(part, ()):
            set_labels(data, part, torch.from_numpy(tables[part]['label']))
    item, entity = as_pairs(*tables['links'].values()).unique(dim=1)
    if len(repeated := item[1:][item.diff() == 0]):
        raise ValueError(
            f"'links' gives the item {ids['item'][repeated[0]]!r} two entities"
        )
    entity_of = torch.full((len(ids['item']),), -1).index_copy_(0, item, entity)
    triples = torch.from_numpy(np.stack([*tables['triples'].values()])).long()
    add_knowledge(data, triples, entity_of, ids['entity'])
    data.raw_ids['relation'] = ids['relation']
    return data


def read_bundles(
    source: str | Path,
    *,
    user_col: str | None = None,
    item_col: str | None = None,
    encoding: str = ENCODING,
) -> HeteroData:
    r"""Reads bundles, as :func:`read_interactions` does, into the relations
    :obj:`("user", "picks", "bundle")`, which is to be predicted,
    :obj:`("user", "interacts", "item")` and :obj:`("bundle", "holds", "item")`.

    Args:
        source (str or Path): A folder with split files (:obj:`user`,
            :obj:`bundle`), :obj:`user_item` and :obj:`bundle_item`.
    """
    user, item = USER.named(user_col), ITEM.named(item_col)
    others = {'user_item': [user, item], 'bundle_item': [BUNDLE, item]}
    log = _read(source, [user, BUNDLE], encoding, others=others)
    user_item, bundle_item = (as_pairs(*log.tables[name].values()) for name in others)
    return log.noted(bundle_graph(log.parts('bundle'), user_item, bundle_item, log.ids))


def _columns(*titles: str | None) -> list[Column]:
    return [*map(Column.named, (USER, ITEM, TIME, RATING), titles)]


def _is_folder(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).is_dir()


def _read(
    source: Any,
    columns: Sequence[Column],
    encoding: str,
    time_format: str | None = None,
    others: Mapping[str, Sequence[Column]] | None = None,
) -> Log:
    """Reads the split files, and the `others` by name."""
    others = others or {}
    if isinstance(source, str | os.PathLike):
        if not (source := Path(source)).exists():
            raise FileNotFoundError(f"There is no file or folder '{source}'")
    elif not (hasattr(source, 'columns') or hasattr(source, 'tocoo')):
        raise TypeError(
            'The data must be a path, a data frame or a SciPy sparse matrix '
            f'(got {type(source).__name__})'
        )
    held_out = [  # A target needs no weight.
        column._replace(optional=True) if column.kind in ('weight', 'event') else column
        for column in columns
    ]
    wanted = {'train': columns, **others, 'valid': held_out, 'test': held_out}
    logs = {'train': source}
    if _is_folder(source):
        logs = {
            name: file
            for name in wanted
            if (file := find_file(source, name, name in ('train', *others)))
        }
    elif others:
        raise ValueError(
            f'The data must be a folder with the files train, {", ".join(others)}'
        )
    with open_tables(encoding, time_format) as tables:
        for name, log in logs.items():
            tables.load(name, log, wanted[name])
        kinds = {column.kind for group in wanted.values() for column in group}
        ids = {kind: tables.number(kind, 'test') for kind in kinds - set(VALUES)}
        found = {name: tables.fetch(name) for name in logs}
    if 'time' in (valid := found.get('valid', {})):  # It joins histories in its order.
        order = valid['time'].argsort(kind='stable')
        found['valid'] = {name: column[order] for name, column in valid.items()}
    listed, test_only = ({kind: ids[kind][n] for kind in ids} for n in (0, 1))
    return Log(found, listed, tables.notes, tables.unread, test_only, tables.has_dates)
