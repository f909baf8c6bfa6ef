from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Linear, ModuleList, Parameter, ReLU, Sequential
from torch_geometric.data import HeteroData
from torch_geometric.nn.inits import reset
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.degrees import degree
from torch_geometric_gcl.models.ranking.asking import check_pairs
from torch_geometric_gcl.models.rating.base import RatingModel
from torch_geometric_gcl.nn import Discriminator, ReviewConv
from torch_geometric_gcl.nn.layers import mean
from torch_geometric_gcl.scoring.base import Query, Scorer, Scores
from torch_geometric_gcl.scoring.dense import DenseScores
from torch_geometric_gcl.scoring.histories import Histories
from torch_geometric_gcl.scoring.kernels import Array, Ranked

MAX_CLASSES = 10


class RGCL(RatingModel):
    r"""The model from `"A Review-aware Graph Contrastive Learning Framework for
    Recommendation" <https://arxiv.org/abs/2204.12063>`_. One
    :class:`~torch_geometric_gcl.nn.ReviewConv` in each direction gives
    :math:`\mathbf{m}`, and then:

    .. math::
        \mathbf{z} = \mathrm{Linear}(\mathrm{drop}(\mathrm{GELU}(\mathbf{m}))),
        \qquad \mathbf{h}_{ui} = \mathrm{MLP}(\mathbf{z}_u \,\|\, \mathbf{z}_i),
        \qquad \hat{r}_{ui} = \mu + \mathbf{w}^{\top} \mathbf{h}_{ui}

    Each step makes two passes, with their own dropout of edges and features. The
    terms are :obj:`mse`, and two of :class:`~torch_geometric_gcl.nn.Discriminator`:
    :obj:`review`, of each :math:`\mathbf{h}_{ui}` with its own review, and
    :obj:`contrast`, of each node's two :math:`\mathbf{z}`. All are means.

    In the authors' code, which :obj:`form="code"` gives, a node has a free vector for
    each class of rating in place of :math:`\mathbf{V}_r \mathbf{x}`. The head gives a
    softmax over the classes, whose expectation is the prediction, and the term
    :obj:`cross_entropy` takes the place of :obj:`mse`.

    Each distinct rating is a class of edges; more than ten are cut into ten equal
    ranges. A prediction takes only the pair, and lies within the training range.

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        embedding_dim (int, optional): The width. (default: :obj:`64`)
        use_reviews (bool, optional): Whether to read the edges'
            :obj:`edge_attr`. (default: :obj:`True`)
        drop_rate (float, optional): Of edges and features. Each target is also
            an input edge, and only heavy dropout hides it. (default: :obj:`0.7`)
        review_weight (float, optional): The weight of :obj:`review`.
            (default: :obj:`0.8`)
        contrast_weight (float, optional): The weight of the contrast.
            (default: :obj:`0.2`)
        form (str, optional): That of the :obj:`"paper"`, or of the authors'
            :obj:`"code"`. (default: :obj:`"paper"`)
    """

    review: Tensor | None
    rating_class: Tensor
    levels: Tensor
    reverse_index: Tensor

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        embedding_dim: int = 64,
        use_reviews: bool = True,
        drop_rate: float = 0.7,
        review_weight: float = 0.8,
        contrast_weight: float = 0.2,
        form: str = 'paper',
    ) -> None:
        super().__init__(data, edge_type=edge_type)
        self.form = check.choice('form', form, ('paper', 'code'))
        width = check.count('embedding_dim', embedding_dim)
        self.drop_rate = check.rate('drop_rate', drop_rate)
        self.review_weight = check.non_negative('review_weight', review_weight)
        self.contrast_weight = check.non_negative('contrast_weight', contrast_weight)
        review, edge_dim = None, None
        if check.flag('use_reviews', use_reviews):
            review = data[self.edge_type].get('edge_attr')
            if review is None:
                raise InputError(
                    "RGCL needs reviews: give a 'review' column, or vectors as the "
                    "edges' 'edge_attr', or set use_reviews=false"
                )
            check.tensor('edge_attr', review, 'float', (len(self.rating), None))
            edge_dim = review.size(1)
        levels, rating_class = self.rating.unique(return_inverse=True)
        if len(levels) > MAX_CLASSES:
            edges = torch.linspace(
                levels[0], levels[-1], MAX_CLASSES + 1, device=levels.device
            )
            rating_class = torch.bucketize(self.rating, edges[1:-1])
        self.register_buffer('review', review, persistent=False)
        self.register_buffer('rating_class', rating_class, persistent=False)
        self.register_buffer('reverse_index', self.edge_index.flip(0), persistent=False)

        count = min(len(levels), MAX_CLASSES)
        columns = count * width if form == 'code' else width
        self.embedding = Parameter(
            torch.empty(self.num_users + self.num_items, columns)
        )
        self.convs = ModuleList(
            ReviewConv(width, width, count, edge_dim) for _ in range(2)
        )
        if form == 'code':
            members = F.one_hot(rating_class, count).T.float()
            levels = members @ self.rating / members.sum(1).clamp(min=1)
            self.register_buffer('levels', levels, persistent=False)
            for side, (source, target) in enumerate(
                (self.reverse_index, self.edge_index)
            ):
                index = torch.stack([source * count + rating_class, target])
                self.register_buffer(f'class_index_{side}', index, persistent=False)
            for conv in self.convs:
                del conv.node_weight
                same = torch.eye(width).repeat(count, 1, 1)
                conv.register_buffer('node_weight', same, persistent=False)
        self.outputs = ModuleList(Linear(width, width) for _ in range(2))
        self.hidden = Linear(2 * width, width, bias=False)
        self.pair = Sequential(ReLU(), Linear(width, width, bias=False))
        self.head = Linear(width, count if form == 'code' else 1, bias=False)
        self.node_critic = Discriminator(width, width) if contrast_weight else None
        self.review_critic = (
            Discriminator(width, edge_dim) if edge_dim and review_weight else None
        )
        self.to(self.rating.device).reset_parameters()

    def reset_parameters(self) -> None:
        r"""Draws the learnable parameters again."""
        for module in self.children():
            reset(module)
        for table in self.embedding.detach().split([self.num_users, self.num_items]):
            torch.nn.init.xavier_uniform_(table)

    def forward(self) -> tuple[Tensor, Tensor]:
        r"""Returns :math:`\mathbf{z}` of all users and of all items. Scores are no
        dot products of these: use :meth:`predict`."""
        return self._encode(0.0)

    def _encode(self, drop_rate: float) -> tuple[Tensor, Tensor]:
        user, item = self.embedding.split([self.num_users, self.num_items])

        def side(n: int, x: tuple[Tensor, Tensor], edge_index: Tensor) -> Tensor:
            kept = F.dropout(torch.ones_like(self.rating), drop_rate)
            if self.form == 'code':
                x, edge_index, kept = self._by_class(x, edge_index, kept, n)
            m = self.convs[n](x, edge_index, self.rating_class, self.review, kept)
            return self.outputs[n](F.dropout(F.gelu(m), drop_rate))

        return side(0, (item, user), self.reverse_index), side(
            1, (user, item), self.edge_index
        )

    def _by_class(
        self, x: tuple[Tensor, Tensor], edge_index: Tensor, weight: Tensor, side: int
    ) -> tuple[tuple[Tensor, Tensor], Tensor, Tensor]:
        """Makes a source of each node and class. The weights restore the degrees."""
        sources = x[0].view(-1, self.hidden.out_features)
        index = self.get_buffer(f'class_index_{side}')
        own, whole = (
            degree(ends[0], torch.ones_like(weight), len(nodes)).index_select(
                0, ends[0]
            )
            for ends, nodes in ((index, sources), (edge_index, x[0]))
        )
        return (sources, x[1]), index, weight * (own / whole).sqrt()

    def _pair(self, z: tuple[Tensor, Tensor], pairs: Tensor) -> Tensor:
        # The first layer is linear, so nodes do its work instead of pairs.
        halves = self.hidden.weight.chunk(2, dim=1)
        user, item = (
            F.linear(x, half)[at] for x, half, at in zip(z, halves, pairs, strict=True)
        )
        return self.pair(user + item)

    def _rate(self, h: Tensor) -> Tensor:
        if self.form == 'code':
            return self.head(h).softmax(-1) @ self.levels
        return self.rating.mean() + self.head(h).squeeze(-1)

    def loss(self, batch: HeteroData) -> dict[str, Tensor]:
        rows = batch[self.edge_type]
        check_pairs(self, 'edge_label_index', rows.edge_label_index)
        views = [self._encode(self.drop_rate) for _ in range(2)]
        features = [self._pair(z, rows.edge_label_index) for z in views]
        if self.form == 'code':
            kind = self.rating_class.index_select(0, rows.input_id)
            errors = [F.cross_entropy(self.head(h), kind) for h in features]
        else:
            errors = [F.mse_loss(self._rate(h), rows.edge_label) for h in features]
        terms = {'cross_entropy' if self.form == 'code' else 'mse': mean(errors)}
        if self.review_critic is not None and self.review is not None:
            own = self.review.index_select(0, rows.input_id)
            terms['review'] = self.review_weight * mean(
                [self.review_critic(h, own) for h in features]
            )
        if self.node_critic is not None:
            terms['contrast'] = self.contrast_weight * mean(
                list(map(self.node_critic, *views))
            )
        return terms

    def _scorer(self) -> Scorer:
        user, item = map(F.linear, self(), self.hidden.weight.chunk(2, dim=1))
        return _Ratings(**self._scorer_basics(), model=self, users=user, items=item)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Ratings(Scorer):
    """Puts each pair through the model's network, whose first layer the `users` and the
    `items` have passed. Lists go by the ratings before they are cut to the scale."""

    model: RGCL
    users: Tensor
    items: Tensor

    def __call__(self, query: Query) -> Scores:
        if query.users is None:
            raise InputError(f'{self.name} cannot score a bare history')
        return _PairScores(self, self.users[self.tensor(query.users)].unsqueeze(1))

    @property
    def takes_histories(self) -> bool:
        return False

    @property
    def block(self) -> int:
        return min(max(2**21 // self.items.numel(), 1), 64)

    def contributions(self, history: Histories, item: int) -> np.ndarray:
        raise InputError(f'{self.name} cannot score a bare history')

    @torch.no_grad()
    def rate(self, hidden: Tensor) -> Array:
        return self.kernels.array(self.model._rate(self.model.pair(hidden)).float())

    def on_scale(self, ratings: Array) -> Array:
        return ratings.clip(*map(float, self.model.rating.aminmax()))

    def tensor(self, index: np.ndarray) -> Tensor:
        return torch.from_numpy(index).to(self.items.device)


@dataclass(frozen=True)
class _PairScores(Scores):
    scorer: _Ratings
    users: Tensor

    def top(self, k: int, barred: Histories, mask: np.ndarray | None) -> Ranked:
        own = self.scorer
        ratings = DenseScores(own, own.rate(self.users + own.items))
        score, index = ratings.top(k, barred, mask)
        return np.where(index >= 0, own.on_scale(score), score), index

    def at(self, items: np.ndarray) -> Array:
        own = self.scorer
        return own.on_scale(own.rate(self.users + own.items[own.tensor(items)]))

    def dense(self) -> Array:
        own = self.scorer
        return own.on_scale(own.rate(self.users + own.items))
