"""Karimi et al.'s Algorithm 1 (2023): the lists that maximize Σ score − λ·F."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

import numpy as np

from provfair.core.options import Option
from provfair.core.progress import Progress, Update
from provfair.core.spelling import option
from provfair.core.text import quoted
from provfair.data.arrays import Floats
from provfair.data.ranked import Ranked
from provfair.rerankers.base import Outcome, Problem, TargetedReranker
from provfair.rerankers.ilp import program
from provfair.rerankers.ilp.constraints import FloorsAndCaps
from provfair.rerankers.ilp.solver import Deadline
from provfair.rerankers.ilp.sorting import ROUNDING, Imbalances, closest_to_zero, shifted_top
from provfair.rerankers.shared import minority_of, unchanged_note
from provfair.rerankers.unseen import why_few_candidates
from provfair.runtime.cancellation import run_cancellable

# One item that changes sides moves the total imbalance by at most this much.
_LARGEST_STEP = 2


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

            def solve(progress: Progress) -> tuple[Ranked, float, int]:
                deadline = Deadline(self.time_limit, progress)
                return program.solve(limits, imbalances, shift, self.lambda_ == "auto", deadline)

            # On another thread, because HiGHS turns a Ctrl-C in its callback into an error of its own.
            started = Update("Building the program", 0)
            lists, solved_shift, variables = run_cancellable(solve, problem.progress, started)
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
