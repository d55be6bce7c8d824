"""A table of interactions to its distinct pairs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from provfair.core.errors import InputError, OptionError
from provfair.core.spelling import option
from provfair.core.text import count
from provfair.data.arrays import Floats, Ints
from provfair.data.interactions import Interactions, pair_keys
from provfair.data.run import Run
from provfair.files.source import Source, as_input
from provfair.io.blocks.table import Block, EncodedRows, StoredTable
from provfair.io.ids.codes import Ids, Pairs, are_among, id_series, positions
from provfair.io.interactions.schema import InteractionSchema
from provfair.io.tables.columns import TableReport
from provfair.io.tables.options import TableOptions
from provfair.io.tables.read import read_in_chunks
from provfair.runtime.storage import ArrayBuilder, Storage, release


@dataclass(frozen=True, eq=False)
class InteractionTable:
    """Distinct pairs in file order. A repeated pair stands where its earliest row does."""

    pairs: Pairs
    times: Ints | Floats | None
    report: TableReport


def read_interactions(
    source: Source, options: TableOptions, min_rating: float | None, *, timed: bool = False
) -> InteractionTable:
    """The whole table, in memory. Times are read only if `timed`."""
    detect = partial(InteractionSchema.detect, min_rating=min_rating, timed=timed)
    table = read_in_chunks(as_input(source), options, "interactions", detect, list[EncodedRows])
    users, items = (
        Ids.joined([c.users for c in table.stored]),
        Ids.joined([c.labels["item"] for c in table.stored]),
    )
    times = np.concatenate([chunk.values["time"] for chunk in table.stored]) if table.schema.time else None
    pairs = Pairs(table.name, users, items, users.distinct if table.schema.are_qrels else id_series())
    rows = earliest_rows(pair_keys(pairs.own_numbers()), np.flatnonzero(items.codes >= 0), times)
    return InteractionTable(
        pairs if len(rows) == len(pairs) else pairs.take(rows),
        None if times is None else times[rows],
        table.schema.report(table.total, table.form, len(rows)),
    )


def refuse_idle_min_rating(min_rating: float | None, tables: Sequence[TableReport]) -> None:
    if min_rating is not None and not any("rating" in table.roles.values() for table in tables):
        names = " or ".join(table.name for table in tables) or f"{option('train')} or {option('test')}"
        raise OptionError(
            f"{option('min_rating')} needs ratings, and there are none in {names}. Name their column with "
            f"{option('column', 'rating=NAME')}, or leave the option out."
        )


def leak_notes(leaked: int, n_pairs: int, name: str, earlier: str) -> list[str]:
    """A note on the pairs of a held-out table that an earlier one has too."""
    if leaked == n_pairs:
        raise InputError(f"Every pair of {name} is in {earlier} too, so none is held out.")
    return [f"Left out of {name}: {count(leaked, 'pair')} also in {earlier}."] if leaked else []


def earliest_rows(keys: Ints, rows: Ints, times: Ints | Floats | None = None) -> Ints:
    """Of these rows, the earliest of each pair, in file order."""
    keys = keys[rows]
    ordered = np.sort(keys)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(repeated):
        return rows
    copies = np.flatnonzero(pl.Series(keys).is_in(pl.Series(repeated).implode()).to_numpy())
    if times is not None:
        copies = copies[np.argsort(times[rows[copies]], kind="stable")]
    return np.delete(rows, copies[~pl.Series(keys[copies]).is_first_distinct().to_numpy()])


def distinct_pairs(table: StoredTable, run: Run, storage: Storage) -> tuple[Interactions, int]:
    """A stored table's pairs that the run does not train on, by user, and how many distinct pairs it has."""
    numbers, train = positions(table.ids("item").distinct, id_series(run.catalog.items)), run.train

    def of_block(block: Block) -> tuple[Interactions, int]:
        users, items = block.users + np.int32(block.first_user), block["item"]
        rows = earliest_rows(pair_keys(Interactions(users, items)), np.flatnonzero(items >= 0))
        pairs = Interactions(users[rows], numbers[items[rows]])
        bounds = np.array([block.first_user, block.first_user + block.n_users], np.int32)
        own = slice(*np.searchsorted(train.users, bounds))
        is_new = (
            ~are_among(pairs, Interactions(train.users[own], train.items[own])) if len(train) else slice(None)
        )
        release(train.users, train.items)
        return Interactions(pairs.users[is_new], pairs.items[is_new], np.unique(users[items < 0])), len(pairs)

    builders, n_distinct = [ArrayBuilder(np.int32, storage) for _ in range(3)], 0
    for pairs, n_pairs in table.map_blocks(of_block):
        for builder, values in zip(builders, (pairs.users, pairs.items, pairs.judged), strict=True):
            builder.append(values)
        n_distinct += n_pairs
    return Interactions(*(builder.array() for builder in builders)), n_distinct
