"""The runs in `released/format-1`, which the first release saved with this script.

Never save them anew: they are what later releases are held to. Each has a run folder
of two epochs, one batch, and in `expected.json` what that release made of them.
"""

import json
import shutil
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

import torch_geometric_gcl as gcl
from torch_geometric_gcl import nn, ops
from torch_geometric_gcl.data import Split

SAVED = Path(__file__).parent / 'released' / 'format-1'


class OneHop(gcl.models.EmbeddingModel):
    """A model of one's own, on the plumbing that the first manual taught."""

    parallel = ('columns', 'samples')

    def __init__(self, data, *, edge_type=None, contrast_weight=0.02):
        super().__init__(data, edge_type=edge_type, embedding_dim=8)
        self.bpr, self.contrast = nn.BPRLoss(), nn.InfoNCELoss(0.2)
        self.contrast_weight = contrast_weight

    def forward(self):
        table = self.embedding + ops.spmm(self.adj, self.embedding)
        return self.by_type(self.all_columns(table))

    def loss(self, batch):
        at = self.triplets(batch)
        layers = ops.propagate([at.local(self.adj)], at.table, rows=at.rows)
        own, near = map(self.all_columns, layers)
        return {
            'bpr': self.bpr(*(own + near).chunk(3)),
            'contrast': self.contrast_weight * self.contrast(own, near, at.rows),
        }


class Extended(gcl.models.XSimGCL):
    """A subclass that fixes one keyword, and adds a term."""

    def __init__(self, data, **options):
        super().__init__(data, embedding_dim=8, **options)

    def loss(self, batch):
        at = self.triplets(batch)
        user, positive, negative = at.table[at.rows].chunk(3)
        more = self.bpr(user, positive, negative) + self.l2(user)
        more = more + self.contrast.loss(user, positive, at.user) * 0.15
        return {**super().loss(batch), 'more': more}


CLASSES = {**gcl.models.ZOO, 'OneHop': OneHop, 'Extended': Extended}


def open_run(name):
    model = json.loads((SAVED / name / 'run.json').read_text())['model']
    return gcl.Run.load(SAVED / name, model=CLASSES[model])


def read_graph(file):
    return Split.from_dict(torch.load(file)).train


def answers(run):
    """Whole lists, as scores by item, so that no tie can reorder them."""

    def scores(lines):
        return {line.item: line.score for line in lines}

    count, (user, item) = len(run.items), run.model.edge_index[:, 0].tolist()
    user, item, history = run.users[user], run.items[item], run.items[3:7]
    questions = {
        'list': lambda: run.recommend(user, count),
        'new user': lambda: run.recommend(k=count, history=history),
        'similar': lambda: run.similar(item, count),
        'explain': lambda: run.explain(run.items[9], k=4, history=history),
    }
    found = {}
    for name, ask in questions.items():
        try:
            found[name] = scores(ask())
        except ValueError:  # Not every model can answer every question.
            continue
    return found


def terms(name):
    model = open_run(name).model.train()
    torch.manual_seed(0)
    model.on_epoch_start(3)
    loss = model.loss(read_graph(SAVED / name / 'batch.pt'))
    return {term: float(value.detach()) for term, value in loss.items()}


def next_epoch(name):
    cls = type(open_run(name).model)
    with TemporaryDirectory() as folder:
        out = shutil.copytree(SAVED / name, Path(folder, 'run'))
        data = read_graph(SAVED / f'{cls.task.name}.pt')
        run = gcl.train(cls, data, out=out, resume=True, epochs=3, progress=False)
    return run.history.epochs[2]['loss']


def save(name, cls, settings):
    from torch_geometric_gcl.settings.layers import defaults

    source = SAVED / f'{cls.task.name}.pt'
    if not source.exists():
        data = gcl.datasets.Demo(cls.task.name, num_users=24, num_items=50)[0]
        torch.save(Split(data).to_dict(), source)
    small = {'embedding_dim': 8, 'hidden_dims': [8], 'num_clusters': 3, 'epochs': 2}
    small |= {'warmup_epochs': 1, 'num_keys': 8, 'batch_size': 64, 'cutoffs': [5]}
    small = {key: value for key, value in small.items() if key in defaults(cls)}
    run = gcl.train(
        cls, read_graph(source), out=SAVED / name, progress=False, **small | settings
    )
    expected = {'answers': answers(run)}
    if run.model.is_trainable():
        batch = next(iter(run.task.batches(torch.device('cpu'), run.model)))
        torch.save(Split(batch).to_dict(), SAVED / name / 'batch.pt')
        expected |= {'terms': terms(name), 'next epoch': next_epoch(name)}
    (SAVED / name / 'expected.json').write_text(json.dumps(expected) + '\n')


if __name__ == '__main__':
    warnings.simplefilter('ignore')
    SAVED.mkdir()
    for name, cls in CLASSES.items():
        save(name, cls, {})
    for name, settings in {
        'SGL-nd': {'augmentation': 'ND', 'contrast_keys': 'all'},
        'SGL-rw': {'augmentation': 'RW', 'num_neighbors': [3, 3]},
        'SGL-wa': {'augmentation': 'WA'},
        'NCL-all': {'contrast_keys': 'all', 'num_layers': 1, 'num_neighbors': [3, 3]},
        'XSimGCL-hard': {'negatives': 'adversarial', 'num_negatives': 2},
        'SimGCL-sampled': {'num_neighbors': [3, 3, 3]},
        'LightGCL-all': {'contrast_keys': 'all', 'drop_rate': 0.2},
        'SimCLR-bank': {'contrast_keys': 'bank'},
    }.items():
        save(name, CLASSES[name.split('-')[0]], settings)
