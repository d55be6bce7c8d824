"""The panels for the details: providers, slices, the explanation, and one user's list."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import zip_longest
from typing import Any, ClassVar

from rich.cells import cell_len
from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.message import Message
from textual.widgets import Static

from provfair.core.text import count, printable
from provfair.core.units import PERCENT, POINTS
from provfair.evaluation.findings import change_in_words
from provfair.evaluation.result import Result
from provfair.evaluation.summary import ProviderRow, SliceRow, summarize
from provfair.explanations.explain import Explanation
from provfair.pages.explain import explanation_page
from provfair.pages.page import Cell, Line, Page, PageTable, number
from provfair.pages.verdict import slices_table
from provfair_cli.tui.plan import PlanOutcome, in_form
from provfair_cli.tui.styling import (
    ACCENT,
    bar,
    fitted,
    heading,
    lines,
    page_text,
    plain,
    searched,
    table_lines,
)
from provfair_cli.tui.view import AppError, Explained, Slot, View, comparable_before, lists_labels, user_lists
from provfair_cli.tui.widgets import INDENT, Panel, Plot, Rows, TextPanel, nothing_yet

_NAME, _GROUP, _NUMBER = 22, 12, 10
_EXTRA_PLACES = 1  # Most providers have a tiny share.


_KEYS: dict[str, Callable[[ProviderRow], Any]] = {
    "Provider": lambda row: row.name.casefold(),
    "Group": lambda row: row.group or "",
    "Exposure": lambda row: row.after,
    "Before": lambda row: row.before,
    "After": lambda row: row.after,
    "Change": lambda row: row.change,
}
_WIDTHS = {"Provider": _NAME, "Group": _GROUP, "Change": _NUMBER + 1}
_WORDS = ("Provider", "Group")

_NO_SLICES = (
    f"Press 1, and name a column such as a market in {in_form('slice')}, or a log's {in_form('over')}."
)

_PLACE, _SCORE, _MOVE = 4, 8, 7


class ProviderPanel(Panel):
    BORDER_TITLE = "Providers"
    BINDINGS: ClassVar = [("b", "next_column"), ("v", "reverse")]

    @dataclass
    class Chosen(Message):
        provider: str

    _columns: Sequence[str] = (*_WORDS, "Exposure")
    _column, _descending = "", True
    _rows: Sequence[ProviderRow] = ()
    _outcome: PlanOutcome | None = None
    _every: Sequence[ProviderRow] = ()

    def compose(self) -> ComposeResult:
        yield Static()
        yield Rows()

    def on_mount(self) -> None:
        if self.id:
            self.border_subtitle = "Enter explain  / find  b sort by the next column  v reverse"

    def draw(self, view: View) -> None:
        outcome, table = view.outcome, self.query_one(Rows)
        # The cursor stays on its provider while the dial turns, unless it was left at the top.
        followed = self._rows[table.cursor].id if table.cursor else None
        if outcome is not self._outcome:
            self._outcome, self._every = outcome, summarize(outcome.evaluation).providers if outcome else ()
        self._columns = (
            *_WORDS,
            *(("Before", "After", "Change") if outcome and outcome.before else ("Exposure",)),
        )
        if self._column not in self._columns:
            self._column, self._descending = self._columns[-1], True
        rows = [row for row in self._every if not view.search or view.matches(row.id, row.name, row.group)]
        self._rows = rows = sorted(rows, key=_KEYS[self._column], reverse=self._descending)

        self.query_one(Static).update(self._heading() if rows else _why_none(view, bool(self._every)))
        if self._every:
            found = f"{len(rows):,} of " if view.search else ""
            self.border_title = f"Shares of all exposure, for {found}{count(len(self._every), 'provider')}"
        value = _KEYS[self._columns[-1]]
        largest = max((abs(value(row)) for row in self._every), default=0) or 1
        cursor = next((place for place, row in enumerate(rows) if row.id == followed), 0) if followed else 0
        table.fill(len(rows), lambda place: self._line(rows[place], value(rows[place]) / largest), cursor)

    def action_next_column(self) -> None:
        self._sort(self._columns[(self._columns.index(self._column) + 1) % len(self._columns)])

    def action_reverse(self) -> None:
        self._sort(self._column)

    def on_rows_chosen(self, event: Rows.Chosen) -> None:
        self.post_message(self.Chosen(self._rows[event.place].id))

    def on_click(self, event: events.Click) -> None:
        x, y = event.screen_offset - self.content_region.offset
        edge = INDENT
        for name in self._columns:
            if y == 0 and edge <= x < edge + _width(name):
                self._sort(name)
            edge += _width(name)

    def _sort(self, column: str) -> None:
        self._descending = not self._descending if column == self._column else column not in _WORDS
        self._column, self.query_one(Rows).cursor = column, 0
        if self.view:
            self.draw(self.view)

    def _heading(self) -> Text:
        heading = Text(" " * INDENT, "bold")
        for name in self._columns:
            title = f"{name} {'▼' if self._descending else '▲'}" if name == self._column else name
            heading += title.ljust(_width(name)) if name in _WORDS else title.rjust(_width(name))
        return heading

    def _line(self, row: ProviderRow, part: float) -> Text:
        text = Text.assemble(fitted(row.name, _NAME - 1), " ", fitted(row.group or "–", _GROUP))
        style = ACCENT
        for name in self._columns[len(_WORDS) :]:
            if name == "Change":
                style = "green" if part > 0 else "red" if part < 0 else "dim"
                text.append(POINTS.text(row.change, True, _EXTRA_PLACES).rjust(_width(name)), style)
            else:
                text.append(PERCENT.text(_KEYS[name](row), extra=_EXTRA_PLACES).rjust(_NUMBER))
        room = self.size.width - text.cell_len - INDENT - 3
        return Text.assemble(text, " ", (bar(abs(part), max(room, 1)), style))


def _width(column: str) -> int:
    return _WIDTHS.get(column, _NUMBER)


def _why_none(view: View, has_providers: bool) -> Text:
    if view.outcome is None:
        return nothing_yet(view)
    if has_providers:
        return Text("No provider's name, id or group holds that text.", "dim")
    has_form = any(field.name == "providers" for field in view.pipeline.plan.fields("data"))
    remedy = " Press 1 to give a table that does." if has_form else ""
    return Text(f"No column names the providers.{remedy}", "dim")


class SlicePanel(Panel):
    @dataclass
    class Chosen(Message):
        title: str
        page: Page

    _outcome: PlanOutcome | None = None
    _log: Sequence[SliceRow] = ()
    _rows: Sequence[SliceRow] = ()

    def compose(self) -> ComposeResult:
        yield Static(id="slice-heading")
        yield Rows()
        yield Static(id="slice-change")
        yield Plot()

    def draw(self, view: View) -> None:
        rows, heading = self.query_one(Rows), self.query_one("#slice-heading", Static)
        outcome, current = view.outcome, self._rows[rows.cursor].name if self._rows else None
        if outcome is not self._outcome:
            self._outcome = outcome
            self._log = summarize(outcome.evaluation).slices.get(outcome.result.name, ()) if outcome else ()
        self._rows = [row for row in _listed(self._log) if view.matches(row.name)]
        if outcome and self._rows:
            noun = str(outcome.evaluation.over) if self._rows[0].period else "slice"
            table = _marked_table(outcome.result, self._rows, noun)
            titles, line = table_lines(table, self.size.width - INDENT - 1)
            names = [row.name for row in self._rows]
            rows.fill(len(names), line, names.index(current) if current in names else 0)
            heading.update(Text(" " * INDENT) + titles)
            self.border_title = count(len(names), noun) + (", worst first" if noun == "slice" else "")
        else:
            rows.fill(0, lambda place: Text())
            missing = "No slice holds that text." if self._log else _NO_SLICES
            heading.update(Text(missing, "dim") if outcome else nothing_yet(view))
            self.border_title = "Slices"
        has_periods = any(row.period or row.periods for row in self._rows)
        self.set_class(has_periods, "with-trend")
        keys = "↑↓ trend  Enter each period  / find" if has_periods else "/ find"
        self.border_subtitle = keys if self._log and self.id else ""
        self.call_after_refresh(self.on_rows_moved)  # The plot has its size only after a refresh.

    def on_rows_moved(self) -> None:
        if self._outcome is None or not self.has_class("with-trend"):
            return
        row = self._rows[self.query_one(Rows).cursor]
        series = self._over_time(row)
        named = [(scope.by, scope.group) for scope in self._outcome.evaluation.scopes if scope.group]
        changes = [change for change in row.changes if not named or (change.attribute, change.group) in named]
        said = Text("No shift stands out.", "dim")
        if change := min(changes, key=lambda change: change.since != row.period, default=None):
            by, group = change.attribute, change.group
            said = plain(change_in_words(change), "yellow")
        elif named:
            by, group = named[0]
        else:
            by = series.attribute
            group = series.worst.name if series.worst else next(iter(series.groups[by]))
        title = f"Exposure of {group} in {series.name if series.slice else 'all lists'}, and its target"
        self.query_one("#slice-change", Static).update(Text("\n").join([plain(title, "bold"), said]))
        marked = row.period or (change.since if change else None)
        _draw_trend(self.query_one(Plot), series.periods, by, group, marked)

    def on_rows_chosen(self, event: Rows.Chosen) -> None:
        series = self._over_time(self._rows[event.place])
        if self._outcome and series.periods:
            page: Page = [
                *(Line(change_in_words(change), "warning") for change in series.changes),
                _marked_table(self._outcome.result, series.periods, str(self._outcome.evaluation.over)),
            ]
            self.post_message(self.Chosen(series.name, page))

    def _over_time(self, row: SliceRow) -> SliceRow:
        """A period's trend is that of the whole log, so that its group stays the same as the cursor moves."""
        return self._log[-1] if row.period else row


def _listed(log: Sequence[SliceRow]) -> Sequence[SliceRow]:
    """The slices, with the whole log if it has a trend. A log that is only cut by time lists its periods."""
    if not log:
        return ()
    *slices, whole = log
    return log if slices and whole.periods else slices or whole.periods


def _marked_table(result: Result, rows: Sequence[SliceRow], noun: str) -> PageTable:
    """The command's table, with a mark on each row that fails the gate, or has a period that does."""
    table, marked = slices_table(result, rows, noun.capitalize()), []
    for row, (_, *rest) in zip(rows, table.rows, strict=True):
        name = row.period or row.name
        marked.append([Cell(f"✗ {name}", "bad") if row.failed else Cell(name), *rest])
    return replace(table, rows=marked)


def _draw_trend(plot: Plot, periods: Sequence[SliceRow], by: str, group: str, marked: str | None) -> None:
    figures = {date.fromisoformat(str(row.period)): row.groups[by][group] for row in periods}
    shares = {day.toordinal(): row["exposure"] for day, row in figures.items() if row["exposure"] is not None}
    target = next(iter(figures.values()))["target"] or 0
    days = [day.toordinal() for day in figures]
    plot.frame(days, [target, *shares.values()], "date", "share")
    plot.level(target)
    plot.line(list(shares), list(shares.values()))
    if marked and (day := date.fromisoformat(marked).toordinal()) in shares:
        plot.mark(day, shares[day], "●", "warning")


class ExplainPanel(TextPanel):
    """The `first` panel has the lists before, if there are any. The second then has those on screen."""

    def __init__(self, first: bool) -> None:
        super().__init__()
        self._is_first = first

    def inputs(self, view: View) -> tuple[object, ...]:
        return view.explained, view.search

    def text(self, view: View, width: int) -> Text:
        # While the dial turns, the last explanation stays until the next is ready.
        outcome, explained = view.explained or (None, None)
        if outcome is None or not isinstance(explained, Explained):
            return _waiting(view, explained) if self._is_first else Text()
        before, after = lists_labels(outcome)
        if explained.before is None:
            title, explanation = after, explained.after if self._is_first else None
        elif self._is_first:
            title, explanation = f"Before: {before}", explained.before
        else:
            title, explanation = f"After: {after}", explained.after
        if explanation is None:
            return Text()
        page = searched(_page(explanation), view.search) or [Line("No row holds that text.", "faint")]
        return lines(heading(title, width), page_text(page, width))


class FixHint(TextPanel):
    def inputs(self, view: View) -> tuple[object, ...]:
        return (view.explanation,)

    def text(self, view: View, width: int) -> Text:
        if view.outcome is None or not isinstance(view.explanation, Explained):
            return Text("Explaining…" if view.outcome and not view.explanation else "", "dim")
        return Text(_hint(view.outcome, view.explanation), "dim")


def _hint(outcome: PlanOutcome, explained: Explained) -> str:
    hints = ["Enter on a row of Providers explains one."] if outcome.run.catalog.providers else []
    if outcome.plan.is_audit:
        hints.insert(0, "f re-ranks a table of scores.")
    elif explained.fixes:
        hints.insert(
            0, f"f offers {len(explained.fixes)} fixes." if explained.fixes[1:] else "f offers a fix."
        )
    return " ".join(hints)


def _waiting(view: View, error: AppError | Explained | None) -> Text:
    return nothing_yet(view) if view.outcome is None else plain(f"✗ {error}" if error else "", "red")


def _page(explanation: Explanation) -> Page:
    """Without the notes, which Results has."""
    notes = set(explanation.notes)
    page = explanation_page(explanation, verdict_first=True)
    return [element for element in page if not (isinstance(element, Line) and element.text in notes)]


class UserLists(TextPanel):
    BORDER_TITLE = "One user"

    def inputs(self, view: View) -> tuple[object, ...]:
        return view.outcome, view.user

    def text(self, view: View, width: int) -> Text:
        if view.outcome is None or view.user is None:
            return nothing_yet(view)
        run, user = view.outcome.run, view.user
        if run.log and run.log.by_row:
            return Text("Each row of this log is one impression, so it has no whole lists.", "dim")
        is_pair = comparable_before(view.outcome) is not None
        whose = (
            "Request" if run.log and run.log.unit == "request" else "A list of user" if run.log else "User"
        )
        self.border_title = plain(f"{whose} {run.users[user]}")
        self.border_subtitle = f"n next{' changed' if is_pair else ''}  p previous  / find"
        before, after = user_lists(view.outcome, user)
        if not (before or after):
            return Text("This user has no list.", "dim")
        slots = [*before, *after]
        ids, groups = (max(map(cell_len, names)) for names in zip(*map(_names, slots), strict=True))
        room = max(width // (2 if is_pair else 1) - _PLACE - _SCORE - _MOVE - 1, 8)
        ids = min(max(ids + 1, 5), max(room - groups, room // 2))
        groups = min(groups, room - ids)
        half = _PLACE + ids + 1 + groups + _SCORE + _MOVE
        gap = " " * min(max(width - 2 * half, 0), 4)
        rows = [Text(f"{'':{_PLACE}}{'before':{half}}{gap}after", "bold")] if is_pair else []
        for was, now in zip_longest(before, after if is_pair else ()):
            left = _slot(was, ids, groups, is_after=False) if was else Text(" " * half)
            rows.append(Text.assemble(left, gap, _slot(now, ids, groups, is_after=True) if now else ""))
        return lines(*rows)


def _names(slot: Slot) -> tuple[str, str]:
    return printable(slot.item), printable("|".join(slot.groups) or "–")


def _slot(slot: Slot, id_width: int, group_width: int, is_after: bool) -> Text:
    (item, groups), (move, style) = _names(slot), _move(slot, is_after)
    return Text.assemble(
        (f"{slot.after if is_after else slot.before:>{_PLACE - 1}} ", "dim"),
        fitted(item, id_width, style),
        " ",
        fitted(groups, group_width),
        (f"{'' if slot.score is None else number(slot.score):>{_SCORE}}", "dim"),
        (f"  {move:{_MOVE - 2}}", style),
    )


def _move(slot: Slot, is_after: bool) -> tuple[str, str]:
    if slot.after is None:
        return "− out", "red"
    if slot.before is None:
        return "+ new", "bold green"
    if not is_after or slot.before == slot.after:
        return "", ""
    places = slot.before - slot.after
    return (f"↑ {places}", "green") if places > 0 else (f"↓ {-places}", "yellow")
