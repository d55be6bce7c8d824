"""A table with the columns that the reader recognised, to be corrected before anything runs."""

from collections.abc import Iterator
from functools import partial
from typing import ClassVar, get_args

from textual import work
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.screen import Screen
from textual.widget import Widget
from textual.widgets import Footer, Select, Static

from provfair.core.options import each
from provfair.data.groups import POPULARITY
from provfair.data.log import Period
from provfair.io.providers.columns import GROUPS
from provfair.io.tables.columns import ROLES
from provfair.io.tables.names import name_match
from provfair.pipeline.stages import Options
from provfair_cli.tui.dialogs.fields import Dropdown
from provfair_cli.tui.dialogs.files import FilePicker
from provfair_cli.tui.dialogs.form import Edit, StageForm
from provfair_cli.tui.state.background import in_background
from provfair_cli.tui.state.errors import AppError
from provfair_cli.tui.state.plan import EditablePlan, TableContent
from provfair_cli.tui.state.preview import Previewer, TablePreview, corrected
from provfair_cli.tui.styling.sample import column_label, sample_rows
from provfair_cli.tui.styling.text import plain, shortened

_KINDS: dict[TableContent, str] = {
    "lists": "lists or a log, to audit",
    "scores": "scores, to re-rank",
    "interactions": "interactions, to train on",
}
_SIDE_TABLES = {
    "providers": "items with their providers or groups",
    "attributes": "providers with their groups",
}
_WITHOUT_PROVIDERS = {
    "interactions": "Without it, the groups are popular items and the rest.",
    "scores": "Scores need it, unless [b]m[/] gives training interactions to measure popularity on.",
    "lists": "Lists need it, unless [b]m[/] gives training interactions to measure popularity on.",
}
_CHOICE_WIDTH = 19
_SECONDS_TO_RETRY = 0.1


class PreviewScreen(Screen[Edit | None]):
    BINDINGS: ClassVar = [
        ("r", "accept(True)", "Run"),
        ("p", "pick('providers')", "Providers"),
        ("a", "pick('attributes')", "Attributes"),
        ("m", "more", "More options"),
        ("w", "accept(False)", "Open only"),
        ("escape", "dismiss", "Back"),
    ]

    def __init__(
        self, path: str, options: dict[TableContent, Options], kind: TableContent | None = None
    ) -> None:
        """`options` are those to start from, for each kind that the table may be. `kind` spares the guess."""
        super().__init__()
        self._path, self._first_options = path, options
        self._kind = kind
        self._options = options[kind or "interactions"]
        self._previewer = Previewer()
        self._previews: list[TablePreview] = []
        self._roles: dict[Widget, tuple[TablePreview, str]] = {}

    def compose(self) -> ComposeResult:
        yield Static("[b]provfair[/]  Are these the right columns? ↑↓ move, ← → change.", id="title")
        yield VerticalScroll(Static(plain(f"Reading {self._path}…")), can_focus=False)
        yield Footer(compact=True, show_command_palette=False)

    def on_mount(self) -> None:
        self._read()

    def on_select_changed(self, event: Select.Changed) -> None:
        value = str(event.value)
        if event.select.id == "kind" and value != self._kind:
            self._kind = next(kind for kind in _KINDS if kind == value)
            self._options = {**self._first_options[self._kind], **self._options}
            self._read()
        elif event.select.id in ("slice", "over") and value != self._cut(event.select.id):
            chosen = tuple(filter(None, value.split("\n"))) if event.select.id == "slice" else value or None
            self._options = {**self._options, event.select.id: chosen}
            self._read()
        elif event.select in self._roles:
            preview, role = self._roles[event.select]
            if value != self._column_of(preview, role):
                self._options = corrected(self._options, preview.kind, role, value or None)
                self._read()

    def action_pick(self, option: str) -> None:
        def take(path: str | None) -> None:
            if path:
                self._options = {**self._options, option: path}
                self._read()

        if option == "attributes" and not self._options.get("providers"):
            self.notify("Attributes describe providers: first press p for the table of items and providers.")
        else:
            self.app.push_screen(FilePicker(f"The table of {_SIDE_TABLES[option]}", self._path), take)

    def action_more(self) -> None:
        def take(edit: Edit | None) -> None:
            if edit:
                self._options = edit.plan["data"]
                # If the table was unreadable, its kind has yet to be guessed.
                if not self._previews[0].columns:
                    self._kind, self._first_options = None, dict.fromkeys(self._first_options, self._options)
                self._read()

        if self._kind and self._previews:
            plan, error = self._plan(), self._problem
            faulty = error.fields(plan, "data").get("data") if error else None
            self.app.push_screen(StageForm(plan, "data", {}, error, faulty, action="preview"), take)

    def action_accept(self, run_now: bool) -> None:
        if any(worker.node is self and not worker.is_finished for worker in self.workers):
            self.set_timer(_SECONDS_TO_RETRY, partial(self.action_accept, run_now))
        elif self._problem:
            self.notify(str(self._problem), title="Fix this first", severity="error")
        elif self._kind and self.is_active:
            self.dismiss(Edit(self._plan(), run_now))

    @property
    def _problem(self) -> AppError | None:
        return next((preview.problem for preview in self._previews if preview.problem), None)

    def _plan(self) -> EditablePlan:
        assert self._kind is not None
        return EditablePlan.of_table(self._kind, self._path, self._options)

    @work(exclusive=True)
    async def _read(self) -> None:
        try:
            if self._kind is None:
                kind = await in_background(lambda _: self._previewer.kind_of(self._path, self._options))
                options = self._first_options[kind]
                if kind == "lists":
                    options = await in_background(lambda _: self._previewer.with_periods(self._path, options))
                self._kind, self._options = kind, options
            read = partial(self._previewer.previews, self._path, self._kind, self._options)
            self._previews = await in_background(lambda _: read())
        except AppError as error:
            self._kind = self._kind or "interactions"
            self._previews = [TablePreview(self._path, "interactions", problem=error)]
        # Drawing waits its turn among the keys, so that no key can close the screen halfway through.
        self.call_later(self._draw)

    async def _draw(self) -> None:
        body = self.query_one(VerticalScroll)
        focused = self.focused.id if self.focused else None
        self._roles = {}
        async with body.batch():
            await body.remove_children()
            await body.mount_all(self._sections())
        for choice in self.query(f"#{focused or 'kind'}"):
            choice.focus()

    def _sections(self) -> Iterator[Widget]:
        kind = Dropdown({str(kind): text for kind, text in _KINDS.items()}, str(self._kind), "kind")
        yield Horizontal(Static("It holds", classes="role"), kind, classes="roles")
        if cuts := list(self._cuts()):
            yield Horizontal(*cuts, classes="roles")
        yield from map(self._section, self._previews)
        if len(self._previews) == 1:
            hint = f"Press [b]p[/] to add the table of {_SIDE_TABLES['providers']}."
            yield Static(f"{hint} {_WITHOUT_PROVIDERS[str(self._kind)]}", classes="hint")

    def _cuts(self) -> Iterator[Widget]:
        """How to cut a log. Several columns to slice by are one choice, with a line for each."""
        if self._kind != "lists" or not (preview := self._previews[0]).columns:
            return
        columns = [name for name in preview.sliceable if preview.roles.get(name, "slice") == "slice"]
        slices = ["", *columns, "\n".join(columns), self._cut("slice")]
        periods = (
            ["", *get_args(Period)]
            if self._cut("over") or any(name_match(name, "time") for name in preview.columns)
            else [""]
        )
        for name, label, values in ("slice", "Slice by", slices), ("over", "Period", periods):
            if any(values):
                choices = {value: value.replace("\n", ", ") or "(none)" for value in values}
                yield from (Static(label, classes="role"), Dropdown(choices, self._cut(name), name))

    def _cut(self, name: str) -> str:
        return "\n".join(each(self._options.get(name)))

    def _section(self, preview: TablePreview) -> Widget:
        parts: list[Widget] = [Static(plain(line)) for line in preview.summary]
        if preview.problem:
            parts.append(Static(plain(f"✗ {preview.problem}"), classes="problem"))
        is_ungrouped = preview.column_of("provider") and not (
            self._column_of(preview, GROUPS) or self._options.get("attributes")
        )
        if is_ungrouped or (preview.problem and "attributes" in preview.problem.options):
            parts.append(Static("If the groups are in a table of their own, press a.", classes="hint"))
        if preview.columns:
            choices = list(self._choices(preview))
            step = 2 * ((self.app.size.width - 4) // _CHOICE_WIDTH or 1)
            rows = [Horizontal(*choices[n : n + step], classes="roles") for n in range(0, len(choices), step)]
            n_rows = max((self.app.size.height - 4) // len(self._previews) - 4 - len(rows), 2)
            parts += rows
            parts.append(Static(sample_rows(preview, n_rows), classes="sample"))
        section = Vertical(*parts, classes="table")
        lead = f"{preview.kind.capitalize()}: " if preview.kind in _SIDE_TABLES else ""
        section.border_title = plain(lead + shortened(preview.name, 56))
        if preview.size:
            section.border_subtitle = plain(preview.extent)
        return section

    def _choices(self, preview: TablePreview) -> Iterator[Widget]:
        holds_groups = preview.kind in _SIDE_TABLES and preview is self._previews[-1]
        # The rarer roles show only where a column's name suggests them, so that the row fits the screen.
        usual, rarer = ROLES[preview.kind][:4], ROLES[preview.kind][4:]
        unused = (
            ("pinned",) if self._kind == "lists" else ("time", "click") if preview.kind == "lists" else ()
        )
        suggested = (
            role
            for role in rarer
            if preview.column_of(role) or any(name_match(name, role) for name in preview.columns)
        )
        roles = [*usual, *(role for role in suggested if role not in unused)]
        for role in (*roles, GROUPS) if holds_groups else roles:
            column = self._column_of(preview, role)
            choices = {"": "(none)"} | {name: column_label(name) for name in preview.columns}
            if role == GROUPS:
                choices[POPULARITY] = "(popularity)"
            choices.setdefault(column, column)
            choice = Dropdown(choices, column, f"{preview.kind}-{role}")
            self._roles[choice] = preview, role
            yield from (Static(role, classes="role"), choice)

    def _column_of(self, preview: TablePreview, role: str) -> str:
        asked = each(self._options.get("by")) if role == GROUPS else ()
        return ", ".join(asked) if len(asked) > 1 else preview.column_of(role) or "".join(asked)
