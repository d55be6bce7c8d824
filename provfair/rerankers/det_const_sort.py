"""DetConstSort (Geyik et al. 2019): at least ⌊t·p_g⌋ items of each group g in every prefix of length t."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from provfair.core.spelling import option
from provfair.core.text import count, sample
from provfair.data.arrays import Bools, Floats, Ints
from provfair.data.groups import Groups
from provfair.rerankers.base import Outcome, Problem, TargetedReranker
from provfair.rerankers.shared import choose_lists, share_of_lists, unchanged_note
from provfair.runtime.jit import kernel

_NEVER = 2**62
# Recovers the fraction that a share stands for: in floats, 100 × 0.29 is below 29.
_LARGEST_DENOMINATOR = 10**9


@dataclass(frozen=True)
class DetConstSort(TargetedReranker):
    """Give each group its target share of every prefix, rounded down (DetConstSort, Geyik et al. 2019).

    Unlabelled items keep their positions, and prefixes are counted over the other positions.
    """

    def rerank(self, problem: Problem) -> Outcome:
        group_of = main_groups(problem.groups)
        deadlines = _deadlines(problem.target.shares, int(problem.plain.lengths.max(initial=0)) + 1)
        groups = group_of[problem.candidates.items]
        lists = choose_lists(problem, "Sorting", _sort, problem.scores, groups, deadlines)

        met, meeting = (
            _meets_floors(ranked.offsets, group_of[ranked.items], deadlines)
            for ranked in (problem.plain, lists)
        )
        before, after = share_of_lists(lists, met), share_of_lists(lists, meeting)
        reason = "each already meets every floor that its user's candidates allow."
        notes = unchanged_note(problem, lists, reason) + _small_groups_note(problem, deadlines)
        if missing := int(np.count_nonzero(~meeting)):
            notes.append(
                f"A floor is still missed for {count(missing, 'user')} with too few candidates of a group."
            )
        return Outcome(
            lists,
            {"criterion": {"name": "lists_meeting_floors", "before": before, "after": after}},
            [f"Lists that meet every group's floor at every prefix: {before:.1%} before, {after:.1%} after."],
            notes,
        )


def main_groups(groups: Groups) -> Ints:
    """The group with most of each item's providers, the smaller group on a tie, or -1 if it has none."""
    cells = groups.counts.tocoo()
    order = np.lexsort((groups.catalog_shares[cells.col], -cells.data, cells.row))
    items, firsts = np.unique(cells.row[order], return_index=True)
    main = np.full(cells.shape[0], -1, np.int32)
    main[items] = cells.col[order][firsts]
    return main


def _deadlines(shares: Floats, length: int) -> Ints:
    """Groups × length: the position by which a group's first item is due, its second, and so on."""
    deadlines = np.full((len(shares), length), _NEVER)
    for group, share in enumerate(shares.tolist()):
        part, whole = Fraction(share).limit_denominator(_LARGEST_DENOMINATOR).as_integer_ratio()
        if part:
            deadlines[group] = -(-np.arange(1, length + 1) * whole // part)
    return deadlines


def _small_groups_note(problem: Problem, deadlines: Ints) -> list[str]:
    small = np.flatnonzero((deadlines[:, 0] > problem.k) & (problem.target.shares > 0))
    if not len(small):
        return []
    return [
        f"A target below 1/{problem.k} is owed no place in a list of {problem.k}, and det-const-sort places "
        f"only what is owed, so {sample(problem.groups.names[group] for group in small)} can lose all "
        f"exposure. Raise {option('k')} or the {option('target')}, or use {option('method', 'balance')}, "
        "which works across lists."
    ]


@kernel
def _meets_floors(offsets: Ints, groups: Ints, deadlines: Ints) -> Bools:
    meets = np.ones(len(offsets) - 1, np.bool_)
    for user in range(len(meets)):
        placed = np.zeros(len(deadlines), np.int64)
        prefix = 0
        for group in groups[offsets[user] : offsets[user + 1]]:
            if group >= 0:
                prefix += 1
                meets[user] &= prefix <= deadlines[group, placed[group]]
                placed[group] += 1
        for group in range(len(deadlines)):
            meets[user] &= prefix < deadlines[group, placed[group]]
    return meets


@kernel
def _sort(
    users: Ints, offsets: Ints, list_offsets: Ints, slots: Ints, scores: Floats, groups: Ints, deadlines: Ints
) -> None:
    for user in users:
        first, length = offsets[user], list_offsets[user + 1] - list_offsets[user]
        user_groups = groups[first : offsets[user + 1]]
        # Each candidate's deadline. Unlabelled ones in the top k stay where they are.
        due = np.full(len(user_groups), _NEVER)
        queued = np.zeros(len(deadlines), np.int64)
        wanted = length
        for candidate, group in enumerate(user_groups):
            if group < 0 and candidate < length:
                due[candidate] = _NEVER + 1
                wanted -= 1
            elif group >= 0 and queued[group] < deadlines.shape[1]:
                due[candidate] = deadlines[group, queued[group]]
                queued[group] += 1

        # Add candidates by deadline, and move each up past lower scores that can afford to move down.
        ranking = np.argsort(due, kind="mergesort")
        step = 0
        for placed in range(len(ranking)):
            candidate = ranking[placed]
            if due[candidate] >= _NEVER or (placed > wanted and due[candidate] > step):
                break
            step, at = due[candidate], placed
            while (
                at
                and scores[first + ranking[at - 1]] < scores[first + candidate]
                and due[ranking[at - 1]] > at
            ):
                ranking[at] = ranking[at - 1]
                at -= 1
            ranking[at] = candidate

        used = 0
        for position in range(length):
            if user_groups[position] < 0:
                slots[list_offsets[user] + position] = first + position
            else:
                slots[list_offsets[user] + position] = first + ranking[used]
                used += 1
