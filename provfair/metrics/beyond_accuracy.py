"""Novelty, diversity, personalization and serendipity, as Karimi et al. 2023 use them."""

import numpy as np

from provfair.data.arrays import Floats, Ints, Sparse, offsets_of
from provfair.data.ranked import Ranked
from provfair.runtime.jit import available_threads, in_threads, kernel


def item_novelty(training_counts: Ints, n_users: int) -> Floats:
    """−log₂ of the share of users who trained on each item. An item with none counts as having one."""
    return -np.log2(np.maximum(training_counts, 1) / n_users)


def personalization(item_slots: Ints, n_lists: int, k: int) -> float:
    """1 − the mean overlap of two users' lists ÷ k. An item in c lists is shared by c(c−1)/2 pairs of users.

    >>> personalization(np.array([2, 1, 1]), n_lists=2, k=2)
    0.5
    """
    slots = item_slots.astype(np.float64)
    return float(1 - slots @ (slots - 1) / (n_lists * (n_lists - 1) * k))


def cosine_sums(lists: Ranked, histories: Sparse, training: Sparse) -> tuple[Floats, Floats]:
    """For each user, the sum of cosines over ordered pairs in their list, and between list and history.

    Cosines are between binary columns of `training` (users × items); `histories` has one row per list. Each
    listed item's row of cosines is made, used and dropped, so nothing items × items is held.
    """
    n_items = training.shape[1]
    by_item = training.tocsc()
    counts = np.diff(by_item.indptr)
    inverse_norms = np.divide(1, np.sqrt(counts), out=np.zeros(n_items), where=counts > 0)
    slots_by_item = np.argsort(lists.items, kind="stable")
    item_offsets = offsets_of(np.bincount(lists.items, minlength=n_items))
    slot_users = lists.slot_users()
    within, with_history = np.zeros((2, len(lists.items)))
    listed = np.flatnonzero(np.diff(item_offsets))

    def rows(matrix: Sparse) -> tuple[Ints, Ints]:
        return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False)

    shared = rows(by_item), rows(training), rows(histories), (lists.offsets, lists.items)

    def fill(items: Ints) -> None:
        slots = item_offsets, slots_by_item
        _add_cosines(items, slots, slot_users, *shared, inverse_norms, within, with_history)

    threads = available_threads()
    list(in_threads(fill, [listed[first::threads].copy() for first in range(threads)]))
    return lists.user_sums(within), lists.user_sums(with_history)


@kernel
def _add_cosines(
    items: Ints,
    slots_of: tuple[Ints, Ints],
    slot_users: Ints,
    users_of: tuple[Ints, Ints],
    items_of: tuple[Ints, Ints],
    history_of: tuple[Ints, Ints],
    list_of: tuple[Ints, Ints],
    inverse_norms: Floats,
    within: Floats,
    with_history: Floats,
) -> None:
    together = np.zeros(len(inverse_norms), np.int32)
    for item in items:
        visited = 0
        for user in _row(users_of, item):
            visited += len(_row(items_of, user))
            for other in _row(items_of, user):
                together[other] += 1
        for slot in _row(slots_of, item):
            for other in _row(list_of, slot_users[slot]):
                if other != item:
                    within[slot] += together[other] * inverse_norms[other] * inverse_norms[item]
            for other in _row(history_of, slot_users[slot]):
                with_history[slot] += together[other] * inverse_norms[other] * inverse_norms[item]
        if visited > len(together):
            together[:] = 0
        else:  # in a large catalog, clearing every cell would cost more than the work
            for user in _row(users_of, item):
                for other in _row(items_of, user):
                    together[other] = 0


@kernel
def _row(rows: tuple[Ints, Ints], row: int) -> Ints:
    offsets, cells = rows
    return cells[offsets[row] : offsets[row + 1]]
