"""Options from provfair.toml, or from [tool.provfair] in pyproject.toml, with a table per command."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import click

from provfair.core.errors import OptionError
from provfair.core.options import Parameter
from provfair.core.spelling import key_of
from provfair.core.text import quoted, suggestion

_OWN_FILE = "provfair.toml"
_SHARED_FILE = "pyproject.toml"


def options_for(ctx: click.Context, chosen: str | None) -> tuple[str | None, dict[str, Any]]:
    """The file in use, and its options for the running command. A mistake anywhere in it is an error."""
    if chosen == "none":
        return None, {}
    for path in [Path(chosen)] if chosen else _files_upward():
        tables = _tables_in(path)
        if tables is not None:
            checked = {name: _options(path, ctx, name, table) for name, table in tables.items()}
            return str(path), checked.get(str(ctx.command.name), {})
    if chosen:
        raise OptionError(f"{chosen} has no [tool.provfair] table.")
    return None, {}


def _files_upward() -> Iterator[Path]:
    """The configuration files from the working folder up to the root of its repository."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        for name in (_OWN_FILE, _SHARED_FILE):
            if (folder / name).is_file():
                yield Path(os.path.relpath(folder / name))
        if (folder / ".git").exists():
            return


def _tables_in(path: Path) -> Mapping[str, Any] | None:
    import tomllib  # only once there is a file, to keep start-up short

    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise OptionError(f"Cannot read {path}: {error.strerror}.") from error
    except ValueError as error:
        raise OptionError(f"{path} is not TOML in UTF-8: {error}. Fix it, or pass --config none.") from error
    if path.name != _SHARED_FILE:
        return document
    tables: Mapping[str, Any] | None = document.get("tool", {}).get("provfair")
    return tables


def _options(path: Path, ctx: click.Context, name: str, table: object) -> dict[str, Any]:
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
    declared: dict[str, Parameter] = {p.key: p for p in getattr(command, "declared", {}).values()}
    declared.pop("config", None)
    options = {}
    for key, value in table.items():
        parameter = declared.get(key_of(key))
        if parameter is None:
            raise OptionError(f"{path}: {name} has no option {quoted(key)}.{suggestion(key, declared)}")
        if parameter.kind == "path":
            if not isinstance(value, str):
                raise OptionError(f"{path}: {key} takes a path in quotes, not {quoted(value)}.")
            value = value if value == "-" else str(path.parent / value)
        options[parameter.name] = value
    return options
