"""Every metric by name, in the order in which results give them.

To add one, write its function and add a line here. `Metric` and `UserMetric` describe the fields.
"""

from collections import ChainMap
from functools import partial
from math import inf, log

from provfair.core.units import PERCENT, POINTS
from provfair.metrics import accuracy, disparity, outcomes
from provfair.metrics.inputs import (
    BASELINE,
    CATALOG,
    GROUPS,
    HEAD,
    MINORITY,
    PROVIDERS,
    SAME_LABELS,
    SCORES,
    SIMILARITY,
    SLICES,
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

_gap = partial(Metric, family="disparity", needs=(GROUPS,), better="lower", unit=POINTS)
_coverage_share = partial(Metric, family="coverage", unit=PERCENT)
_outcome = partial(outcomes.Outcome, family="outcomes", high=inf, sliced=True, weighted=True)

METRICS: dict[str, Metric] = {
    "delta_e": _gap(
        disparity.delta_e,
        "ΔE exposure",
        sliced=True,
        phrase="the widest gap between a group's share of exposure and its target",
        abbreviation="ΔE",
    ),
    "delta_v": _gap(
        disparity.delta_v,
        "ΔV visibility",
        sliced=True,
        phrase="the widest gap between a group's share of the places in lists and its target",
    ),
    "delta_r": _gap(
        disparity.delta_r,
        "ΔR relevance",
        sliced=True,
        needs=(GROUPS, SCORES),
        phrase="the widest gap between a group's share of the model's scores and its target",
    ),
    "shortfall_e": _gap(
        disparity.shortfall,
        "Shortfall",
        sliced=True,
        phrase="the most that a group's share of exposure falls short of its target",
    ),
    "exposure_ratio": Metric(
        disparity.exposure_ratio,
        "Exposure ratio",
        "disparity",
        (GROUPS,),
        high=inf,
        sliced=True,
        unit=PERCENT,
        phrase="the part of its target that the worst-off group receives",
    ),
    "delta_e_best": _gap(
        disparity.delta_e_best,
        "ΔE at best",
        phrase="the widest gap from a target, with the most favorable group for unlabelled items,",
    ),
    "delta_e_worst": _gap(
        disparity.delta_e_worst,
        "ΔE at worst",
        phrase="the widest gap from a target, with the least favorable group for unlabelled items,",
    ),
    "awrf": UserMetric(
        disparity.awrf,
        "AWRF",
        "ranking fairness",
        (GROUPS,),
        low=1 - log(2),
        if_nobody="no listed item is labelled",
        weighted=True,
    ),
    "ndkl": UserMetric(
        disparity.ndkl,
        "NDKL",
        "ranking fairness",
        (GROUPS,),
        "lower",
        high=inf,
        if_nobody="no listed item is labelled",
        weighted=True,
    ),
    "slices_on_target": Metric(
        disparity.slices_on_target,
        "Slices on target",
        "ranking fairness",
        (GROUPS, SLICES),
        reads_labels=True,
        unit=PERCENT,
        phrase="the share of lists that are in a slice which meets its target",
    ),
    "slice_delta_e": Metric(
        disparity.slice_delta_e,
        "ΔE in a slice",
        "ranking fairness",
        (GROUPS, SLICES),
        "lower",
        reads_labels=True,
        unit=POINTS,
        phrase="the widest gap between a group's share of a slice's exposure and its target there",
        abbreviation="Slice ΔE",
    ),
    "reo": Metric(
        disparity.reo,
        "REO",
        "ranking fairness",
        (TEST, GROUPS, SAME_LABELS),
        "lower",
        high=inf,
        sums=disparity.reo_sums,
    ),
    "eel": Metric(
        disparity.eel,
        "EEL",
        "ranking fairness",
        (TEST, GROUPS, WHOLE_CATALOG, SAME_LABELS),
        "lower",
        high=inf,
        sums=disparity.eel_sums,
    ),
    "unlabelled_exposure": Metric(
        disparity.unlabelled_exposure,
        "Unlabelled exposure",
        "lists",
        better=None,
        reads_labels=True,
        sliced=True,
        unit=PERCENT,
        phrase="the share of exposure that goes to items of no known group",
    ),
    "short_lists": Metric(
        accuracy.short_lists,
        "Short lists",
        "lists",
        better="lower",
        high=inf,
        phrase="the number of lists that are not full",
    ),
    "rbo": UserMetric(accuracy.rbo, "RBO", "change", (BASELINE,), None, if_nobody=_NO_PAIR),
    "lists_mostly_changed": UserMetric(
        accuracy.lists_mostly_changed,
        "Lists mostly changed",
        "change",
        (BASELINE,),
        None,
        if_nobody=_NO_PAIR,
        unit=PERCENT,
        phrase="the share of lists in which most items changed",
    ),
    "clicks_per_list": _outcome(
        outcomes.clicks_per_list,
        "Clicks per list",
        needs=(outcomes.CLICKS,),
        column="clicks",
        phrase="the number of clicks per list",
    ),
    "revenue_per_list": _outcome(
        outcomes.revenue_per_list,
        "Revenue per list",
        needs=(outcomes.REVENUE,),
        column="revenue",
        phrase="the revenue per list",
    ),
    "ndcg": UserMetric(accuracy.ndcg, "NDCG", "accuracy", (TEST,), sliced=True, phrase="the accuracy score"),
    "precision": UserMetric(accuracy.precision, "Precision", "accuracy", (TEST,), sliced=True),
    "recall": UserMetric(accuracy.recall, "Recall", "accuracy", (TEST,), sliced=True),
    "map": UserMetric(accuracy.average_precision, "MAP", "accuracy", (TEST,), sliced=True),
    "mrr": UserMetric(accuracy.reciprocal_rank, "MRR", "accuracy", (TEST,), sliced=True),
    "hit_rate": UserMetric(
        accuracy.hit_rate,
        "Hit rate",
        "accuracy",
        (TEST,),
        sliced=True,
        unit=PERCENT,
        phrase="the share of users who are shown something that they went on to pick",
    ),
    "coverage": _coverage_share(
        accuracy.coverage,
        "Coverage",
        needs=(CATALOG, WHOLE_CATALOG),
        phrase="the share of the catalog that is shown to anyone",
    ),
    "coverage_minority": _coverage_share(
        accuracy.coverage_minority,
        "Minority coverage",
        needs=_MINORITY,
        phrase="the share of the minority group's items that is shown to anyone",
        abbreviation="Min. cov.",
    ),
    "coverage_majority": _coverage_share(
        accuracy.coverage_majority,
        "Majority coverage",
        needs=_MINORITY,
        phrase="the share of the other groups' items that is shown to anyone",
    ),
    "provider_gini": Metric(
        accuracy.provider_gini,
        "Provider Gini",
        "coverage",
        _PROVIDERS,
        "lower",
        phrase="the inequality among providers, from 0 (none) to 1,",
        abbreviation="Gini",
    ),
    "providers_shown": _coverage_share(
        accuracy.providers_shown,
        "Providers shown",
        needs=_PROVIDERS,
        phrase="the share of providers who are shown to anyone",
    ),
    "top_provider_share": _coverage_share(
        accuracy.top_provider_share,
        "Top 1% of providers",
        needs=_PROVIDERS,
        better="lower",
        phrase="the share of exposure that goes to the top 1% of providers",
    ),
    "novelty": UserMetric(accuracy.novelty, "Novelty", "beyond accuracy", (TRAIN,), high=inf),
    "diversity": UserMetric(
        accuracy.diversity, "Diversity", "beyond accuracy", _COSINES, if_nobody="no list has two items"
    ),
    "personalization": Metric(accuracy.personalization, "Personalization", "beyond accuracy"),
    "serendipity": UserMetric(
        accuracy.serendipity,
        "Serendipity",
        "beyond accuracy",
        _COSINES,
        if_nobody="no user with a list has training interactions",
    ),
    "head_tail_gap": Metric(accuracy.head_tail_gap, "Head − tail", "head and tail", _HEAD, None, -inf, inf),
    "head_slots": Metric(accuracy.head_slots, "Head slots", "head and tail", _HEAD, None, high=inf),
    "tail_slots": Metric(accuracy.tail_slots, "Tail slots", "head and tail", _HEAD, None, high=inf),
    "head_hits": Metric(accuracy.head_hits, "Head hits", "head and tail", (*_HEAD, TEST), high=inf),
    "tail_hits": Metric(accuracy.tail_hits, "Tail hits", "head and tail", (*_HEAD, TEST), high=inf),
}
OUTCOMES = {name: metric for name, metric in METRICS.items() if isinstance(metric, outcomes.Outcome)}

_most_in_a_list = partial(Metric, max, family="coverage", better="lower", high=inf)
_ONLY_IN_RULES = {
    "users": Metric(
        lambda totals: totals.counts["users"],
        "Users",
        "lists",
        better=None,
        low=1,
        high=inf,
        phrase="the number of users",
    ),
    "provider_floor": _coverage_share(
        min, "Least exposed provider", needs=_PROVIDERS, phrase="each provider's share of exposure"
    ),
    "provider_cap": _coverage_share(
        max,
        "Most exposed provider",
        needs=(PROVIDERS,),
        better="lower",
        phrase="each provider's share of exposure",
    ),
    "item_cap": _coverage_share(
        max, "Most exposed item", better="lower", phrase="each item's share of exposure"
    ),
    "max_per_provider": _most_in_a_list(
        "Most of one provider", phrase="the number of items of one provider in a list"
    ),
    "max_per": _most_in_a_list("Most with one value", phrase="the number of items with one value in a list"),
}
RULED = ChainMap(METRICS, _ONLY_IN_RULES)
"""All that a rule may be about. Only the `METRICS` are in every result, and the gate works out the rest."""


def attribute_metrics() -> list[str]:
    """The metrics of which each attribute has its own value."""
    return [name for name, metric in METRICS.items() if metric.per_attribute]
