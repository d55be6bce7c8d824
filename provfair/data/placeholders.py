"""Words such as "N/A" that stand for no provider or no label, in tables and in a live catalog."""

import re
import unicodedata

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
    rf"none|null|nan|n a|\\+n|n\\a|not ?(?:{_NOT})(?: na)?|un ?(?:{_UN})|(?:{_SUBJECT}) ?(?:unknown|missing)"
    rf"|(?:unknown|missing) ?(?:{_SUBJECT})|no ?(?:data|value|label|info|information|entry|answer|response)"
    rf"|(?:no|none) (?:(?:{_SUBJECT}) )?(?:{_NOT})|(?:{_SUBJECT}) not (?:{_NOT})|missing"
    r"|unbekannt|keine angabe|inconnue?|non renseignée?|desconocid[oa]|desconhecid[oa]|sconosciut[oa]"
    r"|hive default partition|onbekend|неизвестно|未知|不明"
)
# Any of these could be a provider's name or id.
_NO_LABEL = (
    r"nil|blank|empty|unk|undef|tb[acd]|n [dk]|k a|to be (?:determined|confirmed|announced)|withheld|redacted"
    r"|refused|declined?(?: to (?:say|state|answer))?|(?:do not|don ?t) know|not sure|unsure"
    r"|(?:i )?(?:would |d )?(?:prefers?|rather|chose|choose) ?not ?(?:to ?)?"
    r"(?:say|answer|disclose|state|specify|respond)"
)
SPREADSHEET_ERROR = r"^(?:[#<(\[]na[>)\]]?|#(?:value|ref|null|num|div/0)!|#name\?)$"

# Not all punctuation: `$$`, `***` and `!!!` are labels and names.
_CATEGORIES, _SIGNS = ("Pd", "Ps", "Pe", "Pi", "Pf"), "_.,:;/?'\"<>#…"
MARKS = r"[\s" + "".join(rf"\p{{{name}}}" for name in _CATEGORIES) + _SIGNS + "]+"
"""What separates words, as Polars spells it."""


def _combined(phrases: str) -> str:
    """Also as in `Unknown / Not reported`, or nothing at all."""
    return f"^(?:(?:{phrases})(?: (?:or )?(?:{phrases}))*)?$"


NO_PROVIDER, NO_LABEL = _combined(_NO_PROVIDER), _combined(f"{_NO_PROVIDER}|{_NO_LABEL}")
"""Patterns for lower-case words with one space between them."""

_LONGEST = 60  # Python's patterns backtrack


def is_placeholder(text: str, pattern: str) -> bool:
    """
    >>> is_placeholder("Unknown / N.A.", NO_LABEL), is_placeholder("Nil", NO_PROVIDER)
    (True, False)
    """
    if len(lower := text.strip().lower()) > _LONGEST:
        return False
    spaced = "".join(
        " " if char in _SIGNS or unicodedata.category(char) in _CATEGORIES else char for char in lower
    )
    return bool(re.match(pattern, " ".join(spaced.split())) or re.match(SPREADSHEET_ERROR, lower))
