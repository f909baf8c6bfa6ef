from torch_geometric_gcl.data import read_bundles
from torch_geometric_gcl.tasks.ranking import RankingTask


class BundleTask(RankingTask):
    r"""The :class:`RankingTask` of bundles, whose arguments it takes. Only pairs
    of a user and a bundle are held out; the two relations to items stay whole.
    """

    name = 'bundle'
    read = staticmethod(read_bundles)
