"""`balance` from end to end: options become constraints, and the solver's lists an outcome or an error."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from provfair.core.errors import UnreachableError
from provfair.core.spelling import option
from provfair.core.text import count, first_few
from provfair.core.units import POINTS
from provfair.data.arrays import Floats
from provfair.data.constraints import MAX_MISS, NAMED, ROUNDING, Constraints, Solution
from provfair.data.groups import Groups
from provfair.rerankers.balance.counting import floors_without_room, impossible_floors
from provfair.rerankers.balance.list_rules import rule_notes, rule_summary, with_other_classes
from provfair.rerankers.balance.ranker import Ranker
from provfair.rerankers.balance.refusal import refusal, remedies
from provfair.rerankers.balance.report import Report
from provfair.rerankers.balance.request import constraints_of
from provfair.rerankers.balance.solver import Solved, Solver
from provfair.rerankers.balance.utility import Utility
from provfair.rerankers.base import Outcome, Problem
from provfair.rerankers.effect import ListTotals
from provfair.rerankers.unseen import why_few_candidates

if TYPE_CHECKING:
    from provfair.rerankers.balance import Balance

_MAX_MISS_OF_BOOSTS = 0.001  # as the manual promises for saved boosts
_HUGE_LIST = 0.05  # of all exposure: such a list is worth naming as a cause
_LEAST_LABELLED = 0.1  # so that few labels cannot excuse any miss
_STEPS_TO_EXACT_TARGET = 4  # each is a program of its own, and the later ones seldom have a solution
_BEST_EFFORT = f"{option('best_effort', True)} returns the nearest lists."
_UTILITIES = {"relative": "score over each user's spread", "ndcg": "expected NDCG"}


def balanced(method: "Balance", problem: Problem) -> Outcome:
    constraints = constraints_of(method, problem)
    utility = Utility.of(method.cost or "score", problem)
    problem = with_other_classes(problem, constraints)
    candidates = utility.applied(problem.candidates, problem.storage)
    plain = Ranker.of(candidates, constraints, problem.list_weights, problem.storage)
    ranker, faults = plain.under_rules()
    notes = rule_notes(method, problem, faults, ranker.rules.has_shared_items)
    counted = next(impossible_floors(problem, constraints, ranker), None)
    if not method.best_effort and (reason := counted or next(floors_without_room(constraints, ranker), None)):
        raise UnreachableError(f"{reason} {_BEST_EFFORT}")
    solver = Solver(problem, replace(constraints, cost=utility.cost), utility, plain, (ranker, faults))
    report = _report(problem, solver, solver.solve())
    if not counted:
        report = _improved(problem, solver, report)

    solved, constraints, status = report.solved, solver.constraints, report.status
    if status == "unreachable":
        missed = refusal(report, is_proved=bool(counted) or solver.is_proof(solved))
        if not method.best_effort:
            raise UnreachableError(" ".join([missed, *remedies(report), *_advice(problem, solver)]))
        notes.append(missed)
        constraints, solved = solver.nearest(solved)
        report = _report(problem, solver, solved)
    elif status == "closest":
        notes.append(
            f"With {count(solver.ranker.extent.users, 'user')}, exposure moves in large steps, and the exact "
            f"target was missed. These are the closest lists found, {POINTS.text(report.share_miss)} off."
        )
    elif not solved.prices.any() and solved.utility == solver.plain_utility:
        notes.append("Exposure was already where it was asked to be, so nothing changed.")
    notes += _option_notes(method, constraints, utility)

    facts, cost = _cost(solver, solved, status == "unreachable")
    # The bound on raw score stands beside the score that was given up, which every method reports.
    least = facts["least_given_up"] if cost and utility.cost.name == "score" else None
    brief = [*report.summary(brief=True), *rule_summary(method, problem), *(cost if least is None else ())]
    facts |= {"status": status, "constraints": report.facts()}
    summary, boosts = [*report.summary(), *rule_summary(method, problem), *cost], None
    if method.needs_only_boosts and problem.candidates.pins is None and constraints.shares:
        by_item = solved.boosts[solved.rows.of_item]
        boosts = by_item if _work_alone(solved) else None
        if len(constraints.shares) == 1:
            facts["boosts"] = by_group = _group_boosts(constraints.shares[0].groups, by_item)
            shown = [f"{name} {boost:+.4g}" for name, boost in by_group.items() if boost is not None]
            summary += [f"Boosts: {first_few(shown, NAMED)}."] if shown else []
    prices = solved.rows.described(solved.prices, constraints, solver.ranker.scale)
    return Outcome(solved.lists, facts, summary, notes, boosts, Solution(constraints, prices), brief, least)


def _improved(problem: Problem, solver: Solver, report: Report) -> Report:
    """With the integer program's lists or its proof, where the prices missed the request or paid too much."""
    solved = report.solved
    if report.status != "unreachable":
        exact = solver.exactly(solved) if solver.may_be_cheaper(solved) else None
        if exact is None or exact.utility <= solved.utility:
            return report
        return cheaper if (cheaper := _report(problem, solver, exact)).status == "met" else report
    if solved.is_infeasible:
        return report
    # An exact target is approached in steps, from the widest miss that `closest` allows.
    n_steps = _STEPS_TO_EXACT_TARGET if solved.rows.is_approximate.any() else 1
    for step, leeway in enumerate(np.geomspace(max(report.one_list, MAX_MISS), MAX_MISS, n_steps)):
        exact = solver.exactly(solved, leeway - ROUNDING, must_decide=True)
        if exact is None or (step and exact.is_infeasible):
            break
        report = _report(problem, solver, exact)
        if exact.is_infeasible or report.status == "met":
            break
    return report


def _advice(problem: Problem, solver: Solver) -> Iterator[str]:
    if (heaviest := solver.ranker.heaviest_list / solver.whole) > max(solver.one_list, _HUGE_LIST):
        yield f"One user's list has {heaviest:.0%} of all exposure, which its slots cannot split any finer."
    if problem.run.factors is None:
        yield why_few_candidates(problem)
    yield _BEST_EFFORT


def _work_alone(solved: Solved) -> bool:
    """Whether the boosts give the lists' shares in a live service, which cannot split ties."""
    rows = solved.rows
    alone, listed = (
        np.concatenate(rows.shares_of(totals))
        for totals in (rows.totals(solved.at_prices.exposure), solved.totals)
    )
    return bool(np.abs(alone - listed).max() <= _MAX_MISS_OF_BOOSTS - MAX_MISS)


def _option_notes(method: "Balance", constraints: Constraints, utility: Utility) -> Iterator[str]:
    if method.at_least and any(bounds.is_exact for bounds in constraints.shares):
        yield (
            f"The shares add up to 1, so {option('at_least', True)} asks for the target exactly. To lift "
            f"one group only, name it with {option('group')}."
        )
    if method.cost == "ndcg" and not utility.is_fitted:
        yield (
            f"{option('cost', 'ndcg')} has no factors and validation split to fit its curve on, so it takes "
            "the curve from the spread of the scores."
        )


def _report(problem: Problem, solver: Solver, solved: Solved) -> Report:
    """Floors, caps and the Gini are checked on the lists themselves, and not on the solver's sums."""
    constraints = solver.constraints
    after: Floats = np.empty(0)
    before = after
    if constraints.on_items:
        totals = (ListTotals.over(lists, problem) for lists in (solved.lists, problem.candidates))
        after, before = (sums.items / sums.whole for sums in totals)
    labelled = min((solved.totals[rows].sum() / solver.whole for rows in solved.rows.shares), default=1)
    one_list = solver.one_list / max(labelled, _LEAST_LABELLED)
    return Report(constraints, solved, solver.shares(solved), after, before, one_list)


def _cost(solver: Solver, solved: Solved, is_relaxed: bool) -> tuple[dict[str, Any], list[str]]:
    """The utility given up for a unit of exposure, and the dual's bound on the least possible."""
    plain, name = solver.plain_utility, solver.constraints.cost.name
    given_up = (plain - solved.utility) / solver.whole
    least = min((plain - solved.most_utility) / solver.whole, given_up)
    if name == "ndcg":  # a list's expected NDCG is a sum over its positions, not a mean
        given_up, least = (loss * float(solver.ranker.rules.attention.sum()) for loss in (given_up, least))
    facts = {"given_up": given_up, "least_given_up": least}
    if is_relaxed or not given_up:
        return facts, []
    bound = f"No lists from these candidates meet the constraints for less than {least:.3g}"
    return facts, [
        f"{bound}." if name == "score" else f"In {_UTILITIES[name]}, gave up {given_up:.3g}. {bound}."
    ]


def _group_boosts(groups: Groups, boosts: Floats) -> dict[str, float | None]:
    """The boost of an item that belongs wholly to each group, where there is such an item."""
    numbers, items = np.unique(groups.sole_group, return_index=True)
    found = dict(zip(numbers.tolist(), boosts[items].tolist(), strict=True))
    return {name: found.get(group) for group, name in enumerate(groups.names)}
