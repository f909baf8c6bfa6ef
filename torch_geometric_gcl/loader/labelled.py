import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.loader.base import ShuffledLoader


class LabelLoader(ShuffledLoader):
    r"""Batches of labelled (user, item) rows, for models that propagate over the
    whole graph. An epoch is one shuffled pass, on the device of :obj:`data`.

    A batch is a :class:`~torch_geometric.data.HeteroData` with
    :obj:`edge_label_index`, :obj:`edge_label` and each row's :obj:`input_id`.

    Args:
        data (HeteroData): A graph with the first two of these attributes.
        batch_size (int, optional): Rows per batch. (default: :obj:`2048`)
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        generator (torch.Generator, optional): The source of randomness, on the
            device of :obj:`data`. (default: :obj:`None`)
    """

    def __init__(
        self,
        data: HeteroData,
        batch_size: int = 2048,
        *,
        edge_type: EdgeType | str | None = None,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__(data, batch_size, edge_type, generator)
        store = data[self.edge_type]
        if 'edge_label_index' not in store or 'edge_label' not in store:
            raise InputError(
                f"{self.edge_type} needs 'edge_label_index' and 'edge_label'"
            )
        self._rows, self._label = store.edge_label_index, store.edge_label

    def _batch(self, chosen: Tensor) -> HeteroData:
        rows = {
            'edge_label_index': self._rows[:, chosen],
            'edge_label': self._label[chosen],
            'input_id': chosen,
        }
        return HeteroData({self.edge_type: rows})
