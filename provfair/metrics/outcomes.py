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
CHANGED = "changed"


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
        amounts, changed = getattr(block.lists, self.column), block.lists.changed
        each = amounts / block.times_shown
        sums: dict[str, Any] = {self.column: float(amounts.sum()), f"{self.column} squared": amounts @ each}
        if changed is None:
            return sums
        # Both outcomes give the same count of changed slots, and the later replaces the earlier.
        parts = {f"{self.column} {CHANGED}": amounts * changed, CHANGED: changed * block.times_shown}
        return sums | {
            name: np.bincount(block.buckets, _per_list(block, values) * block.list_weights, BUCKETS)
            for name, values in parts.items()
        }

    def estimate(self, totals: Totals, sums: Floats, weights: Floats) -> Estimate:
        estimate = Estimate.ratio(sums, weights)
        if totals.size is None:
            # A list that came back empty earned nothing, and must not drop out of the mean.
            empty = 0 if totals.inputs.log.by_row else totals.inputs.empty_lists
            return estimate.affine(totals.counts["users"] / (totals.counts["users"] + empty))
        typical = totals.sums[f"{self.column} squared"] / (totals.sums[self.column] or 1)
        return Rate(estimate.value, estimate.influence, estimate.present, step=typical / weights.sum())

    def on_changed_slots(self, totals: Totals, name: str) -> dict[str, Estimate]:
        """By its `name`, the part of the mean that is in changed slots. `CHANGED` is their number in a
        list."""
        if (part := totals.sums.get(f"{self.column} {CHANGED}")) is None:
            return {}
        weights = totals.user_sums[name][1]
        parts = {name: part, CHANGED: totals.sums[CHANGED]}
        return {key: self.estimate(totals, sums, weights) for key, sums in parts.items()}
