from typing import Any

import click

import provfair
from provfair_cli.common.console import Messages
from provfair_cli.common.declared import command
from provfair_cli.common.result_output import Format, ResultOutput, emit, format_of
from provfair_cli.common.streams import check_outputs, sources_of
from provfair_cli.render.run import run_page

EXAMPLES = {
    "What is in this file, and which options made it?": "provfair inspect fair.npz",
    "Why does a group get so little?": "provfair inspect trained.npz --diagnostics",
}


@command(provfair.inspect, ResultOutput, examples=EXAMPLES)
@click.argument("run", type=click.Path(readable=False), required=False)
def inspect(
    messages: Messages,
    run: str | None,
    output: str | None = None,
    format: Format | None = None,
    **options: Any,
) -> None:
    """Show what a RUN holds, each group's shares, and every stage that made it, with its options. As CSV, it
    gives a row for each group."""
    (source,) = sources_of([run], options)
    check_outputs([output], [source], options)
    format = format_of(format, output)
    description = provfair.inspect(source, **options)
    diagnostics = description.get("diagnostics", {}).get("groups", {})
    records = [
        {"group": name, **row, **_flattened(diagnostics.get(name, {}))}
        for name, row in description["groups"].items()
    ]
    emit(format, output, run_page(description), description, records)


def _flattened(row: dict[str, Any]) -> dict[str, Any]:
    """A summary's mean and quartiles get a column each."""
    columns: dict[str, Any] = {}
    for name, value in row.items():
        if isinstance(value, dict):
            columns |= {f"{name}_{key}": member for key, member in value.items()}
        else:
            columns[name] = value
    return columns
