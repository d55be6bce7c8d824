"""A file picker: type a path, or walk to one."""

import os
import re
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.widgets import Input, OptionList

from provfair_cli.render.plain import printable
from provfair_cli.tui.dialogs.base import Dialog, ErrorLine
from provfair_cli.tui.styling.text import ACCENT, plain

_MAX_ENTRIES = 500
_PARENT = f"..{os.sep}"
_NEW_START = re.compile(r"^.*/(?=/|~/)", re.DOTALL)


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
