"""The rows of the accuracy tables, with the figures that their papers publish."""

from collections.abc import Mapping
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
INSTRUMENTS = 'musical_instruments'

ROWS = [
    Row('ranking', 'yelp2018', 'Popularity'),
    Row('ranking', 'yelp2018', 'SGL', published=0.0675),
    Row('ranking', 'yelp2018', 'SimGCL', published=0.0721),
    Row('ranking', 'yelp2018', 'XSimGCL', published=0.0723),
    Row('ranking', 'lastfm', 'Popularity'),
    Row('ranking', 'lastfm', 'ItemKNN'),
    Row('ranking', 'lastfm', 'DirectAU', published=0.2422),
    Row('ranking', 'lastfm', 'LightGCN', published=0.2349),
    Row('ranking', 'lastfm', 'SGL', published=0.2427),
    Row('ranking', 'lastfm', 'XSimGCL', seeds=3),
    Row('ranking', 'lastfm', 'NCL', published=0.2353),
    Row('ranking', 'lastfm', 'AdaGCL', published=0.2603),
    Row('ranking', 'lastfm', 'AdaGCL', 'authors', 0.2603, own=ADAGCL),
    Row('ranking', 'lastfm', 'LightGCL'),
    Row('ranking', 'lastfm', 'MFCCL', seeds=3),
    Row('ranking', 'lastfm', 'MFCCL', 'no-contrast', seeds=3),
    Row('ranking', 'lastfm', 'RecDCL'),
    Row('ranking', 'yelp', 'Popularity'),
    Row('ranking', 'yelp', 'SGL', published=0.0803),
    Row('ranking', 'yelp', 'XSimGCL'),
    Row('ranking', 'yelp', 'AdaGCL', published=0.0873),
    Row('ranking', 'gowalla', 'XSimGCL'),
    *(Row('tail', 'lastfm', name) for name in ('RCL', 'TwoTower', 'LongTail')),
    *(Row('tail', 'lastfm', 'MFBPR', name) for name in STRATEGIES),
    *(
        Row('untuned', x, 'XSimGCL', 'untuned')
        for x in ('lastfm', 'yelp', 'gowalla', 'beauty')
    ),
    *(Row('batches', 'yelp2018', 'XSimGCL', name) for name in ('large', 'sampled')),
    Row('next', 'beauty', 'Popularity'),
    *(Row('next', 'beauty', name) for name in ('SASRec', 'CL4SRec', 'ICLRec')),
    Row('clicks', 'music', 'Popularity', seeds=3),
    Row('clicks', 'music', 'MCCLK', published=0.8763, seeds=3),
    Row('clicks', 'music', 'MCCLK', 'paper', seeds=3, own=MCCLK),
    Row('clicks', 'book', 'Popularity', seeds=3),
    Row('clicks', 'book', 'MCCLK', published=0.7625, seeds=3),
    Row('bundles', 'youshu', 'Popularity'),
    Row('bundles', 'youshu', 'MIDGN', published=0.2682, seeds=3),
    Row('bundles', 'youshu', 'MIDGN', 'no-contrast', 0.2588, seeds=3),
    Row('ratings', INSTRUMENTS, 'GlobalMean', seeds=10, own={'review_encoder': None}),
    Row('ratings', INSTRUMENTS, 'UserItemBias', seeds=10, own={'review_encoder': None}),
    Row('ratings', INSTRUMENTS, 'RGCL', seeds=10),
    Row('ratings', INSTRUMENTS, 'RGCL', 'no-contrast-or-reviews', seeds=10),
    Row('ratings', INSTRUMENTS, 'RGCL', 'code', seeds=10, own=RGCL),
    *(
        Row('cold', INSTRUMENTS, x, seeds=3)
        for x in ('Popularity', 'SimCLR', 'ContentBPR')
    ),
    Row('cold', INSTRUMENTS, 'ContentBPR', 'pretrained', seeds=3),
]
