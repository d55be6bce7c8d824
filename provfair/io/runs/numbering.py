"""Giving users and items their numbers in a run, by the rules that `Run` and `Catalog` state."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from provfair.data.arrays import Csr, Ints, cell_rows
from provfair.data.catalog import Catalog
from provfair.data.groups import Credit
from provfair.data.interactions import Interactions
from provfair.data.ranked import Ranked
from provfair.data.run import Run
from provfair.io.ids.codes import NO_PAIRS, Ids, Pairs, id_series, positions, union, without
from provfair.io.providers.table import ProviderTable

EMPTY_RUN = Run([], Catalog([], 0))


def with_tables(
    run: Run,
    *,
    train: Pairs = NO_PAIRS,
    validation: Pairs = NO_PAIRS,
    test: Pairs = NO_PAIRS,
    lists: Pairs = NO_PAIRS,
    providers: ProviderTable | None = None,
    interacted_only: bool = False,
    credit: Credit | None = None,
) -> Run:
    """The run with these splits and providers in place of its own, and numbers for all that they name.

    Whatever has a number keeps it, except items outside the catalog proper, which stay behind it. Beside
    a table of lists, items that only `test` names come last of all, so that it moves nothing but accuracy.
    """
    old_items = id_series(run.catalog.items)
    first = union(old_items.head(run.catalog.size), train.items.distinct)
    named = providers.items if providers and not interacted_only else id_series()
    tested = id_series() if len(lists.items) else test.items.distinct
    proper = union(first, without(union(validation.items.distinct, tested, named), first).sort())
    items = union(proper, old_items, lists.items.distinct, test.items.distinct)
    users = union(
        id_series(run.users),
        *(pairs.users.distinct for pairs in (train, validation, lists, test)),
        test.judged,
    )

    moved = positions(old_items, items)
    if providers:
        catalog = providers.catalog(items, len(proper), credit)
    else:
        catalog = _moved_catalog(run.catalog, items.to_list(), len(proper), moved)

    def numbered(given: Pairs, own: Interactions) -> Interactions:
        return given.numbered(users, items) if len(given) else replace(own, items=moved[own.items])

    return replace(
        run,
        users=users.to_list(),
        catalog=catalog,
        candidates=_moved_lists(run.candidates, moved),
        lists=_moved_lists(run.lists, moved),
        boosts=None,
        train=numbered(train, run.train),
        validation=numbered(validation, run.validation),
        test=numbered(test, run.test),
        added=numbered(NO_PAIRS, run.added),
    )


def pairs_of(run: Run, numbers: Interactions, name: str) -> Pairs:
    """A run's pairs, back as ids."""
    users, items = Ids(id_series(run.users), numbers.users), Ids(id_series(run.catalog.items), numbers.items)
    return Pairs(
        name, users.take(slice(None)), items.take(slice(None)), users.distinct.gather(numbers.judged)
    )


def catalog_ids(run: Run) -> pl.Series:
    return id_series(run.catalog.items).head(run.catalog.size)


def _moved_catalog(old: Catalog, items: Sequence[str], size: int, moved: Ints) -> Catalog:
    def rows_moved(matrix: Csr) -> Csr:
        return Csr.of(moved[cell_rows(matrix)], matrix.indices, (len(items), matrix.shape[1]), matrix.data)

    groups = old.groups and replace(old.groups, members=rows_moved(old.groups.members), catalog_size=size)
    providers = old.providers and replace(old.providers, links=rows_moved(old.providers.links))
    return Catalog(items, size, groups, providers)


def _moved_lists(lists: Ranked | None, moved: Ints) -> Ranked | None:
    return lists and replace(lists, items=moved[lists.items])
