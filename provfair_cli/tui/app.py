"""The app and its screens: the first one, a workbench for a model or its scores, and one for shown lists."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, ClassVar

from textual import work
from textual.app import App, ComposeResult, SystemCommand
from textual.containers import Vertical
from textual.filter import LineFilter
from textual.message import Message
from textual.screen import Screen
from textual.widgets import Footer, OptionList, Static
from textual.widgets.option_list import Option

from provfair.core.text import printable
from provfair.files.source import as_input
from provfair_cli.tui.dialogs import FixDialog, SaveDialog
from provfair_cli.tui.dials import Dial, next_group, next_kind
from provfair_cli.tui.forms import Confirm, Edit, ErrorLine, FilePicker, expanded
from provfair_cli.tui.plan import EditablePlan, Pipeline
from provfair_cli.tui.preview import PreviewScreen
from provfair_cli.tui.result_panels import Compare, DialPanel
from provfair_cli.tui.runner import in_background
from provfair_cli.tui.styling import DARK, LIGHT, AlwaysStyled, palette
from provfair_cli.tui.view import AppError, Explained
from provfair_cli.tui.workbench import AUDIT_KEYS, KEYS, AppSettings, Help, Workbench

_LOGO = """\
[$secondary]▆▆▆▆▆▆▆▆▆▆▆▆[/]┃[$secondary]▆▆▆▆▆▆[/]       [$primary]▆▆▆▆▆▆▆▆▆▆▆▆[/]┃
[$secondary]▆▆▆▆        [/]┃         →   [$primary]▆▆▆▆▆▆▆▆▆▆▆▆[/]┃"""
_ABOUT = (
    "See how a recommender shares exposure among providers and their groups, "
    "find the cause of a gap, and choose how much of it to close."
)
_DEMO = " [b]d  Try the demo data[/]\n    Synthetic users, and a minority with too little exposure"
_OPEN = " [b]o  Open a file[/]\n    Lists or a log to audit, scores to re-rank, ratings, or a run"

_ALWAYS_STYLED = AlwaysStyled()


class TuningBench(Workbench):
    KEYS = KEYS
    BINDINGS: ClassVar = [*chain(*KEYS.values())]

    _view_before_training: str | None = None

    @property
    def has_unsaved_work(self) -> bool:
        trained, outcome = self.view.pipeline.cache.results.get("train"), self.view.outcome
        if self.view.running == "train":
            return True
        if trained and (outcome is None or trained.plan.key("train") != outcome.plan.key("train")):
            return trained.plan.key("train") != self.view.pipeline.plan.stored.key("train")
        if outcome is None or outcome.plan.active == ("data", "evaluate"):
            return False
        return not outcome.plan.is_stored("rerank") and outcome.plan.key("rerank") not in self._saved

    def controls(self) -> ComposeResult:
        yield DialPanel()

    def action_turn(self, steps: int) -> None:
        dial, setting = self._ready_dial(), self.view.setting
        if dial and setting is not None and (stop := dial.stepped(setting, steps)) != setting:
            self.runner.turn(stop)

    def action_turn_to(self, setting: float | None = None) -> None:
        if dial := self._ready_dial():
            self.runner.turn(dial.home if setting is None else setting)

    def action_next_kind(self) -> None:
        if (dial := self._ready_dial()) and (outcome := self.view.outcome):
            if outcome.run.catalog.providers is None:
                self.notify("A floor needs a table that names each item's providers.")
            else:
                self.runner.choose_dial(next_kind(dial, outcome))

    def action_next_group(self) -> None:
        if (dial := self._ready_dial()) and (outcome := self.view.outcome):
            self.runner.choose_dial(next_group(dial, outcome))

    def action_keep(self) -> None:
        if outcome := self._outcome():
            self.runner.update(history=self.view.history.adding(outcome))
            self.notify("This setting is now a row of Compare.", timeout=2)

    def action_rebase(self) -> None:
        if (outcome := self._outcome()) and not outcome.other_model:
            self.notify("The lists called “before” already come from this model.")
        elif outcome:
            self.runner.update(pipeline=self.view.pipeline.rebased())
            self.runner.run()

    @work(group="fix", exclusive=True)
    async def action_fix(self) -> None:
        if (outcome := self._outcome()) is None:
            return
        try:
            fixes = (await in_background(lambda _: Explained.of(outcome))).fixes
        except AppError as error:
            self.notify(str(error), severity="error")
            return
        if not fixes:
            self.notify("Explain finds nothing more to fix. Use the dial or the rerank form to go further.")
        elif self.is_active:
            self.app.push_screen(FixDialog(fixes), self._apply)

    def on_compare_chosen(self, event: Compare.Chosen) -> None:
        plan = event.plan
        if "rerank" not in plan and "rerank" in plan.stored and plan.is_stored("train"):
            self.notify("The run was saved re-ranked. Results shows the lists before re-ranking as “before”.")
        else:
            self._apply(Edit(plan, run_now=True))

    def _ready_dial(self) -> Dial | None:
        dial, view = self.view.dial, self.view
        if dial and dial.outcome.fits(view.pipeline.plan) and "train" not in view.pipeline.due:
            return dial
        if view.running:
            self.notify(f"The dial is ready once {view.running} has finished.")
        elif dial is None and view.outcome:
            self.notify("The dial needs at least two groups, or providers.")
        else:
            self.notify("The dial needs lists that are up to date. Press r to run the stages.")
        return None

    def _keep_up(self) -> None:
        """Show the epochs while a model trains, and then go back, unless the user has moved on."""
        super()._keep_up()
        if self.view.running == "train" and self._view_before_training is None:
            self._view_before_training = self.views.current
            self.views.open("training")
        elif self.view.running is None and self._view_before_training:
            if self.views.current == "training":
                self.views.open(self._view_before_training)
            self._view_before_training = None


class AuditBench(Workbench):
    KEYS = AUDIT_KEYS
    BINDINGS: ClassVar = [*chain(*KEYS.values())]

    @dataclass
    class FixAsked(Message):
        """The table of scores to re-rank for the groups and targets of this audit."""

        path: str
        audit: EditablePlan

    def _keep_up(self) -> None:
        """Beside the results, a log's slices take the place of the providers."""
        super()._keep_up()
        self.views.set_class(bool(self.view.outcome and self.view.outcome.result.slices), "sliced")

    def action_fix(self) -> None:
        plan = self.view.pipeline.plan

        def take(path: str | None) -> None:
            if path:
                self.post_message(self.FixAsked(path, plan))

        self.app.push_screen(
            FilePicker("To fix the gap, open scores for more items than were shown", plan.path), take
        )


class StartScreen(Screen[None]):
    BINDINGS: ClassVar = [
        ("d", "app.demo", "Demo"),
        ("o", "app.open", "Open"),
        ("t", "app.toggle_dark", "Light/dark"),
        ("question_mark", "app.help", "Help"),
        ("q", "app.quit", "Quit"),
    ]

    def compose(self) -> ComposeResult:
        with Vertical():
            yield Static(_LOGO)
            yield Static("provfair", id="name")
            yield Static(_ABOUT)
            yield OptionList(Option(_DEMO, "demo"), None, Option(_OPEN, "open"))
            yield ErrorLine()
        yield Footer(compact=True)

    async def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        await self.run_action(f"app.{event.option.id}")


class ProvfairApp(App[None]):
    TITLE = "provfair"
    CSS_PATH: ClassVar = ["app.tcss", "workbench.tcss", "dialogs.tcss"]
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (140, "-wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "-short"), (40, "-tall")]  # noqa: RUF012
    BINDINGS: ClassVar = [("ctrl+c", "quit"), ("f1", "help")]

    def __init__(self, path: str | None = None, settings: AppSettings | None = None) -> None:
        super().__init__()
        self.crash: Exception | None = None
        self._path, self._settings = path, settings or AppSettings()
        self._is_asking_to_quit = False
        self.ansi_theme_dark, self.ansi_theme_light = palette(DARK), palette(LIGHT)
        self.register_theme(DARK)
        self.register_theme(LIGHT)
        self.theme = (LIGHT if self._settings.light else DARK).name
        self.animation_level = "none"

    @property
    def workbench(self) -> Workbench | None:
        return next((screen for screen in self.screen_stack if isinstance(screen, Workbench)), None)

    def get_default_screen(self) -> Screen[None]:
        return StartScreen()

    def get_line_filters(self) -> Sequence[LineFilter]:
        filters = super().get_line_filters()
        return [_ALWAYS_STYLED, *filters] if self.no_color else filters

    def on_mount(self) -> None:
        if self._path is not None:
            self._open(expanded(self._path))

    def get_system_commands(self, screen: Screen[Any]) -> Iterator[SystemCommand]:
        if not isinstance(screen, StartScreen | Workbench):
            return
        bench = self.workbench
        commands = [
            (key.tooltip, f"Key: {self.get_key_display(key)}", key.action)
            for key in chain(*(bench.KEYS if bench else KEYS).values())
            if key.tooltip and not key.key_display
        ]
        if bench:
            stages = enumerate(bench.view.pipeline.plan.shown_stages, 1)
            commands += [(f"Options: {stage}", f"Key: {n}", f"edit('{stage}')") for n, stage in stages]
            commands += [
                (f"View: {name}", "Go to this view", f"view('{name}')") for name in bench.views.names
            ]
        commands.append(("Try the demo data", "Start again on synthetic interactions", "app.demo"))
        for title, about, action in commands:
            if screen is bench or action.startswith("app."):
                yield SystemCommand(title, about, partial(screen.run_action, action))

    def notify(self, message: str, **options: Any) -> None:
        """A message may quote a user's text, so neither markup nor escape codes are left active.

        It replaces the message before, so that they never pile up over the results.
        """
        self.clear_notifications()
        options["markup"] = False
        super().notify(printable(message), **options)

    def action_toggle_dark(self) -> None:
        self.theme = (LIGHT if self.current_theme.dark else DARK).name

    def action_help(self) -> None:
        if not isinstance(self.screen, Help):
            self.push_screen(Help(self.workbench.KEYS if self.workbench else KEYS))

    @work(group="opening", exclusive=True)
    async def action_demo(self) -> None:
        if await self._may_drop_work("Start again"):
            await self._begin(Pipeline.of(EditablePlan.demo()), run_now=True)

    @work
    async def action_open(self) -> None:
        beside = self.workbench.view.pipeline.plan.path if self.workbench else None
        if path := await self.push_screen_wait(FilePicker("Open a run or a table", beside)):
            self._open(path)

    def on_audit_bench_fix_asked(self, event: AuditBench.FixAsked) -> None:
        self._open(event.path, event.audit)

    async def action_quit(self) -> None:
        is_saving = isinstance(self.screen, SaveDialog) and self.screen.is_writing
        if not (self._is_asking_to_quit or is_saving):
            self._quit()

    @work
    async def _quit(self) -> None:
        self._is_asking_to_quit = True
        if await self._may_drop_work("Quit"):
            self.exit()
        self._is_asking_to_quit = False

    @work(group="opening", exclusive=True)
    async def _open(self, path: str, audit: EditablePlan | None = None) -> None:
        """A table that is opened to fix an `audit` is taken for scores, with the audit's options."""
        try:
            opened = await in_background(lambda _: Pipeline.of_run(path) if as_input(path).is_run else None)
        except AppError as error:
            if self.workbench:
                self.notify(str(error), severity="error", timeout=10)
            else:
                self.screen_stack[0].query_one(ErrorLine).say(str(error))
            return
        options = self._settings.table_options()
        if audit:
            options["scores"] = {**options["scores"], **audit.grouping}
        if opened:
            pipeline, run_now = opened, "train" not in opened.due
        elif edit := await self.push_screen_wait(PreviewScreen(path, options, "scores" if audit else None)):
            pipeline, run_now = Pipeline.of(edit.plan), edit.run_now
        else:
            return
        if await self._may_drop_work("Open it"):
            pipeline = self._settings.applied(pipeline)
            if audit and not opened and "rerank" in pipeline.plan:
                pipeline = pipeline.following(pipeline.plan.aimed_like(audit))
            await self._begin(pipeline, run_now)

    async def _begin(self, pipeline: Pipeline, run_now: bool) -> None:
        while len(self.screen_stack) > 1:
            await self.pop_screen()
        self.clear_notifications()
        bench = AuditBench if pipeline.plan.is_audit else TuningBench
        await self.push_screen(bench(pipeline, self._settings, run_now))

    async def _may_drop_work(self, action: str) -> bool:
        if self.workbench is None or not self.workbench.has_unsaved_work:
            return True
        question = f"These results are not saved. {action} anyway?"
        return bool(await self.push_screen_wait(Confirm("Unsaved work", question, action.lower())))

    def _handle_exception(self, error: Exception) -> None:
        """Keep the error for the command to report. Textual would print every local variable."""
        self.crash = self.crash or error
        super()._handle_exception(error)
        self._exit_renderables.clear()
