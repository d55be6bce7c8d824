"""The report of `evaluate`: its metrics, its gate's rules in words, and a log's trend."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date, timedelta
from itertools import product
from math import ceil
from typing import Literal

from provfair.core.errors import OptionError
from provfair.core.text import count
from provfair.core.units import PERCENT, POINTS, in_words, share
from provfair.data.attention import Attention
from provfair.data.constraints import Amount
from provfair.data.groups import NO_GROUPS
from provfair.evaluation.evaluation import Evaluation
from provfair.evaluation.findings import Priority, change_in_words, costs, headed
from provfair.evaluation.result import Result
from provfair.evaluation.rules import Check, Rule, SliceCheck
from provfair.evaluation.shifts import Change
from provfair.evaluation.summary import RuleRow, SliceRow, Summary, summarize
from provfair.evaluation.systems import BEFORE
from provfair.metrics.registry import METRICS, OUTCOMES
from provfair.pages.evaluation import is_measured, value_cell
from provfair.pages.page import MISSING, Cell, Heading, Line, PageTable, number
from provfair.pages.verdict import outcome_tables
from provfair.report.document import (
    Axis,
    Block,
    Curve,
    Document,
    Entries,
    Entry,
    LineChart,
    Point,
    Section,
    amount,
    full_names,
    labels_of,
    listed,
    sentence,
)
from provfair.report.groups import ProviderShares, funnel_blocks, group_blocks, provider_blocks
from provfair.report.method import Provenance, evaluation_caveats, introduction, method_lines

_KEY_METRICS = (
    "delta_e",
    "exposure_ratio",
    "clicks_per_list",
    "revenue_per_list",
    "slices_on_target",
    "providers_shown",
    "top_provider_share",
    "coverage",
    "ndcg",
    "hit_rate",
    "lists_mostly_changed",
)

_COMPARISONS = {"<=": "at most", ">=": "at least", "<": "below", ">": "above"}
_SLICES_NAMED, _RULES_IN_VERDICT = 8, 2

_SERIES = ("first", "second", "third")
_CHANGES_SHOWN, _ROWS_SHOWN, _MOST_DOTS, _MOST_TICKS = 8, 14, 45, 5
_DAYS_WITHOUT_A_YEAR = 180
_LONGEST_PERIOD = {"day": 1, "week": 7, "month": 31}


def key_figures(summary: Summary, names: Mapping[str, str]) -> Iterator[Block]:
    results = summary.evaluation.results
    for result in results[1:]:
        if "ndcg" in result.differences or OUTCOMES.keys().isdisjoint(result.differences):
            yield Line(_cost(summary.evaluation, result, names))
    yield from _outcome_blocks(summary, names)
    rows = []
    for name in _KEY_METRICS:
        metric = METRICS[name]
        for by, parts in summary.measured(name):
            label = sentence(_by(metric.subject, by))
            if metric.unit is POINTS:
                label += ", in percentage points"
            texts = (metric.unit.text(part.metrics[name]).removesuffix(POINTS.symbol) for part in parts)
            rows.append([Cell(label), *map(Cell, texts)])
    yield PageTable(["", *names.values()], rows)
    yield from outcome_tables(summary, _ROWS_SHOWN)
    if is_measured("ndcg", results):
        yield Line(
            "The accuracy score runs from 0 to 1. It is higher when the items that users went on to pick "
            "stand nearer the top of their lists.",
            "faint",
        )


def _outcome_blocks(summary: Summary, names: Mapping[str, str]) -> Iterator[Block]:
    """The changes in clicks and revenue, as parts of the first result's."""
    first, *others = summary.evaluation.results
    rows, has_changed = [], False
    for result, (name, metric) in product(others, OUTCOMES.items()):
        whole = result.differences.get(name)
        for where, difference in (("all slots", whole), ("changed slots", whole and whole.changed_slots)):
            if difference and (relative := difference.relative):
                arm = f", in “{names[result.name]}”" if len(others) > 1 else ""
                value, *ends = (
                    PERCENT.text(x, signed=True) for x in (relative.value, *(relative.interval or ()))
                )
                label = f"{metric.label}, from {where}{arm}"
                rows.append([Cell(label), Cell(value), Cell(" to ".join(ends) or MISSING)])
                has_changed |= difference is not whole
    if not rows:
        return
    yield from (Line(finding.text) for finding in costs(summary))
    yield PageTable([f"Against “{names[first.name]}”", "Change", "Likely range"], rows)
    legend = "The true change lies in the likely range with 95% confidence."
    if has_changed:
        legend += (
            " Changed slots are those in which the two rankings differ. They give a narrower range, but miss "
            "any effect on the other slots, such as a click that moves there."
        )
    yield Line(legend, "faint")


def all_figures(summary: Summary, names: Mapping[str, str]) -> Iterator[Block]:
    rows = [
        [Cell(_by(metric.label, by)), *(value_cell(part, name, "interval") for part in parts)]
        for name, metric in METRICS.items()
        for by, parts in summary.measured(name)
    ]
    yield PageTable(["Metric", *names.values()], rows)
    yield Line("Beside a value is its 95% interval. pp means percentage points.", "faint")


def _by(label: str, attribute: str | None) -> str:
    return f"{label}, by {attribute}" if attribute else label


def _cost(evaluation: Evaluation, result: Result, names: Mapping[str, str]) -> str:
    reference = evaluation.results[0]
    before, difference = reference.metrics["ndcg"], result.differences.get("ndcg")
    subject = f"In “{names[result.name]}”, accuracy" if len(evaluation.results) > 2 else "Accuracy"
    if difference is None or not before:
        stages = evaluation.stages.get(result.name, ())
        before, after = next(filter(None, (stage.scores for stage in stages)), (0, 0))
        unknown = f"{subject} could not be compared, because {_why_not(result, names[reference.name])}."
        if before <= 0:
            return unknown
        return f"{unknown} The lists keep {share(after / before)} of the model's own score."
    if not difference.value:
        return f"{subject} is the same as in “{names[reference.name]}”."
    change = f"{share(abs(difference.value) / before)} {'higher' if difference.value > 0 else 'lower'}"
    chance = "Chance does not explain that" if difference.significant else "Chance could explain that"
    return f"{subject} is {change} than in “{names[reference.name]}”. {chance}."


def _why_not(result: Result, reference: str) -> str:
    if not result.same_test_split:
        return "the test splits differ"
    if "ndcg" in result.differences:
        return f"“{reference}” has no test item in any list"
    return "no test interactions were given"


def broken_rules(summary: Summary, names: Mapping[str, str]) -> list[str]:
    """The first broken rules in words. Without them the verdict would say only how many there are."""
    broken = [row for row in summary.rules if not row.passed]
    return [f"Not met: {_rule_text(summary.evaluation, row, names)}" for row in broken[:_RULES_IN_VERDICT]]


def rule_blocks(summary: Summary, names: Mapping[str, str]) -> Iterator[Block]:
    evaluation = summary.evaluation
    for row in summary.rules:
        text = sentence(_rule_text(evaluation, row, names))
        yield Entries([Entry(text, _rule_detail(row, names, bool(summary.slices)), row.passed)])
        if row.failed_slices:
            yield _slices_table(row.failed_slices, names if len(evaluation.inputs) > 1 else {})
    if checks := summary.slice_checks:
        n_failed, n_small = len(summary.failed_slices), len(summary.undecided)
        yield Line(
            f"Of {count(len(checks), 'check')} on parts of the log, {n_failed:,} failed, "
            f"{len(checks) - n_failed - n_small:,} passed, and {n_small:,} had too little data to tell. A "
            "part fails only if it is past the limit by more than chance explains."
        )


def rule_in_words(rule: Rule, baseline: str) -> str:
    """
    >>> rule_in_words(Rule.parse("ndcg>=0.98*baseline"), "old")
    'the accuracy score must be at least 98% of its value in “old”'
    """
    limit = amount(rule.metric, rule.constant)
    if rule.limit:
        group, _, number = rule.limit.rpartition("=")
        limit = f"{rule.constant:g} times an even share" if Amount.parse(number, "").is_multiple else limit
        if group:
            limit += f", in the group “{group}”"
    if rule.with_noise:
        limit += ", with room for chance"
    if rule.factor is not None:
        part = "" if rule.factor == 1 else f"{100 * rule.factor:.10g}% of "
        limit = f"{part}its value in “{baseline}”"
        if rule.constant:
            shift = amount(rule.metric, abs(rule.constant), is_change=True)
            limit += f" {'plus' if rule.constant > 0 else 'minus'} {shift}"
    if rule.on_changed_slots:
        limit += ", going by the changed slots"
    return f"{rule.definition.subject} must be {_COMPARISONS[rule.comparison]} {limit}"


def _rule_text(evaluation: Evaluation, row: RuleRow, names: Mapping[str, str]) -> str:
    group = next(scope.group for scope in evaluation.scopes if row.attribute in (None, scope.by))
    where = [f"by {row.attribute}"] if row.attribute and len(evaluation.scopes) > 1 else []
    if group and row.rule.definition.family == "disparity":
        where.append(f"for “{group}” only")
    return ", ".join([*where, rule_in_words(row.rule, names[evaluation.results[0].name])]) + "."


def _rule_detail(row: RuleRow, names: Mapping[str, str], is_sliced: bool) -> str:
    found = [
        f"{_found(check)} in “{names[check.result]}” ({'met' if check.passed else 'not met'})"
        for check in row.checks
    ]
    measured = "Measured over the whole log" if is_sliced else "Measured"
    detail = f"{measured}: {'; '.join(found) if len(found) > 1 else _found(row.checks[0])}."
    if n_failed := len(row.failed_slices):
        detail += f" The rule is broken in {count(n_failed, 'part')} of the log"
        detail += f". The clearest {_SLICES_NAMED} are:" if n_failed > _SLICES_NAMED else ":"
    return detail


def _slices_table(checks: Sequence[SliceCheck], names: Mapping[str, str]) -> PageTable:
    rows = []
    for check in checks[:_SLICES_NAMED]:
        where = (f"{names[check.result]}: " if names else "") + check.part.name
        rows.append([Cell(where), Cell(_found(check))])
    return PageTable(["Part", "Measured"], rows)


def _found(check: Check) -> str:
    """With the digits that it takes to differ from the limit."""
    unit = check.rule.definition.unit
    extra = unit.places_to_tell(float(check.value), float(check.threshold))
    value, limit = (in_words(unit.text(figure, extra=extra)) for figure in (check.value, check.threshold))
    value += f" for “{check.member}”" if check.member else ""
    return (
        value
        if check.threshold == check.rule.constant and check.rule.factor is None
        else f"{value}, against a limit of {limit}"
    )


def widest_shifts(summary: Summary) -> list[str]:
    """For the verdict of one log: the widest shift, and the slice's others, which may have undone it."""
    result, *others = summary.evaluation.inputs
    if others or not result.changes:
        return []
    where = result.changes[0].slice, result.changes[0].attribute
    untold = summary.untold(change for change in result.changes if (change.slice, change.attribute) == where)
    return [" ".join(map(change_in_words, sorted(untold, key=lambda change: change.since)))] if untold else []


def log_blocks(summary: Summary, result: Result) -> Iterator[Block]:
    *slices, whole = summary.slices[result.name]
    periods, over = list(whole.periods), str(summary.evaluation.over)
    yield from (Line(change_in_words(change), "warning") for change in result.changes[:_CHANGES_SHOWN])
    if (rest := len(result.changes) - _CHANGES_SHOWN) > 0:
        yield Line(f"The log has {count(rest, 'smaller shift')} too.", "faint")
    if len(periods) > 1:
        if not result.changes:
            yield Line("No lasting shift in the widest gap from a target was found.")
        for by, worst in summary.worst_groups(result).items():
            changes = [change for change in result.changes if change.attribute == by]
            yield _chart(whole, slices, by, changes[0].group if changes else worst.name, changes, over)
    if slices:
        yield from _parts_table(result, slices, "part")
    if periods and (not slices or len(periods) <= _ROWS_SHOWN // 2):
        if len(periods) > _ROWS_SHOWN:
            periods.sort(key=lambda row: row.interval or (0, 0), reverse=True)
        yield from _parts_table(result, periods, over)
    yield Line("The true gap lies in the likely range with 95% confidence.", "faint")


def _chart(
    whole: SliceRow, slices: Sequence[SliceRow], by: str, group: str, changes: Sequence[Change], over: str
) -> LineChart:
    days = [_day(row.period) for row in whole.periods]
    changes = [change for change in changes if change.group == group]

    def curve(label: str, periods: Sequence[SliceRow], style: str) -> Curve:
        """A period without lists breaks the line."""
        points: list[Point | None] = []
        last = days[0]
        for row in periods:
            day, exposure = _day(row.period), row.groups[by][group]["exposure"]
            if (day - last).days > _LONGEST_PERIOD[over]:
                points.append(None)
            points.append(None if exposure is None else ((day - days[0]).days, exposure))
            last = day
        return Curve(label, points, style, dotted=len(days) <= _MOST_DOTS)

    # Without a shift, the lines of slices would show only noise, so only the worst slice is drawn.
    shifted = [change.slice for change in changes]
    drawn = sorted((row for row in slices if row.slice in shifted), key=lambda row: shifted.index(row.slice))
    drawn = drawn[: len(_SERIES)] or [row for row in slices[:1] if row.periods]
    curves = [curve(row.name, row.periods, style) for row, style in zip(drawn, _SERIES, strict=False)]
    curves.append(curve("Whole log", whole.periods, "muted" if curves else "first"))

    target, span = whole.groups[by][group]["target"] or 0, (days[-1] - days[0]).days
    shares = [point[1] for line in curves for point in line.points if point]
    y = Axis.of_shares(f"Share of exposure of “{group}”", [*shares, target])
    curves.append(Curve(f"Target, {share(target)}", [(0, target), (span, target)], "reference"))
    seen = [row.slice for row in (whole, *drawn)]
    for since in sorted({_day(change.since) for change in changes if change.slice in seen})[:_MOST_TICKS]:
        x = (since - days[0]).days
        curves.append(Curve(f"Shift on {since}", [(x, 0), (x, y.top)], "shift"))
    caption = f"The share of exposure that “{group}” received each {over}. Smaller samples are noisier."
    return LineChart(_time_axis(days, over), y, curves, caption)


def _day(period: str | None) -> date:
    return date.fromisoformat(period or "")


def _time_axis(days: Sequence[date], over: str) -> Axis:
    """In days since the first.

    >>> _time_axis([date(2025, 12, 29), date(2026, 8, 3)], "week").ticks[:2]
    [(3, 'Jan 2026'), (62, 'Mar 2026')]
    """
    first, span = days[0], (days[-1] - days[0]).days
    is_long = over == "month" or span > _DAYS_WITHOUT_A_YEAR
    if is_long:  # A label that names only a month must stand at its start.
        starts = [n for n in range(span + 1) if (first + timedelta(n)).day == 1]
    else:
        starts = list(range(0, span + 1, _LONGEST_PERIOD[over]))
    ticks = {n: first + timedelta(n) for n in starts[:: ceil(len(starts) / _MOST_TICKS)]}
    labels = [(n, f"{day:%b %Y}" if is_long else f"{day.day} {day:%b}") for n, day in ticks.items()]
    return Axis(f"{over.capitalize()}, from {first} to {days[-1]}", span, labels)


def _parts_table(result: Result, rows: Sequence[SliceRow], noun: str) -> Iterator[Block]:
    cells = []
    for row in rows[:_ROWS_SHOWN]:
        worst = Cell(MISSING)
        if group := row.worst:
            worst = Cell(group.name, suffix=f"{share(group.exposure)}, target {group.target_text}")
        gap = MISSING if row.delta_e is None else POINTS.figure(row.delta_e)
        likely = " to ".join(POINTS.figure(float(end)) for end in row.interval) if row.interval else MISSING
        cells.append([Cell(row.name), worst, Cell(gap), Cell(likely), Cell(number(row.lists))])
    is_cut = len(rows) > len(cells)
    yield Heading(f"The worst {len(cells)} of {count(len(rows), noun)}" if is_cut else f"Each {noun}")
    counted = "Impressions" if result.by_row else "Lists"
    headings = [noun.capitalize(), "Worst-off group", "Widest gap, in points", "Likely range", counted]
    yield PageTable(headings, cells, labels=2)


def evaluation_document(evaluation: Evaluation, provenance: Provenance) -> Document:
    if not evaluation.by and evaluation.results[-1].provider_exposure is None:
        raise OptionError(f"The report has no exposure to show. {NO_GROUPS}")
    summary, results = summarize(evaluation), evaluation.results
    is_reranking = _is_reranking(evaluation)
    names = labels_of(summary.names, is_reranking)
    attention = Attention.of(evaluation.attention)
    by = listed(scope.by for scope in evaluation.scopes)
    return Document(
        title=f"Exposure of providers{f' by {by}' if by else ''}",
        facts=provenance.facts | _measured(evaluation, full_names(summary.names, is_reranking)),
        outcome=_outcome(evaluation),
        verdict=_verdict(summary, names),
        caveats=list(evaluation_caveats(summary)),
        introduction=introduction(evaluation.k, {scope.by: scope.target for scope in evaluation.scopes}),
        sections=[
            *_sections(summary, names),
            Section(
                "How this was measured", method_lines(attention, evaluation.credit, evaluation.has_traffic)
            ),
            provenance.inputs(evaluation.stages),
        ],
        appendix=[
            provenance.steps(evaluation.stages),
            Section("Notes", [Line(note) for note in summary.notes()]),
            Section("Every metric", [*all_figures(summary, names), *_glossary(results[-1])]),
        ],
    )


def brief_document(evaluation: Evaluation) -> Document:
    """What a notebook shows: the verdict, the groups and the key figures."""
    summary = summarize(evaluation)
    names = labels_of(summary.names, _is_reranking(evaluation))
    groups = [
        Section(f"Exposure by {part.by}", list(group_blocks(part, summary.groups[part.by], names)))
        for part in summary.attributes
    ]
    return Document(
        title="",
        outcome=_outcome(evaluation),
        verdict=_verdict(summary, names),
        caveats=[*(finding.text for finding in summary.findings_of(Priority.CAVEAT)), *summary.notes(False)],
        sections=[*groups, Section("Key figures", list(key_figures(summary, names)))],
    )


def _is_reranking(evaluation: Evaluation) -> bool:
    stages = evaluation.stages.get(BEFORE, ())
    return evaluation.results[0].name == BEFORE and any(stage.scores for stage in stages)


def _outcome(evaluation: Evaluation) -> Literal["measured", "passed", "failed"]:
    return "measured" if evaluation.gate is None else "passed" if evaluation.passed else "failed"


def _verdict(summary: Summary, names: Mapping[str, str]) -> list[str]:
    """A headline of one sentence, and then paragraphs."""
    headline, *paragraphs = headed(summary.findings_of(Priority.GATE, Priority.ASIDE))
    return [headline, *broken_rules(summary, names), *paragraphs, *widest_shifts(summary)]


def _sections(summary: Summary, names: Mapping[str, str]) -> Iterator[Section]:
    evaluation, attributes = summary.evaluation, summary.attributes
    yield Section("The rules", list(rule_blocks(summary, names)))
    title = "What changed, and what it cost" if evaluation.has_baseline else "Key figures"
    cost = Section(title, list(key_figures(summary, names)))
    if evaluation.experiment:  # The cost is what it was run for.
        yield cost
    for result in evaluation.inputs:
        if rows := summary.slices.get(result.name):
            title = "Over time"
            if any(row.slice for row in rows):
                title = "Where, and since when" if evaluation.over else "Where"
            title += f", in “{names[result.name]}”" if len(names) > 1 else ""
            yield Section(title, list(log_blocks(summary, result)))
    funnels: list[Block] = []
    for attribute in attributes:
        groups = summary.groups[attribute.by]
        yield Section(
            f"What each group received, by {attribute.by}", list(group_blocks(attribute, groups, names))
        )
        funnels += funnel_blocks(attribute, groups[0], names)
    yield Section("From the catalog to the recommendations", funnels)
    sides = [
        ProviderShares(names[result.name], result.catalog, result.provider_exposure)
        for result in evaluation.results
        if result.provider_exposure is not None
    ]
    blocks = provider_blocks(sides, evaluation.has_baseline, list(summary.groups))
    yield Section("How providers share exposure", list(blocks))
    if not evaluation.experiment:
        yield cost


def _measured(evaluation: Evaluation, names: Sequence[str]) -> dict[str, str]:
    def described(result: Result, name: str) -> str:
        size = count(result.lists, "impression" if result.by_row else "list")
        if result.interval_unit == "user" and result.users not in (None, result.lists):
            size += f" shown to {count(result.users or 0, 'user')}"
        return f"{name} ({size})"

    texts = list(map(described, evaluation.results, names))
    compared = {"Compared with": texts.pop(0)} if evaluation.baseline else {}
    return {"Measured": listed(texts)} | compared


def _glossary(result: Result) -> Iterator[Block]:
    measured = {name: metric for name, metric in METRICS.items() if result.metrics[name] is not None}
    yield Entries(
        [Entry("", f"{metric.label} ({name}): {metric.meaning}.") for name, metric in measured.items()]
    )
