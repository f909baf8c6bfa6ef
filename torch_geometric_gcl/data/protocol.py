"""How the metrics of a split are worked out. Its training graph says which way."""

from torch_geometric.data import HeteroData

from torch_geometric_gcl._utils import check

SERVED, PUBLISHED = 'served', 'published'
FIRST_RELEASE = 'format-1'  # A run of that format keeps its metrics and its answers.
PROTOCOLS = {
    SERVED: 'the metrics are those of the lists as they are served',
    PUBLISHED: "as in the papers, the model's own scores rank all items for all users",
    FIRST_RELEASE: 'the run keeps the lists and metrics of the release that saved it. '
    'The metrics rank all items for all users, which the served lists may not do',
}


def protocol_of(data: HeteroData) -> str:
    return check.choice('protocol', getattr(data, 'protocol', SERVED), PROTOCOLS)
