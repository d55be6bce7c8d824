"""The default re-ranker, which takes a target instead of a weight."""

from dataclasses import dataclass
from importlib import import_module
from typing import Annotated, ClassVar

import numpy as np

from provfair.core.errors import UnreachableError
from provfair.core.options import Option
from provfair.core.spelling import option
from provfair.core.text import count, first_few, quoted
from provfair.data.groups import Groups
from provfair.data.target import Target
from provfair.rerankers.balance.bounds import Bounds
from provfair.rerankers.balance.ranker import BoostedRanker, BoostResult, GroupSignatures, noise
from provfair.rerankers.balance.search import MAX_MISS, solve
from provfair.rerankers.base import Outcome, Problem, TargetedReranker

_MAX_MISS_WITHOUT_JITTER = 0.001
_GROUPS_NAMED = 8


@dataclass(frozen=True)
class Balance(TargetedReranker):
    """Meet a target share of exposure, at the least cost in score.

    Each labelled item i gets the boost c + Σ_a μ_a·(S_i(a) − target_a), with S_i(a) group a's share of it.
    Every user's candidates are then ranked by score plus boost. The search sets the μ so that exposure meets
    the target, and c so that unlabelled items gain no exposure. With credit by item, no other lists from the
    same candidates do both exactly and have a higher position-weighted score.
    """

    singles_out_group: ClassVar[bool] = True
    gives_boosts: ClassVar[bool] = True

    tolerance: Annotated[
        float, Option("Move a group only until it is this near its target.", low=0, below=1)
    ] = 0.0
    at_least: Annotated[bool, Option("Lift groups to their shares, and never cap one.")] = False

    def preload(self) -> None:
        # The reader may import scipy.sparse too. Entering SciPy by the same module rules out a deadlock.
        import_module("scipy.sparse")
        import_module("scipy.optimize")
        noise(0, 0)  # the first call of any kernel starts Numba

    def rerank(self, problem: Problem) -> Outcome:
        signatures, target = GroupSignatures.of(problem.groups), problem.target
        ranker = BoostedRanker(problem.candidates, signatures, problem.k)
        plain = ranker.measure(np.zeros(len(signatures.groups.labelled)))
        bounds = Bounds.around(target, self.tolerance, self.at_least).with_floors(target, plain.shares)
        status, result = solve(ranker, bounds, plain, problem.progress)

        notes = []
        if status == "unreachable":
            notes.append(_out_of_reach(problem.groups, target, bounds, result))
            if not self.best_effort:
                raise UnreachableError(
                    f"{notes[0]} Give each user more candidates, or ask for less with {option('target')} or "
                    f"{option('tolerance')}. {option('best_effort', True)} returns the nearest lists."
                )
        elif status == "closest":
            notes.append(
                f"With {count(ranker.ranges.users, 'user')}, exposure moves in steps too large to hit the "
                "target exactly. These are the closest lists found, "
                f"{bounds.largest_miss(result.shares):.4f} off."
            )
        elif result is plain:
            notes.append("Exposure was already where it was asked to be, so nothing changed.")
        if self.at_least and bounds.is_exact:
            notes.append(
                f"The shares add up to 1, so {option('at_least', True)} asks for the target exactly. To lift "
                f"one group only, name it with {option('group')}."
            )

        # A live service adds the boosts but not the jitter, so they are returned only if they work alone.
        alone = ranker.measure(result.boosts) if result.jitter else result
        work_alone = np.abs(alone.shares - result.shares).max() <= _MAX_MISS_WITHOUT_JITTER - MAX_MISS
        by_group = _group_boosts(signatures.groups, result)
        shown = [f"{name} {boost:+.4g}" for name, boost in by_group.items() if boost is not None]
        return Outcome(
            ranker.lists(result, problem.storage),
            facts={"status": status, "boosts": by_group},
            summary=[f"Boosts: {first_few(shown, _GROUPS_NAMED)}."] if shown else [],
            notes=notes,
            boosts=result.boosts[signatures.of_item] if work_alone else None,
        )


def _group_boosts(groups: Groups, result: BoostResult) -> dict[str, float | None]:
    """The boost of an item that belongs wholly to each group, where there is such an item."""
    cells = groups.parts.tocoo()
    whole = cells.data == 1
    boosts = dict(zip(cells.col[whole].tolist(), result.boosts[cells.row[whole]].tolist(), strict=True))
    return {name: boosts.get(group) for group, name in enumerate(groups.names)}


def _out_of_reach(groups: Groups, target: Target, bounds: Bounds, nearest: BoostResult) -> str:
    misses = bounds.misses(nearest.shares)
    short = [group for group in np.argsort(misses).tolist() if misses[group] < -MAX_MISS]
    nearest_shares = "; ".join(
        f"{quoted(groups.names[group])} {nearest.shares[group]:.4f} against {target.shares[group]:.4f}"
        for group in short[:_GROUPS_NAMED] or [int(np.abs(misses).argmax())]
    )
    more = f"; and {len(short) - _GROUPS_NAMED} more" if len(short) > _GROUPS_NAMED else ""
    return f"The candidates cannot reach the target. The nearest share that they can: {nearest_shares}{more}."
