"""Karimi et al.'s Algorithm 1 (2023): the lists that maximize Σ score − λ·F.

Without floors or caps, each user takes their best k after a shift of the scores. With them, the program is
solved over all unseen items by column generation.

The solver sees only a pool of (user, item) pairs. The dual values of the linear relaxation put a price on
each item, and pairs that would enter a user's list at those prices join the pool. When there are none, the
relaxation is optimal over all pairs. Every constraint has a slack variable with a high cost, so the program
always has a solution, and the slack in it shows what cannot be met.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np
import scipy

from provfair.core.errors import InputError, UnreachableError
from provfair.core.limits import MAX_PROGRAM_VARIABLES
from provfair.core.options import Option
from provfair.core.progress import Progress, Update
from provfair.core.spelling import option
from provfair.core.text import count, quoted, sample
from provfair.data.arrays import Bools, Floats, Ints, Sparse, offsets_of, sparse
from provfair.data.ranked import Ranked
from provfair.rerankers.base import Outcome, Problem, TargetedReranker
from provfair.rerankers.fair_rec import round_robin
from provfair.rerankers.linear_programs import Deadline, Program, Solution
from provfair.rerankers.shared import (
    Owners,
    ScoreBlock,
    SparseRows,
    best_slots,
    joined,
    listed_pairs,
    minority_of,
    most_appearances,
    row,
    score_blocks,
    seen_pairs,
    unchanged_note,
    why_few_candidates,
)
from provfair.runtime.jit import kernel
from provfair.runtime.threads import run_cancellable

_OR_BEST_EFFORT = f"or add {option('best_effort', True)} for the nearest lists."

_MOST_HALVINGS = 200
_SAME_SHIFT = 1 + 1e-12
_SAME_IMBALANCE = 1e-6
ROUNDING = 1e-9
"""A total imbalance that is this close to 0 is 0."""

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

# One item that changes sides moves the total imbalance by at most this much.
_LARGEST_STEP = 2


@dataclass(frozen=True, eq=False)
class FloorsAndCaps:
    """At least `floor` appearances for each owner, and at most `cap` for each item.

    `within_reach` is each owner's floor, lowered to the number of lists that could hold its items.
    """

    problem: Problem
    owners: Owners
    floor: int
    cap: int | None
    within_reach: Ints

    @classmethod
    def of(cls, problem: Problem, floor: int, cap: int | None) -> "FloorsAndCaps":
        owners = Owners.of(problem)
        within_reach = np.zeros(len(owners), np.int64)
        if floor:
            within_reach = np.minimum(owners.totals(most_appearances(problem, cap)), floor)
        return cls(problem, owners, floor, cap, within_reach)

    def rows(self) -> tuple[Sparse, Floats]:
        """The constraints as `rows @ slots ≥ needs`, where `slots` counts each item's appearances."""
        owed = np.flatnonzero(self.within_reach)
        rows, needs = self.owners.items.T.tocsr()[owed], self.within_reach[owed].astype(np.float64)
        if self.cap is None:
            return rows, needs
        each_item = scipy.sparse.eye_array(rows.shape[1])
        return scipy.sparse.vstack([rows, -each_item], "csr"), np.append(needs, [-self.cap] * rows.shape[1])

    def below_floor(self, lists: Ranked) -> Bools:
        return self.owners.appearances(lists) < self.floor

    def above_cap(self, lists: Ranked) -> Bools:
        counts = np.bincount(lists.items, minlength=self.problem.run.shape[1])
        return counts > (np.inf if self.cap is None else self.cap)

    def hold_for(self, lists: Ranked) -> bool:
        """Whether the lists meet the cap, and every floor as far as it is within reach."""
        return bool(
            (self.owners.appearances(lists) >= self.within_reach).all() and not self.above_cap(lists).any()
        )

    def refuse_impossible(self) -> None:
        """Refuse what counting alone shows to be infeasible."""
        problem, owners = self.problem, self.owners
        slots = len(problem.plain.items)
        if self.cap is not None and (room := int(most_appearances(problem, self.cap).sum())) < slots:
            raise UnreachableError(
                f"{option('max_per_item', self.cap)} is infeasible: the items can fill only {room:,} of the "
                f"lists' {count(slots, 'slot')}. {why_few_candidates(problem)} Raise it, lower "
                f"{option('k')}, {_OR_BEST_EFFORT}"
            )
        # One slot counts for all of its item's owners, so each needs only a fraction of a slot.
        widest = (scipy.sparse.diags_array(np.diff(owners.items.indptr) * 1.0) @ owners.items).max(axis=0)
        needed = int(self.floor * np.sum(1 / np.maximum(widest.toarray(), 1)))
        if needed > slots:
            raise UnreachableError(
                f"{option('min_per_provider', self.floor)} is infeasible: {count(len(owners), owners.noun)} "
                f"need at least {needed:,} slots, and the lists have {slots:,}. Lower it, raise "
                f"{option('k')}, {_OR_BEST_EFFORT}"
            )
        if unreachable := [owners.ids[n] for n in np.flatnonzero(self.within_reach < self.floor).tolist()]:
            capped = "" if self.cap is None else f" under {option('max_per_item', self.cap)}"
            raise UnreachableError(
                f"{option('min_per_provider', self.floor)} is infeasible{capped}: there are too few "
                f"candidates for {count(len(unreachable), owners.noun)} ({sample(unreachable)}). "
                f"{why_few_candidates(problem)} Otherwise lower the floor, {_OR_BEST_EFFORT}"
            )

    def misses(self, lists: Ranked) -> str:
        """What the lists leave unmet, in words. Empty when they meet everything."""
        items, owners = self.problem.run.catalog.items, self.owners
        misses = []
        if below := [owners.ids[n] for n in np.flatnonzero(self.below_floor(lists)).tolist()]:
            misses.append(
                f"{count(len(below), owners.noun)} below {option('min_per_provider', self.floor)} "
                f"({sample(below)})"
            )
        if above := [items[n] for n in np.flatnonzero(self.above_cap(lists)).tolist()]:
            misses.append(
                f"{count(len(above), 'item')} above {option('max_per_item', self.cap)} ({sample(above)})"
            )
        return " and ".join(misses)

    def refuse_missed(self, lists: Ranked) -> None:
        if misses := self.misses(lists):
            raise UnreachableError(
                f"The program is infeasible: the nearest lists leave {misses}. "
                f"{why_few_candidates(self.problem)} Loosen the limit, {_OR_BEST_EFFORT}"
            )


class Imbalances(NamedTuple):
    """Each item's imbalance as F counts it, and as it is applied to the scores.

    The two differ for an unlabelled item. F does not count it, but its score is shifted like a majority
    item's. Otherwise F could be lowered by listing it in place of one.
    """

    counted: Floats
    applied: Floats


class _Selection(NamedTuple):
    shift: float
    slots: Ints
    total: float


def shifted_top(problem: Problem, imbalances: Floats, shift: float) -> Ints:
    """The slots with the highest score − shift·imbalance. `imbalances` has one value per slot."""
    return best_slots(problem.candidates.offsets, problem.scores - shift * imbalances, problem.plain.offsets)


def score_range(problem: Problem) -> float:
    """The widest gap between two scores, or 1 when all are equal."""
    return float(problem.scores.max()) - float(problem.scores.min()) or 1.0


def closest_to_zero(problem: Problem, imbalances: Imbalances) -> tuple[float, Ints]:
    """The shift of 0 or more whose lists have the total imbalance nearest to 0, and their slots.

    The total never rises with the shift, so bisection finds where it crosses 0. Users who tie there are
    indifferent, and just enough of them switch.
    """
    counted, applied = (values[problem.candidates.items] for values in imbalances)

    def select(shift: float) -> _Selection:
        slots = shifted_top(problem, applied, shift)
        return _Selection(shift, slots, float(counted[slots].sum()))

    low = select(0.0)
    steps = np.diff(np.unique(applied))
    if low.total <= ROUNDING or not len(steps):
        return low.shift, low.slots
    # At this shift, imbalance alone decides between any two items that differ in it.
    high = select(2 * score_range(problem) / max(float(steps.min()), _SAME_IMBALANCE))
    goal = max(high.total, 0) + ROUNDING
    if low.total <= goal:
        return low.shift, low.slots

    for halving in range(_MOST_HALVINGS):
        if high.shift <= low.shift * _SAME_SHIFT:
            break
        problem.progress(Update("Searching for λ", halving))
        middle = select((low.shift + high.shift) / 2)
        if abs(middle.total) <= ROUNDING:
            return middle.shift, middle.slots
        low, high = (middle, high) if middle.total > goal else (low, middle)

    changes = np.cumsum(counted[high.slots] - counted[low.slots])
    totals = low.total + np.append(0, changes)[problem.plain.offsets]
    switched = problem.plain.offsets[np.argmin(np.abs(totals))]
    slots = np.append(high.slots[:switched], low.slots[switched:])
    return (low.shift if np.array_equal(slots, low.slots) else high.shift), slots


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


@dataclass(frozen=True)
class Ilp(TargetedReranker):
    """Trade score against the gap in slots between the minority and the rest (Karimi et al. 2023).

    F is the mean over lists of their items' total imbalance. An item's imbalance is 2·(the minority's target
    − the minority's part of the item), or 0 if it is unlabelled. For head and tail with equal targets, that
    is the paper's +1 and −1. Unlabelled items are ranked like the majority's, so they gain nothing from λ.
    """

    singles_out_group: ClassVar[bool] = True

    lambda_: Annotated[
        float | Literal["auto"],
        Option("The weight of F against the total score. auto brings F closest to 0.", low=0, high=1e18),
    ] = "auto"
    min_per_provider: Annotated[
        int, Option("The minimum number of slots for each provider, over all lists.", low=0, high=10**9)
    ] = 0
    max_per_item: Annotated[
        int | None, Option("The maximum number of lists that one item may be in.", low=1, high=10**9)
    ] = None
    solver: Annotated[
        Literal["auto", "pulp"],
        Option("auto calls the solver only if sorting breaks a floor or cap; pulp always does."),
    ] = "auto"
    time_limit: Annotated[float, Option("Seconds that the solver may take.", above=0, metavar="SECONDS")] = (
        600.0
    )

    @property
    def needs_groups(self) -> bool:
        return self.lambda_ != 0

    def rerank(self, problem: Problem) -> Outcome:
        imbalances = self._imbalances(problem)
        n_users = max(int(np.count_nonzero(problem.plain.lengths)), 1)
        limits = FloorsAndCaps.of(problem, self.min_per_provider, self.max_per_item)
        if not self.best_effort:
            limits.refuse_impossible()

        if self.lambda_ == "auto":
            shift, slots = closest_to_zero(problem, imbalances)
        else:
            shift = self.lambda_ / n_users
            slots = shifted_top(problem, imbalances.applied[problem.candidates.items], shift)
        lists, variables = problem.lists_from(slots), 0

        coupled = not limits.hold_for(lists)
        if coupled or self.solver == "pulp":

            def solve_in_time(progress: Progress) -> tuple[Ranked, float, int]:
                deadline = Deadline(self.time_limit, progress)
                return solve(limits, imbalances, shift, self.lambda_ == "auto", deadline)

            # On another thread, because HiGHS turns a Ctrl-C in its callback into an error of its own.
            started = Update("Building the program", 0)
            lists, solved_shift, variables = run_cancellable(solve_in_time, problem.progress, started)
            # Floors and caps change F too, so the λ from sorting is right only while they do not bind.
            shift = solved_shift if coupled else shift
        if not self.best_effort:
            limits.refuse_missed(lists)
        return self._report(limits, imbalances.counted, lists, shift * n_users, variables)

    def _imbalances(self, problem: Problem) -> Imbalances:
        if self.lambda_ == 0 and problem.minority is None:
            return Imbalances(*np.zeros((2, problem.run.shape[1])))
        minority = minority_of(problem, "ilp", f" For floors and caps alone, give {option('lambda_', 0)}.")
        applied = 2 * (float(problem.target.shares[minority]) - problem.groups.part(minority))
        return Imbalances(np.where(problem.groups.labelled, applied, 0), applied)

    def _report(
        self, limits: FloorsAndCaps, imbalances: Floats, lists: Ranked, weight: float, variables: int
    ) -> Outcome:
        assert lists.scores is not None
        problem, n_users = limits.problem, max(int(np.count_nonzero(lists.lengths)), 1)
        before, after = (float(imbalances[ranked.items].sum() / n_users) for ranked in (problem.plain, lists))
        facts: dict[str, Any] = {
            "lambda": weight if self.lambda_ == "auto" else self.lambda_,
            "objective": float(lists.scores.sum(dtype=np.float64)) - weight * after,
            "solved_by": "pulp" if variables else "sorting",
        }
        how = f"PuLP and HiGHS, with {variables:,} variables" if variables else "sorting"
        summary = [f"Solved at λ = {weight:.6g} by {how}."]
        notes = []
        if problem.minority is not None:
            name = quoted(problem.groups.names[problem.minority])
            facts["criterion"] = {"name": "f", "before": before, "after": after}
            summary.append(
                f"F: {before:z.4f} before, {after:z.4f} after. It is 0 when {name} fills "
                f"{problem.target.shares[problem.minority]:.1%} of the labelled slots, wherever in the lists."
            )
            if self.lambda_ == "auto" and after * n_users > _LARGEST_STEP * problem.k:
                within = " within the limits" if variables else ""
                notes.append(f"F stays above 0: no more candidates of {name} can be listed{within}.")

        if limits.floor:
            met = [1 - float(limits.below_floor(ranked).mean()) for ranked in (problem.plain, lists)]
            facts["providers_at_floor"] = {"before": met[0], "after": met[1]}
            noun = limits.owners.noun.capitalize()
            summary.append(
                f"{noun}s with {limits.floor:,} or more slots: {met[0]:.1%} before, {met[1]:.1%} after."
            )
        if limits.cap is not None:
            over = [int(limits.above_cap(ranked).sum()) for ranked in (problem.plain, lists)]
            facts["items_above_cap"] = {"before": over[0], "after": over[1]}
            summary.append(f"Items in more than {limits.cap:,} lists: {over[0]:,} before, {over[1]:,} after.")
        if misses := limits.misses(lists):
            notes.append(f"The nearest lists leave {misses}. {why_few_candidates(problem)}")
        reason = self._why_unchanged(problem, before * n_users)
        return Outcome(lists, facts, summary, unchanged_note(problem, lists, reason) + notes)

    def _why_unchanged(self, problem: Problem, total_imbalance: float) -> str:
        if self.lambda_ == 0:
            return f"{option('lambda_', 0)} gives F no weight."
        if len(problem.plain.items) == len(problem.candidates.items):
            return "every candidate is listed already, and ilp does not reorder."
        if self.lambda_ != "auto":
            return (
                f"{option('lambda_', format(self.lambda_, 'g'))} is divided by the number of users, and "
                f"is then too small to change any list. Raise it, or use {option('lambda_', 'auto')}."
            )
        if total_imbalance <= ROUNDING:
            return "the minority fills its share of the slots already, and ilp never demotes it."
        return "no exchange of candidates brings F closer to 0."
