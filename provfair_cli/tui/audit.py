"""The workbench for lists that were shown, which are measured as they are."""

from dataclasses import dataclass
from itertools import chain
from typing import ClassVar

from textual.message import Message

from provfair_cli.tui.dialogs.files import FilePicker
from provfair_cli.tui.keys import AUDIT_KEYS
from provfair_cli.tui.state.plan import EditablePlan
from provfair_cli.tui.workbench import Workbench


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
