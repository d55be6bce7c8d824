"""DetConstSort (Geyik et al. 2019): at least ⌊t·p_g⌋ items of each group g in every prefix of length t."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from provfair.core.text import count, sample
from provfair.data.arrays import Bools, Floats, Ints
from provfair.data.groups import Groups
from provfair.data.ranked import Ranked
from provfair.rerankers.base import Outcome, Problem, TargetedReranker
from provfair.rerankers.shared import share_of_lists, unchanged_note, user_blocks
from provfair.runtime.jit import kernel

_NEVER = 2**62
# Recovers the fraction that a share stands for: in floats, 100 × 0.29 is below 29.
_LARGEST_DENOMINATOR = 10**9


@dataclass(frozen=True)
class DetConstSort(TargetedReranker):
    """Give each group its target share of every prefix, rounded down (DetConstSort, Geyik et al. 2019).

    Unlabelled items keep their places, and prefixes are counted over the other places.
    """

    def rerank(self, problem: Problem) -> Outcome:
        candidates = problem.candidates
        group_of = main_groups(problem.groups)
        deadlines = _deadlines(problem.target.shares, int(problem.plain.lengths.max(initial=0)) + 1)
        places = candidates.top_offsets(problem.k)
        slots = np.empty(places[-1], np.int64)
        groups = group_of[candidates.items]
        for start, stop in user_blocks(problem, "Sorting"):
            _sort(start, stop, candidates.offsets, problem.scores, groups, deadlines, places, slots)
        lists = problem.lists_from(slots)

        meeting = _meets_floors(lists, group_of, deadlines)
        before = share_of_lists(lists, _meets_floors(problem.plain, group_of, deadlines))
        after = share_of_lists(lists, meeting)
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
    """Groups × length: the shortest prefix that is owed a group's first item, its second, and so on."""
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
        "exposure. Raise -k or the --target, or use --method balance, which works across lists."
    ]


def _meets_floors(lists: Ranked, group_of: Ints, deadlines: Ints) -> Bools:
    return _check_floors(lists.offsets, group_of[lists.items], deadlines)


@kernel
def _check_floors(offsets: Ints, groups: Ints, deadlines: Ints) -> Bools:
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
    start: int,
    stop: int,
    offsets: Ints,
    scores: Floats,
    groups: Ints,
    deadlines: Ints,
    places: Ints,
    slots: Ints,
) -> None:
    for user in range(start, stop):
        first, length = offsets[user], places[user + 1] - places[user]
        own = groups[first : offsets[user + 1]]
        due = np.full(len(own), _NEVER)
        queued = np.zeros(len(deadlines), np.int64)
        wanted = length
        for candidate, group in enumerate(own):
            if group < 0 and candidate < length:
                due[candidate] = _NEVER + 1
                wanted -= 1
            elif group >= 0 and queued[group] < deadlines.shape[1]:
                due[candidate] = deadlines[group, queued[group]]
                queued[group] += 1

        ranking = np.argsort(due, kind="mergesort")
        step = 0
        for placed in range(len(ranking)):
            candidate = ranking[placed]
            if due[candidate] >= _NEVER or (placed > wanted and due[candidate] > step):
                break
            step, at = due[candidate], placed
            # Moving up puts the item ahead in position at + 1, counted from 1.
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
            if own[position] < 0:
                slots[places[user] + position] = first + position
            else:
                slots[places[user] + position] = first + ranking[used]
                used += 1
