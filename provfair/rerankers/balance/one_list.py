"""Kernels for one user's list: what the list rules allow, and the best list for some boosts.

A list is stored by position, as indices into the user's candidates. `EMPTY` marks a position that the rules
left unfilled, and `pinned` encodes an index that may not move.
"""

from typing import NamedTuple

import numpy as np

from provfair.data.arrays import Floats, Ints
from provfair.runtime.jit import lean_kernel

EMPTY = -1
NO_LIMIT = 2**31 - 1


class Users(NamedTuple):
    """A block of users. `weights` and `pins` may be empty, and so is `lists` for each user's top k.

    `layers` are slots × layers of further signatures. It has no columns unless the lists are sliced.
    """

    offsets: Ints
    items: Ints
    utilities: Floats
    weights: Floats
    pins: Ints
    list_offsets: Ints
    lists: Ints
    layers: Ints


class Rules(NamedTuple):
    """`by_attention` has the positions, best first. `classes` are each item's, in CSR form, and a list may
    have the `most` items of each class. Without quotas, `most` is empty."""

    attention: Floats
    by_attention: Ints
    max_changes: int
    keep_top: int
    class_offsets: Ints
    classes: Ints
    most: Ints

    @property
    def has_shared_items(self) -> bool:
        """Whether any item is in several classes."""
        return bool(np.diff(self.class_offsets).max(initial=0) > 1)


class Draft(NamedTuple):
    """A list being worked on. Its free members come first, by attention, and the pinned ones follow.

    `members` are slots of the block, and `values` their utility plus boost, relative to the user's best.
    """

    members: Ints
    values: Floats
    positions: Ints

    @classmethod
    def of(cls, k: int) -> "Draft":
        return cls(np.zeros(k, np.int64), np.zeros(k), np.zeros(k, np.int64))


def indices_of(lists: Ints) -> Ints:
    """The stored lists without their marks for pins."""
    return np.where(lists < EMPTY, -2 - lists, lists)


@lean_kernel
def pinned(index: int) -> int:
    """Marks an index as pinned, or removes the mark."""
    return -2 - index


@lean_kernel
def load(users: Users, user: int, rules: Rules, draft: Draft) -> tuple[int, int]:
    """Put the user's stored list in the draft. Returns its numbers of free members and of all."""
    start, n_free = users.offsets[user], 0
    room = min(len(rules.attention), users.offsets[user + 1] - start)
    first = users.list_offsets[user] if len(users.lists) else 0
    n_listed = 0
    for position in rules.by_attention:
        if position < room:
            index = users.lists[first + position] if len(users.lists) else n_free
            n_listed += index != EMPTY
            if index >= 0:
                draft.members[n_free], draft.positions[n_free] = start + index, position
                n_free += 1
    n = n_free
    for position in range(room if n < n_listed else 0):
        if users.lists[first + position] < EMPTY:
            draft.members[n], draft.positions[n] = start + pinned(users.lists[first + position]), position
            n += 1
    return n_free, n


@lean_kernel
def store(users: Users, user: int, draft: Draft, n_free: int, lists: Ints) -> None:
    for rank in range(n_free):
        lists[users.list_offsets[user] + draft.positions[rank]] = draft.members[rank] - users.offsets[user]


@lean_kernel
def fits(users: Users, user: int, rules: Rules, members: Ints, n: int, leaving: int, slot: int) -> bool:
    """Whether the rules allow `slot` beside the first n members, once the one at `leaving` has left."""
    return _fits_changes(users.offsets[user], rules, members, n, leaving, slot) and fits_quotas(
        users.items, rules, members, n, leaving, slot
    )


@lean_kernel
def _fits_changes(start: int, rules: Rules, members: Ints, n: int, leaving: int, slot: int) -> bool:
    past_top, changes = start + len(rules.attention), 0
    if rules.max_changes == NO_LIMIT or slot < past_top:
        return True
    for rank in range(n):
        changes += rank != leaving and members[rank] >= past_top
    return changes < rules.max_changes


@lean_kernel
def fits_quotas(items: Ints, rules: Rules, members: Ints, n: int, leaving: int, slot: int) -> bool:
    if not len(rules.most):
        return True
    offsets, classes = rules.class_offsets, rules.classes
    for cell in range(offsets[items[slot]], offsets[items[slot] + 1]):
        listed = 0
        for rank in range(n):
            item = items[members[rank]]
            for other in range(offsets[item], offsets[item + 1]):
                listed += rank != leaving and classes[other] == classes[cell]
        if listed >= rules.most[classes[cell]]:
            return False
    return True


@lean_kernel
def _share_class(rules: Rules, item: int, other: int) -> bool:
    offsets, classes, found = rules.class_offsets, rules.classes, False
    for ours in range(offsets[item], offsets[item + 1]):
        for theirs in range(offsets[other], offsets[other + 1]):
            found |= classes[ours] == classes[theirs]
    return found


@lean_kernel
def _worst_replaceable(
    users: Users, user: int, rules: Rules, draft: Draft, size: tuple[int, int], slot: int
) -> int:
    """The rank of the last free member that `slot` may replace, or −1, in about one scan of the list."""
    (n_free, n), start, items, members = size, users.offsets[user], users.items, draft.members
    is_full = not _fits_changes(start, rules, members, n, -1, slot)
    is_crowded = not fits_quotas(items, rules, members, n, -1, slot)
    for rank in range(n_free - 1, -1, -1):
        if is_full and members[rank] < start + len(rules.attention):
            continue
        if is_crowded and not _share_class(rules, items[slot], items[members[rank]]):
            continue
        if not (is_full or is_crowded) or fits(users, user, rules, members, n, rank, slot):
            return rank
    return -1


@lean_kernel
def boost_at(users: Users, signature_of: Ints, boosts: Floats, slot: int) -> float:
    boost = boosts[signature_of[users.items[slot]]]
    for layer in range(users.layers.shape[1]):
        boost += boosts[users.layers[slot, layer]]
    return float(boost)


@lean_kernel
def insert(draft: Draft, leaving: int, slot: int, value: float) -> None:
    """Replace the member at `leaving` with a better one, and keep the members sorted by value."""
    rank = leaving
    while rank and draft.values[rank - 1] < value:
        draft.members[rank], draft.values[rank] = draft.members[rank - 1], draft.values[rank - 1]
        rank -= 1
    draft.members[rank], draft.values[rank] = slot, value


@lean_kernel
def improve(
    users: Users,
    user: int,
    rules: Rules,
    boosts: tuple[Ints, Floats, float],
    draft: Draft,
    size: tuple[int, int],
    marks: Ints,
    mark: int,
) -> None:
    """Turn an allowed list into the best one. `marks` is scratch space in which `mark` does not yet occur.

    Each candidate replaces the worst member that it may replace. That is exact when the rules are a matroid:
    `max_changes` alone, or quotas that put each item in at most one class.
    """
    (signature_of, boost_of, max_boost), (n_free, n) = boosts, size
    start, utilities = users.offsets[user], users.utilities
    best, last = np.float64(utilities[start]), n_free - 1
    for rank in range(n):
        slot = draft.members[rank]
        marks[slot - start] = mark
        if rank < n_free:
            insert(draft, rank, slot, utilities[slot] - best + boost_at(users, signature_of, boost_of, slot))
    if not n_free:
        return

    has_rules = rules.max_changes != NO_LIMIT or len(rules.most) > 0
    threshold = draft.values[last]
    for slot in range(start if len(users.lists) else start + n, users.offsets[user + 1]):
        utility = utilities[slot] - best
        if utility + max_boost <= threshold:  # utilities only fall from here
            break
        value = utility + boost_at(users, signature_of, boost_of, slot)
        if value > threshold and marks[slot - start] != mark:
            leaving = _worst_replaceable(users, user, rules, draft, size, slot) if has_rules else last
            if leaving >= 0 and draft.values[leaving] < value:
                insert(draft, leaving, slot, value)
                threshold = draft.values[last]


@lean_kernel
def best_lists(
    users: Users,
    rules: Rules,
    boosts: tuple[Ints, Floats, float],
    scales: tuple[float, float],
    draft: Draft,
    marks: Ints,
    exposure: Ints,
    lists: Ints,
) -> int:
    """Choose each user's best list, and write it to `lists` unless that is empty.

    Adds to each signature's `exposure`, and returns the utility. Both are whole numbers, after `scales`.
    """
    signature_of, total = boosts[0], 0
    for user in range(len(users.offsets) - 1):
        n_free, n = load(users, user, rules, draft)
        if not n:
            continue
        improve(users, user, rules, boosts, draft, (n_free, n), marks, user)
        weight = users.weights[user] if len(users.weights) else 1.0
        best, utility = np.float64(users.utilities[users.offsets[user]]), 0.0
        for rank in range(n):
            slot, units = draft.members[rank], weight * rules.attention[draft.positions[rank]]
            exposure[signature_of[users.items[slot]]] += int(units * scales[0])
            for layer in range(users.layers.shape[1]):
                exposure[users.layers[slot, layer]] += int(units * scales[0])
            utility += units * (users.utilities[slot] - best)
        total += int(utility * scales[1])
        if len(lists):
            store(users, user, draft, n_free, lists)
    return total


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
        start, first = users.offsets[user], users.list_offsets[user]
        room = users.list_offsets[user + 1] - first
        n_pinned, last_pin, is_broken = _pin(users, user, rules, draft, marks)
        for rank in range(n_pinned):
            is_broken |= not fits(users, user, rules, draft.members, rank, -1, draft.members[rank])

        n, is_blocked = _fill(users, user, rules, draft, marks, (n_pinned, room), NO_LIMIT)
        # Items in many classes use up the quotas, so a short list is tried again with those going last.
        longest, best_widest, widest = n, NO_LIMIT, 0
        for rank in range(n_pinned, n if n < room else 0):
            widest = max(widest, _n_classes(rules, users.items[draft.members[rank]]))
        while n < room and widest > 1:
            widest -= 1
            n, is_blocked = _fill(users, user, rules, draft, marks, (n_pinned, room), widest)
            if n > longest:
                longest, best_widest = n, widest
            if n < room and widest == 1:
                n, is_blocked = _fill(users, user, rules, draft, marks, (n_pinned, room), best_widest)
        rank = n_pinned
        for position in rules.by_attention:
            if rank < n and position < n and users.lists[first + position] == EMPTY:
                users.lists[first + position] = draft.members[rank] - start
                rank += 1
        faults[0] += n < room and not is_blocked
        faults[1] += is_broken or (n < room and is_blocked)
        faults[2] += last_pin >= n


@lean_kernel
def _n_classes(rules: Rules, item: int) -> int:
    return int(rules.class_offsets[item + 1] - rules.class_offsets[item])


@lean_kernel
def _fill(
    users: Users, user: int, rules: Rules, draft: Draft, marks: Ints, size: tuple[int, int], widest: int
) -> tuple[int, bool]:
    """Add the best candidates that fit, first those in at most `widest` classes.

    Returns the list's length, and whether `max_changes` kept a candidate out.
    """
    (n, room), start, is_blocked = size, users.offsets[user], False
    for takes_wide in (False, True):
        for slot in range(start, users.offsets[user + 1]):
            if n == room:
                break
            if marks[slot - start] != user and (_n_classes(rules, users.items[slot]) > widest) == takes_wide:
                if fits(users, user, rules, draft.members, n, -1, slot):
                    draft.members[n] = slot
                    n += 1
                else:
                    is_blocked |= fits_quotas(users.items, rules, draft.members, n, -1, slot)
    return n, is_blocked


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
