"""The columns that say which list a row belongs to, and which rows of a log are plain impressions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from provfair.core.errors import InputError, OptionError
from provfair.core.limits import MAX_K, MAX_RERANKED_SLICES, MAX_SLICES
from provfair.core.spelling import option
from provfair.core.text import count, quoted, sample
from provfair.data.arrays import Bools
from provfair.data.ranked import LogOptions, Unit
from provfair.data.slices import columns_of
from provfair.io.blocks import required_ids, time_and_clock
from provfair.io.ids import Ids, combined
from provfair.io.tables import where
from provfair.io.tables.cells import (
    are_numbers,
    are_times,
    check_zone,
    loose_numbers,
    read_days,
    read_numbers,
    with_clock,
)
from provfair.io.tables.columns import Categories, Columns, is_property
from provfair.io.tables.names import (
    Match,
    Role,
    ends_like_id,
    find_column,
    is_position,
    may_count_impressions,
    name_match,
    names_events,
    names_page,
    names_request,
    names_user,
    words_of,
)
from provfair.io.tables.options import TableOptions
from provfair.io.tables.table import RECIPES, Evidence, Table

ANONYMOUS = "anonymous:"
"""With a request's id, it stands for the user of a request that names none."""

_ROWS_PER_BATCH = 1_024
_ROWS_SAMPLED = 10_000
_MOST_SURFACES = 10
SLICE = "slice:"
"""Starts the name under which a column to slice by is stored."""

_PINS = (
    "A pinned item has the position that it must take, from 1, and any other row is empty or 0. For a column "
    f"of true and false, write the position in place of true. To ignore it, give "
    f"{option('column', 'pinned=none')}."
)


class RowsClashError(InputError):
    """A user's rows are not one list, as they had seemed. Only rows that are grouped by user can show that.

    The table is read again as `clashed`: by its requests if it has any, and else as single impressions.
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
            columns.ruled_out |= set(filter(_names_query, columns.free))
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
        if name_match(user, "request") or name_match(user, "user") is Match.WEAK:
            people = list(filter(names_user, columns.free))
            if to_measure and len(people) == 1 and columns.chosen("user"):
                columns.roles[user] = "request"
                return replace(keys, person=columns.assign(people[0], "user"))
            keys = replace(keys, unit="request" if name_match(user, "request") else "user")
        if to_measure and not (requests or by_row) and columns.chosen("request") is None:
            return replace(keys, events=_event_columns(columns))
        return keys

    @property
    def has_requests(self) -> bool:
        return bool(self.request or self.person) or self.unit != "user" or self.by_row

    def refuse_slices(self, sliced: Sequence[str], cells: pl.DataFrame) -> None:
        """Refuse to slice by user or request ids, which reports would expose. Queries and surfaces pass."""
        owner = self.person or (self.user if self.unit == "user" else None)
        keys = list(filter(None, (self.user, *self.request)))
        for name in sliced:
            tells_lists = name in keys and (
                names_request(name) or cells[name].n_unique() > max(cells.n_unique(keys) / 2, _MOST_SURFACES)
            )
            is_id = name == owner or tells_lists
            if is_id and not _names_query(name):
                raise OptionError(
                    f"{option('slice')} names {quoted(name)}, whose ids would then be in the results. Name a "
                    "column that many users share, such as their segment."
                )

    def list_hashes(self, table: Table, compare: str | None) -> NDArray[np.uint64]:
        """A hash of each row's list, which is the same in every chunk."""
        if self.by_row:
            return Ids.of(pl.select(_row_ids(table)).to_series()).hashes()
        names = filter(None, (self.user, *self.request, compare))
        return combined(*(Ids.read(table, name).hashes() for name in names))

    def requests(self, table: Table) -> Ids | None:
        """Each row's request id. An empty cell counts as an id like any other."""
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
            return _named(Ids.read(table, self.user), _row_ids(table)), None
        if requests is not None and self.unit == "user" and not self.person:
            return _named(Ids.read(table, self.user), requests), None
        users = required_ids(table, self.user, "request" if self.has_requests else "user")
        return users, _named(Ids.read(table, self.person), users) if self.person else None


def _names_query(column: str) -> bool:
    return words_of(column)[:1] in (["query"], ["qid"])


def _request_columns(columns: Columns) -> list[str]:
    if (chosen := columns.chosen("request")) is not None:
        return chosen
    named = [name for name in columns.free if name not in columns.reserved and names_request(name)]
    # An impression is a whole list in some logs, and one item of it in others.
    lists = [name for name in named if "impression" not in name.lower()]
    cells = columns.table.cells
    return lists or [name for name in named if cells[name].n_unique() < len(cells)]


def _cut_lists(columns: Columns, user: str, requests: tuple[str, ...]) -> bool:
    """Whether each user's ranks continue across requests, as with pages or a separate id for each row."""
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
        ranks = [name for name in cells.columns if name_match(name, "rank") is Match.EXACT]
    has_clicks = any(name_match(name, "click") for name in cells.columns)
    is_dated = any(name_match(name, "time") >= Match.PARTIAL or names_request(name) for name in cells.columns)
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
    """The columns that suggest separate impressions. There are none unless ranks are true positions."""
    if not any(map(is_position, columns.candidates("rank"))):
        return ()
    table, times = columns.table, columns.chosen("time") or []
    dated = [
        name
        for name in table.columns
        if name in times or (name_match(name, "time") and are_times(table, name))
    ]
    return (*dated, *filter(names_request, columns.free), *columns.candidates("weight"))


def split_by(columns: Columns, column: str) -> str:
    """The `request=…` choice that splits lists by this column, for an error message.

    A time column may be needed for `--over`, so an unused id that determines it is suggested instead.
    """
    cells = columns.table.cells
    for name in filter(ends_like_id, columns.free if name_match(column, "time") else ()):
        if cells.n_unique([name, column]) == cells[name].n_unique() < len(cells):
            column = name
            break
    known = [name for name, role in columns.roles.items() if role == "request"]
    return quoted("request=" + "+".join([*known, column]), longest=None)


def refuse_unclear_rows(columns: Columns, rank: str | None, weight: str | None) -> None:
    """Refuse a log of impressions with an unused column that may hold counts or positions."""
    table = columns.table
    doubts: dict[Role, tuple[str | None, Callable[[str], object], str]] = {
        "weight": (weight, may_count_impressions, "how often"),
        "rank": (rank, lambda name: name_match(name, "rank"), "at which position"),
    }
    for role, (found, may_be, what) in doubts.items():
        for name in filter(may_be, () if found or columns.chosen(role) is not None else columns.free):
            if table.cells[name].dtype.is_nested() or is_property(table.cells, name, *columns.owners):
                continue
            raise InputError(
                f"{table.name}: {table.called(name)} may say {what} each row was shown. If it does, give "
                f"{option('column', quoted(f'{role}={name}'))}. If not, give "
                f"{option('column', role + '=none')}."
            )


def _named(users: Ids, stand_ins: Ids | pl.Expr) -> Ids:
    """Give rows without a user, such as those of logged-out visitors, a stand-in user for each request."""
    if not users.distinct.has_nulls():
        return users
    other = stand_ins.distinct.gather(stand_ins.codes) if isinstance(stand_ins, Ids) else stand_ins
    named = pl.coalesce(users.distinct.gather(users.codes), pl.concat_str(pl.lit(ANONYMOUS), other))
    return Ids.of(pl.select(named).to_series())


def _row_ids(table: Table) -> pl.Expr:
    return pl.concat_str(pl.lit(f"{table.file}:"), table.lines)


def _batches(table: Table) -> Ids:
    """Ids for batches of rows, under which a log without users is stored."""
    names = pl.select(_row_ids(replace(table, lines=table.lines.gather_every(_ROWS_PER_BATCH)))).to_series()
    batches = Ids.of(names)
    return Ids(batches.distinct, np.repeat(batches.codes, _ROWS_PER_BATCH)[: len(table)])


@dataclass(frozen=True)
class ExtraColumns:
    """The optional columns: slices, pins for lists to re-rank, and times for lists to measure.

    Attributes:
        clock: the column of the time of day, where `time` has only dates.
        time: read only for `--over`.
        lacking: the slices or periods that a baseline has no column for.
    """

    log: LogOptions | None
    slices: Sequence[Sequence[str]] = ()
    pinned: str | None = None
    time: str | None = None
    clock: str | None = None
    lacking: Sequence[str] = ()

    @classmethod
    def of(cls, columns: Columns, log: LogOptions | None) -> "ExtraColumns":
        """Call this first, so that a `client` that is sliced by is not taken for the user."""
        found = {
            text: _slice_columns(columns, text, bool(log and log.where_present))
            for text in columns.options.slice
        }
        slices = tuple(dict.fromkeys(filter(None, found.values())))
        if log is None:
            extras = cls(log, slices, columns.optional("pinned"))
        else:
            time, clock = time_columns(columns, log.where_present) if log.over else (None, None)
            if not log.over and columns.chosen("time"):
                columns.optional("time")
            lacking = [text for text, names in found.items() if not names]
            if log.over and not time:
                lacking.append("time")
            log = log if time else replace(log, over=None)
            extras = cls(log, slices, None, time, clock, lacking)
        for name in extras.sliced:
            fits = names_user(name) or any(
                name_match(name, role) >= Match.EXACT for role in ("item", "rank", "weight")
            )
            if name in columns.free and not (fits or names_request(name) or name in columns.reserved):
                columns.assign(name, "slice")
        for names in slices:
            extras.refuse_many_slices(columns.table.cells.n_unique(list(names)), "+".join(names))
        return extras

    @property
    def sliced(self) -> list[str]:
        return columns_of(self.slices)

    def refuse_many_slices(self, n_values: int, name: str) -> None:
        if n_values > (limit := MAX_SLICES if self.log else MAX_RERANKED_SLICES):
            raise OptionError(
                f"{option('slice')} names {quoted(name)}, which has more than {limit:,} values, the limit. "
                f"Slice by a column with fewer. For time, give {option('over', 'day')}."
            )

    def labels(self, table: Table) -> Iterator[tuple[str, Ids]]:
        for name in self.sliced:
            ids = Ids.read(table, name)
            self.refuse_many_slices(len(ids.distinct), name)
            yield SLICE + name, ids.without_null()

    def values(
        self, table: Table, options: TableOptions, padding: Bools, evidence: Evidence
    ) -> dict[str, NDArray[Any]]:
        """The columns of numbers. What the whole table has to decide is added to the `evidence`."""
        values: dict[str, NDArray[Any]] = {}
        sums = evidence.sums
        if self.pinned:
            values["pinned"] = _pins(table, self.pinned, options)
            problem = "The row is pinned, and its score or item leaves it out. Give it an ordinary score, or "
            table.refuse(padding & (values["pinned"] >= 0), self.pinned, problem + "unpin it.")
            sums["pins"] += int(np.count_nonzero(values["pinned"] >= 0))
            sums["later pins"] += int(np.count_nonzero(values["pinned"] > 0))
        if self.time and self.log:
            dated = with_clock(table, self.time, self.clock)
            values["day"] = read_days(dated, self.time, options, self.log.timezone, evidence)
        return values

    def check(self, table: Table, total: Evidence) -> None:
        if self.time and self.log and self.log.timezone:
            check_zone(table, self.time, total)

    def notes(self, table: Table, total: Evidence) -> Iterator[str]:
        sums = total.sums
        if self.lacking:
            yield f"The baseline {table.name} has no {sample(self.lacking)}, so it is not cut by that."
        if self.pinned and sums["pins"] and not sums["later pins"]:
            yield (
                f"{table.name}: {table.called(self.pinned)} holds positions, so its "
                f"{count(sums['pins'], 'row')} with a 1 will come first in their lists."
            )


def _slice_columns(columns: Columns, text: str, where_present: bool) -> tuple[str, ...]:
    """The columns that a slice names. `a+b` crosses a and b, unless a column has exactly that name."""
    names = [text] if text in columns.table.columns else [name.strip() for name in text.split("+")]
    if where_present and not all(find_column(columns.table.columns, name) for name in names):
        return ()
    return tuple(dict.fromkeys(columns.named_by("slice", name) for name in names))


def time_columns(columns: Columns, where_present: bool) -> tuple[str | None, str | None]:
    table = columns.table
    named = [name for name in columns.free if name_match(name, "time")]
    unfit = {name for name in named if not are_times(table, name)}
    columns.ruled_out |= unfit
    partitions = (name for name in columns.free if name.lower() in ("dt", "ds") and are_times(table, name))
    time, clock = time_and_clock(columns, next(partitions, None))
    if not (time or where_present):
        found = f" {sample(sorted(unfit))} holds no dates or epoch numbers." if unfit else ""
        raise InputError(
            f"{option('over')} needs to know when each row was shown, and {table.name} has no column for the "
            f"time.{found} {columns.listing()} Name it with {option('column', 'time=NAME')}."
        )
    return time, clock


def _pins(table: Table, column: str, options: TableOptions) -> NDArray[np.int16]:
    """Positions from 0, or -1."""
    cells = table.cells[column]
    if cells.dtype in (pl.Boolean, pl.String):
        table.refuse(table.texts(column).str.contains("(?i)^(true|yes)$").fill_null(False), column, _PINS)
    pins = read_numbers(table, column, options.decimal, _PINS).fill_nan(0).fill_null(0)
    table.refuse(~pins.is_between(0, MAX_K) | (pins % 1 != 0), column, _PINS)
    return pins.to_numpy().astype(np.int16) - np.int16(1)


@dataclass(frozen=True, eq=False)
class LogChecks:
    """The unused columns of a log that may say what kind of event each row is, or on which page it stood."""

    events: Categories = field(default_factory=Categories)
    pages: Sequence[str] = ()
    by_row: bool = False

    @classmethod
    def of(cls, columns: Columns, by_row: bool) -> Self:
        table, has_ranks = columns.table, "rank" in columns.roles.values()
        pages = [name for name in columns.free if has_ranks and names_page(name) and are_numbers(table, name)]
        events = event_categories(columns, by_values=by_row)
        # Check for other events first. Their rows often lack a position, which would give the wrong error.
        events.gather(table, evidence := Evidence())
        evidence.sums["rows"] = len(table)
        cls(events).check(columns, evidence)
        return cls(events, pages, by_row)

    def gather(self, table: Table, is_top: Bools, evidence: Evidence) -> None:
        self.events.gather(table, evidence)
        for name in self.pages:
            evidence.keep(
                ("pages", name), loose_numbers(table.cells[name].filter(is_top)).unique().to_frame()
            )

    def check(self, columns: Columns, total: Evidence) -> None:
        table, options = columns.table, columns.options
        if events := self.events.unexplained(total):
            click = next((name for name, role in columns.roles.items() if role == "click"), "none")
            raise InputError(
                f"{events.described(table)} Every row would count as an impression. Keep the impressions "
                f"with {events.hint(options)}. To count the clicks too, add {option('clicks', 'FILE')}, "
                f"which may be this one, and {events.hint(options.named('clicks'))}. If every row is an "
                f"impression, give {columns.hint('click', click)}."
            )
        for name in self.pages:
            if len(pages := total.rows(("pages", name))[name].drop_nulls().sort()) > 1:
                apart = (
                    option("slice", quoted(name))
                    if self.by_row
                    else option("column", split_by(columns, name))
                )
                raise InputError(
                    f"{table.name}: the positions start again for each {table.called(name)}, so the top of a "
                    "later page would count as the top of its list. To measure first pages, give "
                    f"{where.hint(options, name, f'= {pages[0]:g}')}. To count each page as a list, give "
                    f"{apart}. Else number the positions across pages. {RECIPES}"
                )


def event_categories(columns: Columns, by_values: bool, flags: Sequence[str] = ()) -> Categories:
    """The columns that may hold event types, by their names or, with `by_values`, by their text."""
    if columns.chosen("click") is not None:
        return Categories()
    texts = [name for name in columns.free if by_values and not columns.table.cells[name].dtype.is_numeric()]
    return Categories.of(columns, [*filter(names_events, columns.free), *flags], texts)
