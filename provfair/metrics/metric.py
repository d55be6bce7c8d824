"""What a metric is, and how a set of them is measured for one attribute or for several in one pass."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from provfair.core.units import PLAIN, Unit
from provfair.data.arrays import Floats
from provfair.metrics.block import UserBlock
from provfair.metrics.estimate import Estimate, Extreme, Interval
from provfair.metrics.inputs import GROUPS, LISTS, MINORITY, SIMILARITY, TEST, MetricInputs, Need
from provfair.metrics.totals import BlockSums, Totals, Wanted

Family = Literal[
    "disparity",
    "ranking fairness",
    "lists",
    "change",
    "outcomes",
    "accuracy",
    "coverage",
    "beyond accuracy",
    "head and tail",
]


class UndefinedError(Exception):
    """Raised by a metric that has no value for these lists. The message is the reason that users see."""


@dataclass(frozen=True)
class Metric:
    """A metric over all lists.

    Attributes:
        function: takes the `Totals`, and returns a number, or an `Extreme` if it has an interval. The first
            line of its docstring tells users what the metric means.
        family: the section of a table that it is shown in.
        needs: the inputs without which it is null. The first that is missing gives the reason.
        better: the direction that users want, if there is one.
        low, high: the values that it can take. The gate refuses a rule that all of them would pass.
        sums: takes a `UserBlock`, and returns by name what to add to `Totals.sums` for this metric.
        reads_labels: whether it differs between attributes, though it does not need `GROUPS`.
        sliced: whether each slice of a log has it too. It then reads only `Totals.received` or is a mean,
            and its estimates are shares or rates.
        unit: how people read its values. Indices such as NDCG and Gini are plain numbers.
        phrase: what it measures, for a reader who is not an engineer.
        abbreviation: stands for the label where a column or an axis has little room.
    """

    function: Callable[[Any], Any]
    label: str
    family: Family
    needs: tuple[Need, ...] = ()
    better: Literal["lower", "higher"] | None = "higher"
    low: float = 0
    high: float = 1
    sums: BlockSums | None = None
    reads_labels: bool = False
    sliced: bool = False
    unit: Unit = PLAIN
    phrase: str = ""
    abbreviation: str = ""

    @property
    def meaning(self) -> str:
        return (inspect.getdoc(self.function) or "").partition("\n")[0].removesuffix(".")

    @property
    def subject(self) -> str:
        """The metric as the subject of a sentence. One without a phrase goes by its label and meaning."""
        return self.phrase or f"the measure “{self.label}” ({self.meaning[:1].lower()}{self.meaning[1:]})"

    @property
    def short_label(self) -> str:
        return self.abbreviation or self.label

    @property
    def needs_test(self) -> bool:
        return TEST in self.needs

    @property
    def needs_similarity(self) -> bool:
        return SIMILARITY in self.needs

    @property
    def concerns_groups(self) -> bool:
        return GROUPS in self.needs

    @property
    def per_attribute(self) -> bool:
        """Whether each attribute has its own value."""
        return self.concerns_groups or self.reads_labels

    def block_sums(self, block: UserBlock) -> Mapping[str, Any]:
        return self.sums(block) if self.sums else {}

    def unmet_need(self, inputs: MetricInputs) -> Need | None:
        is_of_impressions = self.family in ("disparity", "coverage", "outcomes") or self.reads_labels
        needs = self.needs if is_of_impressions else (LISTS, *self.needs)
        return next((need for need in needs if not need.is_met(inputs)), None)


@dataclass(frozen=True)
class UserMetric(Metric):
    """A mean over users, with an interval. Its function gives each user of a `UserBlock` a value.

    The mean is over the test users if the metric needs `TEST`, and otherwise over the users with a list.
    NaN leaves a user out, and `if_nobody` is the reason given when that leaves none. If `weighted`, a list
    counts as often as it was shown.
    """

    if_nobody: str = "no user has a value"
    weighted: bool = False

    def per_user(self, block: UserBlock) -> Floats:
        return np.where(
            block.is_tested if self.needs_test else block.lengths > 0, self.function(block), np.nan
        )

    def weighted_values(self, block: UserBlock) -> Floats:
        """Each user's value times their weight, and that weight. Both are 0 for a user without a value."""
        values = self.per_user(block)
        counted = ~np.isnan(values)
        weights = counted * block.list_weights if self.weighted else counted
        return np.array([np.where(counted, values, 0) * weights, weights])

    def estimate(self, totals: Totals, sums: Floats, weights: Floats) -> Estimate:
        """From each bucket's sum of `weighted_values`."""
        return totals.ratio(sums, weights)


@dataclass(eq=False)
class MetricValues:
    """Measured metrics by name. Each is either in `values` or in `null_reasons`."""

    totals: Totals
    values: dict[str, float] = field(default_factory=dict)
    intervals: dict[str, Interval] = field(default_factory=dict)
    estimates: dict[str, Extreme] = field(default_factory=dict)
    null_reasons: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, inputs: MetricInputs, metrics: Mapping[str, Metric]) -> "MetricValues":
        return cls.of_totals(totals_for([inputs], metrics), metrics)[0]

    @classmethod
    def of_totals(cls, attributes: Sequence[Totals], metrics: Mapping[str, Metric]) -> list["MetricValues"]:
        measured = [cls(totals) for totals in attributes]
        for name, metric in metrics.items():
            for attribute in measured:
                if attribute is measured[0] or metric.per_attribute:
                    attribute._measure(name, metric)
                else:
                    attribute._copy(name, measured[0])
        return measured

    @classmethod
    def worst_of(cls, measured: Sequence["MetricValues"], metrics: Mapping[str, Metric]) -> "MetricValues":
        """Each metric's worst value over the attributes. The minority's coverage is the first attribute's."""
        worst = cls(measured[0].totals)
        for name, metric in metrics.items():
            lacking = [attribute for attribute in measured if name in attribute.null_reasons]
            sign = -1 if metric.better == "higher" else 1
            if not metric.per_attribute or MINORITY in metric.needs or len(lacking) == len(measured):
                worst._copy(name, measured[0])
            elif lacking:
                by = lacking[0].totals.inputs.groups.by
                worst.null_reasons[name] = f"by {by}, {lacking[0].null_reasons[name]}"
            elif name in measured[0].estimates:
                worst._add(
                    name, metric, Extreme.among([attribute.estimates[name] for attribute in measured], sign)
                )
            else:
                worst._add(name, metric, sign * max(sign * attribute.values[name] for attribute in measured))
        return worst

    def _measure(self, name: str, metric: Metric) -> None:
        try:
            if need := metric.unmet_need(self.totals.inputs):
                raise UndefinedError(need.reason)
            if isinstance(metric, UserMetric):
                sums, weights = self.totals.user_sums[name]
                if not weights.any():
                    raise UndefinedError(metric.if_nobody)
                self._add(name, metric, Extreme([metric.estimate(self.totals, sums, weights)]))
            else:
                self._add(name, metric, metric.function(self.totals))
        except UndefinedError as reason:
            self.null_reasons[name] = str(reason)

    def _add(self, name: str, metric: Metric, value: Extreme | float) -> None:
        if not isinstance(value, Extreme):
            self.values[name] = np.asarray(value).item()
            return
        self.estimates[name], self.values[name] = value, float(max(metric.low, value.value))
        if interval := value.interval():
            most = max(min(metric.high, value.most), value.value)
            low, high = (min(max(end, metric.low), most) for end in interval)
            self.intervals[name] = float(low), float(high)

    def _copy(self, name: str, other: "MetricValues") -> None:
        for kind in ("values", "intervals", "estimates", "null_reasons"):
            if name in getattr(other, kind):
                getattr(self, kind)[name] = getattr(other, kind)[name]


def totals_for(attributes: Sequence[MetricInputs], metrics: Mapping[str, Metric]) -> list[Totals]:
    """The sums that these metrics need, for each of the inputs, which differ only in their attribute."""
    usable = {name: metric for name, metric in metrics.items() if not all(map(metric.unmet_need, attributes))}
    means = {name: metric for name, metric in usable.items() if isinstance(metric, UserMetric)}
    with_similarity = {name: m.weighted_values for name, m in means.items() if m.needs_similarity}
    per_attribute = {name: m.weighted_values for name, m in means.items() if m.per_attribute}
    plain = {
        name: m.weighted_values for name, m in means.items() if name not in with_similarity | per_attribute
    }
    sliced = [name for name in plain if metrics[name].sliced]
    sums = [m.block_sums for m in usable.values()]
    return Totals.of(attributes, Wanted(plain, per_attribute, with_similarity, sliced, sums))
