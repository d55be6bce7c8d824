"""What a re-ranking changed, whatever the method."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from provfair.core.text import count
from provfair.data.arrays import Floats
from provfair.data.groups import Groups
from provfair.data.ranked import Ranked
from provfair.data.stages import Stage
from provfair.data.target import Target
from provfair.metrics.disparity import by_item, exposure_units, group_totals
from provfair.runtime.jit import in_threads

_GROUPS_SHOWN = 8
_SLOTS_PER_BLOCK = 2**18


@dataclass(frozen=True, eq=False)
class Totals:
    """Sums over lists: all exposure, that of each group and of none, and the position-weighted score."""

    users: int
    whole: float
    exposure: Floats
    unlabelled: float
    score: float

    @classmethod
    def of(cls, lists: Ranked, groups: Groups) -> "Totals":
        assert lists.scores is not None
        units = exposure_units(lists)
        slots = by_item(lists, units, len(groups.labelled))
        return cls(
            int(np.count_nonzero(lists.lengths)),
            float(units.sum()),
            group_totals(lists, slots, groups),
            float((slots @ ~groups.labelled).sum()),
            float((units * lists.scores).sum()),
        )

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(
            *(ours + theirs for ours, theirs in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    @property
    def shares(self) -> Floats:
        return self.exposure / float(self.exposure.sum() or 1)


@dataclass(frozen=True, eq=False)
class Effect:
    before: Totals
    after: Totals
    lists_changed: int

    @classmethod
    def of(cls, before: Ranked, after: Ranked, groups: Groups) -> "Effect":
        size = max(_SLOTS_PER_BLOCK, len(groups.labelled)) // int(after.lengths.max(initial=1)) + 1

        def of_block(start: int) -> Effect:
            was, now = before.block(start, start + size), after.block(start, start + size)
            return cls(Totals.of(was, groups), Totals.of(now, groups), _lists_changed(was, now))

        return reduce(cls.__add__, in_threads(of_block, range(0, max(after.n_users, 1), size)))

    def __add__(self, other: "Effect") -> "Effect":
        return Effect(
            self.before + other.before, self.after + other.after, self.lists_changed + other.lists_changed
        )

    def facts(self, groups: Groups) -> dict[str, Any]:
        facts: dict[str, Any] = {"lists_changed": self.lists_changed}
        for moment, totals in (("before", self.before), ("after", self.after)):
            facts[f"exposure_{moment}"] = dict(zip(groups.names, totals.shares.tolist(), strict=True))
            facts[f"unlabelled_{moment}"] = totals.unlabelled / totals.whole
            facts[f"score_{moment}"] = totals.score / totals.whole
        return facts

    def summary(self, groups: Groups, target: Target) -> list[str]:
        before, after = self.before, self.after
        furthest = np.argsort(-np.abs(before.shares - target.shares).round(12), kind="stable")[:_GROUPS_SHOWN]
        lines = [
            f"{groups.names[g]}: exposure {before.shares[g]:.4f} → {after.shares[g]:.4f}, "
            f"target {target.shares[g]:.4f}"
            for g in sorted(furthest.tolist())
        ]
        if len(groups) > _GROUPS_SHOWN:
            lines.append(
                f"… and {count(len(groups) - _GROUPS_SHOWN, 'group')} that started nearer the target."
            )
        if groups and (before.unlabelled or after.unlabelled):
            was, now = before.unlabelled / before.whole, after.unlabelled / after.whole
            lines.append(f"unlabelled: exposure {was:.4f} → {now:.4f}")
        given_up = before.score - after.score
        part = f" ({given_up / before.score:.2%})" if before.score > 0 else ""
        lines.append(
            f"Changed {self.lists_changed:,} of {count(after.users, 'list')}, and gave up "
            f"{given_up / after.whole:.3g}{part} of the mean position-weighted score."
        )
        return lines


def score_kept(reranked: Stage | None) -> float:
    """The position-weighted score as a part of the plain lists'. Below 0, a loss still lowers it."""
    if reranked is None:
        return 1.0
    before, after = reranked.facts["score_before"], reranked.facts["score_after"]
    return float(1 - (before - after) / (abs(before) or 1))


def _lists_changed(before: Ranked, after: Ranked) -> int:
    if not np.array_equal(before.offsets, after.offsets):
        return sum(not np.array_equal(before.items_of(u), after.items_of(u)) for u in range(after.n_users))
    starts = before.offsets[:-1][before.lengths > 0]
    return int(np.logical_or.reduceat(before.items != after.items, starts).sum())
