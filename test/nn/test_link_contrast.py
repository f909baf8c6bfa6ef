import pytest
import torch
import torch.nn.functional as F
from helpers import KEY, REVERSE, assert_matches, assert_near, dense, random_graph
from torch_geometric.data import Data
from torch_geometric.loader import LinkLoader, NodeLoader
from torch_geometric.transforms import RandomLinkSplit
from torch_geometric.utils import stochastic_blockmodel_graph

import torch_geometric_gcl as gcl
from torch_geometric_gcl import nn
from torch_geometric_gcl.loader import NeighborSampler

OPTIONS = {'temperature': 0.3, 'source_exponent': 0.4, 'target_exponent': 0.7}


def prepared(is_weighted=False):
    """Returns a graph both ways, its dense matrix, and rows for its nodes."""
    data = random_graph(density=0.5)
    pairs = data[KEY].edge_index
    weight = (
        0.5 + torch.rand(pairs.size(1)) if is_weighted else torch.ones(pairs.size(1))
    )
    data[KEY].edge_weight, data[REVERSE].edge_index = weight, pairs.flip(0)
    return (
        data,
        dense(pairs, weight, (13, 19)).double(),
        torch.randn(13, 5),
        torch.randn(19, 5),
    )


def logits_of(user, item):
    return F.normalize(user) @ F.normalize(item).T / 0.3


def batch_oracle(matrix, pairs, user, item):
    u, i = pairs
    own, theirs, r = matrix.sum(1)[u], matrix.sum(0)[i], matrix[u, i]
    logits = logits_of(user[u], item[i]) + (r * theirs**-0.3).log()
    others = logits.masked_fill(i == i.unsqueeze(1), -torch.inf).logsumexp(1)
    weight = r * own**-0.6
    return (weight * (others - logits.diagonal())).sum() / weight.sum()


@pytest.mark.parametrize('is_weighted', [False, True])
def test_the_whole_graph_against_its_formula(is_weighted, device):
    data, matrix, user, item = prepared(is_weighted)
    contrast = nn.LinkContrast(data, KEY, **OPTIONS).to(device)

    def oracle(user, item):
        logits, own = logits_of(user, item), matrix.sum(1)
        terms = (logits + 0.7 * matrix.sum(0).log()).logsumexp(1)
        terms = terms - (matrix * logits).sum(1) / own
        return (own**0.4 * terms).sum() / (own**0.4).sum()

    assert_matches(lambda *z: contrast(z), oracle, user, item, device=device)


@pytest.mark.parametrize('is_weighted', [False, True])
def test_some_pairs_against_their_formula(is_weighted, device):
    data, matrix, user, item = prepared(is_weighted)
    contrast = nn.LinkContrast(data, KEY, **OPTIONS).to(device)
    pairs = data[KEY].edge_index[:, ::4]
    assert_matches(
        lambda *z: contrast(z, pairs.to(device)),
        lambda *z: batch_oracle(matrix, pairs, *z),
        *(user, item),
        device=device,
    )


@pytest.mark.parametrize('disjoint', [False, True])
@pytest.mark.parametrize('negatives', [None, 'binary', 'triplet'])
def test_a_batch_of_a_link_loader_counts_its_positive_pairs(negatives, disjoint):
    data, matrix, user, item = prepared()
    sampler = NeighborSampler(data, [2], disjoint=disjoint)
    loader = LinkLoader(
        data, sampler, KEY, neg_sampling=negatives, batch_size=9, shuffle=True
    )
    batch = next(iter(loader))
    z = {'user': user[batch['user'].n_id], 'item': item[batch['item'].n_id]}
    pairs = data[KEY].edge_index[:, batch[KEY].input_id]
    expected = batch_oracle(matrix, pairs, user.double(), item.double())
    assert_near(nn.LinkContrast(data, KEY, **OPTIONS)(z, batch), expected)


def test_every_form_of_the_output_and_of_the_whole_graph_agrees():
    data, _, user, item = prepared()
    contrast = nn.LinkContrast(data)
    data[KEY].edge_label_index = torch.tensor([[0], [1]])  # It may be the test split.
    expected = contrast((user, item))
    for z in ({'user': user, 'item': item}, torch.cat([user, item])):
        assert_near(contrast(z, data), expected)
    batch = next(iter(gcl.loader.TripletLoader(data, 8)))
    pairs = torch.stack([batch['user'].src_index, batch['item'].dst_pos_index])
    assert contrast((user, item), batch) == contrast((user, item), pairs)


def test_the_dot_product_of_the_vectors_is_the_score():
    data, matrix, user, item = prepared(is_weighted=True)
    query, key = nn.LinkContrast(data, **OPTIONS).vectors((user, item))
    assert_near(query @ key.T, logits_of(user, item) + 0.7 * matrix.sum(0).log())


def test_validation_sets_the_weight_of_popularity():
    split = gcl.data.split_edges(gcl.datasets.Demo(num_users=300, num_items=200)[0])
    z = [torch.randn(split.train[name].num_nodes, 8) for name in ('user', 'item')]
    contrast, task = nn.LinkContrast(split.train), gcl.tasks.RankingTask(split)
    before = task.evaluate(contrast.vectors(z), 'valid')['recall@20']
    weight = contrast.calibrate(z, split.valid)
    assert weight > 0.6  # Random rows know nothing.
    assert task.evaluate(contrast.vectors(z), 'valid')['recall@20'] > before
    loaded = nn.LinkContrast(split.train)
    loaded.load_state_dict(contrast.state_dict())
    assert loaded.vectors(z)[1].equal(contrast.vectors(z)[1])
    assert (
        nn.LinkContrast(split.train, popularity_weight=0).calibrate(z, split.valid) == 0
    )


def test_it_learns_links_within_one_node_type():
    index = stochastic_blockmodel_graph([30] * 4, 0.005 + 0.4 * torch.eye(4))
    train, valid, test = RandomLinkSplit(is_undirected=True)(
        Data(edge_index=index, num_nodes=120)
    )
    contrast, z = nn.LinkContrast(train), torch.randn(120, 4, requires_grad=True)
    loader = LinkLoader(
        train, NeighborSampler(train, [0]), batch_size=256, shuffle=True
    )
    optimizer = torch.optim.Adam([z], 0.2)
    for _ in range(10):
        for batch in loader:
            optimizer.zero_grad()
            (contrast(z[batch.n_id], batch) + contrast(z)).backward()
            optimizer.step()
    contrast.calibrate(z, valid)
    source, target = contrast.vectors(z)
    scores = (source[test.edge_label_index[0]] * target[test.edge_label_index[1]]).sum(
        1
    )
    real, drawn = scores.chunk(2)
    assert (real.unsqueeze(1) > drawn).float().mean() > 0.8


def test_wrong_input_is_named():
    data, _, user, item = prepared()
    contrast = nn.LinkContrast(data)
    with pytest.raises(ValueError, match='ToUndirected'):
        contrast({'item': item})
    with pytest.raises(ValueError, match=r"z\[user\]' must have shape \[13"):
        contrast((user[1:], item))
    batch = next(iter(NodeLoader(data, NeighborSampler(data, [2]), 'user')))
    with pytest.raises(ValueError, match='link loader'):
        contrast((user, item), batch)


PAIRS, NODE = (
    torch.tensor([[0, 1, 1, 4, 4], [2, 0, 3, 4, 4]]),
    torch.tensor([0, 1, 1, 2, 3, 4]),
)
LINKS = Data(edge_index=PAIRS, edge_weight=torch.arange(1.0, 6), num_nodes=6)
COMPILED = {
    'GraphSoftmaxLoss': lambda: (nn.GraphSoftmaxLoss(), PAIRS, LINKS.edge_weight),
    'BatchSoftmaxLoss': lambda: (nn.BatchSoftmaxLoss(0.2, 0.9, 3),),
    'LinkContrast': lambda: (lambda *z, own=nn.LinkContrast(LINKS): own(z),),  # noqa: B008
    'a batch': lambda: (lambda *z, own=nn.LinkContrast(LINKS): own(z, PAIRS),),  # noqa: B008
    'pairs': lambda: (lambda *z, own=nn.NTXentLoss(): own(*z, positives=PAIRS),),  # noqa: B008
    'hard': lambda: (nn.InfoNCELoss(hardness=1, class_prior=0.1), NODE),
    'MemoryBank': lambda: (nn.MemoryBank(6, 4).eval(), NODE),
    'VICRegLoss': lambda: (nn.VICRegLoss(), NODE),
}


@pytest.mark.parametrize('name', COMPILED)
def test_a_loss_compiles_to_one_graph(name):
    torch.compiler.reset()
    loss, *rest = COMPILED[name]()
    z = [torch.randn(6, 4, requires_grad=True) for _ in range(2)]
    found = torch.compile(loss, fullgraph=True, backend='aot_eager')(*z, *rest)
    expected = loss(*z, *rest)
    assert_near(found, expected)
    grads = (torch.cat(torch.autograd.grad(x, z)) for x in (found, expected))
    assert_near(*grads)
