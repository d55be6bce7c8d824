"""One user's list, before and after re-ranking."""

from dataclasses import dataclass

import numpy as np

from provfair.core.errors import InputError
from provfair.core.text import quoted
from provfair.data.arrays import Ints
from provfair.data.groups import no_groups
from provfair.data.ranked import Ranked
from provfair.data.run import Run
from provfair_cli.tui.state.pipeline import PlanOutcome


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


def user_lists(outcome: PlanOutcome, user: int) -> tuple[list[Slot], list[Slot]]:
    """The user's list before, and after."""
    run, k = outcome.run, outcome.evaluation.k
    groups = (
        run.attributes(outcome.plan["evaluate"].get("by"))[0] if run.has_groups else no_groups(run.shape[1])
    )
    assert run.candidates is not None
    before, after = (
        lists.block(user, user + 1).top(k) for lists in (run.candidates, run.lists or run.candidates)
    )
    was, now = ({item: place for place, item in enumerate(r.items.tolist(), 1)} for r in (before, after))

    def slots(ranked: Ranked) -> list[Slot]:
        scores = [None] * len(ranked.items) if ranked.scores is None else ranked.scores.tolist()
        return [
            Slot(
                run.catalog.items[item],
                tuple(groups.names[group] for group in groups.counts[[item]].nonzero()[1]),
                score,
                was.get(item),
                now.get(item),
            )
            for item, score in zip(ranked.items.tolist(), scores, strict=True)
        ]

    return slots(before), slots(after)


def next_user(run: Run, user: int, step: int = 1) -> int:
    """The next (or previous) user whose list changed. If no list changed, the next user who has one."""
    assert run.candidates is not None
    users = _changed_users(run.candidates, run.lists) if run.lists else np.zeros(0, np.int64)
    if not len(users):
        users = np.flatnonzero(run.candidates.lengths)
    place = np.searchsorted(users, user, "right") if step > 0 else np.searchsorted(users, user) - 1
    return int(users[place % len(users)])


def _changed_users(candidates: Ranked, lists: Ranked) -> Ints:
    users = lists.slot_users()
    # Lists that were scored afresh, for a larger k, can be longer than the candidates that were kept.
    slots = np.minimum(candidates.offsets[users] + lists.slot_positions(), len(candidates.items) - 1)
    return np.unique(users[lists.items != candidates.items[slots]])
