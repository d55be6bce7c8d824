"""One user's list, before and after."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from provfair.core.errors import InputError
from provfair.core.text import quoted
from provfair.data.arrays import Bools
from provfair.data.ranked import Ranked
from provfair.data.run import Run
from provfair.evaluation.systems import System
from provfair_cli.tui.state.outcome import PlanOutcome

_USERS_PER_BLOCK = 2**14


@dataclass(frozen=True)
class Slot:
    """An item in one of the two lists, with its place in each, from 1, or None where it is not listed."""

    item: str
    groups: tuple[str, ...]
    score: float | None
    before: int | None
    after: int | None


def user_number(run: Run, user: str) -> int:
    try:
        return run.users.index(user.strip())
    except ValueError:
        raise InputError(f"There is no user {quoted(user)}. Ids look like {quoted(run.users[0])}.") from None


def comparable_before(outcome: PlanOutcome) -> System | None:
    """The lists before, if each user has the same row in them. The rows of two logs are not alike."""
    before, run = outcome.before, outcome.run
    if before is None or before.run.users is run.users:
        return before
    return None if run.log or before.run.log or len(before.run.users) != len(run.users) else before


def user_lists(outcome: PlanOutcome, user: int) -> tuple[list[Slot], list[Slot]]:
    """The user's list before, and after. With nothing to compare, the two are the same."""
    before, after = (
        _top(system, user, user + 1)
        for system in (comparable_before(outcome) or outcome.after, outcome.after)
    )
    was, now = (
        dict(zip(ranked.items.tolist(), (ranked.slot_positions() + 1).tolist(), strict=True))
        for ranked in (before, after)
    )
    attributes = [groups for groups in outcome.after.context.attributes if groups]

    def slots(ranked: Ranked) -> list[Slot]:
        scores = [None] * len(ranked.items) if ranked.scores is None else ranked.scores.tolist()
        return [
            Slot(
                outcome.run.catalog.items[item],
                tuple(
                    groups.names[group]
                    for groups in attributes
                    for group in groups.counts[[item]].nonzero()[1]
                ),
                score,
                was.get(item),
                now.get(item),
            )
            for item, score in zip(ranked.items.tolist(), scores, strict=True)
        ]

    return slots(before), slots(after)


def next_user(outcome: PlanOutcome, user: int, step: int = 1) -> int:
    """The next (or previous) user whose list changed. If no list changed, the next user who has one."""
    for before in dict.fromkeys((comparable_before(outcome), None)):
        for start, stop in _blocks_from(user, step, outcome.after.lists.n_users):
            after = _top(outcome.after, start, stop)
            wanted = _differ(_top(before, start, stop), after) if before else after.lengths > 0
            if wanted.any():
                return start + int(np.flatnonzero(wanted)[0 if step > 0 else -1])
    return 0


def _blocks_from(user: int, step: int, n_users: int) -> Iterator[tuple[int, int]]:
    """Every user once, going round from this one. Runs may be too large to compare whole."""
    first = user + (step > 0)
    blocks = [
        (start, min(start + _USERS_PER_BLOCK, high))
        for low, high in ((first, n_users), (0, first))
        for start in range(low, high, _USERS_PER_BLOCK)
    ]
    return iter(blocks if step > 0 else reversed(blocks))


def _top(system: System, start: int, stop: int) -> Ranked:
    context = system.context
    return system.lists.block(start, stop).shown(context.k, context.rank_gaps or "close")


def _differ(before: Ranked, after: Ranked) -> Bools:
    differ = before.lengths != after.lengths
    old, new = (lists.keep(~differ[lists.slot_users()]) for lists in (before, after))
    differ[new.slot_users()[old.items != new.items]] = True
    return np.asarray(differ)
