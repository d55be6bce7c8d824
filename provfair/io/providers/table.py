"""What the provider tables say, and the catalog that follows from them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from provfair.core.errors import InputError
from provfair.core.spelling import option
from provfair.core.text import quoted
from provfair.data.arrays import Csr
from provfair.data.catalog import Catalog, Classes, Providers, crossed
from provfair.data.groups import INTERSECTION, Credit, Groups, SliceLabels, is_popularity, label_key
from provfair.data.slice_targets import refuse_too_many_cells
from provfair.data.slices import SliceIndex
from provfair.io.ids import id_series, positions, union
from provfair.io.tables.columns import TableReport


@dataclass(frozen=True, eq=False)
class Attribute:
    """The groups of one attribute, in the same form for every layout of the provider tables.

    Attributes:
        counts: `item`, `group` and `count`, the number of the item's providers in the group.
        of_providers: `provider` and `group`, if the labels are the providers' own.
        index: the slices, if the labels depend on them. `counts` then has the number of each row's `slice`.
    """

    by: str
    counts: pl.DataFrame
    of_providers: pl.DataFrame | None = None
    index: SliceIndex | None = None


@dataclass(frozen=True, eq=False)
class ItemTable:
    """One table of items, with the table of attributes if that joins it.

    Attributes:
        items: every item that the table names, once.
        links: distinct rows of `item` and `provider`.
        names: `provider` and `name`.
        titles: `item` and `title`.
    """

    name: str
    items: pl.Series
    attributes: tuple[Attribute, ...]
    links: pl.DataFrame | None
    names: pl.DataFrame | None
    reports: tuple[TableReport, ...]
    titles: pl.DataFrame | None = None


@dataclass(frozen=True, eq=False)
class ProviderTable:
    """All tables of items. At most one of them has `links`.

    `asked` has the parts of each attribute to use: several for an intersection. A part is an attribute of a
    table, one that the run already has, or popularity. `classes` has `item` and `value` for the column of
    each quota.
    """

    tables: tuple[ItemTable, ...]
    asked: tuple[tuple[str, ...], ...]
    classes: Mapping[str, pl.DataFrame] = field(default_factory=dict)

    @cached_property
    def items(self) -> pl.Series:
        return union(*(table.items for table in self.tables))

    @property
    def reports(self) -> tuple[TableReport, ...]:
        return tuple(report for table in self.tables for report in table.reports)

    @cached_property
    def _stored(self) -> list[tuple[str, ...]]:
        """Popularity follows from the training split, so it is crossed with the others only when used."""
        stored: list[tuple[str, ...]] = []
        labelled = {
            attribute.by for table in self.tables for attribute in table.attributes
        }  # as a policy's head is
        for parts in self.asked:
            others = tuple(part for part in parts if part in labelled or not is_popularity(part))
            stored += [parts] if others == parts else [(part,) for part in others]
        return list(dict.fromkeys(stored))

    def attributes_from(self, table: ItemTable) -> set[str]:
        """The catalog's attributes that this table has a part in."""
        names = {attribute.by for attribute in table.attributes}
        return {INTERSECTION.join(parts) for parts in self._stored if names.intersection(parts)}

    def added_to(self, catalog: Catalog, items: pl.Series, credit: Credit | None) -> Catalog:
        """The catalog of these `items` with the tables' attributes first. It keeps its others by name."""
        classes = {name: _classes(links, "value", items) for name, links in self.classes.items()}
        catalog = replace(self._with_providers(catalog, items), classes={**catalog.classes, **classes})
        parts = {label_key(groups.by): groups for groups in catalog.attributes}
        for table in self.tables:
            for attribute in table.attributes:
                parts[label_key(attribute.by)] = _groups(
                    attribute, table.name, catalog, items, (attribute.by,) in self._stored
                )
        new = [crossed([parts[label_key(name)] for name in names], catalog) for names in self._stored]
        replaced = {label_key(groups.by) for groups in new}
        kept = [parts[key] for groups in catalog.attributes if (key := label_key(groups.by)) not in replaced]
        attributes = [replace(groups, credit=credit or "item") for groups in (*new, *kept)]
        chosen = tuple(map(INTERSECTION.join, self.asked)) or catalog.chosen
        is_default = chosen == tuple(groups.by for groups in attributes) or not attributes
        return replace(catalog, chosen=() if is_default else chosen).with_attributes(attributes)

    def _with_providers(self, catalog: Catalog, items: pl.Series) -> Catalog:
        """Tables that name no providers leave the catalog's own in place."""
        old, new = catalog.providers, next(filter(None, (_providers(t, items) for t in self.tables)), None)
        are_same = new is None or (old is not None and list(old.ids) == list(new.ids))
        if new and old and are_same:
            new = replace(new, names=new.names or old.names, titles=new.titles or old.titles)
        labelled = [
            replace(groups, of_providers=groups.of_providers if are_same else None)
            for groups in catalog.attributes
        ]
        return replace(catalog, providers=new or old).with_attributes(labelled)


def _groups(attribute: Attribute, table: str, catalog: Catalog, items: pl.Series, is_alone: bool) -> Groups:
    counts = _numbered(attribute.counts, items)
    names = sorted(counts.filter(pl.col("item") < catalog.size)["group"].unique(), key=label_key)
    if len(names) < 1 + is_alone:
        found = f"Every labelled item is in the group {quoted(names[0])}" if names else "No item has a group"
        raise InputError(
            f"{found} of {quoted(attribute.by)} in {table}, and it takes two groups to compare. If "
            f"another column holds the groups, name it with {option('by')}. Else check "
            f"{option('unknown')} and {option('merge')}."
        )
    counts = counts.filter(pl.col("group").is_in(names))
    cells = counts["item"].to_numpy(), positions(counts["group"], id_series(names))
    amounts = counts["count"].cast(pl.Float64).to_numpy()
    matrix, labels, by_slice = Csr.of(*cells, (len(items), len(names)), amounts), None, None
    if index := attribute.index:
        refuse_too_many_cells(len(index.keys), len(items), "items")
        rows = np.full((len(index.keys) + 1, len(items)), -1, np.int32)
        pairs, numbers = np.unique(
            counts["slice"].to_numpy() % len(rows) * len(items) + cells[0], return_inverse=True
        )
        rows.flat[pairs] = np.arange(len(pairs))
        members = Csr.of(numbers, cells[1], (len(pairs), len(names)), amounts)
        by_slice = SliceLabels.of(index, np.where(rows < 0, rows[-1], rows), members)
    if catalog.providers and attribute.of_providers is not None:
        labels = positions(_of_each(catalog.providers.ids, attribute.of_providers)["group"], id_series(names))
    return Groups(
        attribute.by,
        tuple(names),
        matrix,
        catalog.size,
        of_providers=labels,
        excluded=catalog.excluded,
        by_slice=by_slice,
    )


def _providers(table: ItemTable, items: pl.Series) -> Providers | None:
    if table.links is None or not (classes := _classes(table.links, "provider", items)).ids:
        return None
    names = (
        None if table.names is None else _of_each(classes.ids, table.names)["name"].fill_null("").to_list()
    )
    titles = {} if table.titles is None else dict(table.titles.iter_rows())
    return Providers(classes.ids, classes.links, names=names if any(names or ()) else None, titles=titles)


def _classes(links: pl.DataFrame, column: str, items: pl.Series) -> Classes:
    links = _numbered(links, items)
    ids = links[column].unique().sort()
    return Classes(
        ids.to_list(), Csr.of(links["item"].to_numpy(), positions(links[column], ids), (len(items), len(ids)))
    )


def _of_each(providers: Iterable[str], rows: pl.DataFrame) -> pl.DataFrame:
    """The row of each of these providers, with nulls where there is none."""
    return (
        id_series(providers).to_frame("provider").join(rows, on="provider", how="left", maintain_order="left")
    )


def _numbered(rows: pl.DataFrame, items: pl.Series) -> pl.DataFrame:
    """The rows of these items, with numbers in place of their ids."""
    return rows.with_columns(item=pl.Series(positions(rows["item"], items))).filter(pl.col("item") >= 0)
