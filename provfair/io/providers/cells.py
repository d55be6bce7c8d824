"""Cells that hold several providers or labels, or a placeholder such as "N/A" for none."""

import json
import re
from contextlib import suppress

import polars as pl

from provfair.core.spelling import option
from provfair.core.text import quoted
from provfair.data.placeholders import MARKS, NO_LABEL, NO_PROVIDER, SPREADSHEET_ERROR
from provfair.io.tables.delimited import SPELLED_OUT
from provfair.io.tables.options import TableOptions
from provfair.io.tables.table import Table

TOKEN_SEQ = ":token_seq"
"""RecBole's mark on the name of a column whose cells hold several values."""

# A list as Python, NumPy or JSON prints it.
_MEMBER = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|None|nan|null"""
_PRINTED_LIST = rf"^[\[({{]\s*(?:(?:np\.str_\()?(?:{_MEMBER})\)?[,\s]*)*[\])}}]$"


def list_separator(asked: str | None) -> str:
    return SPELLED_OUT.get(asked, asked) if asked else "|"


def split_cells(table: Table, column: str, options: TableOptions) -> pl.Series:
    """Each cell's values, trimmed. An empty cell has one empty value."""
    separator = list_separator(options.list_separator or _declared_separator(table, column))
    # A space inside a member of a real list, as in ['North America'], separates nothing.
    mark = "|" if separator == " " else separator
    texts = table.texts(column, mark).fill_null("")
    cells = _unbracketed(texts, mark)
    if separator == " " and table.cells[column].dtype != pl.List:
        cells = cells.zip_with(cells != texts, texts.str.replace_all(r"\s+", mark))
    values = cells.str.split(mark)
    if separator != "|":  # Else `N/A` or `not specified` would fall apart.
        whole = pl.lit(texts)
        values = pl.select(
            pl.when(is_no_label(whole)).then(pl.concat_list(whole)).otherwise(values)
        ).to_series()
    return values.list.eval(pl.element().str.strip_chars())


def provider_cells(table: Table, column: str, options: TableOptions) -> pl.Series:
    return split_cells(table, column, options).list.eval(provider_id(pl.element())).alias("provider")


def provider_id(text: pl.Expr) -> pl.Expr:
    """Empty for a word such as `Unknown`, which would else be one person behind many items."""
    return pl.when(_is_one_of(text, NO_PROVIDER)).then(pl.lit("")).otherwise(text.str.normalize("NFC"))


def is_no_label(text: pl.Expr) -> pl.Expr:
    return _is_one_of(text, NO_LABEL)


def _is_one_of(text: pl.Expr, pattern: str) -> pl.Expr:
    """`is_placeholder`, for a whole column."""
    lower = text.str.to_lowercase()
    words = lower.str.replace_all(MARKS, " ").str.strip_chars()
    return words.str.contains(pattern) | lower.str.contains(SPREADSHEET_ERROR)


def _declared_separator(table: Table, column: str) -> str | None:
    """RecBole separates tokens with spaces, unless it is set up otherwise."""
    if not column.endswith(TOKEN_SEQ) or (texts := table.texts(column)).str.contains(r"\||^\[").any():
        return None
    remedy = (
        f"Say what separates its values, as in {option('list_separator', quoted(','))} or "
        f"{option('list_separator', 'space')}."
    )
    table.refuse(texts.str.contains("[,;]"), column, remedy)
    return "space"


def _unbracketed(texts: pl.Series, separator: str) -> pl.Series:
    """`['a', 'b']` and `[1, 2]` as `a|b` and `1|2`."""
    if not texts.str.contains(r"^[\[({]").any():
        return texts
    printed = texts.filter(texts.str.contains(_PRINTED_LIST)).unique()
    if len(printed):
        joined = [separator.join(map(_unquoted, re.findall(_MEMBER, cell))) for cell in printed]
        texts = texts.replace(printed, joined)
    # Bare members are a list only if the whole column agrees: `[18, 25]` is as likely a range of ages.
    bare = texts.filter(texts != "")
    if bare.str.contains(r"^\[[^\[\]]*\]$").all() and (bare.str.count_matches(",") != 1).any():
        return texts.str.strip_chars("[]").str.split(",").list.join(separator)
    return texts


def _unquoted(member: str) -> str:
    if member[0] not in "'\"":
        return ""
    with suppress(ValueError):
        return str(json.loads(member))
    return re.sub(r"\\(.)", r"\1", member[1:-1])
