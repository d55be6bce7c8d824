"""FAR and PFAR (Liu et al. 2019): a bonus for the first item of each group in a list."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from provfair.core.errors import OptionError
from provfair.core.options import Option
from provfair.core.spelling import option, spelled
from provfair.core.text import count
from provfair.data.arrays import Floats, Ints, Sparse
from provfair.data.groups import Groups
from provfair.data.run import Run
from provfair.data.target import Target
from provfair.rerankers.base import Outcome, Problem, Reranker
from provfair.rerankers.shared import (
    Scaling,
    SparseRows,
    choose_lists,
    listed_pairs,
    row,
    scaled_scores,
    share_of_lists,
    unchanged_note,
)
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
        members = (problem.groups.counts > 0).astype(np.float64)
        tolerance = self.tolerance(problem, members)
        relevance = (1 - self.lambda_) * scaled_scores(problem, self.scaling)
        weights = self.lambda_ * self._weights(problem.run, problem.groups)
        arguments = problem.candidates.items, relevance, SparseRows.of(members), weights, tolerance
        lists = choose_lists(problem, "Covering groups", _pick, *arguments)

        before, after, possible = (
            np.diff((listed_pairs(ranked, members.shape[0]) @ members).indptr)
            for ranked in (problem.plain, lists, problem.candidates)
        )
        n_groups = len(problem.groups)
        full_before, full_after, full_possible = (
            share_of_lists(lists, covered == n_groups) for covered in (before, after, possible)
        )
        n_lists = max(np.count_nonzero(lists.lengths), 1)
        mean_before, mean_after = float(before.sum() / n_lists), float(after.sum() / n_lists)
        summary = [
            f"Lists that cover every group: {full_before:.1%} before, {full_after:.1%} after.",
            f"Groups in a list, of {n_groups}: {mean_before:.2f} before, {mean_after:.2f} after.",
        ]
        if full_possible < 1:
            summary.append(f"The candidates of {full_possible:.1%} of users cover every group.")
        without = np.count_nonzero((tolerance == 0) & (lists.lengths > 0))
        if without and tolerance.any():
            summary.append(
                f"No bonus for {count(int(without), 'user')} with under two groups in their history."
            )

        reason = self._why_unchanged(problem, tolerance, np.array_equal(before, possible))
        facts = {
            "criterion": {"name": "lists_covering_all_groups", "before": full_before, "after": full_after},
            "groups_per_list": {"before": mean_before, "after": mean_after},
        }
        return Outcome(lists, facts, summary, unchanged_note(problem, lists, reason))

    def tolerance(self, problem: Problem, members: Sparse) -> Floats:
        """τ, each user's taste for variety. `members` is items × groups, 1 where an item has the group."""
        return np.ones(problem.candidates.n_users)

    def _weights(self, run: Run, groups: Groups) -> Floats:
        try:
            return run.target(groups, self.weights).shares
        except OptionError as error:
            text = spelled(
                error.message, lambda name, value: option(name.replace("target", "weights"), value)
            )
            raise OptionError(text) from None

    def _why_unchanged(self, problem: Problem, tolerance: Floats, covered: bool) -> str:
        use_far = option("method", "far")
        if self.lambda_ == 0:
            return f"{option('lambda_', 0)} gives the bonus no weight."
        if not tolerance.any() and not len(problem.run.train):
            return f"pfar weighs its bonus by each user's history. Give {option('train')}, or use {use_far}."
        if not tolerance.any():
            return f"no user's history has two groups, so pfar gives no bonus. {use_far} ignores history."
        if covered:
            return "each already covers every group among its user's candidates."
        return f"at {option('lambda_', f'{self.lambda_:g}')} the bonus is too small to matter. Raise it."


@dataclass(frozen=True)
class Pfar(Far):
    """FAR, weighted by how varied each user's history is (PFAR, Liu et al. 2019)."""

    def tolerance(self, problem: Problem, members: Sparse) -> Floats:
        """The entropy of the groups in each user's training interactions, in nats."""
        history = (problem.run.train.matrix(problem.run.shape) @ members).tocoo()
        shares = history.data / history.sum(axis=1)[history.row]
        return np.bincount(history.row, -shares * np.log(shares), history.shape[0]).astype(np.float64)


@kernel
def _pick(
    users: Ints,
    offsets: Ints,
    list_offsets: Ints,
    slots: Ints,
    items: Ints,
    relevance: Floats,
    groups_of: SparseRows,
    weights: Floats,
    tolerance: Floats,
) -> None:
    for user in users:
        first, last = offsets[user], offsets[user + 1]
        taken = np.zeros(last - first, np.bool_)
        bonuses = weights * tolerance[user]
        for place in range(list_offsets[user], list_offsets[user + 1]):
            best, best_value, max_bonus = -1, -np.inf, bonuses.sum()
            for slot in range(first, last):
                if relevance[slot] + max_bonus <= best_value:
                    break
                if taken[slot - first]:
                    continue
                value = relevance[slot]
                for group in row(groups_of, items[slot]):
                    value += bonuses[group]
                if value > best_value:
                    best, best_value = slot, value
            slots[place] = best
            taken[best - first] = True
            for group in row(groups_of, items[best]):
                bonuses[group] = 0
