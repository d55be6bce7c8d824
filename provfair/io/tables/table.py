"""A table as it was read, with what it takes to point at a cell of its file."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass, replace

import polars as pl

from provfair.core.errors import InputError
from provfair.core.text import quoted
from provfair.data.arrays import Bools

_UUID_BYTES = 16


class NoRowsError(InputError):
    """A file has no rows, which is no fault in one part of a folder."""


@dataclass(frozen=True)
class Parts:
    """The files that make one table, and how many rows stand before each, and in all."""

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
    """

    name: str
    cells: pl.DataFrame
    lines: pl.Series
    form: str
    headed: bool = True
    separator: str | None = None
    parts: Parts | None = None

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

    def as_adjacency(self) -> "Table":
        """A table without a header as its first column, and a list of the other cells in column 2."""
        return replace(self, cells=self.cells.select("1", pl.concat_list(self.columns[1:]).alias("2")))

    def locate(self, line: int) -> tuple[str, int]:
        """The file that one of the `lines` is in, and its number there."""
        return self.parts.locate(line) if self.parts else (self.name, line)

    def place(self, *rows: int) -> str:
        return described_places([self.locate(self.lines[row]) for row in rows], self.unit)

    def called(self, column: str) -> str:
        return quoted(column) if self.headed else f"column {column}"

    def refuse(self, wrong: pl.Series | Bools, column: str, problem: str) -> None:
        """Stop at the first wrong cell of a column, if there is one."""
        if wrong.any():
            raise InputError(f"{self.first_cell(wrong, column)}. {problem}")

    def first_cell(self, among: pl.Series | Bools, column: str) -> str:
        """Where it stands and what it holds, in words."""
        value = self.cells[column][row := pl.Series(among).arg_true()[0]]
        return f"{self.place(row)}: {self.called(column)} is {'empty' if value is None else quoted(value)}"

    def texts(self, column: str, list_separator: str = "|") -> pl.Series:
        """A column as text, with the members of a list joined."""
        cells = self.cells[column]
        if self.separator and cells.dtype == pl.String:
            return cells
        try:
            return as_text(cells, list_separator)
        except pl.exceptions.PolarsError:
            raise InputError(f"{self.name}: {self.called(column)} holds {cells.dtype}, not text.") from None


def described_places(places: Iterable[tuple[str, int]], unit: str) -> str:
    """Where some rows stand.

    >>> described_places([("a.csv", 7), ("a.csv", 2)], "line")
    'a.csv, lines 2 and 7'
    """
    numbers: dict[str, list[str]] = {}
    for name, number in sorted(set(places)):
        numbers.setdefault(name, []).append(str(number))
    return " and ".join(
        f"{name}, {unit}{'s' * (len(own) > 1)} {' and '.join(own)}" for name, own in numbers.items()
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
        cells = whole if whole.eq_missing(cells).all() else cells
    elif cells.dtype.is_decimal():
        cells = cells.cast(pl.String).str.replace(r"\.0*$|(\.\d*?)0+$", "${1}")
    elif cells.dtype == pl.Binary and (cells.bin.size() == _UUID_BYTES).all():
        digits = cells.bin.encode("hex")
        if not digits.str.contains("^([2-7].)*$").all():  # sixteen printable bytes are text
            cells = digits.str.replace("(.{8})(.{4})(.{4})(.{4})", "${1}-${2}-${3}-${4}-")
    if cells.dtype.is_integer():
        return cells.cast(pl.String)
    return cells.cast(pl.String).str.strip_chars().replace("", None)
