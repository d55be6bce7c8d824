"""Cells that hold several providers or labels, or a word for none."""

import json
import re
from contextlib import suppress

import polars as pl

from provfair.io.table_options import TableOptions
from provfair.io.tables.table import Table

MISSING = frozenset({"", "unknown", "none", "n/a", "null", "#n/a", "nan", "<na>", "\\n", "-", "?"})

# A list as Python, NumPy or JSON prints it.
_MEMBER = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|None|nan|null"""
_PRINTED_LIST = rf"^[\[({{]\s*(?:(?:np\.str_\()?(?:{_MEMBER})\)?[,\s]*)*[\])}}]$"


def split_cells(table: Table, column: str, options: TableOptions) -> pl.Series:
    """Each cell's values, trimmed. An empty cell has one empty value."""
    separator = options.list_separator or "|"
    cells = _unbracketed(table.texts(column, separator), separator).fill_null("").str.split(separator)
    return cells.list.eval(pl.element().str.strip_chars())


def provider_id(text: pl.Expr) -> pl.Expr:
    """Empty for a word such as `Unknown`, which would else be one person behind many items."""
    return (
        pl.when(text.str.to_lowercase().is_in(MISSING)).then(pl.lit("")).otherwise(text.str.normalize("NFC"))
    )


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
