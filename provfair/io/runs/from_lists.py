"""A table of lists or scores, and the tables beside it, to runs."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from provfair.core.errors import InputError, OptionError
from provfair.core.limits import MAX_COMPARED
from provfair.core.spelling import option
from provfair.core.text import quoted, sample
from provfair.data.arrays import Ints
from provfair.data.run import Run
from provfair.data.stages import Stage
from provfair.files.source import Source
from provfair.io.ids.codes import NO_PAIRS, Ids, Pairs, id_series
from provfair.io.ids.report import ReadReport
from provfair.io.interactions.read import held_out, read_interactions, refuse_idle_min_rating
from provfair.io.lists.ordering import Slots, ordered_lists
from provfair.io.lists.rows import ListRows, list_rows
from provfair.io.providers.read import read_providers, refuse_by_without_table
from provfair.io.runs.catalog_summary import describe_catalog
from provfair.io.runs.matching import check_list_ids, is_per_request
from provfair.io.runs.numbering import EMPTY_RUN, pairs_of, with_tables
from provfair.io.runs.partial_catalog import marked_if_partial
from provfair.io.tables.columns import refuse_unfollowed
from provfair.io.tables.options import TableOptions, recorded
from provfair.io.tables.read import read_table


def read_lists(
    source: Source,
    options: TableOptions,
    *,
    train: Source | None = None,
    test: Source | None = None,
    min_rating: float | None = None,
    compare: str | None = None,
    like: Run | None = None,
    other_lists: bool = False,
) -> dict[str, Run]:
    """One run named after the source, or one for each value of the column `compare`.

    The table becomes each run's `candidates`, whole: nothing is cut at k, and seen items stay. Users,
    catalog and splits that are not given come from `like`, whose numbering is extended. `other_lists` says
    that the same options serve further tables of lists.
    """
    if like is None:
        refuse_by_without_table(options)
    providers = read_providers(options)
    listed = list_rows(read_table(source, options, of_pairs=True), options, compare)
    given = [
        None if table is None else read_interactions(table, options, min_rating, beside_trec=listed.is_trec)
        for table in (train, test)
    ]
    tables = [table for table in given if table]
    report = ReadReport()
    report.add(
        listed.reading, *(table.reading for table in tables), *(providers.readings if providers else ())
    )
    refuse_unfollowed(options, report.readings, other_lists)
    refuse_idle_min_rating(min_rating, tables)

    name, users = listed.table.name, Ids.of(listed.rows["user"])
    filled = np.flatnonzero(listed.rows["item"].is_not_null().to_numpy())
    refuse_only_padding(name, len(filled))
    lists = Pairs(name, users, Ids.of(listed.rows["item"].drop_nulls()))
    train_pairs, test_pairs = (table.pairs if table else NO_PAIRS for table in given)
    per_request = is_per_request(listed.reading, given[0].reading if given[0] else None)
    check_list_ids(lists, providers, train_pairs, test_pairs, like, per_request, report)
    test_pairs, leaks = _held_out(train_pairs, test_pairs, like)
    report.notes += leaks

    base = Run(like.users, like.catalog, like.train, like.validation, like.test) if like else EMPTY_RUN
    run = with_tables(
        base,
        train=train_pairs,
        test=test_pairs,
        lists=lists,
        providers=providers,
        interacted_only=like is not None and like.settings.interacted_only,
        credit=options.credit,
    )
    trained = id_series(run.catalog.items).filter(run.training_counts() > 0)
    run = replace(run, catalog=marked_if_partial(run.catalog, providers, lists.items.distinct, trained))
    numbers = lists.numbered(id_series(run.users), id_series(run.catalog.items))
    slots = Slots(listed, filled, replace(numbers, users=numbers.users[filled]))
    stage = Stage(
        "read",
        recorded(options, lists=name, train=train, test=test, min_rating=min_rating, compare=compare),
        summary=[*report.summary, *describe_catalog(run)],
        notes=report.notes,
    )
    return {
        value: _with_lists(run, stage, part, row_users)
        for value, part, row_users in _parts(listed, slots, numbers.users)
    }


def refuse_only_padding(name: str, n_slots: int) -> None:
    if not n_slots:
        raise InputError(f"{name} has nothing but padding: every list is empty.")


def _held_out(train: Pairs, test: Pairs, like: Run | None) -> tuple[Pairs, list[str]]:
    """The test pairs, given or the run's, that are not in the history, given or the run's."""
    if like is None or not (train or test):
        return held_out(test, train)
    return held_out(
        test or pairs_of(like, like.test, "the run's test split"),
        train or pairs_of(like, like.train, "the run's training split"),
        pairs_of(like, like.validation, "the run's validation split"),
    )


def _parts(listed: ListRows, slots: Slots, users: Ints) -> Iterator[tuple[str, Slots, Ints]]:
    """Each set of lists: its name, its slots, and the user of each of its rows, padding included."""
    if "compare" not in listed.rows.columns:
        yield listed.table.name, slots, users
        return
    values = Ids.of(listed.rows["compare"])
    if len(values.distinct) > MAX_COMPARED:
        raise OptionError(
            f"{option('compare')} names a column with {len(values.distinct):,} values, such as "
            f"{sample(values.distinct, 3)}, and the limit is {MAX_COMPARED}. If each value is one request, "
            f"give {option('column', 'user=NAME')} instead."
        )
    for code, value in enumerate(values.distinct):
        own = values.codes == code
        if not own[slots.rows].any():
            raise InputError(f"{listed.table.name} has nothing but padding for {quoted(value)}.")
        yield value, slots.take(np.flatnonzero(own[slots.rows])), users[own]


def _with_lists(run: Run, stage: Stage, slots: Slots, row_users: Ints) -> Run:
    lists, ordering = ordered_lists(slots, row_users, len(run.users))
    return run.after(ordering.told_in(stage), candidates=lists)
