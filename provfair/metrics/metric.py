"""What a metric is, and how a set of metrics is measured."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from provfair.data.arrays import Floats
from provfair.metrics.block import UserBlock
from provfair.metrics.estimate import Estimate, Extreme, Interval
from provfair.metrics.inputs import GROUPS, SIMILARITY, TEST, MetricInputs, Need
from provfair.metrics.totals import Totals

Family = Literal["disparity", "lists", "accuracy", "coverage", "beyond accuracy", "head and tail"]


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
    """

    function: Callable[[Any], Any]
    label: str
    family: Family
    needs: tuple[Need, ...] = ()
    better: Literal["lower", "higher"] | None = "higher"
    low: float = 0
    high: float = 1

    @property
    def meaning(self) -> str:
        return (inspect.getdoc(self.function) or "").partition("\n")[0].removesuffix(".")

    @property
    def needs_test(self) -> bool:
        return TEST in self.needs

    @property
    def needs_similarity(self) -> bool:
        return SIMILARITY in self.needs

    @property
    def concerns_groups(self) -> bool:
        return GROUPS in self.needs

    def unmet_need(self, inputs: MetricInputs) -> Need | None:
        return next((need for need in self.needs if not need.is_met(inputs)), None)


@dataclass(frozen=True)
class UserMetric(Metric):
    """A mean over users, with an interval. Its function gives each user of a `UserBlock` a value.

    The mean is over the test users if the metric needs `TEST`, and otherwise over the users with a list.
    NaN leaves a user out, and `if_nobody` is the reason given when that leaves none.
    """

    if_nobody: str = "no user has a value"

    def per_user(self, block: UserBlock) -> Floats:
        return np.where(
            block.is_tested if self.needs_test else block.lengths > 0, self.function(block), np.nan
        )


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
        means = {
            name: m for name, m in metrics.items() if isinstance(m, UserMetric) and not m.unmet_need(inputs)
        }
        plain = {name: metric.per_user for name, metric in means.items() if not metric.needs_similarity}
        with_similarity = {name: metric.per_user for name, metric in means.items() if name not in plain}
        measured = cls(Totals.of(inputs, plain, with_similarity))
        for name, metric in metrics.items():
            try:
                measured._add(name, metric)
            except UndefinedError as reason:
                measured.null_reasons[name] = str(reason)
        return measured

    def _add(self, name: str, metric: Metric) -> None:
        if need := metric.unmet_need(self.totals.inputs):
            raise UndefinedError(need.reason)
        if isinstance(metric, UserMetric):
            sums, users = self.totals.user_sums[name]
            if not users.any():
                raise UndefinedError(metric.if_nobody)
            value = Extreme([Estimate.ratio(sums, users)])
        else:
            value = metric.function(self.totals)
        if not isinstance(value, Extreme):
            self.values[name] = np.asarray(value).item()
            return
        self.estimates[name], self.values[name] = value, float(max(metric.low, value.value))
        if interval := value.interval():
            low, high = np.clip(interval, metric.low, metric.high if value.value <= metric.high else np.inf)
            self.intervals[name] = float(low), float(high)
