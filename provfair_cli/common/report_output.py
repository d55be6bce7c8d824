"""The report that a command writes beside its result."""

import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from provfair.files.source import STANDARD_INPUT, watching_inputs
from provfair_cli.common.console import Messages
from provfair_cli.common.declared import DeclaredCommand
from provfair_cli.common.printed_commands import config_suffix
from provfair_cli.common.streams import Paths, write_text

if TYPE_CHECKING:
    from provfair.evaluation.evaluation import Evaluation
    from provfair.explanations.result import Explanation

_WHERE_IT_RAN = ("in_memory", "scratch", "cluster")  # these change no figure


@contextmanager
def reporting(
    output: str | None, paths: Paths, options: Mapping[str, Any], messages: Messages
) -> Iterator[Callable[["Evaluation | Explanation"], None]]:
    """Notes the files that are read inside it, and gives the function that saves the report, if any."""
    if output is None:
        yield lambda _: None
        return
    from provfair_cli.report import report_html
    from provfair_cli.report.provenance import Provenance

    names = [STANDARD_INPUT if path in (None, "-") else str(path) for path in paths or [None]]
    provenance = Provenance.of_command(_command_line(names, options), names, options)

    def save(result: "Evaluation | Explanation") -> None:
        write_text(report_html(result, provenance), output)
        messages.say(f"Saved the report as {output}.")

    with watching_inputs(provenance.digests.add):
        yield save


def _command_line(names: Sequence[str], options: Mapping[str, Any]) -> str:
    """The running command with every option that decides its result, those of a configuration file too."""
    from provfair.io.tables.options import as_json
    from provfair.pipeline.shell import option_words, path_word

    command = click.get_current_context().command
    assert isinstance(command, DeclaredCommand)
    given = as_json({name: value for name, value in options.items() if name not in _WHERE_IT_RAN})
    words = [*map(path_word, names), *option_words(command.command_options.values(), given, {})]
    return shlex.join(["provfair", str(command.name), *words]) + config_suffix()
