"""Whether a provider table holds only the listed items, so that its shares would be the lists' own."""

from dataclasses import replace

import polars as pl

from provfair.data.catalog import Catalog
from provfair.io.ids.codes import without
from provfair.io.providers.table import ProviderTable
from provfair.io.tables.names import fit

# A whole catalog may lack a few old items that the training interactions name.
_ITEMS_PER_STRAY = 100


def marked_if_partial(
    catalog: Catalog, providers: ProviderTable | None, listed: pl.Series, trained: pl.Series
) -> Catalog:
    """`listed` and `trained` are the distinct items of the lists and of the training interactions."""
    if providers is None or catalog.groups is None:
        return catalog
    report = providers.reports[0]
    unused = [name for name in report.columns if name not in report.roles]
    has_users = any(fit(name, "user") for name in unused)
    is_lists = has_users and any(fit(name, "rank") == 3 or fit(name, "score") > 1 for name in unused)
    if not is_lists and len(without(providers.items, listed)):
        return catalog
    if len(trained):
        is_partial = _ITEMS_PER_STRAY * len(without(without(trained, providers.items), listed)) > catalog.size
    else:
        is_partial = has_users
    return replace(catalog, groups=replace(catalog.groups, partial=is_partial))
