"""The metrics of one set of lists, and how they differ from another's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from provfair.core.spelling import in_python, in_shell, spelled
from provfair.data.arrays import Floats
from provfair.data.catalog import Catalog
from provfair.data.groups import Groups, label_key
from provfair.data.log import Unit
from provfair.evaluation.slices.changes import Change
from provfair.evaluation.slices.results import History, SliceResult
from provfair.metrics.estimate import Extreme, Interval
from provfair.metrics.registry import METRICS, attribute_metrics


@dataclass(frozen=True)
class Difference:
    """A metric minus its value in the reference lists, with a paired 95% interval where there is one."""

    value: float
    interval: Interval | None = None

    @property
    def significant(self) -> bool:
        """Whether the difference is statistically significant."""
        return self.interval is not None and (self.interval[0] > 1e-12 or self.interval[1] < -1e-12)

    def to_dict(self) -> dict[str, Any]:
        interval = self.interval and list(self.interval)
        return {"value": self.value, "interval": interval, "significant": self.significant}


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
        if_labelled: some disparities by name, with their value if each group had all the unlabelled items.
        null_reasons: `missing`, with its options still marked so that each interface can spell them.
        with_provider: the share of exposure that goes to items that have a provider.
        with_baseline: the share of lists that have a counterpart in the baseline.
        most_per: for the column of each quota, the most items of one class in a list.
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
