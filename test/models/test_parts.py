"""Each model of the LightGCN family with another view, loss or encoder."""

import oracles
import pytest
import torch
from formulas import Case, as_dense, mean
from helpers import assert_near, small_demo, train
from torch_geometric.loader import LinkLoader
from torch_geometric.nn import GATConv, SAGEConv
from torch_geometric.transforms import ToUndirected

from torch_geometric_gcl import models, nn
from torch_geometric_gcl import transforms as T
from torch_geometric_gcl.loader import NeighborSampler
from torch_geometric_gcl.testing import check_model

CONTRASTIVE = ['SGL', 'SimGCL', 'XSimGCL', 'NCL']
RANKING = ['LightGCN', *CONTRASTIVE]


def built(name, case, **options):
    torch.manual_seed(1)
    return models.ZOO[name](case.data, embedding_dim=6, **options)


def terms(model, case):
    torch.manual_seed(2)
    return {name: float(x.detach()) for name, x in model.loss(case.batch).items()}


def test_sgl_with_added_edges():
    case = Case()
    model = built('SGL', case, augmentation=T.EdgeAddition(0.2), num_layers=2)
    views = [as_dense(model.encoder.matrices(v, model.device)[0]) for v in model.views]
    assert all((adj > 0).sum() > 1.15 * (case.adj > 0).sum() for adj in views)
    first, second = (
        mean(oracles.layers([adj] * 2, model.embedding.double())) for adj in views
    )
    wanted = 0.1 * sum(case.by_type(first, second, 0.2))
    assert_near(model.loss(case.batch)['contrast'], wanted)


@pytest.mark.parametrize('name', CONTRASTIVE)
@pytest.mark.parametrize(
    'make',
    [
        nn.NTXentLoss,
        nn.AlignmentLoss,
        nn.BarlowTwinsLoss,
        nn.CCALoss,
        nn.VICRegLoss,
        nn.JSDLoss,
        lambda: nn.InfoNCELoss(class_prior=0.1, hardness=1),
        lambda: nn.Discriminator(6, 6),
        lambda: nn.MemoryBank(32, 6),
        lambda: nn.KeyQueue(6),
    ],
)
def test_another_contrast_changes_that_term_alone(name, make):
    case, loss = Case(), make().eval()
    before = terms(built(name, case), case)
    given = terms(built(name, case, contrast=loss), case)
    assert given.keys() == before.keys() and given['contrast'] != before['contrast']
    assert (given['bpr'], given['l2']) == (before['bpr'], before['l2'])


@pytest.mark.parametrize('name', CONTRASTIVE)
def test_the_default_contrast_can_be_spelled_out(name):
    case = Case()
    plain = built(name, case)
    spelled = built(name, case, contrast=nn.InfoNCELoss(plain.contrast.temperature))
    assert terms(spelled, case) == terms(plain, case)


def test_xsim_gcl_with_all_keys():
    case = Case()
    model = built('XSimGCL', case, noise=0.0, contrast_keys='all')
    layers = oracles.layers([case.adj] * 3, model.embedding.double())
    wanted = sum(
        oracles.nce(mean(layers[1:]), layers[1], anchors.unique(), keys, 0.15).mean()
        for anchors, keys in ((case.u, case.users), (case.i, case.items))
    )
    assert_near(model.loss(case.batch)['contrast'], 0.2 * wanted)


@pytest.mark.parametrize('name', ['MFBPR', *RANKING])
@pytest.mark.parametrize(
    'loss', [nn.BatchSoftmaxLoss(), nn.SampledSoftmaxLoss()], ids=str
)
def test_another_ranking_loss(name, loss):
    case = Case()
    model = built(
        name, case, ranking_loss=loss, **{'noise': 0.0} if 'Sim' in name else {}
    )
    h, found = torch.cat(model()), model.loss(case.batch)
    assert 'bpr' not in found
    assert_near(found['ranking'], loss(h[case.u], h[case.i], h[case.j, None]))


@pytest.mark.parametrize('name', [*RANKING, 'DirectAU', 'RecDCL'])
def test_another_encoder_is_trained_and_serves(name):
    case = Case()
    model = built(name, case, encoder=SAGEConv(6, 6), num_layers=2)
    assert not model()[0].allclose(built(name, case, num_layers=2)()[0])
    sum(model.loss(case.batch).values()).backward()
    assert [weight.grad.any() for weight in model.encoder.parameters()] == [True] * 6
    assert not model.fixed_shapes


@pytest.mark.parametrize(
    ('name', 'parts'),
    [
        (
            'SGL',
            {'augmentation': T.EdgeAddition(0.2), 'contrast': nn.Discriminator(64, 64)},
        ),
        (
            'SGL',
            {'contrast': nn.MemoryBank(200, 64), 'ranking_loss': nn.BatchSoftmaxLoss()},
        ),
        ('LightGCN', {'encoder': GATConv(64, 64), 'num_layers': 1}),
    ],
)
def test_parts_keep_the_contract(name, parts):
    check_model(models.ZOO[name], **parts)


@pytest.mark.parametrize(
    ('name', 'options', 'cause'),
    [
        ('SGL', {'augmentation': T.SVDView()}, 'SVDView.* cannot be a view'),
        (
            'SGL',
            {'augmentation': T.EdgeAddition(), 'drop_rate': 0.3},
            "'drop_rate' has no",
        ),
        (
            'XSimGCL',
            {'contrast': nn.NTXentLoss(), 'temperature': 1},
            "'temperature' has no",
        ),
        ('XSimGCL', {'ranking_loss': nn.InfoNCELoss()}, 'compares two views'),
        ('XSimGCL', {'encoder': SAGEConv(8, 8)}, "is 6 .'embedding_dim'"),
        ('NCL', {'contrast': nn.Discriminator(6, 8)}, 'Discriminator has y_channels=8'),
        ('SGL', {'contrast': nn.MemoryBank(19, 6)}, 'MemoryBank has num_nodes=19'),
        ('XSimGCL', {'encoder': 'SAGEConv'}, 'needs a layer'),
    ],
)
def test_an_unfit_part_is_refused_at_once(name, options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        built(name, Case(), **options)


def test_added_edges_are_refused_on_sampled_batches(tmp_path):
    either = T.RandomChoice([T.EdgeDropout(), T.EdgeAddition()])
    data = ToUndirected()(small_demo('SGL'))
    with pytest.raises(ValueError, match="RandomChoice.* adds edges.*'num_neighbors'"):
        train('SGL', data, augmentation=either, num_neighbors=[2, 2], out='run')
    assert not (tmp_path / 'run').exists()
    loader = LinkLoader(
        data,
        NeighborSampler(data, [2, 2, 2]),
        data.edge_types[0],
        neg_sampling='triplet',
    )
    with pytest.raises(ValueError, match='EdgeAddition.* adds edges'):
        models.SGL(data, augmentation=T.EdgeAddition()).loss(next(iter(loader)))
