import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import click

import provfair
from provfair.api.export import export_blocks
from provfair.core.options import Option
from provfair.core.text import count
from provfair.io.tables.write import TABLE_ENDINGS, write_table
from provfair_cli.common.console import Messages
from provfair_cli.common.declared import command
from provfair_cli.common.result_output import show
from provfair_cli.common.streams import (
    DOCUMENT_ENDINGS,
    binary_output,
    check_outputs,
    ending_of,
    goes_to_terminal,
    is_file,
    refuse_endings,
    sources_of,
)
from provfair_cli.render.page import Cell, Line, Page, PageTable

if TYPE_CHECKING:
    import polars as pl

EXAMPLES = {
    "The final lists": "provfair export fair.npz -o lists.csv",
    "The training split, for a model of your own": "provfair export data.npz --table train -o train.parquet",
}

_PREVIEW_ROWS, _PREVIEW_COLUMNS = 20, 6


@dataclass(frozen=True)
class _ExportOutput:
    output: Annotated[
        str | os.PathLike[str] | None,
        Option("Save as .csv, .tsv or .parquet. By default CSV is piped on.", section="Output"),
    ] = None


@command(provfair.export, _ExportOutput, examples=EXAMPLES)
@click.argument("run", type=click.Path(readable=False), required=False)
def export(messages: Messages, run: str | None, output: str | None = None, **options: Any) -> None:
    """Take one table out of a RUN, with the original ids."""
    (source,) = sources_of([run], options)
    check_outputs([output], [source], options)
    refuse_endings(output, [".npz", *DOCUMENT_ENDINGS], "End it in .csv, .tsv or .parquet.")
    if goes_to_terminal(output):
        show(_preview(provfair.export(source, **options)))
        return
    blocks = export_blocks(source, **options)
    with binary_output(output) as file:
        n_rows = write_table(blocks, file, TABLE_ENDINGS.get(ending_of(output), "csv"))
    if is_file(output):
        messages.say(f"Saved {count(n_rows, 'row')} as {output}.")


def _preview(table: "pl.DataFrame") -> Page:
    corner = table[:_PREVIEW_ROWS, :_PREVIEW_COLUMNS]
    rows = [[Cell("" if value is None else str(value)) for value in row] for row in corner.rows()]
    size = f"{count(table.height, 'row')} of {count(table.width, 'column')}"
    return [
        PageTable(corner.columns, rows),
        Line(f"{size} in all. Nothing was saved: add -o FILE, or a pipe.", "faint"),
    ]
