"""The four ways to give groups: one table, two tables, labels on items, or a column of numbers per group."""

from collections.abc import Iterator

import polars as pl

from provfair.data.groups import POPULARITY, is_popularity
from provfair.errors import OptionError
from provfair.io.id_match import Match
from provfair.io.ids import Ids, union
from provfair.io.providers.cells import provider_id, split_cells
from provfair.io.providers.columns import (
    joining_columns,
    named_group_columns,
    only_group_column,
    provider_columns,
)
from provfair.io.providers.counts import (
    label_counts,
    numeric_counts,
    own_groups,
    provider_counts,
    unclaimed_labels,
)
from provfair.io.providers.labels import read_labels
from provfair.io.providers.table import ProviderTable
from provfair.io.remembered import remembered
from provfair.io.source import Source
from provfair.io.table_options import TableOptions
from provfair.io.tables.columns import Columns, by_position, find_column
from provfair.io.tables.read import read_table
from provfair.io.tables.table import Table
from provfair.options import flag_of
from provfair.text import quoted, sample

_ITEM_LABELS = "If the labels belong to the items, give --column provider=none."


def read_providers(options: TableOptions) -> ProviderTable | None:
    """None without `--providers`."""
    if (source := options.providers) is None:
        _refuse_idle(options)
        return None
    return remembered(source, options, "providers", lambda: _read(source, options))


def refuse_by_without_table(options: TableOptions) -> None:
    if options.providers is None and options.by is not None and not is_popularity(options.by):
        raise OptionError(f"--by {quoted(options.by)} needs --providers FILE, the table with that column.")


def _refuse_idle(options: TableOptions) -> None:
    if idle := options.given("attributes", "unknown", "merge", "list_separator"):
        raise OptionError(f"{flag_of(idle[0])} needs --providers FILE, the table of items.")


def _read(source: Source, options: TableOptions) -> ProviderTable:
    table = read_table(source, options)
    columns = Columns(table, "providers", options)
    by = named_group_columns(columns) if options.attributes is None else []
    item = columns.required("item", by_position(table, "item").get("item"))
    items = table.texts(item).alias("item")
    table.refuse(items.is_null(), item, "Every row needs its item: fill it in, or remove the row.")
    if options.attributes is None:
        return _from_one_table(columns, items, by)
    attributes = Columns(read_table(options.attributes, options), "attributes", options)
    return _from_two_tables(columns, items, attributes)


def _from_one_table(columns: Columns, items: pl.Series, by: list[str]) -> ProviderTable:
    table, options = columns.table, columns.options
    possible = provider_columns(columns)
    provider = columns.assign(possible[0], "provider") if len(possible) == 1 else None
    if not by and not is_popularity(options.by):
        by = [only_group_column(columns)]
    notes = list(_doubts(columns, possible))

    counts = None
    links = _links(table, items, provider, options) if provider else None
    if len(by) > 1:
        counts = numeric_counts(table, items, by, options.decimal)
    elif by:
        labels, label_notes = read_labels(table, by[0], options)
        notes += label_notes
        if provider:
            links, counts = _labelled_providers(table, items, provider, labels, options)
        else:
            counts = label_counts(items, labels, [table.texts(column) for column in possible])
    readings = (columns.reading(notes=notes),)
    return ProviderTable(table.name, union(items), ",".join(by) or None, counts, links, readings)


def _from_two_tables(columns: Columns, items: pl.Series, attributes: Columns) -> ProviderTable:
    table, options = attributes.table, columns.options
    by = named_group_columns(attributes)
    provider, key = joining_columns(columns, attributes)
    if not by and not is_popularity(options.by):
        by = [only_group_column(attributes)]
    links = _links(columns.table, items, provider, options)
    known = table.texts(key)
    table.refuse(known.is_null(), key, "Every row needs its provider: fill it in, or remove the row.")
    known = pl.select(provider=provider_id(pl.lit(known))).to_series()
    match = Match(
        "provider",
        columns.table.name,
        Ids.of(links["provider"]),
        table.name,
        union(known.filter(known != "")),
    )
    if match.misses_most_of_both:
        raise match.refusal()

    counts, notes = None, match.notes()
    if len(by) > 1:
        shares = numeric_counts(table, known, by, options.decimal)
        # Sorted, because the order in which floats are added shows in their last digits.
        counts = links.drop("group").join(shares, on="provider").sort("item", "provider", "group")
    elif by:
        labels, label_notes = read_labels(table, by[0], options)
        notes += label_notes
        remedy = "Keep one, or join the two with --merge OLD=NEW."
        one_each = known.reshape((-1, 1)).arr.to_list()
        links = _with_groups(links, own_groups(table, one_each, labels, remedy))
        counts = provider_counts(links)
    readings = columns.reading(), attributes.reading(match.summary(), notes=notes)
    return ProviderTable(columns.table.name, union(items), ",".join(by) or None, counts, links, readings)


def _doubts(columns: Columns, possible_providers: list[str]) -> Iterator[str]:
    table = columns.table
    if len(possible_providers) > 1:
        yield (
            f"The provider in {table.name} could be {sample(possible_providers)}, so there are no figures on "
            "single providers. Say which with --column provider=NAME."
        )
    if is_popularity(columns.options.by) and find_column(table, POPULARITY):
        yield f"--by popularity counts training interactions. To use that column of {table.name}, rename it."


def _labelled_providers(
    table: Table, items: pl.Series, provider: str, labels: pl.Series, options: TableOptions
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Links and counts, from rows that have both providers and labels. A label alone counts for its item."""
    providers = _provider_cells(table, provider, options)
    n_providers, n_labels = providers.list.len(), labels.list.len()
    table.refuse(
        (n_providers > 1) & (n_labels > 1) & (n_providers != n_labels),
        provider,
        f"The row has another number of labels than of providers. {_ITEM_LABELS}",
    )
    groups = own_groups(table, providers, labels, _ITEM_LABELS)
    links = _with_groups(_links(table, items, provider, options), groups)
    return links, pl.concat(
        [provider_counts(links), label_counts(*unclaimed_labels(items, providers, labels))]
    )


def _provider_cells(table: Table, column: str, options: TableOptions) -> pl.Series:
    return split_cells(table, column, options).list.eval(provider_id(pl.element())).alias("provider")


def _links(table: Table, items: pl.Series, provider: str, options: TableOptions) -> pl.DataFrame:
    links = pl.DataFrame([items, _provider_cells(table, provider, options)]).explode("provider")
    links = links.filter(pl.col("provider") != "").unique(maintain_order=True)
    return links.with_columns(group=pl.lit(None, pl.String))


def _with_groups(links: pl.DataFrame, groups: pl.DataFrame) -> pl.DataFrame:
    return links.drop("group").join(groups, on="provider", how="left")
