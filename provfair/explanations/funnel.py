"""Each group's way from the catalog to the lists, and the step at which it loses most."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from provfair.data.arrays import Bools, Floats
from provfair.data.groups import POPULARITY, Groups, label_key
from provfair.data.target import Target
from provfair.evaluation.group_table import GroupProviders
from provfair.explanations.popularity import expected_by_popularity
from provfair.explanations.steps import STEPS, Step, Steps

# `balance` meets a target to within PRECISION. To be short, a group must miss by more than that, and also by
# 0.5 points or by 5% of its target.
PRECISION, _LARGE_SHORTFALL, _LARGE_PART = 0.0005, 0.005, 0.05


@dataclass(frozen=True)
class Survivors:
    """How many items, and how many providers, have anything at each step. No providers: an empty mapping."""

    items: Mapping[Step, int]
    providers: Mapping[Step, int]

    @property
    def providers_shown(self) -> float | None:
        """The share of providers who get any exposure."""
        return self.providers["exposure"] / known if (known := self.providers.get("catalog")) else None

    def to_dict(self) -> dict[str, Any]:
        return {"items": _every_step(self.items), "providers": _every_step(self.providers)}


@dataclass(frozen=True)
class Funnel:
    """One group of one attribute. Shares are of the labelled items' total.

    Attributes:
        interval: the 95% interval of its exposure.
        expected: its exposure if each of its items got what labelled items of that popularity get.
        baseline: its exposure in the baseline's lists.
        is_free: whether its attribute has the target `none`, so that it is never short.
    """

    by: str
    group: str
    target: float
    shares: Mapping[Step, float]
    survivors: Survivors
    interval: Sequence[float] | None = None
    expected: float | None = None
    baseline: float | None = None
    is_free: bool = False

    @property
    def exposure(self) -> float:
        return self.shares.get("exposure", 0)

    @property
    def gap(self) -> float:
        return self.exposure - self.target

    @property
    def gap_at_equal_popularity(self) -> float | None:
        """The part of the gap that popularity does not explain."""
        return None if self.expected is None else self.exposure - self.expected

    @property
    def is_short(self) -> bool:
        """Whether the group is below its target by enough to matter, and by more than sampling error."""
        matters = -self.gap > max(PRECISION, min(_LARGE_SHORTFALL, _LARGE_PART * self.target))
        is_clear = self.interval is None or self.interval[1] < self.target
        return "exposure" in self.shares and matters and is_clear and not self.is_free

    @property
    def harm(self) -> float:
        """Absolute shortfall × relative shortfall, so that neither huge groups nor tiny ones rank first."""
        return -self.gap * abs(self.gap) / (self.target or PRECISION)

    @property
    def cause(self) -> Step | None:
        """The step at which a short group's share falls most. The first step is compared with the target."""
        if not self.is_short:
            return None
        shares = [self.target, *self.shares.values()]
        falls = dict(zip(self.shares, (before - after for before, after in pairwise(shares)), strict=True))
        return max(falls, key=falls.__getitem__)

    def to_dict(self) -> dict[str, Any]:
        return {
            "target": self.target,
            "shares": _every_step(self.shares),
            **self.survivors.to_dict(),
            "interval": self.interval and list(self.interval),
            "baseline": self.baseline,
            "gap": self.gap,
            "expected_by_popularity": self.expected,
            "gap_at_equal_popularity": self.gap_at_equal_popularity,
            "cause": self.cause,
        }


def funnels_of(steps: Steps, baseline: Steps | None) -> list[Funnel]:
    """Every group of every attribute, in order."""
    pairs = enumerate(steps.system.context.pairs)
    return [
        funnel for place, pair in pairs if pair[0] for funnel in _of_attribute(steps, baseline, place, *pair)
    ]


def all_survivors(steps: Steps) -> Survivors:
    """The survivors of the whole catalog, unlabelled items included."""
    items = {step: int(np.count_nonzero(_alive(steps, step))) for step in steps.weights}
    if (providers := steps.run.catalog.providers) is None:
        return Survivors(items, {})
    return Survivors(items, {step: int(providers.with_any(_alive(steps, step)).sum()) for step in items})


def _of_attribute(
    steps: Steps, baseline: Steps | None, place: int, groups: Groups, target: Target
) -> list[Funnel]:
    catalog = steps.run.catalog
    # Excluded items leave every step before the lists, as they leave the targets.
    earlier_steps = {step: weights for step, weights in steps.weights.items() if step not in steps.totals}
    found = {step: groups.shares(weights * catalog.listable) for step, weights in earlier_steps.items()}
    found |= {step: _exposure_shares(steps, step, place) for step in steps.totals}
    shares = {step: step_shares for step, step_shares in found.items() if step_shares is not None}
    items = {step: groups.count_items(_alive(steps, step)) for step in steps.weights}
    expected, members = _expected_shares(steps, groups), catalog.providers and GroupProviders(catalog, groups)
    estimates = steps.totals["exposure"][place].shares.get("exposure")
    earlier = _by_label(baseline, groups.by) if baseline else {}
    providers = {step: members.totals(_alive(steps, step)) for step in steps.weights} if members else {}

    funnels = []
    for group, name in enumerate(groups.names):
        survivors = Survivors(
            {step: int(counts[group]) for step, counts in items.items()},
            {step: int(np.count_nonzero(amounts[group])) for step, amounts in providers.items()},
        )
        interval = estimates[group].interval() if estimates else None
        funnels.append(
            Funnel(
                groups.by,
                name,
                float(target.shares[group]),
                {step: float(step_shares[group]) for step, step_shares in shares.items()},
                survivors,
                interval and (max(interval[0], 0), min(interval[1], 1)),
                None if expected is None else float(expected[group]),
                earlier.get(label_key(name)),
                target.is_free,
            )
        )
    return funnels


def _exposure_shares(steps: Steps, step: Step, place: int) -> Floats | None:
    estimates = steps.totals[step][place].shares.get("exposure")
    return np.array([estimate.value for estimate in estimates]) if estimates else None


def _by_label(steps: Steps, by: str) -> dict[str, float]:
    """Each group's exposure. Another run may spell or order its attributes and labels differently."""
    for place, groups in enumerate(steps.system.context.attributes):
        shares = _exposure_shares(steps, "exposure", place)
        if label_key(groups.by) == label_key(by) and shares is not None:
            return dict(zip(map(label_key, groups.names), shares.tolist(), strict=True))
    return {}


def _expected_shares(steps: Steps, groups: Groups) -> Floats | None:
    """Each group's exposure as predicted by popularity, or None if that is undefined.

    It is undefined with credit by provider, because a slot's worth then depends on the rest of its list.
    """
    if "interactions" not in steps.weights or groups.by == POPULARITY or groups.credit != "item":
        return None
    exposure = steps.shares("exposure")
    among = groups.labelled & (steps.run.catalog.listable | (exposure > 0))
    return groups.shares(expected_by_popularity(exposure, steps.weights["interactions"], among))


def _alive(steps: Steps, step: Step) -> Bools:
    """Which of the catalog's items have anything at this step."""
    return (steps.weights[step] > 0) & steps.run.catalog.listable


def _every_step(values: Mapping[Step, float]) -> dict[str, float | None]:
    return {step: values.get(step) for step in STEPS}
