import oracles
import pytest
import torch
from formulas import USERS, Case, as_dense, mean
from helpers import assert_near

from torch_geometric_gcl.models import SGL

OPTIONS = {
    'drop_rate': 0.3,
    'temperature': 0.4,
    'contrast_weight': 0.7,
    'l2_weight': 0.2,
}


def matrices(model):
    return [model.encoder.matrices(view, model.device) for view in model.views]


def kept_pairs(model):
    """For each view and layer, which pairs it has."""
    views = [torch.stack([*map(as_dense, view)]) for view in matrices(model)]
    return torch.stack(views)[..., :USERS, USERS:] > 0


@pytest.mark.parametrize('keys', ['all', 'batch'])
@pytest.mark.parametrize('kind', ['ND', 'ED', 'RW', 'WA'])
def test_loss_and_ranking(kind, keys):
    case = Case()
    model = SGL(
        case.data, embedding_dim=6, augmentation=kind, contrast_keys=keys, **OPTIONS
    )
    model.on_epoch_start(1)

    def oracle(weights):
        e = weights['embedding']
        first, second = (
            mean(
                oracles.layers(
                    [oracles.symmetric(oracles.normalized(r.double())) for r in view], e
                )
            )
            for view in kept_pairs(model)
        )
        return {
            'bpr': case.bpr(mean(oracles.layers([case.adj] * 3, e))),
            'contrast': 0.7 * sum(case.by_type(first, second, 0.4, keys)),
            'l2': 0.2 * case.squared(e),
        }

    case.check(model, oracle)
    case.check_ranking(
        model, mean(oracles.layers([case.adj] * 3, model.embedding.double()))
    )


@pytest.mark.parametrize(
    ('kind', 'distinct'), [('ND', 2), ('ED', 2), ('RW', 6), ('WA', 1)]
)
def test_the_views_of_each_variant(kind, distinct):
    case = Case()
    model = SGL(case.data, augmentation=kind, **OPTIONS)
    model.loss(case.batch)  # Draws them, in a loop that calls no hook.
    views, whole = kept_pairs(model).flatten(0, 1), case.matrix > 0
    assert len(views.unique(dim=0)) == distinct and (views <= whole).all()
    if kind in ('ED', 'RW'):
        assert_near(views.sum((1, 2)), (0.7 * whole.sum()).floor().expand(6))
    if kind == 'ND':
        assert views.equal(whole & views.any(1, True) & views.any(2, True))
    model.loss(case.batch)
    assert kept_pairs(model).flatten(0, 1).equal(views)
    model.on_epoch_start(2)
    assert kept_pairs(model)[0][0].equal(views[0]) == (kind == 'WA')
