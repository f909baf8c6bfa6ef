import pytest
import torch
import torch.nn.functional as F
from formulas import check_terms, graph_softmax
from helpers import KEY, assert_near, dense, graph, offered, random_graph, train
from torch_geometric.data import HeteroData
from torch_geometric.transforms import ToUndirected

from torch_geometric_gcl.models import MultiViewGCL
from torch_geometric_gcl.testing import check_model

FRIENDS, VIEWS = ('user', 'knows', 'user'), ('user', 'views', 'item')
BRANDS, TRIPLES = ('brand', 'makes', 'item'), ('entity', 'is', 'entity')


def related_graph():
    data = random_graph(density=0.4)
    data['brand'].num_nodes, data['entity'].num_nodes = 4, 25
    for key in (FRIENDS, VIEWS, BRANDS, TRIPLES):
        size = data[key[0]].num_nodes, data[key[2]].num_nodes
        data[key].edge_index = (torch.rand(size) < 0.15).nonzero().T
    data[VIEWS].edge_weight = torch.rand(data[VIEWS].num_edges) + 0.1
    data['item'].x = torch.randn(19, 5) * (torch.arange(19) > 1).unsqueeze(1)
    data['item'].entity = torch.arange(19).where(torch.arange(19) % 5 > 0, -1)
    data.target_edge_type = KEY
    return data


def scaled(matrix):
    return (matrix / (matrix.sum(1, keepdim=True) * matrix.sum(0)).sqrt()).nan_to_num()


def views(data, table):
    """The target's rows, and each view's relation, side and rows."""

    def matrix(key):
        weight = data[key].get('edge_weight', torch.ones(data[key].num_edges))
        return dense(data[key].edge_index, weight, data[key].size())

    adj = F.pad(scaled(matrix(KEY)), (13, 0, 0, 19))
    layers = sum((adj + adj.T).matrix_power(n) for n in range(3))
    user, item = F.normalize(layers @ table).split([13, 19])
    friends = scaled(matrix(FRIENDS).maximum(matrix(FRIENDS).T))
    seen, brands = scaled(matrix(VIEWS)), scaled(matrix(BRANDS).T)
    triples = matrix(TRIPLES).maximum(matrix(TRIPLES).T)[:19]
    facts = scaled(triples * (data['item'].entity >= 0).unsqueeze(1))
    x = F.normalize(data['item'].x[2:] - data['item'].x[2:].mean(0)).double()
    near = (x @ x.T >= (x @ x.T).topk(3).values[:, -1:]).double()
    near = scaled(F.pad(near, (2, 0, 2, 0)))
    found = [
        ('knows', 0, (friends + friends @ friends) @ user),
        ('views', 0, seen @ item),
        ('views', 1, seen.T @ user),
        ('makes', 1, brands @ brands.T @ item),
        ('is', 1, facts @ facts.T @ item),
        ('item.x', 1, (near + near @ near) @ item),
    ]
    return [user, item], [(name, side, F.normalize(z)) for name, side, z in found]


def test_the_loss_and_the_scores_follow_the_formulas():
    data, factors = related_graph(), {'knows': 2.0, 'item.x': 0.0}
    options = {'num_similar': 3, 'relation_weights': factors, 'popularity_weight': 0.3}
    model = MultiViewGCL(data, embedding_dim=6, **options)
    for weight in [*model.parameters()][1:]:
        weight.detach().normal_(0, 0.2)
    pairs = dense(data[KEY].edge_index, torch.ones(data[KEY].num_edges), (13, 19))

    def joined(weights, factors):
        table, *growths = weights.values()
        own, further = views(data, table)
        rows = [*own]
        for (name, side, z), growth in zip(further, growths, strict=True):
            rows[side] = rows[side] + factors.get(name, 1) * (4 * growth).exp() / 2 * z
        return own, further, rows

    def oracle(weights):
        own, further, rows = joined(weights, {})
        contrasts = []
        for _, side, z in further:
            logits = own[side][z.any(1)] @ z[z.any(1)].T / 0.5
            contrasts.append(F.cross_entropy(logits, torch.arange(len(logits))))
        return {
            'softmax': graph_softmax(*rows, pairs, 0.2, 1, 0.6, 0.6),
            'contrast': 0.1 * sum(contrasts) / len(contrasts),
        }

    check_terms(model, HeteroData(), oracle)
    user, item = joined({k: x.double() for k, x in model.named_parameters()}, factors)[
        2
    ]
    scores = F.normalize(user) @ F.normalize(item).T / 0.2 + 0.3 * pairs.sum(0).log()
    assert_near(model.eval().score_all(torch.arange(13)), scores)


def test_a_reverse_is_no_further_view():
    data = related_graph()
    names = (
        [*MultiViewGCL(x, edge_type=KEY).calibrated()['relation_weights']]
        for x in (data, ToUndirected()(data))
    )
    assert next(names) == next(names) == ['knows', 'views', 'makes', 'is', 'item.x']


def test_it_keeps_the_contract_on_a_graph_with_relations():
    check_model(MultiViewGCL, related_graph(), embedding_dim=8)


def two_tastes(pairs_each):
    """Even users take even items, and know only even users."""
    rows = [
        (u, 2 * i + u % 2) for u in range(200) for i in torch.randperm(150)[:pairs_each]
    ]
    data = graph(rows, 201, 301)
    user = torch.arange(201).repeat(4)
    data[FRIENDS].edge_index = torch.stack(
        [user, 2 * torch.randint(100, (804,)) + user % 2]
    )
    return data


def test_a_user_and_an_item_without_a_pair_are_known_by_their_relations():
    data = two_tastes(4)
    data['item'].x = F.one_hot(torch.arange(301) % 2) + 0.1 * torch.randn(301, 2)
    run = train('MultiViewGCL', data, epochs=1, valid_ratio=0, test_ratio=0)
    assert {int(item) % 2 for item in offered(run, '200')[:20]} == {0}
    assert '300' in [line.item for line in run.recommend('0', 301)]
    assert '300' not in [x.item for x in train('SoftmaxGCL', data).recommend('0', 301)]


def test_validation_drops_a_relation_that_misleads():
    model = MultiViewGCL(related_graph(), popularity_weight=0.5)

    def validate():
        factors = model.calibrated()['relation_weights']
        return -factors['knows'] - abs(factors['item.x'] - 4)

    model.calibrate(validate)
    wanted = {'knows': 0, 'views': 1, 'makes': 1, 'is': 1, 'item.x': 4}
    assert model.calibrated()['relation_weights'] == wanted


def test_an_unknown_relation_is_named():
    with pytest.raises(ValueError, match="relation 'nows'. Did you mean 'knows'"):
        MultiViewGCL(related_graph(), relation_weights={'nows': 1})
