"""What a log says about its lists besides their items: whose each was, and where and when it was shown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from provfair.data.arrays import Ints

Period = Literal["day", "week", "month"]
Unit = Literal["user", "request", "impression"]


@dataclass(frozen=True)
class LogOptions:
    """How to read tables whose lists are to be measured, not re-ranked.

    Attributes:
        slices: columns to cut the lists by, each alone. `a+b` crosses two.
        timezone: where a day starts at midnight. None is UTC.
        where_present: whether a table may lack the columns to cut it by, as a baseline may.
        rank_gaps: what the user has said of lists whose ranks do not start at the top.
    """

    slices: Sequence[str] = ()
    over: Period | None = None
    timezone: str | None = None
    rank_gaps: str | None = None
    where_present: bool = False

    @property
    def cuts(self) -> bool:
        return bool(self.slices or self.over)


@dataclass(frozen=True, eq=False)
class Labels:
    """A column's distinct `values`, and each list's number among them, or -1 for an empty cell."""

    values: Sequence[str]
    codes: Ints


@dataclass(frozen=True, eq=False)
class Log:
    """The facts of a run's lists. The run has a row for each list, so a user's id may repeat in `Run.users`.

    Attributes:
        unit: what the intervals treat as independent: users where they are named, or else the lists.
        by_row: whether each list is one row of the table, which stands for as many impressions as it weighs.
        people: the user of each list. None when each list has its own.
        requests: each list's request id. They are kept only for lists that will be written again.
        keys: a hash of each list's request id, by which the lists of two logs are matched.
        days: when each list was shown, in days since 1970.
        labels: each column that the lists are sliced by.
        slices, over: the columns of each way of slicing them, and the periods to measure them in.
    """

    unit: Unit = "user"
    by_row: bool = False
    people: Labels | None = None
    requests: Labels | None = None
    keys: Ints | None = None
    days: Ints | None = None
    labels: Mapping[str, Labels] = field(default_factory=dict)
    slices: Sequence[Sequence[str]] = ()
    over: Period | None = None

    @property
    def repeats_users(self) -> bool:
        """Whether an id of `Run.users` may not be enough to find a list."""
        return self.by_row or self.keys is not None or self.requests is not None
