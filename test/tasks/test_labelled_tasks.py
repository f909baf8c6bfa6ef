import hashlib
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import KEY, REVERSE, assert_near, pair_set, planted, random_graph
from sklearn.metrics import f1_score, roc_auc_score

import torch_geometric_gcl as gcl
from torch_geometric_gcl.data import reviews
from torch_geometric_gcl.metrics import click_metrics, rating_metrics
from torch_geometric_gcl.tasks import ClickTask, RatingTask

pytestmark = pytest.mark.filterwarnings('ignore:The model loses')


def rows(graph):
    store = graph[KEY]
    return dict(
        zip(
            map(tuple, store.edge_label_index.T.tolist()),
            store.edge_label.tolist(),
            strict=True,
        )
    )


class Encoder:
    """Stands in for a language model, and notes what it is shown."""

    def __init__(self):
        self.seen = []

    def encode(self, texts, **options):
        self.seen += texts
        return np.array(
            [list(hashlib.sha256(text.encode()).digest()) for text in texts]
        )


@pytest.fixture
def encoder(monkeypatch):
    encoder = Encoder()
    library = SimpleNamespace(SentenceTransformer=lambda name, device: encoder)
    monkeypatch.setitem(sys.modules, 'sentence_transformers', library)
    return encoder


def test_metrics_against_scikit_learn():
    label, logit = torch.rand(300) < 0.3, torch.randint(-3, 4, (300,)).float()  # Ties.
    logit += label
    expected = {'auc': roc_auc_score(label, logit), 'f1': f1_score(label, logit >= 0)}
    assert click_metrics(logit, label) == pytest.approx(expected)
    errors = rating_metrics(torch.tensor([4.0, 2.0]), torch.tensor([1, 3]))
    assert errors == pytest.approx({'mse': 5, 'rmse': 5**0.5, 'mae': 2})
    with pytest.raises(ValueError, match='both labels'):
        click_metrics(logit, torch.ones(300))


def test_the_rating_split():
    data = random_graph(60, 80, 0.05)
    pairs = data[KEY].edge_index
    data[KEY].edge_index, count = pairs.repeat(1, 2), pairs.size(1)
    data[KEY].rating = torch.arange(2 * count)
    data[KEY].edge_attr = data[KEY].rating.float().unsqueeze(1)
    data[REVERSE].edge_index, data[REVERSE].edge_attr = (
        data[KEY].edge_index.flip(0),
        data[KEY].edge_attr,
    )
    split = RatingTask.make_split(data)
    train, valid, test = map(rows, split[:3])
    last = {tuple(pair): count + n for n, pair in enumerate(pairs.T.tolist())}
    assert train | valid | test == last and len(train) + len(valid) + len(test) == count
    assert 0.07 * count < len(test) <= 0.1 * count + 1
    store = split.train[KEY]
    assert all(
        a.unique().equal(b.unique())
        for a, b in zip(store.edge_index, pairs, strict=True)
    )
    assert (
        store.edge_attr[:, 0].tolist() == store.rating.tolist() == list(train.values())
    )
    assert split.train.edge_types == [KEY] and data.edge_types == [KEY, REVERSE]


def test_a_held_out_review_reaches_no_prediction(encoder):
    data = random_graph(30, 40)
    pairs = list(map(tuple, data[KEY].edge_index.T.tolist()))
    data[KEY].rating, data[KEY].review = (
        torch.randint(1, 6, (len(pairs),)),
        list(map(str, pairs)),
    )

    def train():
        run = gcl.train(
            'RGCL', data, review_dim=8, epochs=3, progress=False, refit=False
        )
        return run, run.model.predict(data[KEY].edge_index)

    run, expected = train()
    kept = rows(run.task.split.train)
    assert sorted(encoder.seen) == sorted(map(str, kept)) and len(kept) < len(pairs)
    data[KEY].review = [str(pair) if pair in kept else 'Five stars!' for pair in pairs]
    assert train()[1].equal(expected)
    assert len(encoder.seen) == len(kept)  # All from the cache.
    data[KEY].review[pairs.index(next(iter(kept)))] = 'Five stars!'
    assert not train()[1].equal(expected)


def test_a_missing_review_is_a_vector_of_zeros(encoder):
    texts = ['', None, ' ', float('nan'), *map(str, range(9))]
    norms = reviews.review_vectors(texts, 'any', 3).norm(dim=1)
    assert_near(norms, (torch.arange(13) > 3).float())
    assert not reviews.review_vectors(texts[:4], 'any', 3).any()


def test_whitening():
    x = torch.randn(200, 6) @ torch.randn(6, 9) + 5  # Of rank 6.
    white = gcl.data.Whitening(8, normalize=False).fit(x)(x)
    assert_near(white.mean(0) + 1, torch.ones(8))
    assert_near(white.T.cov(), torch.diag((torch.arange(8) < 6).float()))
    leading = torch.linalg.svd(x - x.mean(0)).U[:, 0]
    assert_near((white[:, 0] @ leading).abs(), torch.tensor(199**0.5))
    with pytest.raises(ValueError, match='more vectors'):
        gcl.data.Whitening(8).fit(x[:8])


@pytest.mark.slow
def test_a_real_encoder(monkeypatch):
    texts = [
        'These strings sound great',
        'The strings have a lovely tone',
        'Late parcel',
    ]
    vectors = gcl.data.encode_texts(texts)
    cosine = torch.cosine_similarity(vectors[:1], vectors[1:])
    assert vectors.shape == (3, 384) and cosine[0] > cosine[1] + 0.3
    monkeypatch.delattr('sentence_transformers.SentenceTransformer')  # Cached.
    assert gcl.data.encode_texts(texts[::-1]).equal(vectors.flip(0))


@pytest.mark.parametrize('given', [True, False])
def test_only_training_clicks_are_edges(given):
    data = planted(ClickTask, random_graph(30, 40))
    pairs = data[KEY].edge_index
    if given:
        data[KEY].edge_index, data[KEY].negative_edge_label_index = (
            pairs[:, ::2],
            pairs[:, 1::2],
        )
    split, clicks = ClickTask.make_split(data), pair_set(data[KEY].edge_index)
    train, valid, test = map(rows, split[:3])
    every = train | valid | test
    assert len(every) == len(train) + len(valid) + len(test) > 1.8 * len(clicks)
    assert {pair for pair in every if every[pair]} == clicks
    assert pair_set(split.train[KEY].edge_index) == clicks & set(train)
    assert len(test) == pytest.approx(0.2 * len(every), abs=1)
    assert not given or set(every) == pair_set(pairs)
    metrics = ClickTask(split).evaluate(gcl.models.Popularity(split.train), 'test')
    assert {'auc', 'f1', 'recall@20'} <= metrics.keys()


def test_a_given_row_counts_in_the_first_part_that_has_it():
    data = random_graph(30, 40)
    store = data[KEY]
    pairs, label = store.edge_index, 5 * torch.rand(store.num_edges)
    store.edge_index, store.rating = pairs[:, 20:], label[20:]
    store.valid_edge_label_index, store.valid_edge_label = pairs[:, :21], label[:21]
    with pytest.warns(UserWarning, match='1 valid pair.* in an earlier split'):
        split = RatingTask.make_split(data, test_ratio=0)
    assert split.valid[KEY].edge_label_index.equal(pairs[:, :20])
    assert split.valid[KEY].edge_label.equal(label[:20])
