"""Reading the bundles of formats 1 to 5 as today's, and the rules that their lists
had."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from torch_geometric_gcl._utils.dates import TICKS
from torch_geometric_gcl.scoring.base import Query, Reasons, Scorer
from torch_geometric_gcl.scoring.histories import Histories
from torch_geometric_gcl.scoring.neighbors import Neighbors, identity
from torch_geometric_gcl.scoring.readings import Reading
from torch_geometric_gcl.serving.lists import Lists, Request
from torch_geometric_gcl.serving.schema import RowRules, Schema

Content = dict[str, Any]

NOMINEES = 80  # Each nominator of a blend named so many candidates.
FIRST_WITH_MARKS = 5


class Format2Lists(Lists):
    """With `keep_seen`, its lists may hold the items of a given history. A sequence
    model reads a repeated item once. Its metrics have no margins, and none for
    repeats."""

    format = 2

    @staticmethod
    def reported(metrics: dict[str, float]) -> dict[str, float]:
        is_later = re.compile(r'_margin@|^(new|again)_').search
        return {name: x for name, x in metrics.items() if not is_later(name)}

    def _keeps_basket(self, request: Request) -> bool:
        return self.keeps_seen(request)

    def _reads_repeats(self) -> bool:
        return self.events is not None


class Format1Lists(Format2Lists):
    """Any item may be listed, and a user without a training pair gets the popular ones.
    A tie between dot products goes by index."""

    format = 1

    def __init__(self, scorer: Scorer, *fields: Any, **named: Any) -> None:
        if not isinstance(scorer, Neighbors):
            scorer = replace(scorer, order=np.arange(scorer.num_items, dtype=np.int32))
        super().__init__(scorer, *fields, **named)
        vars(self)['listable'] = np.ones_like(self.listable)

    @property
    def has_vector(self) -> np.ndarray:
        return np.ones_like(self.is_trained)

    def explain(self, user: int, item: int, basket: Histories | None) -> Reasons:
        rows = self.histories(np.array([user]), basket)
        return self._explained(Query(rows=rows.where(rows.item != item)), item)

    def histories(
        self, users: np.ndarray, basket: Histories | None = None
    ) -> Histories:
        if basket is None:
            users = np.where(self.has_trained(users), users, len(self.known))
        return super().histories(users, basket)


def lists_of(format: int | None) -> type[Lists]:
    """Returns the class with the rules of a format, or by default with today's."""
    return {1: Format1Lists, 2: Format2Lists}.get(format or 0, Lists)


def list_format(policy: Content) -> int | None:
    """Returns the format whose rules formats 2 to 4 have saved as this policy."""
    if not policy.get('folds_in', True):
        return 1
    return 2 if policy.get('keeps_basket') else None


def upgrade(content: Content, format: int) -> Content:
    """Before format 6, a bundle had nothing by which to renew a trend."""
    content = _with_scorers(content, format) if format < 4 else content
    return _with_schema(content) if format < 5 else content


def _with_schema(content: Content) -> Content:
    """Returns a bundle as format 5 has it."""
    present, ticks, zone = content['calendar'] or (0.0, 1, None)
    clocks = {x: name for name, x in TICKS.items()}
    schema = Schema(
        time_zone=zone,
        clock=clocks.get(ticks, 'number'),
        rules=RowRules(**content['row_rules']),
    )
    return content | {
        'schema': schema.with_settings(content['titles']).to_dict(),
        'present': present,
        'keep_seen': content['policy']['keep_seen'],
        'list_format': list_format(content['policy']),
    }


def _with_scorers(content: Content, format: int) -> Content:
    """Returns a bundle as format 4 has it."""
    if format == 1:  # It had only two of the rules, and listed a basket's own items.
        rules = {name: content[name] for name in ('keep_seen', 'folds_in')}
        content['policy'] = rules | {'keeps_basket': True}
    if format < 3:  # It knew no times, and a blend read each member's own score.
        content |= {'calendar': (), 'events': None, 'reading': None, 'seen': None}
        members = content['model'].get('members', ())
        for member in members:
            member.setdefault('priority', content['model']['priority'])
        content['model']['signals'] = [(n, None) for n in range(len(members))]
    trained = content['trained'] or content['events'] or content['known']
    popular = content['popular']
    return content | {
        'model': _scorer(content['model'], content, trained),
        'popular': {'scores': popular['scores'], 'order': _order(popular)},
        'trained': trained,
        'titles': content.get('titles', {}),
        'row_rules': {},
    }


def _scorer(old: Content, content: Content, trained: Content) -> Content:
    """Returns the state of the scorer that stands for a model's arrays."""
    kind = old['kind']
    new = {'name': content['name'], 'order': _order(old), 'known': old.get('listable')}
    if kind == 'constant':
        return new | {'kind': 'shared', 'scores': old['scores']}
    if kind in ('vectors', 'cosines'):
        names = 'kind', 'users', 'items', 'history', 'exponent', 'temperature'
        return new | {name: old[name] for name in names if name in old}
    new['trained'] = trained
    if kind == 'neighbors':
        rows = Histories.of_table(old['neighbor'], old['similarity'])
        return new | {'kind': kind, 'neighbors': vars(rows)}
    if kind == 'counts':
        return new | {'kind': kind, 'neighbors': vars(identity(len(new['order'])))}
    if kind == 'filter':
        kept = 'kind', 'degree', 'basis', 'p', 'q', 'alpha', 'beta', 'gamma'
        return new | {name: old[name] for name in kept} | {'matrix': _matrix(old)}
    if kind == 'ease':
        new |= {name: old[name] for name in ('inverse', 'diagonal', 'weight')}
        new['self_weight'] = old.get('self_weight', 0)
        return new | {'kind': 'inverse', 'matrix': _matrix(old)}
    return new | _blend(old, content)


def _blend(old: Content, content: Content) -> Content:
    pairs = _training_pairs(content)
    new = {
        'members': [_scorer(member, content, pairs) for member in old['members']],
        'signals': old['signals'],
        'takes_ages': content['events'] is not None,
    }
    if old['kind'] == 'blend':
        names = 'shares', 'num_candidates'
        return new | {'kind': 'shares'} | {name: old[name] for name in names}
    mixer = old['mixer']
    return new | {
        'kind': 'reranker',
        **{name: mixer[name] for name in ('table', 'period', 'weights')},
        'nominators': [([n], NOMINEES) for n in mixer['nominators']],
        'alike': old['alike'],
        'prior': None,
        'has_exact_spans': True,
        'is_calibrated': False,
    }


def _training_pairs(content: Content) -> Content:
    """Returns what a blend's members have learned. If that is not every known pair,
    their weights were not saved, and those of the heaviest rows stand in."""
    if content['trained'] is None:
        return content['known']
    return vars(Reading()(Histories(**content['trained'])))


def _order(old: Content) -> np.ndarray:
    return np.argsort(-old['priority'], kind='stable')


def _matrix(old: Content) -> Content | None:
    matrix = old['matrix']
    if matrix is None:
        return None
    entries = matrix['row'], matrix['column'], matrix['shape'][0], matrix['value']
    return vars(Histories.grouped(*entries))
