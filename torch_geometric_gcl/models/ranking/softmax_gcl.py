from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.climb import climb
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl._utils.parking import drop_pages
from torch_geometric_gcl._utils.ranks import ALONE
from torch_geometric_gcl.data.further import further_relations
from torch_geometric_gcl.models.ranking.embedding import EmbeddingModel
from torch_geometric_gcl.models.ranking.fold_in import fitted_history
from torch_geometric_gcl.models.ranking.shared_cosines import SharedCosines
from torch_geometric_gcl.nn import Encoder, LightEncoder, LinkContrast
from torch_geometric_gcl.nn.hetero_encoder import (
    HeteroEncoder,
    input_width,
    is_hetero_encoder,
)
from torch_geometric_gcl.nn.link_contrast import popularity_rungs
from torch_geometric_gcl.nn.unit_rows import unit_rows
from torch_geometric_gcl.scoring.base import Query, Scorer
from torch_geometric_gcl.scoring.histories import Histories
from torch_geometric_gcl.scoring.kernels import Ranked, as_numpy
from torch_geometric_gcl.scoring.vectors import Cosines
from torch_geometric_gcl.tasks import WholeGraphTask

SHORT = 8  # Validation moves the weight of popularity within lists so much longer.


class SoftmaxGCL(EmbeddingModel):
    r"""Contrasts all users with all items in every step, by a
    :class:`~torch_geometric_gcl.nn.LinkContrast` on the readout of `LightGCN
    <https://arxiv.org/abs/2002.02126>`_. About a dozen steps train it, at a cost that
    is linear in the graph. Its one term is :obj:`softmax`.

    The loss leaves an item's popularity out of its vector, so the score puts it back:

    .. math::
        \mathbf{H} = \sum_{l=l_0}^{L} \mathbf{\hat{A}}^l \mathbf{E},
        \qquad \hat{y}_{ui} = \frac{\cos(\mathbf{h}_u, \mathbf{h}_i)}{\tau} +
        \gamma \ln d_i

    Its :meth:`vectors` have one further column for the second term, so that their dot
    product is the score.

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        embedding_dim (int, optional): The width. (default: :obj:`128`)
        num_layers (int, optional): :math:`L`. (default: :obj:`2`)
        first_layer (int, optional): :math:`l_0`. A large graph does better with 1.
            (default: :obj:`0`)
        temperature (float, optional): :math:`\tau`. (default: :obj:`0.2`)
        repulsion (float, optional): The weight of the loss's normaliser.
            (default: :obj:`1.0`)
        user_exponent (float, optional): A user counts in the loss with this power of
            their degree. (default: :obj:`0.6`)
        item_exponent (float, optional): An item counts in the normaliser with this
            power of its degree. (default: :obj:`0.6`)
        popularity_weight (float, optional): :math:`\gamma`. (default: chosen on
            validation, from :obj:`item_exponent` on)
        group_size (int, optional): About so many items meet each user in a step.
            (default: :obj:`1024`)
        encoder (torch.nn.Module, optional): An
            :class:`~torch_geometric_gcl.nn.Encoder`, a PyG layer to stack, or a whole
            encoder of the graph's node types, as :func:`~torch_geometric.nn.to_hetero`
            makes one. That gets their :obj:`x`, or else learned rows, and all
            relations. Its output is :math:`\mathbf{H}`. (default:
            :class:`~torch_geometric_gcl.nn.LightEncoder`)
    """

    task, parallel = WholeGraphTask, ('users',)
    search_space: ClassVar = {
        'temperature': (0.08, 0.4),
        'repulsion': (0.8, 1.2),
        'item_exponent': (0.4, 1.0),
        'num_steps': [8, 12, 24],
        'learning_rate': (0.02, 0.15),
    }
    popularity_weight: Tensor
    _calibration: '_Calibration | None' = None

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        embedding_dim: int = 128,
        num_layers: int = 2,
        first_layer: int = 0,
        temperature: float = 0.2,
        repulsion: float = 1.0,
        user_exponent: float = 0.6,
        item_exponent: float = 0.6,
        popularity_weight: float | None = None,
        group_size: int = 1024,
        encoder: Module | None = None,
    ) -> None:
        embedding_dim = input_width(encoder) or embedding_dim
        super().__init__(data, edge_type=edge_type, embedding_dim=embedding_dim)
        self.encoder: Encoder | HeteroEncoder
        if encoder is not None and is_hetero_encoder(encoder):
            self.encoder = HeteroEncoder(encoder, data, self.edge_type, embedding_dim)
            features = ((name, 'x') for name in data.node_types)
            relations = further_relations(data, self.edge_type).values()
            self.further_inputs = frozenset([*features, *relations])
        else:
            self.encoder = self.bind(encoder, check.count('num_layers', num_layers))
        self.first_layer = check.count('first_layer', first_layer, 0)
        if first_layer > num_layers:
            raise InputError(f"'first_layer' must be at most {num_layers = }")
        self.softmax = LinkContrast(
            self._graph,
            temperature=temperature,
            popularity_weight=0,  # The model's own is given at each call.
            repulsion=repulsion,
            source_exponent=check.finite('user_exponent', user_exponent),
            target_exponent=check.finite('item_exponent', item_exponent),
            group_size=group_size,
        )
        self._chooses_weight = popularity_weight is None
        weight = item_exponent if popularity_weight is None else popularity_weight
        weight = float(check.finite('popularity_weight', weight))
        self.register_buffer('popularity_weight', self.embedding.new_tensor(weight))
        self._given_weight = weight

    def loss(self, batch: HeteroData) -> dict[str, Tensor]:
        return {'softmax': self.softmax(self.by_type(self._readout()))}

    def start_spectrally(self, length: float, num_iterations: int = 2) -> None:
        self._graph.sharded(self.device, keep=True)
        super().start_spectrally(length, num_iterations)

    def forward(self) -> tuple[Tensor, Tensor]:
        weight = self.popularity_weight
        if self._calibration is None:
            user, item = self.softmax._with_popularity(*self._directions(), weight)
            return user, self._graph.shares[1].gathered(item)
        user, item = self._calibration.vectors
        item[:, -1] = self.softmax._bias(weight)
        drop_pages()
        return user, item

    def listable_items(self) -> Tensor:
        has_pair = super().listable_items()
        if not isinstance(self.encoder, HeteroEncoder):
            return has_pair
        return has_pair | self.encoder.has_features(1).to(has_pair.device)

    def linked_users(self) -> Tensor | None:
        if not isinstance(self.encoder, HeteroEncoder):
            return None
        return self.encoder.has_features(0)

    def parameter_groups(self) -> list[dict]:
        r"""A dozen steps leave no time for a long memory, and a mean over all users has
        tiny gradients."""
        options = {'betas': (0.6, 0.95), 'eps': 1e-12}
        return [group | options for group in super().parameter_groups()]

    @torch.no_grad()
    def calibrate(self, validate: Callable[[], float]) -> None:
        r"""Unless :math:`\gamma` was given, moves it while validation gains. It then
        leaves the model in its :meth:`serve` mode."""
        if not self._chooses_weight:
            return

        def value(weight: float) -> float:
            self.popularity_weight.fill_(weight)
            return validate()

        now = self.calibrated()['popularity_weight']
        try:
            self._calibration = _Calibration(self())
            self.popularity_weight.fill_(climb(value, *popularity_rungs(now)))
            self.serve().vectors()
        finally:
            self._calibration = None

    def calibrated(self) -> dict[str, Any]:
        return {'popularity_weight': round(float(self.popularity_weight), 4)}

    def on_warm_start(self, same_graph: bool) -> None:
        super().on_warm_start(same_graph)
        if not self._chooses_weight:
            self.popularity_weight.fill_(self._given_weight)

    @classmethod
    def takes_shard(cls, settings: Mapping[str, Any]) -> bool:
        """Code of the user's that is given the graph might take it for the whole."""
        return cls is SoftmaxGCL and settings.get('encoder') is None

    def _readout(self) -> Tensor:
        return self.encoder.readout(self.embedding, self.first_layer)

    def _directions(self) -> tuple[Tensor, Tensor]:
        return self.by_type(unit_rows(self._readout()))

    def _scorer(self) -> Scorer:
        user, item = (x.float() for x in self.vectors())
        parts: dict[str, Any] = self._scorer_basics() | {
            'users': user,
            'items': item,
            'history': partial(self._history, user, item),
            'temperature': self.softmax.temperature,
        }
        share = self._graph.shares[0]
        if self._calibration is None and share.ranks == ALONE:
            return Cosines(**parts)
        if share.ranks != ALONE:  # One rank may need it, but all must work it out.
            parts['history'] = self._shared_history(user, item)
        return _InTraining(**parts, calibration=self._calibration, share=share)

    def _shared_history(self, user: Tensor, item: Tensor) -> Tensor:
        if self._calibration is None:
            return self._history(user, item)
        if self._calibration.history is None:
            self._calibration.history = self._history(user, item)
        return self._calibration.history

    @torch.no_grad()
    def _history(self, user: Tensor, item: Tensor) -> Tensor:
        """Returns what each item gives to a history. A new user has no row of the
        table, and so has the layers from 1 on."""
        if not isinstance(self.encoder, LightEncoder):
            return fitted_history(self, user, item)[:, :-1].contiguous()
        own = self.by_type(self.encoder.messages(self.embedding))[1]
        return self._graph.shares[1].gathered(own.float().clone())


@dataclass
class _Calibration:
    """Holds what stays the same while the weight of popularity moves: the vectors,
    the rows of histories, and each validation user's best items with the cosine part
    of their scores."""

    vectors: tuple[Tensor, Tensor]
    history: Tensor | None = None
    short_lists: Ranked | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class _InTraining(SharedCosines):
    """During a calibration, it ranks all items for the trained users once, and after
    that only their best."""

    calibration: _Calibration | None

    def top(
        self, query: Query, k: int, barred: Histories, mask: np.ndarray | None
    ) -> Ranked:
        if query.users is None or self.calibration is None:
            return super().top(query, k, barred, mask)
        bias, kept = as_numpy(self.keys[:, -1]), self.calibration
        if kept.short_lists is None:
            score, index = super().top(query, SHORT * k, barred, mask)
            kept.short_lists = score - bias[index], index
        cosine, index = kept.short_lists
        return self.kernels.best_candidates(
            index, self.kernels.array(cosine + bias[index]), k
        )
