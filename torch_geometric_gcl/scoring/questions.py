"""What lists can be asked for."""

from enum import StrEnum

VISIT_GAP = 1800  # In seconds. Without sessions, a longer silence ends a visit.
LONGEST_VISIT = 50  # Only so many of a visit's latest rows make an example.


class Question(StrEnum):
    """Asks what a user takes in the next period, right after some clicks, or together
    with some items of a basket. The last two are about a visit."""

    PERIOD = 'period'
    CLICK = 'click'
    BASKET = 'basket'
