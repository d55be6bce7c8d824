"""Scores as the utilities whose loss a policy keeps small."""

from dataclasses import asdict
from typing import cast, get_args

import numpy as np

from provfair.data.arrays import Floats
from provfair.data.attention import LOG
from provfair.data.constraints import SPREAD_DEPTH, Cost, CostName
from provfair.serving.document import Document, Fields
from provfair.serving.scale import LARGEST, SMALLEST, Typical


class Utility:
    """The `ndcg` cost's sharpness was fitted to scores of one scale, so it follows a change in theirs.

    Attributes:
        spread: the typical lead of a request's best scores.
    """

    def __init__(self, cost: Cost, k: int, spread: Typical | None = None) -> None:
        self.cost, self._k = cost, k
        self.spread = spread or Typical(cost.fitted_spread)
        self._ideal = float(np.interp(cost.typical_n, np.arange(1, k + 1), LOG.weights(k).cumsum()))

    def of(self, falling: Floats) -> Floats:
        if self.cost.name == "score":
            return falling
        gaps: Floats = falling - falling[0]
        if self.cost.name == "relative":
            return np.asarray(np.maximum(gaps / max(self._lead(gaps), SMALLEST), -LARGEST))
        growth = self.spread.value / self.cost.fitted_spread
        sharpness = self.cost.sharpness if 0.5 < growth < 2 else self.cost.sharpness / growth
        odds = np.exp(gaps * min(sharpness, LARGEST))
        return np.asarray(np.expm1(odds * (-self.cost.typical_n / odds.sum())) / -self._ideal)

    def _lead(self, gaps: Floats) -> float:
        """How far the best k are ahead of the 100th or, if they tie with it, of the last."""
        return float(gaps[: self._k].mean() - gaps[: max(SPREAD_DEPTH, 2 * self._k)][-1]) or -float(gaps[-1])

    def observe(self, falling: Floats) -> None:
        if self.cost.name == "ndcg" and (lead := self._lead(falling - falling[0])) > 0:
            self.spread.observe(lead)

    def document(self) -> Document:
        return {**asdict(self.cost), "spread": asdict(self.spread)}

    @classmethod
    def read(cls, fields: Fields, k: int) -> "Utility":
        cost = Cost(
            cast(CostName, fields.text("name", get_args(CostName))),
            fields.number("sharpness", 0, LARGEST),
            fields.number("typical_n", 0, 1e12),
            fields.number("fitted_spread", SMALLEST, LARGEST),
        )
        return cls(cost, k, Typical.read(fields.part("spread")))
