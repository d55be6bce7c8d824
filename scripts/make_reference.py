"""Write the man pages and the manual's page of commands, from the commands' own declarations."""

import inspect
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import click

from provfair import __version__
from provfair.pages.page import escaped
from provfair_cli.common.declared import DeclaredCommand
from provfair_cli.main import COMMANDS, EXAMPLES, cli

_EXIT_STATUS = [
    ("0", "The command did its job, and any gate passed."),
    ("1", "A gate failed. Nothing else ever gives 1."),
    (
        "2",
        "The command could not do its job: bad input, a gate that could not be measured, or a bug.",
    ),
]
_ENVIRONMENT = [
    ("NO_COLOR", "When set, nothing is coloured."),
    ("PROVFAIR_DEBUG", "When set, a bug prints its traceback."),
]
_PIPES = (
    "A command reads a path, or standard input when the path is - or left out. It writes to -o FILE, "
    "atomically, or else to standard output. Progress and summaries go to standard error."
)


def reference_files() -> dict[str, str]:
    """Each generated file's content, by its path in the repository."""
    context = click.Context(cli, info_name="provfair")
    commands = [cli.get_command(context, name) for name in COMMANDS]
    declared = [command for command in commands if isinstance(command, DeclaredCommand)]
    files = {f"man/provfair-{command.name}.1": _command_man_page(command) for command in declared}
    files |= {"man/provfair.1": _main_man_page(), "docs/commands.md": _manual_page(declared)}
    return {path: "\n".join(lines) + "\n" for path, lines in files.items()}


def _usage(command: DeclaredCommand) -> str:
    return " ".join(["provfair", str(command.name), *command.collect_usage_pieces(click.Context(command))])


def _about(command: click.Command) -> str:
    return " ".join(inspect.cleandoc(command.help or "").split())


def _manual_page(commands: Sequence[DeclaredCommand]) -> Iterator[str]:
    yield "<!-- Made by `make reference`. Edit the declarations, not this page. -->"
    yield from ("# Commands", "", _PIPES, "", "| command | does |", "| --- | --- |")
    yield from (f"| [`{name}`](#{name}) | {summary} |" for name, summary in COMMANDS.items())
    yield from ("", "| exit status | meaning |", "| --- | --- |")
    yield from (f"| {status} | {meaning} |" for status, meaning in _EXIT_STATUS)
    first_with: dict[tuple[tuple[str, str], ...], str] = {}
    for command in commands:
        yield from ("", f"## {command.name}", "", f"`{_usage(command)}`", "", _about(command), "", "```sh")
        yield from (f"# {purpose}\n{line}" for purpose, line in command.examples.items())
        yield "```"
        for section in command.help_sections():
            owner = first_with.setdefault(tuple(section.rows), str(command.name))
            if section.rows and owner != command.name:
                yield from ("", f"**{section.title}**: as for [`{owner}`](#{owner}).")
                continue
            yield from (
                "",
                f"**{section.title}**: {section.about}" if section.about else f"**{section.title}**",
            )
            if section.rows:
                yield from ("", "| option | meaning |", "| --- | --- |")
            for spelling, text in section.rows:
                yield "| `{}` | {} |".format(spelling.replace("|", "\\|"), escaped(text))


def _main_man_page() -> Iterator[str]:
    yield from _man_head(
        "provfair", "share a recommender's exposure fairly", "provfair COMMAND [OPTIONS] [INPUT]"
    )
    yield from (".SH DESCRIPTION", _roff(_about(cli)), ".PP", _roff(_PIPES), ".SH COMMANDS")
    yield from _man_list((f"provfair-{name}(1)", summary) for name, summary in COMMANDS.items())
    yield ".SH OPTIONS"
    yield from _man_list(
        [
            ("--version", "Show the version."),
            ("-h, --help", "Show help, on any command too."),
            ("--help-all", "After a command, show all of its options."),
        ]
    )
    yield from _man_examples(EXAMPLES.items())
    yield from (".SH EXIT STATUS", *_man_list(_EXIT_STATUS), ".SH ENVIRONMENT", *_man_list(_ENVIRONMENT))
    yield ".SH FILES"
    yield from _man_list(
        [
            ("provfair.toml", "Options, in a table for each command. The command line wins."),
            ("pyproject.toml", "The same, under [tool.provfair]."),
        ]
    )


def _command_man_page(command: DeclaredCommand) -> Iterator[str]:
    summary = COMMANDS[str(command.name)].rstrip(".")
    yield from _man_head(f"provfair-{command.name}", summary[0].lower() + summary[1:], _usage(command))
    yield from (".SH DESCRIPTION", _roff(_about(command)))
    for place, section in enumerate(command.help_sections()):
        yield f'.SS "{_roff(section.title)}"' if place else ".SH OPTIONS"
        if section.about:
            yield _roff(section.about)
        yield from _man_list(section.rows)
    yield from _man_examples(command.examples.items())
    has_gate = "require" in command.declared
    yield from (".SH EXIT STATUS", *_man_list(row for row in _EXIT_STATUS if has_gate or row[0] != "1"))
    yield from (".SH SEE ALSO", ".BR provfair (1)")


def _man_head(name: str, summary: str, usage: str) -> Iterator[str]:
    yield r".\" Made by `make reference`. Edit the declarations, not this page."
    yield f'.TH {name.upper()} 1 "" "provfair {__version__}" "provfair manual"'
    yield from (".nh", ".ad l", ".SH NAME", _roff(f"{name} - {summary}"), ".SH SYNOPSIS", _roff(usage))


def _man_list(rows: Iterable[tuple[str, str]]) -> Iterator[str]:
    for term, text in rows:
        yield from (".TP", rf"\fB{_roff(term)}\fR", _roff(text))


def _man_examples(examples: Iterable[tuple[str, str]]) -> Iterator[str]:
    yield ".SH EXAMPLES"
    for purpose, command in examples:
        yield from (
            ".PP",
            _roff(purpose),
            ".PP",
            ".RS 2",
            ".EX",
            *map(_roff, command.splitlines()),
            ".EE",
            ".RE",
        )


def _roff(text: str) -> str:
    r"""One line as itself, with hyphens and quotes that can be pasted into a shell.

    >>> print(_roff(".a --b 'Δ' \\"))
    \&.a \-\-b \(aq\[u0394]\(aq \e
    """
    escapes = {"\\": r"\e", "-": r"\-", "'": r"\(aq", "`": r"\(ga", "~": r"\(ti", "^": r"\(ha"}
    line = "".join(escapes.get(c, c) if c.isascii() else rf"\[u{ord(c):04X}]" for c in text)
    return rf"\&{line}" if line.startswith(".") else line


if __name__ == "__main__":
    for path, content in reference_files().items():
        (Path(__file__).parent.parent / path).write_text(content, encoding="utf-8")
