import copy
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError, InputTypeError
from torch_geometric_gcl.data import Split, target_edge_type
from torch_geometric_gcl.data.events import PART
from torch_geometric_gcl.data.interactions import ATTRIBUTES
from torch_geometric_gcl.data.relations import count_nodes, pair_keys
from torch_geometric_gcl.models.ranking.given_vectors import GIVEN, GivenVectors
from torch_geometric_gcl.runs.run import Run
from torch_geometric_gcl.runs.training import train

#: These would hold out pairs that the vectors have learned, or learn further ones.
REFUSED = 'valid_ratio', 'test_ratio', 'split', 'horizon', 'refit', 'warm_start'


def from_vectors(
    user: Any,
    item: Any,
    data: HeteroData | tuple,
    *,
    out: str | Path | Literal[False] | None = None,
    **options: Any,
) -> Run:
    r"""Makes a run of vectors that anyone has trained, with its metrics, its answers
    and its export. The score is their dot product.

    .. code-block:: python

        run = torch_geometric_gcl.from_vectors(*contrast.vectors(z), split)
        print(run.metrics['test'], run.recommend('ann'))

    Nothing is cut from :obj:`data`, since the vectors may have learned all its edges.
    The metrics are those of the held-out pairs that it brings, and
    :meth:`Run.evaluate` scores later rows.

    Args:
        user (torch.Tensor or numpy.ndarray): A row for each user of the training graph.
            A row of zeros stands for a missing vector.
        item (torch.Tensor or numpy.ndarray): The same for its items.
        data (HeteroData or tuple): The training graph, or a split as
            :func:`~torch_geometric_gcl.data.split_edges` and
            :class:`~torch_geometric.transforms.RandomLinkSplit` make it. Its
            :obj:`raw_ids` are the run's ids.
        out (str or Path or bool, optional): The run folder, as for :func:`train`.
            (default: a new folder under :obj:`runs/`)
        **options (optional): Further keywords of :func:`train`, such as
            :obj:`edge_type`, :obj:`cutoffs` or :obj:`items`.
    """
    for name in REFUSED:
        if options.pop(name, None):
            raise InputError(
                f"'{name}' does not go with vectors that are trained already: split "
                'the graph before the training, and give that split'
            )
    graph = data[0] if isinstance(data, tuple) else data
    if not isinstance(graph, HeteroData):
        raise InputTypeError(
            "'data' must be the HeteroData that numbers the rows, or its split. For a "
            f'table, that is data.read_interactions(table) (got {type(graph).__name__})'
        )
    key, graph = target_edge_type(graph, options.get('edge_type')), copy.copy(graph)
    user = _checked('user', user, count_nodes(graph, key[0]), None)
    item = _checked('item', item, count_nodes(graph, key[2]), user.size(1))
    graph[key[0]][GIVEN], graph[key[2]][GIVEN] = user, item
    graph[key[0]].num_nodes, graph[key[2]].num_nodes = len(user), len(item)
    options = {'progress': False, 'refit': False, **options}
    if isinstance(data, tuple):
        return train(GivenVectors, Split(graph, *data[1:]), out=out, **options)
    _drop_training_labels(graph[key])
    if PART not in graph[key]:
        lacking = (x for x in ('valid', 'test') if ATTRIBUTES[x] not in graph[key])
        options |= {f'{part}_ratio': 0 for part in lacking}
    return train(GivenVectors, graph, out=out, **options)


def _drop_training_labels(store: Any) -> None:
    """Removes the labelled pairs of a training graph from `RandomLinkSplit`, which are
    its own edges, and no test."""
    pairs = store.get('edge_label_index')
    if pairs is not None and 'edge_label' in store:
        liked = pair_keys(pairs[:, store.edge_label > 0])
        if torch.isin(liked, pair_keys(store.edge_index)).all():
            del store.edge_label_index, store.edge_label


def _checked(name: str, rows: Any, count: int, width: int | None) -> Tensor:
    rows = torch.as_tensor(rows).detach()
    check.tensor(name, rows, 'float', (count, width))
    if not rows.isfinite().all():
        raise InputError(f"'{name}' must be finite")
    return rows.to('cpu', torch.float32, copy=True)
