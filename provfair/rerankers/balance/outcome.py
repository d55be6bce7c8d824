"""`balance` from end to end: options become constraints, and the solver's lists an outcome or an error."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from provfair.core.errors import UnreachableError
from provfair.core.spelling import option
from provfair.core.text import count, first_few, quoted
from provfair.core.units import POINTS, share
from provfair.data.arrays import Floats
from provfair.data.constraints import (
    MAX_MISS,
    NAMED,
    ROUNDING,
    Constraints,
    GiniBound,
    Limit,
    ShareBounds,
    Solution,
    Status,
)
from provfair.data.groups import Groups
from provfair.data.ranked import Ranked
from provfair.data.slices import RARE_BELOW
from provfair.rerankers.balance.layers import layers_of
from provfair.rerankers.balance.ranker import Ranker
from provfair.rerankers.balance.request import constraints_of, rule_notes, rule_summary, with_other_classes
from provfair.rerankers.balance.solver import Solved, Solver
from provfair.rerankers.balance.widening import Utility
from provfair.rerankers.base import Outcome, Problem
from provfair.rerankers.running import ListTotals
from provfair.rerankers.shared import most_appearances, why_few_candidates

if TYPE_CHECKING:
    from provfair.rerankers.balance import Balance

EXEMPT_PROVIDERS = f"Use {option('exclude')} to exempt providers whose items cannot be shown."

_IN_CONFLICT = 0.01  # the pressure of a row whose price is ten times the range of any user's scores
_TINY_GROUP = 0.005  # of the catalog: so few items can seldom fill a share
_NEAR_LIMIT = 0.5  # a member within half of its limit may be held there by it

_MOST_MATCHED = 10_000  # providers: with fewer, a search is quick enough to try

_MAX_MISS_OF_BOOSTS = 0.001  # as the manual promises for saved boosts
_HUGE_LIST = 0.05  # of all exposure: such a list is worth naming as a cause
_LEAST_LABELLED = 0.1  # so that few labels cannot excuse any miss
_STEPS_TO_EXACT_TARGET = 4  # each is a program of its own, and the later ones seldom have a solution
_SLICES_TOLD = 3
_BEST_EFFORT = f"{option('best_effort', True)} returns the nearest lists."
_UTILITIES = {"relative": "score over each user's spread", "ndcg": "expected NDCG"}


@dataclass(frozen=True, eq=False)
class Report:
    """`items` and `items_before` are each item's share of all exposure, and `shares` each attribute's.

    `one_list` has, for each of the `shares`, about how far one list can move it.
    """

    constraints: Constraints
    solved: Solved
    shares: list[Floats]
    items: Floats
    items_before: Floats
    one_list: dict[ShareBounds, float]
    shares_before: list[Floats]

    @cached_property
    def of_shares(self) -> dict[ShareBounds, Status]:
        return {
            bounds: bounds.check(shares)
            for bounds, shares in zip(self.constraints.shares, self.shares, strict=True)
        }

    @cached_property
    def of_items(self) -> dict[Limit | GiniBound, Status]:
        return {
            limit: limit.check(self.constraints.catalog, self.items) for limit in self.constraints.on_items
        }

    @cached_property
    def unmet_shares(self) -> dict[ShareBounds, Status]:
        return {bounds: status for bounds, status in self.of_shares.items() if not status.is_met}

    @property
    def share_miss(self) -> float:
        return max((status.achieved for status in self.of_shares.values()), default=0)

    @property
    def holds_limits(self) -> bool:
        """Whether the floors, the caps, the bound on the Gini and the guards all hold."""
        return self.solved.holds_guards and all(status.is_met for status in self.of_items.values())

    @property
    def status(self) -> Literal["met", "closest", "unreachable"]:
        """`closest` means that an exact target is missed by about what one list moves a share."""
        if not self.holds_limits or not all(map(self.is_near, self.unmet_shares)):
            return "unreachable"
        if not self.unmet_shares:
            return "met"
        return "unreachable" if self.solved.is_infeasible and not self.are_only_rare_unmet else "closest"

    def is_near(self, bounds: ShareBounds) -> bool:
        """Whether whole slots explain a miss. They excuse none of a range, except among the rare slices."""
        lists_off = 1 if self.solved.pressure.any() else len(self.solved.rows)  # boosts alone are coarser
        may_miss = bounds.allowed_miss >= MAX_MISS or bool(bounds.pool and bounds.pool.rare)
        return may_miss and self.of_shares[bounds].achieved <= lists_off * self.one_list[bounds]

    @property
    def are_only_rare_unmet(self) -> bool:
        return all(bounds.pool and bounds.pool.rare for bounds in self.unmet_shares)

    def facts(self) -> list[dict[str, Any]]:
        """A record for each constraint. A floor achieves its members' least share, and a cap their most."""
        of_shares = [bounds.facts(status) for bounds, status in self.of_shares.items()]
        return of_shares + [limit.facts(status) for limit, status in self.of_items.items()]

    def summary(self, brief: bool = False) -> list[str]:
        return [
            *self._slices(),
            *(
                limit.outcome(limit.check(self.constraints.catalog, self.items_before), status, brief)
                for limit, status in self.of_items.items()
            ),
        ]

    def _slices(self) -> Iterator[str]:
        pools = {bounds.pool.name: bounds.pool.rare for bounds in self.of_shares if bounds.pool}
        if not pools:
            return
        off = {bounds.pool.name for bounds in self.unmet_shares if bounds.pool and not self.is_near(bounds)}
        before = max(
            b.check(shares).achieved for b, shares in zip(self.of_shares, self.shares_before, strict=True)
        )
        common = [name for name, is_rare in pools.items() if not is_rare]
        gap = f"widest gap in one: {POINTS.text(before)} → {POINTS.text(self.share_miss)}"
        if common:
            slices = count(len(common), "slice" if len(common) == len(pools) else "common slice")
            yield f"{len(set(common) - off):,} of {slices} on target; {gap}"
        if len(common) < len(pools):
            outcome = "on target" if off.issubset(common) else "off target"
            yield f"The slices with under {RARE_BELOW} lists are held together, and are {outcome} as a whole."


def refusal(report: Report, is_proved: bool) -> str:
    """Whether the request is impossible, what the nearest lists miss, and which constraints conflict.

    A proof is about all the constraints together, so none of them is said to be impossible by itself.
    """
    if not is_proved:
        lines = ["No solution was found, although one may exist."]
    elif report.solved.rows.has_only_shares:
        lines = ["The candidates cannot reach the target."]
    else:
        lines = ["The request cannot hold with these candidates."]
    missed = _missed_shares(report)
    told = [bounds for place, bounds in enumerate(missed) if place < _SLICES_TOLD or not bounds.pool]
    lines += [_nearest_shares(report, bounds, missed[bounds].exposure) for bounds in told]
    if others := dict.fromkeys(bounds.pool.name for bounds in list(missed)[_SLICES_TOLD:] if bounds.pool):
        lines.append(f"They miss it in {len(others):,} more: {first_few(others, NAMED)}.")
    lines += [
        limit.miss(report.constraints.catalog, status)
        for limit, status in report.of_items.items()
        if not status.is_met
    ]
    if not report.solved.holds_guards:
        lines.append("The nearest lists move too much exposure to items without a label or a provider.")
    if len(conflicting := _conflicting(report)) > 1:
        lines.append(f"{'In conflict' if is_proved else 'These may conflict'}: {', '.join(conflicting)}.")
    return " ".join(lines)


def remedies(report: Report) -> list[str]:
    """The options that would help, for the constraints that are not met."""
    remedies = []
    for bounds, status in report.unmet_shares.items():
        short = bounds.misses(status.exposure) < -bounds.allowed_miss
        if short.any() and (bounds.groups.catalog_shares[short] < _TINY_GROUP).all():
            remedies.append(
                f"Join tiny groups to others with {option('merge', 'OLD=NEW')}, or set them aside with "
                f"{option('unknown', 'LABEL')}."
            )
    if missed := _missed_shares(report):
        gaps = [
            np.abs(status.exposure - bounds.target.shares)[bounds.misses(status.exposure) != 0]
            for bounds, status in missed.items()
        ]
        tolerance = f"{np.ceil(np.concatenate(gaps).max() / MAX_MISS + 1) * MAX_MISS:g}"
        remedies.append(f"Ask for less with {option('target')} or {option('tolerance', tolerance)}.")
    if any(limit.is_floor and report.of_items[limit].achieved == 0 for limit in report.constraints.limits):
        remedies.append(EXEMPT_PROVIDERS)
    return list(dict.fromkeys(remedies))


def _missed_shares(report: Report) -> dict[ShareBounds, Status]:
    """The worst slice comes first. Where something else fails, a share that is off by a list is no cause."""
    unmet = sorted(report.unmet_shares.items(), key=lambda pair: -pair[1].achieved if pair[0].pool else 0)
    far = {bounds: status for bounds, status in unmet if status.achieved > report.one_list[bounds]}
    return far if not report.holds_limits or any(bounds.pool for bounds in far) else dict(unmet)


def _nearest_shares(report: Report, bounds: ShareBounds, shares: Floats) -> str:
    misses, groups = bounds.misses(shares), bounds.groups
    short = [group for group in np.argsort(misses).tolist() if misses[group] < -bounds.allowed_miss]
    sizes = groups.count_items()
    nearest = "; ".join(
        f"{quoted(groups.names[group])} {share(shares[group])} against "
        f"{share(bounds.target.shares[group])}"
        + (f" ({count(int(sizes[group]), 'item')})" if groups.catalog_shares[group] < _TINY_GROUP else "")
        for group in short[:NAMED] or [int(np.abs(misses).argmax())]
    )
    more = f"; and {len(short) - NAMED} more" if len(short) > NAMED else ""
    of = f" by {groups.by}" if any(other.groups is not groups for other in report.of_shares) else ""
    of += f" in {bounds.pool.name}" if bounds.pool else ""
    return f"The nearest lists found miss the target{of}: {nearest}{more}."


def _conflicting(report: Report) -> list[str]:
    """The constraints whose prices ran away, and the list rules, which have no prices to tell by."""
    rows = report.solved.rows
    pressed = report.solved.pressure >= _IN_CONFLICT
    constraints = report.constraints
    pairs = zip(constraints.shares, rows.shares, strict=True)
    names = list({f"the target by {bounds.groups.by}": None for bounds, at in pairs if pressed[at].any()})
    for limit in constraints.limits:
        span, status = rows.items if limit.on_items else rows.providers, report.of_items[limit]
        is_tightest = (rows.low if limit.is_floor else rows.high)[span.rows] == limit.share
        is_binding = pressed[span.rows] & limit.members[span.owners]
        is_near = (np.abs(status.exposure / (limit.share or 1) - 1) < _NEAR_LIMIT) | status.outside
        if (is_binding & is_tightest).any() and (is_binding & is_near[span.owners]).any():
            names.append(limit.option)
    if constraints.gini and pressed[rows.gini.rows].any():
        names.append(constraints.gini.option)
    return names + constraints.rules.options


# Floors that counting slots shows to be impossible, or to leave no slot free. This needs no solving.


def impossible_floors(problem: Problem, constraints: Constraints, ranker: Ranker) -> Iterator[str]:
    """Why each such floor cannot hold."""
    catalog, floors = constraints.catalog, [limit for limit in constraints.limits if limit.is_floor]
    if not floors:
        return
    whole = float(ranker.measure(np.zeros(len(catalog.items), np.uint32), np.zeros(1)).exposure.sum())
    providers = catalog.providers
    assert providers is not None
    within_reach = providers.totals(most_appearances(problem) * ranker.largest_slot)
    # A slot serves all of its item's providers, so each of them uses up only a part of it.
    n_sharing = np.diff(providers.links.indptr)
    most_sharing = np.ones(len(providers.ids), n_sharing.dtype)
    np.maximum.at(most_sharing, providers.links.indices, np.repeat(n_sharing, n_sharing))
    for floor in floors:
        if not (needed := floor.share * whole * (1 - ROUNDING)):
            continue
        members = np.any([other.members for other in floors if other.share >= floor.share], axis=0)
        n_slots, most_served = _capacity(ranker, needed)
        if (1 / most_sharing[members]).sum() > most_served * (1 + ROUNDING):
            yield (
                f"{floor.option} cannot hold: the lists have {count(n_slots, 'slot')}, too "
                f"few to give that much to {count(int(members.sum()), 'provider')}. Ask for less or for "
                f"fewer providers, or add slots with more users or a higher {option('k')}."
            )
        elif (is_short := floor.members & (within_reach < needed)).any():
            yield (
                f"{floor.option} cannot hold for {count(int(is_short.sum()), 'provider')}, "
                "whose items are candidates in too few lists: "
                f"{floor.named(catalog, is_short, within_reach)}. {why_few_candidates(problem)} "
                f"{EXEMPT_PROVIDERS}"
            )


def floors_without_room(constraints: Constraints, ranker: Ranker) -> Iterator[str]:
    """Floors that might just hold, with one slot for each provider and none to spare.

    That is a perfect matching, which prices do not find among many providers however long they are searched.
    """
    for floor in (limit for limit in constraints.limits if limit.is_floor and limit.share):
        providers, n_members = constraints.catalog.providers, int(floor.members.sum())
        if providers and n_members > _MOST_MATCHED and np.diff(providers.links.indptr).max() == 1:
            n_slots, _ = _capacity(ranker, 1)
            if n_members == n_slots:
                yield (
                    f"{floor.option} would take every one of the {n_slots:,} slots, one "
                    f"for each provider. No solution is sought for that with more than {_MOST_MATCHED:,} "
                    f"providers. Ask it for fewer, or add slots with more users or a higher {option('k')}."
                )


def _capacity(ranker: Ranker, floor: float) -> tuple[int, float]:
    """The number of slots that give exposure, and the most providers that they could bring to this floor.

    A provider needs a whole number of slots, and what a slot gives beyond the floor serves nobody else.
    """
    attention = ranker.rules.attention

    def of_block(first: int, block: Ranked) -> tuple[int, float]:
        lists = block.top(len(attention))
        units = attention[lists.slot_positions()]
        if ranker.traffic is not None:
            units = units * ranker.traffic[first + lists.slot_users()]
        return int(np.count_nonzero(units)), float(np.minimum(units / floor, 1).sum())

    n_slots, floors_filled = map(sum, zip(*ranker.candidates.map_blocks(of_block), strict=True))
    return n_slots, min(n_slots / np.ceil(floor / ranker.largest_slot), floors_filled)


def balanced(method: "Balance", problem: Problem) -> Outcome:
    layers = layers_of(problem)
    constraints = constraints_of(method, problem, layers)
    utility = Utility.of(method.cost or "score", problem)
    problem = with_other_classes(problem, constraints)
    candidates = utility.applied(problem.candidates, problem.storage)
    plain = Ranker.of(candidates, constraints, problem.list_weights, problem.storage)
    ranker, faults = plain.under_rules()
    notes = rule_notes(method, problem, faults, ranker.rules.has_shared_items)
    counted = next(impossible_floors(problem, constraints, ranker), None)
    if not method.best_effort and (reason := counted or next(floors_without_room(constraints, ranker), None)):
        raise UnreachableError(f"{reason} {_BEST_EFFORT}")
    solver = Solver(
        problem, replace(constraints, cost=utility.cost), utility, plain, (ranker, faults), layers
    )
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
    elif status == "closest" and not layers:
        notes.append(
            f"With {count(solver.ranker.extent.users, 'user')}, exposure moves in large steps, and the exact "
            f"target was missed. These are the closest lists found, {POINTS.text(report.share_miss)} off."
        )
    elif not (solved.prices.any() or faults.short) and solved.utility == solver.plain_utility:
        notes.append("Exposure was already where it was asked to be, so nothing changed.")
    notes += _option_notes(method, constraints, utility)

    facts, cost = _cost(solver, solved, status == "unreachable")
    # The bound on raw score stands beside the score that was given up, which every method reports.
    least = facts["least_given_up"] if cost and utility.cost.name == "score" else None
    brief = [*report.summary(brief=True), *rule_summary(method, problem), *(cost if least is None else ())]
    facts |= {"status": status, "constraints": report.facts()}
    summary, boosts = [*report.summary(), *rule_summary(method, problem), *cost], None
    if method.needs_only_boosts and problem.candidates.pins is None and constraints.shares and not layers:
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
    widest = max([MAX_MISS, *(one_list * bounds.size for bounds, one_list in report.one_list.items())])
    for step, leeway in enumerate(np.geomspace(widest, MAX_MISS, n_steps)):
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
    one_list = {
        bounds: (bounds.one_list or solver.one_list)
        / max(solved.totals[rows].sum() / solver.whole / bounds.size, _LEAST_LABELLED)
        for bounds, rows in zip(constraints.shares, solved.rows.shares, strict=True)
    }
    shares_before = solved.rows.shares_of(solved.rows.totals(solver.start.exposure))
    return Report(constraints, solved, solver.shares(solved), after, before, one_list, shares_before)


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
    sentences = [] if name == "score" else [f"In {_UTILITIES[name]}, gave up {given_up:.3g}."]
    if least > ROUNDING * given_up:  # The bound leaves out quotas that overlap, and may then say nothing.
        sentences.append(f"No lists from these candidates meet the constraints for less than {least:.3g}.")
    return facts, [" ".join(sentences)] if sentences else []


def _group_boosts(groups: Groups, boosts: Floats) -> dict[str, float | None]:
    """The boost of an item that belongs wholly to each group, where there is such an item."""
    numbers, items = np.unique(groups.sole_group, return_index=True)
    found = dict(zip(numbers.tolist(), boosts[items].tolist(), strict=True))
    return {name: found.get(group) for group, name in enumerate(groups.names)}
