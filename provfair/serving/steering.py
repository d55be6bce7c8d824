"""What all prices share: their unit, their step and their ceiling.

A price is `scale × sinh(level)`, where `scale` is the spread of the utilities. The controllers move levels,
so a small price moves by even steps and a large one by even ratios, and neither depends on the scale.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from provfair.data.arrays import Bools, Floats, Ints
from provfair.serving.document import Document, Fields
from provfair.serving.growing import NOBODY

MAX_LEVEL = 30.0
NEAR_CEILING = math.log(2)
"""A level this near the ceiling is half of its price, which already outweighs any difference in score."""

_HORIZON = 2_000
_GUARD_STEP, _GUARD_SLACK = 0.05, 0.0005


@dataclass(slots=True)
class Listing:
    """One served list, and the list that no prices would have given.

    Attributes:
        weight: the request's own, in which exposure is counted.
        unit: the typical weight, in which steps are taken. None while the prices are frozen.
        ceiling: the highest level.
    """

    items: Ints
    plain: Ints
    weight: float
    unit: float | None
    ceiling: float


def stacked(listings: Sequence[Listing], k: int) -> Ints:
    """2 × listings × k: the served items and the plain ones. A short list is filled with unknown items."""
    lists = [listing.items for listing in listings] + [listing.plain for listing in listings]
    if len(items := np.concatenate(lists)) < k * len(lists):
        items = np.full((len(lists), k), NOBODY)
        for row, own in zip(items, lists, strict=True):
            row[: len(own)] = own
    return items.reshape(2, -1, k)


class Constraint(Protocol):
    def boosts(self, items: Ints, scale: float, ceiling: float) -> Floats:
        """What to add to each candidate's utility."""

    def record(self, listing: Listing) -> None:
        """Count a list, and move the prices."""

    def refresh(self, item: int, providers: Ints) -> None:
        """The catalog has changed for this item, and for these providers."""

    def status(self, ceiling: float) -> Document: ...

    def document(self) -> Document: ...


def step_for(share: Floats, attention: Floats, size: float) -> Floats:
    """How far a level moves for each unit of exposure that is missing, for a bound at this share.

    The step of least regret falls with the root of the slots at stake over the horizon. A bound that gets
    only a few slots in that time takes larger steps, so that it still settles within the horizon.
    """
    slots = 1 / float(attention @ attention)
    at_stake = np.maximum(share * slots * _HORIZON, 1)
    return np.asarray(slots * np.maximum(size / np.sqrt(at_stake), 1 / at_stake))


@dataclass
class Guard:
    """Keeps a constraint from being met by listing the items that it does not cover.

    The covered items keep the exposure that lists without prices would give them on the same traffic.
    `surplus` is how far they are ahead of that since the last step.
    """

    level: float = 0.0
    surplus: float = 0.0

    def record(self, served: Bools, plain: Bools, attention: Floats, listings: Sequence[Listing]) -> None:
        """`served` and `plain` say for each listing and position whether the item is covered."""
        gains = (np.subtract(served, plain, dtype=np.float64) * attention).sum(axis=1) + _GUARD_SLACK
        for gain, listing in zip(gains.tolist(), listings, strict=True):
            if listing.unit is not None:
                self.surplus += gain * listing.weight / listing.unit

    def step(self, ceiling: float) -> None:
        # It has to outweigh the other prices, even at their ceiling.
        self.level = min(max(self.level - _GUARD_STEP * self.surplus, 0.0), ceiling + 1, MAX_LEVEL)
        self.surplus = 0.0

    @classmethod
    def read(cls, fields: Fields) -> "Guard":
        return cls(fields.number("level", 0, MAX_LEVEL), fields.number("surplus", -1e100, 1e100))
