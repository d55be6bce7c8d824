"""Whether a provider table holds only the listed items, so that its shares would be the lists' own."""

from dataclasses import replace

import polars as pl

from provfair.data.catalog import Catalog
from provfair.io.ids.codes import without
from provfair.io.providers.table import ItemTable, ProviderTable
from provfair.io.tables.names import fit

# A whole catalog may lack a few old items that the training interactions name.
_ITEMS_PER_STRAY = 100


def marked_if_partial(
    catalog: Catalog, providers: ProviderTable | None, listed: pl.Series, trained: pl.Series
) -> Catalog:
    """`listed` and `trained` are the distinct items of the lists and of the training interactions."""
    if providers is None:
        return catalog
    tables = (table for table in providers.tables if _is_partial(table, listed, trained, catalog.size))
    partial = {name for table in tables for name in providers.attributes_from(table)}
    return catalog.with_attributes(
        [replace(groups, partial=True) if groups.by in partial else groups for groups in catalog.attributes]
    )


def _is_partial(table: ItemTable, listed: pl.Series, trained: pl.Series, catalog_size: int) -> bool:
    report = table.reports[0]
    unused = [name for name in report.columns if name not in report.roles]
    has_users = any(fit(name, "user") for name in unused)
    is_lists = has_users and any(fit(name, "rank") == 3 or fit(name, "score") > 1 for name in unused)
    if not is_lists and len(without(table.items, listed)):
        return False
    if not len(trained):
        return has_users
    return _ITEMS_PER_STRAY * len(without(without(trained, table.items), listed)) > catalog_size
