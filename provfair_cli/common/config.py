"""Options from provfair.toml, or from [tool.provfair] in pyproject.toml, with a table per command."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from provfair.core.errors import OptionError
from provfair.core.options import Parameter
from provfair.core.spelling import key_of
from provfair.core.text import quoted, suggestion

_PROVFAIR_FILE = "provfair.toml"
_SHARED_FILE = "pyproject.toml"


def load(chosen: str | None) -> tuple[str | None, dict[str, dict[str, Any]]]:
    """The file in use, and its options by command. A mistake anywhere in it is an error."""
    if chosen == "none":
        return None, {}
    for path in [Path(chosen)] if chosen else _files_upward():
        if (tables := _tables_in(path)) is not None:
            return str(path), {name: _options(path, name, table) for name, table in tables.items()}
    if chosen:
        raise OptionError(f"{chosen} has no [tool.provfair] table.")
    return None, {}


def _files_upward() -> Iterator[Path]:
    """The configuration files from the working folder up to the root of its repository."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        for name in (_PROVFAIR_FILE, _SHARED_FILE):
            if (folder / name).is_file():
                yield Path(os.path.relpath(folder / name))
        if (folder / ".git").exists():
            return


def _tables_in(path: Path) -> dict[str, Any] | None:
    import tomllib  # only once there is a file, to keep start-up short

    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise OptionError(f"Cannot read {path}: {error.strerror}.") from error
    except ValueError as error:
        raise OptionError(f"{path} is not TOML in UTF-8: {error}. Fix it, or pass --config none.") from error
    if path.name != _SHARED_FILE:
        return document
    tool = document.get("tool")
    tables = tool.get("provfair") if isinstance(tool, dict) else None
    if tables is None or isinstance(tables, dict):
        return tables
    raise OptionError(f"{path}: tool.provfair must hold tables, as in [tool.provfair.evaluate].")


def _options(path: Path, name: str, table: object) -> dict[str, Any]:
    ctx = click.get_current_context()
    commands = ctx.find_root().command
    assert isinstance(commands, click.Group)
    command = commands.get_command(ctx, name)
    if command is None or not isinstance(table, dict):
        prefix = "tool.provfair." if path.name == _SHARED_FILE else ""
        hint = suggestion(name, commands.list_commands(ctx))
        raise OptionError(
            f"{path}: {quoted(name)} is not a command's table.{hint} "
            f"Options go under their command, as in [{prefix}evaluate]."
        )
    declared = {p.key: p for p in getattr(command, "declared", {}).values() if p.key != "config"}
    options = {}
    for key, value in table.items():
        parameter = declared.get(key_of(key))
        if parameter is None:
            raise OptionError(f"{path}: {name} has no option {quoted(key)}.{suggestion(key, declared)}")
        if parameter.kind == "path":
            is_list = parameter.repeats and isinstance(value, list)
            paths = [_beside(path, parameter, member) for member in (value if is_list else [value])]
            value = paths if is_list else paths[0]
        options[parameter.name] = value
    return options


def _beside(path: Path, parameter: Parameter, value: object) -> str:
    """A path in the file is relative to the file."""
    if not isinstance(value, str):
        raise OptionError(f"{path}: {parameter.key} takes a path in quotes, not {quoted(value)}.")
    return value if value in ("-", *parameter.option.words) else str(path.parent / value)
