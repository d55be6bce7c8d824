"""The app: opening data, the command palette, and quitting."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, ClassVar

from textual import work
from textual.app import App, SystemCommand
from textual.filter import LineFilter
from textual.screen import Screen

from provfair.files.source import as_input
from provfair_cli.render.plain import printable
from provfair_cli.tui.audit import AuditBench
from provfair_cli.tui.dialogs.base import Confirm, ErrorLine
from provfair_cli.tui.dialogs.files import FilePicker, expanded
from provfair_cli.tui.dialogs.save import SaveDialog
from provfair_cli.tui.keys import KEYS, Help
from provfair_cli.tui.preview import PreviewScreen
from provfair_cli.tui.settings import AppSettings
from provfair_cli.tui.start import StartScreen
from provfair_cli.tui.state.background import in_background
from provfair_cli.tui.state.errors import AppError
from provfair_cli.tui.state.pipeline import Pipeline
from provfair_cli.tui.state.plan import EditablePlan
from provfair_cli.tui.styling.themes import DARK, LIGHT, AlwaysStyled, palette
from provfair_cli.tui.tuning import TuningBench
from provfair_cli.tui.workbench import Workbench

_ALWAYS_STYLED = AlwaysStyled()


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
