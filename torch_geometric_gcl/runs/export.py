"""Writing what serves a run's lists without torch."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.people import most_rows
from torch_geometric_gcl.data.timeline import Timeline
from torch_geometric_gcl.data.visits import gap_on
from torch_geometric_gcl.models.timed.base import TimedModel
from torch_geometric_gcl.recommenders import Fit
from torch_geometric_gcl.scoring.base import Scorer, resolved
from torch_geometric_gcl.scoring.kernels import as_numpy
from torch_geometric_gcl.scoring.saving import state_of
from torch_geometric_gcl.serving import archive
from torch_geometric_gcl.serving.live_trend import LiveTrend
from torch_geometric_gcl.storage.lock import locked
from torch_geometric_gcl.storage.outputs import check_replaceable, is_bundle, is_vectors
from torch_geometric_gcl.storage.tables import write_vectors
from torch_geometric_gcl.storage.together import (
    Writer,
    remove_partials,
    replace_together,
)

SIDES, SUFFIXES = ('users', 'items'), {'parquet': '.parquet', 'numpy': '.npz'}


def export(fit: Fit, folder: Path, format: str, force: bool) -> None:
    """Takes the arguments of `Run.export`."""
    check.choice('format', format, SUFFIXES)
    bundle, writers = folder / archive.NAME, dict[str, Writer]()
    check_replaceable(bundle, is_bundle, force)
    try:
        writers[archive.NAME] = partial(archive.write, bundle_of(fit))
    except NotImplementedError as error:
        if not fit.model.has_vectors:
            raise InputError(
                f'{error}, and it has no learned vectors to export'
            ) from None
        if bundle.exists() and not force:
            raise FileExistsError(
                f"{error}, so its export would leave '{folder}' without the archive "
                'that is served from there: choose another folder, or allow it '
                '(--force, or force=True)'
            ) from None
        warnings.warn(f'{error}, so only its vectors are exported', stacklevel=3)
    if fit.model.has_vectors:
        for name, (ids, vectors) in zip(SIDES, _vectors(fit), strict=True):
            check_replaceable(
                file := folder / (name + SUFFIXES[format]), is_vectors, force
            )
            writers[file.name] = partial(write_vectors, ids, vectors, file)

    with locked(folder):
        every = [folder / (name + x) for name in SIDES for x in SUFFIXES.values()]
        for file in every:
            remove_partials(file)
        earlier = [x for x in every if x.is_file() and is_vectors(x)]
        obsolete = [x.name for x in (bundle, *earlier) if x.name not in writers]
        replace_together(folder, writers, obsolete)


def bundle_of(fit: Fit, scorer: Scorer | None = None) -> dict[str, Any]:
    """Returns what `ExportedRun` is made from. It raises `NotImplementedError` if the
    model needs torch to score. A given `scorer` stands in for the model's own."""
    lists, split = fit.lists(), fit.task.split
    lists = lists if scorer is None else replace(lists, scorer=scorer)
    model = state_of(lists.scorer)
    table = getattr(split.train, 'item_table', None)
    trend = trend_of(fit, lists.scorer)
    rows = {
        'trained': resolved(lists.trained),
        'known': lists.known,
        'dropped': lists.barred,
        'events': lists.events,
        'seen': lists.seen,
    }
    return {
        'users': split.ids(0),
        'items': split.ids(1),
        'item_table': table and {key: table[key] for key in ('id', 'cells', 'kinds')},
        'schema': fit.schema().to_dict(),
        'name': type(fit.model).__name__,
        'model': model,
        'keep_seen': lists.keep_seen,
        'list_format': lists.format,
        'reading': lists.reading and vars(lists.reading),
        'present': fit.task.lists.present,
        'popular': {'scores': lists.popular.scores, 'order': lists.popular.order},
        'listable': lists.listable,
        'is_trained': lists.is_trained,
        'trend': trend and vars(trend) | {'rows': vars(trend.rows)},
    } | {name: None if x is None else vars(x) for name, x in rows.items()}


def trend_of(fit: Fit, scorer: Scorer) -> LiveTrend | None:
    """Returns the trend to go on counting, if the model goes by what is popular now."""
    model = fit.model
    is_timed = isinstance(model, TimedModel)
    if not is_timed and getattr(scorer, 'trend_column', None) is None:
        return None
    rows = Timeline.of(fit.task.split.train, fit.task.edge_type)
    votes, limit = np.ones(model.num_users, np.float32), most_rows(rows.pairs[0])
    if rows.votes is not None:
        votes[as_numpy(rows.pairs[0])] = as_numpy(rows.votes)
    return LiveTrend(
        rows=rows.by_user(),
        votes=votes,
        most_rows=limit if math.isfinite(limit) else None,
        usual_length=rows.usual_length,
        period=rows.period,
        half_life=model.trend_half_life if isinstance(model, TimedModel) else None,
        num_usual=scorer.num_items,
        visit_gap=_visit_gap(fit, rows),
    )


def _visit_gap(fit: Fit, rows: Timeline) -> float | None:
    """No silence parts the rows of an anonymous visitor. In times of an unknown unit,
    only the log's own sessions would tell the visits apart."""
    if fit.schema().is_anonymous:
        return float(np.finfo(np.float32).max)
    gap = gap_on(rows.clock)
    return gap if gap or rows.session is None else None


def _vectors(fit: Fit) -> Iterator[tuple[list[str], np.ndarray]]:
    """Yields the ids and vectors of the users, and then of the items."""
    lists = fit.lists()
    masks = lists.has_vector, lists.listable
    for side, (x, mask) in enumerate(zip(fit.model.vectors(), masks, strict=True)):
        ids = [*compress(fit.task.split.ids(side), mask)]
        yield ids, as_numpy(x[: len(mask)].float())[mask]
