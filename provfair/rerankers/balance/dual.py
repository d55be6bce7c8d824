"""The dual function: at any prices, no lists that meet the constraints have more utility than its value."""

from dataclasses import replace

import numpy as np

from provfair.data.arrays import Floats
from provfair.rerankers.balance.descent import Descent
from provfair.rerankers.balance.one_list import NO_LIMIT
from provfair.rerankers.balance.ranker import Measured, Ranker
from provfair.rerankers.balance.rows import Rows


def dual_value(
    ranker: Ranker, rows: Rows, whole: float, prices: Floats, at_prices: Measured | None = None
) -> float:
    """Where the lists' rules make it hard to maximize, one of them is left out."""
    rules = ranker.rules
    if rules.max_per_provider != NO_LIMIT and (rules.has_shared_items or rules.max_changes != NO_LIMIT):
        ranker, at_prices = replace(ranker, rules=rules._replace(max_per_provider=NO_LIMIT)), None
    boosts = rows.boosts(prices)
    exposure, utility = at_prices or ranker.measure(rows.of_item, boosts)
    on_whole = rows.base_prices(prices)[1] + np.abs(prices) @ (rows.slack * rows.guards)
    return float(utility + boosts @ exposure + on_whole * whole)


def proves_infeasible(descent: Descent) -> bool:
    """Whether far higher prices take the dual below the utility of any lists."""
    value = dual_value(descent.ranker, descent.rows, descent.whole, 1e3 * descent.prices_with_fines)
    return value < -1.001 * descent.ranker.extent.widest * descent.whole
