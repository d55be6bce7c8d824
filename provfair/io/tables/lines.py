"""Splitting lines of delimited text into cells, and finding the line of a fault."""

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import polars as pl

from provfair.core.errors import InputError
from provfair.core.spelling import option
from provfair.core.text import count, quoted

LINE = "\0line"
"""The column of line numbers, under a name that no text file can have."""

_UNIT_SEPARATOR = "\x1f"


@dataclass(frozen=True)
class Lines:
    """Text whose cells are separated by one byte, as Polars needs. It starts on the line `first`."""

    name: str
    content: bytes
    separator: str
    quoted: bool
    first: int

    @classmethod
    def of(cls, name: str, content: bytes, separator: str, first: int) -> "Lines":
        has_quotes, mark = _is_quoted(content, separator), separator.encode()
        if separator == " " and (b"  " in content or b"\n " in content or content.startswith(b" ")):
            content = re.sub(rb"(?m)^ +|(?<= ) +", b"", content)
        pads = mark + b' "', b'" ' + mark, b'" \n'
        if len(mark) > 1:
            content, separator = content.replace(mark, _UNIT_SEPARATOR.encode()), _UNIT_SEPARATOR
        elif has_quotes and separator != " " and any(pad in content for pad in pads):
            padded = rb'(?m)(?:^|(?<=%b)) *("(?:[^"]|"")*+") *(?=%b|$)' % (re.escape(mark), re.escape(mark))
            content = re.sub(padded, rb"\1", content)
        return cls(name, content, separator, has_quotes, first)

    def starting_at(self, number: int) -> "Lines":
        if number <= self.first:
            return self
        skipped = sum(map(len, islice(io.BytesIO(self.content), number - self.first)))
        return replace(self, content=self.content[skipped:], first=number)

    def line(self, number: int) -> str:
        return next(islice(io.BytesIO(self.content), number - self.first, None)).decode()

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not blank, with its line. It is slow: for the first rows, and to find a fault."""
        # Not the csv module: its limit on a cell's size is a setting of the whole process.
        mark = re.escape(self.separator.encode())
        in_quotes = rb'"((?:[^"]++|"")*+)"|(?!")' if self.quoted else b"(?!)()|"
        cell = re.compile(rb"(?:%b([^%b\n]*+))(?:(%b)|\n|\Z)" % (in_quotes, mark, mark))
        line, end = self.first, 0
        while end < len(self.content):
            start, row, goes_on = end, [], True
            while goes_on:
                if not (found := cell.match(self.content, end)):
                    raise self._bad_quote(line)
                row.append((found[1].replace(b'""', b'"') if found[1] else found[2] or b"").decode().strip())
                end, goes_on = found.end(), bool(found[3])
            if any(row):
                yield line, row
            line += self.content.count(b"\n", start, end)

    def tidy_rows(self, schema: Mapping[str, type[pl.DataType]]) -> pl.DataFrame | None:
        """The rows, if Polars alone can tell that each is one line with every cell filled, as is usual."""
        if self.quoted or not self.content:
            return None
        with suppress(pl.exceptions.PolarsError):
            rows = pl.read_csv(
                self.content, has_header=False, separator=self.separator, quote_char=None, schema=schema
            )
            if self._may_need_trimming():
                rows = rows.with_columns(_trimmed(pl.col(pl.String)))
            if not any(column.has_nulls() for column in rows):
                return rows.hstack([pl.Series(LINE, np.arange(self.first, self.first + len(rows)))])
        return None

    def checked_rows(self, names: Sequence[str], room: int, most_cells: int) -> pl.DataFrame:
        """The rows that are not blank. Each has up to `most_cells`, and fills none past `room`."""
        rows, width = self._parse(most_cells + 1), len(names)
        self._refuse_swallowed_rows(rows, width)
        # Polars pads short rows and cuts long ones, so cells are counted apart.
        text = pl.col("text").str.replace_all('"[^"]*"', "_") if self.quoted else pl.col("text")
        text = text.str.strip_chars_end(" ") if self.separator == " " else text
        cells = pl.when(~(text.str.contains('"', literal=True) & self.quoted)).then(self._cells_in(text))
        lengths = self._scan().select(cells).collect().to_series().gather(rows[LINE] - self.first)
        wrong = (lengths < width) | (lengths > most_cells)
        for place in range(room, most_cells + 1):
            wrong |= rows.to_series(place).is_not_null()
        if wrong.any():
            row = wrong.arg_true()[0]
            number, too = rows[row, LINE], "few" if (lengths[row] or width) < width else "many"
            line = quoted(self.line(number).strip().replace(_UNIT_SEPARATOR, "::"))
            raise InputError(
                f"{self.name}, line {number}: {line} has too {too} cells for a table of "
                f"{count(width, 'column')}. Fix or remove the row; a cell that holds the separator needs "
                f"quotes. If the separator was misread, give {option('separator')}."
            )
        return rows.select(*(pl.nth(place).alias(name) for place, name in enumerate(names)), LINE)

    def adjacency(self) -> pl.DataFrame:
        """A user in column 1, and a list of their items in column 2."""
        cells = pl.col("text").str.split(self.separator).list.eval(_trimmed(pl.element()))
        rows = self._scan().with_columns(cells).filter(pl.col("text").list.drop_nulls().list.len() > 0)
        lists = pl.col("text").list
        return rows.select(lists.first().alias("1"), lists.slice(1).alias("2"), LINE).collect()

    def _scan(self) -> pl.LazyFrame:
        lines = pl.scan_lines(self.content or b"\n", name="text")
        return lines.with_columns((pl.int_range(pl.len()) + self.first).alias(LINE))

    def _cells_in(self, text: pl.Expr) -> pl.Expr:
        return text.str.count_matches(self.separator, literal=True) + 1

    def _may_need_trimming(self) -> bool:
        blanks = [blank.encode() for blank in " \t\v\f" if blank != self.separator]
        return self.quoted or not self.content.isascii() or any(blank in self.content for blank in blanks)

    def _parse(self, n_columns: int) -> pl.DataFrame:
        schema = {str(place): pl.String for place in range(n_columns)}
        cells, line = pl.col(pl.String), pl.int_range(pl.len()) + self.first
        if self.quoted:
            breaks = pl.sum_horizontal(cells.str.count_matches("\n", literal=True))
            line += breaks.cum_sum() - breaks
        rows = pl.scan_csv(
            self.content or b"\n",
            has_header=False,
            separator=self.separator,
            quote_char='"' if self.quoted else None,
            schema=schema,
            missing_columns="insert",
            extra_columns="ignore",
            truncate_ragged_lines=True,
        )
        try:
            rows = rows.select(_trimmed(cells), line.alias(LINE))
            return rows.filter(pl.any_horizontal(cells.is_not_null())).collect()
        except pl.exceptions.PolarsError:
            stray = (number for number, row in self.rows() if "".join(row).count('"') % 2)
            raise self._bad_quote(next(stray, self.first)) from None

    def _refuse_swallowed_rows(self, rows: pl.DataFrame, width: int) -> None:
        """Two stray quotes, as in `"Tin Hill` and `Remix 12"`, make one cell of all the rows between them."""
        if not self.quoted or len(rows) >= self.content.count(b"\n") + (self.content[-1:] != b"\n"):
            return
        line = pl.col("text")
        odd = line.str.count_matches('"', literal=True) % 2
        bare = line.str.replace_all('"[^"]*"', "_").str.strip_chars_end(self.separator)
        is_row = (self._cells_in(bare) <= width) & (width <= self._cells_in(line))
        spans = (
            self._scan()
            .with_columns(odd=odd, quotes=odd.cum_sum())
            .filter((pl.col("odd") + pl.col("quotes") % 2) > 0, line.str.strip_chars() != "")
            .group_by((pl.col("quotes") + 1) // 2, maintain_order=True)
            .agg(first=pl.first(LINE), last=pl.last(LINE), are_rows=is_row.all())
            .filter(pl.col("first") < pl.col("last"))
            .collect()
        )
        # Among many cells of free text, a few look like rows by chance.
        if 2 * spans["are_rows"].sum() > len(spans):
            _, first, last, _ = spans.filter("are_rows").row(0)
            raise InputError(
                f"{self.name}, lines {first} to {last}: a quote opens on the first and closes on the last, "
                "which would make one cell of what look like separate rows. Put each cell that has a quote "
                'in quotes, and write that quote as "". If it is one cell, remove its line breaks.'
            )

    def _bad_quote(self, line: int) -> InputError:
        return InputError(
            f"{self.name}, line {line}: a quote is not closed, or stands inside a cell. "
            'Put the whole cell in quotes, and write each quote in it as "".'
        )


def _trimmed(cells: pl.Expr) -> pl.Expr:
    return cells.str.strip_chars().replace("", None)


def _is_quoted(text: bytes, separator: str) -> bool:
    """Whether any cell stands in quotes. If none does, a quote is a character like any other, as in 12"."""
    edge = re.escape(separator.encode())
    cell = rb'(?:^|%b) *"(?:[^"]|"")*+" *(?:%b|$)' % (edge, edge)
    return separator != "::" and b'"' in text and bool(re.search(cell, text, re.MULTILINE))
