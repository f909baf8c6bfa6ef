from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any, Self, cast

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.typing import EdgeType

from torch_geometric_gcl._utils import check
from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.data.cases import question_of
from torch_geometric_gcl.data.timeline import Timeline, has_times
from torch_geometric_gcl.models.blend.counters import Counters
from torch_geometric_gcl.models.blend.plan import BlendPlan
from torch_geometric_gcl.models.ranking import asking
from torch_geometric_gcl.models.ranking.base import RankingModel, SignalPlan
from torch_geometric_gcl.models.timed.buy_again import BuyAgain
from torch_geometric_gcl.scoring.base import Scorer
from torch_geometric_gcl.scoring.histories import Histories
from torch_geometric_gcl.scoring.kernels import as_numpy
from torch_geometric_gcl.scoring.questions import Question
from torch_geometric_gcl.scoring.readings import without_times
from torch_geometric_gcl.scoring.reranker import Reranker
from torch_geometric_gcl.scoring.shares import Shares

TASKS = 'ranking', 'timed', 'next-item'  # The members are models of these.


class Blend(RankingModel):
    r"""Ranks by the standardised signals :math:`\mathbf{x}_{ui}` of several models,
    with weights that depend on what is known of the user, :math:`\mathbf{c}_u`:

    .. math::
        \hat{y}_{ui} = (\mathbf{w} + \mathbf{W} \mathbf{c}_u)^{\top} \mathbf{x}_{ui} +
        \mathbf{v}^{\top} \max(0, \mathbf{A} \mathbf{x}_{ui} + \mathbf{B} \mathbf{c}_u
        + \mathbf{b})

    :func:`~torch_geometric_gcl.train` fits each member with its own settings, and then
    learns these weights on validation, as the second stage of `"Deep Neural Networks
    for YouTube Recommendations" <https://doi.org/10.1145/2959100.2959190>`_ does. Each
    member names candidates, and a list holds the best of those.

    On a log with sessions or baskets, it learns further weights for the next click and
    for the rest of a basket. These read the present visit and the user's earlier rows
    apart, and also what the log's visits have held.

    Fixed :obj:`shares` are :math:`\mathbf{w}` alone. Each member then has one signal,
    its score, which is standardised on the first member's short list, and all items are
    candidates. That is the blend of trained models in your own code.

    Args:
        data (HeteroData): The training graph.
        edge_type (Tuple[str, str, str] or str, optional): The relation from
            users to items. (default: inferred)
        members (list, optional): Top-k or sequence models on this graph, or
            their names. A run also takes classes, and a dictionary from names to
            settings. (default: :obj:`("GraphFilter", "XSimGCL")`)
        shares (List[float], optional): :math:`\mathbf{w}`. (default: a run learns the
            weights, and the shares are equal until then)
        num_candidates (int, optional): The length of the short list for fixed shares.
            (default: :obj:`200`)

    Attributes:
        shares (torch.Tensor): With learned weights, this only reports how much of the
            spread of the scores is due to each member.
    """

    has_vectors = False
    takes_attributes = False  # Each member has its own weight for them.
    #: These weights say which signals the others were learned from.
    marks = 'reads_times', 'is_calibrated'
    shares: Tensor

    def __init__(
        self,
        data: HeteroData,
        *,
        edge_type: EdgeType | str | None = None,
        members: Sequence[RankingModel | str] = ('GraphFilter', 'XSimGCL'),
        shares: Sequence[float] | None = None,
        num_candidates: int = 200,
    ) -> None:
        from torch_geometric_gcl.models import ZOO  # It lists this class too.

        super().__init__(data, edge_type=edge_type)
        if not isinstance(members, list | tuple) or not members:
            raise InputError(
                f"'members' must list one or more models (got {members!r})"
            )
        self.members = torch.nn.ModuleList(
            check.lookup('model', m, ZOO)(data, edge_type=edge_type)
            if isinstance(m, str)
            else m
            for m in members
        )
        for member in self.each():
            pairs = member.edge_index[:, member.edge_index[0] < self.num_users].cpu()
            if member.task.name not in TASKS or not pairs.equal(self.edge_index.cpu()):
                raise InputError(
                    f"{type(member).__name__} is no ranking model of this graph's pairs"
                )
        weights = check.numbers(
            'shares', [1] * len(members) if shares is None else shares
        )
        if len(weights) != len(members) or min(weights) < 0 or not any(weights):
            raise InputError(
                "'shares' needs one entry per member, none below 0, not all 0"
            )
        self.register_buffer(
            'shares', torch.tensor(weights, device=self.device) / sum(weights)
        )
        self.num_candidates = check.count('num_candidates', num_candidates, 2)
        self.learned = torch.nn.Module()  # Its buffers are the learned weights.
        is_timed = has_times(data, self.edge_type)
        self._timeline = Timeline.of(data, self.edge_type) if is_timed else None
        self._data, self._question = data, question_of(data)

    def forward(self) -> tuple[Tensor, Tensor]:
        raise InputError('Blend has no vectors')

    def each(self) -> Iterator[RankingModel]:
        r"""Yields the members."""
        return iter(self.members)  # type: ignore[arg-type]

    @property
    def weights(self) -> dict[str, Tensor]:
        r"""The learned weights by name. A blend with fixed shares has none."""
        return dict(self.learned.named_buffers(remove_duplicate=False))

    def set_weights(self, weights: Mapping[str, Tensor]) -> None:
        r"""Gives it the :attr:`weights` of a blend of the same kinds of members."""
        self.learned, self._kept = torch.nn.Module(), self._kept and {}
        for name, x in weights.items():
            self.learned.register_buffer(name, x.to(self.device, copy=True))

    def is_trainable(self) -> bool:
        return False

    def solve(self) -> None:
        for member in self.each():
            member.solve()

    def serve(self) -> Self:
        if self._kept is None:  # Unlike `eval`, this leaves the members what they keep.
            self.training, self._kept = False, {}
        for member in self.each():
            member.serve()
        return self

    @property
    def takes_histories(self) -> bool:
        able = [member.takes_histories for member in self.each()]
        return any(able) if self.weights else all(able)

    def listable_items(self) -> Tensor:
        return torch.stack([member.listable_items() for member in self.each()]).any(0)

    def for_strangers(self) -> np.ndarray | None:
        def scores() -> np.ndarray:
            return cast(Reranker, asking.scorer_of(self)).for_strangers()

        return self._once('strangers', scores) if 'linear' in self.weights else None

    @property
    def questions(self) -> list[Question]:
        r"""The further questions that it has :attr:`weights` for. The name of each such
        weight starts with its question and a colon."""
        return [x for x in Question if f'{x}:reads_times' in self.weights]

    def weights_for(self, question: Question) -> dict[str, Tensor]:
        """Returns the weights of one question, under their plain names."""
        wanted = '' if question is self._question else question
        named = ((*name.rpartition(':')[::2], x) for name, x in self.weights.items())
        return {name: x for own, name, x in named if own == wanted}

    def named_for(
        self, question: Question, weights: Mapping[str, Tensor]
    ) -> dict[str, Tensor]:
        """Reverses `weights_for`."""
        start = '' if question is self._question else f'{question}:'
        return {start + name: x for name, x in weights.items()}

    @cached_property
    def counters(self) -> Counters:
        counters = Counters.of(self._data, self.edge_type)
        for counter in counters:
            counter.to(self.device).serve()
        return counters

    def plan(self, question: Question | None = None) -> BlendPlan:
        """Returns the signals that it reads for a question, or for its main one."""
        question = question or self._question
        models, is_for_visit = [*self.each()], self._is_for_visit(question)

        def make() -> BlendPlan:
            counters = self.counters.needed_for(question) if is_for_visit else []
            scorers = [*map(_member_scorer, (*models, *counters))]
            if not is_for_visit:
                return BlendPlan(scorers, [*map(self._plan_of, models)], len(models))
            plans = [
                SignalPlan()
                if isinstance(x, BuyAgain)
                else self._visit_plan(x, question)
                for x in models
            ]
            plans += (self._visit_plan(x, question) for x in counters)
            return BlendPlan(scorers, plans, len(models))

        return self._once(f'plan for {question}', make)

    def _is_for_visit(self, question: Question) -> bool:
        return question is not Question.PERIOD and self._period is not None

    def _plan_of(self, member: RankingModel) -> SignalPlan:
        if not self.weights:
            return SignalPlan((member.reading,))
        return member.kept_plan(self._period)

    def _visit_plan(self, member: RankingModel, question: Question) -> SignalPlan:
        """An anonymous visitor has no earlier rows, so all of theirs are the visit."""
        assert self._period is not None
        plan = member.visit_plan(question, self._period)
        if self._question is Question.PERIOD:
            return plan
        own = (x for x in plan.readings if x is None or x.of_visit is not False)
        return plan._replace(
            readings=tuple(x and replace(x, of_visit=None) for x in own)
        )

    @property
    def _period(self) -> float | None:
        if not self.weights.get('reads_times', False):
            return None
        if self._timeline is None:
            raise InputError("This blend's weights need rows that have times")
        return self._timeline.period

    def _scorer(self) -> Scorer:
        if self.weights:
            heads = {str(x): cache(partial(self._reranker, x)) for x in self.questions}
            return replace(self._reranker(self._question), heads=heads)
        fields = self._mixture(self.plan())
        shares = as_numpy(self.shares)
        return Shares(**fields, shares=shares, num_candidates=self.num_candidates)

    def _mixture(self, plan: BlendPlan) -> dict[str, Any]:
        """Returns the fields that both kinds of scorer have."""
        reads_rows = (x.reading or x.task.is_sequential for x in self.each())
        takes_ages = self._period is not None or any(reads_rows)

        def trained() -> Histories:
            if self._timeline is not None and takes_ages:
                return self._timeline.by_user()
            return without_times(self._trained())

        members = [*plan.members[: plan.num_members]]
        for counter in plan.members[plan.num_members :]:  # It is only given histories.
            members.append(replace(counter, trained=Histories.empty(0)))  # type: ignore[call-arg]
        return self._scorer_basics() | {
            'trained': trained,
            'members': members,
            'signals': plan.signals,
            'takes_ages': takes_ages,
        }

    @torch.no_grad()
    def _reranker(self, question: Question) -> Reranker:
        plan, weights = self.plan(question), self.weights_for(question)
        # Weights without this mark were learned on wide searches and exact spans.
        is_calibrated = 'is_calibrated' in weights
        is_anonymous = self._question is not Question.PERIOD
        return Reranker(
            **self._mixture(plan),
            table=plan.table,
            prior=plan.prior,
            nominators=plan.nominators(is_wide=not is_calibrated),
            alike=plan.alike,
            period=None if is_anonymous else self._period,
            weights=weights,
            has_exact_spans=not is_calibrated,
            is_calibrated=is_calibrated,
            question=str(question if self._is_for_visit(question) else Question.PERIOD),
            trend_column=plan.trend_column,
            num_counters=len(plan.members) - plan.num_members,
        )

    def _load_from_state_dict(self, state: Any, prefix: str, *args: Any) -> None:
        """The shapes of the learned weights, if any, are those of the state."""
        self.set_weights(learned_weights(state, prefix))
        super()._load_from_state_dict(state, prefix, *args)


def _member_scorer(member: RankingModel) -> Scorer:
    """Returns a scorer that gives 0 to the items which its model knows nothing of."""

    def make() -> Scorer:
        scorer, known = asking.scorer_of(member), member.listable_items()
        return scorer if known.all() else replace(scorer, known=as_numpy(known))

    return member._once('scorer in a blend', make)


def learned_weights(state: Mapping[str, Tensor], prefix: str = '') -> dict[str, Tensor]:
    """Picks the `weights` from a blend's state."""
    start = f'{prefix}learned.'
    return {k.removeprefix(start): x for k, x in state.items() if k.startswith(start)}
