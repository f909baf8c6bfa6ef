from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from formulas import check_terms, graph_softmax
from helpers import (
    KEY,
    assert_near,
    dense,
    graph,
    offered,
    random_graph,
    train,
    write_log,
)
from torch_geometric.data import HeteroData
from torch_geometric.transforms import ToUndirected

from torch_geometric_gcl import Run
from torch_geometric_gcl.data import Split
from torch_geometric_gcl.models import MultiViewGCL
from torch_geometric_gcl.storage.migrate import upgrade_split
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


def with_triples():
    data = random_graph(density=0.5)
    data['brand'].num_nodes, data.target_edge_type = 6, KEY
    data[BRANDS].edge_index = torch.stack([torch.randint(n, (50,)) for n in (6, 19)])
    data[BRANDS].edge_type = torch.arange(50) % 3
    return data


def test_triples_pass_through_the_vectors_of_their_kinds():
    data, options = with_triples(), {'popularity_weight': 0.0, 'embedding_dim': 6}
    model = MultiViewGCL(data, relation_weights={'makes': 2.0}, **options)
    names = [name for name, _ in model.named_parameters() if 'convs' in name]
    for name in names:
        model.get_parameter(name).detach().normal_()
    pairs = dense(data[KEY].edge_index, torch.ones(data[KEY].num_edges), (13, 19))
    (brand, item), kind = data[BRANDS].edge_index, data[BRANDS].edge_type

    def rows(weights):
        adj = F.pad(scaled(pairs), (13, 0, 0, 19))
        layers = sum((adj + adj.T).matrix_power(n) for n in range(3))
        own = F.normalize(layers @ weights['embedding']).split([13, 19])
        outward, inward = (weights[name][kind] for name in names)
        told = pairs.sum(0).sqrt()[item, None] * outward * own[1].detach()[item]
        entities = F.normalize(F.one_hot(brand).T.double() @ told)
        heard = inward * entities[brand] / brand.bincount().double().sqrt()[brand, None]
        return own, F.normalize(F.one_hot(item, 19).T.double() @ heard)

    def oracle(weights):
        (own, z), linked = rows(weights), item.unique()
        logits = own[1].detach()[linked] @ z[linked].T / 0.5
        return {
            'softmax': graph_softmax(*own, pairs, 0.2, 1, 0.6, 0.6),
            'contrast': 0.1 * F.cross_entropy(logits, torch.arange(len(logits))),
        }

    check_terms(model, HeteroData(), oracle)
    own, z = rows({name: x.double() for name, x in model.named_parameters()})
    users, items = own[0] + F.normalize(scaled(pairs) @ z), own[1] + z
    scores = F.normalize(users) @ F.normalize(items).T / 0.2
    assert_near(model.eval().score_all(torch.arange(13)), scores)


def test_a_run_of_an_earlier_format_goes_without_the_kinds():
    data, file = with_triples(), Path(__file__)
    old = upgrade_split(Split(data.clone(), None, None), {'format': 3}, file).train
    del data[BRANDS].edge_type
    saved, opened = MultiViewGCL(data), MultiViewGCL(old)
    opened.load_state_dict(saved.state_dict())
    assert_near(torch.cat(opened()), torch.cat(saved()))


@pytest.mark.parametrize('model', ['MultiViewGCL', 'KGCL'])
def test_the_kinds_of_a_file_of_triples_are_read(model):
    write_log('log.csv')
    kinds = 'Made by', 'made  by', 'shelf'
    rows = (f'sku-{n},{kinds[n % 3]},e{n % 7},checked\n' for n in range(40))
    Path('kg.csv').write_text(''.join(['head,relation,tail,note\n', *rows]))
    run = train(model, relations='kg.csv')
    assert len(run.task.split.train.raw_ids['tail']) == 7
    sizes = {
        len(x) for name, x in run.model.named_parameters() if name.endswith('.relation')
    }
    assert sizes == {4 if model == 'KGCL' else 2}  # It has an inverse of each.
    assert Run.load(run.path).recommend('ann-1') == run.recommend('ann-1')


def test_a_warm_start_may_bring_further_kinds():
    write_log('log.csv')
    for name, kinds in (('old', 'ab'), ('new', 'cd')):
        rows = (f'sku-{n},{kinds[n % 2]},e{n % 7}\n' for n in range(40))
        Path(f'{name}.csv').write_text(''.join(['head,relation,tail\n', *rows]))
    old = train('MultiViewGCL', relations={'kg': 'old.csv'})
    new = train('MultiViewGCL', relations={'kg': 'new.csv'}, warm_start=old)
    found = new.model.named_parameters()
    assert {len(x) for name, x in found if name.endswith('.relation')} == {4}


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
