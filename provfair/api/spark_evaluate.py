"""`evaluate` on Spark, in two passes.

The first checks every cell, and brings back what only a whole table can decide, such as its items. The driver
builds the usual runs from that, with one stand-in list for each slice. In the second, each partition has all
the rows of some users, makes runs of them on the driver's catalog, and sums those. Only sums come back.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import starmap
from operator import add
from typing import Any

import numpy as np
import polars as pl

from provfair.api.inputs import InputReader
from provfair.core.errors import OptionError
from provfair.core.progress import Update, silent
from provfair.core.spelling import option
from provfair.data.arrays import Bools
from provfair.data.groups import Groups
from provfair.data.interactions import Interactions
from provfair.data.ranked import Ranked
from provfair.data.run import Run, Stage
from provfair.data.slices import Labels
from provfair.data.target import Target
from provfair.evaluation.activity import SharedIds
from provfair.evaluation.sums import Compared
from provfair.evaluation.systems import Comparison, System, settled
from provfair.files.source import Input, is_spark_frame
from provfair.io.blocks import EncodedRows, StoredTable, number_users
from provfair.io.ids import IdCounts, IdMatch, IdSequence, IdSequenceBuilder, Sizes, id_series, positions
from provfair.io.interactions import distinct_pairs
from provfair.io.lists.columns import SLICE, RowsClashError
from provfair.io.lists.ordering import OrderCounts, OrderedLists, compared_values, read_ordered_lists
from provfair.io.lists.schema import KEY, ListSchema
from provfair.io.runs import spark
from provfair.io.runs.from_lists import (
    ListReader,
    match_users,
    refuse_test_by_request,
    refuse_users_as_requests,
    with_log,
)
from provfair.io.tables.options import Kind
from provfair.io.tables.read import Reading, ReadTable, Schema, read_in_passes
from provfair.io.tables.table import Evidence, Table
from provfair.runtime.storage import Storage

_TargetsOf = Callable[[Run, Sequence[Groups]], list[Target]]
_NO_MATCH = IdMatch("user", "", IdCounts(id_series(), np.empty(0, np.int64)), "", id_series(), Sizes(0, 0, 0))


@dataclass(eq=False)
class Survey:
    """What the first pass keeps of a table. It stands where a `StoredTable` would.

    Attributes:
        items: each `item`, with its number of `rows`.
        cells: each combination of a compared value and slices, with its number of `rows` and one `item`.
    """

    items: pl.DataFrame
    cells: pl.DataFrame
    total: Evidence
    has_user: Bools = field(default_factory=lambda: np.empty(0, np.bool_))

    @classmethod
    def of(cls, rows: EncodedRows | None, total: Evidence) -> "Survey":
        if rows is None:
            return cls(pl.DataFrame(), pl.DataFrame(), total)
        labels = {
            name: ids for name, ids in rows.labels.items() if name == "compare" or name.startswith(SLICE)
        }
        items = rows.labels["item"]
        codes = pl.DataFrame({"item": items.codes, **{name: ids.codes for name, ids in labels.items()}})
        cells = (
            codes.group_by(*labels, all=pl.lit(0))
            .agg(pl.max("item"), rows=pl.len().cast(pl.Int64))
            .drop("all")
        )
        texts = {
            name: ids.distinct.extend_constant(None, 1).gather(cells[name])
            for name, ids in {"item": items, **labels}.items()
        }
        return cls(
            pl.DataFrame({"item": items.distinct, "rows": items.counts}), cells.with_columns(**texts), total
        )

    def __add__(self, other: "Survey") -> "Survey":
        self.total.add(other.total)
        if self.items.is_empty() and self.cells.is_empty():
            return replace(other, total=self.total)
        items, cells = (
            pl.concat(pair, how="diagonal") for pair in ((self.items, other.items), (self.cells, other.cells))
        )
        cells = (
            cells.group_by(pl.exclude("item", "rows"), all=pl.lit(0))
            .agg(pl.max("item"), pl.sum("rows"))
            .drop("all")
        )
        return Survey(items.group_by("item").sum(), cells, self.total)

    def ids(self, name: str) -> IdCounts:
        """Sorted, since a DataFrame's rows have no order."""
        rows = (
            (self.items if name == "item" else self.cells).drop_nulls(name).group_by(name).agg(pl.sum("rows"))
        )
        rows = rows.sort(name)
        return IdCounts(rows[name].alias("id"), rows["rows"].to_numpy())

    def group(self, numbers: object, n_users: int) -> None:
        self.has_user = np.ones(n_users, np.bool_)


@dataclass(frozen=True, eq=False)
class _Facts:
    """What the second pass learns about the tables, by their places.

    Attributes:
        counts: by the place of a table of lists, and a compared value.
        repeating: those among them in which a user has several lists.
        matches: the users of each table of lists against those of the test table.
    """

    counts: Mapping[tuple[int, str], OrderCounts]
    repeating: frozenset[tuple[int, str]] = frozenset()
    matches: Mapping[int, IdMatch] = field(default_factory=dict)
    n_test_pairs: int = 0

    def __add__(self, other: "_Facts") -> "_Facts":
        return _Facts(
            {key: counts + other.counts[key] for key, counts in self.counts.items()},
            self.repeating | other.repeating,
            {place: _joined(match, other.matches[place]) for place, match in self.matches.items()},
            self.n_test_pairs + other.n_test_pairs,
        )


def _joined(one: IdMatch, other: IdMatch) -> IdMatch:
    """The sizes of both, with the larger of their samples."""
    sizes = Sizes(*map(sum, zip(one.sizes, other.sizes, strict=True)))
    return replace(max(one, other, key=lambda match: min(match.sizes[1:])), whole=sizes)


@dataclass(eq=False)
class _Job:
    """One evaluation's `tables`, in the order in which they were read, each with its frame and reading."""

    tables: list[ReadTable[Any, Any]] = field(default_factory=list)
    frames: list[spark.SparkFrame] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)
    origins: dict[Ranked, tuple[int, str]] = field(default_factory=dict)
    """The place of the table and the compared value that some stand-in lists are for."""
    facts: _Facts | None = None


@dataclass(frozen=True, eq=False)
class _SparkReader(ListReader):
    """Builds runs with stand-in lists. It does so again once the `job` has the facts of the real ones."""

    job: _Job = field(default_factory=_Job)
    taken: list[ReadTable[Any, Any]] = field(default_factory=list)

    def read(self, sources: Sequence[tuple[Input, str | None]], like: Run | None) -> list[dict[str, Run]]:
        tables = [*(source for source, _ in sources), *filter(None, [self.test])]
        if like or not all(is_spark_frame(table.content) for table in tables):
            raise OptionError(
                f"On Spark, every table of lists has to be a Spark DataFrame, as do {option('baseline')} and "
                f"{option('test')}. Read the others with `spark.read`."
            )
        return super().read(sources, like)

    def stored(
        self, source: Input, kind: Kind, names: list[str], detect: Any, entries: IdSequenceBuilder
    ) -> ReadTable[Any, Any]:
        job, options, readings = self.job, self.options.named(*names), []
        if len(self.taken) == len(job.tables):

            def one_pass(reading: Reading, schema: Schema, _: object) -> tuple[Survey, Evidence]:
                self.progress(Update(f"Reading {source.name}", 0))
                readings.append(reading)
                work = partial(_surveyed, source.name, reading, schema)
                survey = spark.merged(spark.mapped(spark.as_one([source.content], [()]), work), add)
                return survey, survey.total

            job.tables.append(
                read_in_passes(spark.head_of(source, options, kind), options, kind, detect, one_pass)
            )
            job.frames.append(source.content)
            job.readings.append(readings[-1])
        self.taken.append(table := job.tables[len(self.taken)])
        spark.require_order(table.schema)
        entries.extend(id_series(["a stand-in"]))
        return table

    def pairs(self, split: ReadTable[Any, Any], run: Run) -> tuple[Interactions, int]:
        n_pairs = self.job.facts.n_test_pairs if self.job.facts else 1
        return Interactions(*np.broadcast_to(np.int32(0), (2, n_pairs))), n_pairs

    def matched_users(
        self, users: IdSequence, lists: ReadTable[Any, Any], other_name: str, other: Bools
    ) -> IdMatch:
        return self.job.facts.matches[self.taken.index(lists)] if self.job.facts else _NO_MATCH

    def ordered(self, table: ReadTable[ListSchema, Any], run: Run) -> dict[str, OrderedLists]:
        schema, facts, ordered = table.schema, self.job.facts, {}
        for value in compared_values(table):
            cells = table.stored.cells.filter(compare=value) if value else table.stored.cells
            key, ones, n = (self.taken.index(table), value), np.ones(len(cells)), len(cells)
            items = positions(cells["item"].fill_null(run.catalog.items[0]), id_series(run.catalog.items))
            scores = ones if schema.numbers.keys() & {"score", "distance"} else None
            lists = Ranked(np.arange(n + 1), items, scores, weights=cells["rows"].to_numpy() * 1.0)
            joined = schema.clicks.shares(table.total) if schema.clicks else {}
            lists = replace(lists, clicks=0 * ones, revenue=ones, changed=ones)
            of_lists = {
                name: positions(cells[name].alias("id"), table.stored.ids(name).distinct)
                for name in cells.columns
                if name.startswith(SLICE)
            }
            of_lists |= {"day": np.zeros(n, np.int32)} if schema.extras.time else {}
            of_lists |= {KEY: np.arange(n)} if schema.keys.request else {}
            counts = facts.counts[key] if facts else OrderCounts(users=1)
            lists = schema.outcomes.finished(lists, table.total, joined, table.name)
            ordered[value], self.job.origins[lists] = OrderedLists(lists, counts, of_lists), key
        return ordered

    def logged(self, run: Run, table: ReadTable[ListSchema, Any], value: str, read: OrderedLists) -> Run:
        run, facts = super().logged(run, table, value, read), self.job.facts
        if run.log and facts and (self.taken.index(table), value) in facts.repeating:
            return replace(
                run, log=replace(run.log, people=Labels(run.users, np.zeros(read.lists.n_users, np.int32)))
            )
        return run


def _parsed(reading: Reading, schema: Schema, chunks: Iterable[Table]) -> Iterator[tuple[Any, Evidence]]:
    return (reading.parse(schema, reading.filtered(chunk)) for chunk in chunks)


def _surveyed(name: str, reading: Reading, schema: Schema, batches: Iterator[Any]) -> Iterator[Survey]:
    for _, chunks in spark.tables_in(batches, [name]):
        yield reduce(add, starmap(Survey.of, _parsed(reading, schema, chunks)))


@dataclass(frozen=True, eq=False)
class _Task:
    """The second pass over one partition. `origins` has that of each system of the `comparison`."""

    tables: Sequence[ReadTable[Any, Any]]
    readings: Sequence[Reading]
    values: Mapping[int, Sequence[str]]
    comparison: Comparison
    origins: Sequence[tuple[int, str]]
    targets_of: _TargetsOf
    shared: Sequence[SharedIds | None]

    def __call__(self, batches: Iterator[Any]) -> Iterator[tuple[Compared, _Facts]]:
        storage, catalog = self.comparison.systems[0].context.storage, self.comparison.systems[0].run.catalog
        tables, users = self._stored(batches, storage)
        if not len(users):
            return
        run, matches = Run(users, catalog), {}
        test = next((table for place, table in enumerate(tables) if place not in self.values), None)
        if test:
            run = replace(run, test=distinct_pairs(test.stored, run, storage)[0])
        runs, counts = {}, {}
        for place, values in self.values.items():
            table = tables[place]
            for value, read in read_ordered_lists(table, values, run, storage, silent).items():
                runs[place, value] = replace(with_log(run, table, read, storage), candidates=read.lists)
                counts[place, value] = read.counts
                if test and runs[place, value].test.holders is not None:
                    refuse_test_by_request(table, test)
            if test:
                refuse_users_as_requests(users, table, test)
                matches[place] = match_users(users, table, test.name, test.stored.has_user)
        systems = [
            self._system(system, runs[key], counts[key])
            for system, key in zip(self.comparison.systems, self.origins, strict=True)
        ]
        repeating = frozenset(key for key, run in runs.items() if run.log and run.log.people)
        compared = replace(self.comparison, systems=systems).summed(self.shared)
        yield compared, _Facts(counts, repeating, matches, len(run.test))

    def _stored(
        self, batches: Iterator[Any], storage: Storage
    ) -> tuple[list[ReadTable[Any, StoredTable]], IdSequence]:
        entries = IdSequenceBuilder(storage)
        stored = [StoredTable(entries, 0, ()) for _ in self.tables]
        for place, chunks in spark.tables_in(batches, [table.name for table in self.tables]):
            parsed = _parsed(self.readings[place], self.tables[place].schema, chunks)
            stored[place] = StoredTable(entries, entries.size, (rows for rows, _ in parsed if rows))
        numbers, users = number_users(entries.ids(), storage)
        for table in stored:
            table.group(numbers, len(users))
        return [replace(table, stored=rows) for table, rows in zip(self.tables, stored, strict=True)], users

    def _system(self, stand_in: System, run: Run, counts: OrderCounts) -> System:
        empty = 0 if run.log and run.log.by_row else counts.empty_lists
        stage = Stage("read", facts={"users_with_only_padding": empty})
        run, context = replace(run, catalog=stand_in.run.catalog, stages=(stage,)), stand_in.context
        if counts.users > counts.empty_lists:
            targets = self.targets_of(run, context.attributes)
        else:
            targets = [replace(target, by_list=None) for target in context.targets]
        return System(stand_in.name, replace(context, run=run, targets=targets))


def summed_on_spark(
    opened: Callable[[InputReader], Comparison], reader: InputReader, targets_of: _TargetsOf, may_cut: bool
) -> tuple[Comparison, Compared, list[SharedIds | None]]:
    """The stand-in systems, and the `settled` sums of the real ones.

    Args:
        opened: reads the inputs with a reader.
        targets_of: gives a run's targets for some attributes.
        may_cut: whether k is settled. A policy's is not, if some lists are longer.
    """
    for name in (name for name in ("train", "traffic") if getattr(reader, name) is not None):
        raise OptionError(f"{option(name)} does not work on Spark, since it needs all users in one place.")

    def comparison_for(job: _Job, clashed: frozenset[int]) -> Comparison:
        return opened(replace(reader, list_reader=partial(_SparkReader, job=job, clashed=clashed)))

    def summed(job: _Job, comparison: Comparison, shared: Sequence[SharedIds | None]) -> Compared:
        reader.progress(Update("Measuring", 0))
        values = {n: compared_values(t) for n, t in enumerate(job.tables) if isinstance(t.schema, ListSchema)}
        if len(values) < len(job.tables) and any(job.tables[place].schema.keys.person for place in values):
            raise OptionError(f"On Spark, {option('test')} has to be by user, and not by request.")
        tables = [replace(table, stored=None) for table in job.tables]
        origins = [job.origins[system.lists] for system in comparison.systems]
        task = _Task(tables, job.readings, values, comparison, origins, targets_of, shared)
        rows = spark.as_one(job.frames, [spark.user_columns(table.schema) for table in tables])
        compared, job.facts = spark.merged(spark.mapped(rows, task), _both_added)
        return compared

    clashed: frozenset[int] = frozenset()
    while True:
        comparison = comparison_for(job := _Job(), clashed)
        try:
            compared, shared = settled(partial(summed, job, comparison), len(comparison.systems))
            break
        except RowsClashError as error:
            lists = [table for table in job.tables if isinstance(table.schema, ListSchema)]
            clashed |= {
                n for n, table in enumerate(lists) if table.name == error.message and table.schema.keys.events
            }
    if not may_cut and any(sums.totals[0]["counts"]["cut_slots"] for sums in compared.sums):
        raise OptionError(
            f"Some lists are longer than the policy's. On Spark, say how far to measure with {option('k')}."
        )
    return comparison_for(job, clashed), compared, shared


def _both_added(one: tuple[Compared, _Facts], other: tuple[Compared, _Facts]) -> tuple[Compared, _Facts]:
    return one[0] + other[0], one[1] + other[1]
