"""Rolling folds in time."""

from torch_geometric.data import HeteroData

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.data import Split, target_edge_type
from torch_geometric_gcl.data.interactions import ATTRIBUTES
from torch_geometric_gcl.data.relations import reverses
from torch_geometric_gcl.data.subset import edge_subset
from torch_geometric_gcl.pipeline.making.source import make_split
from torch_geometric_gcl.pipeline.settings import Settings, keywords
from torch_geometric_gcl.tasks import Task


def rolling_splits(
    task: type[Task], data: HeteroData | Split, settings: Settings, folds: int
) -> list[Split]:
    """Oldest first. Each is a split by time of the rows before the next one's test."""
    check.count('folds', folds)
    if settings['split'] != 'time' or 'split' not in keywords(task.make_split):
        raise ValueError("'folds' (--folds) needs a log and models that split by time")
    key = (
        None
        if isinstance(data, Split)
        else target_edge_type(data, settings['edge_type'])
    )
    if isinstance(data, Split) or any(
        ATTRIBUTES[x] in data[key] for x in ('valid', 'test')
    ):
        raise ValueError("'folds' (--folds) cuts one log, without valid or test parts")
    ratio = 0.1 if settings['test_ratio'] is None else settings['test_ratio']
    if not 0 < folds * check.rate('test_ratio', ratio) < 1:
        raise ValueError(
            f'{folds} folds cannot each test on {ratio:g} of the log: change '
            "'test_ratio' (--test-ratio)"
        )
    splits: list[Split] = []
    for later in range(folds):
        own = settings | {'test_ratio': ratio / (1 - later * ratio)}
        splits.insert(0, make_split(task, data, own))
        assert key is not None and splits[0].test is not None
        masks, back = (
            {key: data[key].time < splits[0].test.start_time},
            reverses(data, key),
        )
        data = edge_subset(data, masks)
        for relation in back:
            del data[relation]
    return splits
