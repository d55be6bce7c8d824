"""A table of interactions to distinct pairs that count."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
import polars as pl

from provfair.data.arrays import Floats, Ints
from provfair.errors import InputError, OptionError
from provfair.io.ids import Ids, Pairs, pair_keys
from provfair.io.remembered import remembered
from provfair.io.source import Source
from provfair.io.table_options import TableOptions
from provfair.io.tables.columns import Columns, Reading, by_position, find_column
from provfair.io.tables.frames import one_row_per_item
from provfair.io.tables.names import Role, fit, may_be_duration
from provfair.io.tables.numbers import read_numbers
from provfair.io.tables.read import read_table
from provfair.io.tables.table import Table
from provfair.io.tables.times import are_clock_times, are_days, are_times, read_times, with_clock
from provfair.text import count

UPSAMPLED = "upsampled"


@dataclass(frozen=True, eq=False)
class InteractionTable:
    """Distinct pairs in file order. A repeated pair stands where its earliest row does."""

    pairs: Pairs
    times: Ints | Floats | None
    rated: bool
    reading: Reading


@dataclass(frozen=True)
class Counted:
    """How many of a table's `rows` are `kept`. `low` and `upsampled` are None without their columns."""

    rows: int
    kept: int
    low: int | None
    highest: float | None
    upsampled: int | None

    def __add__(self, other: "Counted") -> "Counted":
        return Counted(
            self.rows + other.rows,
            self.kept + other.kept,
            None if self.low is None else self.low + (other.low or 0),
            max((rating for rating in (self.highest, other.highest) if rating is not None), default=None),
            None if self.upsampled is None else self.upsampled + (other.upsampled or 0),
        )

    def summary(self, name: str, min_rating: float | None) -> list[str]:
        """What was left out of the whole table. Something must be left."""
        rule = "above 0" if min_rating is None else f"of at least {min_rating:g}"
        if self.low == self.rows:
            raise InputError(
                f"No row of {name} has a rating {rule}: the highest is {self.highest!r}. "
                "Lower --min-rating, or give --column rating=none."
            )
        if not self.kept:
            raise InputError(f"Every row of {name} is marked as upsampled.")
        lines = [f"Left out {count(self.low, 'row')} without a rating {rule}."] if self.low else []
        if self.upsampled is not None:
            lines.append(f"Left out {count(self.upsampled, 'upsampled row')}.")
        return lines


@dataclass(frozen=True, eq=False)
class InteractionRows:
    """A pair and perhaps a time for each row of a table, or of a piece of one, and the rows that count."""

    table: Table
    pairs: Pairs
    times: Ints | Floats | None
    rows: Ints
    counted: Counted
    reading: Reading


def read_interactions(
    source: Source, options: TableOptions, min_rating: float | None, *, timed: bool = False
) -> InteractionTable:
    """Times are read only if `timed`, so that a file whose order is not needed is never refused for them."""
    return remembered(
        source,
        options,
        ("interactions", min_rating, timed),
        lambda: _read(source, options, min_rating, timed),
    )


def refuse_idle_min_rating(min_rating: float | None, tables: Sequence[InteractionTable]) -> None:
    refuse_unrated(min_rating, {table.pairs.name: table.rated for table in tables})


def refuse_unrated(min_rating: float | None, rated: Mapping[str, bool]) -> None:
    """`rated` says, by its name, whether each table has ratings."""
    if min_rating is not None and not any(rated.values()):
        names = " or ".join(rated) or "--train or --test"
        raise OptionError(
            f"--min-rating needs ratings, and there are none in {names}. "
            "Name their column with --column rating=NAME, or leave the option out."
        )


def held_out(pairs: Pairs, *earlier: Pairs) -> tuple[Pairs, list[str]]:
    """A ready split without the pairs that an earlier one has, and a note if it had any."""
    notes = []
    for other in earlier:
        if len(pairs) and (leaked := pairs.found_in(other)).any():
            notes += leak_notes(int(leaked.sum()), len(pairs), pairs.name, other.name)
            pairs = pairs.take(~leaked)
    return pairs, notes


def leak_notes(leaked: int, n_pairs: int, name: str, earlier: str) -> list[str]:
    if leaked == n_pairs:
        raise InputError(f"Every pair of {name} is in {earlier} too, so none is held out.")
    return [f"Left out of {name}: {count(leaked, 'pair')} also in {earlier}."] if leaked else []


def repeats_summary(repeats: int) -> list[str]:
    return [f"Merged {count(repeats, 'repeat')} of a user and an item."] if repeats else []


def interaction_rows(
    table: Table, options: TableOptions, min_rating: float | None, timed: bool = False
) -> InteractionRows:
    table = one_row_per_item(table)
    columns, usual = Columns(table, "interactions", options), _usual_columns(table)
    user, item = columns.required("user", usual.get("user")), columns.required("item", usual.get("item"))
    rating = columns.optional("rating", usual.get("rating"))
    time, clock = _time_columns(columns, usual.get("time")) if timed else (None, None)

    rows, counted = _counted_rows(columns, rating, min_rating)
    pairs = Pairs(table.name, _ids(table, user, "user"), _ids(table, item, "item"))
    dated = with_clock(table, time, clock) if time and clock else table
    times = read_times(dated, time, options).to_numpy() if time else None
    return InteractionRows(table, pairs, times, rows, counted, columns.reading())


def _read(source: Source, options: TableOptions, min_rating: float | None, timed: bool) -> InteractionTable:
    read = interaction_rows(read_table(source, options), options, min_rating, timed)
    summary, times = read.counted.summary(read.table.name, min_rating), read.times
    rows = earliest_rows(pair_keys(read.pairs.own_numbers()), read.rows, times)
    reading = read.reading.saying(*summary, *repeats_summary(len(read.rows) - len(rows)))
    pairs = read.pairs if len(rows) == len(read.pairs) else read.pairs.take(rows)
    return InteractionTable(
        pairs, None if times is None else times[rows], read.counted.low is not None, reading
    )


def _usual_columns(table: Table) -> Mapping[Role | None, str]:
    if table.headed or len(table.columns) < 3:
        return by_position(table, "user", "item")
    if (
        len(table.columns) == 4
        and table.separator in (" ", "\t")
        and table.texts("2").is_in(["0", "Q0"]).all()
    ):
        return by_position(table, "user", None, "item", "rating")  # TREC's truth file
    if are_times(table, "3"):
        return by_position(table, "user", "item", "time")
    return by_position(table, "user", "item", "rating", "time")


def _time_columns(columns: Columns, usual: str | None) -> tuple[str | None, str | None]:
    """The column of times, and that of the time of day if the first has only dates."""
    table = columns.table
    named = [name for name in columns.free if fit(name, "time")]
    columns.passed_over |= {name for name in named if may_be_duration(name) and not are_times(table, name)}
    clocks = [name for name in named if name not in columns.passed_over and are_clock_times(table, name)]
    if any(are_days(table, name) for name in named):
        columns.passed_over.update(clocks)
    time = columns.optional("time", usual)
    if time is None or table.cells[time].is_null().all():
        return None, None
    if len(clocks) == 1 and are_days(table, time):
        return time, columns.assign(clocks[0], "time of day")
    return time, None


def _ids(table: Table, column: str, role: Role) -> Ids:
    texts = table.texts(column)
    table.refuse(texts.is_null(), column, f"Every row needs its {role}: fill it in, or remove the row.")
    return Ids.of(texts)


def _counted_rows(columns: Columns, rating: str | None, min_rating: float | None) -> tuple[Ints, Counted]:
    table = columns.table
    counts = np.ones(len(table), np.bool_)
    low = highest = upsampled = None
    if rating:
        remedy = "Mend it, or give --column rating=none to count every row."
        ratings = read_numbers(table, rating, columns.options.decimal, remedy)
        table.refuse(~ratings.is_finite(), rating, f"That is not a rating. {remedy}")
        high = (
            (ratings > 0).fill_null(True) if min_rating is None else (ratings >= min_rating).fill_null(False)
        )
        counts, low, highest = high.to_numpy(), int((~high).sum()), cast(float | None, ratings.max())
    if marker := find_column(table, UPSAMPLED):
        added = read_numbers(table, columns.assign(marker, UPSAMPLED), None, "Write true or false.") > 0
        counts, upsampled = counts & ~added.fill_null(False).to_numpy(), int(added.sum())
    rows = np.flatnonzero(counts)
    return rows, Counted(len(table), len(rows), low, highest, upsampled)


def earliest_rows(keys: Ints, rows: Ints, times: Ints | Floats | None = None) -> Ints:
    """Of these rows, the earliest of each pair, in file order."""
    keys = keys[rows]
    ordered = np.sort(keys)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(repeated):
        return rows
    rivals = np.flatnonzero(pl.Series(keys).is_in(pl.Series(repeated).implode()).to_numpy())
    if times is not None:
        rivals = rivals[np.argsort(times[rows[rivals]], kind="stable")]
    return np.delete(rows, rivals[~pl.Series(keys[rivals]).is_first_distinct().to_numpy()])
