"""Spark's side of the work: rows as tables on the executors, and results merged on their way back."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import groupby
from typing import Any, TypeVar

import polars as pl

from provfair import __version__
from provfair.core.errors import InputError, ProvfairError
from provfair.core.spelling import option
from provfair.core.text import quoted
from provfair.files.source import Input
from provfair.io.lists.schema import ListSchema
from provfair.io.tables import containers, frames
from provfair.io.tables.options import Kind, TableOptions
from provfair.io.tables.read import HEAD_ROWS, Reading, Schema
from provfair.io.tables.table import Evidence, Parts, Table
from provfair.io.tables.where import filtered
from provfair.runtime.executors import require

SparkFrame = Any
Result = TypeVar("Result")

RESULT = "result"
_TABLE, _ROW, _KEY = "provfair_table", "provfair_row", "provfair_key"
_ROW_BITS = 33  # Spark's ids have the partition's number above these.
_BLANKS = " \t\n\r\v\f\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))


def _functions() -> Any:
    return require("pyspark.sql.functions", "A Spark DataFrame", "spark")


def head_of(source: Input, options: TableOptions, kind: Kind) -> Input:
    """The first rows that pass `where`, which are all that the driver sees of a table."""
    require("pyarrow", "A Spark DataFrame", "spark")
    frame: SparkFrame = source.content
    conditions, name = Reading.of(options, kind).options, source.name

    def passing(batches: Iterator[Any]) -> Iterator[Any]:
        for batch in batches:
            try:
                table = frames.table_of(name, pl.DataFrame(batch), "Spark")
                yield batch.take((filtered(table, conditions, Evidence(), False).lines - 1).to_numpy())
            except ProvfairError:  # The driver meets the same error in these rows, and reports it.
                yield batch

    head = frame.mapInArrow(passing, frame.schema).limit(HEAD_ROWS).toArrow() if options.where else ()
    head = head if len(head) else frame.limit(HEAD_ROWS).toArrow()
    with frames.read_errors(name, "a Spark DataFrame"):
        return Input(name, frames.table_of(name, pl.DataFrame(head), "Spark"))


def require_order(schema: Schema) -> None:
    if (
        isinstance(schema, ListSchema)
        and schema.order == ["row"]
        and not (schema.keys.by_row or schema.layout.nested)
    ):
        raise InputError(
            f"The rows of a Spark DataFrame have no order, and {schema.source.name} has no ranks or scores. "
            f"Add them, or name their column with {option('column', 'rank=NAME')}."
        )


def user_columns(schema: Schema) -> list[str]:
    """The columns that tell whose a row is, in the order in which the reader tries them."""
    if isinstance(schema, ListSchema):
        return list(filter(None, (schema.keys.person, schema.keys.user, *schema.keys.request[:1])))
    return [name for name, role in schema.columns.roles.items() if role == "user"]


def as_one(tables: Sequence[SparkFrame], keys: Sequence[Sequence[str]]) -> SparkFrame:
    """The tables' rows, numbered. With `keys`, each user's rows of all tables are in one partition, in order.

    A row's user is in the first of its table's `keys` that is not empty.
    """
    sql = _functions()
    each = [
        frame.select(
            sql.lit(place).alias(_TABLE),
            sql.monotonically_increasing_id().alias(_ROW),
            sql.coalesce(*(_id_in(frame, name) for name in names), sql.lit("")).alias(_KEY),
            sql.struct("*").alias(f"rows_{place}"),
        )
        for place, (frame, names) in enumerate(zip(tables, keys, strict=True))
    ]
    rows = reduce(lambda one, other: one.unionByName(other, allowMissingColumns=True), each)
    return (rows.repartition(_KEY).sortWithinPartitions(_TABLE, _ROW) if any(keys) else rows).drop(_KEY)


def _id_in(frame: SparkFrame, name: str) -> Any:
    """The column as text, such that all that the reader takes for one id are equal. A few more may be."""
    sql = _functions()
    paths = [path for path in _paths(frame.schema, ()) if name in (".".join(path[-n:]) for n in (1, 2, 0))]
    if not paths:
        raise InputError(
            f"On Spark, {quoted(name)} has to be a column of its own. Explode the list that holds it."
        )
    column = reduce(lambda record, field: record[field], paths[0][1:], frame[_quoted(paths[0][0])])
    if frame.select(column).dtypes[0][1] in ("float", "double"):
        column = sql.when(~sql.isnan(column), column)
    text = sql.btrim(column.cast("string"), sql.lit(_BLANKS))
    # 7, "7" and 7.0 are one id, and Spark writes a large float with an exponent.
    return sql.coalesce(text.try_cast("double").cast("string"), sql.when(text != "", text))


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _paths(record: Any, parents: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    for field in record.fields:
        path = (*parents, field.name)
        yield from _paths(field.dataType, path) if hasattr(field.dataType, "fields") else [path]


def tables_in(batches: Iterable[Any], names: Sequence[str]) -> Iterator[tuple[int, Iterator[Table]]]:
    """On an executor, each table of `as_one` that has rows here: its place, and its chunks."""
    pieces = (
        (place, rows)
        for batch in batches
        for (place,), rows in pl.DataFrame(batch).group_by(_TABLE, maintain_order=True)
    )
    for place, group in groupby(pieces, lambda piece: piece[0]):
        yield place, _chunks((rows for _, rows in group), place, names[place])


def _chunks(pieces: Iterable[pl.DataFrame], place: int, name: str) -> Iterator[Table]:
    held: list[pl.DataFrame] = []
    for piece in pieces:
        held.append(piece.select(_ROW, f"rows_{place}"))
        if sum(map(len, held)) >= containers.CHUNK_ROWS:
            yield _table(pl.concat(held, rechunk=True), name)
            held = []
    if held:
        yield _table(pl.concat(held, rechunk=True), name)


def whole(chunks: Iterable[Table]) -> Table:
    """Each chunk's lines are Spark's own numbers, so they need no offsets."""
    tables = list(chunks)
    return _located(
        pl.concat(table.cells for table in tables), pl.concat(table.lines for table in tables), tables[0]
    )


def _table(rows: pl.DataFrame, name: str) -> Table:
    table = frames.table_of(name, rows.to_series(1).struct.unnest(), "Spark")
    return _located(table.cells, rows[_ROW] + 1, table)


def _located(cells: pl.DataFrame, lines: pl.Series, like: Table) -> Table:
    """An error can then name a row's partition, and its place there before any shuffle."""
    numbers = (lines // 2**_ROW_BITS).unique().sort().to_list()
    places = Parts(
        tuple(f"{like.name}, partition {n}" for n in numbers), tuple(n << _ROW_BITS for n in numbers)
    )
    return replace(like, cells=cells, lines=lines, parts=places)


def on_executors(work: Callable[[Iterator[Any]], Iterable[Any]]) -> Callable[[Iterator[Any]], Iterator[Any]]:
    """A function for `mapInArrow`, whose rows are the pickled results of the `work`.

    Bad data is a result too. As an exception, Spark would try the task again, and then hide the message.
    """
    versions = _versions()

    def run(batches: Iterator[Any]) -> Iterator[Any]:
        try:
            _require_versions(versions)
            yield from map(_as_batch, work(batches))
        except ProvfairError as error:
            yield _as_batch((type(error), error.message))

    return run


def _as_batch(result: object) -> Any:
    import pyarrow

    return pyarrow.record_batch({RESULT: pyarrow.array([pickle.dumps(result)], pyarrow.binary())})


def _versions() -> str:
    return f"provfair {__version__} and Polars {pl.__version__}"


def _require_versions(expected: str) -> None:
    """Another version could give other numbers without an error."""
    if (found := _versions()) != expected:
        raise ProvfairError(
            f"An executor has {found}, and the driver has {expected}. Install the same on all."
        )


def results_in(batches: Iterable[Any]) -> Iterator[Any]:
    """The results of `on_executors`. The first error among them is raised."""
    for batch in batches:
        for content in batch.column(RESULT):
            match pickle.loads(content.as_py()):
                case (type() as kind, str(message)):
                    raise kind(message)
                case result:
                    yield result


def merged(results: SparkFrame, merge: Callable[[Result, Result], Result]) -> Result:
    """One executor merges the results, so that the driver's work does not grow with the partitions."""

    def of_all(batches: Iterator[Any]) -> Iterator[Result]:
        found = results_in(batches)
        if (first := next(found, None)) is None:
            raise InputError("The Spark DataFrame has no rows to work on.")
        yield reduce(merge, found, first)

    whole = results.repartition(1).mapInArrow(on_executors(of_all), f"{RESULT} binary")
    return next(results_in(whole.toArrow().to_batches()))  # type: ignore[no-any-return]


def mapped(rows: SparkFrame, work: Callable[[Iterator[Any]], Iterable[Any]]) -> SparkFrame:
    return rows.mapInArrow(on_executors(work), f"{RESULT} binary")
