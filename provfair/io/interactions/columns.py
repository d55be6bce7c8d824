"""Which columns of a table of interactions say whether a row counts, and when it happened."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import polars as pl

from provfair.core.errors import InputError
from provfair.core.spelling import option
from provfair.core.text import quoted
from provfair.io.tables.columns import Columns
from provfair.io.tables.names import could_rate, could_time, fit, is_feedback_flag, may_be_duration
from provfair.io.tables.numbers import TRUTHS, are_numbers, loose_numbers
from provfair.io.tables.table import Table
from provfair.io.tables.times import are_clock_times, are_days, are_times

_NEGATIVE_EVENTS = (
    r"(?i)^(impressions?|impressed|shown|dislike[ds]?|unliked?|skip(s|ped)?|ignored?|dismiss(ed)?|hide|hidden|"
    r"neg(ative)?|thumbs?.?down|not?.?(click|lik|interest|relevant)\w*|non.?click|irrelevant)$"
)
_ROWS_SAMPLED = 10_000
_MOST_EVENT_TYPES = 50


@dataclass(frozen=True)
class UnusedFeedback:
    """The unused columns that are `positive` in some row, and the error for each that is `zero` in one."""

    positive: set[str] = field(default_factory=set)
    zero: dict[str, str] = field(default_factory=dict)

    def __add__(self, other: "UnusedFeedback") -> "UnusedFeedback":
        return UnusedFeedback(self.positive | other.positive, other.zero | self.zero).checked()

    def checked(self) -> "UnusedFeedback":
        for name in filter(self.positive.__contains__, self.zero):
            raise InputError(self.zero[name])
        return self


def unused_feedback(columns: Columns, rating: str | None, counts: pl.Series) -> UnusedFeedback:
    """Stop if an unused column says of some rows that `counts` that the user did not want the item."""
    table, found = columns.table, UnusedFeedback()
    for name in columns.free if columns.chosen("rating") is None else ():
        cells = table.cells[name]
        if cells.dtype.is_nested() or (cells.head(_ROWS_SAMPLED).n_unique() > _MOST_EVENT_TYPES and rating):
            continue
        keep = f"To ignore it, give {option('column', quoted('rating=' + (rating or 'none')))}."
        if (values := _as_ratings(table, name)) is not None:
            if is_feedback_flag(name) or (rating is None and could_rate(name)):
                if (values > 0).any():
                    found.positive.add(name)
                if (zero := (values <= 0).fill_null(False) & counts).any():
                    use = (
                        "If such rows are not interactions, give "
                        f"{option('column', quoted('rating=' + name))}."
                    )
                    found.zero[name] = f"{table.first_cell(zero, name)}. {use} {keep}"
        elif could_rate(name) and cells.head(_ROWS_SAMPLED).n_unique() <= _MOST_EVENT_TYPES:
            negative = table.texts(name).str.contains(_NEGATIVE_EVENTS).fill_null(False)
            table.refuse(negative & counts, name, f"If such rows are not interactions, remove them. {keep}")
    return found.checked()


def _as_ratings(table: Table, name: str) -> pl.Series | None:
    cells = table.cells[name]
    if cells.dtype == pl.Boolean or are_numbers(table, name):
        return loose_numbers(cells)
    if cells.dtype == pl.String and cells.head(100).str.to_lowercase().is_in(list(TRUTHS)).all():
        return loose_numbers(cells.str.to_lowercase().replace(TRUTHS))
    return None


def time_columns(columns: Columns, usual: str | None) -> tuple[str | None, str | None]:
    """The column of times, and that of the time of day if the first has only dates."""
    table = columns.table
    named = [name for name in columns.free if fit(name, "time")]
    columns.ruled_out |= {name for name in named if may_be_duration(name) and not are_times(table, name)}
    clocks = [name for name in named if name not in columns.ruled_out and are_clock_times(table, name)]
    if any(are_days(table, name) for name in named):
        columns.ruled_out.update(clocks)
    time = columns.optional("time", usual)
    if columns.chosen("time") is None:
        for name in _doubtful_times(columns, time):
            raise InputError(
                f"{table.name}: {table.called(name)} may or may not say when each row happened. Give "
                f"{option('column', quoted('time=' + name))} to split by it, or "
                f"{option('column', 'time=none')} to split at random."
            )
    if time is None or table.cells[time].is_null().all():
        return None, None
    if len(clocks) == 1 and are_days(table, time):
        return time, columns.assign(clocks[0], "time of day")
    return time, None


def _doubtful_times(columns: Columns, time: str | None) -> Iterator[str]:
    """Columns that only their content, or only a part of their name, marks as the time."""
    table = columns.table
    if time is None:
        yield from (name for name in columns.free if could_time(name) and are_times(table, name))
    elif table.headed and fit(time, "time") < 3 and not table.cells[time].is_null().all():
        rows = table.cells.head(_ROWS_SAMPLED)
        ids = [name for name, role in columns.roles.items() if role in ("user", "item")]
        # A `signup_date` has one value for each user, and an `added_date` one for each item.
        describes = (rows.n_unique([name, time]) == rows[name].n_unique() <= len(rows) / 2 for name in ids)
        if not are_times(table, time) or any(describes):
            yield time
