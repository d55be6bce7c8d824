"""From the cells of a table to each provider's group, and each item's number of providers in each group."""

from typing import Any

import polars as pl

from provfair.core.errors import InputError
from provfair.core.spelling import option
from provfair.core.text import quoted
from provfair.io.providers.checks import intersection_hint, refuse_coded_attributes
from provfair.io.tables.numbers import read_numbers
from provfair.io.tables.table import Table


def links_of(items: pl.Series, providers: pl.Series) -> pl.DataFrame:
    """Distinct rows of `item` and `provider`."""
    links = pl.DataFrame([items, providers]).explode("provider")
    return links.filter(pl.col("provider") != "").unique(maintain_order=True)


def provider_groups(table: Table, providers: pl.Series, labels: pl.Series, remedy: str) -> pl.DataFrame:
    """`provider` and `group`, for each provider that has a label.

    Each row has a list of providers and one of labels, paired by position. A list of one is repeated.
    """
    rows = pl.DataFrame({"provider": providers, "group": labels, "line": table.lines})
    both = pl.col("provider", "group")
    pairs = (
        rows.with_columns(place=pl.int_ranges(pl.max_horizontal(both.list.len())))
        .explode("place")
        .select(both.list.get(pl.col("place") % both.list.len()), "line")
        .filter(pl.col("provider") != "", pl.col("group").is_not_null())
        .unique(["provider", "group"], keep="first", maintain_order=True)
    )
    if conflict := _first_conflict(pairs, "provider"):
        (provider, one, line), (_, other, other_line) = conflict
        raise InputError(
            f"{table.name}: the provider {quoted(provider)} is {quoted(one)} on {table.unit} {line} and "
            f"{quoted(other)} on {table.unit} {other_line}. A provider has one label. {remedy}"
        )
    return pairs.drop("line")


def provider_counts(links: pl.DataFrame, groups: pl.DataFrame) -> pl.DataFrame:
    return links.join(groups, on="provider").group_by("item", "group").len("count")


def numeric_counts(table: Table, ids: pl.Series, by: list[str], decimal: str | None) -> pl.DataFrame:
    """From one column of numbers for each group. `ids` are named `item` or `provider`, and stay so."""
    remedy = (
        f"With several columns in {option('by')}, each holds a group's share or number of providers, or is "
        "empty."
    )
    if_labels = f"{remedy} {intersection_hint(by)}"
    columns = [read_numbers(table, name, decimal, if_labels).fill_nan(None).fill_null(0) for name in by]
    for name, numbers in zip(by, columns, strict=True):
        table.refuse((numbers < 0) | numbers.is_infinite(), name, remedy)
    refuse_coded_attributes(table, by, pl.DataFrame(dict(zip(by, columns, strict=True))))
    rows = (
        ids.to_frame()
        .with_columns(count=pl.concat_list(columns), line=table.lines)
        .filter(pl.col("count").list.sum() > 0, pl.col(ids.name) != "")
        .unique([ids.name, "count"], keep="first", maintain_order=True)
    )
    if conflict := _first_conflict(rows, ids.name):
        (name, _, line), (_, _, other_line) = conflict
        raise InputError(
            f"{table.name}: the {ids.name} {quoted(name)} has different numbers on {table.unit}s {line} and "
            f"{other_line}. Give each {ids.name} one row."
        )
    cells = rows.select(ids.name, "count", group=pl.lit(by, pl.List(pl.String))).explode("count", "group")
    return cells.filter(pl.col("count") > 0)


def _first_conflict(rows: pl.DataFrame, key: str) -> list[tuple[Any, ...]]:
    """The first two rows that have the same key, if any do."""
    repeated = rows.filter(pl.col(key).is_duplicated())
    return repeated.filter(pl.col(key) == pl.first(key)).head(2).rows()
