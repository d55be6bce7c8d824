"""Any source to a table, whole or in chunks."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from pathlib import Path

import polars as pl

from provfair.core.errors import InputError
from provfair.core.text import quoted, sample
from provfair.files.source import Input, Source, as_input
from provfair.io.tables import folder, frames
from provfair.io.tables.columns import Kind
from provfair.io.tables.containers import Slice, delta_slices, file_slices, table_slices
from provfair.io.tables.options import TableOptions
from provfair.io.tables.table import NoRowsError, Parts, Table
from provfair.runtime.threads import in_threads, table_threads


@dataclass(frozen=True)
class Chunk:
    """Rows that fit in memory many times over. Any thread or process can `read` them."""

    name: str
    slices: tuple[Slice, ...]

    def read(self) -> Table:
        return joined(self.name, [own.read() for own in self.slices])


def chunks_of(source: Input, options: TableOptions, kind: Kind) -> Iterator[Chunk]:
    """Small parts of a folder share a chunk. There is at least one."""
    pending: list[Slice] = []
    size, is_empty = 0.0, True
    for own in _slices(source, options, kind):
        pending.append(own)
        size, is_empty = size + own.size, False
        if size > 0.5:
            yield Chunk(source.name, tuple(pending))
            pending, size = [], 0
    if pending:
        yield Chunk(source.name, tuple(pending))
    elif is_empty:
        raise NoRowsError(f"{source.name} has no rows.")


def read_table(source: Source, options: TableOptions, kind: Kind = "providers") -> Table:
    if isinstance(source, Table):
        return source
    given = as_input(source)
    slices = (own for chunk in chunks_of(given, options, kind) for own in chunk.slices)
    table = joined(given.name, list(in_threads(lambda own: own.read(), slices, table_threads())))
    if not len(table):
        raise NoRowsError(f"{table.name} has no rows.")
    return table


def joined(name: str, tables: list[Table]) -> Table:
    """Slices of one table, end to end. It is described as the last is, which has seen the whole file."""
    tables = [table for table in tables if len(table)] or tables[-1:]
    if any(table.is_adjacency for table in tables):
        tables = [table.as_adjacency() for table in tables]
    for table in tables:
        require_same_columns(table, tables[0], name)
    last = tables[-1]
    lines, parts = [table.lines for table in tables], None
    if any(table.name != name for table in tables):
        starts = (0, *accumulate(own[-1] if len(own) else 0 for own in lines))
        parts = Parts(tuple(table.name for table in tables), starts)
        lines = [own + start for own, start in zip(lines, starts, strict=False)]
    with frames.read_errors(name, "the parts of one table"):
        # A float cannot hold every integer, and would be the text 7.0 beside the text 7.
        mixed = [c for c in last.columns if len({own.is_float() for own in _types(tables, c)}) > 1]
        parts_cells = (table.cells.with_columns(map(table.texts, mixed)) for table in tables)
        cells = pl.concat(parts_cells, how="diagonal_relaxed")
    return replace(last, name=name, cells=cells, lines=pl.concat(lines), parts=parts)


def require_same_columns(table: Table, first: Table, name: str) -> None:
    is_adjacency = table.is_adjacency or first.is_adjacency
    if set(table.columns) != set(first.columns) and not is_adjacency:
        raise InputError(
            f"{table.file} has the columns {sample(table.columns, 12)}, and {first.file} has "
            f"{sample(first.columns, 12)}. Keep only the parts of one table in {name}."
        )
    for column in () if is_adjacency else table.columns:
        if len({own.is_nested() for own in _types([table, first], column)}) > 1:
            raise InputError(f"{quoted(column)} holds lists in only one of {first.file} and {table.file}.")


def _types(tables: list[Table], column: str) -> set[pl.DataType]:
    return {table.cells[column].dtype for table in tables} - {pl.Null()}


def _slices(source: Input, options: TableOptions, kind: Kind) -> Iterator[Slice]:
    content = source.content
    if not isinstance(content, Path | bytes):
        yield from table_slices(frames.read_frame(source.name, content))
    elif isinstance(content, bytes) or not content.is_dir():
        yield from file_slices(source, options, kind)
    elif folder.is_delta_table(content):
        yield from delta_slices(source)
    else:
        yield from _folder_slices(source.name, content, options, kind)


def _folder_slices(name: str, root: Path, options: TableOptions, kind: Kind) -> Iterator[Slice]:
    for part in folder.parts_in(root):
        source, added = Input(str(Path(name) / part), root / part), folder.partition_values(part)
        with suppress(NoRowsError):  # Spark writes a part for an empty partition too
            for own in file_slices(source, options, kind):
                yield Slice(partial(_with_columns, own, added), own.size)


def _with_columns(own: Slice, added: dict[str, str | None]) -> Table:
    """A writer may keep a partition's column in the file as well."""
    table = own.read()
    new = [pl.lit(text, pl.String).alias(key) for key, text in added.items() if key not in table.columns]
    return replace(table, cells=table.cells.with_columns(new)) if new and table.headed else table
