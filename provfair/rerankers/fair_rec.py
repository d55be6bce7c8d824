"""FairRec (Patro et al. 2020): a floor of appearances for every provider."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated

import numpy as np

from provfair.core.options import Option
from provfair.core.spelling import option
from provfair.core.text import count
from provfair.data.ranked import Ranked
from provfair.rerankers.base import Outcome, Problem, Reranker
from provfair.rerankers.floors import Owners, most_appearances
from provfair.rerankers.merging import joined, listed_pairs
from provfair.rerankers.round_robin import round_robin
from provfair.rerankers.shared import best_slots, unchanged_note
from provfair.rerankers.unseen import why_few_candidates


@dataclass(frozen=True)
class FairRec(Reranker):
    """Give every provider a floor of appearances, with users picking in turn (FairRec, Patro et al. 2020).

    The floor is ⌊α·slots/providers⌋. Each item is its own provider when the catalog names none.
    """

    alpha: Annotated[
        float, Option("Each provider's floor, as a fraction of the average provider's slots.", low=0, high=1)
    ] = 0.5

    @property
    def needs_groups(self) -> bool:
        return False

    def rerank(self, problem: Problem) -> Outcome:
        owners = Owners.of(problem)
        floor = math.floor(Fraction(str(self.alpha)) * len(problem.plain.items) / len(owners))
        lists = _filled(problem, round_robin(problem, owners, floor)) if floor else problem.plain

        reached = owners.appearances(lists) >= floor
        before, after = float(np.mean(owners.appearances(problem.plain) >= floor)), float(reached.mean())
        summary = [
            f"The floor is {count(floor, 'appearance')} for each of {count(len(owners), owners.noun)}.",
            f"{owners.noun.capitalize()}s at their floor: {before:.1%} before, {after:.1%} after.",
        ]
        if not floor:
            reason = self._why_no_floor(len(problem.plain.items), owners)
        elif reached.all():
            reason = f"every {owners.noun} already reaches its floor."
        else:
            reason = "every item that a user could take in their turn was in their list already."
        notes = unchanged_note(problem, lists, reason)

        unreachable = int(np.count_nonzero(owners.totals(most_appearances(problem)) < floor))
        short = int(np.count_nonzero(~reached))
        # Even when users can choose any item, the method leaves up to k − 1 owners short.
        if unreachable or short >= problem.k:
            lacking = f", {unreachable:,} with fewer candidates than the floor" if unreachable else ""
            notes.append(
                f"Still below the floor: {count(short, owners.noun)}{lacking}. {why_few_candidates(problem)}"
            )
        facts = {
            "criterion": {"name": "providers_at_floor", "before": before, "after": after},
            "floor": floor,
            "providers": len(owners),
            "providers_below_floor": short,
        }
        return Outcome(lists, facts, summary, notes)

    def _why_no_floor(self, slots: int, owners: Owners) -> str:
        sharing = f"{count(slots, 'slot')} among {count(len(owners), owners.noun)}"
        if slots < len(owners):
            return f"{sharing} leave a floor of 0 at any {option('alpha')}. Raise {option('k')}."
        needed = math.ceil(Fraction(100 * len(owners), slots)) / 100
        return (
            f"at {option('alpha', format(self.alpha, 'g'))}, {sharing} leave a floor of 0. Raise it to "
            f"{needed:g} or more."
        )


def _filled(problem: Problem, taken: Ranked) -> Ranked:
    """Fill up each user's taken items with their best other ones, and sort them by score."""
    n_items, list_offsets = problem.run.shape[1], problem.plain.offsets
    candidates = problem.candidates
    if problem.run.factors is not None:
        candidates = joined(candidates, taken, n_items)
    was_taken = candidates.found_in(listed_pairs(taken, n_items)).astype(np.float64)
    return candidates.take(list_offsets, best_slots(candidates.offsets, was_taken, list_offsets))
