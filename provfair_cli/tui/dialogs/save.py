"""Save the lists, the run, the report or the command."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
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
from provfair_cli.tui.styling.text import plain


@dataclass(frozen=True)
class FileKind:
    name: str
    about: str
    file: str
    endings: tuple[str, ...]


@dataclass(frozen=True)
class Saved:
    kind: FileKind
    path: str


LISTS = FileKind("lists", "user, item, rank and score", "lists.csv", tuple(TABLE_ENDINGS))
RUN = FileKind("run", "everything so far, to open again or pipe on", "run.npz", (".npz",))
REPORT = FileKind("report", "one page for a reader who is not an engineer", "report.html", (".html", ".htm"))
COMMAND = FileKind("command", "the shell pipeline that makes these results", "pipeline.sh", (".sh", ".txt"))
_FILE_KINDS = (LISTS, RUN, REPORT, COMMAND)


class SaveDialog(Dialog[Saved]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,shift+tab", "move(-1)", show=False),
        Binding("down,tab", "move(1)", show=False),
    ]

    def __init__(self, outcome: PlanOutcome, command: Callable[[], str]) -> None:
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
        self._choose(LISTS)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self._choose(_FILE_KINDS[event.option_index])

    def _choose(self, kind: FileKind) -> None:
        field = self.query_one(Input)
        if field.value == self._kind.file:
            field.value = kind.file
            field.select_all()
        self._kind = kind
        self.query_one("#caption", Static).update(f"Save the {kind.name} as ({', '.join(kind.endings)}):")
        self.query_one(ErrorLine).say(None)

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
        except (OptionError, OSError, ValueError, AppError) as error:
            self.query_one(ErrorLine).say(
                str(AppError.of(error) if isinstance(error, OptionError) else error)
            )
            return
        finally:
            self.is_writing = False
        self.dismiss(Saved(self._kind, path))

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
        with atomic_write(path) as file:
            self._fill(file, ending_of(path))

    def _fill(self, file: BinaryIO, ending: str) -> None:
        outcome = self._outcome
        if self._kind is LISTS:
            k = None if outcome.run.lists else outcome.evaluation.k
            write_table([provfair.export(outcome.run, k=k)], file, TABLE_ENDINGS[ending])
        elif self._kind is RUN:
            run_file.write(outcome.run, file)
        elif self._kind is REPORT:
            from provfair_cli.report import report_html

            file.write(report_html(outcome.evaluation).encode(errors="backslashreplace"))
        else:
            file.write(f"{self._command()}\n".encode(errors="surrogateescape"))
