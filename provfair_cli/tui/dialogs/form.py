"""A stage's options, built from what the library declares."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical, VerticalScroll
from textual.widget import Widget
from textual.widgets import Select, Static

from provfair.core.options import Parameter, parameters
from provfair.pipeline.stages import Options, methods_of, preset_of
from provfair_cli.render.plain import printable
from provfair_cli.tui.dialogs.base import Dialog, ErrorLine
from provfair_cli.tui.dialogs.fields import RUN_STAGE, Field
from provfair_cli.tui.dialogs.files import FilePicker
from provfair_cli.tui.state.errors import AppError
from provfair_cli.tui.state.labels import label_of
from provfair_cli.tui.state.plan import EditablePlan
from provfair_cli.tui.styling.text import plain

_PURPOSES = {
    "synth": "make synthetic interactions",
    "prepare": "read and split the interactions",
    "read": "read the tables",
    "upsample": "add training pairs for groups that have too few",
    "train": "fit a model",
    "rerank": "choose the final lists",
    "evaluate": "measure the lists, and check the gate",
}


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
