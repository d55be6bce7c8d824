"""The metrics of one set of lists."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from provfair.data.arrays import Floats
from provfair.data.catalog import Catalog
from provfair.metrics.definitions import NEED_TEST
from provfair.metrics.estimate import Extreme, Interval


@dataclass(frozen=True)
class Difference:
    """A metric less its value in the reference lists, with a paired 95% interval where there is one."""

    value: float
    interval: Interval | None = None

    @property
    def significant(self) -> bool:
        """Whether the difference is more than noise."""
        return self.interval is not None and (self.interval[0] > 1e-12 or self.interval[1] < -1e-12)


@dataclass(frozen=True, eq=False)
class Result:
    """One set of lists, measured.

    Attributes:
        users: how many have a list. `test_users` is how many accuracy is averaged over.
        metrics: by the names in `METRICS`. One that lacks its input is None, and `missing` says why.
        groups: each group's `catalog`, `interactions`, `target`, `relevance`, `visibility`, `exposure` and
            `coverage`.
        differences: from the baseline or, when there is none, from the first input.
    """

    name: str
    users: int
    test_users: int
    metrics: Mapping[str, float | None]
    intervals: Mapping[str, Interval]
    groups: Mapping[str, Mapping[str, float | None]]
    missing: Mapping[str, str]
    notes: Sequence[str]
    estimates: Mapping[str, Extreme] = field(repr=False)
    catalog: Catalog = field(repr=False)
    provider_exposure: Floats | None = field(repr=False)
    differences: Mapping[str, Difference] = field(default_factory=dict)
    same_test_split: bool = True
    empty_lists: int = 0

    def beside(self, reference: "Result", same_test_split: bool = True) -> "Result":
        """With its differences from the reference. Accuracy on another test split has none."""
        differences = {}
        for name, value in self.metrics.items():
            before = reference.metrics[name]
            if value is None or before is None or (name in NEED_TEST and not same_test_split):
                continue
            is_paired = name in self.estimates and name in reference.estimates
            paired = self.estimates[name].difference_from(reference.estimates[name]) if is_paired else None
            differences[name] = Difference(value - before, paired)
        notes = list(self.notes)
        if not same_test_split:
            notes.append(f"The test split is not that of {reference.name}, so accuracy is not compared.")
        return replace(self, differences=differences, notes=notes, same_test_split=same_test_split)

    def reasons(self) -> list[str]:
        """Why metrics are missing, one sentence for each cause."""
        names_by_reason: dict[str, list[str]] = {}
        for name, reason in self.missing.items():
            names_by_reason.setdefault(reason, []).append(name)
        return [f"No {', '.join(names)}: {reason}." for reason, names in names_by_reason.items()]

    def to_dict(self) -> dict[str, Any]:
        differences = {
            name: {
                "value": d.value,
                "interval": d.interval and list(d.interval),
                "significant": d.significant,
            }
            for name, d in self.differences.items()
        }
        return {
            "name": self.name,
            "users": self.users,
            "test_users": self.test_users,
            "metrics": dict(self.metrics),
            "intervals": {name: list(interval) for name, interval in self.intervals.items()},
            "differences": differences,
            "groups": {name: dict(figures) for name, figures in self.groups.items()},
            "notes": [*self.notes, *self.reasons()],
        }
