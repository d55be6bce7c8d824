"""Sums over all users, taken one block at a time. Every metric follows from them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from provfair.data.arrays import Floats, Ints
from provfair.data.groups import Groups
from provfair.metrics.block import UserBlock, credited, relevance_units, visibility_units
from provfair.metrics.estimate import BUCKETS, Estimate, Share, effective_size
from provfair.metrics.inputs import TEST, MetricInputs
from provfair.runtime.threads import in_threads

Addition = tuple[str, int, Ints, Floats]
"""The name of some sums and their number of rows, with places in them and the amounts to add there."""

_SLOTS_PER_BLOCK = 2**17
_SLOTS_PER_SIMILARITY_BLOCK = 2**23
# A negative score counts as 0. With many, relevance would describe only the few slots that are left.
MAX_NEGATIVE_SCORES = 0.1
LEAST, MOST = "least", "most"
_DIGITS = 12

PerUser = Mapping[str, Callable[[UserBlock], Floats]]
"""Functions, by name, that give a block's 2 × users of weighted values and of weights."""
BlockSums = Callable[[UserBlock], Mapping[str, Any]]
"""A function that gives numbers or arrays by name, to be added up over the blocks."""

GroupColumns = dict[str, Sequence[float | None] | Floats | None]


@dataclass(frozen=True, eq=False)
class SliceSums:
    """`Totals.received` and `Totals.user_sums` by name, with a grid's places in place of the buckets.

    A grid may be far larger than a block, so a block hands over its additions rather than sums of its own.
    """

    sums: dict[str, Floats] = field(default_factory=dict)
    additions: list[Addition] = field(default_factory=list)

    @classmethod
    def of(cls, block: UserBlock, units: Mapping[str, Floats], means: Mapping[str, Floats]) -> "SliceSums":
        """`units` have a value for each slot. `means` have rows of values for each list."""
        slicing, sums = block.inputs.slicing, cls()
        if slicing is None:
            return sums
        n_rows = len(block.inputs.groups) + 2
        by_list = {name: rows * (block.lengths > 0) for name, rows in means.items()}  # no list, no slice
        for places in slicing.places(block.start, block.buckets):
            cells = block.group_cells.of(np.repeat(places, block.lengths), slicing.size)
            for name, values in units.items():
                sums.additions.append((name, n_rows, cells[0], values))
                sums.additions.append((name, n_rows, cells[1], block.group_cells.shared(values)))
            for name, rows in by_list.items():
                row_places = np.add.outer(np.arange(len(rows)) * slicing.size, places)
                sums.additions.append((name, len(rows), row_places.ravel(), rows.ravel()))
        return sums

    def add(self, other: "SliceSums", size: int) -> None:
        for name, n_rows, places, amounts in other.additions:
            if name not in self.sums:
                self.sums[name] = np.zeros((n_rows, size))
            np.add.at(self.sums[name].reshape(-1), places, amounts)


@dataclass(frozen=True)
class Wanted:
    """What the metrics need summed, beyond what always is."""

    per_user: PerUser
    per_user_and_attribute: PerUser
    with_similarity: PerUser
    sliced: Sequence[str]
    sums: Sequence[BlockSums]


@dataclass(frozen=True, eq=False)
class Totals:
    """What a metric over all lists is computed from, for one attribute.

    Attributes:
        counts: numbers of users and of slots, by name.
        items: each item's `slots`, `exposure` and, with a test split, `hits`.
        received: groups × buckets of `exposure`, `visibility` and, with scores, `relevance`. A last row has
            what unlabelled items receive. With credit by provider, `uncredited` is the exposure before it,
            and `all_credited` the exposure if each unlabelled item had one provider. There may also be
            `clicks` and `impressions`, and for independent impressions the `squared` exposure.
        user_sums: for each per-user metric, each bucket's sum of values and of weights. Where each list has
            its own target, `least` and `most` are groups × buckets of the exposure that is on target.
        sums: what the metrics' own `sums` returned.
        sliced: `received` and some `user_sums` for each slice and period.
        size: in the totals of one slice, its numbers of independent units and of lists.
        of_slices: by name, the metrics that follow from the slices, once those have been measured.
    """

    inputs: MetricInputs
    counts: dict[str, int] = field(default_factory=dict)
    items: dict[str, Any] = field(default_factory=dict)
    received: dict[str, Floats] = field(default_factory=dict)
    user_sums: dict[str, Floats] = field(default_factory=dict)
    sums: dict[str, Any] = field(default_factory=dict)
    sliced: SliceSums = field(default_factory=SliceSums)
    size: tuple[int, int] | None = None
    of_slices: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, attributes: Sequence[MetricInputs], wanted: Wanted) -> list["Totals"]:
        """Go through the lists once, and once more for the per-user metrics that need item cosines.

        The inputs differ only in their attribute, and each gets its own totals.
        """
        inputs, empty = attributes[0], attributes[0].empty_lists
        totals = [cls(inputs) for inputs in attributes]
        first, n_users = totals[0], inputs.lists.n_users
        first.counts.update(short_lists=empty, empty_lists=empty)
        widest = max((block.lengths.max() for _, block in inputs.lists.blocks(2**18)), default=0)
        slots_per_user = int(np.clip(widest, 1, inputs.k))

        def of_block(start: int) -> list[Totals]:
            return _sum_block(UserBlock(inputs, start, start + size), attributes, wanted)

        # A block's sums have a number for each item, and for each bucket and group. It should be as large.
        n_groups = sum(len(inputs.groups) for inputs in attributes)
        slots = max(_SLOTS_PER_BLOCK * (1 + n_groups // 16), inputs.n_items)
        size = slots // (slots_per_user + len(inputs.train) // max(n_users, 1)) + 1
        for parts in in_threads(of_block, range(0, max(n_users, 1), size)):
            for total, part in zip(totals, parts, strict=True):
                total._add(part)
            inputs.release()

        # Each block counts its items' co-occurrences anew, so it should be as large as the training split.
        size = max(_SLOTS_PER_SIMILARITY_BLOCK, len(inputs.train)) // slots_per_user + 1
        unscored = replace(inputs, lists=replace(inputs.lists, scores=None, weights=None), traffic=None)
        for start in range(0, n_users if wanted.with_similarity else 0, size):
            block = UserBlock(unscored, start, start + size).in_buckets(inputs.similarity_buckets)
            first._add(cls(inputs, user_sums=_user_sums(block, _values(block, wanted.with_similarity))))
            inputs.release()
        return [replace(total, counts=first.counts, items=first.items, sums=first.sums) for total in totals]

    @cached_property
    def negative_scores(self) -> float:
        """The share of slots whose score is negative."""
        return self.counts["negative_slots"] / max(int(self.items["slots"].sum()), 1)

    @cached_property
    def shares(self) -> dict[str, list[Estimate]]:
        """Each group's share of `exposure`, `visibility` and `relevance`, for those that can be measured."""
        names = ["exposure", "visibility"]
        if "relevance" in self.received and self.negative_scores <= MAX_NEGATIVE_SCORES:
            names.append("relevance")
        labelled = slice(-1)
        return {
            name: self._shares(name, labelled, labelled)
            for name in names
            if self.received[name][labelled].any()
        }

    @cached_property
    def targets(self) -> tuple[Floats, Floats]:
        """Each group's lowest and highest share that is on target: the lists' own, weighted by labelled
        exposure."""
        target = self.inputs.target
        assert target is not None
        if LEAST not in self.user_sums or not (labelled := self.received["exposure"][:-1].sum()):
            shares = target.by_list.default if target.by_list else target.shares
            return shares, shares
        least = self.user_sums[LEAST]
        low, high = (
            (sums.sum(axis=1) / labelled).round(_DIGITS) for sums in (least, self.user_sums.get(MOST, least))
        )
        return low, high

    @property
    def nearest_targets(self) -> Floats:
        """Each group's target. Of a range, that is the share nearest to the group's exposure."""
        exposure, (low, high) = self.received["exposure"][:-1].sum(axis=1), self.targets
        return np.asarray(np.clip(exposure / (exposure.sum() or 1), low, high))

    def unlabelled_share(self, kind: str) -> Estimate:
        return self._shares(kind, slice(-1, None), slice(None))[0]

    def ratio(self, amounts: Floats, totals: Floats) -> Estimate:
        """Estimate Σ amounts ÷ Σ totals from each bucket's sums."""
        estimate = Estimate.ratio(amounts, totals)
        if self.size is None:
            return estimate
        share = Share.of(estimate, *self.size)
        # A variance from a few heavy users is unreliable, so Kish's effective size caps the degrees.
        degrees = max(round(effective_size(totals)) - 1, 1)
        return replace(share, degrees=min(share.degrees, degrees)) if share.variance > 1e-24 else share

    def _shares(self, kind: str, rows: slice, among: slice) -> list[Estimate]:
        received = self.received[kind]
        if self.inputs.log.unit != "impression":
            total = received[among].sum(axis=0)
            amounts = received[rows]
            if kind == "exposure" and rows == among and LEAST in self.user_sums:
                amounts = at_one_target(amounts, self.user_sums[LEAST])
            return [self.ratio(group_amounts, total) for group_amounts in amounts]
        # An impression's visibility is 1, so that is its own square.
        squared = self.received["squared" if kind == "exposure" else kind]
        sums, squares = received.sum(axis=1).tolist(), squared.sum(axis=1).tolist()
        whole, all_squares = sum(sums[among]), sum(squares[among])
        n = round(float(self.received["visibility"][among].sum()))
        pairs = zip(sums[rows], squares[rows], strict=True)
        return [
            Share.of_impressions(amount, whole, group_squares, all_squares, n)
            for amount, group_squares in pairs
        ]

    @cached_property
    def provider_exposure(self) -> Floats | None:
        """Each provider's share of all exposure."""
        exposure, providers = self.items["exposure"], self.inputs.providers
        return None if providers is None else providers.totals(exposure) / (exposure.sum() or 1)

    def _add(self, other: "Totals") -> None:
        for kind in ("counts", "items", "received", "user_sums", "sums"):
            ours = getattr(self, kind)
            for name, value in getattr(other, kind).items():
                ours.setdefault(name, 0)
                ours[name] += value  # in place, from the second block on
        if self.inputs.slicing:
            self.sliced.add(other.sliced, self.inputs.slicing.size)


def at_one_target(exposure: Floats, due: Floats) -> Floats:
    """Each group's exposure, in rows, as if all its columns had the mean target. The total stays.

    So users or days whose slices have other targets do not pass for noise, or for a shift.
    """
    labelled = exposure.sum(axis=0)
    mean = due.reshape(len(due), -1).sum(axis=1) / (labelled.sum() or 1)
    moves = np.multiply.outer(mean, labelled) - due
    return np.asarray(exposure + moves * (np.abs(moves) > 10.0**-_DIGITS * labelled))


def _sum_block(block: UserBlock, attributes: Sequence[MetricInputs], wanted: Wanted) -> list[Totals]:
    """The block's totals for each attribute. The first also has all that the attributes share."""
    units = {"exposure": block.exposure, "visibility": visibility_units(block.lists)}
    if block.lists.scores is not None:
        units["relevance"] = relevance_units(block.lists)
    totals: list[Totals] = []
    values = _values(block, wanted.per_user)
    for inputs in attributes:
        attribute_block = block.by_attribute(inputs)
        kinds = _kinds(attribute_block, units)
        due = _due(attribute_block, kinds["exposure"])
        user_sums = _user_sums(attribute_block, _values(attribute_block, wanted.per_user_and_attribute) | due)
        cells = attribute_block.group_cells.of(
            np.repeat(attribute_block.buckets, attribute_block.lengths), BUCKETS
        )
        received = {
            name: attribute_block.group_cells.sums(cells, amounts, BUCKETS) for name, amounts in kinds.items()
        }
        sliced = SliceSums.of(
            attribute_block, kinds, due if totals else due | {name: values[name] for name in wanted.sliced}
        )
        totals.append(Totals(inputs, received=received, user_sums=user_sums, sliced=sliced))

    first = totals[0]
    first.counts.update(_counts(block))
    first.items.update(_item_sums(block))
    first.user_sums.update(_user_sums(block, values))
    for function in wanted.sums:
        first.sums.update(function(block))
    return totals


def _due(block: UserBlock, exposure: Floats) -> dict[str, Floats]:
    """Groups × lists of the exposure that is on target, where each list has its own."""
    if not (block.inputs.target and block.inputs.target.by_list):
        return {}
    (groups, lists), (targets, rows) = block.labelled, block.targets
    labelled = lists.user_sums(exposure * groups.labelled[lists.items])
    ends = {LEAST: targets.low, MOST: targets.high} if targets.has_ranges else {LEAST: targets.low}
    return {name: shares[rows].T * labelled for name, shares in ends.items()}


def _kinds(block: UserBlock, units: dict[str, Floats]) -> dict[str, Floats]:
    """Each slot's amount of every kind in `Totals.received`."""
    (groups, lists), impressions = block.labelled, units["visibility"]
    more: dict[str, Floats] = {}
    if lists.clicks is not None:  # NumPy adds far more slowly where the types differ
        more["clicks"] = lists.clicks.astype(np.float64)
        more |= {"impressions": impressions} if groups.credit == "provider" else {}
    if block.inputs.log.unit == "impression":
        more["squared"] = np.square(block.exposure) / impressions
    if groups.credit == "provider":
        units = {name: credited(lists, values, groups) for name, values in units.items()}
        units["uncredited"] = block.exposure
        units["all_credited"] = credited(lists, block.exposure, groups, at_least=1)
    return units | more


def _item_sums(block: UserBlock) -> dict[str, Any]:
    n_items = block.inputs.n_items
    sums = {
        "slots": np.bincount(block.items, minlength=n_items),
        "exposure": block.item_exposure,
    }
    if TEST.is_met(block.inputs):
        sums["hits"] = np.bincount(block.items[block.hit_slots], minlength=n_items)
    return sums


def _counts(block: UserBlock) -> dict[str, int]:
    lists, has_list, has_rows = block.lists, block.lengths > 0, block.uncut.lengths > 0
    inputs = block.inputs
    is_compared = inputs.baseline is not None and not inputs.is_baseline
    flags = {
        "users": has_list,
        "short_lists": has_rows & (block.lengths < block.k),
        "empty_lists": has_rows & ~has_list,
        "test_users": block.is_tested,
        "test_users_without_list": block.is_tested & ~has_list,
        "negative_slots": lists.scores is not None and lists.scores < 0,
        "excluded_slots": inputs.groups.excluded is not None and inputs.groups.excluded[block.items],
        "users_without_baseline": is_compared and has_list & (block.baseline.lengths == 0),
    }
    counts = {name: int(np.count_nonzero(values)) for name, values in flags.items()}
    counts["seen_slots"] = len(block.train.find(block.slot_users, lists.items)) if inputs.train else 0
    counts["cut_slots"] = len(block.uncut.items) - len(lists.items)
    return counts


def _values(block: UserBlock, per_user: PerUser) -> dict[str, Floats]:
    return {name: function(block) for name, function in per_user.items()}


def _user_sums(block: UserBlock, values: Mapping[str, Floats]) -> dict[str, Floats]:
    return {
        name: np.array([np.bincount(block.buckets, row, BUCKETS) for row in rows])
        for name, rows in values.items()
    }


def received_columns(totals: Totals) -> GroupColumns:
    """`clicks` is a share of all the labelled clicks, and `ctr` is clicks for each impression.

    That depends on a group's positions, which `clicks_per_attention` allows for.
    """
    target, received = totals.inputs.target, totals.received
    shares = {kind: [share.value for share in group_shares] for kind, group_shares in totals.shares.items()}
    columns: GroupColumns = {"target": totals.nearest_targets if target else None}
    if MOST in totals.user_sums:
        columns["min"], columns["max"] = totals.targets
    columns |= {kind: shares.get(kind) for kind in ("relevance", "visibility", "exposure")}
    if "clicks" in received:
        clicks = received["clicks"][:-1].sum(axis=1)
        shown = received.get("impressions", received["visibility"])[:-1].sum(axis=1)
        columns["clicks"] = clicks / clicks.sum() if clicks.any() else None
        attention = received.get("uncredited", received["exposure"])[:-1].sum(axis=1)
        for name, bases in (("ctr", shown), ("clicks_per_attention", attention)):
            columns[name] = [n / base if base else None for n, base in zip(clicks, bases, strict=True)]
    return columns


def by_group(columns: GroupColumns, groups: Groups) -> dict[str, dict[str, float | None]]:
    return {
        name: {key: None if column is None else _plain(column[group]) for key, column in columns.items()}
        for group, name in enumerate(groups.names)
    }


def _plain(value: float | None) -> float | None:
    return None if value is None else float(value)
