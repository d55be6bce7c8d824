"""The fixes that the explanation found, to apply with one key."""

from collections.abc import Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.widgets import OptionList

from provfair_cli.tui.dialogs.base import Dialog
from provfair_cli.tui.dialogs.form import Edit
from provfair_cli.tui.state.explanation import Fix
from provfair_cli.tui.state.history import label
from provfair_cli.tui.styling.text import lines, plain


class FixDialog(Dialog[Edit]):
    BINDINGS: ClassVar = [("f,q", "dismiss")]

    def __init__(self, fixes: Sequence[Fix]) -> None:
        super().__init__()
        self._fixes = fixes

    def compose(self) -> ComposeResult:
        choices = [lines(plain(fix.purpose, "bold"), plain(f"  {label(fix.plan)}")) for fix in self._fixes]
        with self.box("Fix", "↑↓ choose  Enter run  Esc close"):
            yield OptionList(*[row for choice in choices for row in (choice, None)][:-1], compact=True)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(Edit(self._fixes[event.option_index].plan, run_now=True))
