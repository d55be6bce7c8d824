"""The one loop that reads a table, whatever its container and its size.

`detect` makes a schema from the table's first rows. The schema parses every chunk, and each chunk adds to
the evidence. If the evidence of the whole table asks for another schema, the table is read again.
"""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

import polars as pl

from provfair.core.errors import InputError
from provfair.core.progress import Progress, Update, silent
from provfair.core.spelling import option
from provfair.core.text import count, quoted, sample
from provfair.files.source import Input, Source, as_input
from provfair.io.tables import folder, frames
from provfair.io.tables.columns import Columns
from provfair.io.tables.containers import Slice, delta_slices, file_slices, table_slices
from provfair.io.tables.options import PAIR_KINDS, Kind, TableOptions
from provfair.io.tables.table import Evidence, NoRowsError, Parts, Question, Table
from provfair.io.tables.where import filtered
from provfair.runtime.executors import capacity_of
from provfair.runtime.threads import in_order, in_threads, table_threads

HEAD_ROWS = 2**16
"""The rows that `detect` sees, however many chunks or files they span."""
_MOST_HEAD_BYTES = 2**26  # Only rows that each hold a long list come near this.


@dataclass(frozen=True, eq=False)
class Schema:
    """How to read every chunk of a table. This one keeps the rows as they are."""

    columns: Columns

    @property
    def source(self) -> Table:
        """The table's first rows, to name it and its columns with."""
        return self.columns.table

    @property
    def options(self) -> TableOptions:
        return self.columns.options

    def parse(self, chunk: Table, evidence: Evidence) -> Any:
        """The chunk's checked rows, or None. What only the whole table can decide goes to the `evidence`."""
        return chunk

    def knowing(self, first_rows: Any) -> Self:
        """A schema that gives the same results, sooner for having seen the first chunk."""
        return self

    def revised(self, head: Table, total: Evidence) -> Self:
        """This schema if it fits the whole table, or else the one to read it again with. It may refuse it."""
        return self


SchemaType = TypeVar("SchemaType", bound=Schema)
Store = TypeVar("Store")


@dataclass(frozen=True, eq=False)
class ReadTable(Generic[SchemaType, Store]):
    """`form` says in words how the file was read, and `stored` is what became of its rows."""

    name: str
    form: str
    schema: SchemaType
    total: Evidence
    stored: Store


@dataclass(frozen=True)
class Chunk:
    """Rows that fit in memory many times over. Any thread or process can `read` them."""

    name: str
    slices: tuple[Slice, ...]

    def read(self) -> Table:
        return joined(self.name, [part.read() for part in self.slices])


class _MoreColumnsError(InputError):
    """A JSON part has keys that the earlier ones lack. Its text is their names, one on each line."""


@dataclass(frozen=True)
class _Reading:
    """What is known of a table before it has a schema: the `readings` of its cells, and its `header`."""

    options: TableOptions
    kind: Kind
    readings: Mapping[Question, str] = field(default_factory=dict)
    more_columns: tuple[str, ...] = ()
    header: Table | None = None

    def start(self, source: Input) -> tuple[Self, list[tuple[Table, Evidence]], Iterator[Chunk]]:
        """The chunks that hold the table's head, and the others unread."""
        reading, held, n_rows, n_bytes = self, [], 0, 0.0
        chunks = chunks_of(source, self.options, self.kind, typed=not self.readings)
        for table in filter(len, map(Chunk.read, chunks)):
            if reading.header is None:
                added = [pl.lit(None).alias(name) for name in self.more_columns]
                header = replace(table, cells=table.cells.with_columns(added).clear(), lines=pl.Series())
                reading = replace(self, header=header)
            rows, evidence = reading.rows_of(table)
            held.append((rows if len(rows) else replace(rows, cells=rows.cells.clear()), evidence))
            n_rows, n_bytes = n_rows + len(rows), n_bytes + rows.head(HEAD_ROWS).cells.estimated_size()
            if n_rows >= HEAD_ROWS or n_bytes >= _MOST_HEAD_BYTES:
                break
        if not n_rows and held:
            raise NoRowsError(
                f"{option('where')} leaves none of the {count(sum(e.sums['filtered'] for _, e in held), 'row')} "
                f"of {source.name}. "
                + " ".join(
                    f"{table.called(name)} has values such as {sample(table.texts(name).unique(maintain_order=True))}."
                    for name in sorted(rows.tested & {*table.columns})
                )
            )
        if not n_rows:
            raise NoRowsError(f"{source.name} has no rows.")
        return reading, held, chunks

    def rows_of(self, table: Table) -> tuple[Table, Evidence]:
        """The rows that pass `--where`, with the columns of the first part."""
        assert self.header is not None
        _require_same_columns(table, self.header)
        types, known = table.cells.schema, self.header.cells.schema
        if more := [name for name in types if name not in known and not table.is_adjacency]:
            raise _MoreColumnsError("\n".join(more))
        # A part that has no value in a column may not know its type.
        empty = [name for name in known if types.get(name, pl.Null) == pl.Null]
        if empty and not table.is_adjacency:
            table = replace(
                table, cells=table.cells.with_columns(pl.lit(None, known[n]).alias(n) for n in empty)
            )
        table, evidence = replace(table, readings=self.readings), Evidence()
        return filtered(table, self.options, evidence, is_final=self.kind not in PAIR_KINDS), evidence

    def parse(self, schema: Schema, chunk: Chunk | tuple[Table, Evidence]) -> tuple[Any, Evidence, str]:
        """The parsed rows, their evidence, and how they were read."""
        if isinstance(chunk, Chunk):
            chunk = self.rows_of(table) if len(table := chunk.read()) else (table, Evidence())
        table, evidence = chunk
        if not len(table):
            return None, evidence, ""
        table.refuse_unknown(*(name for name in schema.columns.roles if name in table.columns))
        with frames.read_errors(table.name, "one table", "A column has another type in some of its parts"):
            return schema.parse(table, evidence), evidence, table.form


def read_in_chunks(
    source: Input,
    options: TableOptions,
    kind: Kind,
    detect: Callable[[Table, TableOptions], SchemaType],
    store: Callable[[Iterator[Any]], Store],
    cluster: Executor | None = None,
    progress: Progress = silent,
) -> ReadTable[SchemaType, Store]:
    """`store` takes the parsed chunks in order. It is called anew if the table is read again."""
    reading, schema = _Reading(_for_one_table(options, kind), kind), None
    while True:
        total, forms = Evidence(), list[str]()
        try:
            progress(Update(f"Reading {source.name}", 0))
            started, held, rest = reading.start(source)
            head = _head_of(source.name, held)
            schema = schema or detect(head, reading.options)
            stored = store(_parsed(started, schema, held, rest, cluster, progress, total, forms))
        except _MoreColumnsError as error:
            more = (*reading.more_columns, *error.message.split("\n"))
            reading, schema = replace(reading, more_columns=more), None
            continue
        if changed := total.settled():
            reading, schema = replace(reading, readings={**reading.readings, **changed}), None
        elif (revised := schema.revised(head, total)) is not schema:
            schema = revised
        else:
            return ReadTable(source.name, forms[-1], schema, total, stored)


def _parsed(
    reading: _Reading,
    schema: Schema,
    held: list[tuple[Table, Evidence]],
    rest: Iterator[Chunk],
    cluster: Executor | None,
    progress: Progress,
    total: Evidence,
    forms: list[str],
) -> Iterator[Any]:
    """The rows of each chunk that has any. Its evidence and form are added to `total` and `forms`."""
    task = f"Reading {schema.source.name}"
    chunks: Iterator[Any] = chain((held.pop(0) for _ in range(len(held))), rest)
    first = reading.parse(schema, next(chunks))
    parse = partial(reading.parse, schema if first[0] is None else schema.knowing(first[0]))
    if cluster is None:
        later = in_threads(parse, chunks, table_threads())
    else:
        later = in_order(cluster, parse, chunks, capacity_of(cluster))
    for done, (rows, evidence, form) in enumerate(chain([first], later), 1):
        total.add(evidence)
        forms += [form] if form else []
        if rows is not None:
            yield rows
        progress(Update(task, done))


def read_head(source: Source, options: TableOptions, kind: Kind) -> tuple[Table, TableOptions]:
    """What `detect` is given, for a preview."""
    given, reading = as_input(source), _Reading(_for_one_table(options, kind), kind)
    while True:
        try:
            return _head_of(given.name, reading.start(given)[1]), reading.options
        except _MoreColumnsError as error:
            reading = replace(reading, more_columns=(*reading.more_columns, *error.message.split("\n")))


def tried_on_head(
    head: Table, options: TableOptions, detect: Callable[[Table, TableOptions], SchemaType]
) -> tuple[SchemaType, Any]:
    """A preview's schema and rows. A head that is the whole table is judged as the loop would judge it."""
    schema = detect(head, options)
    rows = schema.parse(head, evidence := Evidence())
    if len(head) < HEAD_ROWS and not evidence.settled():
        schema = schema.revised(head, evidence)
    return schema, rows


def read_table(source: Source, options: TableOptions, kind: Kind = "providers") -> Table:
    """All the rows, in memory."""
    if isinstance(source, Table):
        return source
    given = as_input(source)
    read = read_in_chunks(
        given, options, kind, lambda head, chosen: Schema(Columns(head, kind, chosen)), list
    )
    return replace(joined(given.name, read.stored), left_out=read.total.sums["filtered"])


def _for_one_table(options: TableOptions, kind: Kind) -> TableOptions:
    """Without the other tables, which would travel to a cluster with every chunk."""
    return replace(options, providers=None, attributes=None, scope=options.scope or (kind,))


def _head_of(name: str, held: list[tuple[Table, Evidence]]) -> Table:
    return joined(name, [table.head(HEAD_ROWS) for table, _ in held]).head(HEAD_ROWS)


def chunks_of(source: Input, options: TableOptions, kind: Kind, typed: bool = False) -> Iterator[Chunk]:
    """Small parts of a folder share a chunk. With `typed`, text may be parsed as numbers at once."""
    pending: list[Slice] = []
    size = 0.0
    for part in _slices(source, options, kind, typed and kind == "lists"):
        pending.append(part)
        if (size := size + part.size) > 0.5:
            yield Chunk(source.name, tuple(pending))
            pending, size = [], 0
    if pending:
        yield Chunk(source.name, tuple(pending))


def joined(name: str, tables: list[Table]) -> Table:
    """Slices of one table, end to end. It is described as the last is, which has seen the whole file."""
    tables = [table for table in tables if len(table)] or tables[-1:]
    if len(tables) == 1 and tables[0].name == name:
        return tables[0]
    if any(table.is_adjacency for table in tables):
        tables = [table.as_adjacency() for table in tables]
    for table in tables:
        _require_same_columns(table, tables[0])
    lines, parts = [table.lines for table in tables], None
    if any(table.name != name or table.parts for table in tables):
        names, starts = list[str](), [0]
        for place, table in enumerate(tables):
            files = table.parts or Parts((table.name,), (0, table.lines[-1] if len(table) else 0))
            lines[place], offset = table.lines + starts[-1], starts[-1]
            names += files.names
            starts += [offset + start for start in files.starts[1:]]
        parts = Parts(tuple(names), tuple(starts))
    with frames.read_errors(name, "one table", "A column has another type in some of its parts"):
        # A float cannot hold every integer, and would be the text 7.0 beside the text 7.
        mixed = [c for c in tables[-1].columns if len({dtype.is_float() for dtype in _types(tables, c)}) > 1]
        cells = [t.cells.with_columns(t.texts(c) for c in mixed if c in t.columns) for t in tables]
        whole = pl.concat(cells, how="diagonal_relaxed")
    return replace(tables[-1], name=name, cells=whole, lines=pl.concat(lines), parts=parts)


def _require_same_columns(table: Table, first: Table) -> None:
    if table.is_adjacency or first.is_adjacency:
        return
    shared = set(table.columns) & set(first.columns)
    omits_nulls = table.form.startswith("JSON") and first.form.startswith("JSON") and len(shared) > 1
    if set(table.columns) != set(first.columns) and not omits_nulls:
        raise InputError(
            f"{table.file} has the columns {sample(table.columns, 12)}, and {first.file} has "
            f"{sample(first.columns, 12)}. Keep only the parts of one table in their folder."
        )
    for column in shared:
        if len({dtype.is_nested() for dtype in _types([table, first], column)}) > 1:
            raise InputError(f"{quoted(column)} holds lists in only one of {first.file} and {table.file}.")


def _types(tables: list[Table], column: str) -> set[pl.DataType]:
    return {table.cells[column].dtype for table in tables if column in table.columns} - {pl.Null()}


def _slices(source: Input, options: TableOptions, kind: Kind, typed: bool) -> Iterator[Slice]:
    content = source.content
    if not isinstance(content, Path | bytes):
        yield from table_slices(frames.read_frame(source.name, content))
    elif isinstance(content, bytes) or not content.is_dir():
        yield from file_slices(source, options, kind, typed)
    elif folder.is_delta_table(content):
        yield from delta_slices(source)
    else:
        parts, n_skipped = folder.parts_in(content)
        for part in parts:
            file = Input(str(Path(source.name) / part), content / part)
            with suppress(NoRowsError):  # Spark writes a part for an empty partition too.
                for rows in file_slices(file, options, kind, typed):
                    yield Slice(
                        partial(_of_folder, rows, folder.partition_values(part), n_skipped), rows.size
                    )


def _of_folder(rows: Slice, partitions: dict[str, str | None], n_skipped: int) -> Table:
    """A file may have a column of a partition's name, with the same values or with others."""
    table = rows.read()
    added = (
        pl.lit(text, pl.String).alias(f"{key}_partition" if key in table.columns else key)
        for key, text in partitions.items()
    )
    return replace(table, cells=table.cells.with_columns(added), skipped_files=n_skipped)
