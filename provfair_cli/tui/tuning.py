"""The workbench for a model or its scores, with the dial below the views."""

from itertools import chain
from typing import ClassVar

from textual import work
from textual.app import ComposeResult

from provfair_cli.tui.dialogs.fix import FixDialog
from provfair_cli.tui.dialogs.form import Edit
from provfair_cli.tui.keys import KEYS
from provfair_cli.tui.panels.compare import Compare
from provfair_cli.tui.panels.dial import DialPanel
from provfair_cli.tui.state.background import in_background
from provfair_cli.tui.state.dial import Dial
from provfair_cli.tui.state.dials import next_group, next_kind
from provfair_cli.tui.state.errors import AppError
from provfair_cli.tui.state.explanation import Explained
from provfair_cli.tui.workbench import Workbench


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
