"""The floors and caps of `ilp`, and the errors for those that cannot be met."""

from dataclasses import dataclass

import numpy as np
import scipy

from provfair.core.errors import UnreachableError
from provfair.core.spelling import option
from provfair.core.text import count, sample
from provfair.data.arrays import Bools, Floats, Ints, Sparse
from provfair.data.ranked import Ranked
from provfair.rerankers.base import Problem
from provfair.rerankers.floors import Owners, most_appearances
from provfair.rerankers.unseen import why_few_candidates

_OR_BEST_EFFORT = f"or add {option('best_effort', True)} for the nearest lists."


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
