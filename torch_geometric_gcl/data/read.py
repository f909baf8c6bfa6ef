"""From a user's logs to a graph."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch_geometric.data import HeteroData

from torch_geometric_gcl.data.interactions import (
    ATTRIBUTES,
    EDGE_TYPE,
    add_knowledge,
    as_pairs,
    bundle_graph,
    set_labels,
)
from torch_geometric_gcl.data.io.columns import (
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
    VERDICT,
    WEIGHT,
    Column,
)
from torch_geometric_gcl.data.io.log import is_split, read_log
from torch_geometric_gcl.data.io.rows import ENCODING, Reading
from torch_geometric_gcl.data.weights import weights_of_events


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
    format: str | None = None,
    columns: Sequence[str] | str | None = None,
    skip_incomplete: bool = False,
    time_zone: str | None = None,
    row_order: bool = False,
) -> HeteroData:
    r"""Reads an interaction log as a graph with the relation
    :obj:`("user", "interacts", "item")`, an edge for each row. The edges get a
    :obj:`time` and a :obj:`rating`, if the log has them.

    Ids are text, listed by node type in :obj:`data.raw_ids`, and
    :obj:`data.notes` say what was read.

    Args:
        source (str or Path or DataFrame or sparse matrix): A table in CSV, TSV,
            JSON lines, Parquet (also a folder of parts), or the forms of MovieLens and
            RecBole; a :obj:`.txt` file with lines :obj:`user item item ...`; a data
            frame; a SciPy matrix of users by items; or a folder with the files
            :obj:`train` and, optionally, :obj:`valid` and :obj:`test`. These become
            :obj:`edge_index`, :obj:`valid_edge_label_index` and
            :obj:`edge_label_index`. Ids that only the test file has get no
            node, and are numbered from :obj:`num_nodes` on.
        user_col (str, optional): The title of the users' column. (default: found)
        item_col (str, optional): That of the items. (default: found)
        time_col (str, optional): That of the times. (default: found, if any)
        rating_col (str, optional): That of the ratings. (default: found, if any)
        time_format (str, optional): How times are spelled, as :obj:`"%d/%m/%Y"`;
            or :obj:`"number"`; or :obj:`"unix"` for seconds and finer units since 1970,
            each by its size. (default: as numbers, or as dates with only one reading)
        encoding (str, optional): That of a text file. (default: UTF-8)
        weight_col (str, optional): The title of a column of counts or the like, which
            becomes the :obj:`edge_weight`. (default: none)
        event_col (str, optional): That of the kind of each row, whose weight multiplies
            the :obj:`edge_weight`. (default: none)
        event_weights (dict or str, optional): The weight of each kind, also as
            :obj:`"view=1,cart=3,purchase=5"`.
        format (str, optional): :obj:`"csv"`, :obj:`"tsv"`, :obj:`"adjacency"`,
            :obj:`"json"`, :obj:`"jsonl"`, :obj:`"parquet"` or :obj:`"movielens"`. In a
            folder with :obj:`.txt` files, it is the form of those.
            (default: by the file's name)
        columns (List[str] or str, optional): The titles for a table that has no header,
            as :obj:`"user,item,_,time"`, with :obj:`_` for a column to skip.
        skip_incomplete (bool, optional): Whether to skip and count the rows that lack
            a user, an item or a named column. (default: :obj:`False`, an error)
        time_zone (str, optional): That of dates without one, or with an unclear
            abbreviation, as :obj:`"Europe/London"`. (default: UTC)
        row_order (bool, optional): Whether the order of the rows stands in for their
            times. (default: :obj:`False`)
    """
    reading = Reading(
        encoding, format, columns, skip_incomplete, time_format, time_zone, row_order
    )
    wanted = _columns(user_col, item_col, time_col, rating_col)
    if event_weights is not None and event_col is None:
        raise ValueError("'event_weights' needs an 'event_col' (--event-col)")
    for column, title in ((WEIGHT, weight_col), (EVENT, event_col)):
        wanted += [] if title is None else [column.named(title)]
    log = read_log(source, [*wanted, VERDICT], reading)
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
    format: str | None = None,
    columns: Sequence[str] | str | None = None,
    skip_incomplete: bool = False,
) -> HeteroData:
    r"""Reads ratings and reviews, such as any Amazon review file, with the
    arguments of :func:`read_interactions`. The edges get a :obj:`rating` and, if
    there is such a column, the text of each :obj:`review`. The reviews of a
    :obj:`valid` or :obj:`test` file are dropped.
    """
    user, item, time, rating = _columns(user_col, item_col, None, rating_col)
    rating = rating._replace(optional=False, may_be_blank=False)
    wanted = user, item, rating, REVIEW.named(review_col), time
    reading = Reading(encoding, format, columns, skip_incomplete)
    return read_log(source, wanted, reading).graph('edge_label')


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
    format: str | None = None,
    columns: Sequence[str] | str | None = None,
    skip_incomplete: bool = False,
    time_zone: str | None = None,
    row_order: bool = False,
) -> HeteroData:
    r"""Reads a log with text about its items, with the arguments of
    :func:`read_interactions`. The text is a :obj:`review` column, or in a folder,
    the file :obj:`items` with the columns :obj:`item` and :obj:`text`. That becomes
    the items' :obj:`text`, and may list items that the log lacks.
    """
    reading = Reading(
        encoding, format, columns, skip_incomplete, time_format, time_zone, row_order
    )
    wanted = _columns(user_col, item_col, time_col, rating_col)
    others = {'items': [wanted[1], TEXT]} if is_split(source, format) else {}
    log = read_log(source, [*wanted, REVIEW.named(review_col)], reading, others)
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
    format: str | None = None,
    columns: Sequence[str] | str | None = None,
    skip_incomplete: bool = False,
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
    wanted = USER.named(user_col), ITEM.named(item_col), LABEL
    others = {'triples': TRIPLE, 'links': [wanted[1], ENTITY]}
    reading = Reading(encoding, format, columns, skip_incomplete)
    log = read_log(source, wanted, reading, others)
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
    format: str | None = None,
    columns: Sequence[str] | str | None = None,
    skip_incomplete: bool = False,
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
    reading = Reading(encoding, format, columns, skip_incomplete)
    log = read_log(source, [user, BUNDLE], reading, others)
    user_item, bundle_item = (as_pairs(*log.tables[name].values()) for name in others)
    return log.noted(bundle_graph(log.parts('bundle'), user_item, bundle_item, log.ids))


def _columns(*titles: str | None) -> list[Column]:
    return [*map(Column.named, (USER, ITEM, TIME, RATING), titles)]
