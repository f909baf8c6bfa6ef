import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl.data import Split, read_reviews, target_edge_type
from torch_geometric_gcl.data.labelled import split_rows
from torch_geometric_gcl.data.relations import checked_pairs, checked_ratings, reverses
from torch_geometric_gcl.data.reviews import DEFAULT_ENCODER, review_vectors
from torch_geometric_gcl.metrics import rating_metrics
from torch_geometric_gcl.tasks.labelled import LabelledTask
from torch_geometric_gcl.tasks.protocols import Recommender


class RatingTask(LabelledTask):
    r"""Rating prediction (see :func:`~torch_geometric_gcl.metrics.rating_metrics`).
    Recommendations are the unrated items of highest predicted rating.

    Args:
        split (Split): The graphs, from :meth:`make_split`.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        batch_size (int, optional): Ratings per step. Each step propagates over
            all reviews, so few steps are best. (default: :obj:`262144`)
        monitor (str, optional): The metric that chooses the epoch.
            (default: :obj:`"mse"`)
    """

    name = 'rating'
    read = staticmethod(read_reviews)
    maximize = False
    _pointwise = ('mse', 'rmse', 'mae')

    def __init__(
        self,
        split: Split,
        *,
        edge_type: EdgeType | str | None = None,
        batch_size: int = 2**18,
        monitor: str = 'mse',
    ) -> None:
        check.choice('monitor', monitor, self._pointwise)
        super().__init__(split, edge_type, batch_size, (10, 20), monitor)
        self._mean = float(checked_ratings(self.split.train, self.edge_type).mean())
        self._lists.popular_score = torch.full((self.num_items,), self._mean)

    @staticmethod
    def make_split(
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        valid_ratio: float | None = None,
        test_ratio: float | None = None,
        seed: int = 0,
        review_encoder: str | None = DEFAULT_ENCODER,
        review_dim: int = 64,
    ) -> Split:
        r"""Holds out 10% of the rows to test on, and as many to validate on. Each
        user and item keeps a training row. Of a repeated pair, the last counts.

        The edges need a :obj:`rating`. Their review vectors are :obj:`edge_attr`,
        or else the texts in :obj:`review`, encoded by :obj:`review_encoder`
        (:obj:`None` ignores them) and whitened to :obj:`review_dim`. **Held-out
        reviews are dropped first**, so they can reach no prediction. The other
        arguments are those of :func:`~torch_geometric_gcl.data.split_edges`.
        """
        key = target_edge_type(data, edge_type)
        checked_pairs(data, key)
        store, rating = data[key], checked_ratings(data, key)
        ratios = {'valid': (valid_ratio, 1 / 9), 'test': (test_ratio, 0.1)}
        rows = store.edge_index.long(), rating
        split, kept = split_rows(data, key, rows, ratios, seed, clicks=False)
        for reverse in reverses(split.train, key):  # It may hold superseded reviews.
            del split.train[reverse]
        train = split.train[key]
        train.rating = rating[kept]
        if 'edge_attr' in store:
            check.tensor('edge_attr', store.edge_attr, 'float', (len(rating), None))
            train.edge_attr = store.edge_attr[kept].float()
        elif 'review' in store and review_encoder is not None:
            if len(store.review) != len(rating):
                raise ValueError("'review' must hold one text for each edge")
            texts = [store.review[row] for row in kept.tolist()]
            vectors = review_vectors(
                texts, review_encoder, check.count('review_dim', review_dim)
            )
            train.edge_attr = vectors.to(rating.device)
        return split

    def evaluate(self, model: Recommender, part: str) -> dict[str, float]:
        if check.choice('part', part, ('valid', 'test')) not in self._targets:
            return {}
        return rating_metrics(*self._predict(model, part, self._mean))

    def breakdown(self, model: Recommender, part: str) -> dict[str, float]:
        return {}

    def user_scores(self, model: Recommender, part: str) -> tuple[str, Tensor]:
        prediction, label = self._predict(model, part, self._mean)
        row = self._targets[part][0].unique(return_inverse=True)[1]
        return 'mse', row.bincount((prediction - label.cpu()).square()) / row.bincount()

    def _held_out(self, data: HeteroData) -> Tensor:
        return data[self.edge_type].edge_label_index  # A rating of 0 is no negative.
