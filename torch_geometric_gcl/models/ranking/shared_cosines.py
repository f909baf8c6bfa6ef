"""The scorer of a model whose ranks share out the users."""

from dataclasses import dataclass, fields

import numpy as np
import torch

from torch_geometric_gcl._utils.parking import new_parked
from torch_geometric_gcl._utils.shares import Share
from torch_geometric_gcl.scoring.base import Query, resolved
from torch_geometric_gcl.scoring.vectors import Cosines, VectorScores


@dataclass(frozen=True, eq=False, kw_only=True)
class SharedCosines(Cosines):
    """Has the vectors of all items, but only of one rank's `share` of the users."""

    share: Share

    def __call__(self, query: Query) -> VectorScores:
        if query.users is None:
            return super().__call__(query)
        rank, size = self.share.ranks
        places, owners = np.divmod(query.users, size)
        if (owners != rank).any():
            raise RuntimeError(f'Rank {rank} is asked for the users of another')
        return super().__call__(Query(places))

    def on_first_rank(self) -> Cosines | None:
        """Returns the scorer of all users on rank 0, and none on the others."""
        own, whole = torch.as_tensor(resolved(self.users)), None
        if self.share.ranks.rank == 0:
            whole = new_parked((self.share.total, own.size(1)), own)
        self.share.gather_into(whole, own)
        if whole is None:
            return None
        parts = {field.name: getattr(self, field.name) for field in fields(Cosines)}
        parts['users'] = whole
        return Cosines(**parts)
