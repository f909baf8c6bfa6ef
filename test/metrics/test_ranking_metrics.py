from statistics import fmean

import pytest
import pytrec_eval
import torch
from torch_geometric import metrics

from torch_geometric_gcl.metrics import ranking_metrics


@pytest.mark.parametrize('k', [1, 5, 10])
def test_against_trec_eval(k):
    ranked = torch.rand(40, 30).argsort()[:, :10]
    ranked[::4, 3:] = -1  # Short lists.
    targets = (torch.rand(40, 32) < torch.rand(40, 1) ** 2).nonzero().T
    ours = ranking_metrics(ranked, targets.repeat(1, 2), 30, [k])

    truth = {}
    for user, item in targets.T.tolist():
        truth.setdefault(str(user), {})[str(item)] = 1
    lists = {
        str(user): {str(item): -rank for rank, item in enumerate(row) if item >= 0}
        for user, row in enumerate(ranked[:, :k].tolist())
    }
    names = {
        'recall': f'recall_{k}',
        'ndcg': f'ndcg_cut_{k}',
        'precision': f'P_{k}',
        'hit_ratio': f'success_{k}',
        'mrr': 'recip_rank',
        'map': f'map_cut_{k}',
    }
    scores = pytrec_eval.RelevanceEvaluator(truth, set(names.values())).evaluate(lists)
    for user, row in scores.items():  # trec_eval divides by all relevant items.
        row[names['map']] *= max(len(truth[user]) / k, 1)
    expected = {
        f'{name}@{k}': fmean(row[theirs] for row in scores.values())
        for name, theirs in names.items()
    }
    expected[f'coverage@{k}'] = len(set().union(*lists.values())) / 30
    assert len(truth) < 40
    assert ours == pytest.approx(expected, abs=1e-6)


def test_against_pyg():
    ranked, targets = torch.rand(40, 30).argsort()[:, :10], (torch.rand(40, 30) < 0.1)
    ours = ranking_metrics(ranked, targets := targets.nonzero().T, 30, [10])
    for name in ('Recall', 'NDCG', 'Precision', 'MRR', 'MAP'):
        (metric := getattr(metrics, f'LinkPred{name}')(10)).update(ranked, targets)
        assert ours[f'{name.lower()}@10'] == pytest.approx(float(metric.compute()))


def test_by_hand():
    out = ranking_metrics(
        torch.tensor([[0, 3, 2]]), torch.tensor([[0, 0], [0, 4]]), 5, [3]
    )
    assert (out['recall@3'], out['map@3'], out['hit_ratio@3']) == (0.5, 0.5, 1)


@pytest.mark.parametrize('row', [[0, 0], [0, 5], [0, -2], [0]])
def test_an_invalid_list_is_refused(row):
    with pytest.raises((ValueError, IndexError), match="'ranked'"):
        ranking_metrics(torch.tensor([row]), torch.tensor([[0], [0]]), 5, [2])
