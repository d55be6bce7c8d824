"""The main screen: the stages above, the views in the middle, and the dial below."""

from itertools import chain
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.screen import Screen
from textual.widgets import Footer, Static

from provfair.core.errors import InputError
from provfair_cli.tui.dialogs.base import Ask
from provfair_cli.tui.dialogs.form import Edit, StageForm
from provfair_cli.tui.dialogs.save import CommandDialog, SaveDialog
from provfair_cli.tui.keys import KEYS
from provfair_cli.tui.panels.base import Panel
from provfair_cli.tui.panels.compare import Compare
from provfair_cli.tui.panels.dial import DialPanel
from provfair_cli.tui.panels.stages import StageStrip, status_line
from provfair_cli.tui.settings import AppSettings
from provfair_cli.tui.state.dial import Dial
from provfair_cli.tui.state.pipeline import Pipeline, PlanOutcome
from provfair_cli.tui.state.runner import StageRunner, View
from provfair_cli.tui.state.user_list import next_user, user_number
from provfair_cli.tui.styling.text import plain, shortened
from provfair_cli.tui.tabs import Views

_SECONDS_PER_FRAME = 0.15


class Workbench(Screen[None]):
    BINDINGS: ClassVar = [*chain(*KEYS.values())]

    def __init__(self, pipeline: Pipeline, settings: AppSettings, run_now: bool) -> None:
        super().__init__()
        self.runner = StageRunner(self, pipeline, self._show)
        self._settings, self._run_now = settings, run_now
        self._saved: list[str] = []
        self._view_before_training: str | None = None

    @property
    def view(self) -> View:
        return self.runner.view

    @property
    def has_unsaved_work(self) -> bool:
        """Whether a stage made something that no file has. Reading and measuring are quick to repeat."""
        trained, outcome = self.view.pipeline.cache.results.get("train"), self.view.outcome
        if self.view.running == "train":
            return True
        if trained and (outcome is None or trained.plan.key("train") != outcome.plan.key("train")):
            return trained.plan.key("train") != self.view.pipeline.plan.stored.key("train")
        if outcome is None or outcome.plan.active == ("data", "evaluate"):
            return False
        return not outcome.plan.is_stored("rerank") and outcome.plan.key("rerank") not in self._saved

    def compose(self) -> ComposeResult:
        yield Static(id="title")
        yield StageStrip()
        yield Views()
        yield DialPanel()
        yield Static(id="status")
        yield Footer(compact=True)

    def on_mount(self) -> None:
        self.set_interval(_SECONDS_PER_FRAME, self._tick)
        self.app.theme_changed_signal.subscribe(self, lambda _: self._show())
        self._show()
        if self._run_now:
            self.runner.run()

    def action_run(self) -> None:
        if not self.view.pipeline.due:
            self.notify("Everything is up to date. Press 1 to 5 to change a stage's options.")
        if not self.view.running:
            self.runner.run()

    def action_cancel(self) -> None:
        if self.view.running or self.view.is_tracing or self.view.asked is not None:
            self.runner.cancel(by_user=True)
        else:
            self.runner.update(failure=None)

    def action_edit(self, stage: str) -> None:
        plan, failure = self.view.pipeline.plan, self.view.failure
        if not plan.applies(stage):
            self.notify(f"These scores come from a table, so there is nothing to {stage}.")
        elif not plan.fields(stage):
            self.notify("A run holds its own data. Press o to open other data.")
        else:
            error = failure.error if failure and failure.stage == stage else None
            self.app.push_screen(StageForm(plan, stage, error), self._apply)

    def action_turn(self, steps: int) -> None:
        dial, share = self._ready_dial(), self.view.setting
        if dial and share is not None and (stop := dial.stepped(share, steps)) != share:
            self.runner.turn(stop)

    def action_turn_to(self, share: float | None = None) -> None:
        if dial := self._ready_dial():
            self.runner.turn(dial.target if share is None else share)

    def action_next_group(self) -> None:
        if dial := self._ready_dial():
            groups = list(dial.baseline.groups)
            self.runner.choose_group(groups[(groups.index(dial.group) + 1) % len(groups)])

    def action_keep(self) -> None:
        if outcome := self._outcome():
            self.runner.update(history=self.view.history.adding(outcome))
            self.notify("Kept as a row of Compare.", timeout=2)

    def action_step_view(self, steps: int) -> None:
        self.query_one(Views).step(steps)

    def action_view(self, name: str) -> None:
        self.query_one(Views).open(name)

    def action_step_user(self, step: int) -> None:
        if (outcome := self._outcome()) and self.view.user is not None:
            self._show_user(next_user(outcome.run, self.view.user, step))

    def action_find_user(self) -> None:
        def find(user: str | None) -> None:
            try:
                if user and self.view.outcome:
                    self._show_user(user_number(self.view.outcome.run, user))
            except InputError as error:
                self.notify(str(error), severity="error")

        if outcome := self._outcome():
            self.app.push_screen(Ask("Find a user", f"An id, such as {outcome.run.users[0]}"), find)

    def action_command(self) -> None:
        plan = self.view.outcome.plan if self.view.outcome else self.view.pipeline.plan
        self.app.push_screen(CommandDialog(self._settings.command(plan)))

    def action_save(self) -> None:
        if (outcome := self._outcome()) is None:
            return

        def note(has_lists: bool | None) -> None:
            if has_lists:
                self._saved.append(outcome.plan.key("rerank"))
                self._show()

        self.app.push_screen(SaveDialog(outcome, self._settings.command(outcome.plan)), note)

    def on_compare_chosen(self, event: Compare.Chosen) -> None:
        plan = event.plan
        if "rerank" not in plan and "rerank" in plan.stored and plan.is_stored("train"):
            self.notify("The run was saved re-ranked. Its plain lists are the column “before” in Results.")
        else:
            self._apply(Edit(plan, run_now=True))

    def _apply(self, edit: Edit | None) -> None:
        if edit:
            self.runner.follow(edit.plan)
            if edit.run_now and not self.view.running:
                self.runner.run()

    def _outcome(self) -> PlanOutcome | None:
        if self.view.outcome is None:
            self.notify("There are no lists yet. Press r to run the stages.")
        return self.view.outcome

    def _ready_dial(self) -> Dial | None:
        dial = self.view.dial
        if dial and dial.fits(self.view.pipeline.plan) and "train" not in self.view.pipeline.due:
            return dial
        self.app.clear_notifications()
        if dial is None and self.view.outcome:
            self.notify("The dial needs at least two groups.")
        else:
            self.notify("The dial needs lists that are up to date. Press r to run the stages.")
        return None

    def _show_user(self, user: int) -> None:
        self.runner.update(user=user)
        if not (self.query_one(Views).current == "results" and self.query_one("#beside").display):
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
        source = plain(shortened(view.pipeline.plan.path or "demo data", 56))
        unsaved = "  • unsaved" if self.has_unsaved_work else ""
        heading = Text.assemble(("provfair", "bold"), "  ", source, (unsaved, "yellow"))
        if heading != (title := self.query_one("#title", Static)).content:
            title.update(heading, layout=False)
        self._show_status()
        self._follow_training(view)

    def _show_status(self) -> None:
        status, line = self.query_one("#status", Static), status_line(self.view, self.runner.monitor.latest)
        if line != status.content:
            status.update(line)

    def _tick(self) -> None:
        if self._is_open:
            self.runner.poll()
            self._show_status()

    def _follow_training(self, view: View) -> None:
        """Show the epochs while a model trains, and then go back, unless the user has moved on."""
        views = self.query_one(Views)
        if view.running == "train" and self._view_before_training is None:
            self._view_before_training = views.current
            views.open("training")
        elif view.running is None and self._view_before_training:
            if views.current == "training":
                views.open(self._view_before_training)
            self._view_before_training = None
