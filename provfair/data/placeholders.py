"""Values that stand for nothing: words such as "N/A" for a label, and masks such as −1e9 for a score.

Tables, arrays and live requests all use these definitions.
"""

import math
import re
import sys
import unicodedata

import numpy as np

from provfair.data.arrays import Floats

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

LOWEST_FLOAT32 = -3.4e38
HIGHEST_MASK = -99
# How far a mask lies below the other scores, in multiples of their range.
_FAR, _FAR_IF_ROUND = 1_000, 10
_LOWEST_INT16 = -(2**15)
_ONE_MASK = 0.002
"""Scores that differ by less than this part of their size are one mask, perhaps with a real score added."""
_HIGHEST_MASK_OF_ANY_RANGE = -999
"""Where the other scores are not negative, a round score up to this is a mask however wide their range is."""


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


def extremes(scores: Floats) -> Floats:
    """The few scores that `mask_limit` depends on, so that those of a table's chunks can be put together.

    >>> extremes(np.array([0.9, 0.5, 0.1, -1200, -1300, -1400, np.nan])).tolist()
    [-1400.0, -1200.0, 0.1, 0.9]
    """
    is_usual = (scores > HIGHEST_MASK) & (scores < np.inf)
    usual, low = (scores, scores[:0]) if is_usual.all() else (scores[is_usual], scores[~is_usual])
    low = np.sort(low[(low < 0) & (low > LOWEST_FLOAT32)])
    # Between scores of one order of magnitude there is no gap wide enough for a mask.
    kept = [usual, *np.split(low, np.flatnonzero(np.diff(np.floor(np.log10(-low)))) + 1)]
    return np.unique([end for run in kept if len(run) for end in (run.min(), run.max())]).astype(np.float64)


def mask_limit(rising: Floats) -> float:
    """Scores up to this are masks. `rising` has all the scores in rising order, or only their `extremes`.

    >>> mask_limit(np.array([-1e9, -9999, 0.1, 0.9]))
    -4999.5
    """
    if len(rising) and rising.item(-1) > -LOWEST_FLOAT32:  # On this scale, no finite score is a mask.
        return -sys.float_info.max
    scores = rising[rising.searchsorted(LOWEST_FLOAT32, "right") :]
    if not (n_low := int(scores.searchsorted(HIGHEST_MASK, "right"))):
        return LOWEST_FLOAT32
    best = scores.item(-1)
    if n_low == len(scores) and _are_all_masks(scores):
        return _limit_above(best)
    n_low = min(n_low, len(scores) - 1)
    while n_low:
        score, above = scores.item(n_low - 1), scores.item(n_low)
        # Scores that all lie close to −5,000 are not far from one of −5,100.
        span = max(best - above, abs(above))
        is_round = _is_power(score, 10, 0.012)  # −9999, or −1e9 plus a score
        if above - score > span * (_FAR_IF_ROUND if is_round else _FAR):
            return _limit_above(score)
        if is_round and score <= _HIGHEST_MASK_OF_ANY_RANGE and above >= 0:
            return _limit_above(score)
        n_low = min(n_low - 1, int(scores.searchsorted(above - span * _FAR_IF_ROUND)))
    return LOWEST_FLOAT32


def _are_all_masks(low: Floats) -> bool:
    """Whether scores that are all very low are all masks.

    The highest must be a typical mask value, and the scores near it must be tightly clustered.
    """
    best = low.item(-1)
    spread = best - low[low > best * _FAR_IF_ROUND / 2].item(0)
    if best > _HIGHEST_MASK_OF_ANY_RANGE:  # Log-likelihoods lie there too.
        return best in (HIGHEST_MASK, HIGHEST_MASK - 1) and not spread
    is_round = _is_power(best, 10, _ONE_MASK) or (best <= _LOWEST_INT16 and _is_power(best, 2, _ONE_MASK))
    return is_round and spread <= -best * _ONE_MASK


def _is_power(score: float, base: int, tolerance: float) -> bool:
    return math.isclose(-score, base ** round(math.log(-score, base)), rel_tol=tolerance)


def _limit_above(mask: float) -> float:
    """A limit well above this mask, so that it usually holds for a table's later chunks too."""
    return min(mask / 2, HIGHEST_MASK)
