"""A table's first rows with the role that the reader gives each column, and the screen to correct them on."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter
from typing import Any, ClassVar, get_args

import numpy as np
from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.screen import Screen
from textual.widget import Widget
from textual.widgets import Footer, Select, Static

from provfair.api.common import DEFAULT_K
from provfair.core.errors import ProvfairError
from provfair.core.options import each, take
from provfair.core.text import count
from provfair.data.arrays import Floats
from provfair.data.groups import POPULARITY
from provfair.data.ranked import LogOptions, Period
from provfair.io.ids import combined
from provfair.io.interactions import InteractionSchema
from provfair.io.layout import Layout
from provfair.io.lists.schema import KEY, ListSchema, Purpose
from provfair.io.providers.columns import GROUPS
from provfair.io.providers.read import read_providers
from provfair.io.tables.columns import ROLES, Columns, by_position
from provfair.io.tables.names import is_position, name_match
from provfair.io.tables.options import PAIR_KINDS, Kind, TableOptions
from provfair.io.tables.read import HEAD_ROWS, SchemaType, read_head, read_table
from provfair.io.tables.table import Evidence, Table
from provfair.pipeline.plan import Options
from provfair.pipeline.workspace import log_of
from provfair_cli.tui.forms import Dropdown, Edit, FilePicker, StageForm
from provfair_cli.tui.plan import EditablePlan, TableContent
from provfair_cli.tui.runner import in_background
from provfair_cli.tui.styling import ACCENT, fitted, lines, plain, shortened
from provfair_cli.tui.view import AppError

_ROWS_SHOWN, _ROWS_CHECKED = 8, 20_000
_MAX_RATINGS, _MAX_SLICES_OFFERED = 21, 50
_PARSING_OPTIONS = attrgetter(
    "encoding", "separator", "header", "layout", "sheet", "where", "dates", "decimal"
)

_MAX_CELL_WIDTH = 22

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


@dataclass(frozen=True)
class TablePreview:
    """`roles` are by column, `problem` is the error in reading, and `sliceable` columns have few values."""

    name: str
    kind: Kind
    form: str = ""
    size: int = 0
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    roles: Mapping[str, str] = field(default_factory=dict)
    problem: AppError | None = None
    sliceable: Sequence[str] = ()
    summary: Sequence[str] = ()

    @property
    def extent(self) -> str:
        """Only the head of a table of lists or interactions is read."""
        is_cut = self.kind in PAIR_KINDS and self.size == HEAD_ROWS
        return f"{'the first ' if is_cut else ''}{count(self.size, 'row')}, {self.form}"

    @property
    def is_log(self) -> bool:
        return "request" in self.roles.values() or any(map(is_position, self.roles))

    def column_of(self, role: str) -> str:
        """Several columns of groups are joined by commas, as in `--by`."""
        return ",".join(column for column, found in self.roles.items() if found == role)


class Previewer:
    """Parses the head of each file once, however often its columns are corrected."""

    def __init__(self) -> None:
        self._tables: dict[tuple[Any, ...], Table] = {}

    def kind_of(self, path: str, options: Options) -> TableContent:
        """Guess what a table holds. Lists are audited if they were shown, or cannot be re-ranked."""
        settings = take(TableOptions, dict(options))
        try:
            table = self._table(path, settings)
        except ProvfairError:
            return "interactions"
        try:
            detect = partial(ListSchema.detect, purpose=Purpose(log=LogOptions()))
            schema, rows = _tried(table, settings.named("lists"), detect)
        except ProvfairError:
            return "lists" if any(map(is_position, table.columns)) else "interactions"
        is_ranked, is_scored = "rank" in schema.numbers, "score" in rows.values
        if schema.keys.by_row or (is_ranked and (schema.ranks_are_positions or not is_scored)):
            return "lists"
        if not (is_ranked or "distance" in schema.numbers or _are_scores(schema, rows.values.get("score"))):
            return "interactions"
        lists = combined(rows.users.hashes(), *([rows.values[KEY].view("u8")] if KEY in rows.values else []))
        return "scores" if np.unique(lists, return_counts=True)[1].max() > DEFAULT_K else "lists"

    def with_periods(self, path: str, options: Options) -> Options:
        """A log is cut by day, if it has times and nothing else was asked for."""
        by_day = {"over": "day", **options}
        preview = self.previews(path, "lists", by_day)[0]
        return by_day if preview.is_log and not preview.problem else options

    def previews(self, path: str, kind: TableContent, options: Options) -> list[TablePreview]:
        """The table, then the provider and attribute tables if the options name them."""
        settings = take(TableOptions, dict(options))
        main: Kind = "interactions" if kind == "interactions" else "lists"
        previews = self._read_together({main: path}, settings, options if kind == "lists" else None)
        if len(each(options.get("providers"))) > 1:
            previews += self._several_provider_tables(settings)
        elif options.get("providers"):
            sides: tuple[Kind, ...] = ("providers", "attributes")
            previews += self._read_together({s: options[s] for s in sides if options.get(s)}, settings)
        return previews

    def _several_provider_tables(self, settings: TableOptions) -> list[TablePreview]:
        """One choice of column would apply to them all, so they are only described."""
        try:
            providers = read_providers(settings)
        except ProvfairError as error:
            return [TablePreview("several tables", "providers", problem=AppError.of(error))]
        summary = [report.summary[0] for report in (providers.reports if providers else ())]
        return [TablePreview("several tables", "providers", summary=summary)]

    def _read_together(
        self, paths: Mapping[Kind, str], settings: TableOptions, audit: Options | None = None
    ) -> list[TablePreview]:
        """`audit` are the options of lists that are to be measured, not re-ranked."""
        previews, tables = [], {}
        for kind, path in paths.items():
            try:
                tables[kind] = self._table(path, settings, kind)
                previews.append(_partial_preview(tables[kind], kind, settings))
            except ProvfairError as error:
                previews.append(TablePreview(path, kind, problem=AppError.of(error)))
        if any(preview.problem for preview in previews):
            return previews
        try:
            roles = _roles(tables, settings, audit)
        except ProvfairError as error:
            return [*previews[:-1], replace(previews[-1], problem=AppError.of(error))]
        return [replace(preview, roles=found) for preview, found in zip(previews, roles, strict=True)]

    def _table(self, path: str, settings: TableOptions, kind: Kind = "lists") -> Table:
        key = path, kind, _PARSING_OPTIONS(settings)
        if key not in self._tables:
            # The labels of all its rows decide how a provider table is read, so it is read whole.
            read = read_head if kind in PAIR_KINDS else read_table
            self._tables[key] = read(path, settings, kind)
        return self._tables[key]


def corrected(options: Options, kind: Kind, role: str, column: str | None) -> dict[str, Any]:
    """The options with a column chosen for a role of one table. None is for no column.

    A role that had been given that column is left to the reader again.
    """
    if role == GROUPS:
        return {**options, "by": column}
    kept = [
        choice
        for choice in options.get("column", ())
        if not choice.startswith(f"{kind}.{role}=")
        and not (choice.startswith(f"{kind}.") and choice.partition("=")[2] == column)
    ]
    return {**options, "column": (*kept, f"{kind}.{role}={column or 'none'}")}


def _roles(
    tables: Mapping[Kind, Table], settings: TableOptions, audit: Options | None
) -> list[Mapping[str, str]]:
    """What the reader makes of the main table's head, or of the provider and attribute tables."""
    if "lists" in tables:
        purpose = Purpose() if audit is None else Purpose(audit.get("compare"), log_of(audit))
        detect = partial(ListSchema.detect, purpose=purpose)
        return [_tried(tables["lists"], settings.named("lists"), detect)[0].columns.roles]
    if "interactions" in tables:
        timed = partial(InteractionSchema.detect, timed=True)
        return [
            _tried(tables["interactions"], settings.named("interactions", "train"), timed)[0].columns.roles
        ]
    sides = replace(settings, providers=tables["providers"], attributes=tables.get("attributes"))
    providers = read_providers(sides)
    assert providers is not None
    return [report.roles for report in providers.reports]


def _tried(
    head: Table, options: TableOptions, detect: Callable[[Table, TableOptions], SchemaType]
) -> tuple[SchemaType, Any]:
    """The head's schema and rows. A head that is the whole table is judged as the reader will judge it."""
    schema = detect(head, options)
    rows = schema.parse(head, evidence := Evidence())
    if len(head) < HEAD_ROWS and not evidence.settled():
        schema = schema.revised(head, evidence)
    return schema, rows


def _partial_preview(table: Table, kind: Kind, settings: TableOptions) -> TablePreview:
    """A preview with only the unambiguous roles, to show if the reader fails before it has found all."""
    size = len(table)
    if kind in ("lists", "interactions"):  # the roles are those of the table with one row for each item
        with suppress(ProvfairError):
            table = Layout.of(head := table.head(_ROWS_CHECKED), kind, settings).reshaped(head)
    columns, usual = Columns(table, kind, settings), by_position(table, *ROLES[kind][:2])
    for role in ROLES[kind]:
        if len(found := columns.candidates(role, [usual.get(role)])) == 1:
            columns.roles.setdefault(found[0], role)
    rows = [["" if cell is None else str(cell) for cell in row] for row in table.cells[:_ROWS_SHOWN].rows()]
    few = [
        name
        for name in table.columns
        if kind == "lists" and name not in columns.roles and _has_few_values(table, name)
    ]
    return TablePreview(table.name, kind, table.form, size, table.columns, rows, columns.roles, sliceable=few)


def _has_few_values(table: Table, column: str) -> bool:
    cells = table.cells[column].head(_ROWS_CHECKED)
    return not cells.dtype.is_nested() and cells.n_unique() <= _MAX_SLICES_OFFERED


def _are_scores(schema: ListSchema, scores: Floats | None) -> bool:
    """Whether a column's numbers are too varied to be ratings."""
    if scores is None:
        return False
    name, is_headed = schema.numbers["score"], schema.source.headed
    if is_headed and name_match(name, "rating") > name_match(name, "score"):
        return False
    return bool((scores * 2 % 1 != 0).any()) or (is_headed and len(set(scores)) > _MAX_RATINGS)


def sample_rows(preview: TablePreview, n_rows: int) -> Text:
    """The first rows. The columns in use come first, so that a wide table cannot push them out of sight."""
    shown = preview.rows[:n_rows]
    order = sorted(enumerate(preview.columns), key=lambda pair: pair[1] not in preview.roles)
    rows = [Text() for _ in range(len(shown) + 2)]
    for place, name in order[:20]:
        role = preview.roles.get(name)
        cells = [f"↓ {role}" if role else "not used", column_label(name), *(row[place] for row in shown)]
        width = min(max(plain(cell).cell_len for cell in cells), _MAX_CELL_WIDTH)
        styles = [f"bold {ACCENT}", "bold"] + [""] * len(shown) if role else ["dim"] * len(cells)
        for row, cell, style in zip(rows, cells, styles, strict=True):
            row.append(fitted(cell, width, style) + "   ")
    return lines(*rows)


def column_label(column: str) -> str:
    return f"col. {column}" if column.isdigit() else column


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
        """How to cut the lists. Several columns to slice by are one choice, with a line for each."""
        if self._kind == "interactions" or not (preview := self._previews[0]).columns:
            return
        columns = [name for name in preview.sliceable if preview.roles.get(name, "slice") == "slice"]
        slices = ["", *columns, "\n".join(columns), self._cut("slice")]
        periods = (
            ["", *get_args(Period)]
            if self._kind == "lists"
            and (self._cut("over") or any(name_match(name, "time") for name in preview.columns))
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
        lacks_groups = is_ungrouped or (preview.problem and "attributes" in preview.problem.options)
        if lacks_groups and preview.column_of("item"):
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
