"""Dialogs that show and save results: a page, the shell command, the fixes and the files."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.widgets import Input, OptionList, Static

from provfair.core.errors import OptionError
from provfair.explanations.explain import Explanation
from provfair.files.atomic import check_output
from provfair.pages.explain import explanation_page
from provfair.pages.page import Line, Page
from provfair_cli.common.streams import ending_of
from provfair_cli.tui.forms import Confirm, Dialog, Edit, ErrorLine, SearchBar, expanded
from provfair_cli.tui.outputs import Output, Script, provider_outputs
from provfair_cli.tui.plan import PlanOutcome
from provfair_cli.tui.runner import in_background
from provfair_cli.tui.styling import lines, page_text, plain, searched
from provfair_cli.tui.view import AppError, Fix, explain_provider, label

_MAX_WIDTH = 120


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


class PageDialog(Dialog[None]):
    BINDINGS: ClassVar = [("q,enter", "dismiss"), ("slash", "search")]
    HINTS = "↑↓ scroll  / find  Esc close"

    def __init__(self, title: str, page: Page) -> None:
        super().__init__()
        self._title, self._page, self._search = title, page, ""

    def compose(self) -> ComposeResult:
        with self.box(self._title, self.HINTS), VerticalScroll():
            yield Static()

    def on_resize(self) -> None:
        self.call_after_refresh(self._draw)

    def action_search(self) -> None:
        def take(text: str) -> None:
            self._search = text
            self._draw()

        self.app.push_screen(SearchBar(self._search, take))

    def _draw(self) -> None:
        body = self.query_one(Static)
        page = searched(self._page, self._search) or [Line("No row holds that text.", "faint")]
        body.update(page_text(page, body.size.width))


class ProviderDialog(PageDialog):
    BINDINGS: ClassVar = [("s", "save")]
    HINTS = "↑↓ scroll  / find  s save  Esc close"

    def __init__(self, outcome: PlanOutcome, provider: str, command: Script) -> None:
        super().__init__("One provider", [Line("Explaining…", "faint")])
        self._outcome, self._provider, self._command = outcome, provider, command
        self._explanation: Explanation | None = None

    def on_mount(self) -> None:
        self._explain()

    def action_save(self) -> None:
        if self._explanation:
            files, command = self._outcome.plan.files, self._command.explaining(self._provider)
            self.app.push_screen(SaveDialog(provider_outputs(self._explanation, files, command), files))

    @work(group="extras")
    async def _explain(self) -> None:
        try:
            self._explanation = await in_background(lambda _: explain_provider(self._outcome, self._provider))
            self._page = explanation_page(self._explanation, verdict_first=True)
        except AppError as error:
            self._page = [Line(f"✗ {error}", "bad")]
        self.call_after_refresh(self._draw)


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
