import pytest
import torch
from helpers import KEY, assert_near, dense, random_graph, shop, steady_log, train

from torch_geometric_gcl import ops
from torch_geometric_gcl.models import EASE, Blend, LightGCN, Popularity


def test_scores_lists_and_explanations():
    data = random_graph(70, 19)
    first, second = EASE(data), LightGCN(data)
    blend = Blend(data, members=[first, second], shares=[3, 1], num_candidates=12)
    seen, users = (
        dense(data[KEY].edge_index, torch.ones(data.num_edges), (70, 19)) > 0,
        torch.arange(70),
    )
    user, item = second.vectors()
    own = torch.stack([first.score_all(users), user @ item.T]).double()
    score, index = blend.recommend(users, 3)
    for u in users:
        unseen = (~seen[u]).nonzero().view(-1)
        listed = own[:, u, unseen[own[0, u, unseen].argsort(descending=True)[:12]]]
        z = (own[:, u] - listed.mean(1, True)) / listed.std(
            1, correction=0, keepdim=True
        )
        wanted = (0.75 * z[0] + 0.25 * z[1]).masked_fill(seen[u], -torch.inf).topk(3)
        assert_near(score[u], wanted.values, 1e-4)
        assert index[u].equal(wanted.indices)

    history = torch.tensor([2, 5, 11])
    row = ops.CSR(torch.stack([0 * history, history]), size=(1, 19))
    [[score]], [[item]] = blend.recommend_new(row, 1)
    assert_near(blend.contributions(history, int(item)).sum(), score, 1e-4)


def test_a_member_that_cannot_tell_the_items_apart_adds_nothing():
    data = random_graph()
    flat = LightGCN(data)
    flat.embedding.data.zero_()
    lists = Blend(data, members=[Popularity(data), flat]).recommend(torch.arange(13), 3)
    assert lists[0].isfinite().all()
    assert lists[1].equal(Popularity(data).recommend(torch.arange(13), 3)[1])


@pytest.mark.parametrize(
    ('options', 'cause'),
    [
        ({'members': []}, 'one or more'),
        ({'shares': [1]}, 'one entry per member'),
        ({'shares': [2, -1]}, 'below 0'),
        ({'members': ['EASE', EASE(random_graph(5, 7))]}, "of this graph's pairs"),
    ],
)
def test_bad_blends(options, cause):
    with pytest.raises(ValueError, match=cause):
        Blend(random_graph(), **options)


def test_learned_weights_follow_their_formula():
    run = train('Blend', shop(), members=['Popularity', 'EASE'], split='random')
    blend, users = run.model, torch.arange(20)
    w = {name: x.double() for name, x in blend.weights.items()}
    size = blend.num_users, blend.num_items
    has = dense(blend.edge_index, torch.ones(blend.edge_index.size(1)), size)
    own = blend.members[1].score_all(users).double()
    popular = (has.sum(0) / has.sum(0).mean()).expand_as(own)
    mean, top = own.mean(1, keepdim=True), own.amax(1, keepdim=True)
    raw = torch.stack([own, popular], dim=2) / w['unit']
    relative = ((own - mean) / (top - mean)).clamp(min=-1).unsqueeze(2)
    x = torch.cat([raw.sign() * raw.abs().log1p(), relative], dim=2)
    x = (x - w['mean']) / w['spread']
    c = torch.stack([0 * users, has[users].sum(1).log1p()], dim=1)
    c = (c - w['context_mean']) / w['context_spread']
    wanted = torch.einsum('uif,uf->ui', x, w['linear'] + c @ w['by_context'])
    shift = c @ w['hidden_by_context'] + w['hidden_bias']
    wanted += (x @ w['hidden'] + shift.unsqueeze(1)).relu() @ w['output']
    wanted += (c @ w['offset_by_context'] + w['offset']).unsqueeze(1)
    assert_near(blend.score_all(users), wanted, 1e-4)
    best = wanted.masked_fill(has[users] > 0, -torch.inf).topk(5).values
    assert_near(blend.recommend(users, 5)[0], best, 1e-4)
    assert w['by_context'].any() and w['output'].any()


@pytest.mark.parametrize('member', ['SASRec', 'SequentialRules'])
def test_a_member_reads_the_validation_item_in_the_test_as_it_would_alone(member):
    options = {'split': 'leave-one-out', 'cutoffs': [2], 'epochs': 8}
    alone = train(member, steady_log(), **options)
    blend = train('Blend', steady_log(), members=[member], shares=[1], **options)
    assert blend.metrics['test']['ndcg@2'] == pytest.approx(
        alone.metrics['test']['ndcg@2']
    )
    assert alone.metrics['test']['ndcg@2'] > 0.3
