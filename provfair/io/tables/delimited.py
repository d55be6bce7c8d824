"""Delimited text to a table whose rows know their lines."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import polars as pl

from provfair.errors import InputError
from provfair.io.table_options import TableOptions
from provfair.io.tables.columns import names_asked_for
from provfair.io.tables.dialect import SEPARATOR_NAMES, find_separator, is_quoted
from provfair.io.tables.header import find_start, is_total, used_width
from provfair.io.tables.table import Table
from provfair.limits import MAX_COLUMNS, MAX_LINE_BYTES
from provfair.text import count, quoted

_HEAD_ROWS = 100
_SPARE_COLUMNS = 2
_LINE = "line"
_UNIT_SEPARATOR = "\x1f"


@dataclass(frozen=True)
class _Text:
    """Text whose cells are separated by one byte, as Polars needs."""

    name: str
    content: bytes
    separator: str
    quoted: bool

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not blank, with its line. Slow: for the first rows, and to find a fault."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
        reader = csv.reader(
            map(bytes.decode, io.BytesIO(self.content)),
            delimiter=self.separator,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            strict=True,
        )
        line = 1
        try:
            for row in reader:
                if any(cells := [cell.strip() for cell in row]):
                    yield line, cells
                line = reader.line_num + 1
        except csv.Error:
            raise self.bad_quote(line) from None

    def bad_quote(self, line: int) -> InputError:
        return InputError(
            f"{self.name}, line {line}: a quote is not closed, or stands inside a cell. "
            'Put the whole cell in quotes, and write each quote in it as "".'
        )


def read_delimited(name: str, content: bytes, encoding: str, options: TableOptions) -> Table:
    separator = find_separator(content, options.separator)
    text = _tidied(name, content, separator)
    head = list(islice(text.rows(), _HEAD_ROWS))
    if not head:
        raise InputError(f"{name} is empty.")
    start, headed = find_start([row for _, row in head], names_asked_for(options))
    headed = {"auto": headed, "yes": True, "no": False}[options.header]
    first_row, body = head[start][1], head[start + headed :]
    if not body:
        raise InputError(f"{name} has a header but no rows. If its one row is data, give --header no.")

    width = used_width(first_row) if headed else _usual_width([row for _, row in body])
    if width > MAX_COLUMNS:
        raise InputError(f"{name} has {width:,} columns, past the limit of {MAX_COLUMNS:,}.")
    names = _distinct(first_row[:width]) if headed else [str(place + 1) for place in range(width)]
    rows = _parse(text, body[0][0], width + _SPARE_COLUMNS)
    _refuse_ragged(text, rows, width)
    if headed:
        # Files joined end to end repeat their header.
        repeats = [pl.nth(place).eq_missing(cell) for place, cell in enumerate(first_row[:width]) if cell]
        rows = rows.filter(~pl.all_horizontal(repeats))

    form = [SEPARATOR_NAMES.get(separator, f"separated by {quoted(separator)}")]
    form += [encoding] * (encoding not in ("utf-8", "ascii")) + ["no header"] * (not headed)
    form += [f"from line {head[start][0]}"] * (start > 0)
    if len(rows) > 1 and is_total(rows.row(-1)[:width]):
        form.append(f"without the total on line {rows[-1, _LINE]}")
        rows = rows.head(-1)
    cells = rows.select(pl.nth(place).alias(column) for place, column in enumerate(names))
    return Table(name, cells, rows[_LINE], ", ".join(form), headed, separator)


def _tidied(name: str, content: bytes, separator: str) -> _Text:
    quoted = is_quoted(content, separator)
    mark = separator.encode()
    if separator == " " and (b"  " in content or b"\n " in content or content.startswith(b" ")):
        content = re.sub(rb"(?m)^ +|(?<= ) +", b"", content)
    if len(mark) > 1:
        content, separator = content.replace(mark, _UNIT_SEPARATOR.encode()), _UNIT_SEPARATOR
    elif quoted and separator != " " and any(pad in content for pad in (mark + b' "', b'" ' + mark, b'" \n')):
        padded = rb'(?m)(?:^|(?<=%b)) *("(?:[^"]|"")*+") *(?=%b|$)' % (re.escape(mark), re.escape(mark))
        content = re.sub(padded, rb"\1", content)
    return _Text(name, content, separator, quoted)


def _usual_width(rows: list[list[str]]) -> int:
    """Without a header: the commonest number of cells, less the columns that are empty throughout."""
    lengths = [len(row) for row in rows]
    usual = max(lengths, key=lengths.count)
    return max(used_width(row) for row in rows if len(row) == usual)


def _distinct(header: list[str]) -> list[str]:
    names: list[str] = []
    for place, cell in enumerate(header):
        name = cell or f"Unnamed: {place}"
        while name in names:
            name += f" ({place + 1})"
        names.append(name)
    return names


def _parse(text: _Text, first_line: int, width: int) -> pl.DataFrame:
    """The rows that are not blank: `width` columns of trimmed text, then their lines."""
    columns = [str(place) for place in range(width)]
    cells = pl.col(columns)
    line = pl.col(_LINE)
    if text.quoted:
        breaks = pl.sum_horizontal(cells.str.count_matches("\n", literal=True))
        line += breaks.cum_sum() - breaks
    rows = pl.scan_csv(
        text.content,
        has_header=False,
        separator=text.separator,
        quote_char='"' if text.quoted else None,
        skip_lines=first_line - 1,
        schema=dict.fromkeys(columns, pl.String),
        missing_columns="insert",
        extra_columns="ignore",
        truncate_ragged_lines=True,
    ).with_row_index(_LINE, first_line)
    trimmed = cells.str.strip_chars()
    try:
        return (
            rows.select(pl.when(trimmed != "").then(trimmed), line)
            .filter(pl.any_horizontal(cells.is_not_null()))
            .collect(engine="streaming")
        )
    except pl.exceptions.PolarsError:
        stray = (line for line, row in text.rows() if "".join(row).count('"') % 2)
        raise text.bad_quote(next(stray, first_line)) from None


def _refuse_ragged(text: _Text, rows: pl.DataFrame, width: int) -> None:
    spare = pl.nth(range(width, width + _SPARE_COLUMNS))
    wrong = rows.filter(pl.any_horizontal(spare.is_not_null()))[_LINE].head(1).to_list()
    open_ended = rows.filter(pl.nth(width - 1).is_null())[_LINE]
    if len(open_ended):
        # Polars pads a short row, so that only its line tells it from one that ends in an empty cell.
        lines = pl.read_lines(text.content).to_series().gather(open_ended - 1)
        if text.quoted:
            lines = lines.str.replace_all('"[^"]*"', "")
        is_short = lines.str.count_matches(text.separator, literal=True) < width - 1
        goes_on = lines.str.contains('"') & text.quoted
        wrong += open_ended.filter(is_short & ~goes_on).head(1).to_list()
    if wrong:
        line = min(wrong)
        row = next(islice(io.BytesIO(text.content), line - 1, None)).decode().strip()
        too = "few" if line in open_ended else "many"
        raise InputError(
            f"{text.name}, line {line}: {quoted(row.replace(_UNIT_SEPARATOR, '::'))} has too {too} cells for "
            f"a table of {count(width, 'column')}. Mend or remove the row; a cell that holds the separator "
            "needs quotes. If the separator was misread, give --separator."
        )
