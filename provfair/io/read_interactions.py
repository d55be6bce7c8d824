"""A table of interactions to distinct pairs that count."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from provfair.data.arrays import Bools, Floats, Ints
from provfair.errors import InputError, OptionError
from provfair.io.ids import Ids, Pairs, pair_keys
from provfair.io.remembered import remembered
from provfair.io.source import Source
from provfair.io.table_options import TableOptions
from provfair.io.tables.columns import Columns, Reading, by_position, find_column
from provfair.io.tables.frames import one_row_per_item
from provfair.io.tables.names import Role
from provfair.io.tables.numbers import read_numbers
from provfair.io.tables.read import read_table
from provfair.io.tables.table import Table
from provfair.io.tables.times import are_times, read_times
from provfair.text import count

UPSAMPLED = "upsampled"


@dataclass(frozen=True, eq=False)
class InteractionTable:
    """Distinct pairs in file order. A repeated pair stands where its earliest row does."""

    pairs: Pairs
    times: Ints | Floats | None
    rated: bool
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
    if min_rating is not None and not any(table.rated for table in tables):
        names = " or ".join(table.pairs.name for table in tables) or "--train or --test"
        raise OptionError(
            f"--min-rating needs ratings, and there are none in {names}. "
            "Name their column with --column rating=NAME, or leave the option out."
        )


def held_out(pairs: Pairs, *earlier: Pairs) -> tuple[Pairs, list[str]]:
    """A ready split without the pairs that an earlier one has, and a note if it had any."""
    notes = []
    for other in earlier:
        if not len(pairs) or not (leaked := pairs.found_in(other)).any():
            continue
        if leaked.all():
            raise InputError(f"Every pair of {pairs.name} is in {other.name} too, so none is held out.")
        notes.append(f"Left out of {pairs.name}: {count(int(leaked.sum()), 'pair')} also in {other.name}.")
        pairs = pairs.take(~leaked)
    return pairs, notes


def _read(source: Source, options: TableOptions, min_rating: float | None, timed: bool) -> InteractionTable:
    table = one_row_per_item(read_table(source, options))
    columns, usual = Columns(table, "interactions", options), _usual_columns(table)
    user, item = columns.required("user", usual.get("user")), columns.required("item", usual.get("item"))
    rating = columns.optional("rating", usual.get("rating"))
    time = columns.optional("time", usual.get("time")) if timed else None
    time = time if time and table.cells[time].is_not_null().any() else None

    counted, summary = _counted_rows(columns, rating, min_rating)
    pairs = Pairs(table.name, _ids(table, user, "user"), _ids(table, item, "item"))
    times = read_times(table, time, options).to_numpy() if time else None
    rows = _earliest_rows(pair_keys(pairs.own_numbers()), np.flatnonzero(counted), times)
    if repeats := int(counted.sum()) - len(rows):
        summary.append(f"Merged {count(repeats, 'repeat')} of a user and an item.")
    return InteractionTable(
        pairs.take(rows), None if times is None else times[rows], bool(rating), columns.reading(*summary)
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


def _ids(table: Table, column: str, role: Role) -> Ids:
    texts = table.texts(column)
    table.refuse(texts.is_null(), column, f"Every row needs its {role}: fill it in, or remove the row.")
    return Ids.of(texts)


def _counted_rows(columns: Columns, rating: str | None, min_rating: float | None) -> tuple[Bools, list[str]]:
    table, summary = columns.table, []
    counted = np.ones(len(table), np.bool_)
    if rating:
        remedy = "Mend it, or give --column rating=none to count every row."
        ratings = read_numbers(table, rating, columns.options.decimal, remedy)
        table.refuse(~ratings.is_finite(), rating, f"That is not a rating. {remedy}")
        high = (
            (ratings > 0).fill_null(True) if min_rating is None else (ratings >= min_rating).fill_null(False)
        )
        rule = "above 0" if min_rating is None else f"of at least {min_rating:g}"
        if not high.any():
            raise InputError(
                f"No row of {table.name} has a rating {rule}: the highest is {ratings.max()!r}. "
                "Lower --min-rating, or give --column rating=none."
            )
        counted = high.to_numpy()
        if not high.all():
            summary.append(f"Left out {count(int((~high).sum()), 'row')} without a rating {rule}.")
    if marker := find_column(table, UPSAMPLED):
        added = read_numbers(table, columns.assign(marker, UPSAMPLED), None, "Write true or false.") > 0
        counted = counted & ~added.fill_null(False).to_numpy()
        summary.append(f"Left out {count(int(added.sum()), 'upsampled row')}.")
        if not counted.any():
            raise InputError(f"Every row of {table.name} is marked as upsampled.")
    return counted, summary


def _earliest_rows(keys: Ints, rows: Ints, times: Ints | Floats | None) -> Ints:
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
