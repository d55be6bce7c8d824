"""FAR and PFAR (Liu et al. 2019): a bonus for the first item of each group in a list."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from provfair.core.errors import OptionError
from provfair.core.options import Option
from provfair.core.spelling import option
from provfair.core.text import count
from provfair.data.arrays import Floats, Ints, Sparse, sparse
from provfair.data.groups import Groups
from provfair.data.ranked import Ranked
from provfair.data.run import Run
from provfair.data.target import Target
from provfair.rerankers.base import Outcome, Problem, Reranker
from provfair.rerankers.shared import Scaling, scaled_scores, share_of_lists, unchanged_note, user_blocks
from provfair.runtime.jit import kernel


@dataclass(frozen=True)
class Far(Reranker):
    """Reward each list for covering every group (FAR, Liu et al. 2019).

    Each pick maximizes (1 − λ)·score + λ·τ·Σ w_g, over the item's groups that the list does not cover yet.
    """

    lambda_: Annotated[
        float, Option("The weight of covering a new group, against the score.", low=0, high=1)
    ] = 0.5
    weights: Annotated[
        str | Mapping[str, float],
        Option("Each group's part of the bonus: equal, or shares such as female=0.9.", metavar="SHARES"),
    ] = "equal"
    scaling: Scaling = "min-max"

    def check(self, run: Run, groups: Groups, target: Target, k: int) -> None:
        self._weights(run, groups)

    def rerank(self, problem: Problem) -> Outcome:
        candidates = problem.candidates
        members = (problem.groups.counts > 0).astype(np.float64)
        tolerance = self.tolerance(problem, members)
        merits = (1 - self.lambda_) * scaled_scores(problem, self.scaling)
        weights = self.lambda_ * self._weights(problem.run, problem.groups)
        places = candidates.top_offsets(problem.k)
        slots = np.empty(places[-1], np.int64)
        for start, stop in user_blocks(problem, "Covering groups"):
            _pick(
                start, stop, candidates.offsets, candidates.items, merits,
                members.indptr, members.indices, weights, tolerance, places, slots,
            )  # fmt: skip
        return self._report(problem, problem.lists_from(slots), members, tolerance)

    def tolerance(self, problem: Problem, members: Sparse) -> Floats:
        """τ, each user's taste for variety. `members` is items × groups, 1 where an item has the group."""
        return np.ones(problem.candidates.n_users)

    def _weights(self, run: Run, groups: Groups) -> Floats:
        try:
            return run.target(groups, self.weights).shares
        except OptionError as error:
            raise OptionError(error.message.replace(option("target"), option("weights"))) from None

    def _report(self, problem: Problem, lists: Ranked, members: Sparse, tolerance: Floats) -> Outcome:
        before, after, offered = (
            _groups_covered(ranked, members) for ranked in (problem.plain, lists, problem.candidates)
        )
        n_groups = len(problem.groups)
        full_before, full_after, full_offered = (
            share_of_lists(lists, covered == n_groups) for covered in (before, after, offered)
        )
        n_lists = max(np.count_nonzero(lists.lengths), 1)
        mean_before, mean_after = float(before.sum() / n_lists), float(after.sum() / n_lists)
        summary = [
            f"Lists that cover every group: {full_before:.1%} before, {full_after:.1%} after.",
            f"Groups in a list, of {n_groups}: {mean_before:.2f} before, {mean_after:.2f} after.",
        ]
        if full_offered < 1:
            summary.append(f"The candidates of {full_offered:.1%} of users cover every group.")
        without = np.count_nonzero((tolerance == 0) & (lists.lengths > 0))
        if without and tolerance.any():
            summary.append(
                f"No bonus for {count(int(without), 'user')} with under two groups in their history."
            )

        if self.lambda_ == 0:
            reason = f"{option('lambda_')} 0 gives the bonus no weight."
        elif not tolerance.any() and not len(problem.run.train):
            reason = (
                f"pfar weighs its bonus by each user's history. Give {option('train')}, or use "
                f"{option('method')} far."
            )
        elif not tolerance.any():
            reason = (
                f"no user's history has two groups, so pfar gives no bonus. {option('method')} far ignores "
                "history."
            )
        elif np.array_equal(before, offered):
            reason = "each already covers every group among its user's candidates."
        else:
            reason = (
                f"at {option('lambda_', format(self.lambda_, 'g'))} the bonus makes up no gap in score. "
                "Raise it."
            )
        facts = {
            "criterion": {"name": "lists_covering_all_groups", "before": full_before, "after": full_after},
            "groups_per_list": {"before": mean_before, "after": mean_after},
        }
        return Outcome(lists, facts, summary, unchanged_note(problem, lists, reason))


@dataclass(frozen=True)
class Pfar(Far):
    """FAR, weighted by how varied each user's history is (PFAR, Liu et al. 2019)."""

    def tolerance(self, problem: Problem, members: Sparse) -> Floats:
        """The entropy of the groups in each user's training interactions, in nats."""
        history = (problem.run.train.matrix(problem.run.shape) @ members).tocoo()
        shares = history.data / history.sum(axis=1)[history.row]
        return np.bincount(history.row, -shares * np.log(shares), history.shape[0]).astype(np.float64)


def _groups_covered(lists: Ranked, members: Sparse) -> Ints:
    listed = sparse(lists.slot_users(), lists.items, (lists.n_users, members.shape[0]))
    return np.asarray(np.diff((listed @ members).indptr))


@kernel
def _pick(
    start: int,
    stop: int,
    offsets: Ints,
    items: Ints,
    merits: Floats,
    group_offsets: Ints,
    groups: Ints,
    weights: Floats,
    tolerance: Floats,
    places: Ints,
    slots: Ints,
) -> None:
    for user in range(start, stop):
        first, last = offsets[user], offsets[user + 1]
        taken = np.zeros(last - first, np.bool_)
        bonuses = weights * tolerance[user]
        for place in range(places[user], places[user + 1]):
            best, best_value, most_bonus = -1, -np.inf, bonuses.sum()
            for slot in range(first, last):
                if merits[slot] + most_bonus <= best_value:
                    break
                if taken[slot - first]:
                    continue
                value = merits[slot]
                for cell in range(group_offsets[items[slot]], group_offsets[items[slot] + 1]):
                    value += bonuses[groups[cell]]
                if value > best_value:
                    best, best_value = slot, value
            slots[place] = best
            taken[best - first] = True
            for cell in range(group_offsets[items[best]], group_offsets[items[best] + 1]):
                bonuses[groups[cell]] = 0
