"""What a re-ranking changed, whatever the method."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from provfair.core.text import count, first_few, quoted
from provfair.core.units import POINTS, share
from provfair.data.arrays import Floats
from provfair.data.groups import Groups
from provfair.data.ranked import Ranked
from provfair.data.stages import Stage
from provfair.data.target import harm_of
from provfair.metrics.exposure import credited, exposure_units, with_traffic
from provfair.rerankers.base import Problem
from provfair.rerankers.payers import Payers, score_text

_GROUPS_SHOWN = 8
_CLEAR_LOSS = 0.1
_SLOTS_PER_BLOCK = 2**18


@dataclass(frozen=True, eq=False)
class ListTotals:
    """Sums over lists: their number, their position-weighted score, and each item's exposure.

    `credited` has a row of the items' credited exposure for each attribute that credits by provider.
    """

    users: int
    score: float
    items: Floats
    credited: Floats

    @classmethod
    def of(cls, first: int, lists: Ranked, problem: Problem) -> "ListTotals":
        """For a block of lists, whose first user has this number."""
        traffic, n_items = problem.run.traffic, problem.run.shape[1]
        lists = with_traffic(lists, None if traffic is None else traffic[first : first + lists.n_users])
        units = exposure_units(lists, problem.attention)
        assert lists.scores is not None
        by_provider = [
            credited(lists, units, groups) for groups, _ in problem.aims if groups.credit == "provider"
        ]
        sums = np.array(
            [np.bincount(lists.items, slot_weights, n_items) for slot_weights in (units, *by_provider)],
            np.float64,
        )
        return cls(
            int(np.count_nonzero(lists.lengths)), float((units * lists.scores).sum()), sums[0], sums[1:]
        )

    @classmethod
    def over(cls, lists: Ranked, problem: Problem) -> "ListTotals":
        """For the top k of all the lists."""
        return reduce(
            operator.add, lists.map_blocks(lambda first, block: cls.of(first, block.top(problem.k), problem))
        )

    def __add__(self, other: "ListTotals") -> "ListTotals":
        return ListTotals(*map(operator.add, vars(self).values(), vars(other).values()))

    @property
    def whole(self) -> float:
        return float(self.items.sum())

    def unlabelled(self, groups: Groups) -> float:
        return float(self.items[~groups.labelled].sum()) / self.whole

    def shares(self, problem: Problem) -> list[Floats]:
        """Each attribute's shares of the exposure."""
        by_provider = iter(self.credited)
        totals = [
            g.totals(next(by_provider) if g.credit == "provider" else self.items) for g, _ in problem.aims
        ]
        return [amounts / float(amounts.sum() or 1) for amounts in totals]


@dataclass(frozen=True, eq=False)
class Effect:
    problem: Problem
    before: ListTotals
    after: ListTotals
    payers: Payers

    @classmethod
    def of(cls, problem: Problem, lists: Ranked) -> "Effect":
        """Compare `lists` with the top k of the candidates."""
        no_payers = Payers.none(problem)

        def of_block(first: int, block: Ranked) -> tuple[ListTotals, ListTotals, Payers]:
            before, after = block.top(problem.k), lists.block(first, first + block.n_users)
            totals = ListTotals.of(first, before, problem), ListTotals.of(first, after, problem)
            payers = no_payers.of_block(first, before, after, problem)
            lists.release()
            return *totals, payers

        longest = max(lists.map_blocks(lambda _, block: int(block.lengths.max(initial=1))))
        size = max(_SLOTS_PER_BLOCK, problem.run.shape[1]) // longest + 1
        blocks = problem.candidates.map_blocks(of_block, size)
        return cls(problem, *reduce(lambda ours, theirs: tuple(map(operator.add, ours, theirs)), blocks))

    def facts(self) -> list[dict[str, Any]]:
        """The facts of each attribute. The first entry also has the facts of the lists as a whole."""
        attributes = [groups for groups, _ in self.problem.aims] or [self.problem.groups]
        facts: list[dict[str, Any]] = [{} for _ in attributes]
        facts[0] |= self.payers.facts()
        for moment, totals in (("before", self.before), ("after", self.after)):
            all_shares = totals.shares(self.problem) or [np.empty(0)]
            for attribute_facts, groups, shares in zip(facts, attributes, all_shares, strict=True):
                attribute_facts[f"exposure_{moment}"] = dict(zip(groups.names, shares.tolist(), strict=True))
                attribute_facts[f"unlabelled_{moment}"] = totals.unlabelled(groups)
            facts[0][f"score_{moment}"] = totals.score / totals.whole
        return facts

    def summary(self) -> list[str]:
        lines, aims = [], self.problem.aims
        for (groups, target), before, after in zip(aims, *self._shares(), strict=True):
            prefix = f"{groups.by}: " if len(aims) > 1 else ""
            furthest = np.argsort(-np.abs(before - target.shares).round(12), kind="stable")[:_GROUPS_SHOWN]
            for g in sorted(furthest.tolist()):
                asked = "no target" if target.is_free else f"target {share(target.shares[g])}"
                moved = f"{share(before[g])} → {share(after[g])}"
                lines.append(f"{prefix}{groups.names[g]}: exposure {moved}, {asked}")
            if len(groups) > _GROUPS_SHOWN:
                lines.append(
                    f"… and {count(len(groups) - _GROUPS_SHOWN, 'group')} that started nearer the target."
                )
            was, now = self.before.unlabelled(groups), self.after.unlabelled(groups)
            if was or now:
                lines.append(f"{prefix}unlabelled: exposure {share(was)} → {share(now)}")
        given_up = self.before.score - self.after.score
        part = f" ({given_up / self.before.score:.2%})" if self.before.score > 0 else ""
        lines.append(
            f"Changed {self.payers.lists_changed:,} of {count(self.after.users, 'list')}, and gave up "
            f"{given_up / self.after.whole:.3g}{part} of the mean position-weighted score."
        )
        return lines

    def brief(self) -> Iterator[str]:
        """For each attribute, the group that was furthest below its target, and the widest gap."""
        aims = self.problem.aims
        for (groups, target), before, after in zip(aims, *self._shares(), strict=True):
            g = int(harm_of(before, target.shares).argmax())
            if len(groups) == 2 and target.shares[g] > 0.5:  # the two mirror each other: name the smaller
                g = 1 - g
            asked = "no target" if target.is_free else f"target {share(target.shares[g])}"
            prefix = f"{groups.by}: " if len(aims) > 1 else ""
            yield f"{prefix}{groups.names[g]}: exposure {share(before[g])} → {share(after[g])}, {asked}"
            if len(groups) > 2 and not target.is_free:
                was, now = (
                    POINTS.text(float(np.abs(shares - target.shares).max())) for shares in (before, after)
                )
                yield f"{prefix}widest gap of {len(groups):,} groups: {was} → {now}"

    def cost(self, least: float | None) -> list[str]:
        """How many lists changed and how far the score fell. `least` is a lower bound on that fall."""
        changed = f"Changed {self.payers.lists_changed:,} of {count(self.after.users, 'list')}."
        if not self.payers.lists_changed:
            return [changed]
        given_up, mean = (self.before.score - self.after.score) / self.after.whole, self.mean_score
        score = "Total score" if mean > 0 else "Mean score"
        if given_up < 0:  # If attention rises along the list, a better order gains score.
            return [f"{changed} {score} rose {score_text(-given_up, mean)}."]
        fell = f"{score} fell {score_text(given_up, mean)}."
        if least is None or least < 0:
            return [f"{changed} {fell}"]
        return [changed, f"{fell} The least possible is {score_text(min(least, given_up), mean)}."]

    @property
    def mean_score(self) -> float:
        return self.before.score / self.after.whole

    def harm(self) -> str | None:
        """A phrase that names the under-served groups that lost too much exposure, if any did.

        A group is due its earlier exposure, or its target if that is lower. It may lose a tenth of that, or
        √n of its n slots if that is more, since a few slots come and go by chance.
        """
        changes = []
        for (groups, target), before, after in zip(self.problem.aims, *self._shares(), strict=True):
            if target.is_free:
                continue
            slots = self.problem.k * self.before.users * (1 - self.before.unlabelled(groups))
            due = slots * np.minimum(before, target.shares)
            harmed = due - slots * after > np.maximum(_CLEAR_LOSS * due, np.sqrt(due))
            # The largest group is exempt while it is above its target: every method takes exposure from it.
            harmed &= (before < before.max(initial=0)) | (before <= target.shares)
            changes += [
                f"{quoted(groups.names[g])} from {share(before[g])} to {share(after[g])}, against a target "
                f"of {share(target.shares[g])}"
                for g in np.argsort(after - before, kind="stable").tolist()
                if harmed[g]
            ]
        return f"lowers the exposure of {first_few(changes, _GROUPS_SHOWN)}" if changes else None

    def _shares(self) -> tuple[list[Floats], list[Floats]]:
        return self.before.shares(self.problem), self.after.shares(self.problem)


def score_kept(reranked: Stage | None) -> float:
    """The position-weighted score after re-ranking ÷ before. A loss lowers it even if scores are negative."""
    if reranked is None or reranked.scores is None:
        return 1.0
    before, after = reranked.scores
    return 1 - (before - after) / (abs(before) or 1)
