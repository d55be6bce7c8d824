"""The rows' totals and prices, and the test that a change to a list must pass.

It must raise the augmented Lagrangian: the utility, less a penalty on each row that is quadratic in how far
the row's total is from its range. A row's price is the slope of its penalty.
"""

from typing import NamedTuple

import numpy as np

from provfair.data.arrays import Floats, Ints, Sparse
from provfair.rerankers.balance.one_list import Draft, Rules, Users
from provfair.runtime.jit import lean_kernel

# The columns of `PriceState.state`. The price is OFFSET, plus MULTIPLIER + PENALTY × (bound − TOTAL) clipped
# to the bound's sign, plus VIOLATION_PENALTY towards the range from LEAST to MOST while the total is outside
# it. A provider is no longer boosted past FLOOR_SATURATION, so that a heavy user does not overshoot its
# floor.
(
    TOTAL,
    PRICE,
    MULTIPLIER,
    PENALTY,
    LOW,
    HIGH,
    OFFSET,
    VIOLATION_PENALTY,
    LEAST,
    MOST,
    FIXED_PENALTY,
    FLOOR_SATURATION,
) = range(12)

_ROUNDING = 1e-12


class PriceState(NamedTuple):
    """The rows' state, the matrix of signatures × rows in CSR form, and each signature's last known boost.

    `changes` holds what a trial would add to the totals of the `touched` rows, and NaN for the others.
    """

    state: Floats
    signature_of: Ints
    offsets: Ints
    rows: Ints
    coefficients: Floats
    boosts: Floats
    changes: Floats
    touched: Ints

    @classmethod
    def of(cls, signature_of: Ints, matrix: Sparse) -> "PriceState":
        n_signatures, n_rows = matrix.shape
        state = np.zeros((n_rows, FLOOR_SATURATION + 1))
        state[:, [LEAST, MOST, FLOOR_SATURATION]] = -np.inf, np.inf, np.inf
        cells = (
            matrix.indptr.astype(np.uint32),
            matrix.indices.astype(np.uint32),
            matrix.data.astype(np.float64),
        )
        scratch = np.zeros(n_signatures), np.full(n_rows, np.nan), np.zeros(n_rows, np.uint32)
        return cls(state, signature_of, *cells, *scratch)


@lean_kernel
def _pull(state: Floats, row: int, total: float) -> float:
    """The slope of the quadratic penalty at this total."""
    up = state[row, MULTIPLIER] + state[row, PENALTY] * (state[row, LOW] - total)
    down = state[row, MULTIPLIER] + state[row, PENALTY] * (state[row, HIGH] - total)
    return float(max(up, 0.0) + min(down, 0.0))


@lean_kernel
def _outside(state: Floats, row: int, total: float) -> float:
    """How far the total is outside its range, plus the `FIXED_PENALTY` for being outside at all."""
    distance = max(state[row, LEAST] - total, total - state[row, MOST])
    return float(distance + state[row, FIXED_PENALTY]) if distance > 0 else 0.0


@lean_kernel
def reprice(state: Floats, row: int) -> None:
    total = state[row, TOTAL]
    direction = int(total < state[row, LEAST]) - int(total > state[row, MOST])
    pull = _pull(state, row, total) if total <= state[row, FLOOR_SATURATION] else 0.0
    state[row, PRICE] = state[row, OFFSET] + pull + direction * state[row, VIOLATION_PENALTY]


@lean_kernel
def refresh(pricing: PriceState, signature: int) -> float:
    boost = 0.0
    for cell in range(pricing.offsets[signature], pricing.offsets[signature + 1]):
        boost += pricing.coefficients[cell] * pricing.state[pricing.rows[cell], PRICE]
    pricing.boosts[signature] = boost
    return boost


@lean_kernel
def accept(
    users: Users,
    rules: Rules,
    pricing: PriceState,
    draft: Draft,
    members: Ints,
    ranks: tuple[int, int],
    weight: float,
) -> bool:
    """Give the draft these members at these ranks, if that raises the augmented Lagrangian."""
    state, changes, gain, size, n_touched = pricing.state, pricing.changes, 0.0, 0.0, 0
    for rank in range(ranks[0], ranks[1]):
        old, new = draft.members[rank], members[rank]
        if old != new:
            units = weight * rules.attention[draft.positions[rank]]
            step = units * (np.float64(users.utilities[new]) - users.utilities[old])
            gain, size = gain + step, size + abs(step)
            n_touched = _note_change(pricing, pricing.signature_of[users.items[old]], -units, n_touched)
            n_touched = _note_change(pricing, pricing.signature_of[users.items[new]], units, n_touched)

    for row in pricing.touched[:n_touched]:
        change, total = changes[row], state[row, TOTAL]
        begin, end = (
            min(total, state[row, FLOOR_SATURATION]),
            min(total + change, state[row, FLOOR_SATURATION]),
        )
        before, after = _pull(state, row, begin), _pull(state, row, end)
        # The area under the price, which is linear in the total wherever it is not 0.
        width = change if max(total, total + change) <= state[row, FLOOR_SATURATION] else end - begin
        width = width if before * after > 0 else (before - after) / state[row, PENALTY]
        step = width * (before + after) / 2 + change * state[row, OFFSET]
        step += state[row, VIOLATION_PENALTY] * (
            _outside(state, row, total) - _outside(state, row, total + change)
        )
        gain, size = gain + step, size + abs(step)

    is_better = gain > _ROUNDING * size
    for row in pricing.touched[:n_touched]:
        if is_better:
            state[row, TOTAL] += changes[row]
            reprice(state, row)
        changes[row] = np.nan
    for rank in range(ranks[0], ranks[1] if is_better else 0):
        draft.members[rank] = members[rank]
    return is_better


@lean_kernel
def _note_change(pricing: PriceState, signature: int, units: float, n_touched: int) -> int:
    for cell in range(pricing.offsets[signature], pricing.offsets[signature + 1]):
        row = pricing.rows[cell]
        if np.isnan(pricing.changes[row]):
            pricing.changes[row], pricing.touched[n_touched] = 0, row
            n_touched += 1
        pricing.changes[row] += units * pricing.coefficients[cell]
    return n_touched
