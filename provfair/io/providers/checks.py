"""Checks that refuse a provider table which would otherwise be misread without an error."""

import re

import polars as pl

from provfair.core.errors import InputError, OptionError
from provfair.core.spelling import option
from provfair.core.text import quoted, sample
from provfair.data.groups import POPULARITY
from provfair.io.tables.columns import Columns, find_column
from provfair.io.tables.header import is_total
from provfair.io.tables.names import Role, fit, is_identifier, words_of
from provfair.io.tables.numbers import are_numbers
from provfair.io.tables.table import Table

_FEATURE = re.compile(r"(.* )?(feature|feat|attribute|attr|property|variable|field|key)( name| id| type)?")
_VALUE = re.compile(r"(.* )?(value|val|weight|share|fraction|proportion|pct|percent|relevance|count|flag)")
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
    if not (column := find_column(table, POPULARITY)):
        return
    values = table.texts(column).drop_nulls()
    if len(values) and (not are_numbers(table, column) or _are_flags_or_counts(values)):
        raise OptionError(
            f"{option('by', 'popularity')} could mean the column {quoted(column)} of {table.name}, or the "
            f"head and tail by training interactions. Rename the column. Then {option('by', 'NAME')} uses "
            f"it, and {option('by', 'popularity')} counts interactions."
        )


def refuse_long_layout(columns: Columns, key: str, by: str) -> None:
    """Refuse rows of id, feature and value, since neither of the last two alone gives the groups."""
    table = columns.table
    ids = table.texts(key)
    if ids.n_unique() == len(ids):
        return
    for other in columns.free:
        if fit(other, "provider") or other in columns.reserved:
            continue
        for feature, value in ((other, by), (by, other)):
            is_misread = _mixes_features if value == by else _ignores_values
            rows = pl.DataFrame({"id": ids, "feature": table.texts(feature), "value": table.texts(value)})
            if is_misread(table, rows := rows.drop_nulls().unique(), feature, value):
                owner = columns.roles[key]
                raise InputError(
                    f"{table.name} seems to have a row for each {owner} and feature: "
                    f"{table.called(feature)} names features such as "
                    f"{sample(rows['feature'].unique().sort(), 3)}, and {table.called(value)} holds their "
                    f"values. Pivot it to one row for each {owner} and a column for each feature, under a "
                    f"header. Then give {option('by', 'FEATURE')}, or {option('by', 'A,B')} if the features "
                    "are groups with shares."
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


def _mixes_features(table: Table, rows: pl.DataFrame, feature: str, value: str) -> bool:
    """Whether the values of several features would be taken for the labels of one attribute."""
    values_each = rows.group_by("feature").agg(pl.n_unique("value"))["value"]
    if len(values_each) < 2 or rows["id"].n_unique() == len(rows):
        return False
    if _is_named(feature, _FEATURE):
        return True
    if (table.headed and is_identifier(feature)) or 2 * (values_each > 1).sum() < len(values_each):
        return False
    are_disjoint = values_each.sum() == rows["value"].n_unique()
    are_named = not are_numbers(table, feature) or not table.headed
    return _is_named(value, _VALUE) or (are_named and (are_disjoint or are_numbers(table, value)))


def _ignores_values(table: Table, rows: pl.DataFrame, feature: str, value: str) -> bool:
    """Whether an id's labels would count alike, though each has a weight or a value of its own."""
    if not (rows.group_by("id").agg(pl.n_unique("feature", "value")).drop("id").min_horizontal() > 1).any():
        return False
    numbers = rows["value"].str.replace(",", ".").cast(pl.Float64, strict=False)
    are_shares = not numbers.has_nulls() and numbers.is_between(0, 1).all()
    is_bare = len(table.columns) == 3
    is_last = not table.headed and value == table.columns[-1] and not numbers.has_nulls()
    return (
        _is_named(feature, _FEATURE)
        or (is_bare and (are_shares or is_last))
        or (_is_named(value, _VALUE) and (is_bare or are_shares))
    )


def _is_named(name: str, pattern: re.Pattern[str]) -> bool:
    return bool(pattern.fullmatch(" ".join(words_of(name))))


def _are_flags_or_counts(texts: pl.Series) -> bool:
    return texts.n_unique() <= _FEW_VALUES and texts.str.contains(_FLAG_OR_COUNT).all()
