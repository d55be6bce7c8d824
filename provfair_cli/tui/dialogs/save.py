"""Getting results out of the app: as a file, or as a shell command."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.widgets import Input, OptionList, Static

import provfair
from provfair.core.errors import OptionError
from provfair.data import run_file
from provfair.files.atomic import atomic_write, check_output
from provfair.io.tables.write import TABLE_ENDINGS, write_table
from provfair_cli.common.streams import ending_of
from provfair_cli.tui.dialogs.base import Confirm, Dialog, ErrorLine
from provfair_cli.tui.dialogs.files import expanded
from provfair_cli.tui.state.background import in_background
from provfair_cli.tui.state.errors import AppError
from provfair_cli.tui.state.pipeline import PlanOutcome
from provfair_cli.tui.styling.text import lines, plain


@dataclass(frozen=True)
class FileKind:
    name: str
    about: str
    file: str
    endings: tuple[str, ...]


LISTS = FileKind("lists", "user, item, rank and score", "lists.csv", tuple(TABLE_ENDINGS))
RUN = FileKind("run", "everything so far, to open again or pipe on", "run.npz", (".npz",))
REPORT = FileKind("report", "one page for a reader who is not an engineer", "report.html", (".html", ".htm"))
COMMAND = FileKind("command", "the shell pipeline that makes these results", "pipeline.sh", (".sh", ".txt"))
_FILE_KINDS = (LISTS, RUN, REPORT, COMMAND)


class SaveDialog(Dialog[bool]):
    """Answers True when the file that it wrote holds the lists."""

    BINDINGS: ClassVar = [("up,shift+tab", "move(-1)"), ("down,tab", "move(1)")]

    def __init__(self, outcome: PlanOutcome, command: str) -> None:
        super().__init__()
        self._outcome, self._command, self._kind = outcome, command, LISTS
        self.is_writing = False

    def compose(self) -> ComposeResult:
        with self.box("Save", "↑↓ what  Type a name  Enter save  Esc close"):
            kinds = OptionList(*(f"[b]{p.name:9}[/]{p.about}" for p in _FILE_KINDS), compact=True)
            kinds.can_focus = False
            yield kinds
            yield Static(id="caption")
            yield Input(LISTS.file, compact=True)
            yield ErrorLine()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return not self.is_writing

    def action_move(self, step: int) -> None:
        place = (_FILE_KINDS.index(self._kind) + step) % len(_FILE_KINDS)
        self.query_one(OptionList).highlighted = place
        self._choose(_FILE_KINDS[place])

    def on_mount(self) -> None:
        self._prompt()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self._choose(_FILE_KINDS[event.option_index])

    def _choose(self, kind: FileKind) -> None:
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
        try:
            path = self._checked(path)
            if Path(path).exists():
                question = Confirm("Overwrite?", f"{path} exists. Replace it?", "overwrite")
                if not await self.app.push_screen_wait(question):
                    return
            self.is_writing = True
            self.query_one("#caption", Static).update(plain(f"Saving {path}…"))
            await in_background(lambda _: self._write(path))
        except OptionError as error:
            self._prompt(AppError.of(error))
        except (OSError, ValueError, AppError) as error:
            self._prompt(error)
        else:
            self.notify(f"Saved the {self._kind.name} as {path}.")
            self.dismiss(self._kind in (LISTS, RUN))
        finally:
            self.is_writing = False

    def _checked(self, path: str) -> str:
        """Add the default ending to a name that has none, and refuse the ending of another kind of file."""
        endings = self._kind.endings
        if not ending_of(path) and not Path(path).is_dir():
            path += endings[0]
        check_output(path, self._outcome.plan.files)
        if ending_of(path) not in endings:
            raise OptionError(f"End the name in {' or '.join(endings)}, or choose what to save with ↑↓.")
        return path

    def _write(self, path: str) -> None:
        run, evaluation = self._outcome.run, self._outcome.evaluation
        with atomic_write(path) as file:
            if self._kind is LISTS:
                lists = provfair.export(run, k=None if run.lists else evaluation.k)
                write_table([lists], file, TABLE_ENDINGS[ending_of(path)])
            elif self._kind is RUN:
                run_file.write(run, file)
            elif self._kind is REPORT:
                from provfair_cli.report import report_html
                from provfair_cli.report.provenance import Provenance

                provenance = Provenance.of_files(self._outcome.plan.files, self._command)
                file.write(report_html(evaluation, provenance).encode(errors="backslashreplace"))
            else:
                file.write(f"{self._command}\n".encode(errors="surrogateescape"))


class CommandDialog(Dialog[None]):
    BINDINGS: ClassVar = [("y", "copy", "Copy"), ("c,q", "dismiss", "Close")]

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
