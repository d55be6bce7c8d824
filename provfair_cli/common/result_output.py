"""Writing a result as a table, JSON, CSV or Markdown."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from provfair.core.options import Option, PathText
from provfair_cli.common.streams import ending_of, is_file, refuse_endings, standard_output, write_text
from provfair_cli.render.page import Page
from provfair_cli.render.plain import printable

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
            from provfair_cli.render.markdown import markdown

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
