"""Karimi's program with floors and caps, solved over all unseen items by column generation.

The solver sees only a pool of (user, item) pairs. The dual values of the linear relaxation put a price on
each item, and pairs that would enter a user's list at those prices join the pool. When there are none, the
relaxation is optimal over all pairs. Every constraint has a slack variable with a high cost, so the program
always has a solution, and the slack in it shows what cannot be met.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

from provfair.core.errors import InputError
from provfair.core.limits import MAX_PROGRAM_VARIABLES
from provfair.core.spelling import option
from provfair.data.arrays import Bools, Floats, Ints, Sparse, offsets_of, sparse
from provfair.data.ranked import Ranked
from provfair.rerankers.base import Problem
from provfair.rerankers.floors import Owners
from provfair.rerankers.ilp.constraints import FloorsAndCaps
from provfair.rerankers.ilp.solver import Deadline, Program, Solution
from provfair.rerankers.ilp.sorting import Imbalances, score_range
from provfair.rerankers.merging import joined, listed_pairs
from provfair.rerankers.round_robin import round_robin
from provfair.rerankers.shared import SparseRows, row
from provfair.rerankers.unseen import ScoreBlock, score_blocks, seen_pairs
from provfair.runtime.jit import kernel

_WIDEST_UNIT = 100
# Prices and tolerances, in units of the range of the scores.
_PRICE_OF_SLACK = 1000.0
_PRICE_OF_IMBALANCE = 10.0
_LARGEST_SHIFT = 1e4  # imbalance alone decides long before this, and more would drown out the scores
_GAP_PER_SLOT = 1e-7
_LEAST_GAIN = 1e-6
_INTEGRAL = 1e-6
_SMALL_POOL = 20_000
_PER_USER = 2  # pairs that may enter the pool in one round
_FEWEST_FREED = 1000
_MOST_GUESSES, _NEAR_GUESS = 5, 0.05


def solve(
    limits: FloorsAndCaps, imbalances: Imbalances, shift: float, auto: bool, deadline: Deadline
) -> tuple[Ranked, float, int]:
    """Maximize Σ (score − shift·imbalance) within the floors and caps.

    With `auto` the shift is a first guess. One more constraint holds the total imbalance at 0, and its dual
    value is the shift. Returns the lists, their shift, and the size of the last linear program.
    """
    problem = replace(limits.problem, progress=deadline.progress)
    unit, tolerance = _unit(problem), _GAP_PER_SLOT * len(problem.plain.items)
    rows, needs = limits.rows()
    weight = 0 if auto else min(shift / unit, _LARGEST_SHIFT)
    slack_prices = np.full(len(needs), _PRICE_OF_SLACK * (1 + weight))
    model = _Formulation(problem, deadline, unit, -weight * imbalances.applied, rows, needs, slack_prices)
    pool = _first_pool(problem, limits)
    if auto:
        guess = min(shift / unit, _PRICE_OF_IMBALANCE)
        model, optimum, weight = _at_zero_imbalance(model, imbalances, guess, pool)
        shift = weight * unit
    else:
        optimum = _relax(model, pool)

    chosen, gap = _integer_solution(model, optimum, tolerance)
    if gap > tolerance:
        # There is an integrality gap, so pairs that narrowly missed the relaxation may close it.
        most = min(len(optimum.pool.items) + _SMALL_POOL, MAX_PROGRAM_VARIABLES)
        while len(optimum.pool.items) < most:
            more = optimum.entering_pairs(model, -gap)
            if not len(more.items):
                break
            optimum = replace(optimum, pool=joined(optimum.pool, more, problem.run.shape[1]))
        chosen, _ = _integer_solution(model, optimum, tolerance)
    return optimum.pool.keep(chosen), shift, len(optimum.pool.items)


@dataclass(frozen=True, eq=False)
class _Formulation:
    """The program's coefficients, for any pool. `boosts` and the columns of `rows` are per item."""

    problem: Problem
    deadline: Deadline
    unit: float
    boosts: Floats
    rows: Sparse
    needs: Floats
    slack_prices: Floats

    def with_constraint(self, weights: Floats, slack_price: float) -> "_Formulation":
        rows = scipy.sparse.vstack([self.rows, scipy.sparse.csr_array(weights[None])], "csr")
        prices = np.append(self.slack_prices, slack_price)
        return replace(self, rows=rows, needs=np.append(self.needs, 0), slack_prices=prices)

    @cached_property
    def best_scores(self) -> Floats:
        """Each user's best score. Costs are relative to it, so that large scores lose no precision."""
        offsets, scores = self.problem.candidates.offsets, self.problem.scores
        return scores[np.minimum(offsets[:-1], len(scores) - 1)].astype(np.float64)

    def choices(self, pairs: Ranked) -> tuple[Floats, Sparse]:
        """The cost and the column of each pair. The rows are the users, and then the constraints."""
        assert pairs.scores is not None
        users, size = pairs.slot_users(), len(pairs.items)
        costs = (self.best_scores[users] - pairs.scores) / self.unit - self.boosts[pairs.items]
        blocks = [sparse(users, np.arange(size), (pairs.n_users, size)), self.rows.tocsc()[:, pairs.items]]
        return costs, scipy.sparse.vstack(blocks, "csr")

    def program(self, pool: Ranked) -> Program:
        costs, columns = self.choices(pool)
        slack = scipy.sparse.eye_array(columns.shape[0], len(self.needs), k=-pool.n_users)
        return Program(
            costs=np.append(costs, self.slack_prices),
            rows=scipy.sparse.hstack([columns, slack], "csr"),
            needs=np.append(self.problem.plain.lengths, self.needs),
            exact=np.arange(columns.shape[0]) < pool.n_users,
            choices=len(costs),
        )


@dataclass(frozen=True, eq=False)
class _Relaxation:
    """The relaxation's solution. `shares` is users × items: how much of each pair of the pool it chose."""

    pool: Ranked
    shares: Sparse
    slack: Floats
    duals: Floats

    @cached_property
    def pool_shares(self) -> Floats:
        return np.asarray(self.shares[self.pool.slot_users(), self.pool.items])

    def entering_pairs(self, model: _Formulation, margin: float) -> Ranked:
        """Some pairs outside the pool that beat their user's worst choice by this margin, if there are any.

        The pairs that gain most belong to a few users and items, and the solver can use few of those. So a
        few are drawn for each user and each item, with odds that grow with the gain.
        """
        problem, n_users, n_items = model.problem, *model.problem.run.shape
        prices = (model.boosts + model.rows.T @ self.duals[n_users:]) * model.unit
        thresholds = model.best_scores + (margin - self.duals[:n_users]) * model.unit
        thresholds[problem.plain.lengths == 0] = np.inf
        excluded = seen_pairs(problem) + listed_pairs(self.pool, n_items)

        per_item = max(len(problem.plain.items) // (2 * n_items), _PER_USER)
        size = n_users * _PER_USER + n_items * per_item
        keys, pairs, scores = np.zeros(size), np.zeros(size, np.int64), np.zeros(size)
        random = np.random.default_rng(excluded.nnz)
        for block in score_blocks(problem, np.ones(n_items, np.bool_)):
            model.deadline.check("Scoring more candidates")
            noise = random.random(2 * n_items)
            _draw(block, SparseRows.of(excluded), thresholds, prices, noise, per_item, (keys, pairs, scores))
        found, first = np.unique(pairs[keys > 0], return_index=True)
        users, items = np.divmod(found, n_items)
        offsets = offsets_of(np.bincount(users, minlength=n_users))
        return Ranked(offsets, items.astype(np.int32), scores[keys > 0][first])

    def tightened(self, model: _Formulation) -> "_Relaxation":
        """Set each user's dual value to the cost of their worst choice, so that fewest pairs enter."""
        chosen, n_users = self.pool.keep(self.pool_shares > _INTEGRAL), self.pool.n_users
        costs, columns = model.choices(chosen)
        duals = np.append(np.where(chosen.lengths, -np.inf, 0), self.duals[n_users:])
        np.maximum.at(duals, chosen.slot_users(), costs - columns[n_users:].T @ duals[n_users:])
        return replace(self, duals=duals)


def _relax(model: _Formulation, pool: Ranked) -> _Relaxation:
    """Solve the linear relaxation over all pairs."""
    shape = model.problem.run.shape
    solution = Solution(model.program(pool), model.deadline)
    slack = slice(len(pool.items), len(solution.values))
    users, items = pool.slot_users(), pool.items
    while True:
        shares = sparse(users, items, shape, np.delete(solution.values, slack))
        optimum = _Relaxation(pool, shares, solution.values[slack], solution.duals).tightened(model)
        more = optimum.entering_pairs(model, _LEAST_GAIN)
        if not len(more.items):
            return optimum
        pool = joined(pool, more, shape[1])
        _refuse_large(len(pool.items))
        users, items = np.append(users, more.slot_users()), np.append(items, more.items)
        solution.add_choices(*model.choices(more))


def _at_zero_imbalance(
    model: _Formulation, imbalances: Imbalances, guess: float, pool: Ranked
) -> tuple[_Formulation, _Relaxation, float]:
    """Solve the relaxation with the total imbalance held at 0.

    Returns a formulation that has the same solution without that constraint, the solution, and the shift.
    The constraint puts no price on unlabelled items. They get a guess at the shift, which is updated until
    it agrees with the result.
    """
    uncounted = imbalances.applied - imbalances.counted
    for _ in range(_MOST_GUESSES):
        model = replace(model, boosts=-guess * uncounted)
        optimum = _relax(model.with_constraint(-imbalances.counted, _PRICE_OF_IMBALANCE), pool)
        shift = max(0.0, float(optimum.duals[-1]))
        if not uncounted.any() or abs(shift - guess) <= _NEAR_GUESS * shift:
            break
        guess, pool = shift, optimum.pool
    optimum = replace(optimum, slack=optimum.slack[:-1], duals=optimum.duals[:-1])
    return replace(model, boosts=model.boosts - shift * imbalances.counted), optimum, shift


def _unit(problem: Problem) -> float:
    """The range of the scores, unless outliers stretch it so far that tolerances would hide the rest."""
    ranges = problem.candidates.score_ranges().astype(problem.scores.dtype)
    usual = float(np.median(ranges[ranges > 0])) if ranges.any() else np.inf
    return min(score_range(problem), _WIDEST_UNIT * usual)


def _refuse_large(variables: int) -> None:
    if variables > MAX_PROGRAM_VARIABLES:
        raise InputError(
            f"The program needs {variables:,} variables or more, past the solver's limit of "
            f"{MAX_PROGRAM_VARIABLES:,}. Use fewer users or a lower {option('k')}, or "
            f"{option('method', 'fair-rec')} for floors. Without {option('min_per_provider')}, "
            f"{option('max_per_item')} and {option('solver', 'pulp')}, ilp sorts, at any size."
        )


def _first_pool(problem: Problem, limits: FloorsAndCaps) -> Ranked:
    """The best candidates, and those of a round robin that nearly meets the floors and caps."""
    candidates, n_items = problem.candidates, problem.run.shape[1]
    unlimited = not limits.floor and limits.cap is None
    pool = candidates if unlimited or len(candidates.items) <= _SMALL_POOL else candidates.top(problem.k + 2)
    _refuse_large(len(pool.items))
    if limits.floor:
        pool = joined(pool, round_robin(problem, limits.owners, limits.floor), n_items)
    if limits.cap is not None:
        pool = joined(pool, round_robin(problem, Owners.each_item(problem), limits.cap), n_items)
    _refuse_large(len(pool.items))
    return pool


def _integer_solution(model: _Formulation, optimum: _Relaxation, tolerance: float) -> tuple[Bools, float]:
    """The pool's best integer solution, and its gap to the relaxation.

    Changing a variable costs at least its reduced cost, so only those with one below the gap can matter.
    The solver gets the fractional variables first, and more until none of the others can.
    """
    program, shares = model.program(optimum.pool), optimum.pool_shares
    bound, gap = float(program.costs @ np.append(shares, optimum.slack)), 0.0
    chosen = shares > 0.5
    free = np.abs(shares - chosen) > _INTEGRAL
    reduced_costs = np.abs(program.costs - program.rows.T @ optimum.duals)[: program.choices]
    while free.any():
        kept = np.append(free, np.ones(len(optimum.slack), np.bool_))
        fixed = np.pad(chosen & ~free, (0, len(optimum.slack))).astype(np.float64)
        rest = program.needs - program.rows @ fixed
        part = Program(program.costs[kept], program.rows[:, kept], rest, program.exact, int(free.sum()))
        values = Solution(part, model.deadline, integer=True, gap=tolerance).values
        chosen[free] = values[: part.choices] > 0.5
        gap = float(program.costs @ fixed + part.costs @ values) - bound
        promising = np.flatnonzero(~free & (reduced_costs < gap - tolerance))
        if not len(promising):
            break
        order = np.argsort(reduced_costs[promising], kind="stable")
        free[promising[order[: max(3 * part.choices, _FEWEST_FREED)]]] = True
    return chosen, gap


@kernel
def _draw(
    block: ScoreBlock,
    excluded: SparseRows,
    thresholds: Floats,
    prices: Floats,
    noise: Floats,
    per_item: int,
    buckets: tuple[Floats, Ints, Floats],
) -> None:
    """Each pair competes for one of its user's buckets and one of its item's. The highest key wins."""
    keys, pairs, scores = buckets
    n_users, n_items = len(thresholds), len(prices)
    excluded_for = np.full(n_items, -1, np.int32)
    for at in range(len(block.score_offsets) - 1):
        user = block.first_user + at
        for item in row(excluded, user):
            excluded_for[item] = user
        for column, score in enumerate(block.scores[block.score_offsets[at] : block.score_offsets[at + 1]]):
            item = block.items[block.item_offsets[at] + column]
            gain = score + prices[item] - thresholds[user]
            if gain > 0 and excluded_for[item] != user:
                key = gain * (1 - noise[user % n_items + item])
                of_user = user * _PER_USER + item % _PER_USER
                for bucket in (of_user, n_users * _PER_USER + item * per_item + user % per_item):
                    if key > keys[bucket]:
                        keys[bucket], pairs[bucket], scores[bucket] = key, user * n_items + item, score
