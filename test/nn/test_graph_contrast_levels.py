"""Each standard method, beside its loss in plain PyG."""

import copy
import math

import pytest
import torch
import torch.nn.functional as F
from helpers import assert_near, random_graph
from torch.nn import Linear
from torch_geometric.data import Batch, Data
from torch_geometric.loader import NodeLoader
from torch_geometric.nn import GCN, GIN, GraphSAGE, aggr, global_add_pool, to_hetero
from torch_geometric.transforms import ToUndirected

from torch_geometric_gcl import nn
from torch_geometric_gcl import transforms as T
from torch_geometric_gcl.loader import NeighborSampler
from torch_geometric_gcl.nn import GraphContrast

DROP, MASK = T.EdgeDropout(0.4), T.FeatureMasking(0.4, 'all')


def graph(size=12):
    return Data(torch.randn(size, 3), torch.randint(size, (2, 3 * size)))


def batch():
    return Batch.from_data_list([graph(size) for size in (4, 9, 6, 8)])


def on(encoder, view):
    return encoder(view.x.double(), view.edge_index)


def nce(x, y):
    logits = F.normalize(x) @ F.normalize(y).T / 0.2
    return F.cross_entropy(logits, torch.arange(len(x)))


def check(contrast, data, oracle, **options):
    """The oracle gets the same modules in float64, and draws the same views."""
    wide = copy.deepcopy(contrast).double()
    torch.manual_seed(1)
    actual = contrast(data, **options)
    torch.manual_seed(1)
    assert_near(actual, expected := oracle(wide))
    ours, theirs = (
        torch.autograd.grad(loss, [p for p in module.parameters() if p.requires_grad])
        for loss, module in ((actual, contrast), (expected, wide))
    )
    assert_near(
        *(torch.cat([x.view(-1) for x in grads]) for grads in (ours, theirs)), 1e-4
    )


def test_pairs_of_views_and_of_encoders():
    data, encoders = graph(), (GCN(3, 8, 2), GIN(3, 6, 2))
    contrast = GraphContrast(
        encoders, (None, DROP), projector=(Linear(8, 5), Linear(6, 5))
    )
    check(
        contrast,
        data,
        lambda c: nce(
            c.projector(on(c.encoder, data)),
            c.key_projector(on(c.second_encoder, DROP(data))),
        ),
    )


def test_a_loss_of_ones_own():
    data, nodes = graph(), torch.tensor([5, 1, 5])
    check(
        GraphContrast(GCN(3, 8, 2), DROP, F.mse_loss),
        data,
        lambda c: F.mse_loss(*(on(c.encoder, DROP(data))[[1, 5]] for _ in range(2))),
        nodes=nodes,
    )


def test_bootstrapping():
    data, encoders = graph(), (GCN(3, 8, 2), GCN(3, 8, 2))
    contrast = GraphContrast(
        encoders, (DROP, MASK), nn.BootstrapLoss(), predictor=Linear(8, 8), momentum=1
    )

    def oracle(c):
        views = DROP(data), MASK(data)
        u, v = (c.predictor(on(c.encoder, view)) for view in views)
        u_target, v_target = (on(c.second_encoder, view) for view in views)
        return (
            2
            - F.cosine_similarity(u, v_target).mean()
            - F.cosine_similarity(v, u_target).mean()
        )

    check(contrast, data, oracle)


@pytest.mark.parametrize('width', [3, -1], ids=['sized', 'lazy'])
def test_the_target_follows_while_it_trains(width):
    data = graph()
    contrast = GraphContrast(
        GCN(width, 8, 2), DROP, projector=Linear(8, 4), momentum=0.75
    )
    contrast(data).backward()
    online = [*contrast.encoder.parameters(), *contrast.projector.parameters()]
    target = [
        *contrast.second_encoder.parameters(),
        *contrast.key_projector.parameters(),
    ]
    assert all(p.grad is not None for p in online) and all(
        p.grad is None for p in target
    )
    torch.optim.SGD(contrast.parameters(), 1).step()
    before = [p.clone() for p in target]
    contrast.eval()(data)
    assert all(map(torch.equal, before, target))
    contrast.train()(data)
    for old, new, leader in zip(before, target, online, strict=True):
        assert_near(new, 0.75 * old + 0.25 * leader)


def infomax(real, false, summary):
    terms = F.softplus(-real @ summary) + F.softplus(false @ summary)
    return terms.mean() - 2 * math.log(2)


def test_nodes_against_their_graph_and_a_corruption():
    data, shuffle = graph(), T.FeatureShuffle()
    contrast = GraphContrast(
        GCN(3, 8, 1),
        None,
        nn.JSDLoss(),
        'node-graph',
        (None, Linear(8, 8)),
        corruption=shuffle,
    )

    def oracle(c):
        h = on(c.encoder, data)
        return infomax(h, on(c.encoder, shuffle(data)), c.key_projector(h.mean(0)))

    check(contrast, data, oracle)


def test_each_views_nodes_meet_the_other_views_graph():
    data, shuffle, encoders = graph(), T.FeatureShuffle(), (GCN(3, 8, 1), GCN(3, 8, 1))
    contrast = GraphContrast(
        encoders, (None, T.Diffusion()), nn.JSDLoss(), 'node-graph', corruption=shuffle
    )
    wide = T.Diffusion()(data)

    def oracle(c):
        def far(view):
            return c.second_encoder(
                view.x.double(), wide.edge_index, wide.edge_weight.double()
            )

        u, v = on(c.encoder, data), far(data)
        first = infomax(u, on(c.encoder, shuffle(data)), v.mean(0))
        return (first + infomax(v, far(shuffle(data)), u.mean(0))) / 2

    check(contrast, data, oracle)


@pytest.mark.parametrize('loss', [nn.JSDLoss(), nn.InfoNCELoss()], ids=repr)
def test_nodes_against_the_graphs_of_a_batch(loss):
    data = batch()

    def oracle(c):
        h = on(c.encoder, data)
        g, own = global_add_pool(h, data.batch), F.one_hot(data.batch).bool()
        if isinstance(loss, nn.InfoNCELoss):
            return F.cross_entropy(F.normalize(h) @ F.normalize(g).T / 0.2, data.batch)
        t = h @ g.T
        return F.softplus(-t[own]).mean() + F.softplus(t[~own]).mean() - 2 * math.log(2)

    check(GraphContrast(GCN(3, 8, 2), None, loss, 'node-graph'), data, oracle)


class Pooling(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gcn = GCN(3, 8, 2)

    def forward(self, x, edge_index, batch):
        return global_add_pool(self.gcn(x, edge_index), batch)


@pytest.mark.parametrize('readout', [None, aggr.SumAggregation(), 'own'])
def test_graphs_are_pooled_without_their_dropped_nodes(readout):
    data, drop = batch(), T.NodeDropout(0.5, exact=True)
    encoder, readout = (
        (Pooling(), None) if readout == 'own' else (GCN(3, 8, 2), readout)
    )

    def oracle(c):
        gcn, view = getattr(c.encoder, 'gcn', c.encoder), drop(data)
        left = on(gcn, view) * view.kept_mask[:, None]
        return nce(*(global_add_pool(h, data.batch) for h in (on(gcn, data), left)))

    check(
        GraphContrast(encoder, (None, drop), level='graph', readout=readout),
        data,
        oracle,
    )


def test_a_graph_that_loses_all_its_nodes_keeps_its_row():
    contrast = GraphContrast(Pooling(), (None, T.NodeDropout(0.95)), level='graph')
    assert all(contrast(batch()).isfinite() for _ in range(5))


def hetero():
    data = ToUndirected()(random_graph())
    data['user'].x, data['item'].x = torch.randn(13, 3), torch.randn(19, 3)
    return data


def on_hetero(encoder, view):
    return encoder(
        {k: x.double() for k, x in view.x_dict.items()}, view.edge_index_dict
    )


@pytest.mark.parametrize('level', ['node', 'graph'])
def test_each_node_type_has_its_projector(level):
    data = Batch.from_data_list([hetero() for _ in range(3)])
    encoder = to_hetero(GraphSAGE(3, 8, 2), data.metadata())
    heads = {'user': Linear(8, 4), 'item': Linear(8, 6)}

    def oracle(c):
        views, total = [on_hetero(c.encoder, DROP(data)) for _ in range(2)], 0
        for name, head in c.projector.items():
            rows = [h[name] for h in views]
            if level == 'graph':
                rows = [global_add_pool(h, data[name].batch) for h in rows]
            total = total + nce(*map(head, rows))
        return total

    check(GraphContrast(encoder, DROP, level=level, projector=heads), data, oracle)
    with pytest.raises(ValueError, match="none for 'item'"):
        GraphContrast(encoder, DROP, projector={'user': Linear(8, 4)})(data)


def test_a_sampled_batch_contrasts_its_seeds():
    data = graph(40)
    sample = next(iter(NodeLoader(data, NeighborSampler(data, [3]), batch_size=5)))
    check(
        GraphContrast(GCN(3, 8, 1), DROP),
        sample,
        lambda c: nce(*(on(c.encoder, DROP(sample))[:5] for _ in range(2))),
    )
    data = hetero()
    loader = NodeLoader(data, NeighborSampler(data, [3]), 'item', batch_size=5)
    contrast = GraphContrast(to_hetero(GraphSAGE(3, 8, 1), data.metadata()), DROP)
    sample, losses = next(iter(loader)), []
    for nodes in (None, {'item': torch.arange(5)}):
        torch.manual_seed(1)
        losses.append(contrast(sample, nodes))
    assert losses[0] == losses[1] > 0


@pytest.mark.parametrize('kind', ['labels', 'pairs'])
def test_further_positives_among_chosen_nodes(kind):
    data, mask, labels = graph(), torch.arange(12) % 3 > 0, torch.arange(12) % 4
    same = labels[:, None] == labels

    def oracle(c):
        x, y = (F.normalize(on(c.encoder, DROP(data))[mask]) for _ in range(2))
        target = same[mask][:, mask].double()
        return F.cross_entropy(x @ y.T / 0.2, target / target.sum(1, keepdim=True))

    positives = labels if kind == 'labels' else same.nonzero().T
    check(
        GraphContrast(GCN(3, 8, 2), DROP), data, oracle, nodes=mask, positives=positives
    )


@pytest.mark.parametrize('nodes', [None, torch.arange(5)])
def test_positives_are_those_of_the_whole_graph(nodes):
    contrast = GraphContrast(GCN(3, 8, 2), DROP)
    with pytest.raises(ValueError, match=r"'positives' must have shape \[12\]"):
        contrast(graph(), nodes, positives=torch.arange(5))
    with pytest.raises(IndexError, match="'positives' must lie in"):
        contrast(graph(), nodes, positives=torch.tensor([[12], [0]]))


def test_a_projector_may_join_the_heads_of_an_encoder():
    data, encoder = graph(), GCN(3, 8, 2)

    def heads(x, edge_index):
        return encoder(x, edge_index).view(-1, 2, 4)

    contrast, h = (
        GraphContrast(heads, T.EdgeDropout(0), projector=torch.nn.Flatten()),
        encoder(data.x, data.edge_index),
    )
    assert_near(contrast(data), nce(h, h))


def test_what_has_no_negatives_is_named():
    encoder = GCN(3, 8, 2)
    for level in ('graph', 'node-graph'):
        contrast = GraphContrast(encoder, DROP, nn.JSDLoss(), level)
        with pytest.raises(ValueError, match='other graphs of a batch'):
            contrast(graph())
        with pytest.warns(UserWarning, match='drop_last'):
            assert contrast(Batch.from_data_list([graph()])).isfinite()
    with pytest.raises(ValueError, match="takes no 'corrupted'"):
        GraphContrast(encoder, None, corruption=T.FeatureShuffle())
    with pytest.raises(ValueError, match="takes no 'positives'"):
        GraphContrast(encoder, DROP, nn.CCALoss())(graph(), positives=torch.arange(12))
    with pytest.raises(ValueError, match="'temperature' to your 'loss'"):
        GraphContrast(encoder, DROP, nn.NTXentLoss(), temperature=0.5)
