"""What a re-ranking changed, whatever the method."""

import operator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from provfair.core.text import count, first_few, quoted
from provfair.data.arrays import Floats
from provfair.data.groups import Groups
from provfair.data.ranked import Ranked
from provfair.data.stages import Stage
from provfair.data.target import Target
from provfair.metrics.exposure import exposure_units, group_totals

_GROUPS_SHOWN = 8
_CLEAR_LOSS = 0.1
_SLOTS_PER_BLOCK = 2**18


@dataclass(frozen=True, eq=False)
class ListTotals:
    """Sums over lists: exposure in all (`whole`), by group and unlabelled, and position-weighted score."""

    users: int
    whole: float
    exposure: Floats
    unlabelled: float
    score: float

    @classmethod
    def of(cls, lists: Ranked, groups: Groups) -> "ListTotals":
        assert lists.scores is not None
        units = exposure_units(lists)
        return cls(
            int(np.count_nonzero(lists.lengths)),
            float(units.sum()),
            group_totals(lists, units, groups),
            float(units[~groups.labelled.take(lists.items)].sum()),
            float((units * lists.scores).sum()),
        )

    def __add__(self, other: "ListTotals") -> "ListTotals":
        return ListTotals(*map(operator.add, vars(self).values(), vars(other).values()))

    @property
    def shares(self) -> Floats:
        return self.exposure / float(self.exposure.sum() or 1)


@dataclass(frozen=True, eq=False)
class Effect:
    before: ListTotals
    after: ListTotals
    lists_changed: int

    @classmethod
    def of(cls, candidates: Ranked, lists: Ranked, k: int, groups: Groups) -> "Effect":
        """Compare `lists`, of at most `k` items, with the top k of the candidates."""

        def of_block(first: int, block: Ranked) -> tuple[ListTotals, ListTotals, int]:
            before, after = block.top(k), lists.block(first, first + block.n_users)
            starts = before.offsets[:-1][before.lengths > 0]
            changed = int(np.logical_or.reduceat(before.items != after.items, starts).sum())
            sums = ListTotals.of(before, groups), ListTotals.of(after, groups), changed
            lists.release()
            return sums

        longest = max(lists.map_blocks(lambda _, block: int(block.lengths.max(initial=1))))
        size = max(_SLOTS_PER_BLOCK, len(groups.labelled)) // longest + 1
        befores, afters, changes = zip(*candidates.map_blocks(of_block, size), strict=True)
        return cls(reduce(operator.add, befores), reduce(operator.add, afters), sum(changes))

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

    def harm(self, groups: Groups, target: Target, k: int) -> str | None:
        """A phrase that names the under-served groups that lost too much exposure, if any did.

        A group is due its earlier exposure, or its target if that is lower. It may lose a tenth of that, or
        √n of its n slots if that is more, since a few slots come and go by chance.
        """
        before, after = self.before.shares, self.after.shares
        slots = k * float(self.before.exposure.sum())
        due = slots * np.minimum(before, target.shares)
        harmed = due - slots * after > np.maximum(_CLEAR_LOSS * due, np.sqrt(due))
        # The largest group is exempt while it is above its target: every method takes exposure from it.
        harmed &= (before < before.max(initial=0)) | (before <= target.shares)
        changes = [
            f"{quoted(groups.names[g])} from {before[g]:.4f} to {after[g]:.4f}, against a target of "
            f"{target.shares[g]:.4f}"
            for g in np.argsort(after - before, kind="stable").tolist()
            if harmed[g]
        ]
        return f"lowers the exposure of {first_few(changes, _GROUPS_SHOWN)}" if changes else None


def score_kept(reranked: Stage | None) -> float:
    """The position-weighted score as a fraction of the plain lists'. A loss lowers it for either sign."""
    if reranked is None or reranked.scores is None:
        return 1.0
    before, after = reranked.scores
    return 1 - (before - after) / (abs(before) or 1)
