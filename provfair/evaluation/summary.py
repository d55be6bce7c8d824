"""What there is to tell about an evaluation, chosen and ordered once for every front end."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from pathlib import PurePath

from provfair.data.slices import Slice, slice_name
from provfair.evaluation.evaluation import Evaluation
from provfair.evaluation.findings import Finding, Priority, find_all
from provfair.evaluation.result import GroupShares, Result, Standing, standings
from provfair.evaluation.rules import Check, Rule, SliceCheck
from provfair.evaluation.shifts import Change
from provfair.evaluation.slices import SliceResult
from provfair.metrics.estimate import Interval
from provfair.metrics.inputs import SLICES
from provfair.metrics.registry import METRICS

_LONGEST_WHOLE_NAME = 16


@dataclass(frozen=True)
class GroupRow:
    """One group. It has an exposure and a target for each result, which are None where they are unknown."""

    attribute: str
    name: str
    catalog: float | None
    interactions: float | None
    exposures: tuple[float | None, ...]
    targets: tuple[float | None, ...]
    figures: tuple[Mapping[str, float | None], ...] = field(repr=False)

    def standing(self, place: int) -> Standing | None:
        """Where the group stands in the result at this place."""
        return Standing.of(self.name, self.figures[place])

    @property
    def standings(self) -> list[Standing]:
        """Where it stands in each result in which that is known."""
        return list(filter(None, map(self.standing, range(len(self.exposures)))))


@dataclass(frozen=True)
class SliceRow:
    """One slice of a log, over all time or in one period. The whole log is the empty slice.

    Attributes:
        interval: the 95% interval of `delta_e`.
        groups: the groups' shares, by attribute.
        worst: the most harmed group, which is of `attribute`. None if no listed item has a label.
        failed: whether the row, or one of its periods, fails a rule.
        changes: the slice's shifts, the widest first.
        periods: for a row over all time, the rows of its periods.
    """

    slice: Slice
    period: str | None
    lists: int
    delta_e: float | None
    interval: Interval | None
    groups: Mapping[str, GroupShares] = field(repr=False)
    attribute: str
    worst: Standing | None
    failed: bool
    changes: tuple[Change, ...]
    periods: tuple["SliceRow", ...] = field(repr=False)

    @property
    def name(self) -> str:
        return slice_name(self.slice, self.period)


@dataclass(frozen=True)
class RuleRow:
    """One rule on one attribute, with its check on each input's total and the slices that fail it."""

    rule: Rule
    attribute: str | None
    checks: tuple[Check, ...]
    failed_slices: tuple[SliceCheck, ...]

    @property
    def passed(self) -> bool:
        return not self.failed_slices and all(check.passed for check in self.checks)


@dataclass(frozen=True)
class ProviderRow:
    """A provider's share of all exposure in the first result and in the last. Its name may be its id."""

    id: str
    name: str
    group: str | None
    before: float
    after: float

    @property
    def change(self) -> float:
        return self.after - self.before


@dataclass(frozen=True, eq=False)
class Summary:
    """An evaluation as rows and findings. Each part is worked out when it is first read."""

    evaluation: Evaluation

    @cached_property
    def names(self) -> dict[str, str]:
        """A short name for each result, by its full name."""
        return short_names(result.name for result in self.evaluation.results)

    @cached_property
    def attributes(self) -> list[Evaluation]:
        """The evaluation by each attribute alone. It is empty if there are no groups."""
        return self.evaluation.by_attribute() if self.evaluation.by else []

    @cached_property
    def groups(self) -> dict[str, list[GroupRow]]:
        """Each attribute's groups: the one that was asked about, and then the most harmed first."""
        return {attribute.by: _group_rows(attribute) for attribute in self.attributes}

    @cached_property
    def slices(self) -> dict[str, list[SliceRow]]:
        """For each input that is cut into slices or periods: its slices, worst first, then the whole log."""
        return {result.name: self._slice_rows(result) for result in self.evaluation.inputs if result.slices}

    @cached_property
    def rules(self) -> list[RuleRow]:
        """The broken rules come first."""
        rows = []
        for key in dict.fromkeys((check.rule, check.attribute) for check in self.checks):
            totals = tuple(check for check in self.checks if (check.rule, check.attribute) == key)
            slices = tuple(check for check in self.failed_slices if (check.rule, check.attribute) == key)
            rows.append(RuleRow(*key, totals, slices))
        return sorted(rows, key=lambda row: row.passed)

    @cached_property
    def providers(self) -> list[ProviderRow]:
        """The last result's providers, from the greatest gain to the greatest loss."""
        return _provider_rows(self.evaluation.results[0], self.evaluation.results[-1])

    @cached_property
    def findings(self) -> list[Finding]:
        """The verdict in plain sentences, in the order of their priority."""
        return list(find_all(self))

    def findings_of(self, first: Priority, last: Priority | None = None) -> list[Finding]:
        """The findings of one priority, or of all from `first` to `last`."""
        return [finding for finding in self.findings if first <= finding.priority <= (last or first)]

    @property
    def checks(self) -> Sequence[Check]:
        """The checks on the totals."""
        return self.evaluation.gate.checks if self.evaluation.gate else ()

    @property
    def slice_checks(self) -> Sequence[SliceCheck]:
        return self.evaluation.gate.slice_checks if self.evaluation.gate else ()

    @cached_property
    def undecided(self) -> list[SliceCheck]:
        return self.evaluation.gate.undecided if self.evaluation.gate else []

    @cached_property
    def failed_totals(self) -> list[Check]:
        return [check for check in self.checks if not check.passed]

    @cached_property
    def failed_slices(self) -> list[SliceCheck]:
        """The check whose interval is furthest past its threshold comes first."""
        failed = [check for check in self.slice_checks if not check.passed]
        return sorted(
            failed, key=lambda check: -min(abs(end - check.threshold) for end in check.interval or ())
        )

    @property
    def total_only(self) -> list[Rule]:
        """For a log with slices, the rules whose metric the slices do not have."""
        rules = dict.fromkeys(
            check.rule
            for check in self.checks
            if not check.rule.is_sliced and SLICES not in check.rule.definition.needs
        )
        return list(rules) if any(result.slices for result in self.evaluation.inputs) else []

    @cached_property
    def failing(self) -> set[str]:
        """The names of the inputs that fail any check."""
        return {check.result for check in (*self.failed_totals, *self.failed_slices)}

    @cached_property
    def worst_first(self) -> list[Result]:
        """The inputs, with those that fail first, and then those with the widest gap."""
        return sorted(
            self.evaluation.inputs,
            key=lambda result: (result.name not in self.failing, -(result.metrics["delta_e"] or 0)),
        )

    @cached_property
    def leading_change(self) -> Change | None:
        """Without a gate, the widest shift is the verdict if it lasts and leaves a gap wider than the
        total."""
        result, *others = self.evaluation.inputs
        if self.evaluation.gate or others or not result.changes:
            return None
        widest = result.changes[0]
        is_last = all(
            change.since <= widest.since for change in result.changes if change.slice == widest.slice
        )
        return (
            widest if is_last and widest.after > max(widest.before, result.metrics["delta_e"] or 0) else None
        )

    def untold(self, changes: Iterable[Change]) -> list[Change]:
        """Those of the shifts that the findings do not tell."""
        return [change for change in changes if change is not self.leading_change]

    def measured(self, metric: str) -> Iterator[tuple[str | None, Sequence[Result]]]:
        """The results, if any has the metric. Where attributes differ in it, they come once for each."""
        has_several = METRICS[metric].per_attribute and len(self.attributes) > 1
        for part in self.attributes if has_several else [self.evaluation]:
            # A baseline always equals itself, which alone says nothing.
            results = part.inputs if METRICS[metric].family == "change" else part.results
            if any(result.metrics[metric] is not None for result in results):
                yield part.by if has_several else None, part.results

    def notes(self, with_reasons: bool = True) -> Iterator[str]:
        """Each note once, with the names of the results that it is about unless it is about all."""
        about: dict[str, list[str]] = {}
        for result in self.evaluation.results:
            for note in (*result.notes, *(result.reasons() if with_reasons else ())):
                about.setdefault(note, []).append(self.names[result.name])
        for note, names in about.items():
            yield note if len(names) == len(self.names) else f"{', '.join(names)}: {note}"

    def worst_groups(self, part: Result | SliceResult) -> dict[str, Standing]:
        """Each attribute's most harmed group in some lists, or else the one group that was asked about."""
        shares = self._shares(part)
        ranked = {scope.by: standings(shares[scope.by], scope.group) for scope in self.evaluation.scopes}
        return {by: groups[0] for by, groups in ranked.items() if groups}

    def _shares(self, part: Result | SliceResult) -> dict[str, GroupShares]:
        """Attributes are matched by place, since each input may spell their names in another way."""
        shares = [alone.groups for alone in part.attributes.values()] or [part.groups]
        return dict(zip((scope.by for scope in self.evaluation.scopes), shares, strict=True))

    def _slice_rows(self, result: Result) -> list[SliceRow]:
        failed = [check for check in self.failed_slices if check.result == result.name]
        failed_names = {
            slice_name(check.slice, period) for check in failed for period in (check.period, None)
        }

        def row(
            part: Result | SliceResult, values: Slice, period: str | None, periods: Sequence[SliceResult] = ()
        ) -> SliceRow:
            worst = self.worst_groups(part)
            attribute = max(worst, key=lambda by: worst[by].harm, default=self.evaluation.by)
            return SliceRow(
                slice=values,
                period=period,
                lists=part.lists,
                delta_e=part.metrics["delta_e"],
                interval=part.intervals.get("delta_e"),
                groups=self._shares(part),
                attribute=attribute,
                worst=worst.get(attribute),
                failed=slice_name(values, period) in failed_names,
                changes=tuple(change for change in result.changes if change.slice == values),
                periods=tuple(row(dated, values, dated.period) for dated in periods),
            )

        series = (list(parts) for values, parts in groupby(result.slices, lambda part: part.slice) if values)
        slices = [row(whole, whole.slice, None, periods) for whole, *periods in series]
        return [*slices, row(result, {}, None, [part for part in result.slices if not part.slice])]


def summarize(evaluation: Evaluation) -> Summary:
    return Summary(evaluation)


def short_names(names: Iterable[str]) -> dict[str, str]:
    """For each name, which is often a long path, as few of its last parts as tell it from the others."""
    paths = {name: PurePath(name).parts for name in names}
    for kept in range(1, max(map(len, paths.values()))):
        short = {
            name: name if len(name) <= _LONGEST_WHOLE_NAME else "/".join(parts[-kept:])
            for name, parts in paths.items()
        }
        if len(set(short.values())) == len(short):
            return short
    return {name: name for name in paths}


def _group_rows(evaluation: Evaluation) -> list[GroupRow]:
    """A group's worst result decides its place, so that a group which was helped stays in view."""

    def order(row: GroupRow) -> tuple[bool, float, float, bool, tuple[float, float]]:
        harm = max((standing.harm for standing in row.standings if standing.is_harmed), default=0)
        last = row.standing(-1)
        excess = last.gap if last and last.is_favoured else 0
        # Among groups that are on target but for rounding, the minority leads.
        exact = min((standing.rank for standing in row.standings), default=(0, 0))
        return row.name != evaluation.group, -harm, excess, row.name != evaluation.minority, exact

    # Groups are matched by place, since each input may spell their labels in another way.
    by_group = zip(*(result.groups.values() for result in evaluation.results), strict=True)
    rows = []
    for name, shares in zip(evaluation.results[-1].groups, by_group, strict=True):
        exposures, targets = (tuple(figures[key] for figures in shares) for key in ("exposure", "target"))
        rows.append(
            GroupRow(
                evaluation.by,
                name,
                shares[-1]["catalog"],
                shares[-1]["interactions"],
                exposures,
                targets,
                shares,
            )
        )
    return sorted(rows, key=order)


def _provider_rows(before: Result, after: Result) -> list[ProviderRow]:
    providers, new = after.catalog.providers, after.provider_exposure
    old_providers, old_exposure = before.catalog.providers, before.provider_exposure
    if providers is None or new is None or old_providers is None or old_exposure is None:
        return []
    earlier = dict(zip(old_providers.ids, old_exposure.tolist(), strict=True))
    groups = next(
        (groups for groups in after.catalog.attributes if groups.by == after.by), after.catalog.groups
    )
    labels: list[str | None] = [None] * len(new)
    if groups and (numbers := after.catalog.provider_labels(groups)) is not None:
        labels = [groups.names[number] if number >= 0 else None for number in numbers.tolist()]
    columns = zip(providers.ids, providers.names or providers.ids, labels, new.tolist(), strict=True)
    rows = [
        ProviderRow(provider, name or provider, label, earlier.get(provider, 0.0), exposure)
        for provider, name, label, exposure in columns
    ]
    return sorted(rows, key=lambda row: -row.change)
