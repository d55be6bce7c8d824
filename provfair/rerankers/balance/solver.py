"""The one solver: it prices the constraints, and gives each user the best list by utility plus boost.

`search` is quick where only the overall shares are constrained and few scores tie. `descent` does all the
rest. Where that falls short on a small problem, `ExactProgram` solves the same rows as an integer program.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
import scipy

from provfair.core.errors import OptionError
from provfair.core.progress import Update
from provfair.core.spelling import option
from provfair.data.arrays import Bools, Floats, Ints, Sparse, sparse
from provfair.data.constraints import MAX_MISS, ROUNDING, Constraints, one_list_of
from provfair.data.ranked import Ranked
from provfair.rerankers.balance.descent import ACCURACY, Descent, dual_value, proves_infeasible
from provfair.rerankers.balance.layers import Layer, slot_signatures
from provfair.rerankers.balance.one_list import EMPTY, NO_LIMIT, RuleFaults, indices_of
from provfair.rerankers.balance.ranker import Measured, Ranker
from provfair.rerankers.balance.rows import ConstraintMatrix, anchored, for_credit, rows_of, within_reach
from provfair.rerankers.balance.search import Point, PriceSearch
from provfair.rerankers.balance.widening import Utility, widened
from provfair.rerankers.base import Problem
from provfair.rerankers.running import ListTotals

MAX_VARIABLES = 5000
"""Up to this size HiGHS mostly answers within a second, and a hard program takes some tens of seconds."""

_NEAR_ENOUGH = 0.5  # of one user's exposure: a smaller miss is not worth a descent

# The search is limited by its nodes. Under a limit on time, the lists would depend on the machine.
_WORK_TO_DECIDE = 1_000_000  # nodes × variables, to find any lists or to prove that there are none
_NODES_TO_IMPROVE = 30  # the best lists come early, and the rest of a search only confirms them
_FEASIBILITY_TOLERANCE = 1e-9  # HiGHS's default would let a floor be missed by more than rounding

_Block = tuple[Sparse, Floats | Ints | float, Floats | Ints | float]

_WORK_FOR_SETTLING = 2e8  # candidates visited, which take about a second
_FEWEST_PASSES, _MOST_PASSES = 12, 100  # large problems settle in few passes, and small ones are cheap
_PASSES_BETWEEN_WIDENINGS = 4, 6, 10, 10, 10  # few at first, while prices lack the candidates that they need
_FLOORS_STILL_MISSED = 0.95  # of those before: another widening that meets fewer is the last
_MAX_CREDIT_ROUNDS = 10  # the margin doubles in each, and is a tenth of all exposure by then
_MAX_GAP_OF_BOOSTS = 0.03  # of the utility given up: a descent would not gain enough to pay for its time
_GAP_WORTH_TRIMMING = 3  # times the negligible, since trimming takes further passes
_WIDE_GAP = 0.1  # of the utility given up: whole slots, and not the prices, then decide the cost
_VARIABLES_FOR_A_GAP = 500  # lists that meet the request are worth only a short search for cheaper ones


def n_variables(ranker: Ranker, rows: ConstraintMatrix) -> int:
    """About how many the program would have. The Gini takes one for each pair of providers."""
    n_tiers = len(np.unique(ranker.rules.attention))
    return len(ranker.candidates.items) * n_tiers + len(rows.gini.owners) ** 2 // 2


class ExactProgram:
    """The lists keep the lengths, and the fixed slots, of those that the ranker starts from.

    Each variable says whether one of a user's candidates takes a place in one *tier*: the positions of that
    user's list that have the same attention, or a position that is fixed.
    """

    def __init__(self, ranker: Ranker, rows: ConstraintMatrix) -> None:
        self._ranker, self._start = ranker.ranked_by(rows.of_item, np.zeros(rows.matrix.shape[0]))
        self._rows, candidates = rows, ranker.candidates
        assert candidates.scores is not None
        users, positions, slots = zip(*_tiers(self._ranker), strict=True)
        self._tiers = np.repeat(np.arange(len(users)), list(map(len, slots)))
        self._tier_sizes = np.array(list(map(len, positions)))
        self._places = np.repeat(ranker.list_offsets[list(users)], self._tier_sizes) + np.concatenate(
            positions
        )
        self._users, self._slots = np.array(users)[self._tiers], np.concatenate(slots)
        self._indices = self._slots - candidates.offsets[self._users]
        self._units = ranker.rules.attention[[tier[0] for tier in positions]][self._tiers]
        if ranker.traffic is not None:
            self._units = self._units * ranker.traffic[self._users]
        utilities = candidates.scores.astype(np.float64)
        self._gains = self._units * (utilities[self._slots] - utilities[self._slots - self._indices])
        signatures = rows.of_item[candidates.items[self._slots]][:, None]
        if ranker.layers.size:
            signatures = np.hstack([signatures, ranker.layers[self._slots]])
        variables, n_each = np.arange(len(signatures)), signatures.shape[1]
        shape = len(variables), rows.matrix.shape[0]
        self._exposure = sparse(
            variables.repeat(n_each), signatures.ravel(), shape, self._units.repeat(n_each)
        )

    def solve(self, leeway: float, must_decide: bool) -> tuple[tuple[Ranker, Measured] | None, bool]:
        """The ranker that holds the best lists found, with their sums, and whether none can exist.

        An exact target may be missed by `leeway`. Unless it `must_decide`, the search is short.
        """
        totals = (self._exposure @ self._rows.matrix).T.tocsr()
        blocks = [*self._list_rules(), *self._ranges(totals, leeway), *self._gini(totals)]
        scale = self._ranker.scale
        chosen, is_infeasible = _minimize(
            -self._gains / scale, self._start.utility / scale, blocks, must_decide
        )
        if chosen is None:
            return None, is_infeasible
        assert self._ranker.lists is not None
        lists = self._ranker.lists.copy()
        lists[self._places] = self._indices[chosen]
        measured = self._start._replace(exposure=chosen @ self._exposure, utility=float(self._gains @ chosen))
        return (replace(self._ranker, lists=lists), measured), False

    def _list_rules(self) -> Iterator[_Block]:
        rules, variables = self._ranker.rules, np.arange(len(self._slots))

        def sums_by(keys: Ints, members: Ints = variables) -> Sparse:
            distinct, numbers = np.unique(keys, return_inverse=True)
            return sparse(numbers, members, (len(distinct), len(variables)))

        yield sums_by(self._tiers), self._tier_sizes, self._tier_sizes
        yield sums_by(self._slots), 0, 1
        if rules.max_changes != NO_LIMIT:
            new = np.flatnonzero(self._indices >= len(rules.attention))
            yield sums_by(self._users[new], new), 0, rules.max_changes
        if len(rules.most):
            links = np.ones(len(rules.classes)), rules.classes, rules.class_offsets
            members, classes = scipy.sparse.csr_array(links)[
                self._ranker.candidates.items[self._slots]
            ].nonzero()
            pairs = self._users[members] * len(rules.most) + classes
            yield sums_by(pairs, members), 0, rules.most[np.unique(pairs) % len(rules.most)]

    def _ranges(self, totals: Sparse, leeway: float) -> Iterator[_Block]:
        """Each bound as total − bound × base, where the base is another row's total or a constant."""
        rows, whole = self._rows, self._start.whole
        slack = rows.slack * rows.guards + leeway / rows.sizes * rows.is_approximate
        bases = scipy.sparse.vstack([totals, scipy.sparse.csr_array((1, totals.shape[1]))], "csr")[rows.base]
        for sign, bounds in ((1, rows.low - slack), (-1, rows.high + slack)):
            bound = np.flatnonzero(np.isfinite(bounds))
            matrix = totals[bound] - scipy.sparse.diags_array(bounds[bound]) @ bases[bound]
            yield sign * matrix, sign * bounds[bound] * whole * (rows.base[bound] < 0), np.inf

    def _gini(self, totals: Sparse) -> Iterator[_Block]:
        """The gaps between all pairs of n providers add up to the index × n × their total exposure."""
        if self._rows.max_gini is None:
            return
        exposure = totals[self._rows.gini.rows]
        first, second = np.triu_indices(n := exposure.shape[0], 1)
        differences, gaps = exposure[first] - exposure[second], scipy.sparse.eye_array(len(first))
        for sign in (1, -1):
            yield scipy.sparse.hstack([sign * differences, gaps]), 0, np.inf
        allowed = np.append(self._rows.max_gini * n * exposure.sum(axis=0), -np.ones(len(first)))
        yield scipy.sparse.csr_array(allowed[None]), 0, np.inf


def _tiers(ranker: Ranker) -> Iterator[tuple[int, Ints, Ints]]:
    """Each tier's user, its positions, and the slots of the candidates that may fill them, best first."""
    assert ranker.lists is not None
    offsets = ranker.candidates.offsets
    for user in np.flatnonzero(ranker.candidates.lengths).tolist():
        stored = ranker.lists[ranker.list_offsets[user] : ranker.list_offsets[user + 1]]
        attention = ranker.rules.attention[: len(stored)]
        is_free = (stored >= 0) & (ranker.traffic is None or ranker.traffic[user] > 0)
        for position in np.flatnonzero(~is_free & (stored != EMPTY))[:, None]:
            yield user, position, offsets[user] + indices_of(stored[position])
        for level in np.unique(attention[is_free]):
            yield user, np.flatnonzero(is_free & (attention == level)), np.arange(*offsets[user : user + 2])


def _minimize(
    costs: Floats, constant: float, blocks: list[_Block], must_decide: bool
) -> tuple[Bools | None, bool]:
    """The best choices found, and whether none can exist. Columns after the choices are continuous."""
    import highspy  # not SciPy's copy of HiGHS, which may print to standard output

    n_columns = max(matrix.shape[1] for matrix, _, _ in blocks)
    highs: Any = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("mip_max_nodes", _NODES_TO_IMPROVE)
    highs.setOptionValue("mip_rel_gap", ACCURACY)
    highs.setOptionValue("mip_feasibility_tolerance", _FEASIBILITY_TOLERANCE)
    choices = np.arange(len(costs), dtype=np.int32)
    highs.addVars(n_columns, np.zeros(n_columns), np.where(np.arange(n_columns) < len(costs), 1, np.inf))
    highs.changeColsIntegrality(len(costs), choices, np.ones(len(costs), np.uint8))
    highs.changeColsCost(len(costs), choices, costs)
    highs.changeObjectiveOffset(constant)
    for matrix, low, high in blocks:
        cells, n_rows = matrix.tocsr(), matrix.shape[0]
        bounds = np.full(n_rows, low, np.float64), np.full(n_rows, high, np.float64)
        highs.addRows(n_rows, *bounds, cells.nnz, cells.indptr[:-1], cells.indices, cells.data)
    highs.run()
    is_open = highs.getModelStatus() != highspy.HighsModelStatus.kInfeasible
    if must_decide and is_open and not highs.getSolution().value_valid:
        highs.setOptionValue("mip_max_nodes", _WORK_TO_DECIDE // n_columns)
        highs.setOptionValue("mip_max_improving_sols", 1)
        highs.run()
    if not (solution := highs.getSolution()).value_valid:
        return None, highs.getModelStatus() == highspy.HighsModelStatus.kInfeasible
    return np.array(solution.col_value[: len(costs)]) > 0.5, False


@dataclass(frozen=True, eq=False)
class Solved:
    """Lists, with the prices behind them. Utilities are sums over the users.

    Attributes:
        at_prices: the sums of the lists that the `boosts` alone would give, one for each signature.
        most_utility: the dual's bound: no lists that meet the constraints have more.
        pressure: each row's price as a part of the largest allowed. It nears 1 for rows in conflict.
        is_infeasible: whether the dual or the integer program proves that no lists meet the `rows`.
    """

    rows: ConstraintMatrix
    lists: Ranked
    totals: Floats
    utility: float
    prices: Floats
    boosts: Floats
    at_prices: Measured
    most_utility: float
    pressure: Floats
    is_infeasible: bool = False

    @property
    def holds_guards(self) -> bool:
        return not self.rows.misses(self.totals, self.at_prices.whole)[self.rows.guards].any()


class Solver:
    """`constraints` gain the bounds that follow from the plain lists, whose sums are `start`.

    `under_rules` is what that method of the `plain` ranker returns.
    """

    def __init__(
        self,
        problem: Problem,
        constraints: Constraints,
        utility: Utility,
        plain: Ranker,
        under_rules: tuple[Ranker, RuleFaults],
        layers: Sequence[Layer],
    ) -> None:
        self._problem, self._utility, self._passes = problem, utility, count(1)
        self._plain, (self.ranker, self.faults) = plain, under_rules
        rows, self._layers = rows_of(constraints, layers), layers
        if layers:
            signatures = slot_signatures(layers, int(rows.of_item.max()) + 1, plain.candidates, problem)
            is_plain, self.ranker = self.ranker is plain, replace(self.ranker, layers=signatures)
            self._plain = self.ranker if is_plain else plain
        self.start = self.ranker.measure(rows.of_item, np.zeros(rows.matrix.shape[0]))
        self.whole = self.start.whole
        if not self.whole:
            raise OptionError(f"{option('attention')} gives nothing to any position that the lists have.")
        self.constraints = anchored(constraints, rows, self.start, self.ranker.step)
        self.rows = rows.with_ranges(self.constraints, self.one_list)

    @property
    def one_list(self) -> float:
        return one_list_of(self.ranker.heaviest_list / self.whole, self.ranker.n_shown)

    @cached_property
    def plain_utility(self) -> float:
        """The utility of each user's top k, as the model orders them, cut to the length of their list."""
        rules = self._plain.rules
        in_order = np.arange(len(rules.attention))
        if self.ranker is self._plain and np.array_equal(rules.by_attention, in_order):
            return self.start.utility
        rules = rules._replace(by_attention=in_order, most=rules.most[:0], max_changes=NO_LIMIT)
        plain, lists = replace(self._plain, rules=rules), self.ranker.lists
        if lists is not None and (self.faults.short or self.faults.conflicts):
            plain = replace(plain, lists=indices_of(lists))
        return plain.measure(self.rows.of_item, 0 * self.start.exposure).utility

    def solve(self) -> Solved:
        """The rows credit by item. For credit by provider, their ranges move until the true shares fit."""
        solved = self._solve(self.rows)
        if self._credits_by_item:
            return solved
        shares, best, nearest = self.constraints.shares, solved, np.inf
        for number in range(_MAX_CREDIT_ROUNDS):
            by_item, credited = solved.rows.shares_of(solved.totals), self.shares(solved)
            miss = max(
                float(np.abs(bounds.misses(true)).max()) - bounds.allowed_miss / 2
                for bounds, true in zip(shares, credited, strict=True)
            )
            if miss < nearest:
                best, nearest = solved, miss
            if miss <= 0 or solved.is_infeasible:
                break
            # The two kinds of credit drift apart as the lists change, so each round aims further inside.
            margins = [np.minimum(MAX_MISS * 2**number, self.rows.room[at] / 2) for at in self.rows.shares]
            moved = tuple(map(for_credit, shares, by_item, credited, margins))
            solved = self._solve(self.rows.with_ranges(replace(self.constraints, shares=moved)))
        return best

    def exactly(self, solved: Solved, leeway: float = 0, must_decide: bool = False) -> Solved | None:
        """With the integer program's lists, or its proof. An exact target may be missed by `leeway`."""
        if n_variables(self.ranker, solved.rows) > MAX_VARIABLES:
            return None
        self._tick()
        found, is_infeasible = ExactProgram(self.ranker, solved.rows).solve(leeway, must_decide)
        if found is None:
            return replace(solved, is_infeasible=True) if is_infeasible else None
        ranker, (exposure, utility, _) = found
        lists, totals = ranker.final_lists(self._problem.candidates), solved.rows.totals(exposure)
        return replace(solved, lists=lists, totals=totals, utility=utility, is_infeasible=False)

    def may_be_cheaper(self, solved: Solved) -> bool:
        """Whether a tiny problem's lists cost far more than the bound, so that `exactly` is worth a try."""
        rows, gap = solved.rows, solved.most_utility - solved.utility
        if rows.is_approximate.any() or n_variables(self.ranker, rows) > _VARIABLES_FOR_A_GAP:
            return False
        return gap > _WIDE_GAP * (self.start.utility - solved.utility) > 0

    def is_proof(self, solved: Solved) -> bool:
        """Whether the request is shown to be impossible, and not only the solver's model of it."""
        has_all_candidates = self._problem.run.factors is None or self.rows.has_only_shares
        # Which of the items with several providers a list starts from may decide how short it is.
        has_true_lengths = not (any(self.faults) and self.ranker.rules.has_shared_items)
        return solved.is_infeasible and has_all_candidates and has_true_lengths and self._credits_by_item

    @property
    def _credits_by_item(self) -> bool:
        return all(bounds.groups.credit == "item" for bounds in self.constraints.shares)

    def nearest(self, failed: Solved) -> tuple[Constraints, Solved]:
        """Ask only for what the failed attempt reached, so that the rest costs no more than it must."""
        reached = failed.rows.shares_of(failed.totals)
        constraints = replace(
            self.constraints, shares=tuple(map(within_reach, self.constraints.shares, reached))
        )
        if constraints.gini:
            high = max(constraints.gini.high, failed.rows.gini_of(failed.totals))
            constraints = replace(constraints, gini=replace(constraints.gini, high=high))
        rows, shares = self.rows.with_ranges(constraints), failed.totals / self.whole
        is_limit = ~(rows.is_share | rows.guards)
        low, high = np.minimum(rows.low, shares), np.maximum(rows.high, shares)
        rows = replace(rows, low=np.where(is_limit, low, rows.low), high=np.where(is_limit, high, rows.high))
        again = self._solve(rows)
        is_near = np.abs(rows.misses(again.totals, self.whole)) <= (MAX_MISS + rows.one_list) * ~rows.guards
        return constraints, again if is_near.all() else failed

    def shares(self, solved: Solved) -> list[Floats]:
        """Each constrained attribute's shares of the exposure, with its own credit."""
        if self._credits_by_item:
            return solved.rows.shares_of(solved.totals)
        if self._layers:
            return [
                row for layer in self._layers for row in layer.credited_shares(solved.lists, self._problem)
            ]
        shares = ListTotals.over(solved.lists, self._problem).shares(self._problem)
        return [
            by_group
            for by_group, (_, target) in zip(shares, self._problem.aims, strict=True)
            if not target.is_free
        ]

    def _tick(self) -> None:
        self._problem.progress(Update("Pricing the constraints", next(self._passes)))

    def _solve(self, rows: ConstraintMatrix) -> Solved:
        prices: Floats = np.zeros(len(rows))
        is_met = rows.largest_miss(rows.totals(self.start.exposure), self.whole) <= 0
        if rows.max_gini is not None:
            is_met &= rows.gini_of(rows.totals(self.start.exposure)) <= rows.max_gini
        if is_met:
            return self._by_boosts(rows, prices, rows.boosts(prices))
        if self._layers or not rows.has_only_shares:
            return self._by_descent(rows, prices)

        search = PriceSearch(self.ranker, rows, self.start, self._tick).run()
        if not search.is_infeasible and self._is_good_enough(rows, search.best):
            return self._by_boosts(rows, search.best.prices, search.best.boosts)
        if sample := self.ranker.sample:
            best = sample.measure(rows.of_item, rows.boosts(prices)).utility
            on_sample = Descent(sample, rows, prices, best, lambda: None)
            on_sample.settle(_FEWEST_PASSES)
            prices = on_sample.prices
        solved = self._by_descent(rows, prices)
        return replace(solved, is_infeasible=solved.is_infeasible or search.is_infeasible)

    def _is_good_enough(self, rows: ConstraintMatrix, point: Point) -> bool:
        """Whether the lists of these boosts need no descent. Tied users may jump past a bound together."""
        users = self.ranker.extent.users
        # With few users, the lists of exact boosts are better than others that come a little nearer.
        enough = (
            len(rows) / users if self._problem.prefers_boosts else min(_NEAR_ENOUGH / users, 1 / self.whole)
        )
        misses = np.abs(rows.misses(rows.totals(point.measured.exposure), self.whole))
        if point.miss > max(MAX_MISS, enough) or (misses[~rows.is_approximate] > ROUNDING / 2).any():
            return False
        if not rows.room.any():
            return True
        utility, one_slot = point.measured.utility, float(np.abs(point.prices).sum())
        gap = dual_value(self.ranker, rows, self.whole, point.prices, point.measured) - utility
        return gap <= _MAX_GAP_OF_BOOSTS * (self.start.utility - utility) + one_slot

    def _by_boosts(self, rows: ConstraintMatrix, prices: Floats, boosts: Floats) -> Solved:
        ranker, measured = self.ranker.ranked_by(rows.of_item, boosts)
        lists, totals = ranker.final_lists(self._problem.candidates), rows.totals(measured.exposure)
        most = dual_value(ranker, rows, self.whole, prices, measured)
        return Solved(rows, lists, totals, measured.utility, prices, boosts, measured, most, 0 * prices)

    def _widened_for_floors(self, problem: Problem, descent: Descent) -> Problem:
        """Items that nobody wants are all offered to the same few users, whose slots run out. Ask others."""
        rows, most_missed = descent.rows, np.inf
        while missed := np.count_nonzero(rows.misses(descent.totals, self.whole)[rows.providers.rows] < 0):
            if missed > most_missed:
                break
            most_missed = _FLOORS_STILL_MISSED * missed
            wider, descent.ranker, _ = widened(problem, self._utility, descent, descent.prices_at_floors)
            problem = replace(problem, candidates=wider)
            descent.enforce()
        return problem

    def _by_descent(self, rows: ConstraintMatrix, prices: Floats) -> Solved:
        problem = self._problem
        descent = Descent(self.ranker, rows, prices, self.start.utility, self._tick)
        passes = int(
            np.clip(_WORK_FOR_SETTLING / len(problem.candidates.items), _FEWEST_PASSES, _MOST_PASSES)
        )
        if problem.run.factors is None or rows.has_only_shares:
            descent.settle(passes)
        else:
            for number, between in enumerate((*_PASSES_BETWEEN_WIDENINGS, 0)):
                wider, descent.ranker, gain = widened(problem, self._utility, descent, descent.prices)
                problem = replace(problem, candidates=wider)
                if number > 1 and gain <= descent.negligible:
                    break
                descent.settle(between)
            descent.settle(max(passes // 2, _FEWEST_PASSES))

        prices = descent.prices
        boosts = rows.boosts(prices)
        # The descent's own lists would keep their ties as they are, which boosts alone cannot.
        at_prices = (self.ranker if rows.has_only_shares else descent.ranker).measure(rows.of_item, boosts)
        most = dual_value(descent.ranker, rows, self.whole, prices, at_prices)
        if most > self.start.utility:  # prices that did not settle may bound less than none at all
            most = min(most, dual_value(descent.ranker, rows, self.whole, 0 * prices))
        descent.enforce()
        if problem.run.factors is not None:
            problem = self._widened_for_floors(problem, descent)
        if most - descent.utility > _GAP_WORTH_TRIMMING * descent.negligible and rows.max_gini is None:
            descent.trim()
            descent.enforce()  # shares may have drifted with the exposure of labelled items
        is_infeasible = bool(descent.pressure.max() >= 1) and proves_infeasible(descent)
        lists, totals = descent.ranker.final_lists(problem.candidates), descent.totals.copy()
        return Solved(
            rows,
            lists,
            totals,
            descent.utility,
            prices,
            boosts,
            at_prices,
            most,
            descent.pressure,
            is_infeasible,
        )
