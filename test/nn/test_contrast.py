import oracles
import pytest
import torch
import torch.nn.functional as F
from formulas import ITEMS, USERS, Case
from helpers import assert_matches, assert_near

from torch_geometric_gcl import nn


def cosines(x, y):
    return F.normalize(x) @ F.normalize(y).T / 0.3


def info_nce(x, y, anchors, keys):
    return oracles.nce(x, y, anchors, keys, 0.3).mean()


def nt_xent(x, y, anchors, keys):
    """Among the batch's nodes in the first view, and the keys in the second."""
    first, terms = anchors.unique(), []
    for a in anchors:
        others = torch.cat([x[first[first != a]], y[keys[keys != a]]])
        for own, partner in ((x[a], y[a]), (y[a], x[a])):
            logits = cosines(own[None], torch.cat([partner[None], others]))[0]
            terms.append(logits.logsumexp(0) - logits[0])
    return torch.stack(terms).mean()


def alignment(x, y, anchors, keys):
    return (F.normalize(x) - F.normalize(y))[anchors].square().sum(1).mean()


def barlow_twins(x, y, anchors, keys):
    c = torch.cat([x[anchors], y[anchors]], dim=1).T.corrcoef()[:6, 6:]
    own = torch.eye(6, dtype=torch.bool)
    return ((1 - c[own]).square().sum() + 0.2 * c[~own].square().sum()) / 6


def two_views(case, x, y):
    encoder = nn.LightEncoder().bind(case.data, 0, 6)
    return [encoder(table, case.batch)[0][0] for table in (x, y)]


@pytest.mark.parametrize('count_repeats', [False, True])
@pytest.mark.parametrize('keys', ['batch', 'all'])
@pytest.mark.parametrize(
    ('loss', 'formula'),
    [
        (nn.InfoNCELoss(0.3), info_nce),
        (nn.NTXentLoss(0.3), nt_xent),
        (nn.AlignmentLoss(), alignment),
        (nn.BarlowTwinsLoss(0.2, standardize=True), barlow_twins),
    ],
)
def test_any_loss_with_any_keys(loss, formula, keys, count_repeats):
    case = Case(12)
    contrast = nn.Contrast(loss, keys, count_repeats=count_repeats, item_weight=0.7)

    def oracle(x, y):
        on_users, on_items = (
            formula(
                x,
                y,
                a if count_repeats else a.unique(),
                nodes if keys == 'all' else a.unique(),
            )
            for a, nodes in ((case.u, case.users), (case.i, case.items))
        )
        return on_users + 0.7 * on_items

    tables = torch.randn(2, USERS + ITEMS, 6)
    assert_matches(lambda x, y: contrast(*two_views(case, x, y)), oracle, *tables)


def test_a_discriminator_draws_its_negatives_from_the_keys():
    loss, (x, y), node = (
        nn.Discriminator(6, 6),
        torch.randn(2, 3, 6),
        torch.tensor([4, 1, 4]),
    )
    key, query = torch.randn(6), x @ loss.weight
    wanted = F.softplus(-(query * y).sum(1)) + F.softplus(query @ key)
    assert_near(loss(x, y, node, keys=key.expand(5, 6)), wanted[:2].mean())


@pytest.mark.parametrize(
    'make', [lambda: nn.MemoryBank(32, 6), lambda: nn.KeyQueue(6, 8)]
)
def test_a_memory_holds_users_and_items_apart(make):
    case, loss, (x, y) = Case(4), make(), torch.randn(2, USERS + ITEMS, 6)
    before, nodes = loss.keys.clone(), torch.cat([case.u, case.i])
    assert nn.Contrast(loss, 'all')(*two_views(case, x, y)) > 0
    kept = getattr(loss, 'owner', (loss.keys != before).any(1).nonzero())
    assert kept.unique().equal(nodes.unique())


def test_a_loss_of_ones_own():
    case, (x, y) = Case(), torch.randn(2, USERS + ITEMS, 6)

    def distance(x, y, node):
        return (x - y).abs().sum()

    wanted = (x - y)[torch.cat([case.u, case.i])].abs().sum()
    assert_near(nn.Contrast(distance)(*two_views(case, x, y)), wanted)
    with pytest.raises(ValueError, match="takes no 'keys'"):
        nn.Contrast(distance, 'all')


@pytest.mark.parametrize(
    ('loss', 'cause'),
    [
        (nn.UniformityLoss(), r'\(x, y, node\)'),
        (nn.InfoNCELoss, r'\(x, y, node\)'),
        (nn.BPRLoss(), 'ranks items'),
        (nn.InfoNCELoss(reduction='none'), 'a scalar'),
    ],
)
def test_what_is_no_contrast(loss, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        nn.Contrast(loss)


def test_all_keys_need_a_view_that_has_them():
    case = Case()
    [z] = nn.LightEncoder().bind(case.data, 1, 6)(torch.randn(32, 6), case.batch)
    with pytest.raises(ValueError, match="nodes='all'"):
        nn.Contrast(nn.InfoNCELoss(), 'all')(z[0], z[1])


@pytest.mark.parametrize(('count', 'groups'), [(1, [1]), (4, [4]), (11, [4, 4, 3])])
def test_batch_softmax(count, groups):
    def oracle(user, item):
        total = 0 * (user + item).sum()
        for x, y in zip(user.split(groups), item.split(groups), strict=True):
            s = cosines(x, y)
            others = s.masked_fill(torch.eye(len(s), dtype=torch.bool), -torch.inf)
            if len(s) > 1:
                total = total + (0.8 * others.logsumexp(1) - s.diagonal()).sum()
        return total / count

    assert_matches(nn.BatchSoftmaxLoss(0.3, 0.8, 5), oracle, *torch.randn(2, count, 6))


def test_bpr_with_several_negatives():
    def oracle(u, i, j):
        return sum(oracles.bpr(u, i, each) for each in j.unbind(1)) / 3

    assert_matches(nn.BPRLoss(), oracle, *torch.randn(2, 5, 6), torch.randn(5, 3, 6))


def test_a_bounded_contrast_takes_the_first_pairs_in_groups(monkeypatch):
    monkeypatch.setattr('torch_geometric_gcl.nn.contrast.GROUP', 6)
    case, contrast = Case(), nn.Contrast(nn.InfoNCELoss(0.3), max_anchors=10)

    def oracle(x, y):
        groups = (g.unique() for side in (case.u, case.i) for g in side[:10].split(5))
        return sum(info_nce(x, y, group, group) for group in groups) / 2

    tables = torch.randn(2, USERS + ITEMS, 6)
    assert_matches(lambda x, y: contrast(*two_views(case, x, y)), oracle, *tables)
