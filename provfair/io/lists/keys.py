"""Which columns say what list a row belongs to, and whose list that is."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from provfair.core.errors import InputError
from provfair.core.spelling import option
from provfair.core.text import quoted
from provfair.data.log import Unit
from provfair.io.ids.codes import Ids
from provfair.io.layouts.pairs import required_ids
from provfair.io.tables.columns import Columns
from provfair.io.tables.names import (
    Role,
    fit,
    is_position,
    may_count_impressions,
    names_request,
    names_user,
    words_of,
)
from provfair.io.tables.table import Table
from provfair.io.tables.times import are_times

ANONYMOUS = "anonymous:"
"""With a request's id, it stands for the user of a request that names none."""

_ROWS_PER_BATCH = 1_024
_ROWS_SAMPLED = 10_000


class RowsClashError(InputError):
    """A user's rows are not one list, as they had seemed. Only rows that are grouped by user can show that.

    The table is read again as `clashed`: by its requests if it has any, and else with an impression on each row.
    """


@dataclass(frozen=True)
class ListKeys:
    """Rows are stored by `user`, and then split by `request`, or `by_row`.

    Attributes:
        user: the column of users or, if there are none, of requests. None for a log that has neither.
        person: the column of users, where `user` was chosen and holds requests or sessions.
        events: columns that would show a user to have several lists or impressions, if their rows clashed.
    """

    user: str | None
    request: tuple[str, ...] = ()
    person: str | None = None
    unit: Unit = "user"
    by_row: bool = False
    events: tuple[str, ...] = ()

    @classmethod
    def of(cls, columns: Columns, usual: str | None, to_measure: bool, clashed: bool) -> "ListKeys":
        """`usual` is the user's column in a table without a header. See `RowsClashError` for `clashed`."""
        requests = tuple(columns.assign(name, "request") for name in _request_columns(columns))
        if requests:  # Beside a request, a query is what was typed.
            columns.ruled_out |= {name for name in columns.free if words_of(name)[:1] in (["query"], ["qid"])}
        user = columns.optional("user", usual)
        by_row = clashed and not requests
        if (
            user
            and requests
            and not clashed
            and columns.chosen("request") is None
            and _cut_lists(columns, user, requests)
        ):
            for name in requests:
                del columns.roles[name]
            return cls(user, events=requests)
        if user is None and requests:
            return cls(requests[0], requests[1:], unit="request")
        if user is None and to_measure and _holds_impressions(columns):
            return cls(None, unit="impression", by_row=True)
        keys = cls(user := user or columns.required("user"), requests, by_row=by_row)
        if fit(user, "request") or fit(user, "user") == 1:
            people = list(filter(names_user, columns.free))
            if to_measure and len(people) == 1 and columns.chosen("user"):
                columns.roles[user] = "request"
                return replace(keys, person=columns.assign(people[0], "user"))
            keys = replace(keys, unit="request" if fit(user, "request") else "user")
        if to_measure and not (requests or by_row) and columns.chosen("request") is None:
            return replace(keys, events=_event_columns(columns))
        return keys

    @property
    def has_requests(self) -> bool:
        return bool(self.request or self.person) or self.unit != "user" or self.by_row

    def requests(self, table: Table) -> Ids | None:
        """An empty cell is one more value."""
        if len(self.request) > 1:
            parts = [table.texts(name).fill_null("") for name in self.request]
            return Ids.of(pl.select(pl.concat_str(parts, separator="+")).to_series())
        ids = Ids.read(table, self.request[0]) if self.request else None
        return None if ids is None else Ids(ids.distinct.fill_null(""), ids.codes)

    def users(self, table: Table, requests: Ids | None) -> tuple[Ids, Ids | None]:
        """What the rows are stored by, and the `person` of each."""
        if self.user is None:
            return _batches(table), None
        if self.by_row:
            return _named(Ids.read(table, self.user), row_ids(table)), None
        if requests is not None and self.unit == "user" and not self.person:
            return _named(Ids.read(table, self.user), requests), None
        users = required_ids(table, self.user, "request" if self.has_requests else "user")
        return users, _named(Ids.read(table, self.person), users) if self.person else None


def _request_columns(columns: Columns) -> list[str]:
    if (chosen := columns.chosen("request")) is not None:
        return chosen
    named = [name for name in columns.free if name not in columns.reserved and names_request(name)]
    # An impression is a whole list in some logs, and one item of it in others.
    lists = [name for name in named if "impression" not in name.lower()]
    cells = columns.table.cells
    return lists or [name for name in named if cells[name].n_unique() < len(cells)]


def _cut_lists(columns: Columns, user: str, requests: tuple[str, ...]) -> bool:
    """Whether each user's ranks run on from one request to the next, as with pages or an id for each row."""
    cells, ranks = columns.table.cells, columns.candidates("rank")
    if len(ranks) != 1 or cells[ranks[0]].dtype.is_nested() or ranks[0] == user:
        return False
    rows = cells.head(_ROWS_SAMPLED)
    if not 2 < 2 * rows[user].n_unique() <= rows.n_unique([user, *requests]):
        return False
    return cells.n_unique([user, ranks[0]]) == len(cells)


def _holds_impressions(columns: Columns) -> bool:
    """Whether a table without users is a log, rather than lists whose users have an unknown name."""
    if columns.chosen("user") == [] or columns.candidates("weight"):
        return True
    cells, ranks = columns.table.cells, columns.chosen("rank")
    if ranks is None:
        ranks = [name for name in cells.columns if fit(name, "rank") == 3]
    has_clicks = any(fit(name, "click") for name in cells.columns)
    is_dated = any(fit(name, "time") > 1 or names_request(name) for name in cells.columns)
    if not ranks:
        return has_clicks and is_dated and not columns.candidates("score")
    if has_clicks or is_dated:
        return True
    # A column within whose values no position repeats would be telling lists apart.
    others = (name for name in columns.free if name not in (*ranks, *columns.candidates("item")))
    return is_position(ranks[0]) and not any(
        cells[name].n_unique() < cells.n_unique([name, ranks[0]]) == len(cells) for name in others
    )


def _event_columns(columns: Columns) -> tuple[str, ...]:
    """Only true positions let a row be measured without the rest of its list."""
    if not any(map(is_position, columns.candidates("rank"))):
        return ()
    table, times = columns.table, columns.chosen("time") or []
    dated = [
        name for name in table.columns if name in times or (fit(name, "time") and are_times(table, name))
    ]
    return (*dated, *filter(names_request, columns.free), *columns.candidates("weight"))


def refuse_unclear_rows(columns: Columns, rank: str | None, weight: str | None) -> None:
    """In a log of impressions, an unused column of counts or positions would change every share."""
    table = columns.table
    doubts: dict[Role, tuple[str | None, Callable[[str], object], str]] = {
        "weight": (weight, may_count_impressions, "how often"),
        "rank": (rank, lambda name: fit(name, "rank"), "at which position"),
    }
    for role, (found, may_be, what) in doubts.items():
        for name in filter(may_be, () if found or columns.chosen(role) is not None else columns.free):
            raise InputError(
                f"{table.name}: {table.called(name)} may say {what} each row was shown. If it does, give "
                f"{option('column', quoted(f'{role}={name}'))}. If not, give "
                f"{option('column', role + '=none')}."
            )


def _named(users: Ids, stand_ins: Ids | pl.Expr) -> Ids:
    """Rows that name no user, as those of visitors who are not logged in, get one for each request."""
    if not users.distinct.has_nulls():
        return users
    other = stand_ins.distinct.gather(stand_ins.codes) if isinstance(stand_ins, Ids) else stand_ins
    named = pl.coalesce(users.distinct.gather(users.codes), pl.concat_str(pl.lit(ANONYMOUS), other))
    return Ids.of(pl.select(named).to_series())


def row_ids(table: Table) -> pl.Expr:
    return pl.concat_str(pl.lit(f"{table.file}:"), table.lines)


def _batches(table: Table) -> Ids:
    """Rows without users are stored in batches, so that no row needs an id."""
    names = pl.select(row_ids(replace(table, lines=table.lines.gather_every(_ROWS_PER_BATCH)))).to_series()
    batches = Ids.of(names)
    return Ids(batches.distinct, np.repeat(batches.codes, _ROWS_PER_BATCH)[: len(table)])
