"""What a re-ranking changed, whatever the method."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from provfair.data.arrays import Floats
from provfair.data.groups import Groups
from provfair.data.ranked import Ranked
from provfair.data.target import Target
from provfair.metrics.disparity import exposure_units, received
from provfair.text import count

_GROUPS_SHOWN = 8


@dataclass(frozen=True, eq=False)
class Totals:
    """Sums over users' lists: exposure by group, unlabelled exposure, and the position-weighted score."""

    users: int
    exposure: Floats
    unlabelled: float
    score: float

    @classmethod
    def of(cls, lists: Ranked, groups: Groups) -> "Totals":
        assert lists.scores is not None
        units = exposure_units(lists)
        return cls(
            int(np.count_nonzero(lists.lengths)),
            received(lists, units, groups).sum(axis=0),
            float(units[~groups.labelled[lists.items]].sum()),
            float((units * lists.scores).sum()),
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
        if np.array_equal(before.offsets, after.offsets):
            changed = len(np.unique(before.slot_users()[before.items != after.items]))
        else:
            changed = sum(
                not np.array_equal(before.items_of(u), after.items_of(u)) for u in range(after.n_users)
            )
        return cls(Totals.of(before, groups), Totals.of(after, groups), changed)

    def facts(self, groups: Groups) -> dict[str, Any]:
        facts: dict[str, Any] = {"lists_changed": self.lists_changed}
        for moment, totals in (("before", self.before), ("after", self.after)):
            facts[f"exposure_{moment}"] = dict(zip(groups.names, totals.shares.tolist(), strict=True))
            facts[f"unlabelled_{moment}"] = totals.unlabelled / totals.users
            facts[f"score_{moment}"] = totals.score / totals.users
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
        if before.unlabelled or after.unlabelled:
            was, now = before.unlabelled / before.users, after.unlabelled / after.users
            lines.append(f"unlabelled: exposure {was:.4f} → {now:.4f}")
        given_up = before.score - after.score
        part = f" ({given_up / before.score:.2%})" if before.score > 0 else ""
        lines.append(
            f"Changed {self.lists_changed:,} of {count(after.users, 'list')}, and gave up "
            f"{given_up / after.users:.3g}{part} of the mean position-weighted score."
        )
        return lines
