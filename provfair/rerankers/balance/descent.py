"""The method of multipliers, for any mix of constraints: `exchange` passes, with new prices after each.

`settle` finds the prices. Lists are made of whole slots, so some rows then still lie just outside their
ranges. `enforce` penalizes those rows, more in each pass, until some user makes up the difference.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import count

import numpy as np
import scipy

from provfair.data.arrays import Bools, Floats, Ints, gini_index, gini_weights
from provfair.data.constraints import MAX_MISS
from provfair.rerankers.balance import exchange as at
from provfair.rerankers.balance.exchange import PriceState, Scratch, revisit
from provfair.rerankers.balance.one_list import NO_LIMIT
from provfair.rerankers.balance.ranker import Measured, Ranker
from provfair.rerankers.balance.rows import PROOF_MARGIN, ConstraintMatrix

BAND = 0.005
"""A Gini index that had to move ends within this of its bound."""

_STEP = 0.25  # towards the order of the exposures: a longer one makes providers swap places in each pass
_FIRST_STRENGTH = 4  # times the scale and the excess: a first guess, which the steps then correct
_LARGEST_CHANGE = 0.7  # of log λ in one pass, so that λ at most doubles
_SLOW_PROGRESS = 0.7  # an excess that keeps more than this of its size calls for longer steps
_GINI_SPEED_UP, _GINI_SLOW_DOWN, _GAIN_RANGE = 1.25, 0.5, (0.05, 8)  # an overshoot undoes three increases
_ATTEMPTS_TO_COME_NEAR = 50  # after these, any index under the bound will do
_AIM_STEP, _LEAST_AIM_STEP = BAND / 20, 1e-5  # the aim sinks slowly, since each step down costs utility
_ATTEMPTS_TO_DOUBLE, _ATTEMPTS_PER_TOLERANCE = 200, 5  # later attempts push harder, and accept more cost
_WEAK, _WEAKEST = 1e-4, 1e-9  # times the scale: a λ that changes no list, and one that still gives a slope

ACCURACY = 0.003
"""The duality gap at which prices are good enough, as a part of the utility given up."""

_MAX_PRICE = 1e3  # times the widest range of a user's utilities: far past where a price can change a list
_PRIORITY_OVER_SHARES = 30  # floors and caps hold even where shares can only come near
_SATURATION = 1.2  # times a floor: room for whole slots, but not for a heavy user to overshoot
_HUGE_SHARE, _HUGE_WEIGHT = (
    0.01,
    10,
)  # of all exposure, and times the median user's: one move reorders providers
_PASSES_OF_HUGE_USERS = 8  # after so many passes, huge users move only at each power of two
_LEAST_LOSS = 1e-4  # times the scale: under ties nothing is given up, so the accuracy needs a floor
_SKIPPED_GAIN = 0.3  # of the slack at which skipped exchanges would lose all that is negligible

# Settling the prices.
_LEAST_PATIENCE, _PROGRESS = 10, 0.9  # a gap that falls by less than a tenth in so many passes has stalled
_WIDE_GAP = 100  # times the negligible: whole slots cannot explain such a gap
_SPEED_UP, _SLOW_DOWN = 1.6, 0.6  # their product is under 1, so that a step that keeps flipping shrinks
_SLOW_MISS, _LARGE_MISS = (
    0.6,
    2,
)  # in slots: less than the first is rounding, and the second is worth a long step
_MOST_GAIN = 0.3  # so that one slot moves a price by less than a third of itself
_LEAST_GAIN, _LEAST_LEVEL = 0.05, 0.1  # so that a price that has calmed down can still move

# Enforcing the ranges.
_MAX_ENFORCING_PASSES, _IDLE_PASSES = (
    200,
    2,
)  # penalties reach their limit long before; idle passes change little
_FIRST_PENALTY = 0.02  # times the row's price: a low one finds the cheapest users first
_LEAST_PENALTY_UNIT = 0.01  # times the scale, for a row that has no price
_PENALTY_GROWTH, _PASSES_PER_FASTER_GROWTH = 2, 4  # doubling at first, and quicker for a row that resists
_FIXED_PENALTY = (
    0.2  # in slots: without it, a tiny miss would take a penalty so high that it breaks other rows
)
_PART_OF_MISS, _PART_OF_SLACK = 0.6, 0.8  # aim well inside what is allowed, since the bases move too
_TRIMMING_PASSES = 2  # a further pass finds next to nothing
_MAX_BYTES_REMEMBERED = 2**24  # only few users make the Gini jump, so larger lists need no copy

_PROVING_FACTOR = 1e3  # so that the prices outweigh all utility, and only their direction counts


class GiniPrices:
    """`aim` is the index to steer to, and `strength` is λ. `slot` is the exposure of one slot.

    With w the Gini's weights by rank, the bound G says that Σ (w − G) × exposure is at most 0 for every order
    of the providers. So its prices are λ·G − v, where v is in the convex hull of the permutations of λ·w.
    Each pass moves v towards the order of the exposures, and projects it back by isotonic regression.
    """

    def __init__(self, bound: float, exposure: Floats, scale: float, largest: float, slot: float) -> None:
        n, index = len(exposure), gini_index(exposure)
        self.bound = self.aim = bound
        self._weights = gini_weights(n)
        self._scale, self._largest, self._slot = scale, largest, slot
        self._distance = max(index - bound, BAND)
        self._ranks = np.zeros(n)  # v ÷ λ
        self._previous: Floats = np.zeros(n)  # the last pass's prices
        self._gain, self._excess = 1.0, 0.0
        self.strength = 0.0

    @property
    def prices(self) -> Floats:
        return self.strength * (self.bound - self._ranks)

    def gap(self, exposure: Floats) -> float:
        """The utility that the distance from the aim is worth."""
        excess = gini_index(exposure) - self.aim
        return (abs(excess) * self.strength or max(excess, 0) * self._scale) * float(exposure.sum())

    def holds(self, exposure: Floats) -> bool:
        """Whether the index is at most its bound, and near it."""
        return 0 <= self.bound - gini_index(exposure) <= BAND

    def steer(self, exposure: Floats, attempt: int, negligible: float) -> bool:
        """Whether the index still has to move. While it stays above its bound, the aim is lowered."""
        excess = gini_index(exposure) - self.bound
        if excess > 0:
            self.aim = max(self.aim - min(excess, _AIM_STEP) - _LEAST_AIM_STEP, self.bound - BAND / 2)
            self.strength = min(self.strength * (1 + attempt / _ATTEMPTS_TO_DOUBLE), self._largest)
            return self.strength < self._largest
        is_binding = self.strength > _WEAK * self._scale and attempt < _ATTEMPTS_TO_COME_NEAR
        is_costly = -excess * self.strength * exposure.sum() > negligible * (
            1 + attempt / _ATTEMPTS_PER_TOLERANCE
        )
        return is_binding and bool(is_costly or -excess > BAND)

    def update(self, exposure: Floats) -> tuple[Floats, Floats]:
        """Take a step. Returns each provider's price for the next pass, and the slope of that price."""
        excess = (gini_index(exposure) - self.aim) / self._distance
        if self.strength:
            # Exposure follows the prices with a lag, so steps that stay long would swing around the aim.
            is_slow = abs(excess) > _SLOW_PROGRESS * abs(self._excess)
            factor = _GINI_SLOW_DOWN if excess * self._excess < 0 else _GINI_SPEED_UP if is_slow else 1
            self._gain = float(np.clip(self._gain * factor, *_GAIN_RANGE))
            change = np.clip(self._gain * excess, -_LARGEST_CHANGE, _LARGEST_CHANGE)
            self.strength = min(self.strength * float(np.exp(change)), self._largest)
        elif excess > 0:
            self.strength = self._scale * min(excess, 1) * self._distance * _FIRST_STRENGTH
        self._excess = excess

        # Only the order of the exposures matters, so the step may use their logarithm, which suits all sizes.
        moved = self._ranks + _STEP * np.log(np.maximum(exposure, 0) + self._slot)
        order = np.argsort(moved)
        moved[order] -= scipy.optimize.isotonic_regression(moved[order] - self._weights).x
        self._ranks, previous = moved, self._previous
        self._previous = self.prices
        penalty = max(self.strength, _WEAKEST * self._scale) * 2 * _STEP / (exposure + self._slot)
        return 2 * self.prices - previous, penalty  # one step ahead, which damps the swings


class Descent:
    """Holds the lists, in `ranker`, and the rows' `totals` and `prices`.

    `best_utility` is that of the lists without boosts, and `tick` is called for each pass.
    """

    def __init__(
        self,
        ranker: Ranker,
        rows: ConstraintMatrix,
        prices: Floats,
        best_utility: float,
        tick: Callable[[], None],
    ) -> None:
        self.ranker, measured = ranker.ranked_by(rows.of_item, rows.boosts(prices))
        self.rows, self.utility, self.whole = rows, measured.utility, measured.whole
        self._best_utility, self._tick, self._passes = best_utility, tick, count()
        self._scale, self._slot = ranker.scale, ranker.step
        self._share_limit = _MAX_PRICE * ranker.extent.widest
        self._largest = self._share_limit * np.where(rows.is_share, 1, _PRIORITY_OVER_SHARES)
        self._price_state = PriceState.of(rows.of_item, rows.matrix)
        self._state = state = self._price_state.state
        state[:, at.TOTAL], state[:, at.MULTIPLIER] = rows.totals(measured.exposure), prices
        if ranker.traffic is not None:
            is_floor = (rows.low > 0) & np.isinf(rows.high) & ~(rows.is_share | rows.guards)
            state[is_floor, at.FLOOR_SATURATION] = _SATURATION * rows.low[is_floor] * self.whole + self._slot
        self._gains = np.ones(len(rows))
        self._residuals: Floats = np.zeros(len(rows))
        self._kept: tuple[float, Ints, Floats] = -np.inf, np.empty(0, np.int32), np.empty(0)
        self._gini = None
        if rows.max_gini is not None:
            exposure = self.totals[rows.gini.rows]
            self._gini = GiniPrices(
                rows.max_gini, exposure, self._scale, self._share_limit * _PRIORITY_OVER_SHARES, self._slot
            )

    @property
    def totals(self) -> Floats:
        return self._state[:, at.TOTAL]

    @property
    def prices(self) -> Floats:
        prices = self._state[:, at.MULTIPLIER].copy()
        if self._gini:
            prices[self.rows.gini.rows] = self._gini.prices
        return prices

    @property
    def prices_with_penalties(self) -> Floats:
        directions = -np.sign(self.rows.misses(self.totals, self.whole))
        return np.asarray(self.prices + directions * self._state[:, at.VIOLATION_PENALTY])

    @property
    def prices_at_floors(self) -> Floats:
        """With the penalty of each floor that is missed, or would be if it lost a slot."""
        rows = self.rows
        is_tight = (self.totals - self.ranker.largest_slot < rows.low * self.whole) & (rows.low > 0)
        is_tight &= ~(rows.is_share | rows.guards)
        return np.asarray(self.prices + is_tight * self._state[:, at.VIOLATION_PENALTY])

    @property
    def pressure(self) -> Floats:
        """Each row's price and violation penalty, as a part of the largest that a share may have."""
        return np.asarray((np.abs(self.prices) + self._state[:, at.VIOLATION_PENALTY]) / self._share_limit)

    @property
    def slopes(self) -> Floats:
        """How far each item's boost falls when it gets one more slot."""
        by_signature = self.rows.matrix.power(2) @ self._state[:, at.PENALTY]
        return np.asarray(by_signature * self._slot)[self.rows.of_item]

    @property
    def negligible(self) -> float:
        """The utility that is not worth another pass."""
        return ACCURACY * max(self._best_utility - self.utility, _LEAST_LOSS * self._scale * self.whole)

    def settle(self, passes: int) -> None:
        """Go on until the estimated duality gap is negligible or stops falling, or for this many passes."""
        everywhere, gaps = np.ones(len(self.rows), np.bool_), []
        patience = max(passes // 3, _LEAST_PATIENCE)
        # Whole slots leave each of many slices a little off, whatever its price.
        rounding = (self.rows.precision - MAX_MISS) * self.rows.sizes * self.whole
        for _ in range(passes):
            gap = self._pass(everywhere)
            misses = np.maximum(np.abs(self._residuals) - rounding, 0)
            gap += float(misses @ np.maximum(np.abs(self.prices), misses * self._state[:, at.PENALTY]))
            if self._gini:
                gap += self._gini.gap(self.totals[self.rows.gini.rows])
            gaps.append(gap / self.negligible)
            # Whole slots keep the gap from closing. A gap that is still wide has some other cause.
            recent, earlier = gaps[-patience:], min(gaps[:-patience], default=np.inf)
            if gaps[-1] <= 1 or (min(recent) > _PROGRESS * earlier and max(recent) < _WIDE_GAP):
                return

    def enforce(self) -> None:
        """Bring every row within its range, unless its penalty reaches the largest price.

        The prices of floors and caps stay as they are: a floor that a last slot overshoots is still binding.
        """
        rows, state, idle = self.rows, self._state, 0
        penalties = state[:, at.VIOLATION_PENALTY]
        units = np.maximum(np.abs(self.prices), _LEAST_PENALTY_UNIT * self._scale)
        is_exact = rows.is_share & (rows.room <= 0)
        state[:, at.FIXED_PENALTY] = _FIXED_PENALTY * self._slot
        for number in range(_MAX_ENFORCING_PASSES):
            low, high, bases = self._ranges()
            allowed = np.where(is_exact, _PART_OF_MISS * rows.precision, _PART_OF_SLACK * rows.slack) * bases
            state[:, at.LEAST], state[:, at.MOST] = low - allowed, high + allowed
            outside = np.maximum(state[:, at.LEAST] - self.totals, self.totals - state[:, at.MOST]).clip(0)
            # A share that is off by less than a slot is not worth a high price.
            limits = np.where(is_exact & (outside < self._slot / 2), self._scale, self._largest)
            rising = (outside > 0) & (penalties < limits)
            is_moving = self._gini is not None and self._gini.steer(
                self.totals[rows.gini.rows], number, self.negligible
            )
            idle = 0 if is_moving or rising.any() else idle + 1
            if idle > (_IDLE_PASSES if outside.any() else 0):
                break
            if self._gini and self._gini.holds(self.totals[rows.gini.rows]) and not rising.any():
                self._remember()
            # Low penalties find the cheapest users. Where little is missing, higher ones save passes.
            affordable = self.negligible / max(float((outside + self._slot * rising) @ units), 1e-300)
            least = units * np.clip(affordable / 2, _FIRST_PENALTY, 1)
            raised = np.where(
                rising,
                np.minimum(penalties * (_PENALTY_GROWTH + number / _PASSES_PER_FASTER_GROWTH), limits),
                penalties,
            )
            penalties[:] = np.maximum(raised, np.minimum(least, limits) * (rising | (number == 0)))
            self._pass(rows.is_share | rows.guards)
        self._recall()

    def trim(self) -> None:
        """Take back what the last slots overshot: any exchange that gains utility, and keeps every range."""
        state, kept = self._state, self._state[:, at.PRICE :].copy()
        state[:, [at.MULTIPLIER, at.OFFSET, at.LOW, at.HIGH]] = 0, 0, -np.inf, np.inf
        state[:, at.LEAST] = np.minimum(state[:, at.LEAST], self.totals)
        state[:, at.MOST] = np.maximum(state[:, at.MOST], self.totals)
        state[:, at.VIOLATION_PENALTY] = self._largest * self.ranker.heaviest_list
        for _ in range(_TRIMMING_PASSES):
            self._revisit()
        state[:, at.PRICE :] = kept

    def _remember(self) -> None:
        """With few users the Gini jumps about its bound, so the best lists within it are kept."""
        lists = self.ranker.lists
        if lists is not None and lists.nbytes <= _MAX_BYTES_REMEMBERED and self.utility > self._kept[0]:
            self._kept = self.utility, lists.copy(), self.totals.copy()

    def _recall(self) -> None:
        utility, lists, totals = self._kept
        holds = self._gini is not None and self._gini.holds(self.totals[self.rows.gini.rows])
        if self.ranker.lists is not None and len(lists) and (utility > self.utility or not holds):
            self.utility, self.ranker.lists[:], self.totals[:] = utility, lists, totals

    def _ranges(self) -> tuple[Floats, Floats, Floats]:
        bases = self.rows.bases(self.totals, self.whole)
        return self.rows.low * bases, self.rows.high * bases, bases

    def _sizes(self) -> Floats:
        """The total that each row ends near, or the rest if that is less. Exposure responds in proportion."""
        low, high, bases = self._ranges()
        sizes = np.where(np.isfinite(high) & ((self.totals > high) | (low <= 0)), high, np.maximum(low, 0))
        return np.minimum(sizes, bases - sizes)

    def _pass(self, movable: Bools) -> float:
        """Revisit every list, and then move these rows' prices. Returns the users' regret."""
        rows, state, sizes = self.rows, self._state, self._sizes()
        state[:, at.LOW], state[:, at.HIGH], _ = self._ranges()
        state[:, at.PENALTY] = self._gains * self._scale / np.maximum(sizes, self._slot)
        state[:, at.OFFSET] = rows.base_prices(state[:, at.MULTIPLIER])[0]
        if self._gini:
            gini_state = state[rows.gini.rows]
            gini_state[:, at.MULTIPLIER], gini_state[:, at.PENALTY] = self._gini.update(
                gini_state[:, at.TOTAL]
            )
            gini_state[:, at.LOW] = gini_state[:, at.HIGH] = gini_state[:, at.TOTAL]
        regret = self._revisit()
        self._move_prices(sizes, movable)
        return regret

    def _revisit(self) -> float:
        self._tick()
        ranker, heaviest = self.ranker, self._heaviest_to_move(next(self._passes))
        # Skipping exchanges that gain less than some slack loses utility in proportion to its square.
        slack = _SKIPPED_GAIN * float(np.sqrt(self.negligible / self.whole) * np.sqrt(self._scale))
        space, gained, regret = Scratch.of(*ranker.scratch()), 0.0, 0.0
        for first, block in ranker.candidates.blocks():
            users = ranker.users(first, block)
            if heaviest < np.inf:
                users = users._replace(weights=np.where(users.weights > heaviest, 0, users.weights))
            gained, regret = revisit(users, ranker.rules, self._price_state, space, slack)
            ranker.release()
        self.utility += gained
        return regret

    def _heaviest_to_move(self, number: int) -> float:
        """A huge user reorders the providers with each move, so under a Gini they move ever less often."""
        if (
            self._gini is None
            or self.ranker.traffic is None
            or number < _PASSES_OF_HUGE_USERS
            or number.bit_count() == 1
        ):
            return np.inf
        return max(_HUGE_SHARE * self.whole / float(self.ranker.rules.attention.sum()), _HUGE_WEIGHT)

    def _move_prices(self, sizes: Floats, movable: Bools) -> None:
        low, high, _ = self._ranges()
        prices, penalties = self._state[:, at.MULTIPLIER], self._state[:, at.PENALTY]
        up, down = (prices + penalties * (bound - self.totals) for bound in (low, high))
        moved = np.where(movable, np.maximum(up, 0) + np.minimum(down, 0), prices)
        residuals = (moved - prices) / penalties
        residuals[self.rows.gini.rows] = 0

        # A row that keeps missing on one side, by more than rounding to slots explains, needs longer steps.
        is_slow = (residuals * self._residuals > 0) & (np.abs(residuals) > np.abs(self._residuals) / 2)
        is_slow &= np.abs(residuals) > np.minimum(_SLOW_MISS * self._slot, sizes / 2)
        # A share's range moves with its base, so with long steps it can swing ever wider around it.
        is_growing = self.rows.is_share & (np.abs(residuals) > np.abs(self._residuals))
        is_large = (np.abs(residuals) > _LARGE_MISS * self._slot) & ~is_growing
        factors = np.where(
            is_slow, _SPEED_UP, np.where((residuals * self._residuals == 0) | is_large, 1, _SLOW_DOWN)
        )
        # A penalty that one slot makes as large as the price itself would block exchanges between users.
        level = np.minimum(np.abs(moved), self._largest) / self._scale
        most = _MOST_GAIN * np.maximum(level, 1) * np.maximum(sizes / self._slot, 1)
        most = np.minimum(most, self._largest / self._scale)
        self._gains = np.clip(self._gains * factors, _LEAST_GAIN * np.maximum(level, _LEAST_LEVEL), most)
        prices[:], self._residuals = np.clip(moved, -self._largest, self._largest), residuals


def dual_value(
    ranker: Ranker, rows: ConstraintMatrix, whole: float, prices: Floats, at_prices: Measured | None = None
) -> float:
    """Where the lists' rules make it hard to maximize, one of them is left out."""
    rules = ranker.rules
    if len(rules.most) and (rules.has_shared_items or rules.max_changes != NO_LIMIT):
        ranker, at_prices = replace(ranker, rules=rules._replace(most=rules.most[:0])), None
    boosts = rows.boosts(prices)
    exposure, utility, _ = at_prices or ranker.measure(rows.of_item, boosts)
    on_whole = rows.base_prices(prices)[1] + np.abs(prices) @ (rows.slack * rows.guards)
    return float(utility + boosts @ exposure + on_whole * whole)


def proves_infeasible(descent: Descent) -> bool:
    """Whether far higher prices take the dual below the utility of any lists."""
    ranker, prices = descent.ranker, _PROVING_FACTOR * descent.prices_with_penalties
    # The prices of slices that can be met would only hide one that cannot.
    return any(
        dual_value(ranker, descent.rows, descent.whole, prices * rows)
        < -PROOF_MARGIN * ranker.extent.widest * descent.whole
        for rows in (True, descent.pressure >= 1)
    )
