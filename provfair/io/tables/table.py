"""A table as it was read, with what it takes to point at a cell of its file."""

from bisect import bisect_left
from dataclasses import dataclass, replace

import polars as pl

from provfair.core.errors import InputError
from provfair.core.text import quoted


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

    def __len__(self) -> int:
        return self.cells.height

    @property
    def columns(self) -> list[str]:
        return self.cells.columns

    @property
    def unit(self) -> str:
        return "line" if self.separator else "row"

    def head(self, n_rows: int) -> "Table":
        return replace(self, cells=self.cells.head(n_rows), lines=self.lines.head(n_rows))

    def place(self, *rows: int) -> str:
        """Where these rows stand, as in `a.csv, lines 2 and 7`."""
        numbers: dict[str, list[str]] = {}
        for line in sorted({self.lines[row] for row in rows}):
            name, number = self.parts.locate(line) if self.parts else (self.name, line)
            numbers.setdefault(name, []).append(str(number))
        return " and ".join(
            f"{name}, {self.unit}{'s' if len(own) > 1 else ''} {' and '.join(own)}"
            for name, own in numbers.items()
        )

    def called(self, column: str) -> str:
        return quoted(column) if self.headed else f"column {column}"

    def refuse(self, wrong: pl.Series, column: str, problem: str) -> None:
        """Stop at the first wrong cell of a column, if there is one."""
        if wrong.any():
            row = wrong.arg_true()[0]
            value = self.cells[column][row]
            found = "is empty" if value is None else f"is {quoted(value)}"
            raise InputError(f"{self.place(row)}: {self.called(column)} {found}. {problem}")

    def texts(self, column: str, list_separator: str = "|") -> pl.Series:
        """A column as text, with the members of a list joined."""
        cells = self.cells[column]
        if self.separator:
            return cells
        try:
            if cells.dtype == pl.List:
                cells = cells.cast(pl.List(pl.String)).list.eval(pl.element().fill_null(""))
                cells = cells.list.join(list_separator)
            elif cells.dtype.is_float():
                cells = _whole_if_all_are(cells.fill_nan(None))
            if cells.dtype.is_integer():
                return cells.cast(pl.String)
            return cells.cast(pl.String).str.strip_chars().replace("", None)
        except pl.exceptions.PolarsError:
            raise InputError(f"{self.name}: {self.called(column)} holds {cells.dtype}, not text.") from None


def _whole_if_all_are(numbers: pl.Series) -> pl.Series:
    # pandas turns a column of whole numbers into floats as soon as one is missing.
    whole = numbers.cast(pl.Int64, strict=False)
    return whole if whole.eq_missing(numbers).all() else numbers
