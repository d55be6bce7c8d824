"""Placeholders such as "N/A" or "Unknown", which stand for a missing label or provider."""

import polars as pl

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


def is_no_provider(text: pl.Expr) -> pl.Expr:
    return _is_one_of(text, _NO_PROVIDER)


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
