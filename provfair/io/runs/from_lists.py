"""Tables of lists or scores, and the tables beside them, to runs. One path serves every size.

Each table is read in chunks, whose rows are checked and stored as numbers. Once all users are numbered, the
rows come back in blocks of users, and each block becomes ordered lists or distinct pairs.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial

from provfair.core.errors import InputError
from provfair.core.progress import Progress
from provfair.data.arrays import Floats
from provfair.data.log import LogOptions
from provfair.data.run import Run
from provfair.data.stages import Stage
from provfair.files.source import Input
from provfair.io.blocks.read import ReadTable, read_in_chunks
from provfair.io.blocks.users import number_users
from provfair.io.ids.codes import id_series, union
from provfair.io.ids.report import ReadReport
from provfair.io.ids.sequence import IdSequenceBuilder
from provfair.io.interactions.read import distinct_pairs, leak_notes, refuse_idle_min_rating
from provfair.io.interactions.rows import InteractionColumns, InteractionCounts
from provfair.io.lists.keys import RowsAreImpressionsError
from provfair.io.lists.read import read_ordered_lists
from provfair.io.lists.rows import ListColumns, ListCounts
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
from provfair.io.tables.days import check_timezone
from provfair.io.tables.options import TableOptions, recorded
from provfair.runtime.storage import Storage

_Lists = ReadTable[ListColumns, ListCounts]
_Split = ReadTable[InteractionColumns, InteractionCounts]


@dataclass(frozen=True, eq=False)
class ListReader:
    """With a `cluster`, its workers parse the chunks.

    Attributes:
        log: None for lists that are to be re-ranked.
        has_baseline: whether the first table is the baseline, which need not have what a log is cut by.
        by_row: the places of the tables whose rows were found to be impressions.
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
    by_row: frozenset[int] = frozenset()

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
        start, train = entries.size, self._split(self.train, entries)
        of_train, first = range(start, entries.size), self._lists(0, *sources[0], entries)
        test = self._split(self.test, entries, first.columns.is_trec)
        tables = [first, *(self._lists(place, *sources[place], entries) for place in range(1, len(sources)))]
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
                shared.add(split.columns.report(split.counts, split.form, n_distinct))
                shared.notes += leak_notes(
                    n_distinct - len(pairs), n_distinct, split.name, (train or split).name
                )
                run = replace(run, train=pairs) if name == "train" else replace(run, test=pairs)
        refuse_idle_min_rating(self.min_rating, shared.reports)
        shared.add(*(self.providers.reports if self.providers else ()))
        own = [table.columns.report(table.counts, table.form) for table in tables]
        refuse_unused_choices(self.options, [*own, *shared.reports])

        runs = []
        for place, (table, table_report, (_, compare)) in enumerate(zip(tables, own, sources, strict=True)):
            report = ReadReport()
            report.add(table_report)
            report.summary += shared.summary
            report.brief += shared.brief
            report.notes += shared.notes
            check_list_ids(table, train, test, self.providers, like and base, users, report)
            report.summary += describe_catalog(run, self.options.by)
            try:
                runs.append(dict(self._runs(run, table, compare, report)))
            except RowsAreImpressionsError:
                return replace(self, by_row=self.by_row | {place}).read(sources, like)
            if test and any(each.test.holders is not None for each in runs[-1].values()):
                refuse_test_by_request(table, test)
        return runs

    def _lists(self, place: int, source: Input, compare: str | None, entries: IdSequenceBuilder) -> _Lists:
        log = self.log and replace(self.log, where_present=self.has_baseline and not place)

        def read(scores: Floats | None) -> _Lists:
            detect = partial(
                ListColumns.of, compare=compare, scores=scores, log=log, by_row=place in self.by_row
            )
            return read_in_chunks(source, self.options, "lists", detect, entries, self.cluster, self.progress)

        table = read(None)
        if table.columns.misjudged_masks(table.counts):
            table = read(table.counts.scores)
        if not len(table.stored.ids("item").distinct):
            raise InputError(f"{source.name} has nothing but padding: every list is empty.")
        return table

    def _split(
        self, source: Input | None, entries: IdSequenceBuilder, trec_run: bool = False
    ) -> _Split | None:
        if source is None:
            return None
        detect = partial(InteractionColumns.of, min_rating=self.min_rating, trec_run=trec_run)
        table = read_in_chunks(
            source, self.options, "interactions", detect, entries, self.cluster, self.progress
        )
        table.columns.check(table.counts)
        return table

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
        )
        first, *rest = report.summary
        for name, read in read_ordered_lists(table, run, self.storage, self.progress).items():
            counts = read.counts
            facts = {
                "users": counts.users,
                "padding": counts.padding,
                "users_with_only_padding": 0 if table.columns.keys.by_row else counts.empty_lists,
            }
            order = counts.described(table.columns, 0 if compare else table.counts.unscored)
            line = report.reports[0].brief.saying(*(() if compare else counts.remarks(table.columns)))
            brief = [str(line), *report.brief[1:]]
            stage = Stage("read", options, facts, [first, order, *rest], report.notes, brief)
            yield name, with_log(run, table, read, self.storage).after(stage, candidates=read.lists)
