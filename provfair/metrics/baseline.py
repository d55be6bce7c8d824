"""The lists that others are compared with, and how much of them the others keep."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from provfair.data.arrays import Ints, offsets_of
from provfair.data.ranked import Ranked, RankGaps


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
        kind: Any = np.int32 if ours.n_users << (item_bits + 1 + bits) < 2**31 else np.int64
        sides: list[Ints] = []
        for side, lists in enumerate((ours, theirs)):
            firsts = (np.arange(lists.n_users) << (item_bits + 1 + bits) | side << bits) - lists.offsets[:-1]
            keys = np.repeat(firsts.astype(kind), lists.lengths) + np.arange(len(lists.items), dtype=kind)
            keys += (lists.items.astype(kind) + 1) << (bits + 1)
            sides.append(keys)
        keys = np.concatenate(sides)
        keys.sort()
        pairs = keys >> bits
        if (repeats := pairs[1:] == pairs[:-1]).any():  # an item counts where its list first shows it
            keys, pairs = (values[np.append(True, ~repeats)] for values in (keys, pairs))
        both = np.flatnonzero(pairs[1:] ^ pairs[:-1] == 1)
        places = (1 << bits) - 1
        return cls(
            pairs[both] >> (item_bits + 1), np.maximum(keys[both] & places, keys[both + 1] & places) + 1
        )
