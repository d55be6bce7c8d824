"""Each group's way from the catalog to the lists, and the step at which it loses most."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from provfair.data.arrays import Bools, Floats, Ints
from provfair.data.groups import POPULARITY, Groups, label_key
from provfair.data.ranked import Ranked
from provfair.data.run import Run
from provfair.data.slices import Slice
from provfair.data.target import Target
from provfair.evaluation.result import GroupProviders
from provfair.evaluation.systems import System
from provfair.metrics.block import visibility_units, with_traffic
from provfair.metrics.totals import Totals

Step = Literal["catalog", "interactions", "candidates", "plain", "exposure"]
"""`plain` is the exposure before re-ranking."""
STEPS: tuple[Step, ...] = ("catalog", "interactions", "candidates", "plain", "exposure")

_FEWEST_PEERS, _MOST_PEERS, _FEWEST_STRATA = 2, 20, 10

# `balance` meets a target to within PRECISION. To be short, a group must miss by more than that, and also by
# 0.5 points or by 5% of its target.
PRECISION, _LARGE_SHORTFALL, _LARGE_PART = 0.0005, 0.005, 0.05


# What each item has at every step from the catalog to the lists. Groups and providers are sums of these.


@dataclass(frozen=True, eq=False)
class Slots:
    """Each item's number of slots and the sum of their positions, from 1. A slot counts as often as shown."""

    counts: Floats
    position_sums: Floats

    @classmethod
    def of(cls, run: Run, lists: Ranked, cut: Callable[[Ranked], Ranked]) -> "Slots":
        """`cut` takes the slots that count from a block of lists."""

        def of_block(first: int, block: Ranked) -> Floats:
            traffic = None if run.traffic is None else run.traffic[first : first + block.n_users]
            weighted = with_traffic(cut(block), traffic)
            items, weights = weighted.items.astype(np.intp), visibility_units(weighted)
            parts = weights, weights * (weighted.slot_positions() + 1)
            return np.array([np.bincount(items, part, run.shape[1]) for part in parts], np.float64)

        return cls(*sum(lists.map_blocks(of_block), np.zeros((2, run.shape[1]))))


@dataclass(frozen=True, eq=False)
class Steps:
    """One set of lists, item by item.

    Attributes:
        weights: for each step that the input shows, in order: 1 for an item of the catalog, its training
            interactions, the candidate lists that hold it, and its exposure.
        totals, slots: the sums over the lists, for `exposure` and, if they were re-ranked, for `plain`.
            There are totals for each attribute.
    """

    system: System
    weights: Mapping[Step, Floats | Ints]
    totals: Mapping[Step, Sequence[Totals]]
    slots: Mapping[Step, Slots]

    @classmethod
    def of(cls, system: System) -> "Steps":
        run, context = system.run, system.context
        weights: dict[Step, Floats | Ints] = {}
        if run.catalog.size and not context.groups.partial:
            weights["catalog"] = run.catalog.listable.astype(np.int64)
        if run.train:
            weights["interactions"] = run.training_counts()
        if (candidates := _candidate_counts(run, context.k)) is not None:
            weights["candidates"] = candidates

        systems: dict[Step, System] = {"exposure": system}
        if run.lists is not None:
            systems = {"plain": replace(system, plain=True), **systems}
        totals = {step: system.totals() for step, system in systems.items()}
        weights |= {step: step_totals[0].items["exposure"] for step, step_totals in totals.items()}
        slots = {
            step: Slots.of(run, system.lists, lambda block: block.shown(context.k, context.rank_gaps))
            for step, system in systems.items()
        }
        return cls(system, weights, totals, slots)

    @property
    def run(self) -> Run:
        return self.system.run

    @property
    def first_lists(self) -> Step:
        """The step of the recommender's own lists."""
        return "plain" if "plain" in self.weights else "exposure"

    def before_reranking(self, name: str) -> "Steps":
        """The steps of a re-ranked run, as if its lists before re-ranking were final."""
        weights = dict(self.weights)
        weights["exposure"] = weights.pop("plain")
        return Steps(
            replace(self.system, name=name, plain=True),
            weights,
            {"exposure": self.totals["plain"]},
            {"exposure": self.slots["plain"]},
        )

    def shares(self, step: Step) -> Floats:
        """Each item's share of a step's total."""
        return np.asarray(self.weights[step] / (self.weights[step].sum() or 1))


def _candidate_counts(run: Run, k: int) -> Floats | None:
    """None if no list goes past the top k. The best of each group, which `train` adds, do not count."""
    candidates, scoring = run.candidates, run.settings.scoring
    if candidates is None or (scoring and scoring.depth <= k):
        return None
    if run.log and candidates.scores is None and run.lists is None:  # a log's later rows were shown too
        return None
    if max(candidates.map_blocks(lambda _, block: int(block.lengths.max(initial=0)))) <= k:
        return None
    return Slots.of(run, candidates, lambda block: block.top(scoring.depth) if scoring else block).counts


def expected_by_popularity(exposure: Floats, counts: Floats | Ints, among: Bools) -> Floats:
    """For each of the items `among`, the mean exposure of those of them that are about as popular.

    From the most popular down, items form strata of at least 20, or in a small catalog of a tenth of it.
    Equal counts are never split.

    >>> exposure, counts = np.array([8.0, 4, 1, 0, 2]), np.array([9, 7, 2, 1, 1])
    >>> expected_by_popularity(exposure, counts, np.ones(5, bool)).tolist()
    [6.0, 6.0, 1.0, 1.0, 1.0]
    """
    _, level, sizes = np.unique(-counts[among], return_inverse=True, return_counts=True)
    wanted = int(np.clip(len(level) // _FEWEST_STRATA, _FEWEST_PEERS, _MOST_PEERS))
    strata, stratum, held, left = np.empty(len(sizes), np.intp), 0, 0, len(level)
    for place, size in enumerate(sizes.tolist()):
        if held >= wanted and left >= wanted:
            stratum, held = stratum + 1, 0
        strata[place], held, left = stratum, held + size, left - size
    item_strata, expected = strata[level], np.zeros(len(exposure))
    expected[among] = (np.bincount(item_strata, exposure[among]) / np.bincount(item_strata))[item_strata]
    return expected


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
        slice: the slice that it is of, if not all the lists. It then has no `survivors`.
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
    slice: Slice = field(default_factory=dict)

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
                float(steps.totals["exposure"][place].nearest_targets[group]),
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
