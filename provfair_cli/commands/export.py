from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import provfair
from provfair.api.export import export_blocks
from provfair.core.options import Option, PathText
from provfair.core.text import count
from provfair.io.tables.options import TABLE_ENDINGS, write_table
from provfair.pages.page import Cell, Line, Page, PageTable
from provfair_cli.common.console import Messages
from provfair_cli.common.declared import command
from provfair_cli.common.output import show
from provfair_cli.common.streams import (
    DOCUMENT_ENDINGS,
    Paths,
    binary_output,
    checked_sources,
    ending_of,
    goes_to_terminal,
    is_file,
    refuse_endings,
)

if TYPE_CHECKING:
    import polars as pl

EXAMPLES = {
    "The final lists": "provfair export fair.npz -o lists.csv",
    "The training split, for a model of your own": "provfair export data.npz --table train -o train.parquet",
}

_PREVIEW_ROWS, _PREVIEW_COLUMNS = 20, 6


@command(provfair.export, argument="[RUN]", examples=EXAMPLES)
def export(
    messages: Messages,
    paths: Paths,
    output: Annotated[
        PathText | None,
        Option("Save as .csv, .tsv or .parquet. By default, write CSV to standard output.", section="Output"),
    ] = None,
    **options: Any,
) -> None:
    """Take one table out of a RUN, with the original ids."""
    (source,) = checked_sources(paths, options, output)
    refuse_endings(output, [".npz", *DOCUMENT_ENDINGS], "End it in .csv, .tsv or .parquet.")
    blocks = export_blocks(source, **options)
    if goes_to_terminal(output):
        show(_preview(iter(blocks)))
        return
    with binary_output(output) as file:
        n_rows = write_table(blocks, file, TABLE_ENDINGS.get(ending_of(output), "csv"))
    if is_file(output):
        messages.say(f"Saved {count(n_rows, 'row')} as {output}.")


def _preview(blocks: "Iterator[pl.DataFrame]") -> Page:
    first = next(blocks)
    corner, height = first[:_PREVIEW_ROWS, :_PREVIEW_COLUMNS], first.height + sum(map(len, blocks))
    rows = [[Cell("" if value is None else str(value)) for value in row] for row in corner.rows()]
    size = f"{count(height, 'row')} of {count(first.width, 'column')}"
    return [
        PageTable(corner.columns, rows),
        Line(f"{size} in all. Nothing was saved: add -o FILE, or a pipe.", "faint"),
    ]
