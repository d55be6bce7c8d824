from typing import Any

import provfair
from provfair_cli.common.console import Messages
from provfair_cli.common.declared import command
from provfair_cli.common.output import FormatOption, OutputOption, emit, format_of
from provfair_cli.common.streams import Paths, checked_sources
from provfair_cli.render.run import run_page, status_page, status_records

EXAMPLES = {
    "What is in this file, and which options made it?": "provfair inspect fair.npz",
    "Why does a group get so little?": "provfair inspect trained.npz --diagnostics",
    "What have two replicas of a policy delivered together?": "provfair inspect a.json b.json",
}


@command(provfair.inspect, argument="[RUN | POLICY]...", examples=EXAMPLES)
def inspect(
    messages: Messages, paths: Paths, format: FormatOption = None, output: OutputOption = None, **options: Any
) -> None:
    """Show what a RUN holds, each group's shares, and every stage that made it, with its options. As CSV, it
    gives a row for each group.

    For the files of a POLICY and its replicas, show what they have delivered together."""
    sources = checked_sources(paths or [None], options, output)
    format = format_of(format, output)
    description = provfair.inspect(*sources, **options)
    if "constraints" in description:
        emit(format, output, status_page(description), description, status_records(description))
        return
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
