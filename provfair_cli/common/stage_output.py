"""What the commands that make a run do with it: save it, pipe it, or show it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import provfair
from provfair.api.export import export_blocks
from provfair.core.errors import OptionError
from provfair.core.options import Option
from provfair.data import run_file
from provfair.data.groups import by_for_run
from provfair.data.run import Run
from provfair.io.tables.write import TABLE_ENDINGS, TableKind, write_table
from provfair_cli.common.console import Messages
from provfair_cli.common.streams import (
    DOCUMENT_ENDINGS,
    binary_output,
    ending_of,
    goes_to_terminal,
    is_file,
    refuse_endings,
)

_OUTPUT = "Output"


@dataclass(frozen=True)
class RunOutput:
    """For a stage that has no lists yet."""

    output: Annotated[
        str | os.PathLike[str] | None,
        Option("Save the run here. By default it is piped on.", section=_OUTPUT),
    ] = None


@dataclass(frozen=True)
class ListsOutput:
    """For a stage that can give its run or its lists."""

    output: Annotated[
        str | os.PathLike[str] | None,
        Option("Save the run (.npz), or the lists (.csv, .tsv, .parquet).", section=_OUTPUT),
    ] = None
    format: Annotated[
        Literal["run", "csv"] | None,
        Option("Write the run, or the lists as CSV. By default a run gives a run.", section=_OUTPUT),
    ] = None


class Destination:
    """Where a command's result goes. It is checked before the work starts, so a mistake costs no time."""

    def __init__(
        self, messages: Messages, output: str | None, format: str | None = None, *, has_lists: bool
    ) -> None:
        self._messages, self._output = messages, output
        refuse_endings(output, DOCUMENT_ENDINGS, "End it in .npz, or for lists in .csv, .tsv or .parquet.")
        ending = ending_of(output)
        by_ending: TableKind | Literal["run"] | None = (
            "run" if ending == ".npz" else TABLE_ENDINGS.get(ending)
        )
        if format and by_ending and format != by_ending:
            raise OptionError(
                f"--format {format} does not fit the ending of {output}. Leave one of them out."
            )
        self._kind = by_ending or format
        if not has_lists and self._kind not in (None, "run"):
            raise OptionError(
                f"{messages.command} writes a run, not a table. Save it as .npz; `provfair export` takes "
                "tables out of it."
            )
        if goes_to_terminal(output):
            messages.note("Nothing will be saved. Add -o FILE, or pipe into the next command.")

    def deliver(self, run: Run, options: Mapping[str, Any], from_table: bool = False) -> None:
        """Write the run or its lists. At a terminal, show metrics for the target in `options` instead."""
        if goes_to_terminal(self._output):
            _show(run, options)
            return
        kind = self._kind or ("csv" if from_table else "run")
        with binary_output(self._output) as file:
            if kind == "run":
                run_file.write(run, file)
            else:
                write_table(export_blocks(run), file, TABLE_ENDINGS[f".{kind}"])
        if is_file(self._output):
            self._messages.say(f"Saved the {'run' if kind == 'run' else 'lists'} as {self._output}.")


def _show(run: Run, options: Mapping[str, Any]) -> None:
    from provfair_cli.common.result_output import show
    from provfair_cli.render.evaluation import evaluation_page
    from provfair_cli.render.run import run_page

    by = by_for_run(options.get("by"))
    if run.candidates is None or not run.has_groups:
        show(run_page(provfair.inspect(run, by=by), with_stages=False))
    else:
        shared = {name: options[name] for name in ("target", "credit", "group") if name in options}
        show(evaluation_page(provfair.evaluate(run, by=by, **shared)))
