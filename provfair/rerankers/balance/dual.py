"""The dual function: at any prices, no lists that meet the constraints have more utility than its value."""

from dataclasses import replace

import numpy as np

from provfair.data.arrays import Floats
from provfair.rerankers.balance.descent import Descent
from provfair.rerankers.balance.one_list import NO_LIMIT
from provfair.rerankers.balance.ranker import Measured, Ranker
from provfair.rerankers.balance.rows import PROOF_MARGIN, ConstraintMatrix

_PROVING_FACTOR = 1e3  # so that the prices outweigh all utility, and only their direction counts


def dual_value(
    ranker: Ranker, rows: ConstraintMatrix, whole: float, prices: Floats, at_prices: Measured | None = None
) -> float:
    """Where the lists' rules make it hard to maximize, one of them is left out."""
    rules = ranker.rules
    if len(rules.most) and (rules.has_shared_items or rules.max_changes != NO_LIMIT):
        ranker, at_prices = replace(ranker, rules=rules._replace(most=rules.most[:0])), None
    boosts = rows.boosts(prices)
    exposure, utility = at_prices or ranker.measure(rows.of_item, boosts)
    on_whole = rows.base_prices(prices)[1] + np.abs(prices) @ (rows.slack * rows.guards)
    return float(utility + boosts @ exposure + on_whole * whole)


def proves_infeasible(descent: Descent) -> bool:
    """Whether far higher prices take the dual below the utility of any lists."""
    value = dual_value(
        descent.ranker, descent.rows, descent.whole, _PROVING_FACTOR * descent.prices_with_penalties
    )
    return value < -PROOF_MARGIN * descent.ranker.extent.widest * descent.whole
