"""The lists to start from: pinned and kept slots, then the best candidates that the rules allow."""

from typing import NamedTuple

from provfair.data.arrays import Ints
from provfair.rerankers.balance.one_list import (
    EMPTY,
    Draft,
    Rules,
    Users,
    fits,
    fits_quotas,
    pinned,
)
from provfair.runtime.jit import lean_kernel


class RuleFaults(NamedTuple):
    """Numbers of lists.

    Attributes:
        short: those that are short for lack of items in other classes.
        conflicts: those that break a rule, or are short because two rules conflict.
    """

    short: int = 0
    conflicts: int = 0
    pins_past_end: int = 0


@lean_kernel
def first_lists(users: Users, rules: Rules, draft: Draft, marks: Ints, faults: Ints) -> None:
    """Fill `users.lists`, which are `EMPTY`, and add to the fields of `RuleFaults` in `faults`."""
    for user in range(len(users.offsets) - 1):
        start, stop, first = users.offsets[user], users.offsets[user + 1], users.list_offsets[user]
        room = users.list_offsets[user + 1] - first
        n_pinned, last_pin, is_broken = _pin(users, user, rules, draft, marks)
        for rank in range(n_pinned):
            is_broken |= not fits(users, user, rules, draft.members, rank, -1, draft.members[rank])

        n, is_blocked = n_pinned, False
        for slot in range(start, stop):
            if n == room:
                break
            if marks[slot - start] != user:
                if fits(users, user, rules, draft.members, n, -1, slot):
                    draft.members[n] = slot
                    n += 1
                else:
                    is_blocked |= fits_quotas(users.items, rules, draft.members, n, -1, slot)
        rank = n_pinned
        for position in rules.by_attention:
            if rank < n and position < n and users.lists[first + position] == EMPTY:
                users.lists[first + position] = draft.members[rank] - start
                rank += 1
        faults[0] += n < room and not is_blocked
        faults[1] += is_broken or (n < room and is_blocked)
        faults[2] += last_pin >= n


@lean_kernel
def _pin(users: Users, user: int, rules: Rules, draft: Draft, marks: Ints) -> tuple[int, int, bool]:
    """List and mark the pinned and the kept slots. Returns their number, the last position asked for, and
    whether a slot that was to be kept gave way to a limit."""
    start, stop, first = users.offsets[user], users.offsets[user + 1], users.list_offsets[user]
    room, n, last_pin = users.list_offsets[user + 1] - first, 0, -1
    for slot in range(start, stop if len(users.pins) else start):
        position = users.pins[slot]
        last_pin = max(last_pin, position)
        if 0 <= position < room and users.lists[first + position] == EMPTY:
            users.lists[first + position], marks[slot - start] = pinned(slot - start), user
            draft.members[n] = slot
            n += 1
    kept, gave_way = start, False
    for place in range(min(rules.keep_top, room)):
        if users.lists[first + place] == EMPTY:
            while kept < stop and (
                marks[kept - start] == user or not fits(users, user, rules, draft.members, n, -1, kept)
            ):
                gave_way |= marks[kept - start] != user
                kept += 1
            if kept == stop:
                break
            users.lists[first + place], marks[kept - start] = pinned(kept - start), user
            draft.members[n] = kept
            n += 1
    return n, last_pin, gave_way
