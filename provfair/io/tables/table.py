"""A table as it was read, which can point at a cell of its file, and the evidence that its chunks give."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

import polars as pl

from provfair.core.errors import InputError
from provfair.core.text import quoted
from provfair.data.arrays import Bools

Question = tuple[str, str]
"""A column, and whether it is read as numbers or as times."""

RECIPES = "The manual's page docs/reshaping.md has recipes that reshape a table and pipe it in."
UNSAVED_FORMULA = "#FORMULA WITHOUT A VALUE"
"""The text of a workbook's cell whose value is unknown."""

_UUID_BYTES = 16
_ROWS_PENDING = 10_000


class NoRowsError(InputError):
    """A file has no rows. This is allowed for one part of a folder."""


@dataclass(frozen=True)
class Parts:
    """The files that make one table. `starts` has the row offset of each file, and then the total."""

    names: tuple[str, ...]
    starts: tuple[int, ...]

    def locate(self, row: int) -> tuple[str, int]:
        """The file of a row, and its number there. Rows count from 1."""
        part = bisect_left(self.starts, row) - 1
        return self.names[part], row - self.starts[part]


@dataclass(frozen=True, eq=False)
class Table:
    """Text is trimmed, and an empty cell is null. Parquet, JSON and frames keep their types.

    Attributes:
        lines: each row's line in a text file, or else its row number, from 1.
        form: how the file was read, in words.
        headed: without a header, the columns are named 1, 2, 3 and so on.
        separator: None unless the file is delimited text.
        parts: the files that `lines` run through.
        readings: how to read those columns of numbers or times that the whole table has decided.
        conditions: the `--where` conditions that these rows have passed, each with its columns.
        left_out: how many rows did not pass them.
        skipped_files: how many files of the table's folder are not parts of it.
    """

    name: str
    cells: pl.DataFrame
    lines: pl.Series
    form: str
    headed: bool = True
    separator: str | None = None
    parts: Parts | None = None
    readings: Mapping[Question, str] = field(default_factory=dict)
    conditions: Mapping[str, frozenset[str]] = field(default_factory=dict)
    left_out: int = 0
    skipped_files: int = 0

    def __post_init__(self) -> None:
        # Polars reads these names as patterns for other columns.
        patterns = [name for name in self.columns if name == "*" or (name[:1], name[-1:]) == ("^", "$")]
        if patterns:
            object.__setattr__(self, "cells", self.cells.rename({name: f"{name} " for name in patterns}))

    def __len__(self) -> int:
        return self.cells.height

    @property
    def columns(self) -> list[str]:
        return self.cells.columns

    @property
    def numbered(self) -> list[str]:
        """The columns that have only a number. A folder of partitions adds named ones to them."""
        return [] if self.headed else [name for name in self.columns if name.isdigit()]

    @property
    def tested(self) -> frozenset[str]:
        """The columns that a `--where` names."""
        return frozenset().union(*self.conditions.values())

    @property
    def unit(self) -> str:
        return "line" if self.separator else "row"

    @property
    def file(self) -> str:
        """The name of the table or, if it is a folder, of the first part that is here."""
        return self.parts.names[0] if self.parts else self.name

    @property
    def is_adjacency(self) -> bool:
        """Whether these are lines of text of different lengths, each a user and a list of items."""
        return bool(self.separator) and pl.List in self.cells.dtypes

    def head(self, n_rows: int) -> "Table":
        return self.slice(0, n_rows)

    def slice(self, start: int, n_rows: int) -> "Table":
        return replace(self, cells=self.cells.slice(start, n_rows), lines=self.lines.slice(start, n_rows))

    def filter(self, wanted: pl.Series | Bools) -> "Table":
        return replace(self, cells=self.cells.filter(wanted), lines=self.lines.filter(wanted))

    def as_adjacency(self) -> "Table":
        """A table without a header as its first column, and a list of the other cells in column 2."""
        items, named = pl.concat_list(self.numbered[1:]).alias("2"), pl.exclude(self.numbered)
        return replace(self, cells=self.cells.select("1", items, named))

    def locate(self, line: int) -> tuple[str, int]:
        """The file that one of the `lines` is in, and its number there."""
        return self.parts.locate(line) if self.parts else (self.name, line)

    def place(self, *rows: int) -> str:
        return described_places([self.locate(self.lines[row]) for row in rows], self.unit)

    def called(self, column: str) -> str:
        return f"column {column}" if column in self.numbered else quoted(column)

    def refuse(self, wrong: pl.Series | Bools, column: str, problem: str) -> None:
        """Stop at the first wrong cell of a column, if there is one."""
        if wrong.any():
            raise InputError(f"{self.first_cell(wrong, column)}. {problem}")

    def refuse_unknown(self, *columns: str) -> None:
        """Stop if one of these columns, which are to be used, has a cell whose value is unknown."""
        for column in columns if self.form.startswith("sheet") else ():
            problem = (
                "The workbook has no saved value for that formula. Open it in a spreadsheet, and save it."
            )
            self.refuse(self.texts(column) == UNSAVED_FORMULA, column, problem)

    def first_cell(self, among: pl.Series | Bools, column: str) -> str:
        """Describe the first flagged cell of a column: its location and its value."""
        row = pl.Series(among).arg_true()[0]
        value = self.cells[column].slice(row, 1).to_list()[0]
        return f"{self.place(row)}: {self.called(column)} is {'empty' if value is None else quoted(value)}"

    def texts(self, column: str, list_separator: str = "|") -> pl.Series:
        """A column as text, with the members of a list joined."""
        cells = self.cells[column]
        if self.separator and cells.dtype == pl.String:
            return cells
        with suppress(pl.exceptions.PolarsError):
            return as_text(cells, list_separator)
        # Any column may be looked at, so even one of records or durations has some text.
        return pl.Series(column, [None if cell is None else str(cell) for cell in cells.to_list()], pl.String)


def described_places(places: Iterable[tuple[str, int]], unit: str) -> str:
    """Where some rows stand.

    >>> described_places([("a.csv", 7), ("a.csv", 2)], "line")
    'a.csv, lines 2 and 7'
    """
    numbers: dict[str, list[str]] = {}
    for name, number in sorted(set(places)):
        numbers.setdefault(name, []).append(str(number))
    return " and ".join(
        f"{name}, {unit}{'s' if len(rows) > 1 else ''} {' and '.join(rows)}" for name, rows in numbers.items()
    )


def as_text(cells: pl.Series, list_separator: str = "|") -> pl.Series:
    """Cells of any type as the ids that a text file would have."""
    if isinstance(cells.dtype, pl.BaseExtension):
        cells = cells.ext.storage()
    if cells.dtype == pl.List:
        cells = cells.cast(pl.List(pl.String)).list.eval(pl.element().fill_null("")).list.join(list_separator)
    elif cells.dtype.is_float():
        # pandas turns a column of whole numbers into floats as soon as one is missing.
        cells, whole = cells.fill_nan(None), cells.cast(pl.Int64, strict=False)
        is_whole = whole.eq_missing(cells)
        cells = whole if is_whole.all() else whole.cast(pl.String).zip_with(is_whole, cells.cast(pl.String))
    elif cells.dtype.is_decimal():
        cells = cells.cast(pl.String).str.replace(r"\.0*$|(\.\d*?)0+$", "${1}")
    elif cells.dtype == pl.Binary and (cells.bin.size() == _UUID_BYTES).all():
        digits = cells.bin.encode("hex")
        if not digits.str.contains("^([2-7].)*$").all():  # sixteen printable bytes are text
            cells = digits.str.replace("(.{8})(.{4})(.{4})(.{4})", "${1}-${2}-${3}-${4}-")
    if cells.dtype.is_integer():
        return cells.cast(pl.String)
    texts = cells.cast(pl.String).str.strip_chars()
    return texts.set(is_empty, None) if (is_empty := texts == "").any() else texts


@dataclass
class Evidence:
    """Adding the evidence of chunks in order gives the same, wherever the chunks end.

    Attributes:
        sums: counts by name, such as that of the `rows`.
        firsts: for each thing that was observed, a sentence about the first cell that showed it.
        form: how the last chunk was read, in words. It has seen the whole file.
        late_columns: the columns that the first chunk lacks.
        readings: for each question, the names of the ways to read its column, with the likeliest first.
    """

    sums: Counter[Hashable] = field(default_factory=Counter)
    firsts: dict[Hashable, str] = field(default_factory=dict)
    form: str = ""
    late_columns: dict[str, None] = field(default_factory=dict)
    readings: dict[Question, tuple[str, ...]] = field(default_factory=dict)
    _kept: dict[Hashable, list[pl.DataFrame]] = field(default_factory=dict)

    def add(self, later: "Evidence") -> None:
        self.sums.update(later.sums)
        self.firsts = later.firsts | self.firsts
        self.form = later.form or self.form
        self.late_columns |= later.late_columns
        self.readings |= later.readings
        for key, frames in later._kept.items():
            (kept := self._kept.setdefault(key, [])).extend(frames)
            if sum(map(len, kept)) > 2 * len(kept[0]) + _ROWS_PENDING:  # Memory follows the distinct rows.
                kept[:] = [self.rows(key)]

    def keep(self, key: Hashable, rows: pl.DataFrame) -> None:
        self._kept.setdefault(key, []).append(rows)

    def rows(self, key: Hashable) -> pl.DataFrame:
        """The distinct rows that were kept under this key, in order."""
        return pl.concat(self._kept.get(key, [pl.DataFrame()])).unique(maintain_order=True)

    def witness(self, key: Hashable, table: Table, cells: pl.Series | Bools, column: str, text: str) -> None:
        """Remember the first of these cells, if there is any, with a `text` about it."""
        if key not in self.firsts and cells.any():
            self.firsts[key] = f"{table.first_cell(cells, column)}. {text}"

    def refuse(self, key: Hashable) -> None:
        if key in self.firsts:
            raise InputError(self.firsts[key])

    def choose(
        self,
        table: Table,
        question: Question,
        attempts: Mapping[str, pl.Series | None],
        problem: str,
        doubts: Mapping[tuple[str, str], str],
    ) -> str:
        """The reading to take for this chunk, until `settled` has seen them all.

        Args:
            attempts: the column under each reading. It is null where a cell does not fit, or None if none do.
            problem: what to say of a cell that does not fit.
            doubts: what to say if both readings of a pair fit the whole table, and give different values.
        """
        column = question[0]
        is_filled, misfits = table.cells[column].is_not_null(), {}
        for name, values in attempts.items():
            misfits[name] = is_filled if values is None else is_filled & values.is_null()
            self.witness(("misfit", question, name), table, misfits[name], column, problem)
        best = min(misfits, key=lambda name: (misfits[name].sum(), name != table.readings.get(question)))
        table.refuse(misfits[best], column, problem)
        for (one, other), doubt in doubts.items():
            if (values := attempts[one]) is not None and (others := attempts[other]) is not None:
                self.witness(("doubt", question, one, other), table, values != others, column, doubt)
        self.readings[question] = tuple(attempts)
        self.sums["read as", question, best] += 1
        return best

    def settled(self) -> dict[Question, str]:
        """The columns that must be read again, each with the reading that fits all of its cells.

        If there are none, the table was read correctly. A column that two readings fit is then an error.
        """
        changed, doubts = {}, []
        for question, names in self.readings.items():
            used = [name for name in names if self.sums["read as", question, name]]
            fitting = [name for name in names if ("misfit", question, name) not in self.firsts]
            if not fitting:
                self.refuse(("misfit", question, used[0]))
            if used != fitting[:1]:
                changed[question] = fitting[0]
            doubts += [("doubt", question, fitting[0], other) for other in fitting[1:]]
        for doubt in () if changed else doubts:
            self.refuse(doubt)
        return changed
