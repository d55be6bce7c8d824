"""Delimited text to tables whose rows know their lines."""

import io
import re
import threading
from dataclasses import dataclass, replace
from itertools import islice
from statistics import mode

import polars as pl

from provfair.core.errors import InputError
from provfair.core.limits import MAX_COLUMNS
from provfair.core.spelling import option
from provfair.core.text import quoted
from provfair.io.tables.columns import names_asked_for
from provfair.io.tables.content import TextBlock
from provfair.io.tables.header import Head, is_total, used_width
from provfair.io.tables.lines import LINE, Lines
from provfair.io.tables.names import fit, is_plain_name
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
        names_user = options.header == "yes" or (options.header == "auto" and fit(head[0][1][0], "user"))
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
        remarks = ("no header",) * (not headed) + (f"from line {numbers[start]}",) * bool(start)
        form = replace(self, first_line=first_line, remarks=remarks)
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
        form += [block.encoding] * (block.encoding not in ("utf-8", "ascii")) + list(self.remarks)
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
        """Files joined end to end repeat their header, perhaps after a byte-order mark."""
        named = {name: cell for name, cell in zip(self.columns, self.header or (), strict=False) if cell}
        if not named or any(rows[name].dtype != pl.String for name in named):
            return rows
        cells = list(named.values())
        found = rows.filter(rows[list(named)[-1]].str.strip_prefix("\ufeff").is_in(cells))
        headers = pl.DataFrame([*(found[name].str.strip_chars('\ufeff"') for name in named), found[LINE]])
        for *row, line in headers.filter(headers.to_series().is_in(cells)).iter_rows():
            if row != cells and sorted(map(str, row)) == sorted(cells):
                raise InputError(
                    f"{self.name}, line {line}: the header stands here again, with its columns in another "
                    "order. Put the files in a folder and name that, in place of joining them."
                )
        repeats = [line for *row, line in headers.iter_rows() if row == cells]
        return rows.filter(~pl.col(LINE).is_in(repeats)) if repeats else rows


def _ends_in_labels(rows: pl.DataFrame) -> bool:
    """Whether the last row's numbers all stand above it too, and are not the sums, as for a film `Total`."""
    numbers = rows.select(pl.all().cast(pl.Float64, strict=False))
    own = [column for column in numbers if column[-1] is not None]
    are_known = bool(own) and all((column.head(-1) == column[-1]).any() for column in own)
    return are_known and any(column.head(-1).sum() != column[-1] for column in own)


def _as_plain_trec(content: bytes) -> bytes:
    """Without comments or tabs. RankLib's judgments become qrels."""
    content = re.sub(rb"(?m)^#.*", b"", content) if b"#" in content else content
    content = _RANKLIB_ROW.sub(rb"\2 0 \3 \1", content) if b"qid:" in content else content
    is_certain = (first := _FIRST_ROW.search(content)) and first[0].split()[1:2] in ([b"0"], [b"Q0"])
    return content.replace(b"\t", b" ") if is_certain else content


def _number_types(columns: tuple[str, ...]) -> tuple[tuple[str, type[pl.DataType]], ...]:
    """Only a column that is sure to have its role, since the text of any other may be needed as it is."""
    ranks, scores = ([name for name in columns if fit(name, role) == 3] for role in ("rank", "score"))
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
    """The one asked for, Excel's `sep=`, the only mark that splits the lines evenly, or CleverCSV's.

    One that is asked for may be meant for another table, so it gives way where the text does not have it.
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
