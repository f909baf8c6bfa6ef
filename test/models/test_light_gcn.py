import oracles
import pytest
from formulas import Case, mean

from torch_geometric_gcl.models import MFBPR, LightGCN


@pytest.mark.parametrize('batch_size', [1, 4, 64])
@pytest.mark.parametrize('depth', [None, 0, 2])
def test_loss_and_ranking(batch_size, depth):
    case = Case(batch_size)
    if depth is None:
        model = MFBPR(case.data, embedding_dim=5, l2_weight=0.3)
    else:
        model = LightGCN(case.data, embedding_dim=5, num_layers=depth, l2_weight=0.3)

    def readout(e):
        return mean(oracles.layers([case.adj] * (depth or 0), e))

    def oracle(weights):
        e = weights['embedding']
        return {'bpr': case.bpr(readout(e)), 'l2': 0.3 * case.squared(e)}

    case.check(model, oracle)
    case.check_ranking(model, readout(model.embedding.double()))


def test_several_negatives_make_several_triplets():
    case = Case()
    model = LightGCN(case.data)
    single = model.loss(case.batch)
    items = case.batch['item']
    items.dst_neg_index = items.dst_neg_index.unsqueeze(1).repeat(1, 3)
    for name, value in model.loss(case.batch).items():
        assert value.isclose(single[name])
