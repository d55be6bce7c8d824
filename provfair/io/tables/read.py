"""The one loop that reads a table, whatever its container and its size.

`detect` makes a schema from the table's first rows. The schema parses every chunk, and each chunk adds to
the evidence. If the evidence of the whole table asks for another schema, the table is read again.
"""

from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

import polars as pl

from provfair.core.errors import InputError, OptionError
from provfair.core.progress import Progress, Update, silent
from provfair.core.spelling import option
from provfair.core.text import quoted, sample
from provfair.files.source import Input, Source, as_input, is_spark_frame
from provfair.io.tables import frames
from provfair.io.tables.columns import Columns
from provfair.io.tables.containers import Slice, delta_slices, file_slices, table_slices
from provfair.io.tables.content import is_delta_table, partition_values, parts_in
from provfair.io.tables.names import has_role
from provfair.io.tables.options import PAIR_KINDS, Kind, TableOptions
from provfair.io.tables.table import Evidence, NoRowsError, Parts, Question, Table
from provfair.io.tables.where import filtered
from provfair.runtime.threads import in_threads, table_threads

HEAD_ROWS = 2**16
"""The rows that `detect` sees, however many chunks or files they span."""
_MOST_HEAD_BYTES = 2**26  # Only rows that each hold a long list come near this.
_OTHER_TYPE = "A column has another type in some of its parts"
_Filtered = tuple[Table, Evidence]


@dataclass(frozen=True, eq=False)
class Schema:
    """How to read every chunk of a table. This one keeps the rows as they are."""

    columns: Columns

    @property
    def source(self) -> Table:
        """The table's first rows, which messages use to name the table and its columns."""
        return self.columns.table

    @property
    def options(self) -> TableOptions:
        return self.columns.options

    def parse(self, chunk: Table, evidence: Evidence) -> Any:
        """The chunk's checked rows, or None. What only the whole table can decide goes to the `evidence`."""
        return chunk

    def knowing(self, first_rows: Any) -> Self:
        """An equivalent schema that parses faster by caching what it saw in the first chunk."""
        return self

    def revised(self, head: Table, total: Evidence) -> Self:
        """This schema if it fits the whole table, or else a new one to read it again with. It may raise."""
        return self


SchemaType = TypeVar("SchemaType", bound=Schema)
Store = TypeVar("Store")


@dataclass(frozen=True, eq=False)
class ReadTable(Generic[SchemaType, Store]):
    """`total` is the evidence of all its chunks, and `stored` is what became of their rows."""

    name: str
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


@dataclass(frozen=True)
class Reading:
    """One pass over a table, with what the earlier passes have shown.

    Attributes:
        readings: how to read the columns of numbers and times.
        late_columns: the keys that only later parts of a JSON table have.
        header: the columns and types of the first chunk.
    """

    options: TableOptions
    kind: Kind
    readings: Mapping[Question, str] = field(default_factory=dict)
    late_columns: tuple[str, ...] = ()
    header: Table | None = None

    @classmethod
    def of(cls, options: TableOptions, kind: Kind) -> Self:
        """The other tables are left out of the options, since a reading travels to Spark's executors."""
        return cls(
            replace(
                options,
                providers=None,
                attributes=None,
                targets=None,
                eligible=None,
                scope=options.scope or (kind,),
            ),
            kind,
        )

    def start(self, source: Input) -> tuple[Self, Table, Iterator[Chunk | _Filtered]]:
        """Read the head. Returns this reading with its header set, the head, and all the chunks."""
        reading, held, n_rows, n_bytes = self, deque[_Filtered](), 0, 0.0
        chunks = chunks_of(source, self.options, self.kind, typed=not self.readings)
        for table in filter(len, map(Chunk.read, chunks)):
            if reading.header is None:
                cells = table.cells.with_columns(**dict.fromkeys(self.late_columns))
                reading = replace(self, header=replace(table, cells=cells.clear(), lines=pl.Series()))
            held.append(reading.filtered(table))
            rows = held[-1][0].head(HEAD_ROWS)
            n_rows, n_bytes = n_rows + len(rows), n_bytes + rows.cells.estimated_size()
            if n_rows >= HEAD_ROWS or n_bytes >= _MOST_HEAD_BYTES:
                break
        if not held:
            raise NoRowsError(f"{source.name} has no rows.")
        if not n_rows:
            values = (
                f"{quoted(c)} has {sample(table.texts(c).unique(maintain_order=True))}" for c in rows.tested
            )
            raise NoRowsError(
                f"{option('where')} leaves no row of {source.name}: {'; '.join(sorted(values))}."
            )
        head = joined(source.name, [rows.head(HEAD_ROWS) for rows, _ in held]).head(HEAD_ROWS)
        return reading, head, chain((held.popleft() for _ in range(len(held))), chunks)

    def filtered(self, table: Table) -> _Filtered:
        """The rows that pass `--where`, with the header's columns."""
        assert self.header is not None
        evidence, types, known = Evidence(form=table.form), table.cells.schema, self.header.cells.schema
        _require_same_columns(table, self.header)
        if not (table.is_adjacency or self.header.is_adjacency):
            evidence.late_columns = dict.fromkeys(name for name in types if name not in known)
            # A part that has no value in a column may not know its type.
            empty = [
                pl.lit(None, known[name]).alias(name) for name in known if types.get(name, pl.Null) == pl.Null
            ]
            table = replace(table, cells=table.cells.with_columns(empty)) if empty else table
        table = replace(table, readings=self.readings)
        return filtered(table, self.options, evidence, is_final=self.kind not in PAIR_KINDS), evidence

    def parse(self, schema: Schema, chunk: Chunk | _Filtered) -> tuple[Any, Evidence]:
        if isinstance(chunk, Chunk):
            chunk = self.filtered(table) if len(table := chunk.read()) else (table, Evidence())
        table, evidence = chunk
        table.refuse_unknown(*(name for name in schema.columns.roles if name in table.columns))
        with frames.read_errors(table.name, "one table", _OTHER_TYPE):
            return schema.parse(table, evidence) if len(table) else None, evidence


def read_in_chunks(
    source: Input,
    options: TableOptions,
    kind: Kind,
    detect: Callable[[Table, TableOptions], SchemaType],
    store: Callable[[Iterator[Any]], Store],
    progress: Progress = silent,
) -> ReadTable[SchemaType, Store]:
    """Parse a table chunk by chunk, in order, into `store`, which is called again on each re-read."""

    def parsed(reading: Reading, schema: Schema, chunks: Iterator[Any], total: Evidence) -> Iterator[Any]:
        first = reading.parse(schema, next(chunks))
        parse = partial(reading.parse, schema.knowing(first[0]))
        later = in_threads(parse, chunks, table_threads())
        for done, (rows, evidence) in enumerate(chain([first], later), 1):
            total.add(evidence)
            yield from () if rows is None else [rows]
            progress(Update(f"Reading {source.name}", done))

    def one_pass(reading: Reading, schema: Schema, chunks: Iterator[Any]) -> tuple[Store, Evidence]:
        progress(Update(f"Reading {source.name}", 0))
        return store(parsed(reading, schema, chunks, total := Evidence())), total

    return read_in_passes(source, options, kind, detect, one_pass)


def read_in_passes(
    source: Input,
    options: TableOptions,
    kind: Kind,
    detect: Callable[[Table, TableOptions], SchemaType],
    one_pass: Callable[[Reading, SchemaType, Iterator[Any]], tuple[Store, Evidence]],
) -> ReadTable[SchemaType, Store]:
    """Go through a table until the evidence of all its rows agrees with the schema that they were read by."""
    reading, schema = Reading.of(options, kind), None
    while True:
        started, head, chunks = reading.start(source)
        schema = schema or detect(head, reading.options)
        stored, total = one_pass(started, schema, chunks)
        if total.late_columns:
            reading = replace(reading, late_columns=(*reading.late_columns, *total.late_columns))
            schema = None
        elif changed := total.settled():
            reading, schema = replace(reading, readings={**reading.readings, **changed}), None
        elif (revised := schema.revised(head, total)) is not schema:
            schema = revised
        else:
            return ReadTable(source.name, schema, total, stored)


def read_head(source: Source, options: TableOptions, kind: Kind) -> Table:
    """The table's first rows, as `detect` receives them."""
    return Reading.of(options, kind).start(as_input(source))[1]


def read_table(source: Source, options: TableOptions, kind: Kind = "providers") -> Table:
    """All the rows, in memory."""
    if isinstance(source, Table):
        return source

    def detect(head: Table, options: TableOptions) -> Schema:
        return Schema(Columns(head, kind, options))

    read = read_in_chunks(as_input(source), options, kind, detect, list)
    return replace(joined(read.name, read.stored), left_out=read.total.sums["filtered", True])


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
    """Concatenate slices of one table. The result takes its description from the last slice."""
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
    with frames.read_errors(name, "one table", _OTHER_TYPE):
        kinds = {c: {_kind_of(dtype) for dtype in _types(tables, c)} for c in tables[-1].columns}
        mixed = [name for name in kinds if len(kinds[name]) > 1]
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
    for column in filter(has_role, shared):
        if len({dtype.is_nested() for dtype in _types([table, first], column)}) > 1:
            raise InputError(f"{quoted(column)} holds lists in only one of {first.file} and {table.file}.")


def _kind_of(dtype: pl.DataType) -> Hashable:
    """A key that is equal for types that concatenate without loss. Integers and floats differ."""
    return "integer" if dtype.is_integer() else "nested" if dtype.is_nested() else dtype


def _types(tables: list[Table], column: str) -> set[pl.DataType]:
    return {table.cells[column].dtype for table in tables if column in table.columns} - {pl.Null()}


def _slices(source: Input, options: TableOptions, kind: Kind, typed: bool) -> Iterator[Slice]:
    content: Any = source.content
    if is_spark_frame(content):
        if kind in PAIR_KINDS:
            raise OptionError(
                "Only `evaluate` and `apply` work on a Spark DataFrame, which has to be their table of "
                "lists or of tests. For anything else, write it as Parquet and give the folder."
            )
        yield from table_slices(frames.table_of(source.name, pl.DataFrame(content.toArrow()), "Spark"))
    elif isinstance(content, Table):
        yield from table_slices(content)
    elif not isinstance(content, Path | bytes):
        yield from table_slices(frames.read_frame(source.name, content))
    elif isinstance(content, bytes) or not content.is_dir():
        yield from file_slices(source, options, kind, typed)
    elif is_delta_table(content):
        yield from delta_slices(source)
    else:
        parts, n_skipped = parts_in(content)
        for part in parts:
            file = Input(str(Path(source.name) / part), content / part)
            partitions = partition_values(part)
            with suppress(NoRowsError):  # Spark writes a part for an empty partition too.
                for rows in file_slices(file, options, kind, typed):
                    yield Slice(partial(_of_folder, rows, partitions, n_skipped), rows.size)


def _of_folder(rows: Slice, partitions: dict[str, str | None], n_skipped: int) -> Table:
    """Read a part and add its partition columns, with a suffix if the file has such a column already."""
    table = rows.read()
    added = (
        pl.lit(text, pl.String).alias(f"{key}_partition" if key in table.columns else key)
        for key, text in partitions.items()
    )
    return replace(table, cells=table.cells.with_columns(added), skipped_files=n_skipped)
