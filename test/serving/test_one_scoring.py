"""A run and its export agree, whatever the reader, the weights and the blend are."""

import random

import numpy as np
import pytest
from helpers import shop, train

from torch_geometric_gcl import Run
from torch_geometric_gcl.serving import ExportedRun

pytestmark = [
    pytest.mark.filterwarnings('ignore::UserWarning'),
    pytest.mark.usefixtures('short_blends'),
]

MEMBERS = [
    *('Trending', 'BuyAgain', 'SequentialRules', 'ItemKNN', 'EASE', 'GraphFilter'),
    *('SoftmaxGCL', 'MFBPR'),
]


def drawn_case(seed):
    """Each reading of a row comes up in turn, and all else at random."""
    rng, log = random.Random(seed), shop(seed, num_users=70, num_items=30)
    numbers = np.random.default_rng(seed).integers(1, 6, len(log))
    events = np.where(numbers > 3, 'buy', 'view')
    columns, options = [
        ({}, {'repeats': 'sum'}),
        ({}, {'half_life': '20d'}),
        ({'rating': numbers}, {'min_rating': 2}),
        ({'event': events}, {'target_event': 'buy'}),
        (
            {'event': events},
            {'event_weights': {'buy': 4, 'view': 1}, 'event_col': 'event'},
        ),
        ({'spent': numbers / 2}, {'weight_col': 'spent'}),
        ({}, {'repeats': 'last', 'k_core': 3}),
    ][seed % 7]
    options['members'] = rng.sample(MEMBERS, rng.randint(2, 4))
    options['split'] = rng.choice(['time', 'time', 'random', 'leave-one-out'])
    options['keep_seen'] = options['split'] == 'time' and rng.random() < 0.6
    options['refit'] = rng.random() < 0.5
    if rng.random() < 0.3:
        options['shares'] = [rng.randint(1, 3) for _ in options['members']]
    return log.assign(**columns), options


@pytest.mark.parametrize('seed', range(14))
def test_every_answer_is_the_same(seed):
    log, options = drawn_case(seed)
    run = train('Blend', log, out='run', **options)
    run.export('served', 'numpy')
    users, item = run.users[:12], run.recommend(run.users[0], 1)[0].item
    frame = log[log['user'].isin(users[:3])].assign(user=lambda x: x['user'] + '-new')

    def answers(source):
        return [
            *source.recommend(users, 8),
            *source.score(dict.fromkeys(users, source.items)),
            *source.recommend(history=frame, skip_unknown=True),
            *source.audience([item]),
            *source.explain(item, users[0]),
        ]

    wanted = answers(run)
    for other in (ExportedRun.load('served'), Run.load('run')):
        found = answers(other)
        assert [x[:-1] for x in found] == [x[:-1] for x in wanted]
        scores = [x.score for x in wanted]
        assert [x.score for x in found] == pytest.approx(scores, rel=1e-5, abs=1e-6)
