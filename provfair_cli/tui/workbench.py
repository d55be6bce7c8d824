"""The main screen: the stages above, the views in the middle, and the status below."""

from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.screen import Screen
from textual.widgets import Footer, Static

from provfair.core.errors import InputError
from provfair_cli.tui.dialogs.base import Ask, SearchBar
from provfair_cli.tui.dialogs.command import CommandDialog
from provfair_cli.tui.dialogs.form import Edit, StageForm
from provfair_cli.tui.dialogs.page import PageDialog, ProviderDialog
from provfair_cli.tui.dialogs.save import SaveDialog
from provfair_cli.tui.keys import Keys
from provfair_cli.tui.panels.base import Panel, nothing_yet
from provfair_cli.tui.panels.providers import ProviderPanel
from provfair_cli.tui.panels.slices import SlicePanel
from provfair_cli.tui.panels.stages import StageStrip
from provfair_cli.tui.panels.status import status_line
from provfair_cli.tui.settings import AppSettings
from provfair_cli.tui.state.defaults import resolved_defaults
from provfair_cli.tui.state.outcome import PlanOutcome
from provfair_cli.tui.state.outputs import Output, outputs_of
from provfair_cli.tui.state.pipeline import Pipeline
from provfair_cli.tui.state.runner import StageRunner
from provfair_cli.tui.state.user_list import next_user, user_number
from provfair_cli.tui.state.view import View
from provfair_cli.tui.styling.text import plain, shortened
from provfair_cli.tui.tabs import Views

_SECONDS_PER_FRAME = 0.15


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
