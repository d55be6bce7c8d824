"""Delimited text to tables whose rows know their lines."""

import io
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from statistics import mode

import numpy as np
import polars as pl

from provfair.core.errors import InputError
from provfair.core.limits import MAX_COLUMNS
from provfair.core.spelling import option
from provfair.core.text import count, quoted
from provfair.io.tables.columns import names_asked_for
from provfair.io.tables.content import TextBlock
from provfair.io.tables.names import Head, Match, is_plain_name, is_total, name_match, used_width
from provfair.io.tables.options import TableOptions
from provfair.io.tables.table import NoRowsError, Table

HEAD_LINES = 1_000
"""The lines that hold the first rows of a file, even with blank lines and line breaks in cells."""
_HEAD_ROWS = 100
_FIRST_ROW = re.compile(rb"(?m)^(?!#).*\S.*")
# A run's `query Q0 document rank score tag`, or the qrels' `query iteration document relevance`.
_TREC_ROW = re.compile(rb"[^\s,;]+\s+(Q?[\d.]+|q0)\s+\S+\s+(-?\d\d?|\d+\s+[-+.\deE]+\s+\S+(?:\s+\S+)*)")
# RankLib's `grade qid:query features # document`.
_RANKLIB_ROW = re.compile(rb"(?m)^(\S+)[ \t]+qid:(\S+)[^#\n]*(?:#[ \t]*(?:docid ?= ?)?(\S*).*)?")
_WIDE_HINT = f" If each line holds a user and all of their items, give {option('layout', 'wide')}."
SEPARATOR_NAMES = {
    ",": "commas",
    ";": "semicolons",
    "\t": "tabs",
    "|": "bars",
    ":": "colons",
    "::": "double colons",
    " ": "spaces",
    "\x01": "Hive's separator",
}
SPELLED_OUT = {"tab": "\t", "\\t": "\t", "space": " "}
_SAMPLE_LINE_BYTES = 2_000
_DECLARED = re.compile(rb'"?sep=([,;\t|])"?\n')
# CleverCSV changes its own global limit on a cell's size while it works, and then puts it back.
_DETECTING = threading.Lock()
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
        """The fast path: the rows if each is one line with every cell filled, and else None."""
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


@dataclass(frozen=True)
class TextFormat:
    """What the first lines of a file show about all of them.

    Attributes:
        header: its cells, or None. `first_line` is that of the first row of data.
        columns: the names of the columns that are filled. Rows may have up to `most_cells`, the rest empty.
        numbers: the types of the columns that can be parsed as numbers at once, which is faster.
        ragged: whether the lines are adjacency lines (True), may turn out to be (None), or are not (False).
    """

    name: str
    separator: str
    is_trec: bool = False
    header: list[str] | None = None
    first_line: int = 1
    columns: tuple[str, ...] = ()
    most_cells: int = 0
    numbers: tuple[tuple[str, type[pl.DataType]], ...] = ()
    ragged: bool | None = False
    remarks: tuple[str, ...] = ()
    hint: str = ""

    @classmethod
    def of(
        cls, name: str, block: TextBlock, options: TableOptions, of_pairs: bool, typed: bool
    ) -> "TextFormat":
        """Only a table `of_pairs`, of users and items, may be in a TREC format or be adjacency lines."""
        first = _FIRST_ROW.search(block.content)
        ranklib = first and _RANKLIB_ROW.match(first[0])
        if ranklib and not ranklib[3]:
            raise InputError(
                f"{name} is in RankLib's format, and no comment after # names each row's document."
            )
        is_trec = bool(of_pairs and first and (ranklib or _TREC_ROW.fullmatch(first[0].strip())))
        content = _as_plain_trec(block.content) if is_trec else block.content
        form = cls(name, find_separator(content, options.separator), is_trec)
        lines = form._lines(block)
        head = list(islice(lines.rows(), _HEAD_ROWS))
        if not head:
            raise NoRowsError(f"{name} is empty.")
        may_be_ragged = of_pairs and options.layout == "wide" and not lines.quoted
        names_user = options.header == "yes" or (
            options.header == "auto" and name_match(head[0][1][0], "user")
        )
        if may_be_ragged and len({len(row) for _, row in head}) > 1 and not names_user:
            return replace(form, ragged=True)
        hint = _WIDE_HINT if of_pairs and options.layout is None else ""
        if (widest := max(len(row) for _, row in head)) > MAX_COLUMNS:
            raise InputError(f"{name} has {widest:,} columns, past the limit of {MAX_COLUMNS:,}.{hint}")
        form = form._with_columns(lines, head, options)
        # Where a comma may be the decimal mark, the text has to be looked at.
        if typed and options.decimal is None and form.separator != ";" and not options.column:
            form = replace(form, numbers=_number_types(form.columns))
        return form if form.header else replace(form, ragged=None if may_be_ragged else False, hint=hint)

    def _with_columns(
        self, lines: Lines, head: list[tuple[int, list[str]]], options: TableOptions
    ) -> "TextFormat":
        numbers, rows = zip(*head, strict=True)
        start, headed = Head(self.name, numbers, rows, names_asked_for(options)).start(options.header)
        header, body = list(rows[start]), rows[start + headed :]
        if not body:
            header_is_certain = sum(map(is_plain_name, header)) >= min(len(header), 2)
            raise (NoRowsError if header_is_certain else InputError)(
                f"{self.name} has a header but no rows. If its one row is data, give "
                f"{option('header', 'no')}."
            )
        first_line, usual = numbers[start + headed], mode(map(len, body))
        remarks = [] if headed else ["no header"]
        if start:
            remarks.append(f"from line {numbers[start]}")
        form = replace(self, first_line=first_line, remarks=tuple(remarks))
        if not headed:
            width = max(used_width(row) for row in body if len(row) == usual)
            return replace(form, columns=tuple(str(place + 1) for place in range(width)), most_cells=usual)

        # R's `write.table` starts each row with a name of its own, in quotes, and gives those no heading.
        is_longer = all(used_width(row) == len(header) + 1 for row in body)
        if is_longer and len({row[0] for row in body}) == len(body) and lines.line(first_line)[:1] == '"':
            header.insert(0, "")
        columns = _distinct(header[: used_width(header)])
        return replace(form, header=header, columns=columns, most_cells=max(usual, len(header)))

    def parse(self, block: TextBlock) -> Table:
        lines = self._lines(block).starting_at(self.first_line)
        form = [SEPARATOR_NAMES.get(self.separator, f"separated by {quoted(self.separator)}")]
        if block.encoding not in ("utf-8", "ascii"):
            form.append(block.encoding)
        form += self.remarks
        rows = self._rows(lines)
        if block.is_last and not self.ragged and len(rows) and rows[-1, LINE] > self.first_line:
            *last, number = rows.row(-1)
            cells = [None if cell is None else str(cell) for cell in last]
            if not isinstance(last[-1], list) and is_total(cells) and not _ends_in_labels(rows.drop(LINE)):
                form.append(f"without the total on line {number}")
                rows = rows.head(-1)
        numbers = rows.drop_in_place(LINE)
        return Table(self.name, rows, numbers, ", ".join(form), bool(self.header), self.separator)

    def _lines(self, block: TextBlock) -> Lines:
        content = _as_plain_trec(block.content) if self.is_trec else block.content
        return Lines.of(self.name, content, self.separator, block.first_line)

    def _rows(self, lines: Lines) -> pl.DataFrame:
        if self.ragged:
            return lines.adjacency()
        rows = lines.tidy_rows(dict.fromkeys(self.columns, pl.String) | dict(self.numbers))
        try:
            if rows is None:
                rows = lines.checked_rows(self.columns, len(self.header or self.columns), self.most_cells)
        except InputError as error:
            if self.ragged is None:
                return lines.adjacency()
            raise InputError(error.message + self.hint) from None
        return self._without_headers(rows)

    def _without_headers(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Drop the repeated headers of files that were concatenated."""
        named = {name: cell for name, cell in zip(self.columns, self.header or (), strict=False) if cell}
        if not named or any(rows[name].dtype != pl.String for name in named):
            return rows
        header, repeats = list(named.values()), []
        for *row, line in rows[[*named, LINE]].filter(rows[next(iter(named))].is_in(header)).iter_rows():
            if row == header:
                repeats.append(line)
            elif set(row) == set(header):
                raise InputError(
                    f"{self.name}, line {line}: the header stands here again, with its columns in another "
                    "order. Put the files in a folder and name that, in place of joining them."
                )
        return rows.filter(~pl.col(LINE).is_in(repeats)) if repeats else rows


def _ends_in_labels(rows: pl.DataFrame) -> bool:
    """Whether a last row such as `Total` is data: its numbers occur above it, and are not the sums."""
    numbers = rows.select(pl.all().cast(pl.Float64, strict=False))
    filled = [column for column in numbers if column[-1] is not None]
    are_known = bool(filled) and all((column.head(-1) == column[-1]).any() for column in filled)
    return are_known and any(column.head(-1).sum() != column[-1] for column in filled)


def _as_plain_trec(content: bytes) -> bytes:
    """Without comments or tabs. RankLib's judgments become qrels."""
    content = re.sub(rb"(?m)^#.*", b"", content) if b"#" in content else content
    content = _RANKLIB_ROW.sub(rb"\2 0 \3 \1", content) if b"qid:" in content else content
    is_certain = (first := _FIRST_ROW.search(content)) and first[0].split()[1:2] in ([b"0"], [b"Q0"])
    return content.replace(b"\t", b" ") if is_certain else content


def _number_types(columns: tuple[str, ...]) -> tuple[tuple[str, type[pl.DataType]], ...]:
    """The columns to parse directly as numbers. Only a certain rank or score can do without its text."""
    ranks, scores = (
        [name for name in columns if name_match(name, role) is Match.EXACT] for role in ("rank", "score")
    )
    types = (ranks, pl.UInt32), (scores, pl.Float64)
    return tuple((names[0], dtype) for names, dtype in types if len(names) == 1)


def _distinct(header: list[str]) -> tuple[str, ...]:
    names: list[str] = []
    for place, cell in enumerate(header):
        name = cell or f"Unnamed: {place}"
        while name in names:
            name += f" ({place + 1})"
        names.append(name)
    return tuple(names)


def find_separator(text: bytes, asked: str | None) -> str:
    """Try the option, Excel's `sep=` line, the only mark that splits lines evenly, and then CleverCSV.

    The option may be meant for another table, so it is skipped if this text lacks that separator.
    """
    if asked and (asked := SPELLED_OUT.get(asked, asked)).encode() in text:
        return asked
    if declared := _DECLARED.match(text):
        return declared[1].decode()
    lines = islice(filter(bytes.strip, io.BytesIO(text)), _HEAD_ROWS)
    sample = [line[:_SAMPLE_LINE_BYTES].strip(b" \n").decode(errors="ignore") for line in lines]
    counts = {mark: {line.count(mark) for line in sample} for mark in "\x01\t,;| :"}
    even = [mark for mark, numbers in counts.items() if len(numbers) == 1 and 0 not in numbers]
    if even in (["\t"], [","], [";"]) or "\x01" in even:
        return even[0]
    if asked:
        return next((mark for mark in even if mark in "\t,;"), asked)
    from clevercsv import Detector  # its import takes longer than reading a small file

    with _DETECTING:
        dialect = Detector().detect("\n".join(sample), delimiters=[",", ";", "\t", "|", ":", " "])
    separator: str = (dialect and dialect.delimiter) or ","
    if separator == ":" and "::" in sample[-1]:
        return "::"
    # Colons and bars are more often inside cells, as in spotify:track:1 and ann|bo.
    is_decimal = separator == "|" and all(re.search(r"\d,\d+(\||$)", line) for line in sample)
    likelier = [mark for mark in even if mark in ("\t,;| " if separator == ":" else "\t,;")]
    return likelier[0] if separator in ":|" and likelier and not is_decimal else separator
