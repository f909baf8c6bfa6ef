import math

import oracles
import pytest
import torch
from helpers import assert_matches, assert_near

from torch_geometric_gcl.nn import BPRLoss, EmbeddingNoise, InfoNCELoss, L2Penalty


@pytest.mark.parametrize('count', [4, 64])
def test_bpr(count):
    inputs = torch.randn(3, count, 5).unbind()
    assert_matches(BPRLoss(), oracles.bpr, *inputs)
    assert_near(BPRLoss('sum')(*inputs), count * oracles.bpr(*inputs))
    assert BPRLoss('none')(*inputs).shape == (count,)
    assert BPRLoss()(*(1000 * x for x in inputs)).isfinite()


def test_a_repeated_node_is_contrasted_once():
    node = torch.tensor([3, 0, 3, 5, 0, 3])
    once = node.unique()
    assert_matches(
        lambda x, y: InfoNCELoss(0.4)(x[node], y[node], node),
        lambda x, y: oracles.nce(x, y, once, once, 0.4).mean(),
        *torch.randn(2, 6, 4),
    )


@pytest.mark.parametrize(
    ('form', 'value'), [('squared', 29 / 4), ('norm', 7 / 2), ('total', 29)]
)
def test_l2_by_hand(form, value):
    xs = torch.tensor([[3.0, 0], [0, 4]]), torch.ones(2, 2), torch.zeros(2, 2)
    penalty = L2Penalty(form)(*(x.requires_grad_() for x in xs))
    penalty.backward()
    assert math.isclose(penalty.item(), value, rel_tol=1e-6)
    assert xs[2].grad.eq(0).all()


def test_embedding_noise():
    noise, x = EmbeddingNoise(0.3), torch.randn(2, 5, 8)
    added = noise(x) - x
    assert_near(added.norm(dim=-1), torch.full((2, 5), 0.3))
    assert added.sign().equal(x.sign())
    assert noise.eval()(x) is x


def test_bad_input_is_named():
    x = torch.ones(3, 2)
    with pytest.raises(ValueError, match="'negative'"):
        BPRLoss()(x, x, x[:1])
    with pytest.raises(ValueError, match="'node'"):
        InfoNCELoss()(x, x, torch.arange(2))
    with pytest.raises(ValueError, match="'form'"):
        L2Penalty('l2')
    with pytest.raises(ValueError, match='equal height'):
        L2Penalty()(x, x[:1])
