from torch_geometric_gcl.tasks.ranking import RankingTask

#: The models of these tasks rank items, and need no times.
OF_PAIRS = 'ranking', 'knowledge'


class KnowledgeTask(RankingTask):
    r"""A :class:`RankingTask` for a model that has a row for each entity of a knowledge
    graph. A warm start matches only users and items by id, so such a model has none.
    """

    name, takes_warm_start = 'knowledge', False
