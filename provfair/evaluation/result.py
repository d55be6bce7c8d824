"""The metrics and the table of groups of one set of lists, and how they differ from another's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from provfair.core.spelling import in_python, in_shell, spelled
from provfair.core.units import share, share_range
from provfair.data.arrays import Bools, Floats, Ints, cell_rows
from provfair.data.catalog import Catalog
from provfair.data.groups import Groups, label_key
from provfair.data.ranked import Log, Unit
from provfair.data.run import Run
from provfair.data.target import FAR_BELOW, harm_of
from provfair.evaluation.shifts import Change
from provfair.evaluation.slices import History, SliceResult
from provfair.metrics.accuracy import share_shown, top_share
from provfair.metrics.block import GroupCells
from provfair.metrics.estimate import Estimate, Extreme, Interval
from provfair.metrics.registry import METRICS, attribute_metrics
from provfair.metrics.totals import GroupColumns, Totals, by_group, received_columns

GroupShares = Mapping[str, Mapping[str, float | None]]

_ROUNDING = 0.001  # A smaller gap counts as none. This is twice the tolerance of re-ranking.

_IDS_PER_BLOCK = 2**18


@dataclass(frozen=True)
class Difference:
    """A metric minus its value in the reference lists, with a paired 95% interval where there is one.

    Attributes:
        relative: for clicks and revenue, the same as a part of the reference's value.
        changed_slots: for those too, the estimate from the slots in which two arms differ.
    """

    value: float
    interval: Interval | None = None
    relative: "Difference | None" = None
    changed_slots: "Difference | None" = None

    @property
    def significant(self) -> bool:
        """Whether the difference is statistically significant."""
        return self.interval is not None and (self.interval[0] > 1e-12 or self.interval[1] < -1e-12)

    def to_dict(self) -> dict[str, Any]:
        interval = self.interval and list(self.interval)
        parts = {"relative": self.relative, "changed_slots": self.changed_slots}
        figures = {"value": self.value, "interval": interval, "significant": self.significant}
        return figures | {name: part.to_dict() for name, part in parts.items() if part}


@dataclass(frozen=True, eq=False, kw_only=True)
class Measurement:
    """The metrics of one set of lists as plain data. This is all that a gate reads.

    Attributes:
        lists: how many have an item or, for a log that is `by_row`, how many impressions there are.
        users: how many users have a list. None for impressions of nobody in particular.
        metrics: every metric by name. One that cannot be measured is None, and `missing` says why. With
            several attributes, a metric about groups is the worst of theirs.
        by: the attribute that `groups` are of, which is the first.
        groups: each group's `catalog`, `interactions`, `target`, `relevance`, `visibility`, `exposure`,
            `coverage`, `providers_shown` and `top_provider_share`.
        attributes: with several, the measurement by each one alone.
        if_labelled: some disparities by name, under plausible labels for the unlabelled items.
        null_reasons: `missing`, with its options still marked so that each interface can spell them.
        with_provider: the share of exposure that goes to items that have a provider.
        with_baseline: the share of lists that have a counterpart in the baseline.
        most_per: for the column of each quota, the most items of one class in a list.
        failed_slices: in a sweep, how each rule that fails in a slice does so, by its text.
        same_test_split: whether accuracy can be compared with the baseline's.
    """

    name: str
    lists: int
    users: int | None
    metrics: Mapping[str, float | None]
    intervals: Mapping[str, Sequence[float]]
    groups: Mapping[str, Mapping[str, float | None]]
    null_reasons: Mapping[str, str] = field(repr=False)
    by: str = ""
    attributes: Mapping[str, Self] = field(default_factory=dict)
    if_labelled: Mapping[str, Sequence[float]] = field(default_factory=dict, repr=False)
    empty_lists: int = 0
    with_provider: float = 1
    with_baseline: float = 1
    most_per: Mapping[str, int] = field(default_factory=dict)
    failed_slices: Mapping[str, str] = field(default_factory=dict)
    same_test_split: bool = True

    @classmethod
    def from_fields(cls, values: Mapping[str, Any]) -> Self:
        """The inverse of `dataclasses.asdict`."""
        attributes = {by: cls(**part) for by, part in values["attributes"].items()}
        return cls(**{**values, "attributes": attributes})

    def by_attribute(self) -> dict[str, Self]:
        """The measurement by each attribute alone, also if there is only one."""
        return {by: replace(part, name=self.name) for by, part in self.attributes.items()} or {self.by: self}

    @property
    def missing(self) -> dict[str, str]:
        """Why each null metric is null."""
        return {name: spelled(reason, in_python) for name, reason in self.null_reasons.items()}


@dataclass(frozen=True, eq=False, kw_only=True)
class Result(Measurement):
    """A measurement, with what it takes to compare it with another.

    Attributes:
        test_users: how many users accuracy is averaged over.
        effective_lists, effective_slots: how many of equal weight would measure a share as precisely.
        differences: from the baseline or, when there is none, from the first input.
        on_changed: the parts of clicks and revenue that are in changed slots, where a log marks those.
        interval_unit: what the intervals treat as independent.
        slices, changes: a log's results by slice and period, and the shifts in them.
        outage: a slice or period whose lists were mostly empty, in words.
        vanished: the baseline's slices that have no rows here, in words.
        history: the sums behind the slices. They are large, and are kept only until the gate has read them.
    """

    intervals: Mapping[str, Interval]
    test_users: int
    effective_lists: float
    effective_slots: float
    notes: Sequence[str]
    estimates: Mapping[str, Extreme] = field(repr=False)
    catalog: Catalog = field(repr=False)
    attribute: Groups = field(repr=False)
    item_exposure: Floats = field(repr=False)
    provider_exposure: Floats | None = field(repr=False)
    differences: Mapping[str, Difference] = field(default_factory=dict)
    on_changed: Mapping[str, Estimate] = field(default_factory=dict, repr=False)
    interval_unit: Unit = "user"
    by_row: bool = False
    slices: Sequence[SliceResult] = field(default=(), repr=False)
    changes: Sequence[Change] = ()
    outage: str | None = None
    vanished: str | None = None
    history: History | None = field(default=None, repr=False)

    def measurement(self) -> Measurement:
        """The plain data alone, which is small enough to store or to send between processes."""
        values = {declared.name: getattr(self, declared.name) for declared in fields(Measurement)}
        values["intervals"] = {name: list(ends) for name, ends in self.intervals.items()}
        values["attributes"] = {by: part.measurement() for by, part in self.attributes.items()}
        return Measurement(**values)

    def beside(self, reference: "Result", same_test_split: bool = True) -> "Result":
        """With its differences from the reference. Accuracy on another test split has none."""
        differences = {}
        for name, value in self.metrics.items():
            before = reference.metrics[name]
            if value is None or before is None or (METRICS[name].needs_test and not same_test_split):
                continue
            is_paired = name in self.estimates and name in reference.estimates
            paired = self.estimates[name].difference_from(reference.estimates[name]) if is_paired else None
            differences[name] = Difference(value - before, paired)
        notes = list(self.notes)
        if not same_test_split:
            notes.append(f"The test split is not that of {reference.name}, so accuracy is not compared.")
        theirs = {label_key(by): other for by, other in reference.by_attribute().items()}
        attributes = {
            by: part.beside(theirs[label_key(by)], same_test_split) if label_key(by) in theirs else part
            for by, part in self.attributes.items()
        }
        return replace(
            self, differences=differences, attributes=attributes, notes=notes, same_test_split=same_test_split
        )

    def reasons(self) -> list[str]:
        """Why metrics are missing, one sentence for each cause, as the commands print it."""
        names_by_reason: dict[str, list[str]] = {}
        for name, reason in self.null_reasons.items():
            names_by_reason.setdefault(spelled(reason, in_shell), []).append(name)
        return [f"No {', '.join(names)}: {reason}." for reason, names in names_by_reason.items()]

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "lists": self.lists,
            "users": self.users,
            "test_users": self.test_users,
            "interval_unit": self.interval_unit,
            **self._figures(list(self.metrics)),
            "attributes": {by: part._figures(attribute_metrics()) for by, part in self.attributes.items()},
            "slices": [part.to_dict() for part in self.slices],
            "changes": [change.to_dict() for change in self.changes],
            "notes": [*self.notes, *self.reasons()],
        }

    def _figures(self, names: Sequence[str]) -> dict[str, Any]:
        return {
            "metrics": {name: self.metrics[name] for name in names},
            "intervals": {name: list(self.intervals[name]) for name in names if name in self.intervals},
            "differences": {
                name: self.differences[name].to_dict() for name in names if name in self.differences
            },
            "groups": {name: dict(shares) for name, shares in self.groups.items()},
        }


def group_table(totals: Totals, catalog: Catalog) -> dict[str, dict[str, float | None]]:
    """A row for each group of the totals' attribute. What cannot be measured is None."""
    groups = totals.inputs.groups
    coverage = groups.count_items(totals.items["slots"] > 0) / np.maximum(groups.count_items(), 1)
    providers = _provider_exposure(totals, catalog)
    columns: GroupColumns = {
        "catalog": None if groups.partial else groups.catalog_shares,
        "interactions": groups.shares(totals.inputs.training_counts),
        **received_columns(totals),
        "coverage": None if groups.partial else coverage,
        "providers_shown": [share_shown(exposure) for exposure in providers] or None,
        "top_provider_share": [top_share(exposure) for exposure in providers] or None,
    }
    return by_group(columns, groups)


def _provider_exposure(totals: Totals, catalog: Catalog) -> list[Floats]:
    """For each group, the exposure of each of its providers. Empty if they are not all known."""
    groups = totals.inputs.groups
    if catalog.providers is None or groups.partial or not groups:
        return []
    members = GroupProviders(catalog, groups)
    each = zip(members.numbers, members.totals(totals.items["exposure"]), strict=True)
    return [amounts[catalog.active_providers[numbers]] for numbers, amounts in each]


class GroupProviders:
    """For every group, the `numbers` of the providers that `Catalog.providers_in` gives."""

    def __init__(self, catalog: Catalog, groups: Groups) -> None:
        assert catalog.providers is not None
        links, n_providers = catalog.providers.links, len(catalog.providers.ids)
        items = cell_rows(links)
        cells: Ints
        parts: Floats
        if (provider_labels := catalog.provider_labels(groups)) is not None:
            of_each = provider_labels.astype(np.int64) * n_providers + np.arange(n_providers)
            cells = np.flatnonzero(provider_labels[links.indices] >= 0)
            of_cells = of_each[links.indices[cells]]
            keys = of_each[provider_labels >= 0]
            parts = np.ones(len(cells))
        else:
            listable = np.flatnonzero(catalog.listable[items])
            cells, labels, parts = GroupCells(groups, items[listable]).labelled()
            cells = listable[cells]
            of_cells = keys = labels.astype(np.int64) * n_providers + links.indices[cells]
        keys = np.sort(keys)
        keys = keys[np.diff(keys, prepend=-1) > 0]
        self._places, self._size = np.searchsorted(keys, of_cells), len(keys)
        self._items = items[cells]
        self._parts = parts / np.diff(links.indptr)[self._items]
        self._bounds = np.searchsorted(keys, np.arange(1, len(groups)) * n_providers)
        self.numbers: list[Ints] = np.split(keys % n_providers, self._bounds)

    def totals(self, item_weights: Floats | Ints | Bools) -> list[Floats]:
        """Their parts of some weight on items. Where labels are on items, only the group's own count."""
        sums = np.bincount(self._places, item_weights[self._items] * self._parts, self._size).astype(
            np.float64
        )
        return np.split(sums, self._bounds)


@dataclass(frozen=True)
class Standing:
    """A group's share of the exposure, beside its target. Of a range of `bounds`, that is the nearest
    share."""

    name: str
    exposure: float
    target: float
    bounds: tuple[float, float] | None = None

    @classmethod
    def of(cls, name: str, figures: Mapping[str, float | None]) -> "Standing | None":
        exposure, target, low, high = map(figures.get, ("exposure", "target", "min", "max"))
        bounds = None if low is None or high is None else (low, high)
        return None if exposure is None or target is None else cls(name, exposure, target, bounds)

    @property
    def mark(self) -> float:
        """Where a chart marks the target: at the lower end of a range, or at the upper if that is 0."""
        return self.bounds[0] or self.bounds[1] if self.bounds else self.target

    @property
    def target_text(self) -> str:
        return share_range(*self.bounds) if self.bounds else share(self.target)

    @property
    def gap(self) -> float:
        return self.exposure - self.target

    @property
    def ratio(self) -> float:
        return self.exposure / self.target if self.target else float("inf")

    @property
    def part_of_target(self) -> str:
        """The ratio in percent. It has decimals where 0% or 100% would mislead."""
        text = f"{self.ratio:,.0%}"
        misleads = (text == "0%" and self.exposure) or (text == "100%" and self.is_harmed)
        return share(self.ratio) if misleads else text

    @property
    def harm(self) -> float:
        return float(harm_of(np.array(self.exposure), np.array(self.target)))

    @property
    def rank(self) -> tuple[float, float]:
        """A sort key that puts the most harmed group first, and the most favoured last."""
        return -self.harm, self.gap

    @property
    def is_harmed(self) -> bool:
        return self.gap < -_ROUNDING or self.ratio < FAR_BELOW

    @property
    def is_favoured(self) -> bool:
        return self.gap > _ROUNDING


def standings(groups: GroupShares, only: str | None = None) -> list[Standing]:
    """From the most harmed to the most favoured. `only` is the one group that is measured, if any."""
    measured = (Standing.of(name, row) for name, row in groups.items() if only == name or only not in groups)
    return sorted(filter(None, measured), key=lambda group: group.rank)


def holders_of_half(exposure: Floats) -> int:
    """The fewest providers who have half of this exposure together."""
    running = np.sort(exposure)[::-1].cumsum()
    return int(np.sum(running < running[-1] / 2 * (1 - 1e-12))) + 1


# Matching two runs by their ids, since they may number the same users and items differently.


def matched(ids: Sequence[str], reference: Sequence[str]) -> Ints | None:
    """Each id's number in the reference, or -1. None if the two number alike all the ids that both have."""
    shared = min(len(ids), len(reference))
    if ids is reference or all(ids[block] == reference[block] for block in _blocks(shared)):
        return None
    return _found(ids, reference)


def matched_lists(ours: Run, theirs: Run) -> Ints | None:
    """Each list's number in the other run, as in `matched`. Where a user has several, the request decides."""
    log = theirs.log
    if ours.log is log or not (log and log.repeats_users):
        return matched(ours.users, theirs.users)
    if ours.log and (keys := _keys(ours.log)) is not None and (their_keys := _keys(log)) is not None:
        return _found(ours.users, theirs.users, keys, their_keys)
    if not (log.by_row or log.people) and not (ours.log and ours.log.by_row):  # Each user has one request.
        return matched(ours.users, theirs.users)
    return np.full(len(ours.users), -1, np.int32)


def _found(
    ids: Sequence[str], reference: Sequence[str], keys: Ints | None = None, their_keys: Ints | None = None
) -> Ints:
    hashes = np.empty(len(reference), np.uint64)
    for block in _blocks(len(reference)):
        hashes[block] = _hashes(reference[block]) + _salt(their_keys, block)
    order = np.argsort(hashes).astype(np.int32)
    hashes.sort()

    numbers = np.empty(len(ids), np.int32)
    for block in _blocks(len(ids)):
        wanted = _hashes(ids[block]) + _salt(keys, block)
        places = np.minimum(np.searchsorted(hashes, wanted), len(hashes) - 1)
        numbers[block] = np.where(hashes[places] == wanted, order[places], -1)
    return numbers


def _keys(log: Log) -> Ints | None:
    return _hashes(log.requests.values)[log.requests.codes] if log.requests else log.keys


def _salt(keys: Ints | None, block: slice) -> NDArray[np.uint64]:
    """Tripled, so that user 1's request 2 is not user 2's request 1."""
    return np.zeros(1, np.uint64) if keys is None else keys[block].view(np.uint64) * np.uint64(3)


def same_test_split(ours: Run, theirs: Run) -> bool:
    """Whether the runs have the same test pairs. A run without any conflicts with none."""
    if ours.test is theirs.test or not (ours.test and theirs.test):
        return True
    return len(ours.test) == len(theirs.test) and _test_checksum(ours) == _test_checksum(theirs)


def _test_checksum(run: Run) -> int:
    items, checksum, test = _hashes(run.catalog.items), 0, replace(run.test, holders=None)
    for block in _blocks(len(run.users)):
        pairs = test.block(block.start, block.stop)
        checksum += int(_hashes(run.users[block])[pairs.users] @ items[pairs.items])
    return checksum % 2**64


def _blocks(n_ids: int) -> list[slice]:
    return [slice(start, min(start + _IDS_PER_BLOCK, n_ids)) for start in range(0, n_ids, _IDS_PER_BLOCK)]


def _hashes(ids: Sequence[str]) -> NDArray[np.uint64]:
    from provfair.io.ids import id_series

    return id_series(ids).hash().to_numpy()
