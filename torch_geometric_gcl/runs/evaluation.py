"""Scoring lists that anyone has made, by the rules of a run's own metrics."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.config import Settings
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl._utils.memory import check_fits
from torch_geometric_gcl.data import Fold, ReadConfig, Split, SplitConfig
from torch_geometric_gcl.data.events import PART, TEST
from torch_geometric_gcl.data.link_split import split_of_likes
from torch_geometric_gcl.data.ranked_lists import read_lists
from torch_geometric_gcl.metrics import ranking_metrics
from torch_geometric_gcl.metrics.ranking import gains, margins
from torch_geometric_gcl.runs.later import LaterRows
from torch_geometric_gcl.runs.run import Run
from torch_geometric_gcl.runs.source import Source
from torch_geometric_gcl.serving.schema import Schema
from torch_geometric_gcl.serving.spellings import respelled
from torch_geometric_gcl.tasks import RankingTask
from torch_geometric_gcl.tasks.base import BYTES_PER_PLACE

#: These say which of the later rows are targets.
RULES = 'min_rating', 'target_event', 'any_event_seen', 'keep_seen', 'edge_type'


class Targets(NamedTuple):
    """Holds the pairs to find, the ids that they count among, and the log's schema."""

    pairs: Tensor
    user_ids: list[str]
    item_ids: list[str]
    schema: Schema


def evaluate(
    lists: Any,
    data: Any,
    *,
    run: Run | str | Path | None = None,
    cutoffs: Sequence[int] = (10, 20),
    **settings: Any,
) -> dict[str, float]:
    r"""Scores lists that anyone has made on the rows that came later, and returns each
    metric by its name, such as :obj:`"recall@20"`.

    Every user with a later like counts, and one without a list scores 0. A row with a
    low rating, or that was taken back, is no target. :obj:`coverage` is a share of the
    items that the lists, the rows or the :obj:`run` name.

    Args:
        lists (Any): A table with the columns :obj:`user`, :obj:`rank` and :obj:`item`,
            in any form that a log may have. The ranks start at 1, or at 0.
        data (Any): The later rows, as a table or a graph. Of a split, or a folder with
            a :obj:`test` file, the test pairs count.
        run (Run or str or Path, optional): A run whose lists are scored on the same
            users and targets, as by :meth:`Run.evaluate`. The result then has its
            metrics too, as :obj:`"run_recall@20"`. :obj:`"recall_gain@20"` is how far
            :obj:`lists` are ahead, and :obj:`"recall_gain_margin@20"` is half the width
            of that gain's paired 95% interval. NDCG has the same. (default:
            :obj:`None`)
        cutoffs (List[int], optional): The lengths of the lists that are scored.
            (default: :obj:`(10, 20)`)
        **settings (optional): The reader's keywords and :obj:`min_rating`. Without a
            run, also :obj:`target_event` and :obj:`keep_seen`.
    """
    k = max(check.counts('cutoffs', cutoffs))
    run = Run.load(run) if isinstance(run, str | Path) else run
    if run is None:
        targets = _targets(data, settings)
    else:
        later = LaterRows.read(run.fit, run.log, data, run.settings, settings)
        targets = Targets(later.pairs, later.ids(0), later.ids(1), run.log.schema)
    given = read_lists(lists, targets.schema)
    given = given._replace(
        user_ids=respelled(given.user_ids, targets.user_ids, drops_points=True),
        item_ids=respelled(given.item_ids, targets.item_ids, drops_points=True),
    )
    users, row = targets.pairs[0].unique(return_inverse=True)
    names = [targets.user_ids[n] for n in users.tolist()]
    _check_match('user', given.user_ids, targets.user_ids)
    _check_match('item', given.item_ids, targets.item_ids)
    check_fits('cutoffs', cutoffs, len(users) * k * BYTES_PER_PLACE)

    items = [*dict.fromkeys([*targets.item_ids, *given.item_ids])]
    ranked, pairs = given.table(names, items, k), torch.stack([row, targets.pairs[1]])

    def metrics_of(ranked: Tensor) -> dict[str, float]:
        found = ranking_metrics(ranked, pairs, len(items), cutoffs)
        return found | margins(ranked, pairs, cutoffs[-1])

    metrics = metrics_of(ranked)
    if run is not None:
        theirs = later.lists(users, k)
        metrics |= {f'run_{name}': x for name, x in metrics_of(theirs).items()}
        metrics |= gains(ranked, theirs, pairs, cutoffs[-1])
    return metrics


def _targets(data: Any, settings: Settings) -> Targets:
    """Returns the targets of the data's own test part, or else of all its rows."""
    known = [*ReadConfig.defaults(), *RULES]
    for name in settings.keys() - known:
        raise InputError(check.unknown('setting', name, known))
    source = Source(data)
    found = source.read(RankingTask, settings, settings)
    if isinstance(found, Split):
        split = split_of_likes(found, settings.get('edge_type'))
        task = RankingTask(split, edge_type=settings.get('edge_type'))
        if 'test' not in task.targets:
            raise InputError('The split has no test pairs')
        pairs = task.targets['test']
        users, items = (_padded(split.ids(n), int(pairs[n].max()) + 1) for n in (0, 1))
        return Targets(pairs, users, items, Schema.of(split.train))
    settings = settings | source.usual_settings(found, settings)
    log = source.events(RankingTask, found, settings)
    if not (log.part == TEST).any():
        log = log.with_columns(**{PART: torch.full((len(log),), TEST)})
    rows = Fold(log, SplitConfig.of(settings)).targets(TEST)
    if not len(rows):
        raise InputError("No later row is a positive: lower 'min_rating'")
    return Targets(log.pairs[:, rows], log.ids(0), log.ids(1), log.schema)


def _padded(ids: list[str], count: int) -> list[str]:
    """Adds a name that no list has for each target without an id."""
    return ids + [f'\0{n}' for n in range(len(ids), count)]


def _check_match(kind: str, listed: list[str], known: list[str]) -> None:
    """Refuses lists that can only be spelled otherwise, or be those of another log."""
    if set(listed).isdisjoint(known) and (kind == 'user' or len(listed) >= 100):
        raise InputError(
            f'The lists have no {kind} of the data: they have ids such as '
            f'{listed[0][:100]!r}, and the data {known[0][:100]!r}'
        )
