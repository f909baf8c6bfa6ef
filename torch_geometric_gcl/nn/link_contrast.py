from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl import ops
from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.climb import climb
from torch_geometric_gcl._utils.errors import InputError, InputTypeError
from torch_geometric_gcl.data.containers import Graph, node_stores
from torch_geometric_gcl.data.link_batches import SeedPairs, seed_pairs
from torch_geometric_gcl.metrics import user_recall
from torch_geometric_gcl.nn.graph_softmax import GraphSoftmaxLoss
from torch_geometric_gcl.nn.pair_graph import PairGraph
from torch_geometric_gcl.nn.ranking_losses import BatchSoftmaxLoss
from torch_geometric_gcl.nn.sharded_graph import ShardedGraph
from torch_geometric_gcl.nn.unit_rows import unit_rows
from torch_geometric_gcl.ops.backends.buffers import new_empty
from torch_geometric_gcl.ops.csr import select_rows, values_at

Output: TypeAlias = Tensor | Sequence[Tensor] | Mapping[str, Tensor]

STEP, MOST = 0.15, 1.6  # Validation moves the weight of popularity by and up to these.
SAMPLE = 5000  # It goes by at most so many sources.


class LinkContrast(torch.nn.Module):
    r"""Trains any encoder to predict the edges of one relation, and turns its output
    into the vectors to rank by. It needs no negatives.

    .. code-block:: python

        contrast = LinkContrast(data, edge_type)
        loss = contrast(model(batch.x_dict, batch.edge_index_dict), batch)
        user, item = contrast.vectors(model(data.x_dict, data.edge_index_dict))

    The loss is the sampled softmax of `"On the Effectiveness of Sampled Softmax Loss
    for Item Recommendation" <https://arxiv.org/abs/2201.02327>`_. On the whole graph it
    is a :class:`GraphSoftmaxLoss`. On a batch it is a :class:`BatchSoftmaxLoss`, whose
    rows and keys are weighed to estimate the same. It leaves a target's popularity out
    of its row, so the score puts that back, by the degree :math:`d_t` in :obj:`data`:

    .. math::
        \hat{y}_{st} = \cos(\mathbf{z}_s, \mathbf{z}_t) / \tau + \gamma \ln d_t

    Args:
        data (Data or HeteroData): The training graph. Its :obj:`edge_weight` counts.
        edge_type (Tuple[str, str, str] or str, optional): The relation to predict,
            which may lie within one node type. (default: inferred)
        temperature (float, optional): :math:`\tau`. (default: :obj:`0.2`)
        popularity_weight (float, optional): :math:`\gamma`. (default:
            :obj:`target_exponent`, until :meth:`calibrate` moves it)
        repulsion (float, optional): See :class:`GraphSoftmaxLoss`.
            (default: :obj:`1.0`)
        source_exponent (float, optional): Likewise. (default: :obj:`0.6`)
        target_exponent (float, optional): Likewise. (default: :obj:`0.6`)
        group_size (int, optional): About so many targets meet each source.
            (default: :obj:`1024`)

    Shapes:
        - **input:** the encoder's output :obj:`z`, as a dictionary by node type, as a
          pair of sources :math:`(S, F)` and targets :math:`(T, F)`, or as one matrix,
          which for two node types has the sources and then the targets
        - **output:** a scalar
    """

    popularity_weight: Tensor
    source_degree: Tensor
    target_degree: Tensor

    def __init__(
        self,
        data: Data | HeteroData | PairGraph,
        edge_type: EdgeType | str | None = None,
        *,
        temperature: float = 0.2,
        popularity_weight: float | None = None,
        repulsion: float = 1.0,
        source_exponent: float = 0.6,
        target_exponent: float = 0.6,
        group_size: int = 1024,
    ) -> None:
        super().__init__()
        self.graph_loss = GraphSoftmaxLoss(
            temperature,
            repulsion=repulsion,
            source_exponent=source_exponent,
            target_exponent=target_exponent,
            group_size=group_size,
        )
        is_shared = isinstance(data, PairGraph)
        self._graph = data if is_shared else PairGraph.of_links(data, edge_type)
        self.edge_type = self._graph.edge_types[0]
        source_degree, target_degree = self._graph.degrees_by_type()
        self.register_buffer('source_degree', source_degree, persistent=False)
        self.register_buffer('target_degree', target_degree, persistent=False)
        self._is_calibrated = popularity_weight is None
        start = target_exponent if popularity_weight is None else popularity_weight
        weight = self.target_degree.new_tensor(check.finite('popularity_weight', start))
        self.register_buffer('popularity_weight', weight, self._is_calibrated)

    def forward(self, z: Output, batch: Graph | Tensor | None = None) -> Tensor:
        r"""Returns the loss.

        Args:
            z (torch.Tensor or tuple or dict): The encoder's output for :obj:`batch`.
            batch (Data or HeteroData or torch.Tensor, optional): A batch of any link
                loader, of which the pairs with a label above 0 count, or some pairs
                :math:`(2, B)`. The whole graph stands for all training edges.
                (default: the whole graph)
        """
        if isinstance(batch, Tensor):
            check.tensor('batch', batch, 'index', (2, None))
            return self._batch_loss(z, SeedPairs(batch[0], batch[1]), None)
        if batch is not None:
            pairs, ids = seed_pairs(batch, self._store(batch)), self._ids(batch)
            if pairs is not None:
                return self._batch_loss(z, pairs, ids)
            if ids is not None:
                raise InputError(
                    f"'batch' is a sample without pairs of {self.edge_type}: draw it "
                    'with a link loader for that relation'
                )
        source, target = two_sides(z, self.edge_type, self._graph.size)
        if isinstance(self._graph, ShardedGraph):
            matrix = self._graph.sharded(source.device)
            return self.graph_loss._sharded(source, target, matrix)
        whole = self._graph.matrix(source.device, keep=True)
        return self.graph_loss(source, target, whole)

    def vectors(
        self, z: Output, popularity_weight: float | Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        r"""Returns a vector for each source and for each target, whose dot product is
        the score. They have one column more than :obj:`z`, for the popularity.

        Args:
            z (torch.Tensor or tuple or dict): The encoder's output for the whole graph.
            popularity_weight (float, optional): Another :math:`\gamma`.
        """
        size = len(self.source_degree), len(self.target_degree)
        source, target = two_sides(z, self.edge_type, size)
        return self._with_popularity(
            unit_rows(source), unit_rows(target), popularity_weight
        )

    @torch.no_grad()
    def calibrate(self, z: Output, valid: Graph | Tensor, k: int = 20) -> float:
        r"""Unless :math:`\gamma` was given, moves it while the recall of some
        validation pairs rises, and returns it. It is part of the :meth:`state_dict`.

        Args:
            z (torch.Tensor or tuple or dict): The encoder's output for the whole graph.
            valid (Data or HeteroData or torch.Tensor): The pairs :math:`(2, P)`, or a
                held-out graph, as :class:`~torch_geometric.transforms.RandomLinkSplit`
                makes it.
            k (int, optional): The length of the lists. (default: :obj:`20`)
        """
        now = round(float(self.popularity_weight), 4)
        if not self._is_calibrated:
            return now
        source, target = self.vectors(z, 1.0)
        pairs = self._held_out(valid).to(source.device)
        every = pairs[0].unique()
        sources = every[:: -(-len(every) // SAMPLE)]
        pairs = pairs[:, torch.isin(pairs[0], sources)]
        targets = torch.stack([torch.searchsorted(sources, pairs[0]), pairs[1]])
        query, barred = source[sources], self._barred(sources)

        def recall(weight: float) -> float:
            query[:, -1] = weight
            ranked = ops.top_k(query, target, k, exclude=barred)[1]
            return float(user_recall(ranked, targets, k).mean())

        best = climb(recall, *popularity_rungs(now))
        self.popularity_weight.fill_(best)
        return best

    @property
    def temperature(self) -> float:
        return self.graph_loss.temperature

    def _with_popularity(
        self, source: Tensor, target: Tensor, weight: float | Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Returns the `vectors` of rows that have unit length already."""
        query, key = (new_empty((len(x), x.size(1) + 1), x) for x in (source, target))
        query[:, :-1], query[:, -1] = source, 1
        key[:, :-1], key[:, -1] = target, self._graph.shares[1].of(self._bias(weight))
        query[:, :-1] /= self.temperature
        return query, key

    def _bias(self, weight: float | Tensor | None) -> Tensor:
        weight = self.popularity_weight if weight is None else weight
        return weight * _log(self.target_degree)

    def _batch_loss(
        self, z: Output, pairs: SeedPairs, ids: tuple[Tensor, Tensor] | None
    ) -> Tensor:
        """Returns the loss of pairs that are drawn uniformly from the edges. A target
        is then a key as often as it has edges, which its bias takes back."""
        size = self._graph.size if ids is None else (len(ids[0]), len(ids[1]))
        sources, targets = two_sides(z, self.edge_type, size)
        source, target = pairs.source.long(), pairs.target.long()
        check.in_range('the sources of the batch', source, size[0])
        check.in_range('the targets of the batch', target, size[1])
        x, y = sources.index_select(0, source), targets.index_select(0, target)
        if not len(x):
            return x.sum()
        if ids is not None:
            source, target = ids[0][source], ids[1][target]

        whole, device = self.graph_loss, x.device
        own = _log(self.source_degree.to(device)[source])
        theirs = _log(self.target_degree.to(device)[target])
        weight = ((whole.source_exponent - 1) * own).exp()
        bias = (whole.target_exponent - 1) * theirs
        if self._graph.weight is not None:
            matrix = self._graph.matrix(device, keep=True)
            given = values_at(matrix, torch.stack([source, target]))
            weight, bias = weight * given.where(given > 0, 1), bias + _log(given)
        if pairs.label is not None:
            check.tensor('edge_label', pairs.label.float(), 'float', source.shape)
            weight = weight * (pairs.label > 0)
        loss = BatchSoftmaxLoss(
            whole.temperature, whole.repulsion, max(whole.group_size, 3)
        )
        return loss(x, y, weight=weight, bias=bias, item=target)

    def _store(self, graph: Graph) -> Any:
        if isinstance(graph, Data):
            return graph.stores[0]
        if not isinstance(graph, HeteroData):
            raise InputTypeError(f'A graph or pairs are needed (got {type(graph)})')
        stores = dict(graph.edge_items())
        if self.edge_type in stores:
            return stores[self.edge_type]
        return HeteroData()[self.edge_type]  # Triplets need no relation.

    def _ids(self, batch: Graph) -> tuple[Tensor, Tensor] | None:
        """Returns the index in the whole graph of a sample's sources and targets."""
        stores = node_stores(batch)
        names = self.edge_type[::2] if isinstance(batch, HeteroData) else (None, None)
        source, target = (stores.get(name, {}).get('n_id') for name in names)
        return None if source is None or target is None else (source, target)

    def _held_out(self, valid: Graph | Tensor) -> Tensor:
        pairs = valid
        if not isinstance(valid, Tensor):
            store = self._store(valid)
            pairs = store.get('pos_edge_label_index', store.get('edge_label_index'))
            if pairs is not None and 'edge_label' in store:
                pairs = pairs[:, store.edge_label > 0]
        check.tensor('valid', pairs, 'index', (2, None))
        if not pairs.numel():
            raise InputError("'valid' has no pair")
        pairs = pairs.long()
        is_known = pairs[0] < len(self.source_degree)
        return pairs[:, is_known].contiguous()

    def _barred(self, sources: Tensor) -> ops.CSR:
        """Returns what the lists of some sources leave out: their training edges, and
        within one node type the source itself."""
        index = select_rows(self._graph.matrix(sources.device, keep=True), sources)
        if self.edge_type[0] == self.edge_type[2]:
            rows = torch.arange(len(sources), device=sources.device)
            index = torch.cat([index, torch.stack([rows, sources])], dim=1)
        return ops.CSR(index, size=(len(sources), len(self.target_degree)))

    def extra_repr(self) -> str:
        return repr(self.edge_type)


def two_sides(z: Output, key: EdgeType, size: Sequence[int]) -> tuple[Tensor, Tensor]:
    """Returns the rows of the sources and of the targets of a relation of this size."""
    names = key[::2]
    if isinstance(z, Mapping):
        if any(z.get(name) is None for name in names):
            raise InputError(
                f'The encoder must give rows for {names}, and not only for {list(z)}. '
                'If messages flow one way only, apply ToUndirected to the graph'
            )
        z = z[names[0]], z[names[1]]
    elif isinstance(z, Tensor) and names[0] == names[1]:
        z = z, z
    elif isinstance(z, Tensor):
        check.tensor('z', z, 'float', (sum(size), None))
        z = z.split(list(size))
    if not isinstance(z, Sequence) or len(z) != 2:
        raise InputTypeError("'z' must be a matrix, a pair or a dictionary of them")
    check.tensor(f'z[{names[0]}]', z[0], 'float', (size[0], None))
    check.tensor(f'z[{names[1]}]', z[1], 'float', (size[1], z[0].size(1)))
    return z[0], z[1]


def popularity_rungs(now: float) -> tuple[list[float], int]:
    """Returns the weights of popularity that validation may move to, and the place of
    the present one."""
    near = (round(now + STEP * n, 4) for n in range(-20, 20))
    rungs = sorted({now, *(x for x in near if 0 <= x <= MOST)})
    return rungs, rungs.index(now)


def _log(degree: Tensor) -> Tensor:
    """Returns the logarithm, and 0 for a node without an edge."""
    return degree.where(degree > 0, 1).log()
