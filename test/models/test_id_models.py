import pytest
import torch
import torch.nn.functional as F
from formulas import USERS, Case, check_terms
from helpers import assert_near, graph
from oracles import bpr, mlp, nt_xent, sampled_softmax

from torch_geometric_gcl.loader import NegativeSampler, TripletLoader
from torch_geometric_gcl.models import RCL, LongTail, TwoTower

SMALL = {'embedding_dim': 6, 'hidden_dims': [7, 5]}


def with_negatives(data, count, size=24):
    sampler = NegativeSampler(data, num_negatives=count)
    batch = next(iter(TripletLoader(data, size, sampler=sampler)))
    user, item = batch['user'], batch['item']
    rows = user.src_index, item.dst_pos_index + USERS, item.dst_neg_index + USERS
    return batch, rows


@pytest.mark.parametrize('shared', [False, True])
def test_rcl(shared):
    data = Case().data
    model = RCL(data, dropout=0.0, share_towers=shared, temperature=0.3, **SMALL)
    batch, rows = with_negatives(data, 5)

    def oracle(w):
        user = F.normalize(mlp(w, 'towers.0', w['embedding']))
        item = F.normalize(mlp(w, f'towers.{int(not shared)}', w['embedding']))
        assert_near(torch.cat(model()), torch.cat([user[:USERS], item[USERS:]]))
        terms = [
            sampled_softmax(user[u], item[i], item[j], 0.3)
            for u, i, j in zip(*rows, strict=True)
        ]
        return {'contrast': torch.stack(terms).mean()}

    check_terms(model, batch, oracle)


def test_two_tower():
    case = Case()
    model = TwoTower(case.data, dropout=0.3, contrast_weight=0.7, **SMALL)

    def oracle(w):
        def tower(side, rows):
            return mlp(w, f'towers.{side}', w['embedding'][rows], dropout=0.3)

        first, contrast = [tower(0, case.u), tower(1, case.i), tower(1, case.j)], 0
        for side, rows in enumerate((case.u, case.i)):
            once = [rows.tolist().index(node) for node in rows.unique().tolist()]
            x, y = (
                F.linear(r[once], w[f'heads.{side}.weight'], w[f'heads.{side}.bias'])
                for r in (first[side], tower(side, rows))
            )
            contrast += nt_xent(F.normalize(x), F.normalize(y), 0.2)
        return {'bpr': bpr(*first), 'contrast': 0.35 * contrast}

    case.check(model, oracle)


@pytest.mark.parametrize('noise', [0.0, 0.4])
def test_long_tail(noise):
    case = Case()
    count = F.pad(case.matrix.sum(0), (USERS, 0))
    options = {'tail_threshold': 4, 'tail_weight': 0.7, 'noise': noise}
    model = LongTail(case.data, embedding_dim=6, tail_negative_ratio=0.0, **options)
    batch, rows = with_negatives(case.data, 5)
    assert 0 < (count[rows[1]] < 4).sum() < 24

    def oracle(w):
        e, total = F.normalize(w['embedding']), 0
        model._with_tail(rows[0], rows[2])  # It takes its seed first.
        shifts = noise * F.normalize(torch.randn(24, 6).double())
        for u, i, j, shift in zip(*rows, shifts, strict=True):
            copies = [e[i], F.normalize(e[i] + shift, dim=0)][: 1 + (count[i] < 4)]
            loss = sum(sampled_softmax(e[u], x, e[j], 0.2) for x in copies) / len(
                copies
            )
            total += (0.7 / (count[i] + 1) + 0.3) * loss
        return {'contrast': total / 24}

    check_terms(model, batch, oracle)


@pytest.mark.parametrize('threshold', [2, 0.5])
def test_tail_negative_ratio_are_rare_items_that_the_user_lacks(threshold):
    head = [[user, item] for user in (0, 1, 2) for item in (0, 1, 2)]
    model = LongTail(graph([*head, [0, 3], [1, 4]], 3, 6), tail_threshold=threshold)
    negative = model._with_tail(torch.zeros(200).long(), torch.full((200, 5), -1))
    assert set(negative[:, 0].sub(3).tolist()) == {4, 5}  # Item 5 has no pair.
    assert (negative[:, 1:] == -1).all()
