"""FairRec (Patro et al. 2020): a floor of appearances for every provider."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated

import numpy as np

from provfair.core.options import Option
from provfair.core.progress import Update
from provfair.core.spelling import option
from provfair.core.text import count
from provfair.data.arrays import Floats, Ints, offsets_of
from provfair.data.ranked import Ranked
from provfair.rerankers.base import Outcome, Problem, Reranker
from provfair.rerankers.shared import (
    Owners,
    ScoreBlock,
    SparseRows,
    best_slots,
    joined,
    listed_pairs,
    most_appearances,
    row,
    score_blocks,
    seen_pairs,
    unchanged_note,
    why_few_candidates,
)
from provfair.runtime.jit import kernel


def round_robin(problem: Problem, owners: Owners, copies: int) -> Ranked:
    """The items that each user takes, in the order taken, when every owner has this many copies.

    With factors, users choose among all of their unseen items, and otherwise among their candidates. An item
    uses up one copy of each of its owners. A user with nothing to take is skipped. As published, the rounds
    end at the first user who already holds every item that is left.
    """
    list_offsets, total = problem.plain.offsets, copies * len(owners)
    copies_left = np.full(len(owners), copies, np.int64)
    stock = np.diff(owners.items.indptr).astype(np.int64) * (copies > 0)  # each item's owners with copies
    lengths = np.zeros(problem.candidates.n_users, np.int64)
    items, scores = np.full(list_offsets[-1], -1, np.int32), np.zeros(list_offsets[-1])
    seen, owners_of, items_of = map(
        SparseRows.of, (seen_pairs(problem), owners.items, owners.items.T.tocsr())
    )
    lists = list_offsets, lengths, items, scores

    def one_round() -> bool:
        before = lengths.sum()
        for block in score_blocks(problem, stock > 0):
            problem.progress(Update("Assigning items", total - int(copies_left.sum()), total))
            if not _take_turns(block, seen, owners_of, items_of, copies_left, stock, lists):
                return False
        return bool(lengths.sum() > before)

    while one_round():
        pass
    return Ranked(offsets_of(lengths), items[items >= 0], scores[items >= 0])


@kernel
def _take_turns(
    block: ScoreBlock,
    seen: SparseRows,
    owners_of: SparseRows,
    items_of: SparseRows,
    copies_left: Ints,
    stock: Ints,
    lists: tuple[Ints, Ints, Ints, Floats],
) -> bool:
    """One turn for each user of a block. Returns whether the rounds go on."""
    list_offsets, lengths, items, scores = lists
    excluded_for = np.full(len(stock), -1, np.int32)
    in_stock = np.count_nonzero(stock)
    for at in range(len(block.score_offsets) - 1):
        user = block.first_user + at
        slot = list_offsets[user] + lengths[user]
        if slot == list_offsets[user + 1]:
            continue
        holds = 0
        for item in items[list_offsets[user] : slot]:
            excluded_for[item] = user
            holds += stock[item] > 0
        if holds == in_stock:
            return False
        for item in row(seen, user):
            excluded_for[item] = user

        best, best_score = -1, -np.inf
        for column, score in enumerate(block.scores[block.score_offsets[at] : block.score_offsets[at + 1]]):
            if score > best_score:
                item = block.items[block.item_offsets[at] + column]
                if stock[item] and excluded_for[item] != user:
                    best, best_score = item, score
        if best < 0:
            continue
        items[slot], scores[slot] = best, best_score
        lengths[user] += 1
        for owner in row(owners_of, best):
            if copies_left[owner] == 1:
                for item in row(items_of, owner):
                    stock[item] -= 1
                    in_stock -= stock[item] == 0
            copies_left[owner] = max(copies_left[owner] - 1, 0)
    return True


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
