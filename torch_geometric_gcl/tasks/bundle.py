import torch
from torch import Tensor

from torch_geometric_gcl.data.read import bundle_log
from torch_geometric_gcl.tasks.ranking import RankingTask


class BundleTask(RankingTask):
    r"""The :class:`RankingTask` of bundles, whose arguments it takes. Only pairs
    of a user and a bundle are held out; the two relations to items stay whole.
    """

    name, target, takes_warm_start = 'bundle', 'bundles', False
    read = staticmethod(bundle_log)

    def _described(self) -> Tensor:
        """Marks the bundles that hold any item."""
        mask = torch.zeros(self.num_items, dtype=torch.bool)
        for key, index in self.split.train.collect('edge_index').items():
            if key[0] == self.item_type and key[2] != self.user_type:
                mask[index[0].cpu()] = True
        return mask
