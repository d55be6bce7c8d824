"""Cells such as `Ann Lee, Bo Kim`, which may be one value or several. Only `--list-separator` can say."""

import polars as pl

from provfair.core.spelling import option
from provfair.io.tables.table import Table

_PUNCTUATION = (";", ",", "/")
_CONJUNCTIONS = (" & ", " and ")
_ANY_MARK = r"\s*(?:[;,/]\s*(?:(?:&|and) )?| & | and )"
_SEVERAL_MARKS = "\x1f"
# Rarer than this, values with only one familiar part are names such as `Anchor Books/Doubleday`.
_VALUES_PER_ODD_NAME = 100


def joined_values(cells: pl.Series, known: pl.Series, are_labels: bool) -> dict[str, str]:
    """The values that seem to be several joined together, each with its separator.

    `cells` hold lists of values, and `known` are all the distinct labels or providers.
    """
    # A table that has lists already would have used them for `Simon & Garfunkel`.
    has_lists = (cells.list.len() > 1).any()
    marks = _PUNCTUATION if has_lists else (*_PUNCTUATION, *_CONJUNCTIONS, *[" "] * are_labels)
    left = known.filter(known.str.contains_any(list(marks)))
    if left.is_empty():
        return {}
    left = left.filter(left.is_in(cells.explode().implode()))
    joined: dict[str, str] = {}
    for mark in (*marks, _SEVERAL_MARKS):
        found = _joined_by(mark, left, known, are_labels)
        joined |= dict.fromkeys(found, mark)
        left = left.filter(~left.is_in(found.implode()))
    return joined


def refuse_joined(
    table: Table, column: str, cells: pl.Series, joined: dict[str, str], noun: str, other: str | None = None
) -> None:
    """`other` is another column that `--list-separator` would split as well."""
    if not joined:
        return
    mark, *other_marks = set(joined.values())
    remedy = f"give {option('list_separator', 'space' if mark == ' ' else repr(mark))}"
    if other_marks or mark == _SEVERAL_MARKS or (other and _splits(table, other, column, mark)):
        remedy = "put | between them in the file, since no one separator fits the whole table"
    table.refuse(
        cells.list.eval(pl.element().is_in(list(joined))).list.any(),
        column,
        f"Its parts look like {noun}s too. If it names several {noun}s, {remedy}. If it is one {noun}, "
        f"give {option('list_separator', repr('|'))}.",
    )


def _joined_by(mark: str, values: pl.Series, known: pl.Series, are_labels: bool) -> pl.Series:
    """The values that this separator seems to join.

    A value is surely joined if each of its parts is also a value. It is likely joined if one part is, or
    occurs at several positions; these count only when there are many of them.
    """
    value, part = pl.col("value"), pl.col("part")
    marked = value.str.replace_all(_ANY_MARK, mark) if mark == _SEVERAL_MARKS else value
    parts = (
        values.to_frame("value")
        .with_columns(part=marked.str.split(mark))
        .filter(part.list.len() > 1)
        .with_columns(place=pl.int_ranges(part.list.len()))
        .explode("part", "place")
        .with_columns(part.str.strip_chars().str.to_lowercase())
        .filter(part != "")
        .with_columns(
            alone=part.is_in(known.str.to_lowercase().implode()),
            moves=pl.col("place").n_unique().over("part") > 1,
        )
    )
    # Full names and numbered ids, unlike the halves of `James, Henry`.
    are_whole = part.str.contains(r"\S \S|\d").all() & pl.lit(not are_labels)
    is_list_mark = mark == ";" or (are_labels and mark == ",")
    found = parts.group_by("value").agg(
        sure=pl.all("alone") & (pl.len() > 1),
        likely=(pl.col("alone") | pl.col("moves")).any() & (are_whole | is_list_mark),
    )
    are_many = _VALUES_PER_ODD_NAME * found["likely"].sum() > len(known)
    return found.filter(pl.col("sure") | (pl.col("likely") & are_many))["value"]


def _splits(table: Table, other: str, column: str, mark: str) -> bool:
    """Whether the separator would split another column too, and not into matching pairs."""
    own, theirs = (table.texts(name).str.count_matches(mark, literal=True) for name in (column, other))
    return ((theirs > 0) & theirs.ne_missing(own)).any()
