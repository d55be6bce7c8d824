"""Clicks and revenue per list, over all slots and over those that an experiment's arms rank differently."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from provfair.core.spelling import option
from provfair.data.arrays import Floats
from provfair.metrics.block import UserBlock
from provfair.metrics.estimate import BUCKETS, Estimate, Rate
from provfair.metrics.inputs import Need
from provfair.metrics.metric import UserMetric
from provfair.metrics.totals import Totals

CLICKS = Need(f"the lists have no clicks ({option('clicks')})", lambda x: x.lists.clicks is not None)
REVENUE = Need(
    f"the lists have no revenue ({option('column', 'revenue=NAME')})", lambda x: x.lists.revenue is not None
)
CHANGED, _SQUARED = "changed", "squared"


def clicks_per_list(block: UserBlock) -> Floats:
    """The mean number of clicks on a list."""
    return _per_list(block, block.lists.clicks)


def revenue_per_list(block: UserBlock) -> Floats:
    """The mean revenue of a list."""
    return _per_list(block, block.lists.revenue)


def _per_list(block: UserBlock, amounts: Floats | None) -> Floats:
    """A row that was shown many times has the amount of them all."""
    assert amounts is not None
    return np.bincount(block.slot_users, amounts / block.times_shown, block.n_users).astype(np.float64)


@dataclass(frozen=True)
class Outcome(UserMetric):
    """The mean of what the lists have in a `column`, whose name is also what people call it."""

    column: str = ""

    def block_sums(self, block: UserBlock) -> dict[str, Any]:
        """For each part of the amounts, its sum in each bucket and the sum of its squares."""
        lists, times = block.lists, block.times_shown
        amounts = getattr(lists, self.column)
        # A row that was shown many times has one amount for each of its clicks.
        squares = np.square(amounts, dtype=np.float64) / (
            1 if lists.clicks is None else np.clip(lists.clicks, 1, np.maximum(times, 1))
        )
        sums: dict[str, Any] = {
            self.column: float(amounts.sum(dtype=np.float64)),
            f"{self.column} {_SQUARED}": float(squares.sum()),
        }
        if lists.changed is None:
            return sums
        # Both outcomes give the same count of changed slots, and the later replaces the earlier.
        marks = lists.changed * (1 if lists.weights is None else np.nan_to_num(times, posinf=0))
        parts = {
            f"{self.column} {CHANGED}": (amounts * lists.changed, squares @ lists.changed),
            CHANGED: (marks, marks.sum()),
        }
        for name, (values, squared) in parts.items():
            sums[name] = np.bincount(block.buckets, _per_list(block, values) * block.list_weights, BUCKETS)
            sums[f"{name} {_SQUARED}"] = float(squared)
        return sums

    def estimate(self, totals: Totals, sums: Floats, weights: Floats, part: str | None = None) -> Estimate:
        estimate, squares = Estimate.ratio(sums, weights), totals.sums[f"{part or self.column} {_SQUARED}"]
        if totals.size is not None:
            typical = squares / (totals.sums[self.column] or 1)
            return Rate(estimate.value, estimate.influence, estimate.present, step=typical / weights.sum())
        if totals.inputs.log.unit == "impression":
            return Estimate.of_independent(estimate.value, squares, round(float(weights.sum())))
        # A list that came back empty earned nothing, and must not drop out of the mean.
        empty = 0 if totals.inputs.log.by_row else totals.inputs.empty_lists
        return estimate.affine(totals.counts["users"] / (totals.counts["users"] + empty))

    def on_changed_slots(self, totals: Totals, name: str) -> dict[str, Estimate]:
        """By its `name`, the part of the mean that is in changed slots. `CHANGED` is their number in a
        list."""
        parts = {name: f"{self.column} {CHANGED}", CHANGED: CHANGED} if CHANGED in totals.sums else {}
        weights = totals.user_sums[name][1]
        return {key: self.estimate(totals, totals.sums[part], weights, part) for key, part in parts.items()}
