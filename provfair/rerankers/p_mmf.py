"""P-MMF (Xu et al. 2023): users arrive one by one, and prices steer each provider towards its budget."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import scipy

from provfair.core.errors import OptionError
from provfair.core.options import Option
from provfair.core.progress import Update
from provfair.core.spelling import option
from provfair.core.text import count
from provfair.data.arrays import Floats, Ints, Sparse
from provfair.data.groups import Groups
from provfair.data.ranked import Ranked
from provfair.data.run import Run
from provfair.data.target import Target
from provfair.rerankers.base import Outcome, Problem, TargetedReranker
from provfair.rerankers.shared import USERS_PER_BLOCK, Owners, Scaling, scaled_scores, unchanged_note
from provfair.runtime.jit import kernel

_PRICE_UPDATES_AT_ONCE = 2**24


@dataclass(frozen=True)
class PMmf(TargetedReranker):
    """Lift the worst-off group or provider online, with budgets and prices (P-MMF, Xu et al. 2023).

    It maximizes mean list score + λ·min(exposure/budget). The result depends on the order of the users.
    Items that count against no budget keep their positions, and budgets are shares of the other positions.
    """

    lambda_: Annotated[
        float, Option("The weight of the worst-off group's or provider's exposure.", low=0)
    ] = 0.1
    among: Annotated[
        Literal["groups", "providers"], Option("Who has a budget and a price: each group, or each provider.")
    ] = "groups"
    horizon: Annotated[
        int | None, Option("How many users share one set of budgets. By default all of them.", low=1)
    ] = None
    step: Annotated[
        float | Literal["auto"],
        Option("How fast prices move: η₀. auto is the mean budget per slot, squared.", above=0, high=1000),
    ] = "auto"
    momentum: Annotated[float, Option("The weight of the newest gradient: β.", above=0, high=1)] = 0.1
    scaling: Scaling = "min-max"

    def check(self, run: Run, groups: Groups, target: Target, k: int) -> None:
        if self.among == "providers" and target.name not in ("catalog", "equal", "interactions"):
            raise OptionError(
                f"{option('among', 'providers')} takes {option('target', 'catalog')}, equal or "
                "interactions, not shares."
            )

    def rerank(self, problem: Problem) -> Outcome:
        parts, rates, noun = self.budgets(problem)
        lists, _ = self.serve(problem, parts, rates)
        before, after = _budgets_used(problem.plain, parts, rates), _budgets_used(lists, parts, rates)
        reachable = _budgets_used(problem.candidates, parts, rates) > 0
        lowest_before, lowest_after = (min(used[reachable].tolist(), default=0.0) for used in (before, after))
        over_before, over_after = int(np.count_nonzero(before > 1)), int(np.count_nonzero(after > 1))
        summary = [
            f"The worst-off {noun}'s exposure, as a part of its budget: {lowest_before:.1%} before, "
            f"{lowest_after:.1%} after.",
            f"{noun.capitalize()}s over budget: {over_before:,} before, {over_after:,} after.",
        ]
        if unlisted := np.count_nonzero(before == 0):
            still = np.count_nonzero(after == 0)
            summary.append(f"{noun.capitalize()}s in no list: {unlisted:,} before, {still:,} after.")
        reason = (
            "neither the prices nor an exhausted budget moved another candidate into a list. Raise "
            f"{option('step')}."
        )
        if len(problem.plain.items) == len(problem.candidates.items):
            reason = f"no user has more than {count(problem.k, 'candidate')}, and p-mmf does not reorder."
        notes = unchanged_note(problem, lists, reason)
        if absent := int(np.count_nonzero(~reachable)):
            notes.append(f"Left out of the worst-off metric: {count(absent, noun)} with no candidate at all.")
        facts = {
            "criterion": {"name": "lowest_budget_used", "before": lowest_before, "after": lowest_after},
            "over_budget": {"before": over_before, "after": over_after},
        }
        return Outcome(lists, facts, summary, notes)

    def budgets(self, problem: Problem) -> tuple[Sparse, Floats, str]:
        """How a slot is charged (items × budgets), each budget's share ρ of the slots, and who has one."""
        parts, shares, noun = problem.groups.parts, problem.target.shares, "group"
        if self.among == "providers":
            owners = Owners.of(problem)
            split = scipy.sparse.diags_array(1 / np.maximum(np.diff(owners.items.indptr), 1))
            parts = (split @ owners.items).tocsr()
            match problem.target.name:
                case "catalog":
                    weights = parts.sum(axis=0)
                case "equal":
                    weights = np.ones(len(owners))
                case _:
                    weights = parts.T @ problem.run.training_counts()
            shares, noun = weights / weights.sum(), owners.noun
        return parts, (1 + 1 / len(shares)) * shares, noun

    def serve(self, problem: Problem, parts: Sparse, rates: Floats) -> tuple[Ranked, Floats]:
        """The lists and the final prices μ, for these `budgets`."""
        # An item that spends no budget would win every position once budgets run low.
        budgeted = (np.diff(parts.indptr) > 0)[problem.candidates.items]
        final = problem.candidates.top_slots(problem.k)
        candidates = problem.candidates.keep(budgeted)
        list_offsets = problem.plain.keep(budgeted[final]).offsets
        scored = candidates.offsets, candidates.items, scaled_scores(problem, self.scaling)[budgeted]
        budgets = parts.indptr, parts.indices, parts.data, rates
        arrivals = np.flatnonzero(np.diff(list_offsets))
        horizon = self.horizon or max(len(arrivals), 1)
        # A price moves by step/ρ², so a fixed step would be too small for some ρ and too large for others.
        step = float(rates.mean()) ** 2 if self.step == "auto" else self.step
        block = min(max(_PRICE_UPDATES_AT_ONCE // len(rates), 1), USERS_PER_BLOCK)
        slots, prices = np.empty(list_offsets[-1], np.int64), np.zeros(len(rates))
        for first in range(0, len(arrivals), horizon):
            users = arrivals[first : first + horizon]
            total = float(list_offsets[users[-1] + 1] - list_offsets[users[0]])
            prices = np.zeros(len(rates))
            state = prices, np.zeros(len(rates)), total * rates
            settings = total, float(self.lambda_), step / math.sqrt(len(users)), float(self.momentum)
            for start in range(0, len(users), block):
                problem.progress(Update("Serving users", first + start, len(arrivals)))
                _serve(users[start : start + block], scored, budgets, settings, state, list_offsets, slots)
        final[budgeted[final]] = np.flatnonzero(budgeted)[slots]
        return problem.lists_from(final), prices


def _budgets_used(lists: Ranked, parts: Sparse, rates: Floats) -> Floats:
    """The fraction of each budget that these lists use, for the budgets above 0."""
    taken = parts.T @ np.bincount(lists.items, minlength=parts.shape[0])
    return np.asarray(taken[rates > 0] / (rates[rates > 0] * max(taken.sum(), 1)))


@kernel
def _serve(
    users: Ints,
    candidates: tuple[Ints, Ints, Floats],
    budgets: tuple[Ints, Ints, Floats, Floats],
    settings: tuple[float, float, float, float],
    state: tuple[Floats, Floats, Floats],
    list_offsets: Ints,
    slots: Ints,
) -> None:
    """Choose each arriving user's list at the current prices, and then take one gradient step on them."""
    offsets, items, scores = candidates
    owner_offsets, owners, parts, rates = budgets
    total, weight, step, momentum = settings
    prices, gradient, left = state
    inverse_rates = np.zeros(len(rates))
    for owner, rate in enumerate(rates):
        inverse_rates[owner] = 1 / rate if rate > 0 else 0
    used, weighted = np.zeros(len(rates)), np.empty(len(rates))
    for user in users:
        first, n_candidates = offsets[user], offsets[user + 1] - offsets[user]
        costs, spent = np.empty(n_candidates), np.zeros(n_candidates, np.bool_)
        for candidate in range(n_candidates):
            item = items[first + candidate]
            costs[candidate] = -scores[first + candidate]
            for cell in range(owner_offsets[item], owner_offsets[item + 1]):
                costs[candidate] += parts[cell] * prices[owners[cell]]
                spent[candidate] |= left[owners[cell]] <= 0

        length = wanted = list_offsets[user + 1] - list_offsets[user]
        order, chosen = np.argsort(costs, kind="mergesort"), np.zeros(n_candidates, np.bool_)
        for out_of_budget in (False, True):
            for candidate in order:
                if wanted and spent[candidate] == out_of_budget:
                    chosen[candidate] = True
                    wanted -= 1
        for position, slot in enumerate(first + np.flatnonzero(chosen)):
            slots[list_offsets[user] + position] = slot
            item = items[slot]
            for cell in range(owner_offsets[item], owner_offsets[item + 1]):
                used[owners[cell]] += parts[cell]

        for owner in range(len(rates)):
            left[owner] -= used[owner]
            newest = left[owner] / total - used[owner] / length
            gradient[owner] = momentum * newest + (1 - momentum) * gradient[owner]
            weighted[owner] = rates[owner] * prices[owner] - step * gradient[owner] * inverse_rates[owner]
            used[owner] = 0
        shift = _projection_shift(weighted, weight)
        for owner, value in enumerate(weighted):
            prices[owner] = (value if value > 0 else min(value + shift, 0)) * inverse_rates[owner]


@kernel
def _projection_shift(values: Floats, most: float) -> float:
    """The least θ ≥ 0 with Σ max(−value − θ, 0) ≤ most. It projects the prices, by Newton's method."""
    shift = 0.0
    while True:
        below, depth = 0, 0.0
        for value in values:
            if -value > shift:
                below += 1
                depth -= value
        if not below or (depth - most) / below <= shift:
            return shift
        shift = (depth - most) / below
