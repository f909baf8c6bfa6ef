import math

import pytest
import torch
import torch.nn.functional as F
from formulas import check_terms
from helpers import KEY, assert_near, build, graph, timed_log, write_log
from oracles import nt_xent

import torch_geometric_gcl as gcl
from torch_geometric_gcl.models import CL4SRec, ICLRec, SASRec
from torch_geometric_gcl.tasks import NextItemTask

SMALL = {'embedding_dim': 6, 'max_length': 4, 'dropout': 0.0}


def encode(w, tokens):
    """One sequence through two blocks of two heads, with dense attention."""

    def linear(name, x):
        return x @ w[f'{name}.weight'].T + w.get(f'{name}.bias', 0)

    def norm(name, x):
        x = (x - x.mean(1, True)) / (
            x.var(1, correction=0, keepdim=True) + 1e-12
        ).sqrt()
        return x * w[f'{name}.weight'] + w[f'{name}.bias']

    n = len(tokens)
    h = w['encoder.token.weight'][tokens] + w['encoder.position.weight'][-n:]
    h, future = norm('encoder.norm', h), torch.ones(n, n).triu(1).bool()
    for block in ('encoder.blocks.0', 'encoder.blocks.1'):
        q, k, v = (linear(f'{block}.{x}', h) for x in ('query', 'key', 'value'))
        heads = [
            (q[:, c] @ k[:, c].T / 3**0.5).masked_fill(future, -math.inf).softmax(1)
            @ v[:, c]
            for c in (slice(0, 3), slice(3, 6))
        ]
        h = norm(f'{block}.norms.0', h + linear(f'{block}.out', torch.cat(heads, 1)))
        up = F.gelu(linear(f'{block}.up', h))
        h = norm(f'{block}.norms.1', h + linear(f'{block}.down', up))
    return h


@pytest.mark.parametrize(
    ('cls', 'options'),
    [
        (SASRec, {}),
        (SASRec, {'next_item_loss': 'binary'}),
        (SASRec, {'future_decay': 0.3}),
        (CL4SRec, {'future_decay': 0.6}),
        (CL4SRec, {'pooling': 'last', 'similarity': 'cosine', 'temperature': 0.4}),
        (ICLRec, {'num_clusters': 3}),
        (ICLRec, {'num_clusters': 3, 'mask_false_negatives': False}),
    ],
)
def test_the_loss_follows_the_formulas(cls, options):
    model, batches = build(cls, batch_size=7, **SMALL, **options)
    for weight in model.parameters():
        weight.detach().add_(0.3 * torch.randn_like(weight))
    model.on_epoch_start(1)
    batch = next(iter(batches))
    lengths = batch['user'].sequence_ptr.diff().tolist()
    assert max(lengths) > 4
    inputs, positives, negatives = (
        [row[-4:] for row in batch['item'][name].split(lengths)]
        for name in ('sequence', 'dst_pos_index', 'dst_neg_index')
    )

    def pool(w, rows):
        last = options.get('pooling') == 'last'
        return torch.stack(
            [h[-1] if last else h.mean(0) for h in (encode(w, r) for r in rows)]
        )

    def oracle(w):
        scores = torch.cat([encode(w, row) for row in inputs])
        scores = scores @ w['encoder.token.weight'][:-1].T
        right, wrong = (
            scores.gather(1, torch.cat(x)[:, None]) for x in (positives, negatives)
        )
        terms = {'next_item': (scores.logsumexp(1, True) - right).mean()}
        if 'next_item_loss' in options:
            terms['next_item'] = -(right.sigmoid() * (1 - wrong.sigmoid())).log().mean()
        if decay := options.get('future_decay'):
            soft = torch.zeros_like(scores)
            ahead = (row[n : n + 3] for row in positives for n in range(len(row)))
            for target, items in zip(soft, ahead, strict=True):
                target.index_add_(0, items, decay ** torch.arange(len(items)).double())
            terms['next_item'] = F.cross_entropy(scores, F.normalize(soft, p=1))
        if cls is SASRec:
            return terms
        ptr = torch.tensor([0, *map(len, inputs * 2)]).cumsum(0)
        item, ptr = model.augment(torch.cat(inputs * 2), ptr)
        views = pool(w, item.split(ptr.diff().tolist()))
        x, y = (F.normalize(views) if 'similarity' in options else views).chunk(2)
        terms['contrast'] = 0.1 * nt_xent(x, y, options.get('temperature', 1))
        if cls is ICLRec:
            centres = model.centroids.double()
            cluster = (pool(w, inputs)[:, None] - centres).norm(dim=2).argmin(1)
            group = cluster if model.mask_false_negatives else None
            intent = F.normalize(centres[cluster])
            terms['intent'] = 0.05 * sum(nt_xent(v, intent, 1, group) for v in (x, y))
        return terms

    check_terms(model, batch, oracle, tolerance=2e-4)


def timed(rows, num_users=5, num_items=9):
    data = graph([row[:2] for row in rows], num_users, num_items)
    data[KEY].time = torch.tensor([row[2] for row in rows])
    return data


# Users with 0, 1 and 2 items; one with a tie; one with a repeat.
SHORT = [(1, 0, 5), (2, 1, 9), (2, 2, 3)]
SHORT += [(3, 5, 1), (3, 4, 1), (3, 3, 1), (3, 8, 0)]
SHORT += [(4, 6, 7), (4, 7, 2), (4, 0, 3), (4, 6, 1), (4, 1, 4)]


def test_short_histories_ties_and_repeats():
    split = NextItemTask.make_split(timed(SHORT))
    assert split.test[KEY].edge_label_index.T.tolist() == [[3, 3], [4, 1], [2, 1]]
    assert split.valid[KEY].edge_label_index.T.tolist() == [[3, 4], [4, 0]]
    task = NextItemTask(split)
    known = task.lists.histories('known')
    assert known.item[known.owner == 4].tolist() == [6, 7, 0, 1, 6]
    [batch] = task.batches('cpu')
    pairs = zip(batch['item'].sequence, batch['item'].dst_pos_index, strict=True)
    assert sorted((int(a), int(b)) for a, b in pairs) == [(6, 7), (8, 5)]
    with pytest.warns(UserWarning, match='more than there are sequences: using 2'):
        ICLRec(split.train)


def test_a_list_follows_the_whole_history_in_order():
    options = {'split': 'leave-one-out', 'refit': False, 'progress': False}
    run = gcl.train(SASRec, timed(SHORT), epochs=1, **options, **SMALL)
    own, given = run.recommend('4'), run.recommend(history=[*'67016'])
    assert [line[1:] for line in own] == [line[1:] for line in given]
    w = {name: x.double() for name, x in run.model.state_dict().items()}

    def scores(*history):
        return w['encoder.token.weight'] @ encode(w, list(history))[-1]

    items = [int(line.item) for line in own]
    assert sorted(items) == [2, 5, 8]  # Items 1, 3 and 4 were only ever held out.
    assert_near(torch.tensor([line.score for line in own]), scores(6, 7, 0, 6)[items])
    drop = dict(run.explain('2', '4'))['7']
    assert_near(torch.tensor(drop), (scores(6, 7, 0, 6) - scores(6, 0, 6))[2], 1e-4)


def test_a_log_without_an_order_names_the_column():
    write_log('log.csv')
    with pytest.raises(ValueError, match="'time' column.*--time-col"):
        gcl.train('SASRec', 'log.csv')


def test_a_spectral_start_parts_the_items_of_two_tastes():
    data = gcl.data.read_interactions(timed_log())
    model = SASRec(data, embedding_dim=4)
    model.start_spectrally(0.5)
    is_odd = torch.tensor([int(name[1:]) % 2 for name in data.raw_ids['item']]).bool()
    items = model.vectors()[1]
    assert items.norm(dim=1).sub(0.5).abs().max() < 0.03
    nearest = (items @ items.T).fill_diagonal_(-1).argmax(1)
    assert is_odd[nearest].eq(is_odd).float().mean() > 0.9
