"""The results on screen as a shell command."""

from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.widgets import Static

from provfair_cli.tui.dialogs.base import Dialog
from provfair_cli.tui.state.command import Script
from provfair_cli.tui.styling.text import lines, plain

_MAX_WIDTH = 120


class CommandDialog(Dialog[None]):
    """It has nothing at its sides, so that lines selected with the mouse can be pasted."""

    BINDINGS: ClassVar = [("y", "copy", "Copy"), ("c,q", "dismiss", "Close")]

    def __init__(self, command: Script) -> None:
        super().__init__()
        self._command = command

    def compose(self) -> ComposeResult:
        with self.box("Show as command", "y copy  Esc close"), VerticalScroll():
            yield Static(Text("From this folder, this gives the results on screen:", "dim"))
            yield Static(id="command")

    def on_resize(self) -> None:
        text = self._command.text(min(self.size.width - 1, _MAX_WIDTH))  # a scroll bar takes a column
        self.query_one("#command", Static).update(lines(*map(plain, text.split("\n"))))

    def action_copy(self) -> None:
        self.app.copy_to_clipboard(self._command.text())
        self.notify("Copied, if your terminal allows it. If not, s saves the command as a file.")
