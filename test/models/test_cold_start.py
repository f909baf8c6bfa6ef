from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from formulas import check_terms
from helpers import KEY, assert_near, pair_set, planted, random_graph, write_log
from oracles import mlp, nt_xent, sampled_softmax

import torch_geometric_gcl as gcl
from torch_geometric_gcl.data import reviews
from torch_geometric_gcl.loader import TripletLoader
from torch_geometric_gcl.models import ContentBPR, SimCLR
from torch_geometric_gcl.tasks import ColdStartTask
from torch_geometric_gcl.testing import check_model

SMALL = {'embedding_dim': 6, 'hidden_dims': [7], 'dropout': 0.0}


@pytest.fixture
def data():
    data = random_graph(13, 15)
    data['item'].num_nodes = 19  # The last four have no pair.
    return planted(ColdStartTask, data)


def standardised(data):
    x = data['item'].x.double()
    warm = x[data[KEY].edge_index[1].unique()]
    return (x - warm.mean(0)) / warm.std(0, correction=0)


@pytest.mark.parametrize('keys', ['batch', 'bank', 'queue'])
def test_sim_clr(data, keys):
    options = {'num_keys': 30, 'momentum': 0.8, 'temperature': 0.3}
    model = SimCLR(data, contrast_keys=keys, **SMALL, **options)
    earlier, batch, *_ = TripletLoader(data, 12)
    model.loss(earlier)
    for weight in model.head.parameters():
        weight.detach().add_(0.1 * torch.randn_like(weight))
    before = {name: x.double() for name, x in model.state_dict().items()}
    items = batch['item'].dst_pos_index.unique()
    x = standardised(data)[items]

    def oracle(w):
        def project(w, x):
            return F.normalize(mlp(w, 'head', F.normalize(mlp(w, 'encoder.mlp', x))))

        query = project(w, x * (torch.rand(x.shape) >= 0.1))
        if keys == 'queue':
            w = {
                name: 0.8 * before[f'average.module.{n}{name.removeprefix(part)}']
                + 0.2 * before[name]
                for n, part in enumerate(('encoder', 'head'))
                for name in w
                if name.startswith(part)
            }
        key = project(w, x + 0.1 * torch.randn(x.shape))
        if keys == 'batch':
            return {'contrast': nt_xent(query, key, 0.3)}
        kept, after = before['contrast.keys'], model.contrast.keys
        owner = before.get('contrast.owner', torch.arange(19))
        if keys == 'bank':
            assert_near(
                after, kept.index_copy(0, items, F.normalize(kept[items] + key))
            )
        else:
            assert_near(after, torch.cat([kept[len(items) :], key]))
        terms = [
            sampled_softmax(q, k, kept[(owner != item) & (owner >= 0)], 0.3)
            for q, k, item in zip(query, key, items, strict=True)
        ]
        return {'contrast': torch.stack(terms).mean()}

    check_terms(model, batch, oracle, tolerance=2e-4)
    state = {name: x.clone() for name, x in model.state_dict().items()}
    model.eval().loss(earlier)
    assert all(x.equal(state[name]) for name, x in model.state_dict().items())


@pytest.mark.parametrize(
    'options',
    [
        {'contrast_keys': 'bank', 'augmentation': 'mask', 'mask_ratio': 0.2},
        {'contrast_keys': 'queue', 'augmentation': 'noise', 'num_keys': 8},
    ],
)
def test_the_options_of_sim_clr_keep_the_contract(options):
    check_model(SimCLR, embedding_dim=32, hidden_dims=[32], temperature=0.5, **options)


def test_content_bpr(data):
    model = ContentBPR(data, id_dropout=0.4, l2_weight=0.3, **SMALL)
    batch = next(iter(TripletLoader(data, 24)))
    u, items = batch['user'].src_index, batch['item']
    i, j = items.dst_pos_index, items.dst_neg_index
    warm = torch.isin(torch.arange(19), data[KEY].edge_index[1])
    assert not warm[j].all()

    def oracle(w):
        content = F.normalize(mlp(w, 'encoder.mlp', standardised(data)))
        user, own = w['embedding'].split([13, 19])
        assert_near(model()[1], content + own * warm[:, None])
        gap = content[i] - content[j] + (own[i] - own[j]) * (torch.rand(24, 1) >= 0.4)
        return {
            'bpr': -((user[u] * gap).sum(1).sigmoid().log() * warm[j]).mean(),
            'l2': 0.3 * torch.cat([user[u], own[i], own[j]]).square().sum() / 48,
        }

    check_terms(model, batch, oracle)


def test_cold_items_keep_only_their_support():
    data = gcl.datasets.Demo('cold-start', num_users=200, num_items=100)[0]
    bare, supported = (ColdStartTask.make_split(data, support=n) for n in (0, 2))
    cold = bare.valid['item'].cold_mask | bare.test['item'].cold_mask
    assert cold.sum() == 20
    assert bare.test['item'].cold_mask.equal(supported.test['item'].cold_mask)
    store = data['interacts']
    by_time = store.edge_index[:, store.time.argsort(stable=True)]
    first = [by_time[:, by_time[1] == item][:, :2] for item in cold.nonzero()]
    old, new = (pair_set(s.train['interacts'].edge_index) for s in (bare, supported))
    assert not any(cold[item] for _, item in old)
    assert new == old | pair_set(torch.cat(first, 1))
    assert not new & pair_set(supported.test['interacts'].edge_label_index)


@pytest.fixture
def read_texts(monkeypatch):
    """Stands in for the text encoder, with a count of each letter."""
    seen = []

    def encode(texts, encoder):
        seen.extend(texts)
        return torch.tensor([[float(t.count(c)) for c in 'ab01234'] for t in texts])

    monkeypatch.setattr(reviews, 'encode_texts', encode)
    return seen


def test_no_review_of_a_target_is_read(read_texts):
    rows = [f'{u},{i},{u}-{i}\n' for u in range(30) for i in range(20) if (u + i) % 3]
    Path('log.csv').write_text(''.join(['user,item,review\n', *rows]))
    run = gcl.train(SimCLR, 'log.csv', epochs=1, progress=False, refit=False)
    assert len(read_texts) == 3 * 20
    for part in run.task.split[1:3]:
        pairs = pair_set(part['interacts'].edge_label_index)
        assert not {f'{run.users[u]}-{run.items[i]}' for u, i in pairs} & {*read_texts}


def test_an_item_without_any_pair_is_recommended_by_its_text(read_texts):
    Path('shop').mkdir()
    rows = [f'{u},{i}\n' for u in range(40) for i in range(u % 2, 30, 2) if (u + i) % 7]
    Path('shop/train.csv').write_text(''.join(['user,item\n', *rows]))
    texts = [f'{item},{"ab"[item % 2]}\n' for item in range(30)]
    Path('shop/items.csv').write_text(
        ''.join(['item,text\nnew-a,a\nnew-b,b\n', *texts])
    )
    options = {'cold_ratio': 0, 'valid_ratio': 0, 'progress': False}
    first = gcl.train(SimCLR, 'shop', epochs=1, refit=False, **options)
    run = gcl.train(
        ContentBPR, 'shop', epochs=9, warm_start=first.path, freeze_encoder=True
    )
    assert run.model.encoder.mlp.lins[0].weight.equal(
        first.model.encoder.mlp.lins[0].weight
    )
    lines = run.recommend(['0', '1'], k=1, allow=['new-a', 'new-b'])
    assert [line.item for line in lines] == ['new-a', 'new-b']


def test_missing_features_say_what_to_supply():
    write_log('log.csv')
    with pytest.raises(ValueError, match="no features.*'review' column.*'items'"):
        gcl.train(SimCLR, 'log.csv')
