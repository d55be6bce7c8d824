"""Writing a result as a table, JSON, CSV or Markdown, and the report beside it."""

import csv
import io
import json
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any, Literal

import click

from provfair.core.errors import OptionError
from provfair.core.options import Option, PathText
from provfair.core.text import printable
from provfair.files.source import STANDARD_INPUT, watching_inputs
from provfair.pages.page import Page
from provfair_cli.common import declared
from provfair_cli.common.console import Messages
from provfair_cli.common.declared import DeclaredCommand
from provfair_cli.common.streams import Paths, ending_of, is_file, refuse_endings, standard_output, write_text

if TYPE_CHECKING:
    from provfair.evaluation.evaluation import Evaluation
    from provfair.explanations.explain import Explanation

Format = Literal["table", "json", "csv", "markdown"]
Record = Mapping[str, Any]

_FORMAT_OF_ENDING: dict[str, Format] = {".json": "json", ".csv": "csv", ".md": "markdown"}
_FILE_WIDTH = 120

FormatOption = Annotated[
    Format | None,
    Option("By default a table, or the format that the ending of -o implies.", section="Output"),
]
OutputOption = Annotated[PathText | None, Option("Write here, not to standard output.", section="Output")]
AllOption = Annotated[
    bool,
    Option(
        "Show everything, and not just what fits one screen. Files and other formats always do.",
        section="Output",
    ),
]

_WHERE_IT_RAN = ("in_memory", "scratch", "cluster")  # these change no figure


def is_brief(format: Format, output: str | None, show_all: bool) -> bool:
    return format == "table" and not is_file(output) and not show_all


def format_of(format: Format | None, output: str | None) -> Format:
    refuse_endings(output, (".html", ".npz", ".parquet", ".tsv"), "End it in .json, .csv, .md or .txt.")
    return format or _FORMAT_OF_ENDING.get(ending_of(output), "table")


def emit(format: Format, output: str | None, page: Page, data: Record, records: Sequence[Record]) -> None:
    """`page` is for people, `data` for JSON, and `records` are the rows of the CSV."""
    match format:
        case "table":
            show(page, output)
        case "markdown":
            from provfair.pages.page import markdown

            write_text(markdown(page), output)
        case "json":
            write_text(json.dumps(data, indent=2, allow_nan=False) + "\n", output)
        case "csv":
            write_text(spreadsheet(records), output)


def show(page: Page, output: str | None = None) -> None:
    from provfair_cli.render.terminal import console_for, draw

    if not is_file(output):
        with standard_output() as stream:
            draw(page, console_for(stream))
        return
    text = io.StringIO()
    draw(page, console_for(text, _FILE_WIDTH))
    write_text(text.getvalue(), output)


def spreadsheet(records: Sequence[Record]) -> str:
    """CSV in which no text runs as a formula.

    >>> print(spreadsheet([{"name": "=1+1", "gap": -0.5}]), end="")
    name,gap
    '=1+1,-0.5
    """
    columns = list(dict.fromkeys(column for record in records for column in record))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_escaped_cell, columns))
    writer.writerows([_escaped_cell(record.get(column)) for column in columns] for record in records)
    return text.getvalue()


def _escaped_cell(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def config_suffix() -> str:
    """A printed command lists every option that it needs, so it must ignore any configuration file."""
    try:
        file, _ = declared.load_config(None)
    except OptionError:
        return " --config none"
    return " --config none" if file else ""


@contextmanager
def reporting(
    output: str | None, paths: Paths, options: Mapping[str, Any], messages: Messages
) -> Iterator[Callable[["Evaluation | Explanation"], None]]:
    """Notes the files that are read inside it, and gives the function that saves the report, if any."""
    if output is None:
        yield lambda _: None
        return
    from provfair.report import report_html
    from provfair.report.method import Provenance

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
    from provfair.pipeline.plan import option_words, path_word

    command = click.get_current_context().command
    assert isinstance(command, DeclaredCommand)
    given = as_json({name: value for name, value in options.items() if name not in _WHERE_IT_RAN})
    words = [*map(path_word, names), *option_words(command.command_options.values(), given, {})]
    return shlex.join(["provfair", str(command.name), *words]) + config_suffix()
