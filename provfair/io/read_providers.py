"""The four ways to give groups: one table, two tables, labels on items, or a column of numbers per group."""

import polars as pl

from provfair.errors import InputError, OptionError
from provfair.io.group_columns import (
    by_popularity,
    joining_columns,
    named_group_columns,
    only_group_column,
    provider_columns,
)
from provfair.io.id_match import Match
from provfair.io.ids import Ids, union
from provfair.io.labels import read_labels, split_cells
from provfair.io.provider_table import ProviderTable
from provfair.io.remembered import remembered
from provfair.io.source import Source
from provfair.io.table_options import TableOptions
from provfair.io.tables.columns import Columns, by_position
from provfair.io.tables.numbers import read_numbers
from provfair.io.tables.read import read_table
from provfair.io.tables.table import Table
from provfair.options import flag_of
from provfair.text import quoted, sample

_NO_GROUP = pl.lit(None, pl.String).alias("group")
_ITEM_LABELS = "If the labels belong to the items, give --column provider=none."


def read_providers(options: TableOptions) -> ProviderTable | None:
    """None without `--providers`."""
    if (source := options.providers) is None:
        _refuse_idle(options)
        return None
    return remembered(source, options, "providers", lambda: _read(source, options))


def refuse_by_without_table(options: TableOptions) -> None:
    if options.providers is None and options.by is not None and not by_popularity(options):
        raise OptionError(f"--by {quoted(options.by)} needs --providers FILE, the table with that column.")


def _refuse_idle(options: TableOptions) -> None:
    for name in ("attributes", "unknown", "merge", "list_separator"):
        value = getattr(options, name)
        if value is not None and not (isinstance(value, tuple | list) and not value):
            raise OptionError(f"{flag_of(name)} needs --providers FILE, the table of items.")


def _read(source: Source, options: TableOptions) -> ProviderTable:
    table = read_table(source, options)
    columns = Columns(table, "providers", options)
    by = named_group_columns(columns) if options.attributes is None else []
    item = columns.required("item", by_position(table, "item").get("item"))
    items = table.texts(item).alias("item")
    table.refuse(items.is_null(), item, "Every row needs its item: fill it in, or remove the row.")
    if options.attributes is None:
        return _from_one_table(columns, items, by)
    return _from_two_tables(
        columns, items, Columns(read_table(options.attributes, options), "attributes", options)
    )


def _from_one_table(columns: Columns, items: pl.Series, by: list[str]) -> ProviderTable:
    table, options = columns.table, columns.options
    possible = provider_columns(columns)
    provider = columns.assign(possible[0], "provider") if len(possible) == 1 else None
    if not by and not by_popularity(options):
        by = [only_group_column(columns)]
    notes = []
    if len(possible) > 1:
        notes.append(
            f"The provider in {table.name} could be {sample(possible)}, so there are no figures on single "
            "providers. Say which with --column provider=NAME."
        )

    counts = None
    links = _links(table, items, provider, options).with_columns(_NO_GROUP) if provider else None
    if len(by) > 1:
        counts = _numeric_counts(table, items, by, options, "item").rename({"key": "item"})
    elif by:
        labels, idle = read_labels(table, by[0], options)
        notes += idle
        if links is None:
            counts = _item_counts(
                pl.DataFrame([items, labels.alias("group")]), [table.texts(c) for c in possible]
            )
        else:
            assert provider is not None
            rows = _paired(table, provider, labels, options).with_columns(items)
            links = links.drop("group").join(
                _own_groups(table, rows, _ITEM_LABELS), on="provider", how="left"
            )
            unnamed = rows.filter(pl.col("provider").list.join("") == "").select("item", "group")
            counts = pl.concat([_provider_counts(links), _item_counts(unnamed, [])])
    reading = columns.reading(notes=notes)
    return ProviderTable(table.name, union(items), _attribute(table, by), counts, links, (reading,))


def _from_two_tables(columns: Columns, items: pl.Series, attributes: Columns) -> ProviderTable:
    table, options = attributes.table, columns.options
    by = named_group_columns(attributes)
    provider, key = joining_columns(columns, attributes)
    if not by and not by_popularity(options):
        by = [only_group_column(attributes)]
    links = _links(columns.table, items, provider, options)
    known = table.texts(key).str.normalize("NFC")
    table.refuse(known.is_null(), key, "Every row needs its provider: fill it in, or remove the row.")
    match = Match("provider", columns.table.name, Ids.of(links["provider"]), table.name, union(known))
    if match.misses_most_of_both:
        raise match.refusal()

    counts, notes = None, match.notes()
    if len(by) == 1:
        labels, idle = read_labels(table, by[0], options)
        rows = pl.DataFrame({"provider": known, "group": labels}).with_columns(pl.concat_list("provider"))
        own = _own_groups(table, rows, "Keep one, or join the two with --merge OLD=NEW.")
        links = links.join(own, on="provider", how="left")
        counts, notes = _provider_counts(links), notes + idle
    else:
        if by:
            shares = _numeric_counts(table, known, by, options, "provider")
            counts = links.join(shares, left_on="provider", right_on="key").sort("item", "provider", "group")
        links = links.with_columns(_NO_GROUP)
    readings = columns.reading(), attributes.reading(match.summary(), notes=notes)
    return ProviderTable(columns.table.name, union(items), _attribute(table, by), counts, links, readings)


def _attribute(table: Table, by: list[str]) -> str | None:
    return ",".join(by) or None


def _provider_cells(table: Table, column: str, options: TableOptions) -> pl.Series:
    return split_cells(table, column, options).list.eval(pl.element().str.normalize("NFC")).alias("provider")


def _links(table: Table, items: pl.Series, provider: str, options: TableOptions) -> pl.DataFrame:
    links = pl.DataFrame([items, _provider_cells(table, provider, options)]).explode("provider")
    return links.filter(pl.col("provider") != "").unique(maintain_order=True)


def _paired(table: Table, provider: str, labels: pl.Series, options: TableOptions) -> pl.DataFrame:
    """Each row's providers and labels. Several of both are paired by position, so must be as many."""
    providers = _provider_cells(table, provider, options)
    n_providers, n_labels = providers.list.len(), labels.list.len()
    table.refuse(
        (n_providers > 1) & (n_labels > 1) & (n_providers != n_labels),
        provider,
        f"The row has another number of labels than of providers. {_ITEM_LABELS}",
    )
    return pl.DataFrame([providers, labels.alias("group")])


def _own_groups(table: Table, rows: pl.DataFrame, remedy: str) -> pl.DataFrame:
    """The one group of each labelled provider. A single provider or label goes with all beside it."""
    size = pl.max_horizontal(pl.col("provider").list.len(), pl.col("group").list.len())
    pairs = (
        rows.select("provider", "group", line=table.lines, place=pl.int_ranges(size))
        .explode("place")
        .select(
            *(pl.col(c).list.get(pl.col("place") % pl.col(c).list.len()) for c in ("provider", "group")),
            "line",
        )
        .filter(pl.col("provider") != "", pl.col("group").is_not_null())
        .unique(["provider", "group"], keep="first", maintain_order=True)
    )
    torn = pairs.filter(pl.col("provider").is_duplicated())
    if len(torn):
        (provider, one, line), (_, other, other_line) = (
            torn.filter(provider=torn[0, "provider"]).head(2).rows()
        )
        raise InputError(
            f"{table.name}: the provider {quoted(provider)} is {quoted(one)} on {table.unit} {line} and "
            f"{quoted(other)} on {table.unit} {other_line}. A provider has one label. {remedy}"
        )
    return pairs.drop("line")


def _provider_counts(links: pl.DataFrame) -> pl.DataFrame:
    return links.drop_nulls("group").group_by("item", "group").len("count")


def _item_counts(rows: pl.DataFrame, told_apart_by: list[pl.Series]) -> pl.DataFrame:
    """A label counts as often as it stands in a cell. Another row adds to that only for another provider."""
    marks = {f"mark {place}": mark for place, mark in enumerate(told_apart_by)}
    labels = rows.with_columns(**marks).with_row_index("row").explode("group").drop_nulls("group")
    per_row = labels.group_by("row", "item", "group", *marks).len("count")
    per_provider = per_row.group_by("item", "group", *marks).agg(pl.max("count"))
    return per_provider.group_by("item", "group").agg(pl.sum("count"))


def _numeric_counts(
    table: Table, keys: pl.Series, by: list[str], options: TableOptions, noun: str
) -> pl.DataFrame:
    """`key`, `group` and `count`, from one column of numbers for each group."""
    remedy = "With several columns in --by, each holds a group's share or number of providers, or is empty."
    columns = []
    for name in by:
        numbers = read_numbers(table, name, options.decimal, remedy).fill_nan(None).fill_null(0)
        table.refuse((numbers < 0) | numbers.is_infinite(), name, remedy)
        columns.append(numbers)
    rows = pl.DataFrame(
        {"key": keys, "count": pl.select(pl.concat_list(columns)).to_series(), "line": table.lines}
    )
    rows = rows.filter(pl.col("count").list.sum() > 0).unique(
        ["key", "count"], keep="first", maintain_order=True
    )
    torn = rows.filter(pl.col("key").is_duplicated())
    if len(torn):
        key = torn[0, "key"]
        line, other_line = torn.filter(key=key)["line"].head(2)
        raise InputError(
            f"{table.name}: the {noun} {quoted(key)} has different numbers on {table.unit}s {line} and "
            f"{other_line}. Give each {noun} one row."
        )
    cells = rows.select("key", "count", group=pl.lit(by, pl.List(pl.String))).explode("count", "group")
    return cells.filter(pl.col("count") > 0)
