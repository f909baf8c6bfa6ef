"""The data and the settings for fitting a run's model again, on more pairs."""

import copy

import torch
from torch_geometric.data import HeteroData

from torch_geometric_gcl._utils import disk
from torch_geometric_gcl.data import Split, target_edge_type
from torch_geometric_gcl.data.relations import reverses
from torch_geometric_gcl.models import Blend
from torch_geometric_gcl.pipeline.answering.run import Run
from torch_geometric_gcl.pipeline.folder import RunFolder
from torch_geometric_gcl.pipeline.making.fitting import member_file
from torch_geometric_gcl.pipeline.making.source import make_split
from torch_geometric_gcl.pipeline.settings import Settings
from torch_geometric_gcl.tasks import Task
from torch_geometric_gcl.tasks.labelled import LabelledTask


def trained_on(split: Split, part: str, settings: Settings) -> HeteroData:
    """The training graph, with the pairs that the lists of `part` leave out. A graph
    that is split by time lists those oldest first."""
    key = target_edge_type(split.train, settings.get('edge_type'))
    train, pairs = copy.copy(split.train), getattr(split, part)[key].edge_index
    has_time = 'time' in train[key]
    for relation in (*reverses(train, key), key):
        del train[relation]
    train[key].edge_index, train.target_edge_type = pairs, key
    train[key].edge_weight = getattr(split, part)[key].get('edge_weight')
    if has_time:
        train[key].time = torch.arange(pairs.size(1))
    return train


def whole_split(
    task: type[Task], data: HeteroData | Split, split: Split, settings: Settings
) -> Split:
    """One that holds nothing out. A test file of the data's own stays unread."""
    if issubclass(task, LabelledTask) and isinstance(data, HeteroData):
        return make_split(task, data, settings | {'valid_ratio': 0, 'test_ratio': 0})
    if issubclass(task, LabelledTask) or split.known is None:
        raise ValueError("'refit' (--refit) needs the log, and cannot undo this split")
    return Split(trained_on(split, 'known', settings), known=split.known)


def chosen_settings(run: Run) -> Settings:
    """With what validation has chosen: the epochs, and a blend's shares."""
    settings = dict(run.settings)
    if run.history.best_epoch:
        settings['epochs'] = run.history.best_epoch
    if isinstance(run.model, Blend):
        settings['shares'] = settings['shares'] or run.model.shares.tolist()
        settings['members'] = copy.deepcopy(settings['members'])
        for place, member in enumerate(settings['members'].values()):
            file = member_file(RunFolder(run.path).checkpoint, place)
            if file.exists():
                member['epochs'] = disk.load_tensors(file)['history']['best_epoch']
    return settings
