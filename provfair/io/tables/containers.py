"""Each container format, as one library call. The format is told by the content, never by the name."""

import mmap
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import polars as pl

from provfair.core import limits
from provfair.core.errors import InputError
from provfair.core.spelling import option
from provfair.files.source import Input
from provfair.io.tables import content, frames, workbook
from provfair.io.tables.delimited import HEAD_LINES, TextFormat
from provfair.io.tables.frames import read_json
from provfair.io.tables.options import PAIR_KINDS, Kind, TableOptions
from provfair.io.tables.table import Table
from provfair.runtime.extras import require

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
    if workbook.is_workbook(source):
        text, sheet = workbook.as_csv(source, options, kind)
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
