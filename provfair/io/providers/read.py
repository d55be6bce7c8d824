"""The four ways to give groups: one table, two tables, labels on items, or a column of numbers per group."""

import polars as pl

from provfair.core.errors import InputError, OptionError
from provfair.core.limits import MAX_GROUPS
from provfair.core.options import each
from provfair.core.spelling import option
from provfair.core.text import quoted, sample
from provfair.data.groups import is_popularity
from provfair.io.ids.codes import Ids, union
from provfair.io.ids.match import Match
from provfair.io.providers.cells import provider_cells, provider_id
from provfair.io.providers.checks import check_ids, refuse_popularity_column, refuse_totals
from provfair.io.providers.columns import (
    GroupColumns,
    group_columns,
    joining_columns,
    named_group_columns,
    provider_columns,
)
from provfair.io.providers.counts import (
    intersected,
    links_of,
    numeric_counts,
    provider_counts,
    provider_groups,
    with_groups,
)
from provfair.io.providers.joined import joined_values, refuse_joined
from provfair.io.providers.labels import read_labels
from provfair.io.providers.one_table import LabelledItems
from provfair.io.providers.table import ProviderTable
from provfair.io.tables.columns import Columns, by_position
from provfair.io.tables.names import Role
from provfair.io.tables.options import TableOptions
from provfair.io.tables.read import read_table


def read_providers(options: TableOptions) -> ProviderTable | None:
    """None without `--providers`."""
    if options.providers is None:
        if unused := options.given("attributes", "unknown", "merge", "list_separator"):
            raise OptionError(f"{option(unused[0])} needs {option('providers', 'FILE')}, the table of items.")
        return None
    table = read_table(each(options.providers)[0], options)
    columns = Columns(table, "providers", options)
    by = named_group_columns(columns) if options.attributes is None else GroupColumns([])
    item = columns.required("item", by_position(table, "item").get("item"))
    items = _keys(columns, item, "item")
    if options.attributes is None:
        found = _from_one_table(columns, item, items, by)
    else:
        attributes = Columns(read_table(options.attributes, options, "attributes"), "attributes", options)
        found = _from_two_tables(columns, items, attributes)
    if found.counts is not None and (n_groups := found.counts["group"].n_unique()) > MAX_GROUPS:
        raise InputError(
            f"{option('by', quoted(found.by))} gives {n_groups:,} groups, and the limit is {MAX_GROUPS}. "
            f"Name fewer columns, or join labels with {option('merge')}."
        )
    return found


def refuse_by_without_table(options: TableOptions) -> None:
    if options.providers is None and options.by is not None and not is_popularity(options.by):
        raise OptionError(
            f"{option('by', quoted(options.by))} needs {option('providers', 'FILE')}, the table with that "
            "column."
        )


def _from_one_table(columns: Columns, item: str, items: pl.Series, by: GroupColumns) -> ProviderTable:
    table, options = columns.table, columns.options
    possible = provider_columns(columns)
    if not table.headed and len(table.columns) == 3:  # Column 2 is the provider, unless it names features.
        by = group_columns(columns, item, by)
    provider = columns.assign(possible[0], "provider") if len(possible) == 1 else None
    by = group_columns(columns, item, by)
    notes = []
    if len(possible) > 1:
        notes.append(
            f"The provider in {table.name} could be {sample(possible)}, so there are no metrics for "
            f"single providers. Say which with {option('column', 'provider=NAME')}."
        )

    providers = _providers(columns, provider) if provider else None
    if by.are_numbers or not by.names:
        links = None if providers is None else links_of(items, providers)
        counts = numeric_counts(table, items, by.names, options.decimal) if by.are_numbers else None
    else:
        labels, label_notes = read_labels(table, by.names, options, provider)
        notes += label_notes
        rows = LabelledItems(table, items, labels)
        if provider and providers is not None:
            links, counts, of_items = rows.with_providers(provider, providers)
            notes += [
                f"{table.called(name)} in {table.name} varies within a provider, so it labels the items."
                for name in of_items
            ]
        else:
            links, counts = None, rows.item_counts()
            notes += rows.check_unused_columns(columns, counts)
    return ProviderTable(table.name, union(items), by.by, counts, links, (columns.report(notes=notes),))


def _from_two_tables(columns: Columns, items: pl.Series, attributes: Columns) -> ProviderTable:
    table, options = attributes.table, columns.options
    by = named_group_columns(attributes)
    provider, key = joining_columns(columns, attributes)
    known = pl.select(provider=provider_id(pl.lit(_keys(attributes, key, "provider")))).to_series()
    by = group_columns(attributes, key, by)
    named = union(known.filter(known != ""))
    links = links_of(items, _providers(columns, provider, named))
    match = Match("provider", columns.table.name, Ids.of(links["provider"]), table.name, named)
    if match.misses_most_of_both:
        raise match.refusal()

    counts, notes = None, match.notes()
    if by.are_numbers:
        shares = numeric_counts(table, known, by.names, options.decimal)
        # Sorted, because the order in which floats are added shows in their last digits.
        counts = links.drop("group").join(shares, on="provider").sort("item", "provider", "group")
    elif by.names:
        labels, label_notes = read_labels(table, by.names, options)
        notes += label_notes
        remedy = f"Keep one, or if they mean the same, join them with {option('merge', 'OLD=NEW')}."
        one_each = known.reshape((-1, 1)).arr.to_list()
        groups = [provider_groups(table, one_each, each, remedy) for each in labels.values()]
        links = with_groups(links, intersected(groups, "provider"))
        counts = provider_counts(links)
    reports = columns.report(), attributes.report(match.summary(), notes=notes)
    return ProviderTable(columns.table.name, union(items), by.by, counts, links, reports)


def _keys(columns: Columns, column: str, role: Role) -> pl.Series:
    """The ids that a table describes, one in each row."""
    table = columns.table
    ids = table.texts(column).alias(role)
    table.refuse(ids.is_null(), column, f"Every row needs its {role}: fill it in, or remove the row.")
    check_ids(columns, column, role)
    refuse_totals(table, column)
    refuse_popularity_column(columns)
    return ids


def _providers(columns: Columns, column: str, named: pl.Series | None = None) -> pl.Series:
    """Each row's list of providers. `named` are those in the table of attributes."""
    table, options = columns.table, columns.options
    cells = provider_cells(table, column, options)
    if options.list_separator is None:
        known = union(cells.explode(), *([] if named is None else [named]))
        refuse_joined(table, column, cells, joined_values(cells, known, are_labels=False), "provider")
    check_ids(columns, column, "provider")
    return cells
