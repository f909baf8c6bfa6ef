"""The columns and tables that each kind of task reads, as a log or as a graph."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch_geometric.data import HeteroData

from torch_geometric_gcl._utils.columns import (
    BUNDLE,
    ENTITY,
    EVENT,
    ITEM,
    LABEL,
    QUANTITY,
    RATING,
    REVIEW,
    SESSION,
    TEXT,
    TIME,
    TRIPLE,
    USER,
    WEIGHT,
    Column,
)
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.config import ReadConfig
from torch_geometric_gcl.data.interactions import (
    PICKS,
    add_bundled_items,
    add_knowledge,
    as_pairs,
)
from torch_geometric_gcl.data.io.log import Log, is_split, read_log
from torch_geometric_gcl.serving.schema import Schema


def read_interactions(source: Any, **settings: Any) -> HeteroData:
    r"""Reads an interaction log as a graph with the relation
    :obj:`("user", "interacts", "item")`, an edge for each row. The edges get a
    :obj:`time`, :obj:`rating`, :obj:`quantity`, :obj:`edge_weight`, :obj:`event` and
    :obj:`session`, as far as the log has them. :obj:`data.event_kinds` names the
    events. In a log without users, each session stands for one, and
    :obj:`data.is_anonymous` is set.

    Ids are text, listed by node type in :obj:`data.raw_ids`, and
    :obj:`data.notes` say what was read and what was not.

    Args:
        source (str or Path or DataFrame or sparse matrix or TemporalData): A table in
            CSV, TSV, JSON lines, Parquet (also a folder of parts), or the forms of
            MovieLens and RecBole; a :obj:`.txt` file with lines
            :obj:`user item item ...`; a data frame; a SciPy matrix of users by items;
            events from users :obj:`src` to items :obj:`dst` at times :obj:`t`; or a
            folder with the files :obj:`train` and, optionally, :obj:`valid` and
            :obj:`test`. These become :obj:`edge_index`, :obj:`valid_edge_label_index`
            and :obj:`edge_label_index`. Ids that only the test file has get no node,
            and are numbered from :obj:`num_nodes` on.
        **settings (optional): The keywords of :class:`ReadConfig`.
    """
    return interaction_log(source, ReadConfig(**settings)).graph()


def read_reviews(source: Any, **settings: Any) -> HeteroData:
    r"""Reads ratings and reviews, such as any Amazon review file, with the
    arguments of :func:`read_interactions`. The edges get a :obj:`rating` and, if
    there is such a column, the text of each :obj:`review`. The reviews of a
    :obj:`valid` or :obj:`test` file are dropped.
    """
    return review_log(source, ReadConfig(**settings)).graph()


def read_features(source: Any, **settings: Any) -> HeteroData:
    r"""Reads a log with text about its items, with the arguments of
    :func:`read_interactions`. The text is a :obj:`review` column, or in a folder,
    the file :obj:`items` with the columns :obj:`item` and :obj:`text`. That becomes
    the items' :obj:`text`, and may list items that the log lacks.
    """
    return feature_log(source, ReadConfig(**settings)).graph()


def read_knowledge(source: str | Path, **settings: Any) -> HeteroData:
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
    return knowledge_log(source, ReadConfig(**settings)).graph()


def read_bundles(source: str | Path, **settings: Any) -> HeteroData:
    r"""Reads bundles, as :func:`read_interactions` does, into the relations
    :obj:`("user", "picks", "bundle")`, which is to be predicted,
    :obj:`("user", "interacts", "item")` and :obj:`("bundle", "holds", "item")`.

    Args:
        source (str or Path): A folder with split files (:obj:`user`,
            :obj:`bundle`), :obj:`user_item` and :obj:`bundle_item`.
    """
    return bundle_log(source, ReadConfig(**settings)).graph()


def interaction_log(
    source: Any, config: ReadConfig, schema: Schema | None = None
) -> Log:
    """Reads what `read_interactions` does. With a `schema`, it is a later piece of a
    log. The other readers take the same arguments."""
    wanted = _named(config, USER, ITEM, TIME, RATING, QUANTITY)
    wanted += [x for x in _named(config, WEIGHT, EVENT) if x.title is not None]
    [session] = _named(config, SESSION)
    may_be_anonymous = (
        schema is None or 'user' not in schema.titles or schema.is_anonymous
    )
    if config.user_col is None and may_be_anonymous:
        wanted[0] = USER._replace(stand_in=session)
    log = read_log(source, [*wanted, session], config, schema)
    for table in log.tables.values():
        if (weight := table.get('weight')) is not None:
            is_return = table.setdefault('quantity', weight) < 0
            if len(wrong := np.flatnonzero((weight < 0) & ~is_return)):
                raise InputError(
                    f'{len(wrong):,} row(s) have a negative weight, but no negative '
                    f'quantity that would make them returns; the first is row '
                    f'{wrong[0] + 1:,}'
                )
            table['weight'] = np.abs(weight)
    return log


def review_log(source: Any, config: ReadConfig, schema: Schema | None = None) -> Log:
    rating = RATING._replace(optional=False, may_be_blank=False)
    wanted = _named(config, USER, ITEM, rating, REVIEW, TIME)
    return replace(read_log(source, wanted, config, schema), label='rating')


def feature_log(source: Any, config: ReadConfig, schema: Schema | None = None) -> Log:
    wanted = _named(config, USER, ITEM, TIME, RATING, QUANTITY, REVIEW)
    others = {'items': [wanted[1], TEXT]} if is_split(source, config.format) else {}
    log = read_log(source, wanted, config, schema, others)
    if others:
        texts = [''] * len(log.ids['item'])
        for item, text in zip(*log.tables['items'].values(), strict=True):
            texts[item] = f'{texts[item]} {text}'.strip()
        log.context['item'].text = texts
    return log


def knowledge_log(source: Any, config: ReadConfig, schema: Schema | None = None) -> Log:
    wanted = _named(config, USER, ITEM, LABEL)
    others = {'triples': TRIPLE, 'links': [wanted[1], ENTITY]}
    log = read_log(source, wanted, config, schema, others)
    tables, ids = log.tables, log.ids
    item, entity = as_pairs(*tables['links'].values()).unique(dim=1)
    if len(repeated := item[1:][item.diff() == 0]):
        raise InputError(
            f"'links' gives the item {ids['item'][repeated[0]]!r} two entities"
        )
    entity_of = torch.full((len(ids['item']),), -1).index_copy_(0, item, entity)
    triples = torch.from_numpy(np.stack([*tables['triples'].values()])).long()
    add_knowledge(log.context, triples, entity_of, ids['entity'])
    log.context.raw_ids['relation'] = ids['relation']
    return log


def bundle_log(source: Any, config: ReadConfig, schema: Schema | None = None) -> Log:
    user, item = _named(config, USER, ITEM)
    others = {'user_item': [user, item], 'bundle_item': [BUNDLE, item]}
    log = replace(
        read_log(source, [user, BUNDLE], config, schema, others), edge_type=PICKS
    )
    pairs = (as_pairs(*log.tables[name].values()) for name in others)
    add_bundled_items(log.context, *pairs, items=log.ids['item'])
    return log


def _named(config: ReadConfig, *columns: Column) -> list[Column]:
    """Gives each column the title that the user has named for it."""
    return [x.named(getattr(config, f'{x.name}_col', None)) for x in columns]
