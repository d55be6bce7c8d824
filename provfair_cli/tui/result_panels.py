"""The panels for the outcome: the verdict, the groups' bars, the dial, the frontier and the comparison."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.message import Message
from textual.widgets import OptionList, Static
from textual.widgets.option_list import Option

from provfair.core.text import count, printable
from provfair.core.units import share
from provfair.evaluation.findings import Priority, change_in_words, headed
from provfair.evaluation.result import Standing
from provfair.evaluation.summary import GroupRow, Summary, summarize
from provfair.evaluation.systems import stage_notes
from provfair.metrics.registry import METRICS
from provfair.pages import verdict
from provfair.pages.evaluation import MARK, change, interval_legend, metrics_table
from provfair.pages.page import Cell, Element, Line, Page, PageTable
from provfair.pages.sweep import column_unit, metric_label
from provfair.pages.verdict import gate_heading, groups_table, scope
from provfair.pipeline.workspace import SCORE_KEPT
from provfair.report.document import Axis
from provfair_cli.render.terminal import STYLES, key_metrics_table, styled
from provfair_cli.tui.dials import Dial, FloorDial, ShareDial, objective_of
from provfair_cli.tui.plan import EditablePlan, PlanOutcome
from provfair_cli.tui.styling import (
    ACCENT,
    MUTED,
    bar,
    fitted,
    heading,
    lines,
    page_text,
    plain,
    searched,
    sections,
)
from provfair_cli.tui.view import HistoryEntry, View, label, lists_labels
from provfair_cli.tui.widgets import Panel, Plot, TextPanel, nothing_yet

_FAILURES_SHOWN = _CHANGES_SHOWN = _NOTES_SHOWN = 2

_MAX_ROWS = 12
_MAX_NAME_WIDTH = 14
_WHEN, _NUMBER, _RATIO = 7, 8, 7
_DWARFING = 3  # A group with this many times the share of any other would squeeze their bars.
_TITLE = "Share of exposure, with each target ┃"

_END = 2  # Each end of the track has an arrow and a space.

_HEADINGS = {"delta_e": "ΔE", "providers_shown": "Shown", "slices_on_target": "On target"}

# As many as fit, from the left. The cost comes second, so that it always shows.
_METRICS = (
    "delta_e",
    "clicks_per_list",
    "slices_on_target",
    "providers_shown",
    "provider_gini",
    "coverage",
    "recall",
)
_METRIC, _GATE, _MIN_NAME_WIDTH = 21, 8, 40


class VerdictPanel(TextPanel):
    def text(self, view: View, width: int) -> Text:
        if view.outcome is None:
            return nothing_yet(view)
        evaluation = view.outcome.evaluation
        title = f"Verdict on the top {evaluation.k}, {verdict.scope(evaluation)}"
        return sections({title: _verdict(view.outcome)}, width)


class Metrics(TextPanel):
    def text(self, view: View, width: int) -> Text:
        if view.outcome is None:
            return Text()
        pages = {title: searched(page, view.search) for title, page in _pages(view.outcome).items()}
        return sections(pages, width) or Text("No row holds that text.", "dim")


def _verdict(outcome: PlanOutcome) -> Page:
    summary = summarize(outcome.evaluation)
    page: list[Element] = [gate_heading(summary, gate.text) for gate in summary.findings_of(Priority.GATE)]
    page += [
        Line(verdict.failure(summary, check), "bad") for check in summary.failed_totals[:_FAILURES_SHOWN]
    ]
    headline, *paragraphs = headed(summary.findings_of(Priority.EXPOSURE, Priority.ASIDE))
    page += [Line(headline, "strong"), *map(Line, paragraphs)]
    changes = summary.untold(outcome.result.changes[:_CHANGES_SHOWN])
    page += [Line(change_in_words(change), "warning") for change in changes]
    page += [Line(caveat.text, "warning") for caveat in summary.findings_of(Priority.CAVEAT)]
    page += [Line(f"! {note}", "warning") for note in _warnings(outcome)[-_NOTES_SHOWN:]]
    if outcome.before and (outcome.other_model or outcome.plan.is_audit):
        before, after = lists_labels(outcome)
        page.append(Line(f"Before: {before}. After: {after}.", "faint"))
    return page


def _warnings(outcome: PlanOutcome) -> list[str]:
    """The latest come last. Notes that a stage aimed elsewhere are left out, since the dial causes them."""
    of_stages = set(stage_notes(outcome.after.context, plain=False))
    stages = [stage for stage in outcome.run.stages if stage.is_reading or stage.name == "rerank"]
    measured = (note for note in outcome.result.notes if note not in of_stages)
    return [*(note for stage in stages for note in stage.notes), *measured]


def _pages(outcome: PlanOutcome) -> dict[str, Page]:
    summary, results = summarize(outcome.evaluation), outcome.evaluation.results
    notes = dict.fromkeys([*(note for stage in outcome.run.stages for note in stage.notes), *summary.notes()])
    legend = interval_legend(results)
    if len(results) > 1:
        legend += f" {MARK} marks a statistically significant change."
    checks = [verdict.checks_table(verdict.shown_checks(summary))] if summary.checks else []
    return {
        "Key metrics": [key_metrics_table(summary)],
        "Checks": [*checks, *(Line(text, "faint") for text in verdict.slice_outcome(summary))],
        "Groups": [groups_table(summary, attribute, attribute.by) for attribute in summary.attributes],
        "Clicks and revenue by slice": list(verdict.outcome_tables(summary, _MAX_ROWS)),
        "All metrics": [_all_metrics(summary), Line(legend, "faint")],
        "Notes": [Line(note, "faint") for note in notes],
    }


def _all_metrics(summary: Summary) -> PageTable:
    """Beside a change there is room only for its own interval."""
    table = metrics_table(summary)
    rows = [[*(replace(cell, suffix="") for cell in row[:-1]), *row[-1:]] for row in table.rows]
    return replace(table, rows=rows)


class Bars(TextPanel):
    BORDER_TITLE = _TITLE

    def text(self, view: View, width: int) -> Text:
        summary = summarize(view.outcome.evaluation) if view.outcome else None
        if summary is None or not summary.groups:
            return Text()
        most = max(_MAX_ROWS // len(summary.groups) // len(summary.names), 2)
        names = [*summary.groups, *(group.name for groups in summary.groups.values() for group in groups)]
        name_width = min(max(plain(name).cell_len for name in names), _MAX_NAME_WIDTH)
        rows = [
            row for groups in summary.groups.values() for row in _rows(groups, view, most, name_width, width)
        ]
        return lines(heading(_TITLE, width), *rows) if rows and self.has_class("when-small") else lines(*rows)


def _rows(groups: Sequence[GroupRow], view: View, most: int, name_width: int, width: int) -> Iterator[Text]:
    """Under a dial, the groups keep the order of the lists before, so that it never shuffles them."""
    n_results = len(groups[0].exposures)
    found = [
        group.standings for group in groups if view.matches(group.name) and len(group.standings) == n_results
    ]
    if not found:
        return
    if view.dial:
        found.sort(key=lambda sides: sides[0].rank)
    shown, when_width = found[:most], _WHEN if n_results > 1 else 0
    axis = _axis(shown)
    target_width = max(_NUMBER, *(len(sides[0].target_text) + 1 for sides in shown))
    length = max(width - name_width - when_width - _NUMBER - target_width - _RATIO - 3, 10)
    titles = f"{'':{when_width}}{'Share':>{_NUMBER}}{'Target':>{target_width}}{'Of it':>{_RATIO}}  "
    yield Text.assemble(
        fitted(groups[0].attribute, name_width, "dim"), (titles + _labels(axis, length), "dim")
    )
    for sides in shown:
        for place, side in enumerate(sides):
            is_last = place == n_results - 1
            is_short = is_last and side.is_harmed
            yield Text.assemble(
                fitted("" if place else side.name, name_width, "bold"),
                (f" {'after' if is_last else 'before':{_WHEN - 1}}" if when_width else "", "dim"),
                (f"{share(side.exposure):>{_NUMBER}}", "bold" if is_last else "dim"),
                (f"{'' if place else side.target_text:>{target_width}}"),
                (f"{_ratio(side):>{_RATIO}}  ", "red" if is_short else "" if is_last else "dim"),
                _bar(side, axis.top, length, ACCENT if is_last else MUTED),
            )
    if hidden := len(found) - len(shown):
        yield Text(f"and {count(hidden, 'group')} with less of a shortfall. / finds one.", "dim")


def _axis(groups: Sequence[Sequence[Standing]]) -> Axis:
    """A group that dwarfs all the others runs off the axis, so that their changes can be seen."""
    *others, largest = sorted(max(max(side.exposure, side.mark) for side in sides) for sides in groups)
    is_dwarfing = any(others) and largest > _DWARFING * others[-1]
    return Axis.of_shares("", others if is_dwarfing else [largest])


def _labels(axis: Axis, length: int) -> str:
    """Each label starts at its tick, but the last, which ends at it. Labels never touch."""
    *ticks, (_, last) = axis.ticks
    text = ""
    for value, name in ticks:
        place = round(value / axis.top * length)
        if len(text) < place + (not text) and place + len(name) + len(last) <= length:
            text = text.ljust(place) + name
    return text.ljust(length + 1 - len(last)) + last


def _ratio(group: Standing) -> str:
    return "" if not group.target else f"{group.ratio:.0%}" if group.ratio < 10 else f"{group.ratio:,.0f}×"


def _bar(group: Standing, top: float, length: int, style: str) -> Text:
    cells = bar(min(group.exposure / top, 1), length).ljust(length)
    cells += "▶" if round(group.exposure / top, 9) > 1 else ""
    if (mark := round(group.mark / top * length)) > length:
        return Text(cells, style)
    return Text.assemble((cells[:mark], style), ("┃", "bold"), (cells[mark + 1 :], style))


class DialPanel(TextPanel):
    ALLOW_SELECT = False
    BORDER_SUBTITLE = "← → move  = reset  d share or floor  g next group  k keep"

    def inputs(self, view: View) -> tuple[object, ...]:
        return view.outcome, view.dial, view.setting

    def text(self, view: View, width: int) -> Text:
        dial, setting, outcome = view.dial, view.setting, view.outcome
        if dial is None or setting is None or outcome is None:
            self.border_title = "Dial"
            needs = "two groups or more, or providers" if outcome else "lists"
            return Text(f"It moves a group's share or the providers' floor, once there are {needs}.", "dim")
        self.border_title = plain(f"Dial: {dial.subject}")
        metrics = Text("re-ranking…", "dim") if view.is_turning else _metrics_text(dial, outcome)
        legend = Text.assemble((f"● {dial.text(setting)}", f"bold {ACCENT}"))
        for part in _legend(dial):
            if legend.cell_len + len(part) + metrics.cell_len + 2 <= width:
                legend.append(part, "dim")
        gap = " " * max(width - legend.cell_len - metrics.cell_len, 2)
        return lines(_track(dial, setting, width - 2 * _END), Text.assemble(legend, gap, metrics))

    async def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if self.view and (dial := self.view.dial) and offset is not None:
            length = self.size.width - 2 * _END
            nearest = min(dial.stops, key=lambda stop: abs(_place(dial, stop, length) + _END - offset.x))
            await self.screen.run_action(f"turn_to({nearest})")


def fairness_label(dial: Dial) -> str:
    if isinstance(dial, FloorDial) and not dial.for_all:
        return "Its providers shown"  # Results has the figure for all providers
    return METRICS[dial.metric].short_label


def _legend(dial: Dial) -> list[str]:
    if isinstance(dial, ShareDial):
        return [f"  ┃ target {dial.text(dial.home)}", f"  ○ before {dial.text(dial.start.position)}"]
    return [" of an even share"] if isinstance(dial, FloorDial) else []


def _place(dial: Dial, setting: float, length: int) -> int:
    return round(float(np.interp(setting, [dial.stops[0], dial.stops[-1]], [0, length - 1])))


def _track(dial: Dial, setting: float, length: int) -> Text:
    length = max(length, 1)
    start, home, knob = (_place(dial, value, length) for value in (dial.start.position, dial.home, setting))
    low, high = sorted((start, knob))
    cells = [("━", ACCENT) if low <= place <= high else ("─", "dim") for place in range(length)]
    cells[start] = "○", ""
    if isinstance(dial, ShareDial):
        cells[home] = "┃", "bold"
    cells[knob] = "●", f"bold {ACCENT}"
    return Text.assemble(("◀ ", ACCENT), *cells, (" ▶", ACCENT))


def _metrics_text(dial: Dial, outcome: PlanOutcome) -> Text:
    result, point = outcome.result, dial.point_of(outcome)
    metrics = Text.assemble(
        f"{fairness_label(dial)} ", (METRICS[dial.metric].unit.text(point.fairness), "bold")
    )
    objective = column_unit(dial.objective).text(point.objective)
    metrics += Text.assemble(f"  {metric_label(dial.objective)} ", (objective, "bold"))
    if "ndcg" in result.differences:
        moved = change(result, "ndcg")
        metrics += Text(" ") + styled(Cell(moved.text, moved.tone))
    return metrics


class FrontierPlot(Panel):
    BORDER_TITLE = "Trade-off"

    def compose(self) -> ComposeResult:
        yield Plot()

    def inputs(self, view: View) -> tuple[object, ...]:
        return view.outcome, view.dial, view.frontier.points

    def draw(self, view: View) -> None:
        plot, dial, curve = self.query_one(Plot), view.dial, view.frontier.points
        plot.visible = dial is not None
        if dial is None or view.outcome is None:
            return
        is_share = isinstance(dial, ShareDial)
        self.border_title = f"{metric_label(dial.objective)} by {dial.quantity.lower()}"
        self.border_subtitle = f"● now  ○ before  {'┃ target  ' if is_share else ''}⠤⠤ balance"
        start, now = dial.start, dial.point_of(view.outcome)
        points = [start, now, *curve]
        positions = [dial.frontier_stops[0], dial.frontier_stops[-1], *(point.position for point in points)]
        # An axis narrower than the 95% interval would make noise look like a trade-off.
        interval = dial.baseline.intervals.get(dial.objective) or ()
        plot.frame(
            positions,
            [*interval, *(point.objective for point in points)],
            x_unit="multiple" if isinstance(dial, FloorDial) else "share",
            y_unit="share" if dial.objective == SCORE_KEPT else "number",
        )
        if is_share:
            plot.rule(dial.home)
        plot.line([p.position for p in curve], [p.objective for p in curve], "secondary")
        plot.mark(start.position, start.objective, "○")
        plot.mark(now.position, now.objective, "●", "primary")


class FrontierTable(TextPanel):
    def inputs(self, view: View) -> tuple[object, ...]:
        return view.outcome, view.dial, view.frontier, view.search

    def text(self, view: View, width: int) -> Text:
        dial = view.dial
        if dial is None or view.outcome is None:
            return (
                Text("A trade-off needs two groups, or providers.", "dim")
                if view.outcome
                else nothing_yet(view)
            )
        now = dial.point_of(view.outcome)
        others = [("", point) for point in view.frontier.points if point != now]
        rows, unit = [], column_unit(dial.objective)
        for mark, point in sorted(
            [("○", dial.start), ("●", now), *others], key=lambda pair: pair[1].position
        ):
            figures = METRICS[dial.metric].unit.text(point.fairness), unit.text(point.objective)
            texts = f"{mark:1} {dial.text(point.position):>6}", *figures
            rows.append([Cell(text, "strong" if mark == "●" else "plain") for text in texts])
        table = PageTable([dial.quantity, _HEADINGS[dial.metric], metric_label(dial.objective)], rows)
        waiting = [Line("Computing the frontier…", "faint")] if view.frontier.waiting else []
        return page_text([*searched([table], view.search), *waiting], width)


class Compare(Panel):
    BORDER_TITLE = "Results since the app started, and their changes from before"
    BORDER_SUBTITLE = f"{MARK} statistically significant  k keep dial's row  Enter go back to a row"

    @dataclass
    class Chosen(Message):
        plan: EditablePlan

    _plans: tuple[EditablePlan | None, ...] = ()

    def compose(self) -> ComposeResult:
        yield Static()
        yield OptionList(compact=True)

    def inputs(self, view: View) -> tuple[object, ...]:
        return view.history, view.outcome, view.search

    def draw(self, view: View) -> None:
        if view.outcome is None:
            self.query_one(Static).update(nothing_yet(view))
            return
        gate_title, gate_width = ("  Gate", _GATE) if view.outcome.evaluation.gate else ("", 0)
        room = self.size.width - gate_width - 3
        metrics = [name for name in _METRICS if view.outcome.evaluation.metrics[name] is not None]
        metrics.insert(1, objective_of(view.outcome.result))
        metrics = metrics[: max((room - _MIN_NAME_WIDTH) // _METRIC, 2)]
        name_width = max(room - _METRIC * len(metrics), 12)
        labels = (METRICS[name].label if name in METRICS else metric_label(name) for name in metrics)
        titles = "".join(f"  {title}".ljust(_METRIC) for title in labels)
        self.query_one(Static).update(Text(f"  {'Lists':{name_width}}{titles}{gate_title}", "bold"))

        rows: list[tuple[Option, EditablePlan | None]] = []
        for comparison in reversed(view.history.comparisons):
            evaluation, is_latest = comparison.evaluation, comparison is view.history.comparisons[-1]
            rows.append((Option(plain(f"Top {evaluation.k}, {scope(evaluation)}"), disabled=True), None))
            for entry in comparison.entries:
                is_shown = is_latest and entry.plan.key("rerank") == view.outcome.plan.key("rerank")
                kind = "before: " if entry is comparison.entries[0] else "" if entry.kept else "dial: "
                if not view.matches(kind + label(entry.plan)):
                    continue
                first, *more = textwrap.wrap(
                    printable(kind + label(entry.plan)), name_width - 2, break_on_hyphens=False
                )
                style = "bold" if is_shown else ""
                row = Text("● " if is_shown else "  ") + fitted(first, name_width, style)
                rest = (plain(f"    {line}", style) for line in more)
                rows.append((Option(lines(row + _entry_text(entry, metrics), *rest)), entry.plan))
        options = self.query_one(OptionList)
        highlighted = options.highlighted
        self._plans = tuple(plan for _, plan in rows)
        options.set_options(option for option, _ in rows)
        options.highlighted = (highlighted or 1) if len(rows) > 1 else None

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        if plan := self._plans[event.option_index]:
            self.post_message(self.Chosen(plan))


def _entry_text(entry: HistoryEntry, metrics: list[str]) -> Text:
    text, values = Text(), {**entry.result.metrics, SCORE_KEPT: entry.score_kept}
    for name in metrics:
        cell = Text(f"  {column_unit(name).text(values[name])} ")
        if name in entry.result.differences:
            moved = change(entry.result, name)
            mark = MARK if entry.result.differences[name].significant else ""
            cell.append(f"{moved.text}{mark}", STYLES[moved.tone])
        cell.truncate(_METRIC, pad=True)
        text += cell
    verdicts = {None: ("", ""), True: ("  ✓ pass", "green"), False: ("  ✗ FAIL", "red")}
    return Text.assemble(text, verdicts[entry.passed])
