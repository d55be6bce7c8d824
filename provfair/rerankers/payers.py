"""The cost of a re-ranking to users: how many lists changed, and what light and heavy users lost."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from provfair.core.text import count
from provfair.core.units import share
from provfair.data.arrays import Floats, Ints
from provfair.data.ranked import Ranked
from provfair.rerankers.base import Problem
from provfair.runtime.jit import call_kernel, kernel

_LISTS, _CHANGED, _MOSTLY_CHANGED, _ITEMS_LOST, _SCORE_LOST = range(5)


@dataclass(frozen=True, eq=False)
class Payers:
    """`sums` has a row for the light users, whose `activity` is at most `median`, and one for the heavy.

    Activity is counted in `unit`: training interactions or, without any, requests. It may be unknown.
    """

    activity: Ints | Floats | None
    median: float
    unit: str
    sums: Floats

    @classmethod
    def none(cls, problem: Problem) -> "Payers":
        activity = problem.history_lengths if problem.run.train else problem.list_weights
        median = 0 if activity is None else float(np.median(activity[problem.candidates.lengths > 0]))
        return cls(activity, median, "interactions" if problem.run.train else "requests", np.zeros((2, 5)))

    def of_block(self, first: int, before: Ranked, after: Ranked, problem: Problem) -> "Payers":
        assert before.scores is not None
        assert after.scores is not None
        n = before.n_users
        is_heavy = np.zeros(n) if self.activity is None else self.activity[first : first + n] > self.median
        weights, sums = problem.attention.weights(problem.k), np.zeros(10)
        lists = [
            array for ranked in (before, after) for array in (ranked.offsets, ranked.items, ranked.scores)
        ]
        marks = np.full(problem.run.shape[1], -1, np.int32)
        arrays = *lists, weights / weights.sum(), is_heavy.astype(np.int8), marks, sums
        call_kernel(_compare, *arrays, steps=8 * len(before.items))
        return replace(self, sums=sums.reshape(2, 5))

    def __add__(self, other: "Payers") -> "Payers":
        return replace(self, sums=self.sums + other.sums)

    @property
    def lists_changed(self) -> int:
        return int(self.sums[:, _CHANGED].sum())

    def facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = {"lists_changed": self.lists_changed}
        facts["lists_mostly_changed"] = float(
            self.sums[:, _MOSTLY_CHANGED].sum() / self.sums[:, _LISTS].sum()
        )
        for name, sums in zip(("light_users", "heavy_users"), self.sums.tolist(), strict=True):
            if self.sums[:, _LISTS].all():
                facts[name] = {
                    "lists": int(sums[_LISTS]),
                    "lists_mostly_changed": sums[_MOSTLY_CHANGED] / sums[_LISTS],
                    "items_lost": sums[_ITEMS_LOST] / sums[_LISTS],
                    "score_given_up": sums[_SCORE_LOST] / sums[_LISTS],
                }
        return facts

    def summary(self) -> list[str]:
        if not self.lists_changed:
            return []
        facts, mostly = self.facts(), int(self.sums[:, _MOSTLY_CHANGED].sum())
        lines = [
            f"{count(mostly, 'list')} ({share(facts['lists_mostly_changed'])}) had most of "
            f"{'its' if mostly == 1 else 'their'} items replaced."
        ]
        for name, bound in (("light", "up to"), ("heavy", "over")):
            if band := facts.get(f"{name}_users"):
                lines.append(
                    f"  {name} users ({bound} {self.median:,g} {self.unit}) lost {band['items_lost']:.2f} "
                    f"items and {band['score_given_up']:.3g} of score, on average."
                )
        return lines

    def brief(self, mean_score: float) -> list[str]:
        lines, facts = self.summary()[:1], self.facts()
        if lines and "light_users" in facts:
            light, heavy = (
                score_text(facts[f"{activity}_users"]["score_given_up"], mean_score)
                for activity in ("light", "heavy")
            )
            lines.append(f"Light users gave up {light} of the score, and heavy users {heavy}.")
        return lines


def score_text(amount: float, mean: float) -> str:
    """An amount of score: as a share of the mean score if that is positive, and else as a number."""
    return share(amount / mean) if mean > 0 else f"{amount:.3g}"


@kernel
def _compare(
    old_offsets: Ints,
    old_items: Ints,
    old_scores: Floats,
    offsets: Ints,
    items: Ints,
    scores: Floats,
    weights: Floats,
    is_heavy: Ints,
    marks: Ints,
    sums: Floats,
) -> None:
    for user in range(len(is_heavy)):
        old_start, start = old_offsets[user], offsets[user]
        old_length, length = old_offsets[user + 1] - old_start, offsets[user + 1] - start
        kept, is_changed, lost = 0, length != old_length, 0.0
        for rank in range(old_length):
            marks[old_items[old_start + rank]] = user
            lost += weights[rank] * old_scores[old_start + rank]
        for rank in range(length):
            kept += marks[items[start + rank]] == user
            is_changed |= rank < old_length and items[start + rank] != old_items[old_start + rank]
            lost -= weights[rank] * scores[start + rank]
        row = 5 * is_heavy[user]
        sums[row + _LISTS] += old_length > 0
        sums[row + _CHANGED] += is_changed
        sums[row + _MOSTLY_CHANGED] += 2 * kept < old_length
        sums[row + _ITEMS_LOST] += old_length - kept
        sums[row + _SCORE_LOST] += lost
