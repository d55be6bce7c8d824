"""Reading a table chunk by chunk, on threads or on a cluster."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, Generic, Protocol, TypeVar

import polars as pl

from provfair.core.errors import InputError
from provfair.core.progress import Progress, Update
from provfair.files.source import Input
from provfair.io.blocks.table import EncodedRows, StoredTable
from provfair.io.ids.codes import KnownIds
from provfair.io.ids.sequence import IdSequenceBuilder
from provfair.io.tables.columns import Kind
from provfair.io.tables.frames import read_errors
from provfair.io.tables.options import TableOptions
from provfair.io.tables.read import Chunk, chunks_of, require_same_columns
from provfair.io.tables.table import Table
from provfair.runtime.executors import capacity_of
from provfair.runtime.threads import in_order, in_threads, table_threads


class Encoder(Protocol):
    def encode(self, chunk: Table, items: KnownIds | None) -> tuple[EncodedRows, Any]:
        """The chunk's rows, and counts that add up over chunks."""


Columns = TypeVar("Columns", bound=Encoder)
Counts = TypeVar("Counts")


@dataclass(frozen=True, eq=False)
class ReadTable(Generic[Columns, Counts]):
    """`form` says in words how the file was read."""

    name: str
    form: str
    columns: Columns
    counts: Counts
    stored: StoredTable


def read_in_chunks(
    source: Input,
    options: TableOptions,
    kind: Kind,
    detect: Callable[[Table, TableOptions], Columns],
    entries: IdSequenceBuilder,
    cluster: Executor | None,
    progress: Progress,
) -> ReadTable[Columns, Any]:
    """`detect` finds the columns' roles in the first chunk. Each chunk's users are added to `entries`."""
    progress(Update(f"Reading {source.name}", 0))
    chunks = chunks_of(source, options, kind)
    first = next(filter(len, (chunk.read() for chunk in chunks)), None)
    if first is None:
        raise InputError(f"{source.name} has no rows.")
    # Without the other tables, which would travel to a cluster with every chunk.
    columns = detect(first, replace(options, providers=None, attributes=None))
    header = replace(first, cells=first.cells.clear(), lines=first.lines.clear())
    rows, counts = columns.encode(first, None)
    del first
    # Most items of later chunks are among the first one's.
    items = KnownIds(known) if len(known := rows.labels["item"].distinct) else None
    encode = partial(_encode, columns, header, items)
    if cluster is None:
        later = in_threads(encode, chunks, table_threads())
    else:
        later = in_order(cluster, encode, chunks, capacity_of(cluster))
    encoded = chain([(rows, counts)], filter(None, later))
    stored, total, marks = StoredTable(entries), None, set()
    for done, (rows, counts) in enumerate(encoded, 1):
        stored.add(rows)
        marks |= rows.marks
        total = counts if total is None else total + counts
        progress(Update(f"Reading {source.name}", done))
    if options.decimal is None and len(dict(marks)) < len(marks):
        # Some chunks show a decimal comma, so a point in the others sets off thousands.
        return read_in_chunks(source, replace(options, decimal=","), kind, detect, entries, cluster, progress)
    return ReadTable(source.name, rows.source.form, columns, total, stored)


def _encode(
    columns: Encoder, header: Table, items: KnownIds | None, chunk: Chunk
) -> tuple[EncodedRows, Any] | None:
    if not len(table := chunk.read()):
        return None
    require_same_columns(table, header, chunk.name)
    with read_errors(chunk.name, "the parts of one table"):
        # A part that has no value in a column may not know its type.
        types = {name: header.cells[name].dtype for name in table.cells.select(pl.col(pl.Null)).columns}
        return columns.encode(replace(table, cells=table.cells.cast(pl.Schema(types))), items)
