"""`apply` on Spark. Each partition has all the requests of some users, and its own replica of the policy."""

import pickle
import weakref
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import polars as pl

from provfair.api import apply as local
from provfair.api.inputs import InputReader
from provfair.core.errors import OptionError
from provfair.core.progress import silent
from provfair.core.spelling import option
from provfair.files.source import Input
from provfair.io.lists.arrivals import apart_from_time
from provfair.io.lists.schema import ListSchema, Purpose
from provfair.io.runs import spark
from provfair.io.runs.catalog import with_id_types
from provfair.io.tables.columns import ROLES
from provfair.io.tables.read import read_head
from provfair.io.tables.table import NoRowsError
from provfair.serving import Policy

_Columns = dict[str, pl.DataType]


@dataclass(frozen=True, eq=False)
class _Replica:
    """It starts from the same `policy` on every attempt, so a task that is retried gives the same lists."""

    policy: bytes
    name: str
    reader: InputReader
    sortable_scores: bool

    def __call__(self, batches: Iterator[Any]) -> Iterator[_Columns | pl.DataFrame]:
        """The columns of the lists, and then their blocks."""
        for _, chunks in spark.tables_in(batches, [self.name]):
            requests = Input(self.name, spark.whole(chunks))
            with suppress(NoRowsError):  # `where` may leave none here.
                served = local.serve(pickle.loads(self.policy), requests, self.reader, self.sortable_scores)
                for number, block in enumerate(served.blocks()):
                    block = with_id_types(block, served.run.settings.id_types)
                    if not number:
                        yield dict(block.schema)
                    yield block


def applied_on_spark(
    policy: Policy, source: Input, reader: InputReader, sortable_scores: bool
) -> spark.SparkFrame:
    """The lists are computed at once, so that bad data raises its error here. They are cached while in
    use."""
    if reader.train is not None:
        raise OptionError(
            f"{option('train')} does not work on Spark. Leave out the seen items with an anti join."
        )
    local.update_catalog(policy, reader)
    options = replace(local.for_policy(policy, reader.options), providers=None, attributes=None, by=None)
    options = options.apart_from("providers", "attributes")
    head = spark.head_of(source, untimed := apart_from_time(options), "lists")
    schema = ListSchema.detect(read_head(head, untimed, "lists"), untimed.named("lists"), Purpose())
    spark.require_order(schema)
    # Every partition must read the columns alike.
    roles = {
        role: name
        for name, role in schema.columns.roles.items()
        if role in ROLES["lists"] and role != "request"
    }
    options = replace(
        options, column=(*(f"lists.{role}={name}" for role, name in roles.items()), *options.column)
    )

    plain = InputReader(options, storage=reader.storage, progress=silent)
    replica = _Replica(pickle.dumps(policy), source.name, plain, sortable_scores)
    results = spark.mapped(spark.as_one([source.content], [spark.user_columns(schema)]), replica).persist()
    try:
        columns = spark.merged(spark.mapped(results, _columns_in), _in_both)
    except BaseException:
        results.unpersist()
        raise
    empty = pl.DataFrame(schema=columns).to_arrow(compat_level=pl.CompatLevel.oldest())
    types = results.sparkSession.createDataFrame(empty).schema
    lists = results.mapInArrow(partial(_rows_in, list(columns)), types)
    weakref.finalize(lists, _release, results).atexit = False
    return lists


def _columns_in(batches: Iterator[Any]) -> Iterator[_Columns]:
    return (result for result in spark.results_in(batches) if isinstance(result, dict))


def _in_both(one: _Columns, other: _Columns) -> _Columns:
    """A column is kept only if it has one value for each list, in every partition."""
    return {name: dtype for name, dtype in one.items() if name in other}


def _rows_in(columns: list[str], batches: Iterator[Any]) -> Iterator[Any]:
    from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

    for block in (result for result in spark.results_in(batches) if isinstance(result, pl.DataFrame)):
        rows = block.select(columns).to_arrow(compat_level=pl.CompatLevel.oldest())
        yield from rows.cast(to_arrow_schema(from_arrow_schema(rows.schema))).to_batches()


def _release(results: spark.SparkFrame) -> None:
    with suppress(Exception):  # The session may have stopped.
        results.unpersist()
