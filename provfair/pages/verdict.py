"""The parts of an evaluation's page: the verdict, the gate's checks, the groups and the slices."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from math import ceil
from typing import TYPE_CHECKING

from provfair.core.text import count, quoted
from provfair.core.units import PLAIN, POINTS, share
from provfair.data.slices import slice_key
from provfair.data.target import FAR_BELOW
from provfair.evaluation.evaluation import Evaluation
from provfair.evaluation.findings import Priority, change_in_words, could_reverse, too_small_to_protect
from provfair.evaluation.result import Result, Standing
from provfair.evaluation.rules import Check, SliceCheck
from provfair.evaluation.slices import SliceResult, calendar
from provfair.evaluation.summary import GroupRow, SliceRow, Summary
from provfair.metrics.registry import OUTCOMES
from provfair.pages.page import MISSING, Cell, Element, Heading, Line, PageTable, number

if TYPE_CHECKING:
    from provfair.sweeps.result import Sweep

_TARGETS = {
    "catalog": "catalog shares",
    "equal": "equal shares",
    "interactions": "shares of interactions",
    "policy": "the policy's targets",
    "slices": "each slice's own target",
}
_GROUPS_NAMED = 30
_SLICES_NAMED = 3

_GROUPS_IN_OUTCOME = 3

_CLICKS = {"clicks": "Clicks", "ctr": "CTR", "clicks_per_attention": "Per attention"}

SLICES_SHOWN = 6
_MORE_PERIODS = 4  # A table of periods needs no legend, so it has room for this many more rows.
_CHANGES_SHOWN = 3
_LONGEST_NAME = 16
_BARS, _MOST_BARS = "▁▂▃▄▅▆▇█", 31


def scope(evaluation: "Evaluation | Sweep") -> str:
    """What was measured against what."""
    if not evaluation.by:
        return "with no groups"
    by_terms: dict[str, list[str]] = {}
    for part in evaluation.by_attribute():
        group = "" if part.group is None else f", group {part.group} only"
        by_terms.setdefault(f"{_TARGETS.get(part.target, part.target)}{group}", []).append(part.by)
    parts = [f"by {' and '.join(names)}, against {terms}" for terms, names in by_terms.items()]
    settings = ["credit by provider"] if evaluation.credit == "provider" else []
    settings += [] if evaluation.attention == "log" else [f"attention {evaluation.attention}"]
    settings += ["weighted by traffic"] if evaluation.has_traffic else []
    return ", ".join([", and ".join(parts), *settings])


def value_and_threshold(check: Check) -> tuple[str, str]:
    """The value and the threshold in the metric's unit, with enough digits to differ."""
    if isinstance(check.value, int):
        return f"{check.value:,}", f"{check.threshold:,.10g}"
    unit, threshold = check.rule.definition.unit, float(check.threshold)
    extra = unit.places_to_tell(check.value, threshold)
    return unit.text(check.value, extra=extra), unit.text(threshold, extra=extra)


def headline(summary: Summary) -> str:
    if broken := dict.fromkeys(check.text for check in (*summary.failed_totals, *summary.failed_slices)):
        return f"Gate failed: {', '.join(broken)} ({scope(summary.evaluation)})."
    return f"Gate {passed(summary)}: {scope(summary.evaluation)}."


def passed(summary: Summary) -> str:
    return (
        f"passed, with {count(len(summary.undecided), 'check')} undecided" if summary.undecided else "passed"
    )


def shown_checks(summary: Summary) -> list[Check]:
    return [*summary.checks, *summary.failed_slices[:_SLICES_NAMED]]


def slice_outcome(summary: Summary) -> Iterator[str]:
    """How the checks on slices came out, and which rules they leave out."""
    if checks := summary.slice_checks:
        n_failed, n_small = len(summary.failed_slices), len(summary.undecided)
        yield (
            f"Checks on slices and periods: {n_failed:,} failed, "
            f"{len(checks) - n_failed - n_small:,} passed, {n_small:,} too small to tell."
        )
        yield from undecided(summary, lambda check: check.text)
    if rules := dict.fromkeys(rule.text for rule in summary.total_only):
        yield f"Checked on the total only: {', '.join(rules)}."


def undecided(summary: Summary, rule_name: Callable[[Check], str]) -> Iterator[str]:
    """For each rule, its undecided checks whose value is past the threshold, and what the data rule out."""
    by_rule: dict[str, list[SliceCheck]] = {}
    for check in summary.undecided:
        by_rule.setdefault(rule_name(check), []).append(check)
    for name, checks in by_rule.items():
        suspects = [check for check in checks if check.is_suspect]
        suspects.sort(
            key=lambda check: (
                check.period is not None,
                -abs(check.value - check.threshold) * check.part.lists**0.5,
            )
        )
        named = []
        for check in suspects[:_SLICES_NAMED]:
            heavy = f", where heavy accounts have {check.heavy:.0%} of the exposure" if check.heavy else ""
            named.append(f"{_subject(summary, check)} ({value_and_threshold(check)[0]}{heavy})")
        if rest := len(suspects) - len(named):
            named.append(f"and {rest:,} more")
        past = f"Past the threshold of {name}, but undecided: {'; '.join(named)}. " if named else ""
        yield past + _ruled_out(checks, "it" if named else name)


def _ruled_out(checks: Sequence[SliceCheck], subject: str) -> str:
    is_cap, unit = "<" in checks[0].rule.comparison, checks[0].rule.definition.unit
    bounds = []
    for kind, in_period in (("a slice", False), ("one period", True)):
        ends = [end for check in checks if bool(check.period) == in_period for end in check.interval or ()]
        bounds += [f"{unit.text(max(ends) if is_cap else max(min(ends), 0))} in {kind}"] if ends else []
    if not bounds:
        return f"Where {subject} is undecided, there are too few users to rule out any value."
    n_open, side = sum(not check.interval for check in checks), "above" if is_cap else "below"
    rest = f", except in {n_open:,} with too few users" if n_open else ""
    return f"Where {subject} is undecided, the data rule out values {side} {' and '.join(bounds)}{rest}."


def _subject(summary: Summary, check: Check) -> str:
    name = summary.names[check.result]
    if not isinstance(check, SliceCheck):
        return name
    return f"{check.part.name} in {name}" if len(summary.evaluation.inputs) > 1 else check.part.name


def failure(summary: Summary, check: Check) -> str:
    value, threshold = value_and_threshold(check)
    more = ""
    if check.member and check.members_past:
        noun = "item" if check.rule.metric == "item_cap" else "provider"
        more = (
            f" That is {quoted(check.member)}. The threshold is missed by {count(check.members_past, noun)}."
        )
    elif isinstance(check, SliceCheck) and check.heavy:
        more = f" Heavy accounts have {check.heavy:.0%} of its exposure, and their taste does not explain it."
    return f"{_subject(summary, check)} fails {check.text}: value {value}, threshold {threshold}.{more}"


def unprotected(outcome: "Evaluation | Sweep", most: int = _GROUPS_NAMED) -> Iterator[str]:
    if outcome.unprotected:
        finding = too_small_to_protect(outcome.unprotected, most)
        yield f"{finding.sentences[0]} {finding.remedy}"


def reversals(summary: Summary) -> Iterator[str]:
    """Where labels for the unlabelled items could give the opposite verdict."""
    evaluation = summary.evaluation
    for reversal in evaluation.gate.reversals if evaluation.gate else ():
        check = reversal.check
        where = f" in {summary.names[check.result]}" if len(evaluation.inputs) > 1 else ""
        outcome = f"{'pass' if check.passed else 'fail'}{where} with {value_and_threshold(check)[0]}"
        yield f"{could_reverse(reversal)}, {check.text} would {outcome}."


def checks_table(checks: Sequence[Check]) -> PageTable:
    def subject(check: Check) -> str:
        if not isinstance(check, SliceCheck):
            return check.result
        is_only = all(other.result == check.result for other in checks)
        return ("" if is_only else f"{check.result}: ") + check.part.name

    rows = [
        [
            Cell("✓ pass", "good") if check.passed else Cell("✗ FAIL", "bad"),
            Cell(check.text),
            Cell(subject(check)),
            *map(Cell, value_and_threshold(check)),
        ]
        for check in checks
    ]
    return PageTable(["Check", "Rule", "Lists", "Value", "Threshold"], rows, labels=3)


def verdict_elements(summary: Summary, with_failures: bool = False) -> Iterator[Element]:
    """The verdict with a row for every check."""
    evaluation = summary.evaluation
    if evaluation.gate:
        yield gate_heading(summary, headline(summary))
    if with_failures:
        yield from (
            Line(failure(summary, check), "bad") for check in shown_checks(summary) if not check.passed
        )
    warnings = (*unprotected(evaluation), *reversals(summary))
    yield from (Line(text, "warning") for text in warnings)
    yield from _finding_lines(summary, Priority.ASIDE)
    if evaluation.gate:
        yield from map(Line, slice_outcome(summary))
        if policy := evaluation.policy:
            yield Line(f"The policy is {policy['name']}, whose SHA-256 is {policy['sha256']}.", "faint")
        yield checks_table(shown_checks(summary))


def brief_verdict_elements(summary: Summary, most_failures: int, last: Priority) -> Iterator[Element]:
    """Each rule that failed is always given with a value, however few failures there is room for."""
    if gate := summary.evaluation.gate:
        failed = [*summary.failed_totals, *summary.failed_slices]
        firsts = list({check.text: check for check in reversed(failed)}.values())
        others = [check for check in failed[:most_failures] if check not in firsts]
        shown = [check for check in failed if check in firsts + others[: max(most_failures - len(firsts), 0)]]
        if failed:
            among = f" of {n_checks:,}" if (n_checks := len(gate.every_check)) > 1 else ""
            more = "; --all has more" if len(shown) < len(failed) else ""
            yield gate_heading(summary, f"Gate failed: {count(len(failed), 'check')}{among}{more}.")
        else:
            rules = ", ".join(dict.fromkeys(check.rule.text for check in gate.checks))
            yield gate_heading(summary, f"Gate {passed(summary)}: {rules}.")
        yield from (Line(failure(summary, check), "bad") for check in shown)
        if noisy := [check for check in gate.checks if check.rule.with_noise and check.passed]:
            limits = (f"{check.rule.metric} {value_and_threshold(check)[1]}" for check in noisy)
            yield Line(
                f"With room for noise, the thresholds are: {', '.join(dict.fromkeys(limits))}.", "faint"
            )
        warnings = (
            *unprotected(summary.evaluation, _GROUPS_IN_OUTCOME),
            *islice(reversals(summary), 1),
        )
        yield from (Line(text, "warning") for text in warnings)
        yield from map(Line, slice_outcome(summary))
    yield from _finding_lines(summary, last)


def gate_heading(summary: Summary, text: str) -> Heading:
    return Heading(f"✗ {text}", "bad") if summary.failing else Heading(f"✓ {text}", "good")


def _finding_lines(summary: Summary, last: Priority) -> Iterator[Element]:
    """Without a gate, the first finding is the verdict."""
    for place, finding in enumerate(summary.findings_of(Priority.EXPOSURE, last)):
        yield Line(finding.text, "plain" if place or summary.evaluation.gate else "strong")


def groups_table(summary: Summary, attribute: Evaluation, heading: str) -> PageTable:
    """Every group of one attribute in the order of their labels, with its shares of the catalog and the
    data."""
    last = attribute.results[-1].groups
    keys = [key for key in ("catalog", "interactions") if any(row[key] is not None for row in last.values())]
    groups = {group.name: group for group in summary.groups[attribute.by]}
    rows = [
        [Cell(name), *(Cell(share(row[key])) for key in keys), *_group_cells(attribute, groups[name])]
        for name, row in last.items()
    ]
    return PageTable([heading, *map(str.capitalize, keys), *_group_headings(summary)], rows)


def key_groups_table(summary: Summary, most: int) -> PageTable:
    """About `most` rows over all the attributes, the most harmed groups first."""
    is_several, rows = len(summary.attributes) > 1, []
    quotas = _shared_out(most, [len(groups) for groups in summary.groups.values()])
    for attribute, n_rows in zip(summary.attributes, quotas, strict=True):
        groups = summary.groups[attribute.by]
        cells = [[Cell(group.name), *_group_cells(attribute, group), _of_target(group)] for group in groups]
        if len(cells) > n_rows:
            # The count of the rest takes a row. The last group stays, since it has what the others lack.
            first, last = cells[: max(n_rows - 2, 1)], cells[-1:] if n_rows > 2 else []
            more = Cell(f"({count(len(cells) - len(first) - len(last), 'other')})", "faint")
            blanks = [Cell("")] * (len(cells[0]) - 1)
            cells = [*first, [more, *blanks], *last] if len(cells) > 2 else first
        for place, row in enumerate(cells):
            rows.append([Cell("" if place else attribute.by), *row] if is_several else row)
    labels = ["By", "Group"] if is_several else ["Group"]
    return PageTable([*labels, *_group_headings(summary), "Of target"], rows, len(labels))


def target_and_exposures(group: GroupRow) -> list[Cell]:
    target = now.target_text if (now := group.standing(-1)) else share(group.targets[-1])
    return [Cell(target, "strong"), *(Cell(share(part)) for part in group.exposures)]


def _shared_out(most: int, sizes: Sequence[int]) -> list[int]:
    """Each attribute gets a row in turn. Of two groups, the second only mirrors the first, so it waits."""
    turns = sorted(
        (most if (size, row) == (2, 1) else row, place)
        for place, size in enumerate(sizes)
        for row in range(min(size, most))
    )
    places = [place for _, place in turns[: max(most, len(sizes))]]
    return [places.count(place) for place in range(len(sizes))]


def _clicks(results: Sequence[Result]) -> dict[str, str]:
    return _CLICKS if len(results) == 1 and any("ctr" in row for row in results[0].groups.values()) else {}


def _group_headings(summary: Summary) -> list[str]:
    names = summary.names.values() if len(summary.names) > 1 else ["Exposure"]
    return [*_clicks(summary.evaluation.results).values(), "Target", *names]


def _group_cells(attribute: Evaluation, group: GroupRow) -> list[Cell]:
    shares = attribute.results[-1].groups[group.name]
    return [*(Cell(share(shares[key])) for key in _clicks(attribute.results)), *target_and_exposures(group)]


def _of_target(group: GroupRow) -> Cell:
    now = group.standing(-1)
    if now is None or not now.target:
        return Cell(MISSING)
    return Cell(now.part_of_target, "bad" if now.ratio < FAR_BELOW else "plain")


def slice_elements(
    summary: Summary, inputs: Sequence[Result], most: int = SLICES_SHOWN, most_changes: int = _CHANGES_SHOWN
) -> Iterator[Element]:
    """The slices of these inputs. A baseline's slices are in CSV and JSON only."""
    for result in inputs:
        if result.slices:
            yield from _slice_tables(summary, result, most)
            for change in summary.untold(result.changes[:most_changes]):
                yield Line(change_in_words(change), "warning")
            if (rest := len(result.changes) - most_changes) > 0:
                yield Line(f"JSON and CSV have {count(rest, 'smaller change')}.", "faint")


def outcome_tables(summary: Summary, most: int) -> Iterator[PageTable]:
    """For clicks and for revenue, each result's value in the `most` slices with the most lists."""
    results = summary.evaluation.results
    by_slice = [
        {slice_key(part.slice): part for part in result.slices if part.slice and not part.period}
        for result in results
    ]
    largest = sorted(by_slice[-1], key=lambda key: -by_slice[-1][key].lists)[:most]
    for name, metric in OUTCOMES.items():
        if largest and results[-1].metrics[name] is not None:
            rows = [
                [Cell(by_slice[-1][key].name), *(_outcome_cell(parts.get(key), name) for parts in by_slice)]
                for key in largest
            ]
            yield PageTable(
                [metric.label, *(summary.names.values() if len(results) > 1 else ["Value"])], rows
            )


def _outcome_cell(part: SliceResult | None, name: str) -> Cell:
    if part is None or (value := part.metrics.get(name)) is None:
        return Cell(MISSING)
    return Cell(PLAIN.text(value), suffix=PLAIN.interval(value, part.intervals.get(name)))


def slices_table(result: Result, rows: Sequence[SliceRow], heading: str) -> PageTable:
    cells = [[*_slice_cells(row), _worst_off(row.worst)] for row in rows]
    return PageTable([*_slice_headings(result, heading), "Worst off (target)"], cells)


def _slice_tables(summary: Summary, result: Result, most: int) -> Iterator[Element]:
    *slices, whole = summary.slices[result.name]
    over, periods, shown, notes = summary.evaluation.over, whole.periods, slices[:most], []
    heading = "Slice" if slices else str(over).capitalize()
    if len(summary.names) > 1:
        yield Heading(summary.names[result.name])
    if len(slices) > len(shown):
        notes.append(f"The worst {len(shown)} of {len(slices):,} slices.")
    if not periods or (not slices and len(periods) <= most + _MORE_PERIODS):
        yield slices_table(result, periods or shown, heading)
    else:
        days = calendar(str(periods[0].period), str(periods[-1].period), over or "day")
        step = ceil(len(days) / _MOST_BARS)
        trends = [(row, _trend(row.periods, days, step)) for row in (*shown, whole)]
        top = max((gap for _, trend in trends for gap in trend if gap), default=1)
        cells = [[*_slice_cells(row), Cell(_bars(trend, top))] for row, trend in trends]
        yield PageTable([*_slice_headings(result, heading), f"ΔE by {over}"], cells)
        each = f" Each bar is the worst of {step}." if step > 1 else ""
        notes.append(f"Bars: {days[0]} to {days[-1]}, 0 to {POINTS.text(top)}.{each}")
    if notes:
        yield Line(" ".join(notes), "faint")


def _slice_headings(result: Result, first: str) -> list[str]:
    return [first, "Impressions" if result.by_row else "Lists", "ΔE"]


def _slice_cells(row: SliceRow) -> list[Cell]:
    gap = Cell(POINTS.text(row.delta_e), suffix=POINTS.interval(row.delta_e or 0, row.interval))
    return [Cell(row.name), Cell(number(row.lists)), gap]


def _worst_off(group: Standing | None) -> Cell:
    if group is None:
        return Cell(MISSING)
    name = group.name if len(group.name) <= _LONGEST_NAME else group.name[: _LONGEST_NAME - 1] + "…"
    return Cell(f"{name} {share(group.exposure)} ({group.target_text})")


def _trend(periods: Sequence[SliceRow], days: Sequence[str | None], step: int) -> list[float | None]:
    gaps = {row.period: row.delta_e for row in periods if row.delta_e is not None}
    spans = (days[start : start + step] for start in range(0, len(days), step))
    return [max((gaps[day] for day in span if day in gaps), default=None) for span in spans]


def _bars(gaps: Sequence[float | None], top: float) -> str:
    """
    >>> _bars([0, 0.01, None, 0.04], 0.04)
    '▁▃·█'
    """
    return "".join("·" if gap is None else _BARS[round(gap / top * (len(_BARS) - 1))] for gap in gaps)
