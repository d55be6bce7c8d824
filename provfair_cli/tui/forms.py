"""Dialogs that ask for values: a stage's options, built from what the library declares, and a file picker."""

import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.await_complete import AwaitComplete
from textual.binding import Binding
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Button, Input, OptionList, Select, Static

from provfair.core.errors import OptionError
from provfair.core.options import Option, Parameter, each, parameters
from provfair.core.text import printable
from provfair.evaluation.gate import Gate
from provfair.pipeline.plan import Options, methods_of, preset_of, value_text
from provfair_cli.tui.plan import FLAG_LABELS, EditablePlan, declared_default, label_of, without_flags
from provfair_cli.tui.styling import ACCENT, plain
from provfair_cli.tui.view import AppError

Answer = TypeVar("Answer")

_MAX_ENTRIES = 500
_PARENT = f"..{os.sep}"
_NEW_START = re.compile(r"^.*/(?=/|~/)", re.DOTALL)

RUN_STAGE = Parameter("run_this_stage", "flag", (), False, Option("With no, the stage is left out."))
"""The one field that is not an option of a command."""

_BETWEEN_VALUES = ";"  # a label or a path may hold spaces and commas

_PURPOSES = {
    "synth": "make synthetic interactions",
    "prepare": "read and split the interactions",
    "read": "read the tables",
    "upsample": "add training pairs for groups that have too few",
    "train": "fit a model",
    "rerank": "choose the final lists",
    "evaluate": "measure the lists, and check the gate",
}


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


def expanded(path: str) -> str:
    """A typed path with `~` filled in, and such that no command takes it for an option."""
    path = os.path.expanduser(path)  # noqa: PTH111 (Path would drop the slash that ends a folder)
    return f".{os.sep}{path}" if path.startswith("-") else path


class _PathInput(Input):
    def validate_value(self, typed: str) -> str:
        """A whole path that is typed or pasted after the folder replaces it."""
        return _NEW_START.sub("", typed)


class FilePicker(Dialog[str]):
    BINDINGS: ClassVar = [
        ("up", "move('cursor_up')"),
        ("down", "move('cursor_down')"),
        ("pageup", "move('page_up')"),
        ("pagedown", "move('page_down')"),
        ("tab", "complete"),
        ("ctrl+o", "open_folder"),
    ]

    def __init__(self, title: str, beside: str | None = None) -> None:
        super().__init__()
        self._title = title
        self._start = printable(_split(beside or "")[0])
        self._paths: list[str] = []

    def compose(self) -> ComposeResult:
        with self.box(self._title, "↑↓ choose  Tab complete  Enter open  Ctrl+O folder of parts  Esc"):
            yield _PathInput(self._start, "A path, or part of a name", compact=True, select_on_focus=False)
            yield ErrorLine()
            entries = OptionList(compact=True)
            entries.can_focus = False
            yield entries

    def on_mount(self) -> None:
        self._list(self._start)

    def on_input_changed(self, event: Input.Changed) -> None:
        self._list(event.value)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._choose(self._highlighted() or expanded(event.value))

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self._choose(self._paths[event.option_index])

    def action_move(self, move: str) -> None:
        getattr(self.query_one(OptionList), f"action_{move}")()

    def action_complete(self) -> None:
        if path := self._highlighted():
            self._type(path)

    def action_open_folder(self) -> None:
        """Take a folder as one table, where Enter would step into it."""
        if path := self._highlighted():
            self.dismiss(expanded(path))

    def _highlighted(self) -> str | None:
        place = self.query_one(OptionList).highlighted
        return None if place is None else self._paths[place]

    def _choose(self, path: str) -> None:
        if path.endswith(os.sep) and not path.rstrip(os.sep).endswith(".parquet"):
            folder = os.path.normpath(path)
            self._type("" if folder == os.curdir else folder.rstrip(os.sep) + os.sep)
        elif path:
            self.dismiss(expanded(path))

    def _type(self, path: str) -> None:
        field = self.query_one(Input)
        field.value = printable(path)
        field.action_end()

    def _list(self, typed: str) -> None:
        folder, part = _split(expanded(typed))
        try:
            names, problem = _names(folder, part), None
        except (OSError, ValueError) as error:
            names, problem = [], f"Cannot list {folder}: {getattr(error, 'strerror', error)}."
        self.query_one(ErrorLine).say(problem or (None if names else f"No name here has {part!r} in it."))
        self._paths = [folder + name for name in names]
        entries = self.query_one(OptionList)
        entries.set_options(plain(name, ACCENT if name.endswith(os.sep) else "") for name in names)
        entries.highlighted = 0 if names else None


def _split(path: str) -> tuple[str, str]:
    folder, separator, name = path.rpartition(os.sep)
    return folder + separator, name


def _names(folder: str, part: str) -> list[str]:
    """The entries that have `part` in their name, the closest first. Folders end in a separator."""
    wanted = part.casefold()
    with os.scandir(Path(folder)) as entries:
        names = [
            entry.name + os.sep if entry.is_dir() else entry.name
            for entry in entries
            if wanted in entry.name.casefold() and (part.startswith(".") or not entry.name.startswith("."))
        ]
    names.sort(key=lambda n: (n.rstrip(os.sep) != part, not n.casefold().startswith(wanted), n.casefold()))
    shown = names[:_MAX_ENTRIES]
    return [*shown, _PARENT] if "..".startswith(part) else shown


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


@dataclass(frozen=True)
class Edit:
    plan: EditablePlan
    run_now: bool


class StageForm(Dialog[Edit]):
    AUTO_FOCUS = "Input, Dropdown"
    BINDINGS: ClassVar = [
        Binding("ctrl+s", "apply(False)"),
        Binding("ctrl+o", "browse"),
        Binding("up", "app.focus_previous", priority=True),
        Binding("down", "app.focus_next", priority=True),
    ]

    def __init__(
        self,
        plan: EditablePlan,
        stage: str,
        defaults: Mapping[str, str],
        error: AppError | None = None,
        faulty: str | None = None,
        action: str = "run",
    ) -> None:
        """The form opens at the `faulty` field of the last `error`. `action` says what Enter does."""
        super().__init__()
        self._defaults, self._faulty = defaults, faulty
        self._plan, self._stage, self._error, self._action = plan, stage, error, action
        self._methods = methods_of(stage)
        self._method = plan.method(stage) if self._methods else ""

    def compose(self) -> ComposeResult:
        plan, stage = self._plan, self._stage
        title = f"{plan.number(stage)} {stage}: {_PURPOSES[plan.command(stage)]}"
        with self.box(title, f"↑↓ move  Enter {self._action}  Ctrl+S apply only  Esc discard"):
            yield ErrorLine(id="failure")
            with VerticalScroll(can_focus=False):
                if plan.is_optional(stage):
                    # Whoever opens a stage that is off wants to try it.
                    yield Field(RUN_STAGE, True)
                yield from self._stage_fields()
            yield Static(id="help")

    def on_mount(self) -> None:
        """An error is shown at its field, or else above all fields."""
        if self._error is None:
            return
        if field := next((row for row in self.query(Field) if row.parameter.name == self._faulty), None):
            field.query_one(ErrorLine).say(str(self._error))
            self.call_after_refresh(field.control.focus)
        else:
            self.query_one("#failure", ErrorLine).say(str(self._error))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """An open menu keeps its own keys."""
        return not any(select.expanded for select in self.query(Select))

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        if field := self._field_of(event.widget):
            self.query_one("#help", Static).update(field.help())
            self.query(".current").remove_class("current")
            field.add_class("current").scroll_visible(animate=False)

    async def on_select_changed(self, event: Select.Changed) -> None:
        field = self._field_of(event.select)
        name = field.parameter.name if field else None
        if self._methods and name == self._methods.option and event.value != self._method:
            self._method = str(event.value)
            holder = self.query_one("#method")
            await holder.remove_children()
            await holder.mount_all(self._method_fields())
        elif self._methods and name == "preset":
            preset = preset_of(self._stage, {self._methods.option: self._method, "preset": event.value})
            for other in self.query_one("#method").query(Field):
                other.default_to(preset.get(other.parameter.name, other.parameter.default))

    def on_input_submitted(self) -> None:
        self.action_apply(run_now=True)

    def action_apply(self, run_now: bool) -> None:
        fields = list(self.query(Field))
        if wrong := [field for field in fields if not field.check()]:
            wrong[0].control.focus()
            return
        values = {field.parameter.name: field.value() for field in fields}
        plan = self._plan.with_options(self._stage, values)
        if RUN_STAGE.name in values:
            plan = plan.switched(self._stage, on=values[RUN_STAGE.name])
        self.dismiss(Edit(plan, run_now))

    def action_browse(self) -> None:
        field = self._field_of(self.focused)
        if field is None or field.parameter.kind != "path":
            return

        def fill(path: str | None) -> None:
            if path:
                field.control.value = printable(path)

        self.app.push_screen(FilePicker(label_of(field.parameter.name), field.text or self._plan.path), fill)

    def _stage_fields(self) -> Iterator[Widget]:
        declared = self._plan.fields(self._stage)
        if methods := self._methods:
            declared = [
                replace(p, kind="choice", choices=tuple(methods)) if p.name == methods.option else p
                for p in declared
            ]
        yield from _in_sections(declared, self._plan[self._stage], self._defaults)
        if methods:
            yield Vertical(*self._method_fields(), id="method")

    def _method_fields(self) -> Iterator[Widget]:
        assert self._methods is not None
        is_current = self._method == self._plan.method(self._stage)
        yield Static(plain(f"{self._method}: {self._methods.describe(self._method)}"), classes="section")
        given, defaults = (self._plan[self._stage], self._defaults) if is_current else ({}, {})
        yield from _in_sections(parameters(self._methods[self._method]), given, defaults)

    def _field_of(self, widget: Widget | None) -> Field | None:
        return next((node for node in widget.ancestors if isinstance(node, Field)), None) if widget else None


def _in_sections(
    declared: Sequence[Parameter], given: Options, defaults: Mapping[str, str]
) -> Iterator[Widget]:
    for section in dict.fromkeys(parameter.option.section for parameter in declared):
        members = [parameter for parameter in declared if parameter.option.section == section]
        if section or members[0] is not declared[0]:
            yield Static(section or "Other", classes="section")
        yield from (Field(member, given.get(member.name), defaults.get(member.name)) for member in members)
