"""Reading the bundles of formats 1 to 3 as today's. No other file knows them."""

from typing import Any

import numpy as np

from torch_geometric_gcl.scoring.histories import Histories
from torch_geometric_gcl.scoring.neighbors import identity
from torch_geometric_gcl.scoring.readings import Reading

Content = dict[str, Any]

NOMINEES = 80  # Each nominator of a blend named so many candidates.
FIRST_WITH_MARKS = 5


def upgrade(content: Content, format: int) -> Content:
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
