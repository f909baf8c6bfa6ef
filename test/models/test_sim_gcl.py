import oracles
import pytest
from formulas import Case, mean, next_seed
from helpers import graph

from torch_geometric_gcl.models import SimGCL, XSimGCL

OPTIONS = {'noise': 0.15, 'temperature': 0.3, 'contrast_weight': 0.7, 'l2_weight': 0.4}


def terms(case, h, first, second):
    nodes = case.u.unique(), case.i.unique()
    contrast = sum(oracles.nce(first, second, n, n, 0.3).mean() for n in nodes)
    return {
        'bpr': case.bpr(h),
        'contrast': 0.7 * contrast,
        'l2': 0.4 * case.norm(h, case.u, case.i),
    }


@pytest.mark.parametrize('batch_size', [4, 64])
@pytest.mark.parametrize('depth', [1, 3])
def test_sim_gcl(batch_size, depth):
    case = Case(batch_size)
    model = SimGCL(case.data, embedding_dim=6, num_layers=depth, **OPTIONS)

    def oracle(weights):
        seed, e = next_seed(), weights['embedding']
        views = [
            mean(oracles.layers([case.adj] * depth, e, noise, seed, view)[1:])
            for view, noise in enumerate([0, 0.15, 0.15])
        ]
        return terms(case, *views)

    case.check(model, oracle)
    clean = oracles.layers([case.adj] * depth, model.embedding.double())
    case.check_ranking(model, mean(clean[1:]))


@pytest.mark.parametrize('batch_size', [4, 64])
@pytest.mark.parametrize('layer', [0, 1, 3])
def test_xsim_gcl(batch_size, layer):
    case = Case(batch_size)
    model = XSimGCL(case.data, embedding_dim=6, contrast_layer=layer, **OPTIONS)

    def oracle(weights):
        layers = oracles.layers([case.adj] * 3, weights['embedding'], 0.15, next_seed())
        h = mean(layers[1:])
        return terms(case, h, h, layers[layer])

    case.check(model, oracle)
    clean = oracles.layers([case.adj] * 3, model.embedding.double())
    case.check_ranking(model, mean(clean[1:]))


@pytest.mark.parametrize(
    'num_items, weight, width',
    [(1000, 0.01, 256), (64_536, 0.08, 256), (64_537, 0.08, 128)],
)
def test_automatic_settings_follow_the_size(num_items, weight, width):
    data = graph([(0, 0)], 1000, num_items)
    model = XSimGCL(data, contrast_weight='auto', embedding_dim='auto')
    assert (model.contrast_weight, model.embedding.size(1)) == (weight, width)


def test_the_contrast_layer_must_exist():
    with pytest.raises(ValueError, match="'contrast_layer'"):
        XSimGCL(Case().data, num_layers=2, contrast_layer=3)
