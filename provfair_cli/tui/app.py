"""The app: opening data, the command palette, and quitting."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, ClassVar

from textual import work
from textual.app import App, SystemCommand
from textual.binding import Binding, BindingType
from textual.filter import LineFilter
from textual.screen import Screen

from provfair.files.source import as_input
from provfair.pipeline.plan import PIPELINE_ORDER
from provfair_cli.render.plain import printable
from provfair_cli.tui.dialogs.base import Confirm, ErrorLine
from provfair_cli.tui.dialogs.files import FilePicker, expanded
from provfair_cli.tui.dialogs.pages import Help
from provfair_cli.tui.dialogs.save import SaveDialog
from provfair_cli.tui.preview import PreviewScreen
from provfair_cli.tui.settings import AppSettings
from provfair_cli.tui.start import StartScreen
from provfair_cli.tui.state.background import in_background
from provfair_cli.tui.state.errors import AppError
from provfair_cli.tui.state.pipeline import Pipeline
from provfair_cli.tui.state.plan import EditablePlan
from provfair_cli.tui.styling.themes import DARK, LIGHT, AlwaysStyled, palette
from provfair_cli.tui.tabs import VIEWS
from provfair_cli.tui.workbench import Workbench

_ALWAYS_STYLED = AlwaysStyled()
_GLOBAL_COMMANDS = {
    "Open a file": ("A run, a table of interactions, or a table of scores (o)", "app.open"),
    "Try the demo data": ("Start again on made-up interactions", "app.demo"),
    "Light or dark": ("Switch the theme (t)", "app.toggle_dark"),
    "Help": ("The keys, and what each metric means (?)", "app.help"),
    "Quit": ("Leave provfair (q)", "app.quit"),
}
_WORKBENCH_COMMANDS = {
    "Run": ("Run every stage that is waiting or stale (r)", "run"),
    "Save": ("The lists, the run, the report or the command (s)", "save"),
    "Show as command": ("The shell pipeline that makes these results (c)", "command"),
    "Dial: back to the target": ("Aim at the target that evaluate measures against (=)", "turn_to_target"),
    "Dial: next group": ("Move another group's target (g)", "next_group"),
    "Dial: keep this setting": ("Keep it as a row of Compare (k)", "keep"),
    "Find a user": ("Show one user's list, before and after (/)", "find_user"),
    **{
        f"Options: {s}": (f"Open the stage's form ({n})", f"edit('{s}')")
        for n, s in enumerate(PIPELINE_ORDER, 1)
    },
    **{f"View: {name}": ("Go to this view (Tab)", f"view('{name}')") for name in VIEWS},
}


class ProvfairApp(App[None]):
    TITLE = "provfair"
    CSS_PATH: ClassVar = ["app.tcss", "workbench.tcss", "dialogs.tcss"]
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (140, "-wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "-short"), (40, "-tall")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+c", "quit", show=False),
        Binding("f1", "help", show=False),
    ]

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
        if isinstance(screen, StartScreen | Workbench):
            commands = (
                _WORKBENCH_COMMANDS | _GLOBAL_COMMANDS if screen is self.workbench else _GLOBAL_COMMANDS
            )
            for title, (about, action) in commands.items():
                yield SystemCommand(title, about, partial(screen.run_action, action))

    def action_toggle_dark(self) -> None:
        self.theme = (LIGHT if self.current_theme.dark else DARK).name

    def action_help(self) -> None:
        if not isinstance(self.screen, Help):
            self.push_screen(Help())

    @work(group="opening", exclusive=True)
    async def action_demo(self) -> None:
        if await self._may_drop_work("Start again"):
            await self._begin(Pipeline.of(EditablePlan.demo()), run_now=True)

    def action_open(self) -> None:
        def open_(path: str | None) -> None:
            if path:
                self._open(path)

        beside = self.workbench.view.pipeline.plan.path if self.workbench else None
        self.push_screen(FilePicker("Open a run or a table", beside), open_)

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
    async def _open(self, path: str) -> None:
        try:
            opened = await in_background(lambda _: Pipeline.of_run(path) if as_input(path).is_run else None)
        except AppError as error:
            if self.workbench:
                self.notify(printable(str(error)), severity="error", timeout=10, markup=False)
            else:
                self.screen_stack[0].query_one(ErrorLine).say(str(error))
            return
        if opened:
            pipeline, run_now = opened, "train" not in opened.due
        elif edit := await self.push_screen_wait(PreviewScreen(path, self._settings.table_options())):
            pipeline, run_now = Pipeline.of(edit.plan), edit.run_now
        else:
            return
        if await self._may_drop_work("Open it"):
            await self._begin(self._settings.applied(pipeline), run_now)

    async def _begin(self, pipeline: Pipeline, run_now: bool) -> None:
        while len(self.screen_stack) > 1:
            await self.pop_screen()
        await self.push_screen(Workbench(pipeline, self._settings.command, run_now))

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
