"""The one record of what a run has found out about its input."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from torch_geometric_gcl._utils.dates import ORDERS

#: These fields are also settings of the reader.
SETTINGS = 'encoding', 'decimal_mark', 'time_format', 'time_zone'


@dataclass(frozen=True)
class RowRules:
    """Says what the rows before a cut have meant, so that a history's mean the same.

    Attributes:
        min_rating: An item that is rated lower is no like.
        event_weights: The weight of each kind of event.
        reads_weights: Whether the log has had a column of weights.
        mean_weight: That of the log's likes, which a model knows as 1.
        target_events: The kinds of event that make an item no longer new.
    """

    min_rating: float | None = None
    event_weights: Mapping[str, float] | None = None
    reads_weights: bool = False
    mean_weight: float = 1.0
    target_events: Sequence[str] | None = None


@dataclass(frozen=True)
class Schema:
    """Says how a log is spelled. It is saved with a run and with its export, and later
    pieces, relations and histories are read by it.

    Attributes:
        titles: The title of each column that was read, by its name, such as 'user'.
        others_key: A hash of the titles of all other columns.
        encoding: That of a text file that is not Unicode.
        decimal_mark: It is unknown until a number shows it.
        missing_ids: For each word such as 'NA' among the ids, whether it is no id.
        decimal_ids: The columns in which '1.0' is another id than '1'.
        whole_ids: The columns whose ids may have been given as numbers, and not as
            text.
        time_format: The user's own, or else 'days' for a spreadsheet's days, or
            'number' for numbers that are no dates.
        date_orders: The orders of day, month and year that fit all dates so far.
        time_zone: That of a date that names none. The default is UTC.
        clock: What the log's times count, as a `data.clock.Clock` says it.
        future_from: The first time that lay in the future when the log was read.
        relations: The schema of each further relation, by its name.
        id_kinds: In a relation's schema, what the ids of each column are, by title.
        takes_logged_items: In a relation's schema, whether an id of its first end is
            an item only if the log has it, since no title says so.
        rules: In the schema of a fit, what the rows that it has learned have meant.
    """

    titles: Mapping[str, str] = field(default_factory=dict)
    others_key: int | None = None
    encoding: str | None = None
    decimal_mark: str | None = None
    missing_ids: Mapping[str, bool] = field(default_factory=dict)
    decimal_ids: Sequence[str] = ()
    whole_ids: Sequence[str] = ()
    time_format: str | None = None
    date_orders: Sequence[str] = tuple(ORDERS)
    time_zone: str | None = None
    clock: str | None = None
    future_from: float | None = None
    relations: Mapping[str, 'Schema'] = field(default_factory=dict)
    id_kinds: Mapping[str, str] = field(default_factory=dict)
    takes_logged_items: bool = False
    rules: RowRules = RowRules()

    @classmethod
    def of(cls, graph: Any) -> Self:
        """Returns the schema that a graph carries, or else an empty one."""
        return cls.from_dict(getattr(graph, 'log_schema', {}))

    @classmethod
    def from_dict(cls, state: Mapping[str, Any]) -> Self:
        """Reverses `to_dict`."""
        relations = {k: cls.from_dict(x) for k, x in state.get('relations', {}).items()}
        rules = RowRules(**state.get('rules', {}))
        return cls(**{**state, 'relations': relations, 'rules': rules})

    @property
    def is_anonymous(self) -> bool:
        """Whether the log has no users, so that its sessions stand for them."""
        return 'user' in self.titles and self.titles['user'] == self.titles.get(
            'session'
        )

    def with_settings(self, settings: Mapping[str, Any]) -> Self:
        """Returns the schema with whatever a reader's settings say of the same."""
        given = {name: x for name, x in settings.items() if x is not None}
        titles = {k[:-4]: str(x) for k, x in given.items() if k.endswith('_col')}
        own = {name: given[name] for name in SETTINGS if name in given}
        return replace(self, titles={**titles, **self.titles}, **own)

    def to_dict(self) -> dict[str, Any]:
        """Returns plain containers, without the fields that are `None`."""
        return asdict(
            self, dict_factory=lambda fields: {k: x for k, x in fields if x is not None}
        )
