"""The results since the app started, side by side."""

import textwrap
from dataclasses import dataclass

from rich.text import Text
from textual.app import ComposeResult
from textual.message import Message
from textual.widgets import OptionList, Static
from textual.widgets.option_list import Option

from provfair.metrics.registry import METRICS
from provfair_cli.render.evaluation import MARK, change
from provfair_cli.render.plain import printable
from provfair_cli.render.terminal import STYLES
from provfair_cli.render.verdict import scope
from provfair_cli.tui.panels.base import Panel, nothing_yet
from provfair_cli.tui.state.history import HistoryEntry, label
from provfair_cli.tui.state.plan import EditablePlan
from provfair_cli.tui.state.view import View
from provfair_cli.tui.styling.text import fitted, lines, plain

# As many as fit, from the left.
_METRICS = ("delta_e", "ndcg", "providers_shown", "provider_gini", "coverage", "recall")
_METRIC, _GATE, _MIN_NAME_WIDTH = 21, 8, 40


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
        metrics = metrics[: max((room - _MIN_NAME_WIDTH) // _METRIC, 2)]
        name_width = max(room - _METRIC * len(metrics), 12)
        titles = "".join(f"  {METRICS[name].label}".ljust(_METRIC) for name in metrics)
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
    text = Text()
    for name in metrics:
        cell = Text(f"  {METRICS[name].unit.text(entry.result.metrics[name])} ")
        if name in entry.result.differences:
            moved = change(entry.result, name)
            mark = MARK if entry.result.differences[name].significant else ""
            cell.append(f"{moved.text}{mark}", STYLES[moved.tone])
        cell.truncate(_METRIC, pad=True)
        text += cell
    verdicts = {None: ("", ""), True: ("  ✓ pass", "green"), False: ("  ✗ FAIL", "red")}
    return Text.assemble(text, verdicts[entry.passed])
