"""Delimited text to a table whose rows know their lines."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from statistics import mode

import polars as pl

from provfair.core.errors import InputError
from provfair.core.limits import MAX_COLUMNS
from provfair.core.spelling import option
from provfair.core.text import count, quoted
from provfair.io.tables.columns import names_asked_for
from provfair.io.tables.dialect import SEPARATOR_NAMES, find_separator, is_quoted
from provfair.io.tables.header import Head, is_total, used_width
from provfair.io.tables.names import fit
from provfair.io.tables.options import TableOptions
from provfair.io.tables.table import Table

_HEAD_ROWS = 100
_LINE = "line"
_UNIT_SEPARATOR = "\x1f"
_FIRST_ROW = re.compile(rb"(?m)^(?!#).*\S.*")
# A run's `query Q0 document rank score tag`, or the qrels' `query iteration document relevance`.
_TREC_ROW = re.compile(rb"[^\s,;]+\s+(Q?[\d.]+|q0)\s+\S+\s+(-?\d\d?|\d+\s+[-+.\deE]+\s+\S+)")
_WIDE_HINT = f" If each line holds a user and all of their items, give {option('layout', 'wide')}."


@dataclass(frozen=True)
class _Text:
    """Text whose cells are separated by one byte, as Polars needs."""

    name: str
    content: bytes
    separator: str
    quoted: bool

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not blank, with its line. Slow: for the first rows, and to find a fault."""
        # Not the csv module: its limit on a cell's size is a setting of the whole process.
        mark = re.escape(self.separator.encode())
        in_quotes = rb'"((?:[^"]++|"")*+)"|(?!")' if self.quoted else b"(?!)()|"
        cell = re.compile(rb"(?:%b([^%b\n]*+))(?:(%b)|\n|\Z)" % (in_quotes, mark, mark))
        line, end = 1, 0
        while end < len(self.content):
            start, row, goes_on = end, [], True
            while goes_on:
                if not (found := cell.match(self.content, end)):
                    raise self.bad_quote(line)
                row.append((found[1].replace(b'""', b'"') if found[1] else found[2] or b"").decode().strip())
                end, goes_on = found.end(), bool(found[3])
            if any(row):
                yield line, row
            line += self.content.count(b"\n", start, end)

    def may_need_trimming(self) -> bool:
        blanks = [blank.encode() for blank in " \t\v\f" if blank != self.separator]
        return self.quoted or not self.content.isascii() or any(blank in self.content for blank in blanks)

    def bad_quote(self, line: int) -> InputError:
        return InputError(
            f"{self.name}, line {line}: a quote is not closed, or stands inside a cell. "
            'Put the whole cell in quotes, and write each quote in it as "".'
        )


def read_delimited(name: str, content: bytes, encoding: str, options: TableOptions, of_pairs: bool) -> Table:
    """Only a table `of_pairs`, of users and items, may be in a TREC format or be adjacency lines."""
    if of_pairs and (first := _FIRST_ROW.search(content)) and _TREC_ROW.fullmatch(first[0].strip()):
        content = re.sub(rb"(?m)^#.*", b"", content) if b"#" in content else content
        content = content.replace(b"\t", b" ") if first[0].split()[1] in (b"0", b"Q0") else content
    separator = find_separator(content, options.separator)
    text = _tidied(name, content, separator)
    head = list(islice(text.rows(), _HEAD_ROWS))
    if not head:
        raise InputError(f"{name} is empty.")
    may_be_ragged = of_pairs and options.layout == "wide" and not text.quoted
    if may_be_ragged and len({len(row) for _, row in head}) > 1 and not _names_user(head[0][1], options):
        return _adjacency_lines(text, separator)
    if (widest := max(len(row) for _, row in head)) > MAX_COLUMNS:
        raise InputError(
            f"{name} has {widest:,} columns, past the limit of {MAX_COLUMNS:,}.{_WIDE_HINT * of_pairs}"
        )
    lines, first_rows = zip(*head, strict=True)
    start, headed = Head(name, lines, first_rows, names_asked_for(options)).start(options.header)
    first_row, body = head[start][1], head[start + headed :]
    if not body:
        raise InputError(
            f"{name} has a header but no rows. If its one row is data, give {option('header', 'no')}."
        )

    if headed and _has_row_names(text, first_row, body):
        first_row = ["", *first_row]
    usual_length = mode(len(row) for _, row in body)
    # Columns that are empty throughout are no part of the table, but a row may have cells for them.
    most_cells = max(usual_length, len(first_row)) if headed else usual_length
    width = used_width(first_row) if headed else max(used_width(r) for _, r in body if len(r) == usual_length)
    names = _distinct(first_row[:width]) if headed else [str(place + 1) for place in range(width)]
    rows = _parse(text, body[0][0], width, most_cells + 1)
    _refuse_swallowed_rows(text, body[0][0], rows, width)
    if not _are_even(text, body[0][0], rows, width):
        try:
            _refuse_ragged(text, rows, width, len(first_row) if headed else width, most_cells)
        except InputError as error:
            if may_be_ragged and not headed:
                return _adjacency_lines(text, separator)
            hint = _WIDE_HINT if of_pairs and not headed and options.layout is None else ""
            raise InputError(f"{error.message}{hint}") from None
    if headed:
        # Files joined end to end repeat their header.
        repeats = [pl.nth(place).eq_missing(cell) for place, cell in enumerate(first_row[:width]) if cell]
        rows = rows.filter(~pl.all_horizontal(repeats))

    form = [_described(separator)]
    if encoding not in ("utf-8", "ascii"):
        form.append(encoding)
    if not headed:
        form.append("no header")
    if start:
        form.append(f"from line {head[start][0]}")
    if len(rows) > 1 and is_total(rows.row(-1)[:width]):
        form.append(f"without the total on line {rows[-1, _LINE]}")
        rows = rows.head(-1)
    cells = rows.select(pl.nth(place).alias(column) for place, column in enumerate(names))
    return Table(name, cells, rows[_LINE], ", ".join(form), headed, separator)


def _names_user(row: list[str], options: TableOptions) -> bool:
    return options.header == "yes" or (options.header == "auto" and bool(fit(row[0], "user")))


def _adjacency_lines(text: _Text, separator: str) -> Table:
    """A user in column 1, and a list of their items in column 2."""
    cells = (
        pl.col("text").str.split(text.separator).list.eval(pl.element().str.strip_chars().replace("", None))
    )
    rows = (
        pl.scan_lines(text.content, name="text", row_index_name=_LINE, row_index_offset=1)
        .select(_LINE, cells)
        .filter(pl.col("text").list.drop_nulls().list.len() > 0)
        .select(_LINE, pl.col("text").list.first().alias("1"), pl.col("text").list.slice(1).alias("2"))
        .collect()
    )
    return Table(text.name, rows.drop(_LINE), rows[_LINE], _described(separator), False, separator)


def _described(separator: str) -> str:
    return SEPARATOR_NAMES.get(separator, f"separated by {quoted(separator)}")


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


def _has_row_names(text: _Text, header: list[str], body: list[tuple[int, list[str]]]) -> bool:
    """R's `write.table` starts each row with a name of its own, in quotes, and gives those no heading."""
    return (
        all(used_width(row) == len(header) + 1 for _, row in body)
        and len({row[0] for _, row in body}) == len(body)
        and next(islice(io.BytesIO(text.content), body[0][0] - 1, None)).startswith(b'"')
    )


def _distinct(header: list[str]) -> list[str]:
    names: list[str] = []
    for place, cell in enumerate(header):
        name = cell or f"Unnamed: {place}"
        while name in names:
            name += f" ({place + 1})"
        names.append(name)
    return names


def _parse(text: _Text, first_line: int, width: int, n_columns: int) -> pl.DataFrame:
    """The rows that are not blank: `width` columns of trimmed text, others as true or null, the line."""
    columns = [str(place) for place in range(n_columns)]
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
    trimmed = cells.str.strip_chars() if text.may_need_trimming() else cells
    try:
        return (
            rows.select(pl.when(trimmed != "").then(trimmed), line)
            .filter(pl.any_horizontal(cells.is_not_null()))
            .with_columns(
                pl.when(pl.col(name).is_not_null()).then(True).alias(name) for name in columns[width:]
            )
            .collect(engine="streaming")
        )
    except pl.exceptions.PolarsError:
        stray = (line for line, row in text.rows() if "".join(row).count('"') % 2)
        raise text.bad_quote(next(stray, first_line)) from None


def _refuse_swallowed_rows(text: _Text, first_line: int, rows: pl.DataFrame, width: int) -> None:
    """Two stray quotes, as in `"Tin Hill` and `Remix 12"`, make one cell of all the rows between them."""
    if not text.quoted or len(rows) + first_line > text.content.count(b"\n") + (text.content[-1:] != b"\n"):
        return
    line = pl.col("text")
    odd = line.str.count_matches('"', literal=True) % 2
    bare = line.str.replace_all('"[^"]*"', "_").str.strip_chars_end(text.separator)
    fewest, most = (each.str.count_matches(text.separator, literal=True) + 1 for each in (bare, line))
    is_row = (fewest <= width) & (width <= most)
    spans = (
        pl.scan_lines(text.content, name="text", row_index_name=_LINE, row_index_offset=1)
        .slice(first_line - 1)
        .with_columns(odd=odd, quotes=odd.cum_sum())
        .filter((pl.col("odd") + pl.col("quotes") % 2) > 0, line.str.strip_chars() != "")
        .group_by((pl.col("quotes") + 1) // 2, maintain_order=True)
        .agg(first=pl.first(_LINE), last=pl.last(_LINE), are_rows=is_row.all())
        .filter(pl.col("first") < pl.col("last"))
        .collect()
    )
    # Among many cells of free text, a few look like rows by chance.
    if 2 * spans["are_rows"].sum() > len(spans):
        _, first, last, _ = spans.filter("are_rows").row(0)
        raise InputError(
            f"{text.name}, lines {first} to {last}: a quote opens on the first and closes on the last, which "
            "would make one cell of what look like separate rows. Put each cell that has a quote in quotes, "
            'and write that quote as "". If it is one cell, remove its line breaks.'
        )


def _are_even(text: _Text, first_line: int, rows: pl.DataFrame, width: int) -> bool:
    """A quick proof that every row has `width` cells: none has fewer, and there is no separator to spare."""
    before = sum(map(len, islice(io.BytesIO(text.content), first_line - 1)))
    separators = text.content.count(text.separator.encode(), before)
    return not rows.to_series(width - 1).has_nulls() and separators == len(rows) * (width - 1)


def _refuse_ragged(text: _Text, rows: pl.DataFrame, width: int, room: int, most_cells: int) -> None:
    """A row has from `width` to `most_cells` cells, and none is filled after the first `room`."""
    lengths = _cells_on_lines(text).gather(rows[_LINE] - 1)
    wrong = (lengths < width) | (lengths > most_cells)
    for place in range(room, rows.width - 1):
        wrong |= rows.to_series(place).is_not_null()
    if wrong.any():
        row = wrong.arg_true()[0]
        line = rows[row, _LINE]
        content = next(islice(io.BytesIO(text.content), line - 1, None)).decode().strip()
        too = "few" if (lengths[row] or width) < width else "many"
        raise InputError(
            f"{text.name}, line {line}: {quoted(content.replace(_UNIT_SEPARATOR, '::'))} has too {too} "
            f"cells for a table of {count(width, 'column')}. Fix or remove the row; a cell that holds the "
            f"separator needs quotes. If the separator was misread, give {option('separator')}."
        )


def _cells_on_lines(text: _Text) -> pl.Series:
    """Polars pads short rows and cuts long ones, so cells are counted apart. Null if a row goes on below."""
    line = pl.first()
    if text.quoted:
        line = line.str.replace_all('"[^"]*"', "_")
    if text.separator == " ":
        line = line.str.strip_chars_end(" ")
    cells = line.str.count_matches(text.separator, literal=True) + 1
    if text.quoted:
        cells = pl.when(~line.str.contains('"', literal=True)).then(cells)
    return pl.scan_lines(text.content).select(cells).collect(engine="streaming").to_series()
