"""The default re-ranker, which takes a target instead of a weight."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np

from provfair.core.errors import UnreachableError
from provfair.core.options import Option
from provfair.core.progress import Progress
from provfair.core.spelling import option
from provfair.core.text import count, first_few, quoted
from provfair.data.arrays import Floats
from provfair.data.groups import Groups
from provfair.data.target import Target
from provfair.rerankers.balance.boosted import Candidates, GroupSignatures, HeldCandidates, Pool
from provfair.rerankers.balance.bounds import Bounds
from provfair.rerankers.balance.search import MET, Trial, try_boosts
from provfair.rerankers.balance.solve import Settlement, settle
from provfair.rerankers.base import Outcome, Problem, TargetedReranker

_BOOSTS_ALONE_WITHIN = 0.001
_GROUPS_NAMED = 8


@dataclass(frozen=True)
class Balance(TargetedReranker):
    """Meet a target share of exposure, at the least cost in score.

    With S_i(a) group a's part of item i, each labelled item gets the boost c + Σ_a μ_a·(S_i(a) − target_a),
    and every user's candidates are ranked by score plus boost. The few numbers μ are searched until exposure
    meets the target, and c until unlabelled items gain none. No other lists from the same candidates that do
    both exactly have a higher position-weighted score; that does not hold for credit by provider.
    """

    singles_out_group: ClassVar[bool] = True
    gives_boosts: ClassVar[bool] = True

    tolerance: Annotated[
        float, Option("Move a group only until it is this near its target.", low=0, below=1)
    ] = 0.0
    at_least: Annotated[bool, Option("Lift groups to their shares, and never cap one.")] = False

    def rerank(self, problem: Problem) -> Outcome:
        offered = problem.candidates
        pool = Pool(offered.offsets, offered.items, problem.scores, np.arange(offered.n_users))
        candidates = HeldCandidates.of(pool, GroupSignatures.of(problem.groups), problem.k)
        found = self.find_boosts(candidates, problem.target, problem.progress)
        lists = problem.lists_from(candidates.picks(found.trial.boosts, found.trial.jitter))
        return Outcome(lists, found.facts, found.summary, found.notes, found.boosts)

    def find_boosts(self, candidates: Candidates, target: Target, progress: Progress) -> "Boosting":
        """Find the boosts, from sums alone."""
        groups = candidates.kinds.groups
        plain = try_boosts(candidates, np.zeros(len(groups.labelled)))
        bounds = Bounds.around(target, self.tolerance, self.at_least).protecting(target, plain.shares)
        settled = settle(candidates, bounds, plain, progress)
        chosen = settled.chosen
        if settled.status == "unreachable" and not self.best_effort:
            raise UnreachableError(
                f"{_out_of_reach(groups, target, bounds, chosen)} Give each user more candidates, or ask "
                f"for less with {option('target')} or {option('tolerance')}. {option('best_effort', True)} "
                "returns the nearest lists."
            )
        alone = try_boosts(candidates, chosen.boosts) if chosen.jitter else chosen
        boosts = _group_boosts(groups, chosen)
        shown = [f"{name} {boost:+.4g}" for name, boost in boosts.items() if boost is not None]
        suffice = np.abs(alone.shares - chosen.shares).max() <= _BOOSTS_ALONE_WITHIN - MET
        return Boosting(
            trial=chosen,
            boosts=chosen.boosts[candidates.kinds.of_item] if suffice else None,
            facts={"status": settled.status, "boosts": boosts},
            summary=[f"Boosts: {first_few(shown, _GROUPS_NAMED)}."] if shown else [],
            notes=list(self._notes(candidates, target, bounds, settled)),
        )

    def _notes(
        self, candidates: Candidates, target: Target, bounds: Bounds, settled: Settlement
    ) -> Iterator[str]:
        if settled.status == "unreachable":
            yield _out_of_reach(candidates.kinds.groups, target, bounds, settled.chosen)
        elif settled.status == "closest":
            miss = np.abs(bounds.misses(settled.chosen.shares)).max()
            yield (
                f"With {count(candidates.spread.users, 'user')}, exposure moves in steps too large to hit "
                f"the target exactly. These are the closest lists found, {miss:.4f} off."
            )
        elif settled.chosen is settled.plain:
            yield "Exposure was already where it was asked to be, so nothing changed."
        if self.at_least and bounds.is_exact:
            yield (
                "The shares add up to 1, so --at-least asks for the target exactly. To lift one group only, "
                "name it with --group."
            )


@dataclass(frozen=True, eq=False)
class Boosting:
    """The boosts to rank by, and what to tell the user. `boosts` are per item, if those alone suffice."""

    trial: Trial
    boosts: Floats | None
    facts: dict[str, Any]
    summary: list[str]
    notes: list[str]


def _group_boosts(kinds: Groups, trial: Trial) -> dict[str, float | None]:
    """The boost of an item that belongs wholly to each group, where there is such an item."""
    cells = kinds.parts.tocoo()
    whole = {
        int(group): float(trial.boosts[kind])
        for kind, group, part in zip(*cells.coords, cells.data, strict=True)
        if part == 1
    }
    return {name: whole.get(group) for group, name in enumerate(kinds.names)}


def _out_of_reach(groups: Groups, target: Target, bounds: Bounds, nearest: Trial) -> str:
    misses = bounds.misses(nearest.shares)
    short = [group for group in np.argsort(misses).tolist() if misses[group] < -MET]
    nearest_shares = "; ".join(
        f"{quoted(groups.names[group])} {nearest.shares[group]:.4f} against {target.shares[group]:.4f}"
        for group in short[:_GROUPS_NAMED] or [int(np.abs(misses).argmax())]
    )
    more = f"; and {len(short) - _GROUPS_NAMED} more" if len(short) > _GROUPS_NAMED else ""
    return f"The candidates cannot reach the target. The nearest share that they can: {nearest_shares}{more}."
