"""The low-rank view that LightGCL and MFCCL share."""

from torch_geometric_gcl.nn import LowRankConv
from torch_geometric_gcl.nn.pair_graph import PairGraph
from torch_geometric_gcl.transforms import SVDView


class GraphFactors(LowRankConv):
    def __init__(self, graph: PairGraph, rank: int, normalize: bool) -> None:
        view = SVDView(rank, normalize=normalize)(graph.as_data(graph.pairs.device))
        user, item = (view[node_type] for node_type in graph.edge_types[0][::2])
        super().__init__(user.svd_source, item.svd_target)
        self._arguments = graph, rank, normalize

    def on_warm_start(self, same_graph: bool) -> None:
        """The old run's factors describe the old graph."""
        if not same_graph:
            self.factor.copy_(GraphFactors(*self._arguments).factor)
