"""The main screen: the stages above, the tabs of panels in the middle, and the keys that work them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Container, Horizontal, Vertical, VerticalScroll
from textual.message import Message
from textual.screen import Screen
from textual.widget import Widget
from textual.widgets import ContentSwitcher, Footer, Static, Tab, Tabs

from provfair.core.errors import InputError
from provfair.metrics.registry import METRICS
from provfair.pipeline.plan import PIPELINE_ORDER, Options
from provfair_cli.tui.detail_panels import ExplainPanel, FixHint, ProviderPanel, SlicePanel, UserLists
from provfair_cli.tui.dialogs import CommandDialog, PageDialog, ProviderDialog, SaveDialog
from provfair_cli.tui.forms import Ask, Dialog, Edit, SearchBar, StageForm
from provfair_cli.tui.outputs import Output, Script, outputs_of
from provfair_cli.tui.plan import EditablePlan, Pipeline, PlanOutcome, TableContent, resolved_defaults
from provfair_cli.tui.progress_panels import (
    EPOCH_METRICS,
    Notes,
    StageStrip,
    TrainingPlot,
    TrainingTable,
    status_line,
)
from provfair_cli.tui.result_panels import Bars, Compare, FrontierPlot, FrontierTable, Metrics, VerdictPanel
from provfair_cli.tui.runner import StageRunner
from provfair_cli.tui.styling import plain, shortened
from provfair_cli.tui.view import View, next_user, user_number
from provfair_cli.tui.widgets import Panel, nothing_yet

VIEWS = ("results", "explain", "trade-off", "compare", "user", "providers", "training", "notes")
AUDIT_VIEWS = ("results", "explain", "slices", "providers", "user", "notes")

Keys = Mapping[str, Sequence[Binding]]

_SECONDS_PER_FRAME = 0.15


class _Tabs(Tabs, can_focus=False):
    """The arrow keys belong to the dial."""


class Views(Vertical):
    class Switched(Message):
        """Another view is on screen."""

    def __init__(self, plan: EditablePlan) -> None:
        super().__init__()
        self._is_audit = plan.is_audit
        names = AUDIT_VIEWS if plan.is_audit else VIEWS
        self.names = [name if name != "training" or plan.applies("train") else "slices" for name in names]

    def compose(self) -> ComposeResult:
        yield _Tabs(*(Tab(name.capitalize(), id=f"tab-{name}") for name in self.names))
        yield ContentSwitcher(*map(self._view, self.names), initial="results")

    def _view(self, name: str) -> Widget:
        match name:
            case "results":
                main = VerticalScroll(VerdictPanel(), Bars(classes="when-small"), Metrics(), id="metrics")
                more: list[Widget] = (
                    [ProviderPanel(), SlicePanel()] if self._is_audit else [FrontierPlot(), UserLists()]
                )
                return Horizontal(main, Vertical(Bars(), *more, id="beside"), id=name)
            case "explain":
                pair = Container(ExplainPanel(first=True), ExplainPanel(first=False))
                return Vertical(VerticalScroll(pair), FixHint(), id=name)
            case "trade-off":
                return Horizontal(FrontierPlot(), VerticalScroll(FrontierTable()), id=name)
            case "training":
                plots = Horizontal(*map(TrainingPlot, EPOCH_METRICS))
                return Vertical(plots, VerticalScroll(TrainingTable()), id=name)
            case "user" | "notes":
                return VerticalScroll(UserLists() if name == "user" else Notes(), id=name)
        return {"compare": Compare, "providers": ProviderPanel, "slices": SlicePanel}[name](id=name)

    @property
    def current(self) -> str:
        return self.query_one(Tabs).active.removeprefix("tab-") or self.names[0]

    def shows(self, name: str) -> bool:
        """Whether a view is on screen: by itself or, on a large screen, beside the results."""
        is_beside = name in ("trade-off", "user") and not self._is_audit and self.query_one("#beside").display
        return self.current == name or (self.current == "results" and is_beside)

    def open(self, name: str) -> None:
        self.query_one(Tabs).active = f"tab-{name}"

    def step(self, steps: int) -> None:
        self.open(self.names[(self.names.index(self.current) + steps) % len(self.names)])

    def on_tabs_tab_activated(self) -> None:
        self.query_one(ContentSwitcher).current = self.current
        parts = self.query_one(f"#{self.current}").walk_children(Widget, with_self=True)
        self.screen.set_focus(next((part for part in parts if part.can_focus), None))
        self.post_message(self.Switched())


def _stage_keys(stages: Sequence[str], fix: str) -> list[Binding]:
    numbers = f"1-{len(stages)}"
    return [
        Binding("r", "run", "Run", tooltip="Run every stage that is waiting or stale"),
        Binding("1", "edit('data')", "Options", key_display=numbers, tooltip="Open a stage's options"),
        *(Binding(str(n), f"edit('{stage}')") for n, stage in enumerate(stages[1:], 2)),
        Binding("f", "fix", "Fix", tooltip=fix),
        Binding("escape", "cancel", tooltip="End a search, or cancel the work and keep earlier results"),
    ]


# A description puts a key in the footer, and a tooltip puts it in the help and the palette.
# A key with `key_display` stands for several, so the palette leaves it out.
_DIAL = [
    Binding("left", "turn(-1)", key_display="←→", priority=True, tooltip="Move the dial"),
    Binding("right", "turn(1)", priority=True),
    Binding("shift+left", "turn(-5)", key_display="Shift ←→", priority=True, tooltip="Five steps"),
    Binding("shift+right", "turn(5)", priority=True),
    Binding("equals_sign", "turn_to", tooltip="Return the dial to the target, or to no floor"),
    Binding("d", "next_kind", tooltip="Switch the dial between a share and a provider floor"),
    Binding("g", "next_group", tooltip="Switch the dial to the next group"),
    Binding("k", "keep", tooltip="Keep the dial's setting as a row of Compare"),
    Binding("B", "rebase", tooltip="Use this model's lists before re-ranking as “before”"),
]
_SHARED = {
    "Views": [
        Binding("tab", "step_view(1)", "View", priority=True, tooltip="Next view (with Shift, previous)"),
        Binding("shift+tab", "step_view(-1)", priority=True),
        Binding("slash", "search", tooltip="Search the table in view, or find a user by id"),
        Binding("n", "step_user(1)", tooltip="Next user whose list changed"),
        Binding("p", "step_user(-1)", tooltip="Previous user whose list changed"),
    ],
    "General": [
        Binding("s", "save", "Save", tooltip="Save the lists, a policy, the report and more"),
        Binding("c", "command", "Command", tooltip="Show as command"),
        Binding("o", "app.open", "Open", tooltip="Open a file: a run or a table"),
        Binding("t", "app.toggle_dark", tooltip="Light or dark theme"),
        Binding("question_mark", "app.help", "Help", tooltip="Help on the keys and the metrics"),
        Binding("q", "app.quit", "Quit", tooltip="Quit"),
    ],
}
KEYS: Keys = {
    "Stages": _stage_keys(PIPELINE_ORDER, "Apply a fix that fits the cause of the gap"),
    "The dial": _DIAL,
    **_SHARED,
}
AUDIT_KEYS: Keys = {
    "Stages": _stage_keys(("data", "evaluate"), "Fix the gap: re-rank a table of scores for these groups"),
    **_SHARED,
}
_MORE_HELP = {
    "Other keys": {
        "Ctrl+P": "The command palette",
        "↑ ↓": "Scroll; also Page Up, Page Down, Home and End",
        "b v": "In Providers: sort by the next column, or reverse",
        "Enter": "Explain a provider, list a slice's periods, or go back to a row of Compare",
    },
    "A stage's status": {
        "✓ ▶ ○ ✗": "Done, running, waiting, failed",
        "↻": "Stale: its options, or an earlier stage's, have changed",
        "!": "It left a note, in the Notes view",
    },
    "Metrics": {metric.label: metric.meaning for metric in METRICS.values()},
}


class Help(Dialog[None]):
    BINDINGS: ClassVar = [("question_mark,q,f1", "dismiss")]

    def __init__(self, keys: Keys) -> None:
        super().__init__()
        self._keys = keys

    def compose(self) -> ComposeResult:
        keys = {
            section: {self.app.get_key_display(key): key.tooltip for key in bindings if key.tooltip}
            for section, bindings in self._keys.items()
        }
        with self.box("Help", "↑↓ scroll  Esc close"), VerticalScroll():
            for section, rows in (keys | _MORE_HELP).items():
                yield Static(section, classes="section")
                for key, meaning in rows.items():
                    name = Static(key, classes="metric" if section == "Metrics" else "key", markup=False)
                    yield Horizontal(name, Static(meaning, classes="meaning", markup=False))


@dataclass(frozen=True)
class AppSettings:
    """The app's starting options.

    Attributes:
        tables: the options on the command line, which say how to read a table.
        configured: the configuration file's options, by command.
        skips_config: whether shown commands must ignore that file, since they already list every option.
    """

    light: bool = False
    tables: Options = field(default_factory=dict)
    configured: Mapping[str, Options] = field(default_factory=dict)
    skips_config: bool = False

    def table_options(self) -> dict[TableContent, Options]:
        """The data stage's first options, for each kind of table."""
        commands: dict[TableContent, str] = {
            "interactions": "prepare",
            "scores": "rerank",
            "lists": "evaluate",
        }
        return {
            kind: EditablePlan.of_table(kind, "", {**self.configured.get(command, {}), **self.tables})["data"]
            for kind, command in commands.items()
        }

    def applied(self, pipeline: Pipeline) -> Pipeline:
        """The pipeline with the configured options in every later stage that has yet to run."""
        plan = pipeline.plan
        for stage in PIPELINE_ORDER[1:]:
            if stage in self.configured and plan.applies(stage) and stage not in plan.stored:
                pipeline = pipeline.with_options(stage, self.configured[stage])
        return pipeline

    def command(self, plan: EditablePlan, other_model: EditablePlan | None = None) -> Script:
        return Script.of(plan, other_model, ("--config", "none") if self.skips_config else ())


class Workbench(Screen[None]):
    """What auditing lists and tuning a re-ranking have in common."""

    KEYS: ClassVar[Keys]

    def __init__(self, pipeline: Pipeline, settings: AppSettings, run_now: bool) -> None:
        super().__init__()
        self.runner = StageRunner(self, pipeline, self._show)
        self.views = Views(pipeline.plan)
        self._settings, self._run_now = settings, run_now
        self._saved: list[str] = []

    @property
    def view(self) -> View:
        return self.runner.view

    @property
    def has_unsaved_work(self) -> bool:
        """Whether a stage made something that no file has. Reading and measuring are quick to repeat."""
        return False

    def compose(self) -> ComposeResult:
        yield Static(id="title")
        yield StageStrip(self.view.pipeline.plan.shown_stages)
        yield self.views
        yield from self.controls()
        yield Static(id="status")
        yield Footer(compact=True)

    def controls(self) -> ComposeResult:
        """What stands between the views and the status line."""
        return ()

    def on_mount(self) -> None:
        self.set_interval(_SECONDS_PER_FRAME, self._tick)
        self.app.theme_changed_signal.subscribe(self, lambda _: self._show())
        self._show()
        if self._run_now:
            self.runner.run()

    def action_run(self) -> None:
        if not self.view.pipeline.due:
            last = len(self.view.pipeline.plan.shown_stages)
            self.notify(f"Everything is up to date. Keys 1 to {last} change a stage's options.")
        if not self.view.running:
            self.runner.run()

    def action_cancel(self) -> None:
        if self.view.search:
            self.runner.update(search="")
        elif self.view.is_busy or (self.view.frontier.waiting and self.views.shows("trade-off")):
            self.runner.cancel()
        else:
            self.runner.update(failure=None)

    def action_edit(self, stage: str) -> None:
        plan, failure = self.view.pipeline.plan, self.view.failure
        if not plan.applies(stage):
            self.notify(f"These scores come from a table, so there is nothing to {stage}.")
        elif not plan.fields(stage):
            self.notify("A run holds its own data. Press o to open other data.")
        else:
            field = failure.error.fields(plan, failure.stage).get(stage) if failure else None
            error = failure.error if failure and (field or failure.stage == stage) else None
            form = StageForm(plan, stage, resolved_defaults(self.view.pipeline, stage), error, field)
            self.app.push_screen(form, self._apply)

    def action_step_view(self, steps: int) -> None:
        self.views.step(steps)

    def action_view(self, name: str) -> None:
        self.views.open(name)

    def action_search(self) -> None:
        if self.views.current == "user":
            self._find_user()
        else:
            self.app.push_screen(SearchBar(self.view.search, lambda text: self.runner.update(search=text)))

    def action_step_user(self, step: int) -> None:
        if (outcome := self._outcome()) and self.view.user is not None:
            self._show_user(next_user(outcome, self.view.user, step))

    def action_command(self) -> None:
        outcome = self.view.outcome
        plan, other = (outcome.plan, outcome.other_model) if outcome else (self.view.pipeline.plan, None)
        self.app.push_screen(CommandDialog(self._settings.command(plan, other)))

    def action_save(self) -> None:
        if (outcome := self._outcome()) is None:
            return

        def note(saved: Output | None) -> None:
            if saved and saved.keeps_work:
                self._saved.append(outcome.plan.key("rerank"))
                self._show()

        command = self._settings.command(outcome.plan, outcome.other_model)
        self.app.push_screen(SaveDialog(outputs_of(outcome, command), outcome.plan.files), note)

    def on_views_switched(self) -> None:
        self.runner.update(search="")

    def on_provider_panel_chosen(self, event: ProviderPanel.Chosen) -> None:
        if outcome := self._outcome():
            command = self._settings.command(outcome.plan, outcome.other_model)
            self.app.push_screen(ProviderDialog(outcome, event.provider, command))

    def on_slice_panel_chosen(self, event: SlicePanel.Chosen) -> None:
        self.app.push_screen(PageDialog(event.title, event.page))

    def _apply(self, edit: Edit | None) -> None:
        if edit:
            self.runner.follow(edit.plan)
            if edit.run_now and not self.view.running:
                self.runner.run()

    def _outcome(self) -> PlanOutcome | None:
        if self.view.outcome is None:
            self.notify(nothing_yet(self.view).plain)
        return self.view.outcome

    def _find_user(self) -> None:
        def find(user: str | None) -> None:
            try:
                if user and self.view.outcome:
                    self._show_user(user_number(self.view.outcome.run, user))
            except InputError as error:
                self.notify(str(error), severity="error")

        if outcome := self._outcome():
            self.app.push_screen(Ask("Find a user", f"An id, such as {outcome.run.users[0]}"), find)

    def _show_user(self, user: int) -> None:
        self.runner.update(user=user)
        if not self.views.shows("user"):
            self.action_view("user")

    @property
    def _is_open(self) -> bool:
        """Work can report once more while the screen is being taken down."""
        return self.app.is_running and self in self.app.screen_stack

    def _show(self) -> None:
        if not self._is_open:
            return
        view = self.view
        for panel in self.query(Panel):
            panel.show(view)
        plan = view.pipeline.plan
        name = shortened(plan.path or "demo data", 56)
        source = plain(f"audit of {name}" if plan.is_audit else name)
        unsaved = "  • unsaved" if self.has_unsaved_work else ""
        heading = Text.assemble(("provfair", "bold"), "  ", source, (unsaved, "yellow"))
        if heading != (title := self.query_one("#title", Static)).content:
            title.update(heading, layout=False)
        self._keep_up()

    def _tick(self) -> None:
        if self._is_open:
            self.runner.poll()
            self._keep_up()

    def _keep_up(self) -> None:
        """Show the progress, and start the work that the views on screen wait for."""
        status, line = self.query_one("#status", Static), status_line(self.view, self.runner.monitor.latest)
        if line != status.content:
            status.update(line)
        self.runner.fill_in(frontier=self.views.shows("trade-off"), explanation=self.views.shows("explain"))
