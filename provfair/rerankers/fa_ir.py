"""FA*IR (Zehlike et al. 2017): enough protected items in every prefix of every list.

The fewest that a prefix of t items may hold, M_a(t), is the smallest x with F(x; t, p) ≥ a, where F is the
binomial distribution function. Testing every prefix at level α rejects far more than α of fair rankings, so
the level is lowered (Zehlike et al. 2020).
"""

from bisect import bisect_right
from dataclasses import dataclass
from functools import cache
from typing import Annotated, ClassVar, Literal

import numpy as np

from provfair.core.errors import OptionError
from provfair.core.limits import MAX_K
from provfair.core.options import Option
from provfair.core.progress import Progress, Update, silent
from provfair.core.spelling import option
from provfair.core.text import count, quoted
from provfair.data.arrays import Bools, Floats, Ints, offsets_of
from provfair.data.groups import Groups
from provfair.data.ranked import Ranked
from provfair.data.run import Run
from provfair.data.target import Target
from provfair.rerankers.base import Outcome, Problem, TargetedReranker
from provfair.rerankers.shared import choose_lists, minority_of, share_of_lists, unchanged_note
from provfair.runtime.jit import kernel

Adjustment = Literal["closest", "conservative", "none"]

# Probabilities that are equal as fractions, as many are at p = 0.5, differ by less than this ratio in floats.
_SAME = 1 + 1e-10


def minimum_table(
    length: int, p: float, alpha: float, adjustment: Adjustment = "closest", progress: Progress = silent
) -> Ints:
    """M(1) to M(length).

    Of the tables at levels up to α, `closest` is the one whose failure probability is nearest to α,
    `conservative` the largest that stays within it, and `none` the one at α itself.

    >>> minimum_table(12, 0.5, 0.1, "none").tolist()
    [0, 0, 0, 1, 1, 1, 2, 2, 3, 3, 3, 4]
    """
    smallest, steps, ends = _tables(length, p, alpha)

    def table(number: int) -> Ints:
        return smallest + np.bincount(steps[: ends[number]], minlength=length)

    @cache
    def failure(number: int) -> float:
        progress(Update("Adjusting the significance", 0))
        return failure_probability(table(number), p)

    largest = len(ends) - 1
    if adjustment == "none":
        return table(largest)
    within = bisect_right(range(len(ends)), alpha * _SAME, lo=1, key=failure) - 1
    if adjustment == "closest" and within < largest:
        next_is_closer = (failure(within) + failure(within + 1)) * _SAME < 2 * alpha
        return table(within + next_is_closer)
    return table(within)


def failure_probability(table: Ints, p: float) -> float:
    """The chance that a ranking whose items are each protected with probability p fails some prefix."""
    # Counts that have reached the table's last value can no longer fail, and are dropped.
    chances = np.zeros(table[-1] + 1)
    chances[0] = 1
    failed = 0.0
    for least in table:
        _draw(chances, p)
        failed += float(chances[:least].sum())
        chances[:least] = 0
    return failed


def _tables(length: int, p: float, alpha: float) -> tuple[Ints, Ints, Ints]:
    """Every table from level α/length, which cannot fail more often than α, up to level α.

    As the level rises, the minimum of one prefix after another goes up by 1. Returns the smallest table,
    those prefixes in order, and for each table how many of them have gone up.
    """
    chances = np.zeros(length + 1)
    chances[0] = 1
    smallest = np.empty(length, np.int64)
    levels = []
    for prefix in range(length):
        _draw(chances[: prefix + 2], p)
        at_most = np.cumsum(chances[: prefix + 2])
        smallest[prefix], largest = np.searchsorted(at_most, [alpha / length / _SAME, alpha / _SAME])
        levels.append(at_most[smallest[prefix] : largest].copy())
    prefixes = np.repeat(np.arange(length), [len(row) for row in levels])
    level = np.concatenate(levels)
    order = np.argsort(level)
    edges = np.concatenate([[0], level[order], [np.inf]])
    return smallest, prefixes[order], np.flatnonzero(edges[1:] >= edges[:-1] * _SAME)


def _draw(chances: Floats, p: float) -> None:
    """Update the chance of each count of protected items for one more item."""
    risen = p * chances[:-1]
    chances *= 1 - p
    chances[1:] += risen


@dataclass(frozen=True)
class FaIr(TargetedReranker):
    """Put enough minority items in every prefix to pass a binomial test (FA*IR, Zehlike et al. 2017).

    An item is protected when any of its providers is in the minority.
    """

    singles_out_group: ClassVar[bool] = True

    p: Annotated[
        float | None,
        Option("The proportion of protected items. By default the minority's target.", above=0, below=1),
    ] = None
    alpha: Annotated[float, Option("The significance level of the test.", above=0, below=1)] = 0.1
    window: Annotated[
        int | None,
        Option("The length of ranking that the test is adjusted for. By default k.", low=1, high=MAX_K),
    ] = None
    adjustment: Annotated[
        Adjustment,
        Option(
            "Correct for multiple tests: a false rejection rate closest to alpha, at most alpha, or none."
        ),
    ] = "closest"

    def check(self, run: Run, groups: Groups, target: Target, k: int) -> None:
        if self.window is not None and self.window < k:
            raise OptionError(
                f"{option('window', self.window)} is shorter than the lists. Make it at least {k}."
            )
        if self.p is not None and target.name != run.target(groups).name:
            raise OptionError(
                f"{option('p')} and {option('target')} both set the proportion of protected items. Give one."
            )

    def rerank(self, problem: Problem) -> Outcome:
        minority = minority_of(problem, "fa-ir")
        p = self.p or float(problem.target.shares[minority])
        window = self.window or problem.k
        whole_table = minimum_table(window, p, self.alpha, self.adjustment, problem.progress)
        table = whole_table[: problem.k]
        protected = problem.groups.part(minority) > 0
        lists = problem.plain
        if table.any():
            flags = protected[problem.candidates.items]
            lists = choose_lists(problem, "Ranking", _merge_queues, problem.scores, flags, table)

        name = quoted(problem.groups.names[minority])
        passing = _passes(lists, protected, table)
        before = share_of_lists(lists, _passes(problem.plain, protected, table))
        after = share_of_lists(lists, passing)
        summary = [
            f"At p = {p:.3g} and α = {self.alpha:g}, a list of {problem.k} needs "
            f"{count(int(table[-1]), 'item')} of {name}.",
            f"Lists that pass the test at every prefix: {before:.1%} before, {after:.1%} after.",
        ]
        if not table.any():
            # A prefix of k with no protected item passes unless (1 − p)^k is below the level.
            needed = np.ceil(100 * (1 - self.alpha ** (1 / problem.k))) / 100
            reason = (
                f"at p = {p:.3g}, a list of {problem.k} with no item of {name} passes the test. Raise "
                f"{option('p')} (to {needed:g} at the least) or {option('k')}, or use "
                f"{option('method', 'balance')}, which works across lists."
            )
        elif passing.all():
            reason = "each already passes the test."
        else:
            reason = f"those that fail the test have no other candidate of {name}."
        notes = unchanged_note(problem, lists, reason)
        if failing := int(np.count_nonzero(~passing)):
            notes.append(
                f"The test still fails for {count(failing, 'user')} with too few candidates of {name}."
            )
        facts = {
            "criterion": {"name": "lists_passing", "before": before, "after": after},
            "p": p,
            "table": table.tolist(),
            "failure_probability": failure_probability(whole_table, p),
        }
        return Outcome(lists, facts, summary, notes)


def _passes(lists: Ranked, protected: Bools, table: Ints) -> Bools:
    running = offsets_of(protected[lists.items].astype(np.int64))
    so_far = running[1:] - np.repeat(running[lists.offsets[:-1]], lists.lengths)
    return np.asarray(lists.user_sums((so_far < table[lists.slot_positions()]).astype(np.float64)) == 0)


@kernel
def _merge_queues(
    users: Ints, offsets: Ints, list_offsets: Ints, slots: Ints, scores: Floats, protected: Bools, table: Ints
) -> None:
    for user in users:
        last = offsets[user + 1]
        next_protected = next_other = offsets[user]
        placed = 0
        for position in range(list_offsets[user + 1] - list_offsets[user]):
            while next_protected < last and not protected[next_protected]:
                next_protected += 1
            while next_other < last and protected[next_other]:
                next_other += 1
            if next_protected < last and (
                next_other == last or placed < table[position] or scores[next_protected] >= scores[next_other]
            ):
                slots[list_offsets[user] + position] = next_protected
                next_protected += 1
                placed += 1
            else:
                slots[list_offsets[user] + position] = next_other
                next_other += 1
