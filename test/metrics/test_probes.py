import pytest
import torch
import torch.nn.functional as F

from torch_geometric_gcl.metrics import linear_probe, svm_probe

every = pytest.mark.parametrize('probe', [linear_probe, svm_probe])
SPLIT = torch.arange(40), torch.arange(40, 80), torch.arange(80, 120)


@every
@pytest.mark.parametrize('split', [SPLIT, None], ids=['given', 'folds'])
def test_a_probe_finds_what_is_there_and_nothing_else(probe, split):
    y, noise = torch.arange(120) % 2, torch.randn(120, 60)
    assert probe(noise / 10 + F.one_hot(y, 60), y, split) == {'valid': 1, 'test': 1}
    assert probe(noise, y, split)['test'] == pytest.approx(0.5, abs=0.2)


@every
def test_the_test_labels_choose_nothing(probe):
    y = torch.arange(120) % 2
    x, turned = torch.randn(120, 6) + F.one_hot(y, 6), torch.cat([y[:80], 1 - y[80:]])
    masks = [torch.isin(torch.arange(120), part) for part in SPLIT]
    first, second = probe(x, y, SPLIT), probe(x, turned, masks)
    assert first['valid'] == second['valid'] > 0.6
    assert first['test'] == pytest.approx(1 - second['test'])


def test_only_the_svm_draws_a_curved_border():
    x = torch.randn(120, 2)
    y = (x.norm(dim=1) > 1.2).long()
    assert linear_probe(x, y, SPLIT)['test'] < 0.7 < svm_probe(x, y, SPLIT)['test']


@every
def test_bad_input_is_named(probe):
    x, y = torch.randn(120, 2), torch.arange(120) % 2
    with pytest.raises(ValueError, match='share no row'):
        probe(x, y, (SPLIT[0], SPLIT[1], SPLIT[1]))
    with pytest.raises(ValueError, match="'x' must be finite"):
        probe(x / 0, y)
