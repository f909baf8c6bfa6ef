"""The counts within visits, which a blend reads beside its members."""

from typing import NamedTuple, Self

from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl.data.timeline import Timeline
from torch_geometric_gcl.models.timed.base import TimedModel
from torch_geometric_gcl.models.timed.buy_again import BuyAgain
from torch_geometric_gcl.models.timed.sequential_rules import SequentialRules
from torch_geometric_gcl.models.timed.taken_together import TakenTogether
from torch_geometric_gcl.scoring.questions import Question
from torch_geometric_gcl.scoring.rules import HALF_LIFE, TRANSITIONS


class Counters(NamedTuple):
    """Holds what follows an item in a visit, what shares one with it, and what a user
    has taken. None of them is counted before it is asked."""

    transitions: SequentialRules
    together: TakenTogether
    own: BuyAgain

    @classmethod
    def of(cls, data: HeteroData, key: EdgeType) -> Self:
        rows = Timeline.of(data, key)
        age = rows.clock.spell_span(HALF_LIFE * rows.period)
        transitions = SequentialRules(
            data,
            edge_type=key,
            window=1,
            backward_weight=0.0,
            shrinkage=TRANSITIONS.shrinkage,
            num_rules=TRANSITIONS.width,
            within_visits=True,
            history_half_life=0.5,
            age_half_life=age,
        )
        together = TakenTogether(data, edge_type=key, age_half_life=age)
        return cls(transitions, together, BuyAgain(data, edge_type=key))

    def needed_for(self, question: Question) -> list[TimedModel]:
        """Returns those that say anything about a question. The first is the simple
        baseline for it."""
        return [*self] if question is Question.CLICK else [*self[1:]]
