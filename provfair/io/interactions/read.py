"""A table of interactions to distinct pairs that count."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import polars as pl

from provfair.core.errors import InputError, OptionError
from provfair.core.spelling import option
from provfair.core.text import count
from provfair.data.arrays import Floats, Ints
from provfair.files.source import Source
from provfair.io.ids.codes import Ids, Pairs, pair_keys
from provfair.io.interactions.columns import refuse_unused_feedback, time_columns
from provfair.io.layouts import trec
from provfair.io.layouts.id_columns import id_columns, refuse_constant_ids, refuse_shifted_columns
from provfair.io.layouts.wide import long_table
from provfair.io.tables.cache import remembered
from provfair.io.tables.columns import Columns, TableReport, by_position, find_column
from provfair.io.tables.names import Role, is_feedback_flag
from provfair.io.tables.numbers import read_numbers
from provfair.io.tables.options import TableOptions
from provfair.io.tables.read import read_table
from provfair.io.tables.table import Table
from provfair.io.tables.times import are_times, read_times, with_clock

UPSAMPLED = "upsampled"
_ID_ROLES: tuple[Role, Role] = ("user", "item")


@dataclass(frozen=True, eq=False)
class InteractionTable:
    """Distinct pairs in file order. A repeated pair stands where its earliest row does."""

    pairs: Pairs
    times: Ints | Floats | None
    rated: bool
    reading: TableReport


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
                f"No row of {name} has a rating {rule}: the highest is {self.highest!r}. Lower "
                f"{option('min_rating')}, or give {option('column', 'rating=none')}."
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
    reading: TableReport


def read_interactions(
    source: Source,
    options: TableOptions,
    min_rating: float | None,
    *,
    timed: bool = False,
    beside_trec: bool = False,
) -> InteractionTable:
    """Times are read only if `timed`, so that a file whose order is not needed is never refused for them."""
    return remembered(
        source,
        options,
        ("interactions", min_rating, timed, beside_trec),
        lambda: _read(source, options, min_rating, timed, beside_trec),
    )


def refuse_idle_min_rating(min_rating: float | None, tables: Sequence[InteractionTable]) -> None:
    refuse_unrated(min_rating, {table.pairs.name: table.rated for table in tables})


def refuse_unrated(min_rating: float | None, rated: Mapping[str, bool]) -> None:
    """`rated` says, by its name, whether each table has ratings."""
    if min_rating is not None and not any(rated.values()):
        names = " or ".join(rated) or f"{option('train')} or {option('test')}"
        raise OptionError(
            f"{option('min_rating')} needs ratings, and there are none in {names}. Name their column with "
            f"{option('column', 'rating=NAME')}, or leave the option out."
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
    table: Table,
    options: TableOptions,
    min_rating: float | None,
    timed: bool = False,
    beside_trec: bool = False,
) -> InteractionRows:
    are_qrels = options.layout != "wide" and trec.are_qrels(table, beside_trec)
    table = table if are_qrels else long_table(table, "interactions", options)
    columns = Columns(table, "interactions", options)
    if not are_qrels:
        refuse_shifted_columns(columns)
    usual = by_position(table, "user", None, "item", "rating") if are_qrels else _usual_columns(columns)
    user, item = id_columns(columns, usual.get("user"), usual.get("item"))
    rating = columns.optional("rating", usual.get("rating"))
    rows, counted = _counted_rows(columns, rating, min_rating, are_qrels)
    time, clock = time_columns(columns, usual.get("time")) if timed else (None, None)
    refuse_constant_ids(columns, user, item)

    pairs = Pairs(table.name, _ids(table, user, "user"), _ids(table, item, "item"))
    pairs = replace(pairs, judged=pairs.users.distinct) if are_qrels else pairs
    dated = with_clock(table, time, clock) if time and clock else table
    times = read_times(dated, time, options).to_numpy() if time else None
    return InteractionRows(table, pairs, times, rows, counted, columns.reading())


def _read(
    source: Source, options: TableOptions, min_rating: float | None, timed: bool, beside_trec: bool
) -> InteractionTable:
    read = interaction_rows(
        read_table(source, options, of_pairs=True), options, min_rating, timed, beside_trec
    )
    summary, times = read.counted.summary(read.table.name, min_rating), read.times
    rows = earliest_rows(pair_keys(read.pairs.own_numbers()), read.rows, times)
    reading = read.reading.saying(*summary, *repeats_summary(len(read.rows) - len(rows)))
    pairs = read.pairs if len(rows) == len(read.pairs) else read.pairs.take(rows)
    return InteractionTable(
        pairs, None if times is None else times[rows], read.counted.low is not None, reading
    )


def _usual_columns(columns: Columns) -> Mapping[Role | None, str]:
    """A user, an item, and then a rating, a time or both, in the columns that follow the item."""
    table = columns.table
    usual = dict(by_position(table, "user", "item"))
    if table.headed:
        return usual
    ids = (name for role in _ID_ROLES for name in columns.candidates(role, [usual.get(role)]))
    later = table.columns[max(map(int, ids), default=0) :]
    roles: list[Role] = ["time"] if later and are_times(table, later[0]) else ["rating", "time"]
    return usual | dict(zip(roles, later, strict=False))


def _ids(table: Table, column: str, role: Role) -> Ids:
    texts = table.texts(column)
    table.refuse(texts.is_null(), column, f"Every row needs its {role}: fill it in, or remove the row.")
    return Ids.of(texts)


def _counted_rows(
    columns: Columns, rating: str | None, min_rating: float | None, are_qrels: bool
) -> tuple[Ints, Counted]:
    table = columns.table
    counts = np.ones(len(table), np.bool_)
    low = highest = upsampled = None
    if rating:
        remedy = f"Fix it, or give {option('column', 'rating=none')} to count every row."
        ratings = read_numbers(table, rating, columns.options.decimal, remedy)
        table.refuse(~ratings.is_finite(), rating, f"That is not a rating. {remedy}")
        # A missing rating is implicit feedback, but a missing click is no click.
        if_empty = min_rating is None and not is_feedback_flag(rating)
        high = (ratings > 0 if min_rating is None else ratings >= min_rating).fill_null(if_empty)
        counts, low, highest = high.to_numpy(), int((~high).sum()), cast(float | None, ratings.max())
    if marker := find_column(table, UPSAMPLED):
        added = read_numbers(table, columns.assign(marker, UPSAMPLED), None, "Write true or false.") > 0
        counts, upsampled = counts & ~added.fill_null(False).to_numpy(), int(added.sum())
    if not are_qrels:
        refuse_unused_feedback(columns, rating, pl.Series(counts))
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
