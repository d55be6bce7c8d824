"""The lists that others are compared with, and how much of them the others keep."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from provfair.data.arrays import Ints, offsets_of
from provfair.data.ranked import Ranked, RankGaps

_FEWEST_SORTED = 2**12


@dataclass(frozen=True, eq=False)
class Baseline:
    """Lists that are not yet cut at k.

    Attributes:
        rows: each of our users' number in `lists`, or -1. None if the two number their users alike.
        items: our number for each of its items, or -1. None if the two number their items alike.
    """

    lists: Ranked
    rows: Ints | None = None
    items: Ints | None = None

    def block(self, start: int, stop: int, k: int, rank_gaps: RankGaps | None) -> Ranked:
        """The top k of our users `start` up to `stop`, with our numbers for the items."""
        lists = Ranked(
            self.lists.offsets, self.lists.items, None, self.lists.positions, None, self.lists.gaps_unclear
        )
        if self.rows is None and stop <= lists.n_users:
            block = lists.block(start, stop)
        else:
            rows = np.arange(start, stop) if self.rows is None else self.rows[start:stop]
            found = (rows >= 0) & (rows < lists.n_users)
            first = lists.offsets[rows * found]
            lengths = lists.offsets[(rows + 1) * found] - first
            if lists.positions is None:
                lengths = np.minimum(lengths, k)
            offsets = offsets_of(lengths)
            block = lists.take(offsets, np.arange(offsets[-1]) + np.repeat(first - offsets[:-1], lengths))
        block = block.shown(k, rank_gaps)
        return Ranked(block.offsets, block.items if self.items is None else self.items[block.items])


class Overlap(NamedTuple):
    """For each item that a user has in both lists: the user, and the depth from 1 at which both have it."""

    users: Ints
    depths: Ints

    @classmethod
    def of(cls, ours: Ranked, theirs: Ranked) -> "Overlap":
        """One sort of keys that hold a slot's user, item, side and place brings the pairs together."""
        bits = int(max(ours.lengths.max(initial=1), theirs.lengths.max(initial=1))).bit_length()
        # An item that only they know is -1, or has a number past ours.
        item_bits = (int(max(ours.items.max(initial=0), theirs.items.max(initial=0))) + 1).bit_length()
        user_bit = item_bits + 1 + bits
        # Short keys sort several times faster. They have room for only a `step` of users at a time.
        kind: Any = np.uint32
        step = 2**32 >> user_bit
        if step * (len(ours.items) + len(theirs.items)) < _FEWEST_SORTED * ours.n_users or not step:
            kind, step = np.uint64, ours.n_users + 1
        sides = [
            _keys(lists, side << bits, bits + 1, user_bit, kind) for side, lists in enumerate((ours, theirs))
        ]
        edges = np.append(np.arange(0, ours.n_users, step), ours.n_users)
        users, depths = [np.empty(0, np.intp)], [np.empty(0, np.intp)]
        for start, stop in pairwise(edges.tolist()):
            keys = np.concatenate(
                [
                    side[lists.offsets[start] : lists.offsets[stop]]
                    for side, lists in zip(sides, (ours, theirs), strict=True)
                ]
            )
            keys.sort()
            pairs = keys >> bits
            if (repeats := pairs[1:] == pairs[:-1]).any():  # an item counts where its list first shows it
                keys, pairs = (values[np.append(True, ~repeats)] for values in (keys, pairs))
            both, places = np.flatnonzero(pairs[1:] ^ pairs[:-1] == 1), (1 << bits) - 1
            first, second = keys[both], keys[1:][both]
            users.append((first >> user_bit).astype(np.intp) + start)
            depths.append(np.maximum(first & places, second & places).astype(np.intp) + 1)
        return cls(np.concatenate(users), np.concatenate(depths))


def _keys(lists: Ranked, side: int, item_bit: int, user_bit: int, kind: Any) -> Ints:
    firsts = (np.arange(lists.n_users) << user_bit | side | 1 << item_bit) - lists.offsets[:-1]
    keys: Ints = np.repeat(firsts.astype(kind), lists.lengths)
    keys += np.arange(len(keys), dtype=kind)
    keys += lists.items.astype(kind) << item_bit
    return keys
