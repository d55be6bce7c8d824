"""Each container format as one library call, workbooks too. The format is told by the content."""

import csv
import io
import mmap
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from decimal import Decimal
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import polars as pl

from provfair.core import limits
from provfair.core.errors import InputError, OptionError
from provfair.core.limits import MAX_SHEET_CELLS
from provfair.core.spelling import option
from provfair.core.text import sample
from provfair.files.source import ZIP_SIGNATURE, Input
from provfair.io.tables import content, frames
from provfair.io.tables.content import check_size
from provfair.io.tables.delimited import HEAD_LINES, TextFormat
from provfair.io.tables.frames import read_json
from provfair.io.tables.options import PAIR_KINDS, TABLE_NAMES, Kind, TableOptions
from provfair.io.tables.table import UNSAVED_FORMULA, Table
from provfair.runtime.executors import require

_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
_WORKBOOK_FILES = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_LAST_CELL = re.compile(rb'<(?:\w+:)?dimension ref="[^"]*?([A-Z]{1,3}\d+)"')
_FORMULA = re.compile(rb'<(\w+:)?f[ >/]| t="e"')
_Rows = list[list[Any]]

CHUNK_ROWS = 2**18

# With a space after it, since an id may be a hashtag.
_COMMENT = re.compile(rb"(?m)^#+(?:[ \t].*)?$")
_JSON = re.compile(rb'\s*((\[\s*)?\{\s*"|\[\s*\]\s*$)')
_NOT_CHARACTERS = b"\0\xef\xbb\xbf\xfe\xff"  # byte-order marks, and the zeros of UTF-16
_BINARY: dict[bytes, tuple[str, Callable[[Path | bytes], pl.LazyFrame]]] = {
    b"PAR1": ("Parquet", partial(pl.scan_parquet, glob=False, hive_partitioning=False)),
    b"ARROW1": ("Arrow", partial(pl.scan_ipc, glob=False, hive_partitioning=False)),
    b"\xff\xff\xff\xff": ("an Arrow stream", lambda source: pl.read_ipc_stream(source).lazy()),
}
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
_NOT_TABLES = {b"\x93NUMPY": "a NumPy array", b"%PDF": "a PDF", b"FEA1": "in Feather's old format"}
_ROWS_SAMPLED = 1_000


# A sheet of an Excel or OpenDocument workbook, as the CSV that a spreadsheet would save.


def is_workbook(source: Input) -> bool:
    if source.starts_with(ZIP_SIGNATURE):
        with suppress(zipfile.BadZipFile), source.open() as file, zipfile.ZipFile(file) as archive:
            return not _WORKBOOK_FILES.isdisjoint(archive.namelist())
    return source.starts_with(_XLS_SIGNATURE)


def as_csv(source: Input, options: TableOptions, kind: str) -> tuple[bytes, str]:
    """The sheet as CSV, with a line for each row, and a description of the sheet."""
    import python_calamine as calamine

    try:
        _check_limits(source)
        with source.open() as file:
            book = calamine.load_workbook(file)
        visible = [s.name for s in book.sheets_metadata if s.visible == calamine.SheetVisibleEnum.Visible]
        names = _chosen(book.sheet_names, options.sheet, (*options.scope, kind), source.name) or visible
        filled = [sheet for sheet in map(book.get_sheet_by_name, names) if sheet.height]
        if len(filled) > 1:
            raise OptionError(
                f"{source.name} has the sheets {sample((sheet.name for sheet in filled), 12)}. Choose one "
                f"with {option('sheet', 'NAME')}."
            )
        rows: _Rows = filled[0].to_python(skip_empty_area=False) if filled else []
        if filled and source.starts_with(ZIP_SIGNATURE):
            _complete_cells(source, filled[0].name, rows)
        for first, last in (filled[0].merged_cell_ranges if filled else None) or ():
            _fill_merged(rows, first, last)
    except (calamine.CalamineError, zipfile.BadZipFile, ElementTree.ParseError) as error:
        raise InputError(f"Cannot read {source.name} as a workbook: {error}.") from error
    start = min((place for row in rows for place, cell in enumerate(row) if cell != ""), default=0)
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_as_typed, row[start:]) for row in rows)
    return text.getvalue().encode(), f"sheet {sample(sheet.name for sheet in filled)}"


def _as_typed(cell: object) -> object:
    """Turn a whole float, such as the id 7.0, into the integer that the spreadsheet displays."""
    return int(Decimal(repr(cell))) if isinstance(cell, float) and cell.is_integer() else cell


def _fill_merged(rows: _Rows, first: tuple[int, int], last: tuple[int, int]) -> None:
    """Copy a merged range's value to all of its cells, unless it is a title that is alone in its row."""
    (top, left), (bottom, right) = first, last
    for value in rows[top][left : left + 1] if top < len(rows) else ():
        if sum(cell != "" for cell in rows[top]) > 1 or left == right:
            for row in rows[top : bottom + 1]:
                row[left : right + 1] = [value] * len(row[left : right + 1])


def _complete_cells(source: Input, sheet: str, rows: _Rows) -> None:
    """Add what calamine omits: errors such as #REF!, zero padding, and formulas with no saved value."""
    with source.open() as file, zipfile.ZipFile(file) as archive:
        names = archive.namelist()
        if "content.xml" in names and re.search(rb'rows-spanned="(?!1")', archive.read("content.xml")):
            raise InputError(f"{source.name} has cells that are merged down a column. Save it as .xlsx.")
        if "xl/workbook.xml" not in names:
            return
        book, links = (
            ElementTree.XML(archive.read(f"xl/{n}")) for n in ("workbook.xml", "_rels/workbook.xml.rels")
        )
        entry = next(entry for entry in book.iterfind(".//{*}sheet") if entry.get("name") == sheet)
        link = next(value for key, value in entry.items() if key.endswith("}id"))
        target = next(element.attrib["Target"] for element in links if element.get("Id") == link)
        content = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
        styles = ElementTree.XML(archive.read("xl/styles.xml") if "xl/styles.xml" in names else "<none/>")
    codes = {entry.get("numFmtId"): entry.get("formatCode", "") for entry in styles.iterfind(".//{*}numFmt")}
    formats = (codes.get(style.get("numFmtId"), "") for style in styles.iterfind("{*}cellXfs/{*}xf"))
    widths = {str(place): len(code) for place, code in enumerate(formats) if re.fullmatch("00+", code)}
    # A program that cannot calculate writes 0 as each formula's value, and asks the spreadsheet to do it.
    is_stale = any(entry.get("fullCalcOnLoad") in ("1", "true") for entry in book)
    for _, cell in ElementTree.iterparse(io.BytesIO(content)) if widths or _FORMULA.search(content) else ():
        if cell.tag.endswith("}c") and "r" in cell.attrib:
            row, column = _place(cell.attrib["r"])
            value = cell.findtext("{*}v")
            is_unsaved = (value == "0" and is_stale) or (not value and cell.get("t") != "str")
            if cell.get("t") == "e" or (cell.find("{*}f") is not None and is_unsaved):
                rows += ([] for _ in range(row + 1 - len(rows)))
                rows[row] += [""] * (column + 1 - len(rows[row]))
                rows[row][column] = value if value and cell.get("t") == "e" else UNSAVED_FORMULA
            elif value and cell.get("s") in widths and isinstance(rows[row][column], float):
                rows[row][column] = str(_as_typed(rows[row][column])).zfill(widths[cell.attrib["s"]])
        elif cell.tag.endswith("}row"):
            cell.clear()


def _place(reference: str) -> tuple[int, int]:
    """A cell's row and column, from 0.

    >>> _place("AB12")
    (11, 27)
    """
    letters = reference.rstrip("0123456789")
    column = sum(26**power * (ord(letter) - 64) for power, letter in enumerate(reversed(letters)))
    return int(reference[len(letters) :]) - 1, column - 1


def _chosen(sheets: Sequence[str], asked: Sequence[str], scopes: Sequence[str], name: str) -> list[str]:
    """The sheet that is named for this table, or else for any, if one is."""
    scoped = (
        [text.removeprefix(f"{scope}=") for text in asked if text.startswith(f"{scope}=")] for scope in scopes
    )
    for_table = next(filter(None, scoped), None)
    wanted = for_table or [text for text in asked if text.partition("=")[0] not in TABLE_NAMES]
    found = [sheet for sheet in sheets if sheet.casefold() in map(str.casefold, wanted)]
    if len(found) > 1 or (wanted and not found and (for_table or len(sheets) > 1 or len(asked) == 1)):
        raise OptionError(
            f"{option('sheet')} names {sample(wanted)}, and {name} has the sheets {sample(sheets, 12)}. "
            f"Name one for each kind of table, as in {option('sheet', scopes[-1] + '=NAME')}."
        )
    return found


def _check_limits(source: Input) -> None:
    """Refuse a sheet that is too large. calamine allocates every cell up to the last, even empty ones."""
    if not source.starts_with(ZIP_SIGNATURE):
        return
    with source.open() as file, zipfile.ZipFile(file) as archive:
        check_size(sum(member.file_size for member in archive.infolist()), source.name)
        for name in (name for name in archive.namelist() if re.fullmatch(r"xl/worksheets/.*\.xml", name)):
            with archive.open(name) as sheet:
                last = found[1].decode() if (found := _LAST_CELL.search(sheet.read(2**12))) else "A1"
            row, column = _place(last)
            if (row + 1) * (column + 1) > MAX_SHEET_CELLS:
                raise InputError(
                    f"A sheet of {source.name} reaches the cell {last}, past the limit of "
                    f"{MAX_SHEET_CELLS:,} cells. Remove the stray cells, or save the table as CSV."
                )


class Slice(NamedTuple):
    """Some rows of a table, not yet parsed. `size` is measured in chunks."""

    read: Callable[[], Table]
    size: float


def file_slices(source: Input, options: TableOptions, kind: Kind, typed: bool) -> Iterator[Slice]:
    """The rows of a file or of a pipe's bytes."""
    if source.is_run:
        table = f", with {option('table', 'providers')}" if kind == "providers" else ""
        raise InputError(
            f"{source.name} is a run, where a table is needed. `provfair export` writes one{table}."
        )
    if source.is_policy:
        raise InputError(
            f"{source.name} is a policy, where a table is needed. `provfair apply` and `inspect` read one."
        )
    if is_workbook(source):
        text, sheet = as_csv(source, options, kind)
        as_text = replace(options, separator=",", encoding=None)
        for rows in _text_slices(Input(source.name, text), as_text, kind, typed):
            yield Slice(partial(_described, rows.read, sheet), rows.size)
        return
    with source.open() as file, content.unpacked(source) as stream:
        start, is_packed = stream.read(8), not isinstance(stream, type(file))
    for mark, what in _NOT_TABLES.items():
        if start.startswith(mark):
            raise InputError(f"{source.name} is {what}, where a table is needed. Give it as CSV or Parquet.")
    form, scan = next(
        (format_name for mark, format_name in _BINARY.items() if start.startswith(mark)), (None, None)
    )
    if is_packed or scan is None:
        content.check_unpacked_size(source)
    if form is None or scan is None:
        yield from _text_slices(source, options, kind, typed)
        return
    if isinstance(source.content, Path) and not is_packed:
        data: Path | bytes = source.content.absolute()
    else:
        with content.unpacked(source) as stream:
            data = stream.read()
    with frames.read_errors(source.name, form):
        _require_one_whole_table(source.name, data, start, form)
        yield from _scanned_slices(source.name, scan(data), form)


def delta_slices(source: Input) -> Iterator[Slice]:
    """The live rows of a Delta Lake table."""
    library = require("deltalake", f"The Delta Lake table {source.name}", "delta")
    with frames.read_errors(source.name, "a Delta Lake table", frames.DAMAGED, library.exceptions.DeltaError):
        start = 0
        for batch in pl.scan_delta(str(source.content)).collect_batches(chunk_size=CHUNK_ROWS):
            yield from table_slices(frames.table_of(source.name, batch, "Delta Lake", start))
            start += len(batch)


def table_slices(table: Table) -> Iterator[Slice]:
    """The rows of a table that is in memory."""
    size = _rows_per_chunk(table)
    for start in range(0, len(table), size):
        rows = table.slice(start, size)
        yield Slice(partial(replace, rows), len(rows) / size)


def _text_slices(source: Input, options: TableOptions, kind: Kind, typed: bool) -> Iterator[Slice]:
    with content.unpacked(source) as stream:
        is_json = _JSON.match(stream.read(2**12).translate(None, _NOT_CHARACTERS))
    # A JSON document may well be one long line.
    blocks = content.text_blocks(source, options.encoding, limit_lines=not is_json)
    if is_json:
        yield from table_slices(read_json(source.name, next(blocks).content, options, kind))
        return
    if kind == "exclude":
        blocks = (replace(block, content=_COMMENT.sub(b"", block.content)) for block in blocks)
    first = next(blocks, content.TextBlock(b"", 1, "ascii", True))
    # The format follows from the first lines, however few of them a block holds.
    while not first.is_last and len(first.content) < 2 * limits.MAX_LINE_BYTES:
        if first.content.count(b"\n") > HEAD_LINES:
            break
        block = next(blocks)
        first = replace(block, content=first.content + block.content, first_line=1)
    if kind == "exclude" and not options.separator and not any(mark in first.content for mark in b",;\t"):
        options = replace(options, separator=",")  # One column, whose ids may hold spaces or colons.
    form = TextFormat.of(source.name, first, options, kind in PAIR_KINDS, typed)
    for block in chain([first], blocks):
        yield Slice(partial(form.parse, block), len(block.content) / content.CHUNK_BYTES)


def _require_one_whole_table(name: str, data: Path | bytes, start: bytes, form: str) -> None:
    """Refuse a truncated file or concatenated tables, of which Polars would silently read a part."""
    mark = next(mark for mark in _BINARY if start.startswith(mark))
    end = _END_OF_STREAM if _END_OF_STREAM.startswith(mark) else mark
    with ExitStack() as stack:
        whole: bytes | mmap.mmap = data if isinstance(data, bytes) else b""
        if isinstance(data, Path):
            file = stack.enter_context(data.open("rb"))
            whole = stack.enter_context(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        if whole[-len(end) :] != end:
            raise InputError(f"Cannot read {name} as {form}: it is cut off, or has bytes after its end.")
        seam = re.escape(end + mark)
        if end != mark:  # A stream's mark is short, so also require the start of its first message.
            seam += rb"..\0\0[\x04-\x20]\0\0\0"
        if re.search(seam, whole, re.DOTALL):
            raise InputError(
                f"{name} is several tables in {form}, joined end to end. Put the files in a folder, and name "
                "it."
            )


def _scanned_slices(name: str, rows: pl.LazyFrame, form: str) -> Iterator[Slice]:
    n_rows = rows.select(pl.len()).collect().item()
    has_lists = any(dtype.is_nested() for dtype in rows.collect_schema().dtypes())
    size = _rows_per_chunk(_collect(name, rows, form, 0, _ROWS_SAMPLED)) if has_lists else CHUNK_ROWS
    for start in range(0, n_rows, size):
        yield Slice(partial(_collect, name, rows, form, start, size), min((n_rows - start) / size, 1))


def _collect(name: str, rows: pl.LazyFrame, form: str, start: int, size: int) -> Table:
    with frames.read_errors(name, form):
        return frames.table_of(name, rows.slice(start, size).collect(), form, start)


def _rows_per_chunk(table: Table) -> int:
    """How many rows make a chunk. A row that holds a list counts once for each of its items."""
    lists = (cells for cells in table.cells.head(_ROWS_SAMPLED) if cells.dtype == pl.List)
    longest = max((int(cells.list.len().sum()) for cells in lists), default=0)
    return max(CHUNK_ROWS // max(longest // max(min(len(table), _ROWS_SAMPLED), 1), 1), 1)


def _described(read: Callable[[], Table], form: str) -> Table:
    table = read()
    return replace(table, form=table.form.replace("commas", form, 1))
