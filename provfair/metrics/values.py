"""Measuring a set of metrics, for one attribute or for several in one pass over the lists."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from provfair.metrics.estimate import Extreme, Interval
from provfair.metrics.inputs import MINORITY, MetricInputs
from provfair.metrics.metric import Metric, UndefinedError, UserMetric
from provfair.metrics.totals import Totals, Wanted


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
        return cls.of_each([inputs], metrics)[0]

    @classmethod
    def of_each(
        cls, attributes: Sequence[MetricInputs], metrics: Mapping[str, Metric]
    ) -> list["MetricValues"]:
        """Every metric for each of the inputs, which differ only in their attribute."""
        return cls.of_totals(Totals.of(attributes, _wanted(attributes[0], metrics)), metrics)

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
                self._add(name, metric, Extreme([self.totals.ratio(sums, weights)]))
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


def _wanted(inputs: MetricInputs, metrics: Mapping[str, Metric]) -> Wanted:
    usable = {name: metric for name, metric in metrics.items() if not metric.unmet_need(inputs)}
    means = {name: metric for name, metric in usable.items() if isinstance(metric, UserMetric)}
    with_similarity = {name: m.weighted_values for name, m in means.items() if m.needs_similarity}
    per_attribute = {name: m.weighted_values for name, m in means.items() if m.per_attribute}
    plain = {
        name: m.weighted_values for name, m in means.items() if name not in with_similarity | per_attribute
    }
    sliced = [name for name in plain if metrics[name].sliced]
    return Wanted(plain, per_attribute, with_similarity, sliced, [m.sums for m in usable.values() if m.sums])
