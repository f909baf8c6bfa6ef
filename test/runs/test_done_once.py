"""A run makes no dense row that it does not need, and no result twice."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import shop, train

import torch_geometric_gcl as gcl
from torch_geometric_gcl.models.ranking import nearest_pairs
from torch_geometric_gcl.scoring import base, neighbors, reranker, shared, vectors

pytestmark = [
    pytest.mark.filterwarnings('ignore:.*no training loop'),
    pytest.mark.usefixtures('short_blends'),
]

MEMBERS = ['Trending', 'BuyAgain', 'SequentialRules', 'SoftmaxGCL']


def refuse(*args, **options):
    raise AssertionError('This work was not needed')


def test_a_blend_of_sparse_models_and_vectors_makes_no_dense_row(monkeypatch):
    for module in (neighbors, shared, vectors):
        for cls in vars(module).values():
            if isinstance(cls, type) and issubclass(cls, base.Scores):
                monkeypatch.setattr(cls, 'dense', refuse)
    run = train('Blend', shop(), members=MEMBERS, keep_seen=True, refit=True)
    assert len(run.recommend(run.users, 5)) == 5 * len(run.users)
    assert len(run.similar('i3', 5)) == len(run.audience('i3', 5)) == 5
    assert len(run.score({'u1': ['i1', 'i2']})) == 2


def test_scores_come_from_a_fixed_sample_of_many_users():
    log = shop(num_users=600)
    whole = train('Trending', log, age_half_life='7d')
    first, second = (
        train('Trending', log, age_half_life='7d', scored_users=100, seed=seed)
        for seed in (0, 1)
    )
    assert first.metrics['is_sampled']
    assert 'is_sampled' not in whole.metrics
    assert first.metrics['test'] == second.metrics['test'] != whole.metrics['test']
    wanted = whole.metrics['test']['recall@20']
    assert first.metrics['test']['recall@20'] == pytest.approx(wanted, abs=0.12)


def test_a_report_takes_the_saved_lists(monkeypatch):
    run = train('Blend', shop(), members=MEMBERS, keep_seen=True, out='run')
    top, lengths = reranker.RerankedScores.top, []

    def noted(scores, k, *limits):
        lengths.append(k)
        return top(scores, k, *limits)

    monkeypatch.setattr(reranker.RerankedScores, 'top', noted)
    gcl.report('run', 'report.html')
    assert set(lengths) == {5}  # Those of its few examples.
    assert f'{run.metrics["test"]["recall@20"]:.4f}' in Path('report.html').read_text()


def with_vectors(as_text):
    x = np.random.default_rng(0).normal(size=(80, 6)).astype(np.float32)
    cells = [str(row.tolist()) for row in x] if as_text else [*x]
    return pd.DataFrame({'item': [f'i{n}' for n in range(80)], 'picture': cells})


def test_the_nearest_vectors_are_saved_with_the_run(monkeypatch):
    run = train('MultiViewGCL', shop(), items=with_vectors(False), out='run')
    monkeypatch.setattr(nearest_pairs, '_latest', {})
    monkeypatch.setattr(nearest_pairs, 'nearest_rows', refuse)
    assert gcl.Run.load('run').recommend('u1') == run.recommend('u1')


def test_typed_vectors_are_those_that_their_text_gives():
    with_vectors(False).to_parquet('items.parquet')
    wanted, *others = (
        train('MultiViewGCL', shop(), items=items).model.vectors()[1]
        for items in (with_vectors(True), with_vectors(False), 'items.parquet')
    )
    for found in others:
        torch.testing.assert_close(found, wanted)
