"""Every metric by name, in the order in which results give them.

To add one, write its function and add a line here. `Metric` and `UserMetric` describe the fields.
"""

from math import inf

from provfair.metrics import accuracy, disparity
from provfair.metrics import beyond_accuracy as beyond
from provfair.metrics.inputs import (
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

METRICS: dict[str, Metric] = {
    "delta_e": Metric(disparity.delta_e, "ΔE exposure", "disparity", (GROUPS,), "lower"),
    "delta_v": Metric(disparity.delta_v, "ΔV visibility", "disparity", (GROUPS,), "lower"),
    "delta_r": Metric(disparity.delta_r, "ΔR relevance", "disparity", (GROUPS, SCORES), "lower"),
    "shortfall_e": Metric(disparity.shortfall, "Shortfall", "disparity", (GROUPS,), "lower"),
    "exposure_ratio": Metric(disparity.exposure_ratio, "Exposure ratio", "disparity", (GROUPS,)),
    "unlabelled_exposure": Metric(disparity.unlabelled_exposure, "Unlabelled exposure", "lists", better=None),
    "short_lists": Metric(beyond.short_lists, "Short lists", "lists", better="lower", high=inf),
    "ndcg": UserMetric(accuracy.ndcg, "NDCG", "accuracy", (TEST,)),
    "precision": UserMetric(accuracy.precision, "Precision", "accuracy", (TEST,)),
    "recall": UserMetric(accuracy.recall, "Recall", "accuracy", (TEST,)),
    "map": UserMetric(accuracy.average_precision, "MAP", "accuracy", (TEST,)),
    "mrr": UserMetric(accuracy.reciprocal_rank, "MRR", "accuracy", (TEST,)),
    "hit_rate": UserMetric(accuracy.hit_rate, "Hit rate", "accuracy", (TEST,)),
    "coverage": Metric(beyond.coverage, "Coverage", "coverage", (CATALOG, WHOLE_CATALOG)),
    "coverage_minority": Metric(beyond.coverage_minority, "Minority coverage", "coverage", _MINORITY),
    "coverage_majority": Metric(beyond.coverage_majority, "Majority coverage", "coverage", _MINORITY),
    "provider_gini": Metric(
        beyond.provider_gini, "Provider Gini", "coverage", (PROVIDERS, WHOLE_CATALOG), "lower"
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

USERS = Metric(lambda totals: totals.counts["users"], "Users", "lists", better=None, low=1, high=inf)
"""Not among a result's metrics, but a rule may name it."""
