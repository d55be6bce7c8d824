"""Cosines between items, each taken as the set of users who have it in the training split."""

from dataclasses import replace

import numpy as np

from provfair.data.arrays import Floats, Ints, offsets_of
from provfair.data.interactions import Interactions, PairSet, count_items
from provfair.data.ranked import Ranked
from provfair.runtime.jit import call_kernel, kernel
from provfair.runtime.threads import in_threads

_USERS_PER_BLOCK = 2**13
_BANDS = 64


class ItemCosines:
    """The training pairs by user and by item, in 8 bytes a pair. No items × items matrix is ever built."""

    def __init__(self, train: Interactions, n_users: int, n_items: int) -> None:
        self._holders, train = train.holders, replace(train, holders=None)  # each user counts once
        offsets, items = np.zeros(n_users + 1, np.int64), np.empty(len(train), np.int32)
        for start in range(0, n_users, _USERS_PER_BLOCK):
            stop = min(start + _USERS_PER_BLOCK, n_users)
            pairs = PairSet(train.block(start, stop), stop - start, n_items)
            offsets[start + 1 : stop + 1] = offsets[start] + np.cumsum(pairs.counts)
            items[offsets[start] : offsets[stop]] = pairs.items
        self.histories = Ranked(offsets, items[: offsets[-1]])
        self._item_users = _users_by_item(self.histories, n_items)
        counts = np.diff(self._item_users[0])
        self._inverse_norms = np.divide(1, np.sqrt(counts), out=np.zeros(n_items), where=counts > 0)

    def history_spans(self, start: int, stop: int) -> Ints:
        """For each of these lists, where its user's items start and end in `histories`."""
        rows = np.arange(start, stop) if self._holders is None else self._holders[start:stop]
        return self.histories.offsets.take(np.add.outer(rows, [0, 1]))

    def sums(self, lists: Ranked, first_user: int) -> tuple[Floats, Floats]:
        """For each list, the sum of cosines over its ordered pairs, and between it and its user's history."""
        n_items, histories = len(self._inverse_norms), self.histories
        slot_offsets, slot_users = _users_by_item(lists, n_items)
        spans = self.history_spans(first_user, first_user + lists.n_users)
        arrays = (
            *(slot_offsets, slot_users, *self._item_users, histories.offsets, histories.items),
            *(lists.offsets, np.ascontiguousarray(lists.items), spans, self._inverse_norms),
        )
        lengths, sizes = lists.lengths, np.diff(spans)[:, 0]
        # Counting co-occurrences takes the square of each history. This block's are scaled up to all users.
        steps = int(lengths @ (lengths + sizes) + sizes @ sizes * (histories.n_users / lists.n_users))

        def in_band(items: Ints) -> tuple[Ints, Floats, Floats]:
            users = slot_users[slot_offsets[items[0]] : slot_offsets[items[-1] + 1]]
            within, with_history = np.zeros((2, len(users)))
            scratch = np.zeros(n_items, np.int32)
            call_kernel(_sum_cosines, items, *arrays, scratch, within, with_history, steps=steps)
            return users, within, with_history

        listed = np.flatnonzero(np.diff(slot_offsets))
        # Popular items come first and cost the most, so bands are of equal slots and not of equal items.
        cuts = np.searchsorted(slot_offsets[listed], np.linspace(0, len(slot_users), _BANDS, endpoint=False))
        sums = np.zeros(lists.n_users), np.zeros(lists.n_users)
        for users, *by_slot in in_threads(in_band, filter(len, np.split(listed, cuts))):
            for total, values in zip(sums, by_slot, strict=True):
                np.add.at(total, users, values)
        return sums


def _users_by_item(rows: Ranked, n_items: int) -> tuple[Ints, Ints]:
    """The transpose of users' lists: each item's offset, and its users."""
    offsets, users = offsets_of(count_items(rows.items, n_items)), np.empty(len(rows.items), np.int32)
    items = np.ascontiguousarray(rows.items)
    call_kernel(_transpose, rows.offsets, items, offsets.copy(), users, steps=len(users) + rows.n_users)
    return offsets, users


@kernel
def _transpose(offsets: Ints, items: Ints, next_free: Ints, users: Ints) -> None:
    for user in range(len(offsets) - 1):
        for item in items[offsets[user] : offsets[user + 1]]:
            users[next_free[item]] = user
            next_free[item] += 1


@kernel
def _sum_cosines(
    band: Ints,
    slot_offsets: Ints,
    slot_users: Ints,
    item_offsets: Ints,
    item_users: Ints,
    train_offsets: Ints,
    train_items: Ints,
    list_offsets: Ints,
    list_items: Ints,
    history_spans: Ints,
    inverse_norms: Floats,
    together: Ints,
    within: Floats,
    with_history: Floats,
) -> None:
    """For each item of the band, count its co-occurrences, then sum them for each slot that holds it."""
    slot = 0
    for item in band:
        trained_by, visited = item_users[item_offsets[item] : item_offsets[item + 1]], 0
        for user in trained_by:
            visited += train_offsets[user + 1] - train_offsets[user]
            for other in train_items[train_offsets[user] : train_offsets[user + 1]]:
                together[other] += 1
        for user in slot_users[slot_offsets[item] : slot_offsets[item + 1]]:
            in_list = in_history = 0.0
            for other in list_items[list_offsets[user] : list_offsets[user + 1]]:
                if other != item:
                    in_list += together[other] * inverse_norms[other]
            for other in train_items[history_spans[user, 0] : history_spans[user, 1]]:
                in_history += together[other] * inverse_norms[other]
            within[slot], with_history[slot] = in_list * inverse_norms[item], in_history * inverse_norms[item]
            slot += 1
        if visited > len(together):
            for other in range(len(together)):
                together[other] = 0
        else:  # in a large catalog, clearing every count would cost more than the work
            for user in trained_by:
                for other in train_items[train_offsets[user] : train_offsets[user + 1]]:
                    together[other] = 0
