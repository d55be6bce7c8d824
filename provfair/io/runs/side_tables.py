"""The tables that adjust a run: the items that must not be listed, and each user's number of requests."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np
import polars as pl

from provfair.core.errors import InputError
from provfair.core.limits import MAX_REQUESTS
from provfair.core.spelling import option
from provfair.core.text import count, quoted, sample
from provfair.data.arrays import Bools, Floats
from provfair.data.run import Run, Stage
from provfair.files.source import Source, name_of
from provfair.io.ids import IdMatch, Ids, ReadReport, first_rows, id_series, positions, union
from provfair.io.tables.cells import read_numbers
from provfair.io.tables.columns import Columns, TableReport, by_position, refuse_unused_choices
from provfair.io.tables.names import Match, has_role, is_identifier, name_match, names_user, words_of
from provfair.io.tables.options import TableOptions
from provfair.io.tables.read import read_table
from provfair.io.tables.table import NoRowsError, as_text

NO_EXCLUSIONS = "none"
_MOST_TITLES = 10
_GIVEN_IDS = "the excluded items"

ACTIVITY, NO_TRAFFIC = "activity", "none"
_COUNTS = {"requests", "impressions", "traffic", "visits", "sessions", "views", "weight", "count"}


@dataclass(frozen=True, eq=False)
class Exclusions:
    """Call it to add the items to a run's exclusions. `ids` gives them all, even those not in its catalog."""

    ids: Callable[[Run], pl.Series]
    name: str
    report: ReadReport
    lifts_earlier: bool = False

    def __call__(self, run: Run) -> Run:
        return _lifted(run) if self.lifts_earlier else _without(self.ids(run), self.name, self.report, run)


def exclusions_of(source: Source | Iterable[Any], options: TableOptions) -> Exclusions:
    """A table is read once, for all runs."""
    report = ReadReport()
    if isinstance(source, str) and source == NO_EXCLUSIONS:
        return Exclusions(lambda _: id_series(), source, report, lifts_earlier=True)
    if (
        isinstance(source, Collection)
        and not isinstance(source, str)
        and not hasattr(type(source), "columns")
    ):
        ids = as_text(pl.Series("id", list(source), strict=False))
        return Exclusions(lambda _: union(ids.drop_nulls()), _GIVEN_IDS, report)
    try:
        table = read_table(cast(Source, source), options, "exclude")
    except NoRowsError:  # Nothing is sold out today.
        return Exclusions(lambda _: id_series(), name_of(cast(Source, source)), report)
    columns = Columns(table, "exclude", options)
    # Without a header, several cells in a row may be several items.
    item = columns.required("item", columns.free[0] if len(columns.free) == 1 else None)
    if users := [name for name in columns.free if name_match(name, "user") >= Match.EXACT]:
        raise InputError(
            f"{table.name} has the column {sample(users, 1)}, and {option('exclude')} holds for every user. "
            f"Keep only the items, or give each user's own with {option('train')}."
        )
    report.add(columns.report())
    refuse_unused_choices(options.only_for("exclude"), report.reports)
    ids = union(table.texts(item).drop_nulls())
    if len(table.columns) > 1:
        return Exclusions(lambda _: ids, table.name, report)
    return Exclusions(partial(_single_column, ids, item if table.headed else None), table.name, report)


def _single_column(ids: pl.Series, header: str | None, run: Run) -> pl.Series:
    """Only the catalog can tell an id from a header or a title, or from an id with a comment after it."""
    items = id_series(run.catalog.items)
    is_known = pl.Series(positions(ids, items) >= 0)
    headers = [
        place + 1
        for place, text in enumerate(ids.head(_MOST_TITLES))
        if name_match(text, "item") >= Match.EXACT
    ]
    start = max((place for place in headers if not is_known.head(place).any()), default=0)
    ids = ids.zip_with(is_known, ids.str.replace(r"\s+#\s.*", "")).slice(start)
    return union(id_series([header] if header and header in items else []), ids)


def _lifted(run: Run) -> Run:
    """The flags stay, all false, so that a model that was trained without the items scores them again."""
    earlier = _flags_of(run)
    summary = [f"Lifted the exclusion of {count(int(earlier.sum()), 'item')}."]
    stage = Stage("exclude", {"exclude": NO_EXCLUSIONS}, {"excluded": 0}, summary)
    return replace(run.after(stage), catalog=run.catalog.excluding(np.zeros_like(earlier)))


def _flags_of(run: Run) -> Bools:
    excluded = run.catalog.excluded
    return np.zeros(len(run.catalog.items), np.bool_) if excluded is None else excluded.copy()


def _without(ids: pl.Series, name: str, read: ReadReport, run: Run) -> Run:
    items = id_series(run.catalog.items)
    places = positions(ids, items)
    match = IdMatch("item", name, Ids.of(ids), "the catalog", items)
    # A list of sold-out items may well name many that this catalog never had.
    if len(ids) and ((places < 0).all() or match.is_misspelled):
        raise match.refusal()
    notes = match.notes()
    if len(unknown := ids.filter(places < 0)):
        notes.append(
            f"The catalog lacks {count(len(unknown), 'item')} of {name}, such as {sample(unknown, 2)}."
        )
    excluded = _flags_of(run)
    if earlier := int(np.delete(excluded, places[places >= 0]).sum()):
        notes.append(
            f"The run already excluded {count(earlier, 'other item')}, and keeps its exclusions until "
            f"{option('exclude', NO_EXCLUSIONS)}."
        )
    excluded[places[places >= 0]] = True
    if excluded.all():
        raise InputError(f"{option('exclude')} names every item, so none is left to list.")
    catalog = run.catalog.excluding(excluded)
    line = f"Excluded {count(int(excluded.sum()), 'item')}"
    if idle := int(np.count_nonzero(~catalog.active_providers)):
        line += f", which leaves {count(idle, 'provider')} with none"
    stage = Stage(
        "exclude",
        {"exclude": name},
        {"excluded": int(excluded.sum())},
        [*read.summary, f"{line}."],
        notes,
        [f"{line}."],
    )
    return replace(run.after(stage), catalog=catalog)


def traffic_of(source: Source, options: TableOptions) -> Callable[[Run], Run]:
    """A function that gives a run this traffic. A table is read once, for all runs."""
    if isinstance(source, str) and source in (ACTIVITY, NO_TRAFFIC):
        return _with_activity if source == ACTIVITY else _without_traffic
    table = read_table(source, options, "traffic")
    columns = Columns(table, "traffic", options)
    user = columns.required("user", by_position(table, "user").get("user"))
    column = _count_column(columns)
    users = table.texts(user)
    table.refuse(users.is_null(), user, "Every row needs its user: fill it in, or remove the row.")
    remedy = f"A user's number of requests is from 0 to {MAX_REQUESTS:.0e}."
    requests = read_numbers(table, column, options.decimal, remedy).cast(pl.Float64)
    table.refuse(~requests.is_between(0, MAX_REQUESTS).fill_null(False), column, remedy)
    first = first_rows(users)
    for row in np.flatnonzero(first != np.arange(len(first)))[:1].tolist():
        raise InputError(
            f"{table.place(int(first[row]), row)}: the user {quoted(users[row])} has two rows. Give each "
            "user one, with the sum of their requests."
        )
    report = columns.report()
    refuse_unused_choices(options.only_for("traffic"), [report])
    is_by_user = names_user(user) and columns.chosen("user") is None

    def weighted(run: Run) -> Run:
        if is_by_user and _is_by_request(run):  # Where both are numbered, request 7 would pass for user 7.
            raise InputError(
                f"The lists are by request, and {table.name} is by {quoted(user)}. A log already has its "
                f"traffic, so leave out {option('traffic')}. If they are the same ids, give "
                f"{option('column', quoted('traffic.user=' + user))}."
            )
        return _with_requests(users, requests.to_numpy(), table.name, [report], run)

    return weighted


def with_traffic_of(like: Run, run: Run) -> Run:
    """Give `run` the traffic of `like`, unless its lists already say how often each was shown."""
    if like.traffic is None or run.counts_requests or _is_by_request(run):
        return run
    return _with_requests(id_series(like.users), like.traffic, "the run's traffic", [], run)


def _is_by_request(run: Run) -> bool:
    return run.log is not None and run.log.unit == "request"


def _without_traffic(run: Run) -> Run:
    return run.after(
        Stage("traffic", {"traffic": NO_TRAFFIC}, summary=["Every user counts once."]), traffic=None
    )


def _count_column(columns: Columns) -> str:
    table = columns.table
    possible = columns.chosen("weight")
    if possible is None:
        named = [
            name for name in columns.free if _COUNTS.intersection(words_of(name)) and not is_identifier(name)
        ]
        is_pair = (
            len(columns.free) == 1 and not has_role(columns.free[0]) and not is_identifier(columns.free[0])
        )
        possible = named or (columns.free if is_pair else [])
    if len(possible) != 1:
        choice = f"traffic.weight={'NAME' if table.headed else 'NUMBER'}"
        raise InputError(
            f"{table.name} needs a row for each user, with one column for their number of requests. "
            f"{columns.listing()} Name that column with {option('column', choice)}."
        )
    return columns.assign(possible[0], "requests")


def _refuse_counted(run: Run) -> None:
    if run.counts_requests:
        raise InputError(
            f"The lists already say how often each was shown, by a column of requests or of weights, so "
            f"{option('traffic')} would count that twice. Leave it out."
        )


def _with_activity(run: Run) -> Run:
    _refuse_counted(run)
    if not len(run.train):
        raise InputError(
            f"{option('traffic', ACTIVITY)} counts training interactions, and there are none. Give "
            f"{option('train', 'FILE')}, or a table of user,requests."
        )
    traffic = np.bincount(run.train.users, minlength=len(run.users)).astype(np.float64)
    report = ReadReport()
    if idle := int(np.count_nonzero(_served(run) & (traffic == 0))):
        report.notes.append(
            f"The lists of {count(idle, 'user')} without training interactions count for nothing."
        )
    return _weighted(run, traffic, ACTIVITY, report)


def _with_requests(
    named: pl.Series, requests: Floats, name: str, read: Sequence[TableReport], run: Run
) -> Run:
    _refuse_counted(run)
    users, served, report = id_series(run.users), _served(run), ReadReport()
    report.add(*read)
    listed = users.filter(served)
    match = IdMatch("user", "the lists", Ids(listed, np.arange(len(listed), dtype=np.int32)), name, named)
    report.check(match, match.misses_most_of_both)
    rows = positions(users, named)
    if len(missing := users.filter(served & (rows < 0))):
        report.notes.append(
            f"There is no count in {name} for {count(len(missing), 'user')}, such as {sample(missing, 2)}, "
            "so their lists count for nothing."
        )
    return _weighted(run, np.where(rows >= 0, requests[rows], 0.0), name, report)


def _served(run: Run) -> Bools:
    """The users who have a list, or will have one."""
    return run.train.has_user(len(run.users)) if run.candidates is None else run.candidates.lengths > 0


def _weighted(run: Run, traffic: Floats, name: str, report: ReadReport) -> Run:
    requests = traffic[_served(run)]
    if not requests.any():
        raise InputError(
            f"By {option('traffic', quoted(name))} no user with a list made a request, so there is no "
            "exposure to share out."
        )
    total = float(requests.sum())
    users = count(int(np.count_nonzero(requests)), "user")
    line = f"Traffic: {total:,.10g} requests from {users}, at most {requests.max():,.10g} from one."
    stage = Stage(
        "traffic", {"traffic": name}, {"requests": total}, [*report.summary, line], report.notes, [line]
    )
    return run.after(stage, traffic=traffic)
