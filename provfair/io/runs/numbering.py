"""Giving users and items their numbers in a run, by the rules that `Run` and `Catalog` state."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from provfair.data.arrays import Csr, Ints, cell_rows
from provfair.data.catalog import Catalog
from provfair.data.groups import Credit
from provfair.data.run import Run
from provfair.io.ids.codes import Pairs, id_series, positions, union, without
from provfair.io.providers.table import ProviderTable

EMPTY_RUN = Run([], Catalog([], 0))
_NO_IDS = id_series()


def run_of_splits(
    splits: Sequence[Pairs], providers: ProviderTable | None, credit: Credit | None, interacted_only: bool
) -> Run:
    """A run of training, validation and test pairs."""
    trained, *held_out = (pairs.items.distinct for pairs in splits)
    run = with_items(
        EMPTY_RUN,
        providers,
        credit,
        trained=trained,
        held_out=union(*held_out),
        interacted_only=interacted_only,
    )
    users, items = (
        union(*(pairs.users.distinct for pairs in splits), splits[-1].judged),
        id_series(run.catalog.items),
    )
    train, validation, test = (pairs.numbered(users, items) for pairs in splits)
    return Run(users.to_list(), run.catalog, train, validation, test)


def with_items(
    run: Run,
    providers: ProviderTable | None,
    credit: Credit | None,
    *,
    trained: pl.Series = _NO_IDS,
    held_out: pl.Series = _NO_IDS,
    outside: pl.Series = _NO_IDS,
    interacted_only: bool,
) -> Run:
    """The run with what the provider tables say, and with numbers for all these items.

    The catalog proper keeps its numbers, and gains the `trained` and `held_out` items and the providers'.
    Other items stay behind it, followed by those `outside` it, which only lists and their test table name.
    """
    old_items = id_series(run.catalog.items)
    first = union(old_items.head(run.catalog.size), trained)
    named = providers.items if providers and not interacted_only else _NO_IDS
    proper = union(first, without(union(held_out, named), first).sort())
    items = union(proper, old_items, outside)
    moved = positions(old_items, items)
    catalog = _moved_catalog(run.catalog, items.to_list(), len(proper), moved)
    if providers:
        credit = credit or (catalog.groups.credit if catalog.groups else None)
        catalog = providers.added_to(catalog, items, credit)
    if (moved != np.arange(len(moved))).any():
        parts = {
            name: getattr(run, name)
            for name in ("candidates", "lists", "train", "validation", "test", "added")
        }
        run = replace(
            run, **{name: replace(own, items=moved[own.items]) for name, own in parts.items() if own}
        )
    return replace(run, catalog=catalog, boosts=None)


def catalog_ids(run: Run) -> pl.Series:
    return id_series(run.catalog.items).head(run.catalog.size)


def _moved_catalog(old: Catalog, items: Sequence[str], size: int, moved: Ints) -> Catalog:
    def rows_moved(matrix: Csr) -> Csr:
        return Csr.of(moved[cell_rows(matrix)], matrix.indices, (len(items), matrix.shape[1]), matrix.data)

    attributes = [replace(own, members=rows_moved(own.members), catalog_size=size) for own in old.attributes]
    providers = old.providers and replace(old.providers, links=rows_moved(old.providers.links))
    excluded = None if old.excluded is None else np.isin(np.arange(len(items)), moved[old.excluded])
    return (
        Catalog(items, size, None, providers, chosen=old.chosen)
        .with_attributes(attributes)
        .excluding(excluded)
    )
