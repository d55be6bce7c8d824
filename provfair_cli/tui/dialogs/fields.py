"""One declared option, as a row of a form."""

import shlex
from collections.abc import Mapping
from typing import Any, ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.widgets import Input, Select, Static

from provfair.core.errors import OptionError
from provfair.core.options import Option, Parameter, each
from provfair.evaluation.gate import Gate
from provfair.pipeline.shell import value_text
from provfair_cli.render.plain import printable
from provfair_cli.tui.dialogs.base import ErrorLine
from provfair_cli.tui.dialogs.files import expanded
from provfair_cli.tui.state.defaults import declared_default
from provfair_cli.tui.state.errors import AppError
from provfair_cli.tui.state.labels import FLAG_LABELS, label_of, without_flags
from provfair_cli.tui.styling.text import plain

RUN_STAGE = Parameter("run_this_stage", "flag", (), False, Option("With no, the stage is left out."))
"""The one field that is not an option of a command."""

_BETWEEN_VALUES = ";"  # a label or a path may hold spaces and commas


class Dropdown(Select[str]):
    """Up and down are left for moving between rows. Left and right step through the choices."""

    BINDINGS: ClassVar = [
        ("up", "app.focus_previous"),
        ("down", "app.focus_next"),
        ("left", "step(-1)"),
        ("right", "step(1)"),
    ]

    def __init__(self, choices: Mapping[str, str], value: str, id: str | None = None) -> None:
        """`choices` map each value to its label."""
        labelled = [(plain(label), choice) for choice, label in choices.items()]
        super().__init__(labelled, value=value, allow_blank=False, compact=True, id=id)
        self._choices = list(choices)

    def action_step(self, step: int) -> None:
        self.value = self._choices[(self._choices.index(str(self.value)) + step) % len(self._choices)]


class _FormDropdown(Dropdown):
    BINDINGS: ClassVar = [("enter", "screen.apply(True)")]


class Field(Vertical):
    def __init__(self, parameter: Parameter, given: Any = None, default: str | None = None) -> None:
        """`default` is what an empty field stands for, where the data decides that."""
        super().__init__(id=f"field-{parameter.key}")
        self.parameter, self._given, self._is_edited = parameter, given, False
        self._first_text = text = _as_text(parameter, parameter.default if given is None else given)
        self.control: Dropdown | Input
        unset = f"{default or declared_default(parameter)} (default)"
        if parameter.kind == "flag":
            self.control = _FormDropdown({"": unset} | FLAG_LABELS if not text else FLAG_LABELS, text)
        elif parameter.kind == "choice" and not parameter.repeats:
            choices = [*([""] if parameter.default is None else []), *parameter.choices, text]
            self.control = _FormDropdown({choice: choice or unset for choice in choices}, text)
        else:
            self.control = Input(text, placeholder=printable(unset), compact=True)

    def compose(self) -> ComposeResult:
        with Horizontal():
            yield Static(label_of(self.parameter.name), classes="name")
            yield self.control
            yield Static(plain(without_flags(self.parameter.option.help)), classes="about")
        yield ErrorLine()

    @property
    def text(self) -> str:
        return str(self.control.value)

    def help(self) -> Text:
        parameter = self.parameter
        more = {
            "integer": f"It takes {parameter.expected()}.",
            "number": f"It takes {parameter.expected()}.",
            "texts": "Separate several with spaces, and put quotes around one that has a space.",
            "path": "Ctrl+O picks a file.",
            "text": "",
            **({"choice": f"It takes {parameter.expected()}."} if parameter.repeats else {}),
        }.get(parameter.kind, "← → change it, and Space lists the choices.")
        if parameter.option.repeats:
            more = f"Separate several with {_BETWEEN_VALUES} {more}".strip()
        if parameter is not RUN_STAGE:
            spelling = f"{parameter.flag} {parameter.option.metavar or ''}".rstrip()
            more = f"{more} ({spelling})".strip()
        return Text.assemble(f"{without_flags(parameter.option.help)} ", (more, "dim"))

    def value(self) -> Any:
        """None when it is left to its default."""
        text, kind = self.text, self.parameter.kind
        if text == self._first_text:
            return self._given
        if not text.strip():
            return None
        if kind != "texts":
            repeats = self.parameter.option.repeats
            values = [
                part.strip() for part in (text.split(_BETWEEN_VALUES) if repeats else [text]) if part.strip()
            ]
            values = list(map(expanded, values)) if kind == "path" else values
            return self.parameter.convert(values if repeats else values[0])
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
        if self._given is None and self.text == self._first_text:
            self.control.value = self._first_text = _as_text(self.parameter, default)

    def on_input_changed(self, event: Input.Changed) -> None:
        if event.input.has_focus and (event.value != self._first_text or self._is_edited):
            self._is_edited = True
            self.check()


def _as_text(parameter: Parameter, value: Any) -> str:
    if parameter.option.repeats:
        value = f"{_BETWEEN_VALUES} ".join(map(value_text, each(value)))
    elif isinstance(value, tuple):
        value = shlex.join(value)
    return "" if value is None else printable(value_text(value))
