"""A box over the screen, which Escape closes with no answer."""

from collections.abc import Callable
from typing import ClassVar, TypeVar

from textual.app import ComposeResult
from textual.await_complete import AwaitComplete
from textual.containers import Horizontal, Vertical
from textual.screen import ModalScreen
from textual.widgets import Button, Input, Static

from provfair_cli.tui.styling.text import plain

Answer = TypeVar("Answer")


class Dialog(ModalScreen[Answer | None]):
    BINDINGS: ClassVar = [("escape", "dismiss", "Close")]

    def dismiss(self, result: Answer | None = None) -> AwaitComplete:
        """A second Enter that is already on its way must not close the screen beneath."""
        return super().dismiss(result) if self.app.screen is self else AwaitComplete()

    def box(self, title: str, keys: str) -> Vertical:
        box = Vertical(classes="box")
        box.border_title, box.border_subtitle = plain(title), keys
        return box


class ErrorLine(Static):
    """A message that takes no room until there is one."""

    def say(self, message: str | None) -> None:
        self.display = bool(message)
        self.update(plain(f"✗ {message}" if message else ""))


class Confirm(Dialog[bool]):
    """A question of yes or no. Enter alone gives the safe answer."""

    AUTO_FOCUS = "#no"
    BINDINGS: ClassVar = [
        ("y", "dismiss(True)", "Yes"),
        ("n", "dismiss", "No"),
        ("left,right", "app.focus_next"),
    ]

    def __init__(self, title: str, question: str, yes: str) -> None:
        super().__init__()
        self._title, self._question, self._yes = title, question, yes

    def compose(self) -> ComposeResult:
        with self.box(self._title, "y yes  n no"):
            yield Static(plain(self._question))
            with Horizontal(classes="buttons"):
                yield Button(f"Yes, {self._yes}", id="yes", compact=True)
                yield Button("No, go back", id="no", compact=True)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.dismiss(event.button.id == "yes")


class Ask(Dialog[str]):
    def __init__(self, title: str, hint: str) -> None:
        super().__init__()
        self._title, self._hint = title, hint

    def compose(self) -> ComposeResult:
        with self.box(self._title, "Enter go  Esc close"):
            yield Input(compact=True)
            yield Static(plain(self._hint, "dim"))

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.dismiss(event.value)


class SearchBar(Dialog[None]):
    """One line at the foot of the screen, which reports the text as it is typed."""

    BINDINGS: ClassVar = [("escape", "clear"), ("down,up", "dismiss")]

    def __init__(self, text: str, on_change: Callable[[str], None]) -> None:
        super().__init__()
        self._text, self._on_change = text, on_change

    def compose(self) -> ComposeResult:
        with Horizontal():
            yield Static("/")
            yield Input(self._text, "Show only the rows that hold…", compact=True)
            yield Static("Enter keep  Esc clear")

    def on_input_changed(self, event: Input.Changed) -> None:
        self._on_change(event.value.strip())

    def on_input_submitted(self) -> None:
        self.dismiss()

    def action_clear(self) -> None:
        self._on_change("")
        self.dismiss()
