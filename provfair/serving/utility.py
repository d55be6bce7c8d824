"""Scores as the utilities whose loss a policy keeps small."""

from dataclasses import asdict
from typing import cast, get_args

import numpy as np

from provfair.data.arrays import Floats
from provfair.data.attention import LOG
from provfair.data.constraints import SPREAD_DEPTH, Cost, CostName
from provfair.serving.document import Document, Fields
from provfair.serving.scale import LARGEST, SMALLEST, Typical, spread_of


class Utility:
    """The `ndcg` cost's sharpness was fitted to scores of one scale, so it follows a jump in theirs.

    Attributes:
        spread: that of the scores themselves.
        first_spread: what it was on the first requests, or 0 until those have come.
    """

    def __init__(self, cost: Cost, k: int, spread: Typical | None = None, first_spread: float = 0.0) -> None:
        self.cost, self._k = cost, k
        self.spread, self.first_spread = spread or Typical(1.0), first_spread
        self._ideal = float(np.interp(cost.typical_n, np.arange(1, k + 1), LOG.weights(k).cumsum()))

    def of(self, falling: Floats) -> Floats:
        if self.cost.name == "score":
            return falling
        gaps: Floats = falling - falling[0]
        if self.cost.name == "relative":
            spread = float(gaps[: self._k].mean() - gaps[: max(SPREAD_DEPTH, 2 * self._k)][-1]) or -float(
                gaps[-1]
            )
            return np.maximum(gaps / max(spread, SMALLEST), -LARGEST) if spread else gaps
        growth = self.spread.value / self.first_spread if self.first_spread else 1
        sharpness = self.cost.sharpness if 0.5 < growth < 2 else self.cost.sharpness / growth
        odds = np.exp(gaps * min(sharpness, LARGEST))
        return np.asarray(np.expm1(odds * (-self.cost.typical_n / odds.sum())) / -self._ideal)

    def observe(self, falling: Floats) -> None:
        if self.cost.name == "ndcg" and (spread := spread_of(falling)) and self.spread.observe(spread):
            self.first_spread = self.first_spread or self.spread.value

    def document(self) -> Document:
        return {**asdict(self.cost), "spread": asdict(self.spread), "first_spread": self.first_spread}

    @classmethod
    def read(cls, fields: Fields, k: int) -> "Utility":
        name = cast(CostName, fields.text("name", get_args(CostName)))
        cost = Cost(name, fields.number("sharpness", 0, LARGEST), fields.number("typical_n", 0, 1e12))
        return cls(cost, k, Typical.read(fields.part("spread")), fields.number("first_spread", 0, LARGEST))
