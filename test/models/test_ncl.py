import oracles
import pytest
import torch
import torch.nn.functional as F
from formulas import Case, mean

from torch_geometric_gcl.models import NCL

OPTIONS = {
    'embedding_dim': 6,
    'temperature': 0.4,
    'contrast_weight': 0.7,
    'item_weight': 1.3,
    'prototype_weight': 0.6,
    'num_clusters': 4,
    'warmup_epochs': 2,
    'l2_weight': 0.2,
}


@pytest.mark.parametrize(('depth', 'layer', 'keys'), [(3, 2, 'all'), (1, 4, 'batch')])
@pytest.mark.parametrize('epoch', [2, 3])
def test_loss_and_ranking(depth, layer, keys, epoch):
    case = Case()
    options = {'num_layers': depth, 'contrast_layer': layer, 'contrast_keys': keys}
    source, model = (NCL(case.data, **options, **OPTIONS) for _ in range(2))
    source.on_epoch_start(epoch)
    model.load_state_dict(source.state_dict())  # It holds the clusters, and the epoch.

    def prototype(e, centers):
        nearest = torch.cdist(e, centers).argmin(1)
        return F.cross_entropy(F.normalize(e) @ F.normalize(centers).T / 0.4, nearest)

    def oracle(weights):
        e = weights['embedding']
        layers = oracles.layers([case.adj] * 4, e)
        on_users, on_items = case.by_type(layers[layer], e, 0.4, keys)
        terms = {
            'bpr': case.bpr(mean(layers[: depth + 1])),
            'contrast': 0.7 * (on_users + 1.3 * on_items),
            'l2': 0.2 * case.norm(e, case.u, case.i, case.j),
        }
        if epoch > 2:
            centers = model.centroids.double().chunk(2)
            terms['prototype'] = 0.6 * sum(
                map(prototype, (e[case.u], e[case.i]), centers)
            )
        return terms

    case.check(model, oracle)
    layers = oracles.layers([case.adj] * depth, model.embedding.double())
    case.check_ranking(model, mean(layers))


def test_more_prototypes_than_nodes():
    case = Case()
    with pytest.warns(UserWarning, match="'num_clusters'.* 13 for users and 19 for"):
        model = NCL(case.data)
    model.on_epoch_start(21)
    assert model.loss(case.batch)['prototype'].isfinite()


def test_an_odd_layer_is_refused():
    with pytest.raises(ValueError, match="'contrast_layer' must be even"):
        NCL(Case().data, contrast_layer=3)
