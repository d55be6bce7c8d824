"""From a tally's sums to every metric, or to the reason why it cannot be had."""

from collections.abc import Iterator, Sequence

import numpy as np

from provfair.core.spelling import option
from provfair.core.text import count
from provfair.data.arrays import Bools, Floats
from provfair.evaluation.context import EvaluationContext
from provfair.evaluation.result import Result
from provfair.metrics.accumulator import MetricAccumulator
from provfair.metrics.beyond_accuracy import personalization
from provfair.metrics.disparity import gini
from provfair.metrics.estimate import Estimate, Extreme, Interval
from provfair.metrics.registry import GAPS, METRICS, NEED_SIMILARITY, family

_NO_TRAIN = f"there are no training interactions ({option('train')})"
_NO_TEST = f"there are no test interactions ({option('test')})"
_NO_GROUPS = "there is no provider table (--providers)"
_NO_LABEL = "no listed item is labelled"
# A negative score counts as 0. With many, ΔR would describe only the few slots that are left.
_MOST_NEGATIVE = 0.1


def result_of(
    name: str, tally: MetricAccumulator, context: EvaluationContext, notes: Sequence[str] = ()
) -> Result:
    """The result for lists of at least one user."""
    card = _Scorecard(tally, context)
    return Result(
        name=name,
        users=tally.counts["users"],
        test_users=tally.counts["test_users"],
        metrics={metric: card.values.get(metric) for metric in METRICS},
        intervals=card.intervals,
        groups=card.group_figures(),
        null_reasons={metric: card.missing[metric] for metric in METRICS if metric not in card.values},
        notes=[*notes, *_count_notes(tally, context.k)],
        estimates=card.estimates,
        catalog=context.run.catalog,
        provider_exposure=card.provider_exposure,
        empty_lists=tally.counts.get("empty_lists", 0),
    )


class _Scorecard:
    def __init__(self, tally: MetricAccumulator, context: EvaluationContext) -> None:
        self.tally, self.context = tally, context
        self.values: dict[str, float] = {"short_lists": tally.counts["short_lists"]}
        self.missing: dict[str, str] = {}
        self.estimates: dict[str, Extreme] = {}
        self.intervals: dict[str, Interval] = {}
        self.provider_exposure: Floats | None = None
        self.listed: Bools = tally.items["slots"][: context.run.catalog.size] > 0
        self.shares = {name: _shares(sums) for name, sums in tally.shares.items() if sums.any()}
        self.negative = tally.counts["negative_slots"] / max(int(tally.items["slots"].sum()), 1)
        if self.negative > _MOST_NEGATIVE:
            self.shares.pop("relevance", None)
        self._disparity()
        self._means()
        self._coverage()
        self._concentration()
        self._head_and_tail()

    def group_figures(self) -> dict[str, dict[str, float | None]]:
        groups = self.context.groups
        members = groups.counts[: len(self.listed)].sign().T
        columns: dict[str, Sequence[float] | Floats | None] = {
            "catalog": None if groups.partial else groups.catalog_shares,
            "interactions": groups.shares(self.context.training_counts),
            "target": self.context.target.shares,
            **{
                name: [share.value for share in self.shares[name]] if name in self.shares else None
                for name in ("relevance", "visibility", "exposure")
            },
            "coverage": None
            if groups.partial
            else members @ self.listed / np.maximum(members.sum(axis=1), 1),
        }
        return {
            name: {key: None if column is None else float(column[group]) for key, column in columns.items()}
            for group, name in enumerate(groups.names)
        }

    def _lack(self, reason: str, *metrics: str) -> None:
        """Say why these metrics are missing, if they turn out to be."""
        self.missing |= dict.fromkeys(metrics, reason)

    def _estimate(self, metric: str, estimates: Sequence[Estimate], sign: int = 1) -> None:
        """The metric is the highest of these, or with `sign` −1 the lowest."""
        low, high = METRICS[metric].low, METRICS[metric].high
        self.estimates[metric] = extreme = Extreme.of(estimates, sign)
        self.values[metric] = float(max(low, extreme.value))
        if interval := extreme.interval():
            first, last = np.clip(interval, low, high if extreme.value <= high else np.inf).tolist()
            self.intervals[metric] = first, last

    def _disparity(self) -> None:
        self._lack(_NO_LABEL if self.context.groups else _NO_GROUPS, *family("disparity"))
        if "relevance" not in self.tally.shares and self.context.groups:
            self._lack("the lists have no scores", "delta_r")
        elif "exposure" in self.shares and self.negative > _MOST_NEGATIVE:
            self._lack(f"{self.negative:.0%} of the listed scores are negative, and have no share", "delta_r")
        elif "exposure" in self.shares:
            self._lack("no labelled item has a score above 0", "delta_r")
        targets = {group: float(self.context.target.shares[group]) for group in self.context.watched}
        for metric, name in GAPS.items():
            if shares := self.shares.get(name):
                gaps = [shares[g].affine(sign, -sign * t) for g, t in targets.items() for sign in (1, -1)]
                self._estimate(metric, gaps)
        if exposure := self.shares.get("exposure"):
            nothing = exposure[0].affine(0)
            self._estimate("shortfall_e", [nothing, *(exposure[g].affine(-1, t) for g, t in targets.items())])
            self._lack("the group's target is 0", "exposure_ratio")
            if ratios := [exposure[g].affine(1 / t) for g, t in targets.items() if t > 0]:
                self._estimate("exposure_ratio", ratios, sign=-1)

    def _means(self) -> None:
        self._lack(_NO_TEST, *family("accuracy"))
        self._lack(_NO_TRAIN, "novelty", *NEED_SIMILARITY)
        if "diversity" in self.tally.means:
            self._lack("no list has two items", "diversity")
            self._lack("no user with a list has training interactions", "serendipity")
        elif "novelty" in self.tally.means:
            self._lack("item similarities were not asked for", *NEED_SIMILARITY)
        for metric, (amounts, users) in self.tally.means.items():
            if users.any():
                self._estimate(metric, [Estimate.ratio(amounts, users)])

    def _coverage(self) -> None:
        groups, minority = self.context.groups, self.context.minority
        if not groups:
            self._lack(_NO_GROUPS, "coverage", "coverage_minority", "coverage_majority")
            return
        if groups.partial:
            reason = "the provider table holds only the listed items"
            self._lack(reason, "coverage", "coverage_minority", "coverage_majority")
            return
        self.values["coverage"] = float(self.listed.mean())
        if minority is None:
            self._lack("name the minority with --group", "coverage_minority", "coverage_majority")
            return
        theirs = groups.part(minority) > 0
        for metric, items in {
            "coverage_minority": theirs,
            "coverage_majority": groups.labelled & ~theirs,
        }.items():
            self._lack("the catalog has no such item", metric)
            if len(listed := self.listed[items[: groups.catalog_size]]):
                self.values[metric] = float(listed.mean())

    def _concentration(self) -> None:
        users, providers = self.tally.counts["users"], self.context.run.catalog.providers
        self._lack("there is only one list", "personalization")
        if users > 1:
            self.values["personalization"] = personalization(self.tally.items["slots"], users, self.context.k)
        self._lack("no column names the providers (--column provider=NAME)", "provider_gini")
        if providers is not None:
            self._lack("no listed item has a provider", "provider_gini")
            exposure = self.tally.items["exposure"]
            self.provider_exposure = providers.totals(exposure) / (exposure.sum() or 1)
            if self.context.groups.partial:
                self._lack("the provider table holds only the listed items", "provider_gini")
            elif self.provider_exposure.any():
                self.values["provider_gini"] = gini(self.provider_exposure)

    def _head_and_tail(self) -> None:
        head = self.context.head
        if head is None:
            has_train = self.context.training_counts.any()
            self._lack(
                "the catalog is too small for a head" if has_train else _NO_TRAIN, *family("head and tail")
            )
            return
        self._lack(_NO_TEST, "head_hits", "tail_hits")
        for name in ("slots", "hits") if self.tally.counts["test_users"] else ("slots",):
            self.values[f"head_{name}"] = int(self.tally.items[name][head].sum())
            self.values[f"tail_{name}"] = int(self.tally.items[name][~head].sum())
        gap = self.values["head_slots"] - self.values["tail_slots"]
        self.values["head_tail_gap"] = gap / self.tally.counts["users"]


def _shares(sums: Floats) -> list[Estimate]:
    totals = sums.sum(axis=1)
    return [Estimate.ratio(amounts, totals) for amounts in sums.T]


def _count_notes(tally: MetricAccumulator, k: int) -> Iterator[str]:
    counts = tally.counts
    if counts["short_lists"]:
        empty = f", {counts['empty_lists']:,} of them none at all" if counts.get("empty_lists") else ""
        yield f"{count(counts['short_lists'], 'list')} had fewer than {k} items{empty}."
    if counts["seen_slots"]:
        yield f"{count(counts['seen_slots'], 'slot')} held an item from the user's training interactions."
    if counts["test_users"] and counts["users"] != counts["test_users"] - counts["test_users_without_list"]:
        yield (
            f"Exposure is over {count(counts['users'], 'list')}, "
            f"and accuracy over {count(counts['test_users'], 'user')} with test items."
        )
    if counts["test_users_without_list"]:
        yield (
            f"{counts['test_users_without_list']:,} of {count(counts['test_users'], 'user')} with test items "
            "had no list, and scored 0."
        )
