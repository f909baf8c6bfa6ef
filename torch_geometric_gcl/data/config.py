"""The settings that decide how a log is read, and how it is split."""

from collections.abc import Sequence
from typing import Literal

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat

from torch_geometric_gcl._utils.config import Config, Ratio, Relation

Format = Literal['csv', 'tsv', 'adjacency', 'json', 'jsonl', 'parquet', 'movielens']


class ReadConfig(Config):
    r"""The keywords of :func:`read_interactions` and of the other readers."""

    user_col: str | int | None = None
    """The title of the users' column, if it is not found."""
    item_col: str | int | None = None
    """The title of the items' column, if it is not found."""
    time_col: str | int | None = None
    """The title of the times' column, if it is not found."""
    rating_col: str | int | None = None
    """The title of the ratings' column, if it is not found."""
    quantity_col: str | int | None = None
    """The title of the quantities' column. A negative one takes a purchase back."""
    review_col: str | int | None = None
    """The title of the reviews' column, if it is not found."""
    weight_col: str | int | None = None
    """The title of a column that weighs each row, such as a count."""
    event_col: str | int | None = None
    """The title of a column with the kind of each row, such as view or purchase."""
    session_col: str | int | None = None
    """The title of the sessions' or baskets' column, if it is not found."""
    time_format: str | None = None
    """How times are spelled, as '%d/%m/%Y'; or 'unix', or 'number' for no dates."""
    time_zone: str | None = None
    """The zone of dates without one, as Europe/London. The default is UTC."""
    row_order: bool = False
    """Whether the order of the rows stands in for their times."""
    encoding: str | None = None
    """The encoding of the text files that are not Unicode. The default is cp1252."""
    decimal_mark: Literal['.', ','] | None = None
    """The decimal mark, if no number shows whether 1.200 is above a thousand."""
    format: Format | None = None
    """The form of the file, if its name does not tell it."""
    columns: Sequence[str] | str | None = None
    """The titles for a table without a header, as user,item,_,time."""
    skip_incomplete: bool = False
    """Whether to skip the rows that lack a user, an item or a named column."""

    @property
    def titles(self) -> list[str] | None:
        names = self.columns
        names = names.split(',') if isinstance(names, str) else names
        return None if names is None else [name.strip() for name in names]


class CutConfig(Config):
    r"""The settings that assign the rows of a log to parts."""

    edge_type: Relation | None = None
    """The relation from users to items. By default it is inferred."""
    split: Literal['time', 'random', 'leave-one-out'] | None = None
    """How rows are held out. The default is by time, if the log has times."""
    valid_ratio: Ratio | None = None
    """The share of the training rows to validate on. The default is a tenth."""
    test_ratio: Ratio | None = None
    """The share of the log to test on. The default is a tenth."""
    horizon: PositiveFloat | str | None = None
    """How long the lists will be served, as 7d. Each held-out part is that long."""
    seed: NonNegativeInt = 0
    """The seed of the split and of the training."""
    protocol: Literal['served', 'published'] | None = None
    """Which lists are scored. By default only published data has its own protocol."""


class SplitConfig(CutConfig):
    r"""The keywords of :func:`split_edges`. Those beyond :class:`CutConfig` turn the
    rows before a cut into a graph."""

    min_rating: float | Literal['middle'] | None = 'middle'
    """The lowest rating that is a positive. The default is the middle of the scale."""
    event_weights: dict[str, NonNegativeFloat] | str | None = None
    """The weight of each kind of event, as view=1,cart=3,purchase=5."""
    target_event: str | None = None
    """The kinds of event to predict, as purchase. The others are only evidence."""
    any_event_seen: bool = False
    """Whether lists leave out the items of every event, and not only of the targets."""
    repeats: Literal['first', 'last', 'sum', 'error'] = 'first'
    """Which rows of a repeated pair give its weight."""
    half_life: PositiveFloat | str | None = None
    """The age that halves a row's weight, as 30d, or in the times' own unit."""
    k_core: NonNegativeInt = 0
    """Users and items with fewer pairs than this are not trained on."""
    skip_crawlers: bool = False
    """Whether a user who crowds a period is neither learned nor scored, as in Auto."""
    keep_seen: bool = False
    """Whether lists may hold the items that their user has, for repeat purchases."""
    reorder: bool = False
    """Whether to number the nodes by community, which speeds up a large graph."""
