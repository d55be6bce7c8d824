"""The kernel that revisits each user's list in turn, while the prices follow the totals.

The best list at the present prices is only a proposal, and a change is kept if `accept` takes it. So
users with tied scores do not all jump together, and no pass undoes the one before.
"""

from typing import NamedTuple

import numpy as np

from provfair.data.arrays import Floats, Ints, Sparse
from provfair.rerankers.balance.one_list import Draft, Rules, Users, boost_at, fits, improve, load, store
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

_MAX_REPLACEMENTS_TRIED = 12  # for one list in one pass: the next pass tries the rest
_VISITS_PER_REFRESHED_CELL = 4  # so that refreshing takes at most a fifth of a pass


class PriceState(NamedTuple):
    """The rows' state, the matrix of signatures × rows in CSR form, and each signature's last known boost.

    `changes` holds what a trial would add to the totals of the `touched` rows, and NaN for the others.

    A change to a list must raise the augmented Lagrangian: the utility, less a penalty on each row that is
    quadratic in how far the row's total is from its range. A row's price is the slope of its penalty.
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
def _refresh_at(users: Users, pricing: PriceState, slot: int) -> float:
    boost = refresh(pricing, pricing.signature_of[users.items[slot]])
    for layer in range(users.layers.shape[1]):
        boost += refresh(pricing, users.layers[slot, layer])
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
            n_touched = _note_change(users, pricing, old, -units, n_touched)
            n_touched = _note_change(users, pricing, new, units, n_touched)

    for row in pricing.touched[:n_touched]:
        change, total = changes[row], state[row, TOTAL]
        begin = min(total, state[row, FLOOR_SATURATION])
        end = min(total + change, state[row, FLOOR_SATURATION])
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
def _note_change(users: Users, pricing: PriceState, slot: int, units: float, n_touched: int) -> int:
    for layer in range(-1, users.layers.shape[1]):
        signature = pricing.signature_of[users.items[slot]] if layer < 0 else users.layers[slot, layer]
        for cell in range(pricing.offsets[signature], pricing.offsets[signature + 1]):
            row = pricing.rows[cell]
            if np.isnan(pricing.changes[row]):
                pricing.changes[row], pricing.touched[n_touched] = 0, row
                n_touched += 1
            pricing.changes[row] += units * pricing.coefficients[cell]
    return n_touched


class Scratch(NamedTuple):
    """Scratch space for one pass. `carried` takes the loop's variables from one block to the next."""

    current: Draft
    best: Draft
    marks: Ints
    trial: Ints
    carried: Floats

    @classmethod
    def of(cls, draft: Draft, marks: Ints) -> "Scratch":
        k = len(draft.members)
        return cls(
            Draft.of(k), draft, marks, np.zeros(k, np.int64), np.array([0, 0, np.inf, 1, 0], np.float64)
        )


@lean_kernel
def revisit(
    users: Users, rules: Rules, pricing: PriceState, space: Scratch, slack: float
) -> tuple[float, float]:
    """Go through a block. A list stays unless an exchange gains more than `slack` per unit of exposure.

    Returns the pass's utility gained so far, and its regret: what lists lacked at the prices that they met.
    """
    current, best, carried = space.current, space.best, space.carried
    gained = carried[0]
    regret = carried[1]
    visits = carried[2]
    is_stale = carried[3] > 0
    max_boost = carried[4]
    for row in range(len(pricing.state) if visits == np.inf else 0):
        reprice(pricing.state, row)
    for slot in range(len(space.marks)):
        space.marks[slot] = -1

    for user in range(len(users.offsets) - 1):
        weight = users.weights[user] if len(users.weights) else 1.0
        n_free, n = load(users, user, rules, current)
        if not (n_free and weight):
            continue
        # Most lists stay, and slightly stale boosts are enough to tell which. Refreshing all takes long.
        if is_stale and visits >= len(pricing.rows) * _VISITS_PER_REFRESHED_CELL:
            visits, is_stale, max_boost = 0.0, False, -np.inf
            for signature in range(len(pricing.boosts)):
                max_boost = max(max_boost, refresh(pricing, signature))
            max_boost += users.layers.shape[1] * max(max_boost, 0.0)
        visits += users.offsets[user + 1] - users.offsets[user]
        if _is_settled(users, user, pricing, current, n_free, max_boost, slack):
            continue

        max_boost = max(max_boost, _refresh_near(users, user, pricing, current, n_free))
        for rank in range(n):
            best.members[rank] = current.members[rank]
        boosts = pricing.signature_of, pricing.boosts, max_boost
        improve(users, user, rules, boosts, best, (n_free, n), space.marks, user)
        lacking = 0.0
        for rank in range(n_free):
            lacking += rules.attention[current.positions[rank]] * (best.values[rank] - current.values[rank])
        if lacking <= 0:
            continue
        regret += weight * lacking

        gained -= weight * _utility(users, user, rules, current, n_free)
        if not accept(users, rules, pricing, current, best.members, (0, n_free), weight):
            _replace_members(users, user, rules, pricing, space, (n_free, n), weight)
            _swap_neighbours(users, rules, pricing, space, n_free, weight, slack)
        gained += weight * _utility(users, user, rules, current, n_free)
        store(users, user, current, n_free, users.lists)
        is_stale = True
    carried[0], carried[1], carried[2], carried[3], carried[4] = gained, regret, visits, is_stale, max_boost
    return gained, regret


@lean_kernel
def _utility(users: Users, user: int, rules: Rules, draft: Draft, n_free: int) -> float:
    best, total = np.float64(users.utilities[users.offsets[user]]), 0.0
    for rank in range(n_free):
        total += rules.attention[draft.positions[rank]] * (users.utilities[draft.members[rank]] - best)
    return total


@lean_kernel
def _is_settled(
    users: Users, user: int, pricing: PriceState, draft: Draft, n_free: int, max_boost: float, slack: float
) -> bool:
    """Whether the free members are in order, and no other candidate beats the last."""
    start, lowest = users.offsets[user], np.inf
    best = np.float64(users.utilities[start])
    for rank in range(n_free):
        slot = draft.members[rank]
        value = users.utilities[slot] - best + boost_at(users, pricing.signature_of, pricing.boosts, slot)
        if value > lowest + slack:
            return False
        draft.values[rank], lowest = value, min(lowest, value)
    threshold, above = lowest + slack, 0
    for rank in range(n_free):
        above -= draft.values[rank] > threshold
    for slot in range(start, users.offsets[user + 1]):
        utility = users.utilities[slot] - best
        if utility + max_boost <= threshold:
            break
        above += utility + boost_at(users, pricing.signature_of, pricing.boosts, slot) > threshold
    return above <= 0


@lean_kernel
def _refresh_near(users: Users, user: int, pricing: PriceState, draft: Draft, n_free: int) -> float:
    """Refresh the boosts of the members, and of candidates that seem to beat one. Returns the highest."""
    start, lowest, highest = users.offsets[user], np.inf, -np.inf
    best = np.float64(users.utilities[start])
    for rank in range(n_free):
        slot = draft.members[rank]
        boost = _refresh_at(users, pricing, slot)
        draft.values[rank] = users.utilities[slot] - best + boost
        lowest, highest = min(lowest, draft.values[rank]), max(highest, boost)
    for slot in range(start, users.offsets[user + 1]):
        if (
            users.utilities[slot] - best + boost_at(users, pricing.signature_of, pricing.boosts, slot)
            > lowest
        ):
            highest = max(highest, _refresh_at(users, pricing, slot))
    return highest


@lean_kernel
def _has(members: Ints, n: int, slot: int) -> bool:
    found = False
    for rank in range(n):
        found |= members[rank] == slot
    return found


@lean_kernel
def _replace_members(
    users: Users,
    user: int,
    rules: Rules,
    pricing: PriceState,
    space: Scratch,
    size: tuple[int, int],
    weight: float,
) -> None:
    """Try the proposal's new members one at a time, each in place of one that the proposal drops."""
    (n_free, n), current, best, tries = size, space.current, space.best, 0
    for entering in range(n_free):
        slot, value = best.members[entering], best.values[entering]
        for leaving in range(n_free - 1, -1 if not _has(current.members, n_free, slot) else n_free, -1):
            if current.values[leaving] >= value or _has(best.members, n_free, current.members[leaving]):
                continue
            if tries == _MAX_REPLACEMENTS_TRIED:
                return
            tries += 1
            if fits(users, user, rules, current.members, n, leaving, slot) and _replace(
                users, rules, pricing, space, (leaving, slot, value), n_free, weight
            ):
                break


@lean_kernel
def _replace(
    users: Users,
    rules: Rules,
    pricing: PriceState,
    space: Scratch,
    move: tuple[int, int, float],
    n_free: int,
    weight: float,
) -> bool:
    """Try a new member at the rank that its value earns, then in the leaver's own, then in the last."""
    (leaving, slot, value), current, trial = move, space.current, space.trial
    earned = 0
    for rank in range(n_free):
        earned += rank != leaving and current.values[rank] >= value
    for attempt, place in enumerate((earned, leaving, n_free - 1)):
        if attempt and (place == earned or (attempt == 2 and place == leaving)):
            continue
        step = 1 if place > leaving else -1
        for rank in range(leaving, place, step):
            trial[rank] = current.members[rank + step]
        trial[place] = slot
        if accept(
            users, rules, pricing, current, trial, (min(leaving, place), max(leaving, place) + 1), weight
        ):
            for rank in range(leaving, place, step):
                current.values[rank] = current.values[rank + step]
            current.values[place] = value
            return True
    return False


@lean_kernel
def _swap_neighbours(
    users: Users, rules: Rules, pricing: PriceState, space: Scratch, n_free: int, weight: float, slack: float
) -> None:
    """Try to swap neighbours that are out of order, down the list and up again. No step is finer."""
    current, trial, values = space.current, space.trial, space.current.values
    for step in range(2 * n_free - 3):
        rank = min(step, 2 * n_free - 4 - step)
        if values[rank] + slack < values[rank + 1]:
            trial[rank], trial[rank + 1] = current.members[rank + 1], current.members[rank]
            if accept(users, rules, pricing, current, trial, (rank, rank + 2), weight):
                values[rank], values[rank + 1] = values[rank + 1], values[rank]
