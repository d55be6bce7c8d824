"""Getting results out of the app as a file."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.widgets import Input, OptionList, Static

from provfair.core.errors import OptionError
from provfair.files.atomic import check_output
from provfair_cli.common.streams import ending_of
from provfair_cli.tui.dialogs.base import Confirm, Dialog, ErrorLine
from provfair_cli.tui.dialogs.files import expanded
from provfair_cli.tui.state.background import in_background
from provfair_cli.tui.state.errors import AppError
from provfair_cli.tui.state.outputs import Output
from provfair_cli.tui.styling.text import plain


class SaveDialog(Dialog[Output]):
    """It returns the output that it saved."""

    BINDINGS: ClassVar = [("up,shift+tab", "move(-1)"), ("down,tab", "move(1)")]

    def __init__(self, outputs: Sequence[Output], inputs: Sequence[str]) -> None:
        super().__init__()
        self._outputs, self._inputs, self._kind = outputs, inputs, outputs[0]
        self.is_writing = False

    def compose(self) -> ComposeResult:
        with self.box("Save", "↑↓ what  Type a name  Enter save  Esc close"):
            kinds = OptionList(*(f"[b]{kind.name:11}[/]{kind.about}" for kind in self._outputs), compact=True)
            kinds.can_focus = False
            yield kinds
            yield Static(id="caption")
            yield Input(self._kind.file, compact=True)
            yield ErrorLine()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return not self.is_writing

    def action_move(self, step: int) -> None:
        place = (self._outputs.index(self._kind) + step) % len(self._outputs)
        self.query_one(OptionList).highlighted = place
        self._choose(self._outputs[place])

    def on_mount(self) -> None:
        self._prompt()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self._choose(self._outputs[event.option_index])

    def _choose(self, kind: Output) -> None:
        field = self.query_one(Input)
        if field.value == self._kind.file:
            field.value = kind.file
            field.select_all()
        self._kind = kind
        self._prompt()

    def _prompt(self, error: Exception | None = None) -> None:
        kind = self._kind
        self.query_one("#caption", Static).update(f"Save the {kind.name} as ({', '.join(kind.endings)}):")
        self.query_one(ErrorLine).say(str(error or ""))

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if event.value.strip() and not self.is_writing:
            self._save(expanded(event.value.strip()))

    @work
    async def _save(self, path: str) -> None:
        kind = self._kind
        try:
            path = self._checked(path)
            if Path(path).exists():
                question = Confirm("Overwrite?", f"{path} exists. Replace it?", "overwrite")
                if not await self.app.push_screen_wait(question):
                    return
            self.is_writing = True
            self.query_one("#caption", Static).update(plain(f"Saving {path}…"))
            await in_background(lambda _: kind.write(path))
        except OptionError as error:
            self._prompt(AppError.of(error))
        except (OSError, ValueError, AppError) as error:
            self._prompt(error)
        else:
            self.notify(f"Saved the {kind.name} as {path}. {kind.then.format(shlex.quote(path))}".strip())
            self.dismiss(kind)
        finally:
            self.is_writing = False

    def _checked(self, path: str) -> str:
        """Add the default ending to a name that has none, and refuse the ending of another kind of file."""
        endings = self._kind.endings
        if not ending_of(path) and not Path(path).is_dir():
            path += endings[0]
        check_output(path, self._inputs)
        if ending_of(path) not in endings:
            raise OptionError(f"End the name in {' or '.join(endings)}, or choose what to save with ↑↓.")
        return path
