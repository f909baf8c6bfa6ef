"""The fits that a run makes one after another, and how each is announced."""

from dataclasses import dataclass, field
from pathlib import Path

from torch_geometric.data import HeteroData

from torch_geometric_gcl._utils import devices
from torch_geometric_gcl._utils.config import Settings
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl._utils.terminal import report
from torch_geometric_gcl.data import Fold, Split
from torch_geometric_gcl.data.events import TEST, TRAIN, VALID
from torch_geometric_gcl.data.fold import GivenFold
from torch_geometric_gcl.data.further import OF_EVENTS, VECTORS, further_inputs
from torch_geometric_gcl.models import ZOO, RankingModel
from torch_geometric_gcl.recommenders import Recommender
from torch_geometric_gcl.recommenders.base import Device
from torch_geometric_gcl.runs.source import Data, Source, is_published
from torch_geometric_gcl.settings.layers import describe_origins
from torch_geometric_gcl.storage.folder import FIRST
from torch_geometric_gcl.tasks import Task

#: Each fit learns the rows up to this part.
LEARNED = {FIRST: TRAIN, 'test': VALID, 'refit': TEST}
TITLES = {
    FIRST: "{model} on {data}, into '{path}'",
    'test': 'Fitting again, on all rows before the test',
    'refit': 'Fitting again, on all rows (--no-refit spares this)',
}


def scoring_stages(
    recommender: Recommender, fold: Fold | GivenFold, data: Data
) -> dict[str, str]:
    """Returns the fit that scores each part."""
    if fold.retests:
        return {'valid': FIRST, 'test': 'test'}
    if recommender.searches and not isinstance(data, Split):
        # The rows that a search validates on are given back before the data's own test.
        has_only_test = fold.log is not None and fold.log.given_parts == (TEST,)
        if has_only_test and recommender.settings.get('test_ratio') != 0:
            return {'test': 'test'}
    return {'valid': FIRST, 'test': FIRST}


def is_refitted(
    fold: Fold | GivenFold, data: Data, scored_by: Settings, refit: bool | None
) -> bool:
    """Returns whether a last fit learns all rows. Unless the user says otherwise, it
    does so for a log of their own."""
    has_more = fold.has_rows_after(LEARNED[scored_by['test']])
    if refit is None:
        return has_more and not isinstance(data, Split) and not is_published(data)
    if refit and isinstance(data, Split) and not has_more:
        raise InputError("'refit' (--refit) needs the log, and cannot undo this split")
    return refit and has_more


@dataclass(frozen=True)
class Announcer:
    """Describes each fit on standard error, without repeating a line."""

    source: Source
    path: Path
    printed: set[str] = field(default_factory=set)

    def announce(
        self,
        stage: str,
        recommender: Recommender,
        device: Device,
        train: HeteroData,
        task: Task,
        model: RankingModel | None,
    ) -> None:
        name, data = recommender.name, self.source.label
        if self.source.dataset == 'demo':
            data += ' (generated data)'
        lines = [TITLES[stage].format(model=name, data=data, path=self.path)]
        if stage == FIRST:
            lines += [describe_origins(recommender.origins), *devices.idle_gpu(device)]
        if model is not None:
            lines += _unused_input(recommender, train, task, model)
        lines = [x for x in (*lines, *task.describe()) if x not in self.printed]
        self.printed.update(lines)
        report(*lines)


def _unused_input(
    recommender: Recommender, train: HeteroData, task: Task, model: RankingModel
) -> list[str]:
    """Says what the model leaves of the data. Only a user knows that of their class."""
    name, lines = recommender.name, []
    has_table = model.takes_attributes and task.graph is not task.split.train
    kinds = getattr(train, 'item_table', {}).get('kinds', {})
    if kinds and not has_table:
        lines.append(f'{name} does not learn from the item table')
    used = {x for part in model.modules() for x in getattr(part, 'further_inputs', ())}
    used |= {(task.edge_type[2], title + VECTORS) for title in kinds if has_table}
    unused = [
        repr(title)
        for title, source in further_inputs(train, task.edge_type).items()
        if source not in used and not title.endswith(OF_EVENTS)
    ]
    if unused and {*recommender.own_classes()} <= {*ZOO.values()}:
        advice = ', as MultiViewGCL can' * (task.name == 'ranking' and not used)
        lines.append(f'{name} does not learn from {", ".join(unused)}{advice}')
    return lines
