"""Karimi's program with coupled users, over all of their unseen items, without a variable for each.

The solver sees a *pool* of pairs. The dual values of its linear relaxation put a price on each item, and any
pair that reaches a user's top k at those prices joins the pool (column generation). When none does, no pair
outside the pool could improve the relaxation. Every limit has a slack at a steep price, so that a program
always has a solution, and one that uses slack shows what cannot be met.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from provfair.backbones.scoring import Selector
from provfair.data.arrays import Bools, Floats, Sparse, sparse
from provfair.data.ranked import Ranked
from provfair.data.run import Factors
from provfair.errors import InputError
from provfair.limits import MAX_PROGRAM_VARIABLES
from provfair.rerankers.base import Problem
from provfair.rerankers.floors import Owners, joined
from provfair.rerankers.ilp_limits import Limits
from provfair.rerankers.ilp_sorting import score_range
from provfair.rerankers.round_robin import deal
from provfair.rerankers.selection import best_slots
from provfair.rerankers.solver import Program, Solver

# Prices and tolerances, in units of the range of the scores.
_PRICE_OF_SLACK = 1000.0
_PRICE_OF_TILT = 10.0
_GAP_PER_SLOT = 1e-7
_WHOLE = 1e-6
_SMALL_POOL = 20_000


@dataclass(frozen=True, eq=False)
class Solved:
    """The lists, the shift that they are optimal for, and the size of the last linear program."""

    lists: Ranked
    shift: float
    variables: int


def solve(problem: Problem, limits: Limits, tilts: Floats, shift: float | None, solver: Solver) -> Solved:
    """Maximize Σ (score − shift·tilt) within the limits. `tilts` has one value per item.

    With no shift given, the total tilt is held to 0 as one more limit, whose dual value is the shift.
    """
    unit = score_range(problem)
    tolerance = _GAP_PER_SLOT * len(problem.plain.items)
    rows, needs = limits.rows()
    slack_prices = np.full(len(needs), _PRICE_OF_SLACK * (1 + (shift or 0) / unit))
    terms = _Terms(problem, unit, -(shift or 0) / unit * tilts, rows, needs, slack_prices)
    relaxed = terms if shift is not None else terms.with_limit(-tilts, _PRICE_OF_TILT)

    pool = _first_pool(problem, limits)
    while True:
        _refuse_large(len(pool.items))
        shares, duals = solver.solve(relaxed.program(pool))
        prices = relaxed.boosts + relaxed.rows.T @ duals[pool.n_users :]
        wider = joined(pool, _best_at(problem, prices * unit, solver), problem.run.shape[1])
        gain = relaxed.best_total(wider, prices) - relaxed.best_total(pool, prices)
        if gain <= tolerance:
            break
        pool = wider

    if shift is None:
        shift = max(float(duals[-1]), 0.0) * unit
        terms, shares, duals = replace(terms, boosts=-shift / unit * tilts), shares[:-1], duals[:-1]
    chosen = _whole_choices(terms.program(pool), shares, duals, solver, tolerance)
    return Solved(pool.keep(chosen), shift, len(pool.items))


@dataclass(frozen=True, eq=False)
class _Terms:
    """A program, for any pool. `boosts` and the columns of `rows` are per item."""

    problem: Problem
    unit: float
    boosts: Floats
    rows: Sparse
    needs: Floats
    slack_prices: Floats

    def with_limit(self, row: Floats, slack_price: float) -> "_Terms":
        rows = scipy.sparse.vstack([self.rows, scipy.sparse.csr_array(row[None])], "csr")
        prices = np.append(self.slack_prices, slack_price)
        return replace(self, rows=rows, needs=np.append(self.needs, 0), slack_prices=prices)

    def values(self, pool: Ranked, boosts: Floats) -> Floats:
        """Each pair's boosted score, counted from the user's best so that large scores lose no precision."""
        assert pool.scores is not None
        scores = pool.scores.astype(np.float64)
        return (scores - scores[pool.offsets[pool.slot_users()]]) / self.unit + boosts[pool.items]

    def best_total(self, pool: Ranked, boosts: Floats) -> float:
        values = self.values(pool, boosts)
        return float(values[best_slots(pool, values, self.problem.plain.offsets)].sum())

    def program(self, pool: Ranked) -> Program:
        """A row for each user and then each limit; a variable for each pair and then each limit's slack."""
        size = len(pool.items)
        users = sparse(pool.slot_users(), np.arange(size), (pool.n_users, size))
        limits = [self.rows.tocsc()[:, pool.items], scipy.sparse.eye_array(len(self.needs))]
        return Program(
            costs=np.append(-self.values(pool, self.boosts), self.slack_prices),
            rows=scipy.sparse.block_array([[users, None], limits], format="csr"),
            needs=np.append(self.problem.plain.lengths, self.needs),
            exact=np.arange(pool.n_users + len(self.needs)) < pool.n_users,
            choices=size,
        )


def _refuse_large(variables: int) -> None:
    if variables > MAX_PROGRAM_VARIABLES:
        raise InputError(
            f"The program needs {variables:,} variables or more, past the solver's limit of "
            f"{MAX_PROGRAM_VARIABLES:,}. Use fewer users or a lower -k, or --method fair-rec for floors. "
            "Without --min-per-provider, --max-per-item and --solver pulp, ilp sorts, at any size."
        )


def _first_pool(problem: Problem, limits: Limits) -> Ranked:
    """The best candidates, and those that come near to meeting the limits when users take turns."""
    candidates, n_items = problem.candidates, problem.run.shape[1]
    unlimited = not limits.floor and limits.cap is None
    pool = candidates if unlimited or len(candidates.items) <= _SMALL_POOL else candidates.top(problem.k + 2)
    _refuse_large(len(pool.items))
    if limits.floor:
        pool = joined(pool, deal(problem, limits.owners, limits.floor), n_items)
    if limits.cap is not None:
        pool = joined(pool, deal(problem, Owners.each_item(problem.run.catalog), limits.cap), n_items)
    return pool


def _best_at(problem: Problem, prices: Floats, solver: Solver) -> Ranked:
    """Each user's top k by score plus price, with plain scores. Factors open every unseen item."""
    candidates, factors, places = problem.candidates, problem.run.factors, problem.plain.offsets
    if factors is None:
        return candidates.take(
            places, best_slots(candidates, problem.scores + prices[candidates.items], places)
        )
    n_users, n_items = len(factors.users), len(factors.items)
    priced = Factors(
        np.column_stack([factors.users, np.ones(n_users, np.float32)]),
        np.column_stack([factors.items, prices[:n_items].astype(np.float32)]),
    )

    def tick(_done: float) -> None:
        solver.check("Scoring more candidates")

    best = (
        Selector(problem.run, n_items, problem.k, users=np.arange(n_users)).select(priced, None, tick).lists
    )
    scores = np.concatenate(
        [factors.items[best.items_of(user)] @ factors.users[user] for user in range(n_users)]
    )
    return Ranked(np.pad(best.offsets, (0, candidates.n_users - n_users), "edge"), best.items, scores)


def _whole_choices(
    program: Program, shares: Floats, duals: Floats, solver: Solver, tolerance: float
) -> Bools:
    """The best solution in whole numbers, given the relaxation's.

    Changing a variable costs at least its reduced cost, so only those with a reduced cost below the gap to
    the relaxation can matter. The solver gets the fractional ones first, and more until that is proven.
    """
    size = program.choices
    bound = float(program.costs @ shares)
    chosen = shares[:size] > 0.5
    free = np.abs(shares[:size] - chosen) > _WHOLE
    reduced_costs = np.abs(program.costs - program.rows.T @ duals)[:size]
    columns = program.rows.tocsc()
    while free.any():
        kept, fixed = np.append(free, np.ones(len(shares) - size, np.bool_)), chosen & ~free
        rest = program.needs - columns[:, :size] @ fixed.astype(np.float64)
        part = Program(program.costs[kept], columns[:, kept].tocsr(), rest, program.exact, int(free.sum()))
        values, _ = solver.solve(part, integer=True, gap=tolerance)
        chosen[free] = values[: part.choices] > 0.5
        gap = float(program.costs[:size] @ fixed + part.costs @ values) - bound
        promising = np.flatnonzero(~free & (reduced_costs < gap - tolerance))
        if not len(promising):
            break
        free[promising[np.argsort(reduced_costs[promising], kind="stable")[: 3 * part.choices + 1000]]] = True
    return chosen
