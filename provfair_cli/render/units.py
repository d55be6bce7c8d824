"""The unit in which people read each metric."""

from provfair.core.units import PERCENT, PLAIN, POINTS, Unit, share

__all__ = ["PERCENT", "PLAIN", "POINTS", "Unit", "in_words", "share", "unit_of"]

_GAPS = ("delta_e", "delta_v", "delta_r", "shortfall_e", "delta_e_best", "delta_e_worst")
_SHARES = (
    "exposure_ratio",
    "unlabelled_exposure",
    "lists_mostly_changed",
    "hit_rate",
    "coverage",
    "coverage_minority",
    "coverage_majority",
    "providers_shown",
    "top_provider_share",
    "provider_floor",
    "provider_cap",
    "item_cap",
)


def unit_of(metric: str) -> Unit:
    """Indices such as NDCG and Gini are plain numbers."""
    return POINTS if metric in _GAPS else PERCENT if metric in _SHARES else PLAIN


def in_words(text: str) -> str:
    """For a sentence.

    >>> in_words(POINTS.text(0.01))
    '1.00 percentage points'
    """
    return text.replace(POINTS.symbol, " percentage points")
