"""Cells that hold several providers or labels, or a placeholder such as "N/A" for none."""

import json
import re
from contextlib import suppress

import polars as pl

from provfair.core.spelling import option
from provfair.core.text import quoted
from provfair.io.tables.dialect import SPELLED_OUT
from provfair.io.tables.options import TableOptions
from provfair.io.tables.table import Table

TOKEN_SEQ = ":token_seq"
"""RecBole's mark on the name of a column whose cells hold several values."""

# A list as Python, NumPy or JSON prints it.
_MEMBER = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|None|nan|null"""
_PRINTED_LIST = rf"^[\[({{]\s*(?:(?:np\.str_\()?(?:{_MEMBER})\)?[,\s]*)*[\])}}]$"

# Not all punctuation: `$$`, `***` and `!!!` are labels and names.
_MARKS = r"""[\s\p{Pd}\p{Ps}\p{Pe}_.,:;/?'"\p{Pi}\p{Pf}<>#…]+"""
_NOT = (
    "known|specified|defined|available|applicable|set|given|stated|provided|reported|recorded|listed|found"
    "|assigned|labell?ed|identified|determined|disclosed|declared|collected|answered|classified|categori[sz]ed"
)
_UN = (
    "known|kown|specified|defined|available|set|stated|reported|assigned|labell?ed|identified|determined"
    "|disclosed|declared|classified|categori[sz]ed"
)
_SUBJECT = (
    "gender|sex|country|region|nationality|ethnicity|race|age|origin|language|genres?|category|group|label"
    "|value|data|artists?|authors?|directors?|providers?|publisher|seller|creator|brand"
)
_NO_PROVIDER = (
    rf"none|null|nan|n a|\\n|n\\a|not ?(?:{_NOT})(?: na)?|un ?(?:{_UN})|(?:{_SUBJECT}) ?(?:unknown|missing)"
    rf"|(?:unknown|missing) ?(?:{_SUBJECT})|no ?(?:data|value|label|info|information|entry|answer|response)"
    rf"|(?:no|none) (?:(?:{_SUBJECT}) )?(?:{_NOT})|(?:{_SUBJECT}) not (?:{_NOT})|missing"
    r"|unbekannt|keine angabe|inconnue?|non renseignée?|desconocid[oa]|desconhecid[oa]|sconosciut[oa]"
    r"|onbekend|неизвестно|未知|不明"
)
# Any of these could be a provider's name or id.
_NO_LABEL = (
    r"nil|blank|empty|unk|undef|tb[acd]|n [dk]|k a|to be (?:determined|confirmed|announced)|withheld|redacted"
    r"|refused|declined?(?: to (?:say|state|answer))?|(?:do not|don ?t) know|not sure|unsure"
    r"|(?:i )?(?:would |d )?(?:prefers?|rather|chose|choose) ?not ?(?:to ?)?"
    r"(?:say|answer|disclose|state|specify|respond)"
)
_SPREADSHEET_ERROR = r"^(?:[#<(\[]na[>)\]]?|#(?:value|ref|null|num|div/0)!|#name\?)$"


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
    return pl.when(_is_one_of(text, _NO_PROVIDER)).then(pl.lit("")).otherwise(text.str.normalize("NFC"))


def is_no_label(text: pl.Expr) -> pl.Expr:
    return _is_one_of(text, f"{_NO_PROVIDER}|{_NO_LABEL}")


def _is_one_of(text: pl.Expr, phrases: str) -> pl.Expr:
    """Matches in any case, also combined as in `Unknown / Not reported`. Bare punctuation matches too."""
    lower = text.str.to_lowercase()
    words = lower.str.replace_all(_MARKS, " ").str.strip_chars()
    phrase = f"(?:{phrases})"
    return words.str.contains(f"^(?:{phrase}(?: (?:or )?{phrase})*)?$") | lower.str.contains(
        _SPREADSHEET_ERROR
    )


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
