"""What each item has at every step from the catalog to the lists. Groups and providers are sums of these."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from provfair.data.arrays import Floats, Ints
from provfair.data.ranked import Ranked
from provfair.data.run import Run
from provfair.evaluation.systems import System
from provfair.metrics.exposure import visibility_units, with_traffic
from provfair.metrics.totals import Totals

Step = Literal["catalog", "interactions", "candidates", "plain", "exposure"]
"""`plain` is the exposure before re-ranking."""
STEPS: tuple[Step, ...] = ("catalog", "interactions", "candidates", "plain", "exposure")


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
