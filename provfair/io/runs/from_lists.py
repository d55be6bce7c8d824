"""Tables of lists or scores, and the tables beside them, to runs. One path serves every size.

Each table is read in chunks, whose rows are checked and stored as numbers. Once all users are numbered, the
rows come back in blocks of users, and each block becomes ordered lists or distinct pairs.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial

from provfair.core.errors import InputError
from provfair.core.progress import Progress
from provfair.data.log import LogOptions
from provfair.data.run import Run
from provfair.data.stages import Stage
from provfair.files.source import Input
from provfair.io.blocks.table import StoredTable
from provfair.io.blocks.users import number_users
from provfair.io.ids.codes import id_series, union
from provfair.io.ids.report import ReadReport
from provfair.io.ids.sequence import IdSequenceBuilder
from provfair.io.interactions.read import distinct_pairs, leak_notes, refuse_idle_min_rating
from provfair.io.interactions.schema import InteractionSchema
from provfair.io.lists.clicks import ClickTable, read_click_table
from provfair.io.lists.keys import RowsClashError
from provfair.io.lists.read import read_ordered_lists
from provfair.io.lists.schema import ListSchema, Purpose
from provfair.io.providers.table import ProviderTable
from provfair.io.runs.catalog_summary import describe_catalog
from provfair.io.runs.logs import by_user, with_log
from provfair.io.runs.matching import (
    check_list_ids,
    refuse_test_by_request,
    users_as_requests,
    with_numbers_apart,
)
from provfair.io.runs.numbering import EMPTY_RUN, with_items
from provfair.io.runs.partial_catalog import marked_if_partial
from provfair.io.tables.columns import refuse_unused_choices
from provfair.io.tables.options import Kind, TableOptions, recorded
from provfair.io.tables.read import ReadTable, SchemaType, read_in_chunks
from provfair.io.tables.table import Table
from provfair.io.tables.times import check_timezone
from provfair.runtime.storage import Storage

_Lists = ReadTable[ListSchema, StoredTable]
_Split = ReadTable[InteractionSchema, StoredTable]


@dataclass(frozen=True, eq=False)
class ListReader:
    """With a `cluster`, its workers parse the chunks.

    Attributes:
        log: None for lists that are to be re-ranked.
        has_baseline: whether the first table is the baseline, which need not have what a log is cut by.
        clashed: the places of the tables in which a user's rows turned out not to be one list.
    """

    options: TableOptions
    providers: ProviderTable | None
    train: Input | None
    test: Input | None
    min_rating: float | None
    storage: Storage
    cluster: Executor | None
    progress: Progress
    log: LogOptions | None = None
    has_baseline: bool = False
    clicks: Input | None = None
    clashed: frozenset[int] = frozenset()

    def read(self, sources: Sequence[tuple[Input, str | None]], like: Run | None) -> list[dict[str, Run]]:
        """For each source and its column to compare, one run or one for each value of that column.

        The lists become the runs' `candidates`, whole: nothing is cut at k, and seen items stay. All runs
        share their users, catalog and splits, which extend those of `like`. That of a log has a row for
        each list.
        """
        if self.log and self.log.timezone is not None:
            check_timezone(self.log.timezone)
        run = base = by_user(like) if like else EMPTY_RUN
        entries = IdSequenceBuilder(self.storage)
        entries.extend(id_series(run.users))
        # This order numbers the users: a further table of lists changes no result of the first.
        start, train = entries.size, self._split(self.train, "train", entries)
        clicks = read_click_table(self.clicks, self.options) if self.clicks else None
        of_train, first = range(start, entries.size), self._lists(0, *sources[0], clicks, entries)
        test = self._split(self.test, "test", entries, first.schema.is_trec)
        tables = [
            first,
            *(self._lists(place, *sources[place], clicks, entries) for place in range(1, len(sources))),
        ]
        if self.log and train and all(users_as_requests(table, train) for table in tables):
            entries = with_numbers_apart(entries, of_train)
        numbers, users = number_users(entries.ids(), self.storage)
        del entries
        for table in filter(None, (train, test, *tables)):
            table.stored.group(numbers, len(users))

        run = self._with_catalog(replace(run, users=users), tables, train, test, like)
        shared = ReadReport()
        for name, split in (("train", train), ("test", test)):
            if split:
                pairs, n_distinct = distinct_pairs(split.stored, run, self.storage)
                shared.add(split.schema.report(split.total, split.form, n_distinct))
                shared.notes += leak_notes(
                    n_distinct - len(pairs), n_distinct, split.name, (train or split).name
                )
                run = replace(run, train=pairs) if name == "train" else replace(run, test=pairs)
        refuse_idle_min_rating(self.min_rating, shared.reports)
        if clicks:
            shared.add(clicks.schema.columns.report(sums=clicks.total.sums, form=clicks.form))
        shared.add(*(self.providers.reports if self.providers else ()))
        of_lists = [table.schema.report(table.total, table.form) for table in tables]
        refuse_unused_choices(self.options, [*of_lists, *shared.reports])

        runs = []
        for place, (table, table_report, (_, compare)) in enumerate(
            zip(tables, of_lists, sources, strict=True)
        ):
            report = ReadReport()
            report.add(table_report)
            report.summary += shared.summary
            report.brief += shared.brief
            report.notes += shared.notes
            check_list_ids(table, train, test, self.providers, like and base, users, report)
            report.summary += describe_catalog(run, self.options.by)
            try:
                runs.append(dict(self._runs(run, table, compare, report)))
            except RowsClashError:
                return replace(self, clashed=self.clashed | {place}).read(sources, like)
            if test and any(each.test.holders is not None for each in runs[-1].values()):
                refuse_test_by_request(table, test)
        return runs

    def _lists(
        self,
        place: int,
        source: Input,
        compare: str | None,
        clicks: ClickTable | None,
        entries: IdSequenceBuilder,
    ) -> _Lists:
        is_baseline = self.has_baseline and not place
        purpose = Purpose(
            compare, self.log and replace(self.log, where_present=is_baseline), place in self.clashed
        )
        detect = partial(ListSchema.detect, purpose=purpose, clicks=clicks)
        table = self._stored(source, "lists", ["baseline" if is_baseline else "lists"], detect, entries)
        if not len(table.stored.ids("item").distinct):
            raise InputError(f"{source.name} has nothing but padding: every list is empty.")
        return table

    def _split(
        self, source: Input | None, name: str, entries: IdSequenceBuilder, trec_run: bool = False
    ) -> _Split | None:
        detect = partial(InteractionSchema.detect, min_rating=self.min_rating, trec_run=trec_run)
        return (
            self._stored(source, "interactions", [name, "interactions"], detect, entries) if source else None
        )

    def _stored(
        self,
        source: Input,
        kind: Kind,
        names: list[str],
        detect: Callable[[Table, TableOptions], SchemaType],
        entries: IdSequenceBuilder,
    ) -> ReadTable[SchemaType, StoredTable]:
        store = partial(StoredTable, entries, entries.size)
        return read_in_chunks(
            source, self.options.named(*names), kind, detect, store, self.cluster, self.progress
        )

    def _with_catalog(
        self, run: Run, tables: Sequence[_Lists], train: _Split | None, test: _Split | None, like: Run | None
    ) -> Run:
        trained, tested = (
            split.stored.ids("item").distinct if split else id_series() for split in (train, test)
        )
        listed = union(*(table.stored.ids("item").distinct for table in tables))
        run = with_items(
            run,
            self.providers,
            self.options.credit,
            trained=trained,
            outside=union(listed, tested),
            interacted_only=like is not None and like.settings.interacted_only,
        )
        if like:
            trained = id_series(run.catalog.items).filter(run.training_counts() > 0)
        return replace(run, catalog=marked_if_partial(run.catalog, self.providers, listed, trained))

    def _runs(
        self, run: Run, table: _Lists, compare: str | None, report: ReadReport
    ) -> Iterator[tuple[str, Run]]:
        options = recorded(
            self.options,
            lists=table.name,
            train=self.train,
            test=self.test,
            min_rating=self.min_rating,
            compare=compare,
            clicks=self.clicks,
        )
        first, *rest = report.summary
        ordered = read_ordered_lists(table, run, self.storage, self.progress)
        left_out = sum(read.counts.padding + read.counts.repeats for read in ordered.values())
        for name, read in ordered.items():
            counts = read.counts
            facts = {
                "users": counts.users,
                "padding": counts.padding,
                "users_with_only_padding": 0 if table.schema.keys.by_row else counts.empty_lists,
            }
            order = counts.described(table.schema, 0 if compare else table.total.sums["unscored"])
            line = report.reports[0].brief.saying(
                left_out, *(() if compare else counts.remarks(table.schema))
            )
            brief = [str(line), *report.brief[1:]]
            stage = Stage("read", options, facts, [first, order, *rest], report.notes, brief)
            yield name, with_log(run, table, read, self.storage).after(stage, candidates=read.lists)
