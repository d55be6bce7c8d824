"""Checks that refuse a provider table which would otherwise be misread without an error."""

import re
import shlex

import polars as pl

from provfair.core.errors import InputError, OptionError
from provfair.core.spelling import option
from provfair.core.text import quoted, sample
from provfair.data.groups import POPULARITY
from provfair.io.providers.cells import is_no_label
from provfair.io.tables import where
from provfair.io.tables.categories import is_no_accident
from provfair.io.tables.columns import Columns
from provfair.io.tables.header import is_total
from provfair.io.tables.names import Role, find_column, fit, is_identifier, words_of
from provfair.io.tables.numbers import are_numbers
from provfair.io.tables.table import RECIPES, Table

_ABOUT_PROVIDER = re.compile(r"(is|has|n|num|number|count|total|best|top) .*")
_ATTRIBUTE = re.compile(
    r"(.* )?(gender|sex|age|race|ethnicity|nationality|country|continent|region|language|genre|category"
    r"|tier|type|class|status|size|level|group|code|id)"
)
_GROUP = re.compile(
    r"\b(f|m|(fe)?males?|(wo)?m[ae]n|m(in|aj)ority|head|tail|n|num|count|share|pct|percent)\b"
)
_FLAG_OR_COUNT = r"(?i)^(\d\d?(\.0)?|true|false|yes|no|[tfyn])$"
_FEW_VALUES = 10


def check_ids(columns: Columns, column: str, role: Role) -> None:
    """An id is not a constant, a fraction or a flag, unless the user named its column."""
    table = columns.table
    ids = table.texts(column).drop_nulls()
    if columns.chosen(role) or ids.is_empty():
        return
    numbers = ids.str.replace(r"^(\d),(\d+)$", "$1.$2").cast(pl.Float64, strict=False)
    if len(ids) > 2 and (ids == ids[0]).all():
        found = f"is {quoted(ids[0])} in every row"
    elif not numbers.has_nulls() and (fractions := numbers.fill_nan(0) % 1 > 0).any():
        found = f"holds fractions, such as {sample(ids.filter(fractions), 3)}"
    elif role == "provider" and _is_named(column, _ABOUT_PROVIDER) and _are_flags_or_counts(ids):
        found = f"holds flags or counts, such as {sample(ids.unique(maintain_order=True), 3)}"
    else:
        return
    is_optional = role == "provider" and columns.options.attributes is None
    or_none = f", or {option('column', 'provider=none')} if there is none" if is_optional else ""
    choice = f"{columns.kind}.{role}={'NAME' if table.headed else 'NUMBER'}"
    raise InputError(
        f"{table.name}: {table.called(column)} {found}, so it does not look like the {role}. "
        f"{columns.listing()} Name the {role}'s column, even if it is this one, with "
        f"{option('column', choice)}{or_none}."
    )


def refuse_totals(table: Table, key: str) -> None:
    """The reader drops a final row of totals from text tables. Any other would count as an id."""
    ids = table.texts(key)
    for row in ids.str.contains(r"(?i)^(grand )?(totals?|sum):?$").arg_true():
        cells = {name: table.texts(name) for name in table.columns if name != key}
        filled = {name: texts[row] for name, texts in cells.items() if texts[row] is not None}
        if is_total([ids[row], *filled.values()]) and any(
            (cells[n] == v).sum() == 1 for n, v in filled.items()
        ):
            raise InputError(f"{table.place(row)} looks like a row of totals. Remove it.")


def refuse_popularity_column(columns: Columns) -> None:
    """`by=popularity` is ambiguous if a column of that name holds categories, and not a score like TMDB's."""
    table = columns.table
    if not (column := find_column(table.columns, POPULARITY)):
        return
    values = table.texts(column).drop_nulls()
    if len(values) and (not are_numbers(table, column) or _are_flags_or_counts(values)):
        raise OptionError(
            f"{option('by', 'popularity')} could mean the column {quoted(column)} of {table.name}, or the "
            f"head and tail by training interactions. Rename the column. Then {option('by', 'NAME')} uses "
            f"it, and {option('by', 'popularity')} counts interactions."
        )


def refuse_blended_labels(columns: Columns, key: str, by: str) -> None:
    """Stop if an unused column, such as a market, a feature or a weight, tells an id's labels apart."""
    table, owner = columns.table, columns.roles[key]
    if not table.cells[key].is_duplicated().any():
        return
    has_provider = owner == "item" and "provider" in columns.roles.values()
    labels = pl.DataFrame({"id": table.texts(key), "label": table.texts(by)})
    n_labels, n_values = (pl.col(name).n_unique().over("id") for name in ("label", "value"))
    for name in (name for name in columns.free if not (fit(name, "provider") or name in columns.reserved)):
        rows = labels.with_columns(value=table.texts(name)).filter(
            ~is_no_label(pl.col("label").fill_null(""))
        )
        rows = rows.unique(maintain_order=True)
        mixed = rows.filter(pl.len().over("id") < n_labels * n_values)
        if len(mixed) and name not in table.tested and not _is_detail(rows, name, has_provider):
            first = mixed.filter(pl.col("id") == pl.first("id"))
            one = where.hint(columns.options.named(), name, "= 'VALUE'")
            every = where.hint(columns.options.named(columns.kind), name, "IS NOT NULL")
            raise InputError(
                f"{table.name}: the {owner} {quoted(first['id'][0])} has the labels {sample(first['label'], 3)} "
                f"where {table.called(name)} is {sample(first['value'], 3)}, and they would all count alike. If "
                f"they depend on it, measure one value at a time, with {one}. If it is the provider, give "
                f"{option('column', 'provider=' + shlex.quote(name))}. If it holds features or weights, pivot the "
                f"table to one row for each {owner}. If the labels all hold at once, give {every}. {RECIPES}"
            )


def refuse_coded_attributes(table: Table, by: list[str], numbers: pl.DataFrame) -> None:
    """`--by gender,region` on codes such as 1 and 2 would make two groups, named for the columns."""
    totals = numbers.sum_horizontal()
    totals = totals.filter(totals > 0)
    are_whole = all((column % 1 == 0).all() for column in numbers)
    if not are_whole or (totals == 1).all() or (totals == 100).all():
        return
    attributes = [name for name in by if _is_named(name, _ATTRIBUTE)]
    # `minority_group` and `majority_group` are groups of one attribute.
    is_one_family = all(words_of(name)[-1:] == ["group"] for name in by)
    are_groups = all(_GROUP.search(" ".join(words_of(name))) for name in by)
    in_every_group = (numbers.filter(numbers.sum_horizontal() > 0).min_horizontal() > 0).all()
    if not are_groups and (in_every_group or (2 * len(attributes) >= len(by) and not is_one_family)):
        raise OptionError(
            f"{table.name}: {sample(by)} look like attributes with numbers for labels, but "
            f"{option('by', 'A,B')} takes one column of shares or counts for each group. "
            f"{intersection_hint(by)} If they do count each group's providers, give them a header that says "
            "so, as in n_female."
        )


def intersection_hint(by: list[str]) -> str:
    joined = option("by", quoted("+".join(by)))
    return f"For the intersections of their labels, give {joined}; or repeat {option('by')} for each."


def _is_detail(rows: pl.DataFrame, name: str, has_provider: bool) -> bool:
    """Whether a column only says more about each label, as a film's country does about its continent.

    A market or a feature does not: most ids have a row for each of its values.
    """
    n_ids, n_values = rows["id"].n_unique(), rows["value"].n_unique()
    has_all_labels = rows.n_unique(["id", "label"]) == n_ids * rows["label"].n_unique()
    if rows.n_unique(["id", "value"]) > n_ids * max(n_values / 2, 1.5) or has_all_labels:
        return False
    is_shown = is_no_accident(rows["label"].unique_counts().to_list(), len(rows) - n_values)
    return has_provider or (
        rows.n_unique(["value", "label"]) == n_values and (is_shown or is_identifier(name))
    )


def _is_named(name: str, pattern: re.Pattern[str]) -> bool:
    return bool(pattern.fullmatch(" ".join(words_of(name))))


def _are_flags_or_counts(texts: pl.Series) -> bool:
    return texts.n_unique() <= _FEW_VALUES and texts.str.contains(_FLAG_OR_COUNT).all()
