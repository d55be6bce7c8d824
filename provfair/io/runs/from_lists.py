"""Tables of lists or scores, and the tables beside them, to runs. One path serves every size.

Each table is read in chunks, whose rows are checked and stored as numbers. Once all users are numbered, the
rows come back in blocks of users, and each block becomes ordered lists or distinct pairs.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from provfair.core.errors import InputError
from provfair.core.progress import Progress
from provfair.core.spelling import option
from provfair.core.text import quoted
from provfair.data.arrays import Bools, Ints
from provfair.data.interactions import Interactions
from provfair.data.ranked import Log, LogOptions
from provfair.data.run import Run, Stage
from provfair.data.slices import Labels
from provfair.files.source import Input
from provfair.io.blocks import StoredTable, number_users
from provfair.io.ids import (
    IdCounts,
    IdMatch,
    IdSequence,
    IdSequenceBuilder,
    ReadReport,
    RepeatedIds,
    Sizes,
    id_series,
    union,
)
from provfair.io.interactions import InteractionSchema, distinct_pairs, leak_notes, refuse_idle_min_rating
from provfair.io.lists.columns import SLICE, RowsClashError
from provfair.io.lists.ordering import OrderedLists, compared_values, read_ordered_lists, refuse_odd_lists
from provfair.io.lists.outcomes import ClickSchema, ClickTable
from provfair.io.lists.schema import KEY, PERSON, REQUEST, ListSchema, Purpose
from provfair.io.providers.table import ProviderTable
from provfair.io.runs.catalog import EMPTY_RUN, catalog_ids, describe_catalog, marked_if_partial, with_items
from provfair.io.tables.cells import check_timezone
from provfair.io.tables.columns import refuse_unused_choices
from provfair.io.tables.names import find_column, names_user
from provfair.io.tables.options import Kind, TableOptions, recorded
from provfair.io.tables.read import ReadTable, SchemaType, read_in_chunks
from provfair.io.tables.table import Table
from provfair.runtime.storage import Storage

_Lists = ReadTable[ListSchema, StoredTable]
_Split = ReadTable[InteractionSchema, StoredTable]
_SPLITS = ("train", "validation", "test")
_THE_RUN = "the run"
_NUMBER = r"^\d+$"
_USERS_SAMPLED = 2_000

_Table = ReadTable[Any, StoredTable]


@dataclass(frozen=True, eq=False)
class ListReader:
    """The methods without an underscore are the steps that touch rows, which Spark does in its own way.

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
    progress: Progress
    log: LogOptions | None = None
    has_baseline: bool = False
    clicks: Input | None = None
    clashed: frozenset[int] = frozenset()

    def read(self, sources: Sequence[tuple[Input, str | None]], like: Run | None) -> list[dict[str, Run]]:
        """For each source and its column to compare, one run or one for each value of that column.

        The lists become the runs' `candidates`, whole: nothing is cut at k, and seen items stay. All runs
        share their users, catalog and splits, which extend those of `like`. The run of a log has a row for
        each list.
        """
        if self.log and self.log.timezone is not None:
            check_timezone(self.log.timezone)
        run = base = by_user(like) if like else EMPTY_RUN
        entries = IdSequenceBuilder(self.storage)
        entries.extend(id_series(run.users))
        # This order numbers the users: a further table of lists changes no result of the first.
        start, train = entries.size, self._split(self.train, "train", entries)
        clicks = None
        if self.clicks:
            clicks = read_in_chunks(self.clicks, self.options, "clicks", ClickSchema.detect, list)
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
                pairs, n_distinct = self.pairs(split, run)
                shared.add(split.schema.report(split.total, n_distinct))
                shared.notes += leak_notes(
                    n_distinct - len(pairs), n_distinct, split.name, (train or split).name
                )
                run = replace(run, train=pairs) if name == "train" else replace(run, test=pairs)
        refuse_idle_min_rating(self.min_rating, shared.reports)
        if clicks:
            shared.add(clicks.schema.columns.report(total=clicks.total))
        shared.add(*(self.providers.reports if self.providers else ()))
        of_lists = [table.schema.report(table.total) for table in tables]
        refuse_unused_choices(self.options, [*of_lists, *shared.reports])

        runs = []
        for place, (table, table_report, (_, compare)) in enumerate(
            zip(tables, of_lists, sources, strict=True)
        ):
            report = ReadReport()
            report.add(table_report)
            report.reports += shared.reports
            report.summary += shared.summary
            report.brief += shared.brief
            report.notes += shared.notes
            matching = partial(self.matched_users, users, table)
            check_list_ids(table, train, test, self.providers, like and base, users, matching, report)
            report.summary += describe_catalog(run, self.options.by)
            try:
                runs.append(dict(self._runs(run, table, compare, report)))
            except RowsClashError:
                return replace(self, clashed=self.clashed | {place}).read(sources, like)
            if test and any(read.test.holders is not None for read in runs[-1].values()):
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
            compare, self.log and replace(self.log, where_present=is_baseline), place in self.clashed, clicks
        )
        detect = partial(ListSchema.detect, purpose=purpose)
        table = self.stored(source, "lists", ["baseline" if is_baseline else "lists"], detect, entries)
        if not len(table.stored.ids("item").distinct):
            raise InputError(f"{source.name} has nothing but padding: every list is empty.")
        return table

    def _split(
        self, source: Input | None, name: str, entries: IdSequenceBuilder, trec_run: bool = False
    ) -> _Split | None:
        detect = partial(InteractionSchema.detect, min_rating=self.min_rating, trec_run=trec_run)
        return (
            self.stored(source, "interactions", [name, "interactions"], detect, entries) if source else None
        )

    def stored(
        self,
        source: Input,
        kind: Kind,
        names: list[str],
        detect: Callable[[Table, TableOptions], SchemaType],
        entries: IdSequenceBuilder,
    ) -> ReadTable[SchemaType, StoredTable]:
        store = partial(StoredTable, entries, entries.size)
        return read_in_chunks(source, self.options.named(*names), kind, detect, store, self.progress)

    def pairs(self, split: _Split, run: Run) -> tuple[Interactions, int]:
        return distinct_pairs(split.stored, run, self.storage)

    def matched_users(self, users: IdSequence, lists: _Table, other_name: str, other: Bools) -> IdMatch:
        return match_users(users, lists, other_name, other)

    def ordered(self, table: _Lists, run: Run) -> dict[str, OrderedLists]:
        values = compared_values(table)
        return read_ordered_lists(table, values, run, self.storage, self.progress)

    def logged(self, run: Run, table: _Lists, value: str, read: OrderedLists) -> Run:
        return with_log(run, table, read, self.storage)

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
            replace(self.options, targets=None, eligible=None),
            lists=table.name,
            train=self.train,
            test=self.test,
            min_rating=self.min_rating,
            compare=compare,
            clicks=self.clicks,
        )
        first, *rest = report.summary
        ordered = self.ordered(table, run)
        for value, read in ordered.items():
            refuse_odd_lists(table, value, read.counts)
        left_out = sum(read.counts.padding + read.counts.repeats for read in ordered.values())
        for value, read in ordered.items():
            counts = read.counts
            facts = {
                "users": counts.users,
                "padding": counts.padding,
                "users_with_only_padding": 0 if table.schema.keys.by_row else counts.empty_lists,
            }
            if self.log and value not in table.total.rows("named").get_column("value", default=[]):
                facts["anonymous"] = True
            order = counts.described(table.schema, 0 if compare else table.total.sums["unscored"])
            line = report.reports[0].brief.saying(
                left_out, *(() if compare else counts.remarks(table.schema))
            )
            brief = [str(line), *report.brief[1:]]
            stage = Stage("read", options, facts | report.facts, [first, order, *rest], report.notes, brief)
            yield (
                value or table.name,
                self.logged(run, table, value, read).after(stage, candidates=read.lists),
            )


def with_log(
    run: Run, table: ReadTable[ListSchema, StoredTable], read: OrderedLists, storage: Storage
) -> Run:
    """`run.users` are those that the table was stored by."""
    keys, extras, facts, users = table.schema.keys, table.schema.extras, read.facts, run.users
    if not (facts or keys.has_requests):
        return run
    assert isinstance(users, IdSequence)

    def labels(name: str) -> Labels | None:
        if name not in facts:
            return None
        (values := IdSequenceBuilder(storage)).extend(table.stored.ids(name).distinct)
        return Labels(values.ids(), facts[name])

    people, requests, owners = labels(PERSON), labels(REQUEST), facts.get("owner")
    if owners is not None and len(owners) > len(users):
        run = replace(run, users=RepeatedIds(users, owners))
        run = replace(run, **{name: getattr(run, name).by_list(owners, storage) for name in _SPLITS})
        if keys.unit == "user" and not people:
            people = Labels(users, owners)
    elif keys.unit == "request" and not (keys.request or extras.log):
        requests = Labels(users, np.arange(len(users), dtype=np.int32))
    sliced = {name: slices for name in extras.sliced if (slices := labels(SLICE + name))}
    for name, slices in sliced.items():
        extras.refuse_many_slices(len(slices.values), name)
    days, hashes = facts.get("day"), facts.get(KEY)
    return replace(
        run,
        log=Log(
            keys.unit,
            keys.by_row,
            people,
            requests,
            hashes,
            days,
            sliced,
            extras.slices,
            extras.log.over if extras.log else None,
        ),
    )


def in_order(run: Run, order: Ints, storage: Storage) -> Run:
    """A run with only the catalog, and the users, requests and slices of the lists in `order`."""
    (users := IdSequenceBuilder(storage)).extend(id_series(run.users).gather(order))
    log = run.log or Log()
    requests = log.requests and Labels(log.requests.values, log.requests.codes[order])
    labels = {name: Labels(column.values, column.codes[order]) for name, column in log.labels.items()}
    return Run(users.ids(), run.catalog, log=Log(requests=requests, labels=labels))


def by_user(run: Run) -> Run:
    """A run with only the users, catalog and splits, in which each user appears once."""
    splits = {name: getattr(run, name) for name in _SPLITS}
    if run.log and (people := run.log.people):
        splits = {name: pairs.by_user(people.codes) for name, pairs in splits.items()}
        return Run(people.values, run.catalog, **splits)
    return Run(run.users, run.catalog, **splits)


def check_list_ids(
    lists: _Table,
    train: _Table | None,
    test: _Table | None,
    providers: ProviderTable | None,
    like: Run | None,
    users: IdSequence,
    matching: Callable[[str, Bools], IdMatch],
    report: ReadReport,
) -> None:
    """Stop where ids do not match. The `users` of `like` come first."""
    listed = lists.stored.ids("item")
    known, keys = [listed.distinct], lists.schema.keys
    if test and (keys.by_row or not keys.user):
        raise InputError(
            f"{lists.name} has an impression on each row, and accuracy is measured on whole lists. Leave out "
            f"{option('test')}, or name the column that tells the lists apart with "
            f"{option('column', 'request=NAME')}."
        )

    def check_items(other_name: str, other: pl.Series) -> None:
        match = IdMatch("item", lists.name, listed, other_name, other)
        report.check(match, match.misses_most_rows)
        known.append(other)

    for table in providers.tables if providers else ():
        check_items(table.name, table.items)
    if like:
        check_items(_THE_RUN, catalog_ids(like))
        match = matching(_THE_RUN, np.arange(len(users)) < len(like.users))
        if keys.unit == "user" or match.sizes.found:
            report.check(match, match.misses_most_of_both)
    for split in filter(None, (train, test)):
        match = matching(split.name, split.stored.has_user)
        # Lists by request, beside a history by user.
        by_request = keys.unit != "user" or (_chose_user(lists) and not _chose_user(split))
        if split is train and not match.sizes.found and by_request:
            same = f" {_if_same_ids(split)}" if users_as_requests(lists, split) else ""
            report.notes.append(
                f"The lists are not those of the users in {split.name}: no item counts as seen.{same}"
            )
        else:
            report.check(match, match.misses_most_of_both)
            refuse_users_as_requests(users, lists, split)
        items = split.stored.ids("item")
        match = IdMatch("item", lists.name, listed, split.name, items.distinct)
        if len(known) > 1:
            # Lists may hold only new items, so a split fails only if it matches no other table either.
            failed = IdMatch("item", split.name, items, "", union(*known)).misses_most_rows
        else:
            failed = split is train or match.misses_most_of_both
        failed = failed and match.misses_most_rows
        if failed and split is test and not (providers or like):
            # With no catalog to hold them against, items that were not recommended are only misses.
            failed = match.are_of_two_kinds
        report.check(match, failed)
        known.append(items.distinct)


def refuse_test_by_request(lists: _Table, test: _Table) -> None:
    """For a log in which users repeat: test rows that name a request may be meant for that one alone."""
    columns = test.schema.columns
    for name in () if _chose_user(test) else lists.schema.keys.request:
        if find_column(columns.table.columns, name) in columns.free:
            user = _user_column(test)
            raise InputError(
                f"{test.name} has {quoted(name)} too. To score each request against its own rows, give "
                f"{option('column', quoted('user=' + name))}. To score it against all of its user's, give "
                f"{option('column', quoted('user=' + user))}."
            )


def users_as_requests(lists: _Table, split: _Table) -> bool:
    """Whether lists by request stand beside a split by user, so that request 7 could pass for user 7."""
    keys = lists.schema.keys
    is_by_request = bool(keys.person) or keys.unit == "request"
    return is_by_request and names_user(_user_column(split)) and not _chose_user(split)


def with_numbers_apart(entries: IdSequenceBuilder, users: range) -> IdSequenceBuilder:
    """Prefix the numeric ids in the range `users`, so that they cannot collide with request ids."""
    apart = IdSequenceBuilder(entries.storage)
    for ids in entries.ids().in_batches():
        apart.extend(ids.str.replace(_NUMBER, "user:${0}") if apart.size in users else ids)
    return apart


def refuse_users_as_requests(users: IdSequence, lists: _Table, split: _Table) -> None:
    """Stop if request ids match user ids and are numeric, since numbers can match by chance."""
    if not users_as_requests(lists, split):
        return
    shared, keys = np.flatnonzero(lists.stored.has_user & split.stored.has_user), lists.schema.keys
    if users.take(shared[:_USERS_SAMPLED]).str.contains(_NUMBER).any():
        choice = f"request={keys.user}" if keys.person else "user=NAME"
        raise InputError(
            f"The lists of {lists.name} are by {quoted(keys.user)} and {split.name} is by "
            f"{quoted(_user_column(split))}, and some ids match. Say whose each list is with "
            f"{option('column', quoted(choice))}. {_if_same_ids(split)}"
        )


def _if_same_ids(split: _Table) -> str:
    choice = quoted("interactions.user=" + _user_column(split))
    return f"If they are the same ids, give {option('column', choice)}."


def _user_column(split: _Table) -> str:
    return str(next(name for name, role in split.schema.columns.roles.items() if role == "user"))


def _chose_user(table: _Table) -> bool:
    return table.schema.columns.chosen("user") is not None


def match_users(users: IdSequence, lists: _Table, other_name: str, other: Bools) -> IdMatch:
    """Compare two sets of users. The sizes are exact, and the ids are a sample weighted up to those sizes."""
    listed = lists.stored.has_user
    masks = listed & other, listed & ~other, other & ~listed
    shared, only_listed, only_other = (users.take(np.flatnonzero(mask)[:_USERS_SAMPLED]) for mask in masks)
    found, missing, extra = (int(np.count_nonzero(mask)) for mask in masks)
    weights = np.repeat(
        [found // max(len(shared), 1), missing // max(len(only_listed), 1)], [len(shared), len(only_listed)]
    )
    sample = IdCounts(pl.concat([shared, only_listed]), weights)
    sizes = Sizes(found, found + missing, found + extra)
    return IdMatch("user", lists.name, sample, other_name, pl.concat([shared, only_other]), sizes)
