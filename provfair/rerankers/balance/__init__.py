"""The default re-ranker, which takes constraints instead of a weight."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Annotated, ClassVar

from provfair.core.limits import MAX_K
from provfair.core.options import Option
from provfair.data.constraints import CostName, ListRules, quotas_of
from provfair.rerankers.base import Outcome, Problem, TargetedReranker

_PROVIDERS, _LISTS = "Providers and items", "Each list"


def _limit(what: str) -> Option:
    return Option(what, metavar="[GROUP=]AMOUNT", section=_PROVIDERS)


@dataclass(frozen=True)
class Balance(TargetedReranker):
    """Meet the groups' targets and any other constraints, at the least cost in score.

    Each constraint has a price, and an item's boost is the sum of the prices that bear on it. Every user gets
    their best k by score plus boost. docs/balance.md describes the solver that sets the prices.
    """

    singles_out_group: ClassVar[bool] = True
    gives_boosts: ClassVar[bool] = True
    is_general: ClassVar[bool] = True

    tolerance: Annotated[
        float, Option("Move a group only until it is this near its target.", low=0, below=1)
    ] = 0.0
    at_least: Annotated[bool, Option("Lift groups to their shares, and never cap one.")] = False
    cost: Annotated[
        CostName | None,
        Option(
            "What to lose least of: score, score over the user's own spread, or expected NDCG. By default "
            "score, and in a saved policy relative."
        ),
    ] = None
    provider_floor: Annotated[
        Sequence[str],
        _limit(
            "Each provider gets at least this: a share of all exposure (0.5%), or of an even share (0.2x)."
        ),
    ] = ()
    provider_cap: Annotated[
        Sequence[str], _limit("Each provider, or each in the group, gets at most this.")
    ] = ()
    item_cap: Annotated[Sequence[str], _limit("Each item, or each in the group, gets at most this.")] = ()
    max_gini: Annotated[
        float | None,
        Option("The highest Gini index of providers' exposure.", low=0, high=1, section=_PROVIDERS),
    ] = None
    max_per_provider: Annotated[
        int | None, Option("The most items of one provider in a list.", low=1, high=MAX_K, section=_LISTS)
    ] = None
    max_per: Annotated[
        Sequence[str],
        Option(
            "The most items in a list with one value of a column of the provider table, as in genre=2.",
            metavar="COLUMN=N",
            section=_LISTS,
        ),
    ] = ()
    max_changes: Annotated[
        int | None,
        Option("The most items in a list that its top k by score lacked.", low=0, high=MAX_K, section=_LISTS),
    ] = None
    keep_top: Annotated[
        int, Option("Leave this many top slots as they are.", low=0, high=MAX_K, section=_LISTS)
    ] = 0

    @property
    def rules(self) -> ListRules:
        return ListRules(quotas_of(self.max_per, self.max_per_provider), self.max_changes, self.keep_top)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(quota.by for quota in self.rules.quotas)

    @property
    def needs_groups(self) -> bool:
        limits = self.provider_floor, self.provider_cap, self.item_cap
        return not any(limits) and self.max_gini is None and not self.rules.quotas

    @property
    def needs_only_boosts(self) -> bool:
        return self.needs_groups and self.rules == ListRules() and self.cost in (None, "score")

    def preload(self) -> None:
        # The reader may import scipy.sparse too. Entering SciPy by the same module rules out a deadlock.
        import_module("scipy.sparse")
        import_module("scipy.optimize")
        # The first call of a kernel starts Numba.
        import_module("provfair.rerankers.balance.one_list").pinned(0)

    def rerank(self, problem: Problem) -> Outcome:
        from provfair.rerankers.balance.outcome import balanced  # most commands only read the options above

        outcome = balanced(self, problem)
        if problem.needs_policy and self.cost is None:
            # A policy prices each request in its own spread, so that the scale of the scores does not matter.
            # The first outcome has already settled whether the constraints can be met.
            for_policy = balanced(
                replace(self, cost="relative", best_effort=True), replace(problem, prefers_boosts=False)
            )
            outcome = replace(outcome, solution=for_policy.solution)
        return outcome
