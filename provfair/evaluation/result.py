"""The metrics of one set of lists, and how they differ from another's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from provfair.core.spelling import in_python, in_shell, spelled
from provfair.data.arrays import Floats
from provfair.data.catalog import Catalog
from provfair.metrics.estimate import Extreme, Interval
from provfair.metrics.registry import METRICS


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
        users: how many users have a list.
        metrics: every metric by name. One that cannot be measured is None, and `missing` says why.
        groups: each group's `catalog`, `interactions`, `target`, `relevance`, `visibility`, `exposure` and
            `coverage`.
        null_reasons: `missing`, with its options still marked so that each interface can spell them.
        same_test_split: whether accuracy can be compared with the baseline's.
    """

    name: str
    users: int
    metrics: Mapping[str, float | None]
    intervals: Mapping[str, Sequence[float]]
    groups: Mapping[str, Mapping[str, float | None]]
    null_reasons: Mapping[str, str] = field(repr=False)
    empty_lists: int = 0
    same_test_split: bool = True

    @property
    def missing(self) -> dict[str, str]:
        """Why each null metric is null."""
        return {name: spelled(reason, in_python) for name, reason in self.null_reasons.items()}


@dataclass(frozen=True, eq=False, kw_only=True)
class Result(Measurement):
    """A measurement, with what it takes to compare it with another.

    Attributes:
        test_users: how many users accuracy is averaged over.
        differences: from the baseline or, when there is none, from the first input.
    """

    intervals: Mapping[str, Interval]
    test_users: int
    notes: Sequence[str]
    estimates: Mapping[str, Extreme] = field(repr=False)
    catalog: Catalog = field(repr=False)
    provider_exposure: Floats | None = field(repr=False)
    differences: Mapping[str, Difference] = field(default_factory=dict)

    def measurement(self) -> Measurement:
        """The plain data alone, which is small enough to store or to send between processes."""
        values = {own.name: getattr(self, own.name) for own in fields(Measurement)}
        values["intervals"] = {name: list(ends) for name, ends in self.intervals.items()}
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
        return replace(self, differences=differences, notes=notes, same_test_split=same_test_split)

    def reasons(self) -> list[str]:
        """Why metrics are missing, one sentence for each cause, as the commands print it."""
        names_by_reason: dict[str, list[str]] = {}
        for name, reason in self.null_reasons.items():
            names_by_reason.setdefault(spelled(reason, in_shell), []).append(name)
        return [f"No {', '.join(names)}: {reason}." for reason, names in names_by_reason.items()]

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "users": self.users,
            "test_users": self.test_users,
            "metrics": dict(self.metrics),
            "intervals": {name: list(interval) for name, interval in self.intervals.items()},
            "differences": {name: difference.to_dict() for name, difference in self.differences.items()},
            "groups": {name: dict(shares) for name, shares in self.groups.items()},
            "notes": [*self.notes, *self.reasons()],
        }


@dataclass(frozen=True)
class ProviderChange:
    """One provider's share of all exposure, before and after. `group` is their own label, if any."""

    provider: str
    group: str | None
    before: float
    after: float


def provider_changes(before: Result, after: Result) -> list[ProviderChange]:
    """Every provider of `after`, from the greatest gain to the greatest loss. Empty without providers."""
    providers, new = after.catalog.providers, after.provider_exposure
    old_providers, old_exposure = before.catalog.providers, before.provider_exposure
    if providers is None or new is None or old_providers is None or old_exposure is None:
        return []
    earlier = dict(zip(old_providers.ids, old_exposure.tolist(), strict=True))
    old = np.array([earlier.get(provider, 0.0) for provider in providers.ids])
    labels = dict(enumerate(after.catalog.groups.names if after.catalog.groups else ()))
    return [
        ProviderChange(providers.ids[p], labels.get(int(providers.group[p])), float(old[p]), float(new[p]))
        for p in np.argsort(old - new, kind="stable").tolist()
    ]
