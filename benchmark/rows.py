"""The rows of the accuracy tables, with the figures that their papers publish."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from torch_geometric_gcl.loader.negatives import STRATEGIES

RANKING = 'recall@20', 'ndcg@20'
TABLES = {  # The metrics of each. The first is the main one.
    'ranking': RANKING,
    'tail': (*RANKING, 'tail_recall@20', 'coverage@20'),
    'untuned': RANKING,
    'batches': RANKING,
    'next': ('hit_ratio@20', 'ndcg@20'),
    'clicks': ('auc', 'f1'),
    'bundles': RANKING,
    'ratings': ('mse', 'mae'),
    'cold': ('cold_recall@20', 'served_cold_recall@20', 'recall@20'),
}
VARIANTS = {  # What follows the model's name, and what differs from its preset.
    '': ('', {}),
    **{x: (f'-{x}', {'ablation': x}) for x in 'cdn'},
    'no-contrast': (' without contrast', {'contrast_weight': 0.0}),
    'feature-wise': (' without the batch-wise contrast', {'contrast_weight': 0.0}),
    'projector': (" with the authors' projector", {'use_projector': True}),
    'spectral': (' from a spectral start', {}),
    'binary': (" with the papers' binary loss", {'next_item_loss': 'binary'}),
    'soft': (' with soft targets', {'future_decay': 0.3}),
    'best': (' with soft targets, a spectral start and 128 columns', {}),
    'sequences': (' of that with SequentialRules and SoftmaxGCL', {}),
    'no-contrast-or-reviews': (
        ' without reviews and contrast',
        {'contrast_weight': 0.0, 'use_reviews': False, 'review_encoder': None},
    ),
    'code': (" in the form of the authors' code", {'form': 'code'}),
    'paper': (" in the paper's form", {'form': 'paper'}),
    'authors': (" with the authors' width and schedule", {}),
    **{x: (f' with {x} negatives', {'negatives': x}) for x in STRATEGIES},
    'untuned': (' untuned', {}),  # As for a log without a preset.
    'large': (
        ' in batches of 8,192',
        {'batch_size': 8192, 'learning_rate': 0.004, 'epochs': 10},
    ),
    'sampled': (
        ' on sampled subgraphs',
        {'num_neighbors': [10, 5, 2], 'learning_rate': 0.004, 'epochs': 4},
    ),
    'pretrained': (' pretrained by SimCLR', {}),
}


class Row(NamedTuple):
    table: str
    dataset: str
    model: str
    variant: str = ''
    published: float | None = None
    seeds: int = 1
    own: Mapping = {}  # Settings that validation has chosen for this variant.
    ablation: str = ''  # The name of the row that lacks this one's contrast.

    @property
    def place(self) -> str:
        """Its table in the results. Ranking has one for each dataset."""
        return f'accuracy {self.dataset if self.table == "ranking" else self.table}'

    @property
    def name(self) -> str:
        return f'{self.model}-{self.variant}' if self.variant else self.model

    @property
    def title(self) -> str:
        return f'{self.dataset}, {self.model}{VARIANTS[self.variant][0]}'

    @property
    def labels(self) -> set[str]:
        names = self.table, self.dataset, self.name, f'{self.dataset}/{self.name}'
        return {name.lower() for name in names}


def schedule(epochs: int, validate_every: int) -> dict[str, int]:
    """A falling learning rate, without early stopping."""
    lengths = dict.fromkeys(('epochs', 'decay_epochs', 'patience'), epochs)
    return lengths | {'validate_every': validate_every}


ADAGCL = {
    'embedding_dim': 32,
    'learning_rate': 0.001,
    'spectral_start': 0.0,
    'decay_epochs': None,
    'validate_every': 5,
    'epochs': 200,
    'patience': 200,
}
RGCL = {
    'learning_rate': 0.005,
    'review_weight': 0.3,
    'contrast_weight': 0.3,
    'patience': 30,
}
MCCLK = {
    'batch_size': 2048,
    'negative_edges': False,
    'hide_batch': True,
    'contrast_weight': 0.1,
    'patience': 4,
}
PROJECTOR = {
    'learning_rate': 0.003,
    'contrast_weight': 5.0,
    'redundancy_weight': 0.01,
    'uniformity_weight': 0.2,
    'weight_decay': 0.001,
    'decay_epochs': None,
    'epochs': 30,
    'patience': 4,
}
PLAIN_XSIMGCL = {'learning_rate': 0.03, 'l2_weight': 1.0} | schedule(40, 5)
PLAIN_MFCCL = {'l2_weight': 1e-6} | schedule(30, 6)
SPECTRAL = {'spectral_start': 0.3, 'num_layers': 2, 'l2_weight': 1e-3} | schedule(
    60, 10
)
BINARY = {'num_layers': 1, 'learning_rate': 0.003, 'dropout': 0.4} | schedule(90, 10)
BINARY_VIEWS = BINARY | {
    'similarity': 'dot',
    'temperature': 1.0,
    'contrast_weight': 0.1,
    'crop_ratio': 0.6,
    'mask_ratio': 0.3,
    'reorder_ratio': 0.6,
}
BINARY_INTENTS = BINARY_VIEWS | {'intent_weight': 0.1}
BEST_SASREC = {
    'future_decay': 0.3,
    'spectral_start': 1.0,
    'embedding_dim': 128,
    'learning_rate': 0.003,
} | schedule(15, 5)
SEQUENCE_BLEND = {
    'split': 'leave-one-out',
    'members': {
        'SASRec': BEST_SASREC,
        'SequentialRules': {},
        'SoftmaxGCL': {'preset': 'fast'},
    },
}
INSTRUMENTS = 'musical_instruments'
lastfm = partial(Row, 'ranking', 'lastfm', seeds=3)
beauty = partial(Row, 'next', 'beauty', seeds=3)

ROWS = [
    Row('ranking', 'yelp2018', 'Popularity'),
    Row('ranking', 'yelp2018', 'MultVAE', published=0.0584),
    Row('ranking', 'yelp2018', 'SGL', published=0.0675),
    Row('ranking', 'yelp2018', 'SimGCL', published=0.0721),
    Row('ranking', 'yelp2018', 'XSimGCL', published=0.0723),
    Row('ranking', 'yelp2018', 'BIGCF', published=0.0729),
    Row('ranking', 'lastfm', 'Popularity'),
    Row('ranking', 'lastfm', 'ItemKNN'),
    Row('ranking', 'lastfm', 'DirectAU', published=0.2422),
    lastfm('NGCF', published=0.2081),
    lastfm('HCCF', published=0.2410),
    lastfm('LightGCN', published=0.2349),
    lastfm('SGL', published=0.2427, ablation='LightGCN'),
    lastfm('NCL', published=0.2353, ablation='LightGCN'),
    lastfm('LightGCL', ablation='LightGCN'),
    lastfm('SimGCL', ablation='XSimGCL-no-contrast'),
    lastfm('XSimGCL', ablation='XSimGCL-no-contrast'),
    lastfm('XSimGCL', 'no-contrast', own=PLAIN_XSIMGCL),
    lastfm('AdaGCL', ablation='LightGCN-spectral'),
    lastfm('LightGCN', 'spectral', own=SPECTRAL),
    Row('ranking', 'lastfm', 'AdaGCL', 'authors', 0.2603, own=ADAGCL),
    lastfm('MFCCL', ablation='MFCCL-no-contrast'),
    lastfm('MFCCL', 'no-contrast', own=PLAIN_MFCCL),
    lastfm('RecDCL', ablation='RecDCL-feature-wise'),
    lastfm('RecDCL', 'feature-wise', own={'uniformity_weight': 0.07}),
    lastfm('RecDCL', 'projector', own=PROJECTOR, seeds=1),
    Row('ranking', 'yelp', 'Popularity'),
    Row('ranking', 'yelp', 'SGL', published=0.0803),
    Row('ranking', 'yelp', 'XSimGCL'),
    Row('ranking', 'yelp', 'AdaGCL', published=0.0873),
    Row('ranking', 'gowalla', 'XSimGCL'),
    *(Row('tail', 'lastfm', name) for name in ('RCL', 'LongTail')),
    Row('tail', 'lastfm', 'TwoTower', seeds=3, ablation='TwoTower-no-contrast'),
    Row('tail', 'lastfm', 'TwoTower', 'no-contrast', seeds=3),
    *(Row('tail', 'lastfm', 'MFBPR', name) for name in STRATEGIES),
    *(
        Row('untuned', x, 'XSimGCL', 'untuned')
        for x in ('lastfm', 'yelp', 'gowalla', 'beauty')
    ),
    *(Row('batches', 'yelp2018', 'XSimGCL', name) for name in ('large', 'sampled')),
    Row('next', 'beauty', 'Popularity'),
    beauty('SASRec'),
    beauty('CL4SRec', ablation='SASRec'),
    beauty('ICLRec', ablation='SASRec'),
    beauty('SASRec', 'soft', seeds=1),
    beauty('SASRec', 'best', own=BEST_SASREC),
    beauty('Blend', 'sequences', own=SEQUENCE_BLEND, seeds=1),
    beauty('SASRec', 'binary', 0.0894, own=BINARY),
    beauty('CL4SRec', 'binary', 0.0974, own=BINARY_VIEWS, ablation='SASRec-binary'),
    beauty('ICLRec', 'binary', 0.1058, own=BINARY_INTENTS, ablation='SASRec-binary'),
    Row('clicks', 'music', 'Popularity', seeds=3),
    Row('clicks', 'music', 'MCCLK', '', 0.8763, 3, ablation='MCCLK-no-contrast'),
    Row('clicks', 'music', 'MCCLK', 'no-contrast', seeds=3),
    Row('clicks', 'music', 'MCCLK', 'paper', seeds=3, own=MCCLK),
    Row('clicks', 'book', 'Popularity', seeds=3),
    Row('clicks', 'book', 'MCCLK', published=0.7625, seeds=3),
    Row('bundles', 'youshu', 'Popularity'),
    Row('bundles', 'youshu', 'MIDGN', '', 0.2682, 3, ablation='MIDGN-no-contrast'),
    Row('bundles', 'youshu', 'MIDGN', 'no-contrast', 0.2588, seeds=3),
    Row('ratings', INSTRUMENTS, 'GlobalMean', seeds=10, own={'review_encoder': None}),
    Row('ratings', INSTRUMENTS, 'UserItemBias', seeds=10, own={'review_encoder': None}),
    Row(
        'ratings', INSTRUMENTS, 'RGCL', seeds=10, ablation='RGCL-no-contrast-or-reviews'
    ),
    Row('ratings', INSTRUMENTS, 'RGCL', 'no-contrast-or-reviews', seeds=10),
    Row('ratings', INSTRUMENTS, 'RGCL', 'code', seeds=10, own=RGCL),
    *(
        Row('cold', INSTRUMENTS, x, seeds=3)
        for x in ('Popularity', 'SimCLR', 'ContentBPR')
    ),
    Row('cold', INSTRUMENTS, 'ContentBPR', 'pretrained', seeds=3),
]


def ablation_of(row: Row) -> Row:
    wanted = row.place, row.dataset, row.ablation
    return next(x for x in ROWS if (x.place, x.dataset, x.name) == wanted)
