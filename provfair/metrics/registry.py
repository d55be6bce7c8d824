"""Every metric by name, in the order in which results give them.

To add one, write its function and add a line here. `Metric` and `UserMetric` describe the fields.
"""

from collections import ChainMap
from math import inf, log

from provfair.metrics import accuracy, change, concentration, disparity, unlabelled
from provfair.metrics import beyond_accuracy as beyond
from provfair.metrics import ranking_fairness as ranking
from provfair.metrics.inputs import (
    BASELINE,
    CATALOG,
    GROUPS,
    HEAD,
    MINORITY,
    PROVIDERS,
    SCORES,
    SIMILARITY,
    TEST,
    TRAIN,
    WHOLE_CATALOG,
)
from provfair.metrics.metric import Metric, UserMetric

_MINORITY = (GROUPS, WHOLE_CATALOG, MINORITY)
_COSINES = (TRAIN, SIMILARITY)
_HEAD = (TRAIN, CATALOG, HEAD)
_PROVIDERS = (PROVIDERS, WHOLE_CATALOG)
_NO_PAIR = "no user has a list in the baseline too"

METRICS: dict[str, Metric] = {
    "delta_e": Metric(disparity.delta_e, "ΔE exposure", "disparity", (GROUPS,), "lower", sliced=True),
    "delta_v": Metric(disparity.delta_v, "ΔV visibility", "disparity", (GROUPS,), "lower", sliced=True),
    "delta_r": Metric(disparity.delta_r, "ΔR relevance", "disparity", (GROUPS, SCORES), "lower", sliced=True),
    "shortfall_e": Metric(disparity.shortfall, "Shortfall", "disparity", (GROUPS,), "lower", sliced=True),
    "exposure_ratio": Metric(
        disparity.exposure_ratio, "Exposure ratio", "disparity", (GROUPS,), high=inf, sliced=True
    ),
    "delta_e_best": Metric(unlabelled.delta_e_best, "ΔE at best", "disparity", (GROUPS,), "lower"),
    "delta_e_worst": Metric(unlabelled.delta_e_worst, "ΔE at worst", "disparity", (GROUPS,), "lower"),
    "awrf": UserMetric(
        ranking.awrf,
        "AWRF",
        "ranking fairness",
        (GROUPS,),
        low=1 - log(2),
        if_nobody="no listed item is labelled",
        weighted=True,
    ),
    "reo": Metric(
        ranking.reo, "REO", "ranking fairness", (TEST, GROUPS), "lower", high=inf, sums=ranking.reo_sums
    ),
    "eel": Metric(
        ranking.eel,
        "EEL",
        "ranking fairness",
        (TEST, GROUPS, WHOLE_CATALOG),
        "lower",
        high=inf,
        sums=ranking.eel_sums,
    ),
    "unlabelled_exposure": Metric(
        disparity.unlabelled_exposure,
        "Unlabelled exposure",
        "lists",
        better=None,
        reads_labels=True,
        sliced=True,
    ),
    "short_lists": Metric(beyond.short_lists, "Short lists", "lists", better="lower", high=inf),
    "rbo": UserMetric(change.rbo, "RBO", "change", (BASELINE,), None, if_nobody=_NO_PAIR),
    "lists_mostly_changed": UserMetric(
        change.lists_mostly_changed, "Lists mostly changed", "change", (BASELINE,), None, if_nobody=_NO_PAIR
    ),
    "ndcg": UserMetric(accuracy.ndcg, "NDCG", "accuracy", (TEST,), sliced=True),
    "precision": UserMetric(accuracy.precision, "Precision", "accuracy", (TEST,), sliced=True),
    "recall": UserMetric(accuracy.recall, "Recall", "accuracy", (TEST,), sliced=True),
    "map": UserMetric(accuracy.average_precision, "MAP", "accuracy", (TEST,), sliced=True),
    "mrr": UserMetric(accuracy.reciprocal_rank, "MRR", "accuracy", (TEST,), sliced=True),
    "hit_rate": UserMetric(accuracy.hit_rate, "Hit rate", "accuracy", (TEST,), sliced=True),
    "coverage": Metric(beyond.coverage, "Coverage", "coverage", (CATALOG, WHOLE_CATALOG)),
    "coverage_minority": Metric(beyond.coverage_minority, "Minority coverage", "coverage", _MINORITY),
    "coverage_majority": Metric(beyond.coverage_majority, "Majority coverage", "coverage", _MINORITY),
    "provider_gini": Metric(concentration.provider_gini, "Provider Gini", "coverage", _PROVIDERS, "lower"),
    "providers_shown": Metric(concentration.providers_shown, "Providers shown", "coverage", _PROVIDERS),
    "top_provider_share": Metric(
        concentration.top_provider_share, "Top 1% of providers", "coverage", _PROVIDERS, "lower"
    ),
    "novelty": UserMetric(beyond.novelty, "Novelty", "beyond accuracy", (TRAIN,), high=inf),
    "diversity": UserMetric(
        beyond.diversity, "Diversity", "beyond accuracy", _COSINES, if_nobody="no list has two items"
    ),
    "personalization": Metric(beyond.personalization, "Personalization", "beyond accuracy"),
    "serendipity": UserMetric(
        beyond.serendipity,
        "Serendipity",
        "beyond accuracy",
        _COSINES,
        if_nobody="no user with a list has training interactions",
    ),
    "head_tail_gap": Metric(beyond.head_tail_gap, "Head − tail", "head and tail", _HEAD, None, -inf, inf),
    "head_slots": Metric(beyond.head_slots, "Head slots", "head and tail", _HEAD, None, high=inf),
    "tail_slots": Metric(beyond.tail_slots, "Tail slots", "head and tail", _HEAD, None, high=inf),
    "head_hits": Metric(beyond.head_hits, "Head hits", "head and tail", (*_HEAD, TEST), high=inf),
    "tail_hits": Metric(beyond.tail_hits, "Tail hits", "head and tail", (*_HEAD, TEST), high=inf),
}

_ONLY_IN_RULES = {
    "users": Metric(lambda totals: totals.counts["users"], "Users", "lists", better=None, low=1, high=inf),
    "provider_floor": Metric(min, "Least exposed provider", "coverage", _PROVIDERS),
    "provider_cap": Metric(max, "Most exposed provider", "coverage", (PROVIDERS,), "lower"),
    "item_cap": Metric(max, "Most exposed item", "coverage", (), "lower"),
    "max_per_provider": Metric(max, "Most of one provider", "coverage", (), "lower", high=inf),
    "max_per": Metric(max, "Most with one value", "coverage", (), "lower", high=inf),
}
RULED = ChainMap(METRICS, _ONLY_IN_RULES)
"""All that a rule may be about. Only the `METRICS` are in every result, and the gate works out the rest."""


def attribute_metrics() -> list[str]:
    """The metrics of which each attribute has its own value."""
    return [name for name, metric in METRICS.items() if metric.per_attribute]
