"""Click commands whose options come from the library's declarations, and from provfair.toml."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import click

from provfair.core.errors import OptionError
from provfair.core.options import Option, Parameter, Registry, parameters
from provfair.core.spelling import key_of, option
from provfair.core.text import quoted, sample, suggestion
from provfair_cli.common.console import Messages
from provfair_cli.common.process import Examples, write_examples

_PROVFAIR_FILE = "provfair.toml"
_SHARED_FILE = "pyproject.toml"

_COMMON_SECTION, _MAIN_SECTION = "Common options", "Options"
_LAST_SECTIONS = ("Large data", "Output", "General")
_SHORT_FLAGS = {"output": "-o", "quiet": "-q", "verbose": "-v"}
_SHOWS_ALL = "provfair.help_all"
_PATH = click.Path(readable=False)
_METAVARS = {"integer": "N", "number": "NUMBER", "path": "FILE"}


def load_config(chosen: str | None) -> tuple[str | None, dict[str, dict[str, Any]]]:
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


@dataclass(frozen=True)
class _GeneralOptions:
    quiet: Annotated[bool, Option("Print no progress or summary on standard error.", section="General")] = (
        False
    )
    verbose: Annotated[
        bool, Option("Also say how each file was read, and all that each stage did.", section="General")
    ] = False
    config: Annotated[
        str | None,
        Option(
            "Take options from this TOML file, or from none. By default the nearest provfair.toml, or "
            "[tool.provfair] in pyproject.toml.",
            metavar="FILE|none",
            section="General",
        ),
    ] = None


class HelpSection(NamedTuple):
    """A heading, a sentence or nothing, and each option's spelling with its help."""

    title: str
    about: str
    rows: Sequence[tuple[str, str]]


class DeclaredCommand(click.Command):
    """A command with the options of some functions and dataclasses, of its callback, and of all `methods`.

    The callback gets a `Messages`, the input paths, and only the options that were given. `argument` is the
    paths' name in the usage line, and ends in `...` if there may be several. A missing path is None.
    `--help` shows only the `common` options, if there are any, and `--help-all` shows every option.
    """

    def __init__(
        self,
        declarations: Sequence[Callable[..., Any]],
        examples: Examples,
        argument: str | None = None,
        methods: Registry[Any] | None = None,
        common: Sequence[str] = (),
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        self.examples, self.methods, self.common = examples, methods, common
        sources = (*declarations, settings["callback"], _GeneralOptions)
        self.command_options = {p.name: p for source in sources for p in parameters(source)}
        of_methods = {p.name: p for method in (methods or {}).values() for p in parameters(method)}
        self.declared = of_methods | self.command_options
        if argument:
            nargs = -1 if argument.endswith("...") else 1
            self.params.append(click.Argument(["paths"], False, type=_PATH, nargs=nargs, metavar=argument))
        self.params += [self._click_option(parameter) for parameter in self.declared.values()]
        self.params.append(
            click.Option(["--help-all"], is_flag=True, is_eager=True, expose_value=False, callback=_show_all)
        )

    def invoke(self, ctx: click.Context) -> Any:
        paths = ctx.params.pop("paths", ())
        paths = paths if isinstance(paths, tuple) else (paths,)
        given = {name: self._given(name, v) for name, v in ctx.params.items() if v not in (None, ())}
        file, ctx.obj = load_config(given.pop("config", None))  # `tui` reads the other commands' tables
        configured = ctx.obj.get(self.name, {})
        replaced = [name for name in configured if name in given or self._is_for_other_method(name, given)]
        used = {name: value for name, value in configured.items() if name not in replaced}
        options = used | given
        self._check(options)
        quiet, verbose = options.pop("quiet", False), options.pop("verbose", False)
        if quiet and verbose:  # the command line overrides the options file
            if ("quiet" in given) == ("verbose" in given):
                raise OptionError(f"{option('quiet')} and {option('verbose')} contradict each other.")
            quiet, verbose = "quiet" in given, "verbose" in given
        messages = Messages(str(self.name), quiet, verbose)
        if used:
            messages.say(f"Options from {file}: {', '.join(map(key_of, used))}.")
        if replaced:
            messages.say(f"The command line overrides, in {file}: {', '.join(map(key_of, replaced))}.")
        assert self.callback is not None
        return ctx.invoke(self.callback, messages, paths, **options)

    def _given(self, name: str, values: Any) -> Any:
        """The options that were given. Repeating a single-valued one is an error, or a rule could be lost."""
        parameter = self.declared[name]
        if parameter.kind == "flag" or parameter.repeats:
            return values
        if len(set(values)) > 1:
            raise OptionError(
                f"{parameter.flag} takes one value, and was given {sample(values)}. Run the command once for "
                "each."
            )
        return values[0]

    def _is_for_other_method(self, name: str, given: dict[str, Any]) -> bool:
        """Whether an option belongs only to methods other than the one that the command line chose."""
        if self.methods is None or self.methods.option not in given or name in self.command_options:
            return False
        return all(p.name != name for p in parameters(self.methods[given[self.methods.option]]))

    def _check(self, options: dict[str, Any]) -> None:
        """Check the options now, so that a mistake shows before the earlier stages of a pipe have run."""
        options |= {
            name: self.command_options[name].convert(options[name])
            for name in options
            if name in self.command_options
        }
        if self.methods is not None:
            method = options.get(self.methods.option, self.command_options[self.methods.option].default)
            self.methods.build(
                method, {name: options[name] for name in options if name not in self.command_options}
            )

    def _choices(self, parameter: Parameter) -> Sequence[str]:
        if self.methods is not None and parameter.name == self.methods.option:
            return list(self.methods)
        return (
            parameter.choices if parameter.kind == "choice" and parameter.name in self.command_options else ()
        )

    def _click_option(self, parameter: Parameter) -> click.Option:
        flags = [*_short_flag(parameter), parameter.flag, parameter.name]
        if parameter.kind == "flag":
            flags[-2] += f"/--no-{parameter.key}"
            return click.Option(flags, default=None, help=parameter.option.help)
        choices = self._choices(parameter)
        kind = click.Choice(choices) if choices else _PATH if parameter.kind == "path" else None
        return click.Option(flags, type=kind, multiple=True, help=parameter.option.help)

    def help_sections(self) -> Iterator[HelpSection]:
        """A method's option that is common is listed under its method too."""
        if self.common:
            yield HelpSection(
                _COMMON_SECTION, "", [self._row(self._of_default_method(n)) for n in self.common]
            )
        sections: dict[str, list[tuple[str, str]]] = {_MAIN_SECTION: []}
        for parameter in (
            parameter for parameter in self.command_options.values() if parameter.name not in self.common
        ):
            sections.setdefault(parameter.option.section or _MAIN_SECTION, []).append(self._row(parameter))
        for title, rows in sorted(sections.items(), key=lambda section: section[0] in _LAST_SECTIONS):
            if rows:
                yield HelpSection(
                    "More options" if title == _MAIN_SECTION and self.common else title, "", rows
                )
            if title == _MAIN_SECTION and self.methods is not None:
                for name, method in self.methods.items():
                    rows = [self._row(parameter) for parameter in parameters(method)]
                    yield HelpSection(f"--{self.methods.option} {name}", self.methods.describe(name), rows)

    def _of_default_method(self, name: str) -> Parameter:
        """Methods may each declare an option of one name, with their own help."""
        if name in self.command_options or self.methods is None:
            return self.command_options[name]
        default = self.methods[self.command_options[self.methods.option].default]
        return next(parameter for parameter in parameters(default) if parameter.name == name)

    def _row(self, parameter: Parameter) -> tuple[str, str]:
        spelling, text = ", ".join([*_short_flag(parameter), parameter.flag]), parameter.option.help
        if parameter.kind == "flag" and parameter.default:
            return f"{spelling}, --no-{parameter.key}", f"{text} On by default."
        if parameter.kind == "flag":
            return spelling, text
        if parameter.kind == "choice":
            value = "|".join(parameter.choices)
        elif self._choices(parameter):
            value = "NAME"
        else:
            value = "|".join([_METAVARS.get(parameter.kind, "TEXT"), *parameter.choices])
        if parameter.repeats:
            text += " Repeat it for more."
        if parameter.default not in (None, ()):
            text += f" [default: {parameter.default}]"
        return f"{spelling} {parameter.option.metavar or value}", text

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        is_short = bool(self.common) and not ctx.meta.get(_SHOWS_ALL)
        for section in islice(self.help_sections(), 1 if is_short else None):
            with formatter.section(section.title):
                if section.about:
                    formatter.write_text(section.about)
                if section.rows:
                    formatter.write_dl(section.rows, col_max=26)
        if is_short:
            formatter.write_paragraph()
            formatter.write_text(f"For every option, run `provfair {self.name} --help-all`.")

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        write_examples(formatter, self.examples)


def _show_all(ctx: click.Context, _: click.Parameter, is_given: bool) -> None:
    if is_given and not ctx.resilient_parsing:
        ctx.meta[_SHOWS_ALL] = True
        click.echo(ctx.get_help())
        ctx.exit()


def _short_flag(parameter: Parameter) -> list[str]:
    return [_SHORT_FLAGS[parameter.name]] if parameter.name in _SHORT_FLAGS else []


def command(*declarations: Any, **settings: Any) -> Callable[[Callable[..., Any]], DeclaredCommand]:
    """Make a `DeclaredCommand` of a function."""
    return click.command(cls=DeclaredCommand, declarations=declarations, **settings)
