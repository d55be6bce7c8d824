"""Dialogs that only show something: the help, and the command."""

from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.widgets import Static

from provfair.metrics.registry import METRICS
from provfair_cli.tui.dialogs.base import Dialog
from provfair_cli.tui.styling.text import lines, plain

_KEYS = {
    "Stages": {
        "r": "Run every stage that is waiting or stale",
        "1 to 5": "Open a stage's options",
        "Esc": "Cancel the work, and keep earlier results",
    },
    "The dial": {
        "← →": "Move the target that rerank aims at; with Shift, five steps",
        "=": "Back to the target that evaluate measures against",
        "g": "Switch the dial to the next group",
        "k": "Keep this setting as a row of Compare",
    },
    "Views": {
        "Tab": "The next view; with Shift, the one before",
        "↑ ↓": "Scroll; also Page Up, Page Down, Home and End",
        "n p /": "The next user whose list changed, the one before, or one by id",
        "b v": "In Providers: sort by the next column, or reverse",
        "Enter": "In Compare: go back to that row's options",
    },
    "Everything else": {
        "s": "Save the lists, the run, the report or the command",
        "c": "Show as command",
        "o": "Open a run or a table",
        "t": "Light or dark",
        "Ctrl+P": "The command palette",
        "q": "Quit",
    },
    "A stage's status": {
        "✓ ▶ ○ ✗": "Done, running, waiting, failed",
        "↻": "Stale: its options, or an earlier stage's, have changed",
        "!": "It left a note, in the Notes view",
    },
    "Metrics": {metric.label: metric.meaning for metric in METRICS.values()},
}


class Help(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("question_mark,q,f1", "dismiss", "Close")]

    def compose(self) -> ComposeResult:
        with self.box("Help", "↑↓ scroll  Esc close"), VerticalScroll():
            for section, rows in _KEYS.items():
                yield Static(section, classes="section")
                for key, meaning in rows.items():
                    name = Static(key, classes="metric" if section == "Metrics" else "key", markup=False)
                    yield Horizontal(name, Static(meaning, classes="meaning", markup=False))


class CommandDialog(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("y", "copy", "Copy"), Binding("c,q", "dismiss", "Close")]

    def __init__(self, command: str) -> None:
        super().__init__()
        self.command = command

    def compose(self) -> ComposeResult:
        with self.box("Show as command", "y copy  Esc close"), VerticalScroll():
            yield Static(Text("From this folder, this command gives the results on screen:", "dim"))
            yield Static(lines(*map(plain, self.command.split("\n"))), id="command")

    def action_copy(self) -> None:
        self.app.copy_to_clipboard(self.command)
        self.notify("Copied, if your terminal allows it. If not, s saves the command as a file.")
