"""What metrics are computed from: the lists, their slices and baseline, and the cosines between items."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from provfair.core.errors import OptionError
from provfair.core.limits import MAX_SLICE_SHARES, MAX_SLICES
from provfair.core.spelling import option
from provfair.core.text import count
from provfair.data.arrays import Bools, Floats, Ints, offsets_of
from provfair.data.attention import LOG, Attention
from provfair.data.catalog import Providers
from provfair.data.groups import Groups, short_head
from provfair.data.interactions import NO_INTERACTIONS, Interactions, PairSet, count_items
from provfair.data.ranked import Log, Period, Ranked, RankGaps
from provfair.data.slices import Labels, Slice, SliceKey, numbered, slice_key, slice_name
from provfair.data.target import Target
from provfair.metrics.estimate import BUCKETS
from provfair.runtime.jit import call_kernel, kernel
from provfair.runtime.threads import in_threads

SLICE_BUCKETS = 127
"""The buckets of a cell's users. So few widen a 95% interval by 1%, and a prime fits no pattern of rows."""

_THURSDAY = 3  # 1970-01-01, as days after a Monday

_FEWEST_SORTED = 2**12

_USERS_PER_BLOCK = 2**13
_BANDS = 64


@dataclass(frozen=True, eq=False)
class Slicing:
    """Each *cut* divides all the lists among some of the `slices`.

    Attributes:
        periods: the first day of each that has a list, in order. Empty if the log is not cut by time.
        cuts: for each cut, each list's cell, counted along the periods of one slice after another.
        n_first: the number of slices in the first cut.
        n_buckets: impressions of nobody in particular are independent, and need only one.
    """

    slices: Sequence[Slice]
    periods: Sequence[str]
    cuts: Sequence[Ints]
    n_first: int
    n_buckets: int

    @classmethod
    def of(cls, log: Log, wanted: Bools, n_groups: int) -> "Slicing":
        """Only the lists that are `wanted` have a slice and a period."""
        starts: Ints = np.empty(0, np.int64)
        in_period: Ints = np.zeros(len(wanted), np.int32)
        if log.days is not None and log.over:
            days, in_period = numbered(log.days, wanted)
            starts, of_day = np.unique(_period_starts(days, log.over), return_inverse=True)
            in_period = of_day.astype(np.int32)[in_period]
        slices: list[Slice] = []
        cuts, n_first = [], 0
        for names in log.slices or [()]:
            crossed, codes = log.sliced_by(names, wanted)
            _refuse_too_many(len(slices) + len(crossed), len(starts), n_groups)
            cuts.append((codes + np.int32(len(slices))) * np.int32(max(len(starts), 1)) + in_period)
            slices += crossed
            n_first = n_first or len(slices)
        periods = np.datetime_as_string(starts.astype("datetime64[D]")).tolist()
        return cls(slices, periods, cuts, n_first, 1 if log.unit == "impression" else SLICE_BUCKETS)

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.slices), max(len(self.periods), 1), self.n_buckets

    @property
    def all_slices(self) -> Sequence[Slice]:
        """The slices in the order of `series`, starting with `{}` for all the lists."""
        return [{}, *self.slices] if self.slices[0] else self.slices

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    def joined(self, other: "Slicing", n_groups: int) -> tuple["Slicing", list[tuple[Ints, Ints]]]:
        """The slices and periods of both, without any lists, and where those of each stand among them."""
        spellings: dict[SliceKey, Slice] = {}
        for values in sorted((*self.slices, *other.slices), key=slice_name):
            spellings[slice_key(values)] = values
        cuts = list(dict.fromkeys(tuple(values) for values in self.slices))
        keys = sorted(
            spellings,
            key=lambda key: (cuts.index(tuple(spellings[key])), [(text is None, text) for _, text in key]),
        )
        numbers, periods = {key: n for n, key in enumerate(keys)}, sorted({*self.periods, *other.periods})
        _refuse_too_many(len(keys), len(periods), n_groups)
        places: list[tuple[Ints, Ints]] = [
            (
                np.array([numbers[slice_key(values)] for values in side.slices]),
                np.searchsorted(periods, side.periods) if periods else np.zeros(1, np.intp),
            )
            for side in (self, other)
        ]
        slices = [spellings[key] for key in keys]
        n_first = sum(tuple(values) == cuts[0] for values in slices)
        return Slicing(slices, periods, (), n_first, self.n_buckets), places

    def places(self, start: int, buckets: Ints) -> Iterator[Ints]:
        """For each cut, the places in the grid of the lists from `start` on, given their buckets."""
        folded = buckets % self.n_buckets
        return (cells[start : start + len(folded)] * np.intp(self.n_buckets) + folded for cells in self.cuts)

    def series(self, sums: Floats) -> Iterator[tuple[Slice, Floats]]:
        """All the lists and then each slice, with its part of the sums as rows × periods × buckets."""
        grid = sums.reshape(len(sums), *self.shape)
        if self.slices[0]:
            yield {}, grid[:, : self.n_first].sum(axis=1)
        yield from zip(self.slices, grid.swapaxes(0, 1), strict=True)

    def counts(self, shown: Bools, people: Labels | None) -> Ints:
        """Series × periods: the number of lists, or of distinct `people`. A last column covers all time."""
        n_slices, n_periods, _ = self.shape
        cuts = [cells[shown] for cells in self.cuts]
        if self.slices[0]:
            cuts = [cuts[0] % n_periods, *(cells + n_periods for cells in cuts)]
            n_slices += 1
        counts = np.zeros((n_slices, n_periods + 1), np.int64)
        owners = None if people is None else people.codes[shown].astype(np.int64) * (n_slices * n_periods)
        for cells in cuts:
            if owners is not None:
                keys = _distinct(np.sort(owners + cells))
                cells, slices = keys % (n_slices * n_periods), _distinct(keys // n_periods) % n_slices
            else:
                slices = cells // n_periods
            counts[:, :-1] += np.bincount(cells, minlength=n_slices * n_periods).reshape(n_slices, -1)
            counts[:, -1] += np.bincount(slices, minlength=n_slices)
        return counts


def _distinct(ordered: Ints) -> Ints:
    return ordered.compress(np.append(True, ordered[1:] != ordered[:-1]))


def _period_starts(days: Ints, over: Period) -> Ints:
    """Weeks start on Monday."""
    if over == "month":
        return days.astype("datetime64[D]").astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
    return days - (days + _THURSDAY) % 7 if over == "week" else days


def _refuse_too_many(n_slices: int, n_periods: int, n_groups: int) -> None:
    factors = [count(n_slices, "slice")]
    if n_periods:
        factors.append(count(n_periods, "period"))
    n_cells, limit = n_slices * max(n_periods, 1), MAX_SLICES
    if n_cells <= limit:
        n_cells, limit = n_cells * n_groups, MAX_SLICE_SHARES
        factors.append(count(n_groups, "group"))
    if n_cells > limit:
        longer = f", or a longer period with {option('over')}" if n_periods > 1 else ""
        raise OptionError(
            f"{' × '.join(factors)} are past the limit of {limit:,}. Give {option('slice')} columns with "
            f"fewer values{longer}."
        )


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


@dataclass(frozen=True, eq=False)
class MetricInputs:
    """One set of lists, and what they are measured against.

    Attributes:
        lists: one for each user, not yet cut at k.
        groups, target: one attribute, and its groups' shares.
        group: the label of the one group whose disparity counts. By default all count.
        traffic: a weight for each user's list.
        active_providers: whether each provider counts. By default all do.
        similarity: whether to compute item cosines, which cost more than all the rest.
        similarity_buckets: in how many of the buckets to do so. The others are left out of those means.
        empty_lists: how many users were given an empty list. In `lists` they look like users given none.
        buckets: each user's bucket for the intervals, if it does not follow from their number.
        log: the facts of lists that come from one.
        slicing: the slices and periods to keep sums for.
    """

    lists: Ranked
    k: int
    groups: Groups
    target: Target | None = None
    group: str | None = None
    providers: Providers | None = None
    train: Interactions = NO_INTERACTIONS
    test: Interactions = NO_INTERACTIONS
    attention: Attention = LOG
    traffic: Floats | None = None
    active_providers: Bools | None = None
    baseline: Baseline | None = None
    rank_gaps: RankGaps | None = None
    similarity: bool = True
    similarity_buckets: int = BUCKETS
    empty_lists: int = 0
    buckets: Ints | None = None
    log: Log = field(default_factory=Log)
    slicing: Slicing | None = None

    @property
    def n_items(self) -> int:
        return self.groups.members.shape[0]

    @cached_property
    def measured(self) -> list[int]:
        """The groups whose disparity counts."""
        if self.group is None and self.target and self.target.bound:
            return list(self.target.bound)
        return self.groups.measured(self.group)

    @property
    def n_gaps(self) -> int:
        """How many gaps could be the worst. Two groups have one between them."""
        return len(self.measured) if len(self.groups) > 2 else 1

    @property
    def minority(self) -> int | None:
        return self.groups.minority(self.group)

    @property
    def is_baseline(self) -> bool:
        """Whether the lists are compared with themselves."""
        other = self.baseline
        return other is not None and other.lists is self.lists and other.rows is None and other.items is None

    @cached_property
    def training_counts(self) -> Ints:
        return self.train.item_counts(self.n_items)

    @cached_property
    def head(self) -> Bools:
        """Whether each item is among the most popular 20% of the catalog."""
        return short_head(self.training_counts, self.groups.catalog_size)

    @cached_property
    def training_shares(self) -> Floats:
        """The share of training users who have each item. An item with none counts as having one."""
        return np.maximum(self.training_counts, 1) / np.count_nonzero(self.train.has_user(self.lists.n_users))

    @cached_property
    def cosines(self) -> ItemCosines:
        return ItemCosines(self.train, self.lists.n_users, self.n_items)

    def release(self) -> None:
        """Free the memory of the arrays that are mapped from files."""
        self.lists.release()
        if self.baseline:
            self.baseline.lists.release()


class Need(NamedTuple):
    """Something that a metric cannot do without. `reason` says why the metric is null when it is not met."""

    reason: str
    is_met: Callable[[MetricInputs], object]


_NO_TABLE = f"there is no provider table ({option('providers')})"

LISTS = Need("the log has single impressions, not whole lists", lambda x: not x.log.by_row)
TEST = Need(f"there are no test interactions ({option('test')})", lambda x: x.test or len(x.test.judged))
TRAIN = Need(f"there are no training interactions ({option('train')})", lambda x: x.train)
SCORES = Need("the lists have no scores", lambda x: x.lists.scores is not None)
BASELINE = Need(f"there is no baseline ({option('baseline')})", lambda x: x.baseline)
SIMILARITY = Need("item similarities were not asked for", lambda x: x.similarity)
GROUPS = Need(_NO_TABLE, lambda x: x.groups)
MINORITY = Need(f"name the minority with {option('group')}", lambda x: x.minority is not None)
PROVIDERS = Need(
    f"no column names the providers ({option('column', 'provider=NAME')})", lambda x: x.providers
)
CATALOG = Need(_NO_TABLE, lambda x: x.groups.catalog_size)
WHOLE_CATALOG = Need("the provider table holds only the listed items", lambda x: not x.groups.partial)
SLICES = Need(f"the lists have no slices ({option('slice')})", lambda x: x.slicing and x.log.slices)
SAME_LABELS = Need("the labels depend on the slice", lambda x: not x.groups.by_slice)
HEAD = Need("the catalog is too small for a head", lambda x: x.head.any())
