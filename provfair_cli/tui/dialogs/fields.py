"""One declared option, as a row of a form."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.widgets import Input, Select, Static

from provfair.core.errors import OptionError
from provfair.core.options import Parameter
from provfair.evaluation.gate import Gate
from provfair.pipeline.shell import value_text
from provfair_cli.render.plain import printable
from provfair_cli.tui.dialogs.base import ErrorLine
from provfair_cli.tui.dialogs.files import expanded
from provfair_cli.tui.state.errors import FLAG_LABELS, AppError
from provfair_cli.tui.styling.text import plain

_UNSET = "(default)"
_PLACEHOLDERS = {"path": "(no file)", "texts": "(none)"}


class Dropdown(Select[str]):
    """Up and down are left for moving between rows. Left and right step through the choices."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "app.focus_previous", show=False),
        Binding("down", "app.focus_next", show=False),
        Binding("left", "step(-1)", show=False),
        Binding("right", "step(1)", show=False),
    ]

    def __init__(self, choices: Mapping[str, str], value: str, id: str | None = None) -> None:
        """`choices` map each value to its label."""
        labelled = [(plain(label), choice) for choice, label in choices.items()]
        super().__init__(labelled, value=value, allow_blank=False, compact=True, id=id)
        self._choices = list(choices)

    def action_step(self, step: int) -> None:
        self.value = self._choices[(self._choices.index(str(self.value)) + step) % len(self._choices)]


class _FormDropdown(Dropdown):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "screen.apply(True)", show=False)]


class Field(Vertical):
    def __init__(
        self, parameter: Parameter, given: Any = None, choices: Sequence[str] = (), *, is_option: bool = True
    ) -> None:
        """`is_option` is False for a field that has no command-line flag to show in its help."""
        super().__init__(id=f"field-{parameter.key}")
        self._name_in_help = parameter.flag if is_option else parameter.key
        self.parameter, self._given, self._is_edited = parameter, given, False
        self._choices = {choice: choice for choice in choices or parameter.choices}
        if parameter.kind == "flag":
            self._choices = dict(FLAG_LABELS)
        elif parameter.kind != "choice" and not choices:
            self._choices = {}
        elif parameter.default is None:
            self._choices = {"": _UNSET} | self._choices
        self._first_text = _as_text(parameter.default if given is None else given)
        if self._choices:
            self._choices.setdefault(self._first_text, self._first_text)

    def compose(self) -> ComposeResult:
        with Horizontal():
            yield Static(self.parameter.key, classes="name")
            if self._choices:
                yield _FormDropdown(self._choices, self._first_text)
            else:
                yield Input(
                    self._first_text, placeholder=_PLACEHOLDERS.get(self.parameter.kind, _UNSET), compact=True
                )
            yield Static(plain(self.parameter.option.help), classes="about")
        yield ErrorLine()

    @property
    def text(self) -> str:
        return str(self.query_one(Dropdown).value) if self._choices else self.query_one(Input).value

    def help(self) -> Text:
        parameter = self.parameter
        more = {
            "integer": f"It takes {parameter.expected()}.",
            "number": f"It takes {parameter.expected()}.",
            "texts": "Separate several with spaces, and put quotes around one that has a space.",
            "path": "Ctrl+O picks a file.",
        }.get(parameter.kind, "")
        more = "← → change it, and Space lists the choices." if self._choices else more
        spelling = f"{self._name_in_help} {parameter.option.metavar or ''}".strip()
        return Text.assemble((spelling, "bold"), f"  {parameter.option.help} ", (more, "dim"))

    def value(self) -> Any:
        """None when it is left to its default."""
        text, kind = self.text, self.parameter.kind
        if text == self._first_text:
            return self._given
        if not text.strip():
            return None
        if kind != "texts":
            return self.parameter.convert(expanded(text.strip()) if kind == "path" else text.strip())
        try:
            words = shlex.split(text)
        except ValueError as error:
            raise OptionError(f"{error}. Put other quotes around a value that has a quote.") from None
        if self.parameter.name == "require":
            Gate.of({"require": words})
        return self.parameter.convert(words)

    def check(self) -> bool:
        """Show what is wrong with the value, if anything is."""
        try:
            self.value()
        except OptionError as error:
            self.query_one(ErrorLine).say(str(AppError.of(error)))
            return False
        self.query_one(ErrorLine).say(None)
        return True

    def default_to(self, default: Any) -> None:
        """Show another default, as a preset gives, unless the field has a value of its own."""
        if self._given is None and self.text == self._first_text and _as_text(default) != self._first_text:
            self._first_text = _as_text(default)
            control = self.query_one(Dropdown) if self._choices else self.query_one(Input)
            control.value = self._first_text

    def focus_control(self) -> None:
        self.query("Input, Dropdown").first().focus()

    def on_input_changed(self, event: Input.Changed) -> None:
        if event.input.has_focus and (event.value != self._first_text or self._is_edited):
            self._is_edited = True
            self.check()


def _as_text(value: Any) -> str:
    if isinstance(value, tuple):
        value = shlex.join(value)
    return "" if value is None else printable(value_text(value))
