"""What a metric is."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from provfair.core.units import PLAIN, Unit
from provfair.data.arrays import Floats
from provfair.metrics.block import UserBlock
from provfair.metrics.inputs import GROUPS, LISTS, SIMILARITY, TEST, MetricInputs, Need
from provfair.metrics.totals import BlockSums

Family = Literal[
    "disparity",
    "ranking fairness",
    "lists",
    "change",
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
            and its estimates are shares.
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

    def unmet_need(self, inputs: MetricInputs) -> Need | None:
        is_of_impressions = self.family in ("disparity", "coverage") or self.reads_labels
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
