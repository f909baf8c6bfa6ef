import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.devices import in_float64
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl._utils.memory import check_fits
from torch_geometric_gcl.data.relations import checked_pairs, target_edge_type
from torch_geometric_gcl.loader.weighted import WeightedDraw
from torch_geometric_gcl.ops.csr import values_at

STRATEGIES = ('uniform', 'popularity', 'hard', 'adversarial', 'in-batch')
ADVERSARY_DIM, ADVERSARY_RATE = 16, 1.0

Vectors = tuple[Tensor, Tensor]  # Of all users, and of all items.


class NegativeSampler(torch.nn.Module):
    r"""Draws items that a user has no training pair with. With :math:`n_j` the
    training pairs of item :math:`j`, and :math:`C` candidates for each row:

    - :obj:`"uniform"` gives all the same odds;
    - :obj:`"popularity"` gives the odds :math:`(n_j + 1)^a`, as in `word2vec
      <https://arxiv.org/abs/1310.4546>`_;
    - :obj:`"hard"` keeps those uniform candidates that the model scores highest
      for the user;
    - :obj:`"adversarial"` draws among uniform candidates from the softmax
      :math:`G` of a generator with its own tables, as in `IRGAN
      <https://arxiv.org/abs/1705.10513>`_. In training mode each call takes a
      gradient step on :math:`-(R - \bar{R}) \ln G(j)`, where :math:`R` is the
      model's BPR loss on :math:`j`;
    - :obj:`"in-batch"` draws among the positives of :math:`C` other rows. These
      are as skewed as the log, so the correction subtracts :math:`\ln n_j` from
      each logit of the draw. A row without an allowed one draws uniformly.

    Args:
        data (HeteroData): The training graph.
        strategy (str, optional): One of the five. (default: :obj:`"uniform"`)
        num_negatives (int, optional): :math:`J`, for each row.
            (default: :obj:`1`)
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        exponent (float, optional): :math:`a`; below 0 it favours the tail.
            (default: :obj:`0.75`)
        num_candidates (int, optional): :math:`C`. (default: :obj:`32`)
        correct_frequency (bool, optional): Whether to correct the in-batch
            draw. (default: :obj:`True`)

    Shapes:
        - **input:** users :math:`(B)`, their positives :math:`(B)`, and if
          :attr:`needs_vectors`, those of all users and of all items
        - **output:** :math:`(B, J)`
    """

    edge_index: Tensor
    user_table: Tensor
    item_table: Tensor

    def __init__(
        self,
        data: HeteroData,
        strategy: str = 'uniform',
        num_negatives: int = 1,
        *,
        edge_type: EdgeType | str | None = None,
        exponent: float = 0.75,
        num_candidates: int = 32,
        correct_frequency: bool = True,
    ) -> None:
        super().__init__()
        self.strategy = check.choice('negatives', strategy, STRATEGIES)
        self.num_negatives = check.count('num_negatives', num_negatives)
        self.exponent = check.finite('exponent', exponent)
        least = num_negatives if strategy == 'hard' else 1
        self.num_candidates = check.count('num_candidates', num_candidates, least)
        self.correct_frequency = check.flag('correct_frequency', correct_frequency)
        pairs, users, items = checked_pairs(data, target_edge_type(data, edge_type))
        self.register_buffer('edge_index', pairs, persistent=False)
        self._size = users, items
        self._seen: ops.CSR | None = None
        if strategy == 'adversarial':
            for name, count in (('user_table', users), ('item_table', items)):
                table = 0.1 * torch.randn(count, ADVERSARY_DIM)
                self.register_buffer(name, table.to(pairs.device))

    @property
    def needs_vectors(self) -> bool:
        r"""Whether the strategy looks at the model."""
        return self.strategy in ('hard', 'adversarial')

    @property
    def seen(self) -> ops.CSR:
        r"""The training pairs."""
        if self._seen is None or self._seen.device != self.edge_index.device:
            self._seen = ops.CSR(self.edge_index, size=self._size)
            self._count = self._seen.t().count()
            if self.strategy == 'popularity':
                odds = (self.exponent * in_float64(self._count).log1p()).softmax(0)
                self._by_popularity = WeightedDraw(self._seen, odds)
        return self._seen

    def forward(
        self,
        user: Tensor,
        positive: Tensor,
        vectors: Vectors | None = None,
        *,
        generator: torch.Generator | None = None,
    ) -> Tensor:
        check.tensor('user', user, 'index', (None,), self.seen.device)
        check.tensor('positive', positive, 'index', user.shape, user.device)
        check.in_range('user', user, self._size[0])
        check.in_range('positive', positive, self._size[1])
        user, count = user.long(), self.num_negatives
        check_fits('num_negatives', count, 24 * len(user) * count, user.device)
        if self.strategy == 'uniform':
            return self._uniform(user, self.num_negatives, generator)
        if self.strategy == 'popularity':
            users = user.repeat_interleave(self.num_negatives)
            return self._by_popularity(users, generator).view(-1, self.num_negatives)
        if self.strategy == 'in-batch':
            return self._in_batch(user, positive, generator)
        if vectors is None:
            raise InputError(f"'{self.strategy}' negatives need the model's 'vectors'")
        items = self._uniform(user, self.num_candidates, generator)
        query, key = vectors[0].detach()[user], vectors[1].detach()
        if self.strategy == 'hard':
            best = _scores(query, key[items]).topk(self.num_negatives).indices
            return items.gather(1, best)
        return self._adversarial(user, positive, items, (query, key), generator)

    def _uniform(
        self, user: Tensor, count: int, generator: torch.Generator | None
    ) -> Tensor:
        users = user.repeat_interleave(count)
        items = ops.sample_negatives(self.seen, users, generator=generator)
        return items.view(-1, count)

    def _choose(self, logits: Tensor, generator: torch.Generator | None) -> Tensor:
        """Columns drawn from each row's softmax, by the Gumbel trick."""
        shape = len(logits), self.num_negatives, logits.size(1)
        draw = logits.new_empty(shape).exponential_(generator=generator)
        return (logits.unsqueeze(1) - draw.clamp(min=1e-30).log()).argmax(2)

    def _in_batch(
        self, user: Tensor, positive: Tensor, generator: torch.Generator | None
    ) -> Tensor:
        shape = len(user), self.num_candidates
        rows = torch.randint(len(user), shape, generator=generator, device=user.device)
        items = positive[rows]
        pairs = torch.stack([user.unsqueeze(1).expand(shape), items]).flatten(1)
        own = (values_at(self.seen, pairs).view(shape) != 0) | (
            items == positive.unsqueeze(1)
        )
        logits = -self._count[items].clamp(min=1).log() * self.correct_frequency
        chosen = self._choose(logits.masked_fill(own, -torch.inf), generator)
        uniform = self._uniform(user, self.num_negatives, generator)
        return uniform.where(own.gather(1, chosen), items.gather(1, chosen))

    @torch.enable_grad()
    def _adversarial(
        self,
        user: Tensor,
        positive: Tensor,
        items: Tensor,
        model: tuple[Tensor, Tensor],
        generator: torch.Generator | None,
    ) -> Tensor:
        rows = self.user_table[user], self.item_table[items]
        log_odds = _scores(*(x.requires_grad_() for x in rows)).log_softmax(1)
        chosen = self._choose(log_odds.detach(), generator)
        negative, (query, key) = items.gather(1, chosen), model
        if self.training:
            margin = _scores(query, key[negative] - key[positive].unsqueeze(1))
            reward = F.softplus(margin)
            gain = ((reward - reward.mean()) * log_odds.gather(1, chosen)).sum()
            on_users, on_items = torch.autograd.grad(ADVERSARY_RATE * gain, rows)
            self.user_table.index_add_(0, user, on_users)
            self.item_table.index_add_(0, items.flatten(), on_items.flatten(0, 1))
            for table in (self.user_table, self.item_table):  # Lest it fix on a few.
                table.renorm_(2, 0, 2.0)
        return negative

    def extra_repr(self) -> str:
        return f'{self.strategy!r}, num_negatives={self.num_negatives}'


def _scores(query: Tensor, keys: Tensor) -> Tensor:
    return (query.unsqueeze(1) * keys).sum(2)
