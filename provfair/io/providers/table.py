"""What the provider table says, and the catalog that follows from it."""

from dataclasses import dataclass

import polars as pl

from provfair.core.errors import InputError
from provfair.core.spelling import option
from provfair.core.text import quoted
from provfair.data.arrays import Csr
from provfair.data.catalog import Catalog, Providers
from provfair.data.groups import Credit, Groups, label_key
from provfair.io.ids.codes import id_series, positions
from provfair.io.tables.columns import TableReport


@dataclass(frozen=True, eq=False)
class ProviderTable:
    """The same facts, whichever of the four ways gave them.

    Attributes:
        items: every item that the table names, once.
        by: the attribute, or None when the groups are by popularity.
        counts: `item`, `group` and `count`, the number of the item's providers in the group.
        links: distinct rows of `item`, `provider`, and the provider's own `group` or null.
    """

    name: str
    items: pl.Series
    by: str | None
    counts: pl.DataFrame | None
    links: pl.DataFrame | None
    reports: tuple[TableReport, ...]

    def catalog(self, items: pl.Series, size: int, credit: Credit | None) -> Catalog:
        """The catalog of these items, the first `size` of which are the catalog proper."""
        groups = None if self.counts is None else self._groups(self.counts, items, size, credit or "item")
        providers = None if self.links is None else _providers(self.links, items, groups)
        return Catalog(items.to_list(), size, groups, providers)

    def _groups(self, counts: pl.DataFrame, items: pl.Series, size: int, credit: Credit) -> Groups:
        assert self.by is not None
        counts = _numbered(counts, items)
        names = sorted(counts.filter(pl.col("item") < size)["group"].unique(), key=label_key)
        if len(names) < 2:
            found = (
                f"Every labelled item is in the group {quoted(names[0])}" if names else "No item has a group"
            )
            raise InputError(
                f"{found} of {quoted(self.by)} in {self.name}, and it takes two groups to compare. If "
                f"another column holds the groups, name it with {option('by')}. Else check "
                f"{option('unknown')} and {option('merge')}."
            )
        counts = counts.filter(pl.col("group").is_in(names))
        cells = counts["item"].to_numpy(), positions(counts["group"], id_series(names))
        matrix = Csr.of(*cells, (len(items), len(names)), counts["count"].cast(pl.Float64).to_numpy())
        return Groups(self.by, tuple(names), matrix, size, credit)


def _providers(links: pl.DataFrame, items: pl.Series, groups: Groups | None) -> Providers | None:
    links = _numbered(links, items)
    providers = links.unique("provider").sort("provider")
    if providers.is_empty():
        return None
    cells = links["item"].to_numpy(), positions(links["provider"], providers["provider"])
    return Providers(
        providers["provider"].to_list(),
        Csr.of(*cells, (len(items), len(providers))),
        positions(providers["group"], id_series(groups.names if groups else ())),
    )


def _numbered(rows: pl.DataFrame, items: pl.Series) -> pl.DataFrame:
    """The rows of these items, with numbers in place of their ids."""
    return rows.with_columns(item=pl.Series(positions(rows["item"], items))).filter(pl.col("item") >= 0)
