"""Another model's user and item vectors, from a table in the layout of `export --table factors`."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from provfair.core.errors import InputError
from provfair.core.limits import MAX_FACTORS
from provfair.core.text import count, quoted, sample
from provfair.data.arrays import Bools, Floats, Ints
from provfair.data.run import Factors, Run
from provfair.files.source import Input, Source, as_input
from provfair.io.ids import IdCounts, IdMatch, ReadReport, first_rows, id_series, positions
from provfair.io.tables.cells import are_numbers, read_numbers
from provfair.io.tables.columns import Columns
from provfair.io.tables.names import find_column, is_row_numbers
from provfair.io.tables.options import TableOptions
from provfair.io.tables.read import Schema, joined, read_in_chunks
from provfair.io.tables.table import Evidence, Table

_LAYOUT = "Write a row for each user and item, with the columns kind, id, factor_1, factor_2 and so on."
_NUMBERED = re.compile(r"(.*?)\d+")
# The product of two such numbers, summed over the widest vector, still fits a float32.
_LARGEST = 1e17


@dataclass(frozen=True, eq=False)
class _Rows:
    """`keys` has the columns `kind` and `id`, and knows each row's line. `vectors` has a row for each."""

    keys: Table
    vectors: Floats


class _IdMatch(IdMatch):
    def _remedy(self) -> str:
        return "Fit the model to `provfair export --table train`, and write each vector with its id there."


def read_embeddings(source: Source, run: Run, shape: tuple[int, int], report: ReadReport) -> Factors:
    """The vectors of the run's first `shape` users and items. Those without one are marked as missing."""
    given = as_input(source)
    sides: dict[str | None, Input] = {None: given}
    if (
        isinstance(folder := given.content, Path) and (folder / "userFactors").is_dir()
    ):  # a model of Spark's ALS
        sides = {kind: as_input(Path(given.name, f"{kind}Factors")) for kind in ("user", "item")}
    parts = []
    for kind, side in sides.items():
        table = read_in_chunks(
            side, TableOptions(), "providers", partial(_VectorSchema.detect, kind=kind), list[_Rows]
        )
        parts += [rows for rows in table.stored if len(rows.keys)]
    if not parts:
        raise InputError(f"{given.name} has no vectors. {_LAYOUT}")
    for rows in (rows for rows in parts if rows.vectors.shape[1] != parts[0].vectors.shape[1]):
        raise InputError(f"{rows.keys.place(0)}: the vector is not laid out as those before it are.")
    rows = _Rows(
        joined(given.name, [part.keys for part in parts]), np.concatenate([part.vectors for part in parts])
    )
    del parts, table
    report.say(
        f"{given.name}: {count(len(rows.keys), 'vector')} of {count(rows.vectors.shape[1], 'factor')}."
    )
    users, no_user = _side(rows, "user", run.users, np.bincount(run.train.users, minlength=shape[0]), report)
    items, no_item = _side(rows, "item", run.catalog.items, run.training_counts()[: shape[1]], report)
    return Factors(users, items, missing_users=no_user, missing_items=no_item)


@dataclass(frozen=True, eq=False)
class _VectorSchema(Schema):
    """A table of vectors. `kind` is `user` or `item` if all are of one kind, and else a column says which."""

    kind: str | None
    names: tuple[str, str, list[str]]

    @classmethod
    def detect(cls, head: Table, options: TableOptions, kind: str | None) -> Self:
        return cls(Columns(head.head(1), "providers", options), kind, _columns(head, kind))

    def parse(self, table: Table, evidence: Evidence) -> _Rows:
        """A row with no number at all has no vector."""
        kind, id_column, factors = self.names
        kinds = pl.repeat(self.kind, len(table), eager=True) if self.kind else table.texts(kind)
        kinds = kinds.str.to_lowercase().str.strip_suffix("s")
        table.refuse(
            ~kinds.is_in(["user", "item"]).fill_null(False), kind, f"It must be user or item. {_LAYOUT}"
        )
        ids = table.texts(id_column)
        table.refuse(ids.is_null(), id_column, "Every vector needs its id.")

        vectors = _vectors(table, factors, evidence)
        usable = np.abs(vectors) <= _LARGEST
        has_vector = np.asarray(~np.isnan(vectors).all(axis=1))
        if len(wrong := np.flatnonzero(has_vector & ~usable.all(axis=1))):
            row, place = int(wrong[0]), int(np.argmin(usable[wrong[0]]))
            is_gap = np.isnan(vectors[row, place])
            raise InputError(
                f"{table.place(row)}: number {place + 1} of the {vectors.shape[1]} in the vector of "
                f"{kinds[row]} {quoted(ids[row])} is "
                f"{'empty or nan' if is_gap else 'too large to score with'}. Every vector needs the same "
                f"number of finite values. Remove the row to leave that {kinds[row]} without one."
            )
        keys = replace(table, cells=pl.DataFrame({"kind": kinds, "id": ids})).filter(has_vector)
        return _Rows(keys, vectors[has_vector])


def _columns(table: Table, only_kind: str | None) -> tuple[str, str, list[str]]:
    """The columns of the kind, of the id and of the factors: numbered ones, or one that holds lists."""
    if not table.headed and len(table.columns) > 2:
        return table.columns[0], table.columns[1], table.columns[2:]
    kind, id_column = only_kind or find_column(table.columns, "kind"), find_column(table.columns, "id")
    rest = [name for name in table.columns if name not in (kind, id_column) and not is_row_numbers(name)]
    stems = {name: found[1] for name in rest if (found := _NUMBERED.fullmatch(name))}
    usual = [stem for stem, _ in Counter(stems.values()).most_common(1)]
    lists = [name for name in rest if table.cells[name].dtype == pl.List]
    numbered = sorted((name for name in stems if stems[name] in usual), key=lambda name: (len(name), name))
    factors = numbered or lists[:1]
    if kind is None or id_column is None or not factors:
        raise InputError(f"{table.name} has the columns {sample(table.columns, 8)}. {_LAYOUT}")
    # A bias that was left out would change the lists as much as a year that was multiplied in.
    for name in rest:
        if name not in factors and (name in lists or are_numbers(table, name)):
            raise InputError(
                f"{table.name}: {quoted(name)} holds numbers, and is not named like {quoted(factors[0])}. "
                "Remove it, or name it like the others if it is a factor. An item's bias is one more factor, "
                "which is 1 for every user."
            )
    return kind, id_column, factors


def _vectors(table: Table, columns: Sequence[str], evidence: Evidence) -> Floats:
    """Rows × factors in float32, with NaN where a cell is empty or a list ends early."""
    cells = table.cells[columns[0]]
    width = int(cells.list.len().to_frame().max().item() or 1) if cells.dtype == pl.List else len(columns)
    if width > MAX_FACTORS:
        raise InputError(f"{table.name} has vectors of {width:,} factors, past the limit of {MAX_FACTORS:,}.")
    if cells.dtype == pl.List:
        columns = [f"factor_{place + 1}" for place in range(width)]
        spread = {name: cells.list.get(place, null_on_oob=True) for place, name in enumerate(columns)}
        table = replace(table, cells=pl.DataFrame(spread))
    numbers = pl.DataFrame(
        [read_numbers(table, name, None, _LAYOUT, evidence).alias(name) for name in columns]
    )
    return numbers.cast(pl.Float32).to_numpy(order="c")


def _side(
    rows: _Rows, kind: str, ids: Sequence[str], counts: Ints, report: ReadReport
) -> tuple[Floats, Ints]:
    """The user or item vectors for the ids that have training `counts`, and the indices that lack one."""
    name = rows.keys.name
    side_rows = _distinct_rows(rows, kind)
    theirs, every = rows.keys.cells["id"].gather(side_rows), id_series(ids[:])
    ours = every.head(len(counts))
    places = positions(ours, theirs)
    unknown = theirs.filter(positions(theirs, every) < 0)
    if len(unknown) and counts[places < 0].any() and _are_row_numbers(theirs):
        raise InputError(
            f"The {kind} ids of {name} are 0 to {len(theirs) - 1:,}, and the run's are not, so they look "
            f"like row numbers. Write each vector with its {kind}'s own id."
        )
    match = _IdMatch(kind, "the run", IdCounts(ours, counts), name, theirs)
    report.check(match, match.misses_most_of_both or (kind == "item" and match.misses_most_rows))

    vectors = rows.vectors[side_rows[places]]
    # Libraries give zeros to ids that they never trained on. Such a user's list would be arbitrary.
    is_zero = ~vectors.any(axis=1) & (places >= 0) & (kind == "user")
    missing = np.flatnonzero((places < 0) | is_zero).astype(np.int32)
    if len(missing):
        outcome = "They get no list." if kind == "user" else "They are never listed, and still set targets."
        examples = sample(ours.gather(missing[:3]), 2)
        lack = "No vector, or only zeros," if is_zero.any() else "No vector"
        report.notes.append(f"{lack} for {count(len(missing), kind)}: {examples}. {outcome}")
    if len(unknown):
        report.notes.append(f"Left out {count(len(unknown), kind)} that the run lacks: {sample(unknown, 2)}.")
    vectors[missing] = 0
    return vectors, missing


def _distinct_rows(rows: _Rows, kind: str) -> Ints:
    """The first row of each id of this kind. An id may stand again only with the same vector."""
    of_kind = np.flatnonzero((rows.keys.cells["kind"] == kind).to_numpy())
    if not len(of_kind):
        raise InputError(f"{rows.keys.name} has no vector for any {kind}. {_LAYOUT}")
    first = of_kind[first_rows(rows.keys.cells["id"].gather(of_kind))]
    again: Bools = first != of_kind
    differing = (rows.vectors[of_kind[again]] != rows.vectors[first[again]]).any(axis=1)
    for row, earlier in zip(
        of_kind[again][differing].tolist(), first[again][differing].tolist(), strict=True
    ):
        raise InputError(
            f"{rows.keys.place(earlier, row)}: {kind} {quoted(rows.keys.cells['id'][row])} has two different "
            "vectors. Keep one."
        )
    return of_kind[~again]


def _are_row_numbers(distinct: pl.Series) -> bool:
    numbers = distinct.cast(pl.Int64, strict=False)
    return not numbers.has_nulls() and (numbers.min(), numbers.max()) == (0, len(numbers) - 1)
