"""The models that Auto may try on one log: their settings, and what each would cost."""

from collections.abc import Sequence

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.config import Settings
from torch_geometric_gcl.models import ZOO
from torch_geometric_gcl.recommenders.base import Recommender
from torch_geometric_gcl.recommenders.blend.blend import adapter_of
from torch_geometric_gcl.recommenders.blend.examples import USERS
from torch_geometric_gcl.recommenders.costs import START, Cost, Costs
from torch_geometric_gcl.settings.layers import TABLE
from torch_geometric_gcl.tasks import Task
from torch_geometric_gcl.transforms.attributes import table_weights

SAMPLE = 16_000  # About so many validation pairs make every choice.
CASES = 16_000  # Or so many cases of visits do.
GROWTH = 3  # A model's limit on the items leaves so much room for its later fits.


def candidate_of(name: str) -> Recommender:
    return adapter_of(check.lookup('model', name, ZOO))


def graph_of(settings: Settings) -> tuple:
    """Returns the settings that decide which graph a model is built on."""
    return tuple(map(settings.get, TABLE))


class Candidates:
    """The candidates get the settings that Auto was given, and never the test split.

    Attributes:
        split: The graphs that they are fitted on.
        sample: The number of users that a trial is scored on.
        fixed: The names of the given settings.
        table_weights: The weights of the item table that are left to the search.
        is_by_time: Whether the held-out rows follow all other rows.
        leaves_one_out: Whether they only follow their own users' rows.
        question: What the lists are mainly for.
        poses_further_questions: Whether validation has many cases of any other.
        has_new_items: Whether the item table describes any that has no training row.
        has_relations: Whether the graph has any beside the target, or any vectors.
        offers_seen: Whether a list may hold items that its user has rows of.
    """

    def __init__(self, auto: Recommender, task: Task) -> None:
        settings = auto.settings
        self.split = task.split._replace(test=None, known=None)
        self.costs = Costs(task.split._replace(train=task.graph), task.edge_type)
        self.num_users = task.num_users
        self.fixed = auto.given.keys()
        weights = table_weights(task.split.train)
        self.table_weights = [name for name in weights if name not in self.fixed]
        self.is_by_time, self.offers_seen = task.is_by_time, task.lists.offers_seen
        self.question = task.question
        self.poses_further_questions = bool(task.posed_questions())
        self.leaves_one_out = settings['split'] == 'leave-one-out'
        in_graph = task.graph[task.edge_type].edge_index[1].cpu()
        self.has_new_items = bool((task.lists.item_count == 0)[in_graph].any())
        self.has_relations = self.costs.views > 0

        users, pairs = self.costs.held_out['valid'], task.targets['valid'].size(1)
        usual = USERS if self.is_by_time else -(-users * SAMPLE // pairs)
        if task.cases:
            users, usual = len(task.cases['valid']), CASES
        self.sample = min(settings['valid_users'] or usual, users)
        self._shared = auto.given | {
            'valid_users': self.sample,
            'scored_users': settings.get('scored_users'),
            'split': settings['split'],
        }
        self._settings: dict[str, Settings] = {}

    def recommender(self, model: str, own: Settings) -> Recommender:
        recommender = candidate_of(model)
        given = {k: x for k, x in self._shared.items() if k in recommender.defaults()}
        if 'max_items' in recommender.defaults():
            given['max_items'] = GROWTH * recommender.defaults()['max_items']
        return recommender.configured(given | own).sized(self.split).with_settings({})

    def settings(self, model: str, own: Settings) -> Settings:
        """Returns all settings of a model that the search has given its `own`."""
        key = repr((model, own))
        if key not in self._settings:
            self._settings[key] = self.recommender(model, own).settings
        return self._settings[key]

    def cost(self, model: str, own: Settings) -> Cost:
        return self.costs.of(model, self.settings(model, own))

    def work(self, model: str, own: Settings, earlier: Sequence[Settings]) -> float:
        """Returns what a trial costs after some of the same model. A filter needs no
        SVD if an earlier one has had that of the same graph."""
        cost, now = self.cost(model, own), self.settings(model, own)
        is_solved = model == 'GraphFilter' and any(
            graph_of(old) == graph_of(now) and old['rank'] >= now['rank']
            for old in (self.settings(model, x) for x in earlier)
        )
        return cost._replace(fit=START if is_solved else cost.fit).total(self.sample)
