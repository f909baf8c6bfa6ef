"""Telling from a given history which question it asks, and which rows are its visit."""

from collections.abc import Collection, Sequence

import numpy as np

from torch_geometric_gcl._utils.errors import InputError
from torch_geometric_gcl.scoring.questions import Question
from torch_geometric_gcl.scoring.readings import visit_ages
from torch_geometric_gcl.serving.baskets import Basket


def checked_question(question: str | None, has_history: bool) -> Question | None:
    if question is None:
        return None
    if question not in [*Question]:
        names = ', '.join(repr(str(x)) for x in Question)
        raise InputError(f"'question' must be one of {names} (got {question!r})")
    if question != Question.PERIOD and not has_history:
        raise InputError(f"The question {question!r} needs a 'history' (--history)")
    return Question(question)


def question_of(basket: Basket, learned: Collection[Question]) -> Question:
    """A visit asks for the next click, unless its items are of one time. If only one of
    these has been learned, it asks that."""
    ages = basket.age[basket.in_visit]
    if not len(ages):
        return Question.PERIOD
    order: Sequence[Question] = Question.CLICK, Question.BASKET
    if len(ages) > 1 and ages[0] == ages[-1]:
        order = order[::-1]
    return next((x for x in order if x in learned), Question.PERIOD)


def as_asked(basket: Basket, question: Question) -> Basket:
    """Returns a history whose visit, or else all of it, follows every other row."""
    in_visit = basket.in_visit if basket.in_visit.any() else ~basket.in_visit
    step = np.unique(-basket.age[in_visit], return_inverse=True)[1]
    age = basket.age.clip(min=0)
    age[in_visit] = visit_ages(step if question is Question.CLICK else 0 * step)
    order = np.argsort(in_visit, kind='stable')
    return basket._replace(
        items=[basket.items[n] for n in order],
        age=age[order],
        weight=None if basket.weight is None else basket.weight[order],
        in_visit=in_visit[order],
    )
