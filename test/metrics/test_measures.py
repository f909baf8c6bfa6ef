import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.stats import permutation_test

from torch_geometric_gcl.metrics import embedding_metrics, group_recall, paired_test


def test_group_recall():
    ranked = torch.tensor([[0, 1], [0, 2], [3, -1]])
    targets = torch.tensor([[0, 0], [0, 4], [1, 2], [2, 0], [2, 3], [2, 7]]).T
    activity, popularity = torch.tensor([1, 5, 9]), torch.tensor([9, 2, 2, 1, 0])
    assert group_recall(ranked, targets, activity, popularity, 2) == pytest.approx(
        {
            'head_recall@2': (1 + 0) / 2,
            'tail_recall@2': (0 + 1 + 1 / 2) / 3,
            'light_recall@2': 1 / 2,
            'medium_recall@2': 1,
            'heavy_recall@2': 1 / 3,
        }
    )


def test_embedding_metrics():
    user, item, has = torch.randn(7, 5), torch.randn(11, 5) + 1, torch.rand(7, 11) < 0.3
    u, i = F.normalize(user.double()), F.normalize(item.double())
    spread = [(-2 * F.pdist(x).square()).exp().mean().log() for x in (u, i)]
    expected = {
        'positive_similarity': (u @ i.T)[has].mean(),
        'negative_similarity': (u @ i.T)[~has].mean(),
        'alignment': torch.cdist(u, i)[has].square().mean(),
        'uniformity': sum(spread) / 2,
        'mad': F.pdist(torch.cat([u, i])).square().mean() / 2,
    }
    actual = embedding_metrics(F.pad(user, (0, 0, 0, 1)), item, has.nonzero().T)
    assert actual == pytest.approx({k: float(v) for k, v in expected.items()}, abs=1e-5)


@pytest.mark.parametrize('shift', [0.0, 0.2, 0.5])
def test_the_paired_test_agrees_with_the_exact_one(shift):
    x, y = torch.rand(12).double() + shift, torch.rand(12).double()
    exact = permutation_test(((x - y).numpy(),), np.mean, permutation_type='samples')
    assert paired_test(x, y) == pytest.approx(exact.pvalue, abs=0.015)
    assert paired_test(x, x) == 1
