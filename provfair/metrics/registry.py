"""Every metric's name, meaning and range, in the order in which results give them."""

import math
from dataclasses import dataclass
from typing import Literal

Family = Literal["disparity", "lists", "accuracy", "coverage", "beyond accuracy", "head and tail"]


@dataclass(frozen=True)
class Metric:
    """`better` is the direction that users want, where there is one."""

    label: str
    meaning: str
    family: Family
    better: Literal["lower", "higher"] | None = "higher"
    low: float = 0
    high: float = 1

    @property
    def needs_test(self) -> bool:
        return self.family == "accuracy" or self.label.endswith(" hits")

    @property
    def needs_similarity(self) -> bool:
        return self.label in ("Diversity", "Serendipity")

    @property
    def concerns_groups(self) -> bool:
        return self.family == "disparity" or self.label.endswith("ity coverage")


def _count(label: str, meaning: str, family: Family, better: Literal["lower", "higher"] | None) -> Metric:
    return Metric(label, meaning, family, better, high=math.inf)


METRICS: dict[str, Metric] = {
    "delta_e": Metric("ΔE exposure", "The widest gap between exposure and target", "disparity", "lower"),
    "delta_v": Metric(
        "ΔV visibility", "The same gap, with every position worth the same", "disparity", "lower"
    ),
    "delta_r": Metric("ΔR relevance", "The same gap, with every slot worth its score", "disparity", "lower"),
    "shortfall_e": Metric(
        "Shortfall", "The widest exposure gap of a group below target", "disparity", "lower"
    ),
    "exposure_ratio": Metric("Exposure ratio", "The lowest exposure ÷ target", "disparity"),
    "unlabelled_exposure": Metric("Unlabelled exposure", "Exposure that goes to no group", "lists", None),
    "short_lists": _count("Short lists", "Lists of fewer than k items", "lists", "lower"),
    "ndcg": Metric("NDCG", "How near the top the test items stand", "accuracy"),
    "precision": Metric("Precision", "Test items in a list ÷ k", "accuracy"),
    "recall": Metric("Recall", "The share of a user's test items that are listed", "accuracy"),
    "map": Metric("MAP", "Precision at each hit, averaged over a user's test items", "accuracy"),
    "mrr": Metric("MRR", "1 ÷ the position of the first hit", "accuracy"),
    "hit_rate": Metric("Hit rate", "The share of users with a hit", "accuracy"),
    "coverage": Metric("Coverage", "The share of the catalog that is in some list", "coverage"),
    "coverage_minority": Metric("Minority coverage", "Coverage of the minority's items", "coverage"),
    "coverage_majority": Metric("Majority coverage", "Coverage of the other labelled items", "coverage"),
    "provider_gini": Metric("Provider Gini", "How unevenly providers share exposure", "coverage", "lower"),
    "novelty": Metric("Novelty", "How rare listed items are, in bits", "beyond accuracy", high=math.inf),
    "diversity": Metric("Diversity", "How unlike each other a list's items are", "beyond accuracy"),
    "personalization": Metric("Personalization", "How little two users' lists overlap", "beyond accuracy"),
    "serendipity": Metric("Serendipity", "How unlike a user's history their list is", "beyond accuracy"),
    "head_tail_gap": Metric(
        "Head − tail", "Head slots less tail slots, per list", "head and tail", None, -math.inf, math.inf
    ),
    "head_slots": _count("Head slots", "Slots that hold one of the most popular 20%", "head and tail", None),
    "tail_slots": _count("Tail slots", "Slots that hold any other item", "head and tail", None),
    "head_hits": _count("Head hits", "Head slots that hold a test item", "head and tail", "higher"),
    "tail_hits": _count("Tail hits", "Tail slots that hold a test item", "head and tail", "higher"),
}

USERS = Metric("Users", "Users with a list", "lists", None, low=1, high=math.inf)

GAPS = {"delta_e": "exposure", "delta_v": "visibility", "delta_r": "relevance"}
"""Each disparity, and the share that it measures."""


def family(name: Family) -> list[str]:
    return [key for key, metric in METRICS.items() if metric.family == name]


NEED_SIMILARITY = ("diversity", "serendipity")
"""The metrics that take item cosines, which cost more than all the rest."""
