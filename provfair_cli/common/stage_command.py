"""The commands that add one stage to a run, and then save it, pipe it or show it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import provfair
from provfair.api.export import export_blocks
from provfair.core.errors import OptionError
from provfair.core.options import Option, PathText
from provfair.data import run_file
from provfair.data.run import Run
from provfair.files.source import as_input
from provfair.io.tables.options import TABLE_ENDINGS, write_table
from provfair_cli.common.console import Messages
from provfair_cli.common.declared import DeclaredCommand, command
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


@dataclass(frozen=True)
class _RunOutput:
    output: Annotated[
        PathText | None,
        Option("Save the run here. By default it goes to the next command in the pipe.", section="Output"),
    ] = None


@dataclass(frozen=True)
class _ListsOutput:
    output: Annotated[
        PathText | None, Option("Save the run (.npz), or the lists (.csv, .tsv, .parquet).", section="Output")
    ] = None
    format: Annotated[
        Literal["run", "csv"] | None,
        Option(
            "Write the run, or the lists as CSV. By default, a run if the input is one.", section="Output"
        ),
    ] = None


def stage_command(
    stage: Callable[..., Run], has_lists: bool = False, takes_scores: bool = False, **settings: Any
) -> DeclaredCommand:
    """The command that runs a stage's function. `settings` are those of `DeclaredCommand`.

    A stage that `has_lists` can write them instead of its run. One that `takes_scores` also reads a table of
    scores instead of a run, and then writes its lists by default.
    """

    @command(stage, _ListsOutput if has_lists else _RunOutput, name=stage.__name__, **settings)
    def run_stage(messages: Messages, paths: Paths, **options: Any) -> None:
        output = options.pop("output", None)
        saved = {name: options.get(f"save_{name}") for name in ("policy", "boosts")}
        sources = checked_sources(paths, options, output, *saved.values())
        format = _format_of(options.pop("format", None), output)
        if not has_lists and format not in (None, "run"):
            raise OptionError(
                f"{messages.command} writes a run, not a table. Save it as .npz; `provfair export` takes "
                "tables out of it."
            )
        if goes_to_terminal(output):
            lost = "The lists will not" if any(saved.values()) else "Nothing will"
            messages.note(f"{lost} be saved. Add -o FILE, or a pipe.")

        new_stages = 1 + sum(name in options for name in ("traffic", "exclude"))
        if takes_scores:
            source = as_input(sources[0])
            sources, format = [source], format or ("run" if source.is_run else "csv")
            new_stages += not source.is_run or "providers" in options  # reading tables is a stage too
            new_stages += (source.is_run and "slice" in options) + (
                "targets" in options or "eligible" in options
            )
        with messages.progress() as progress:
            run = stage(*sources, progress=progress, **options)
        messages.summarize(run.stages[-new_stages:])
        for name, path in saved.items():
            if path is not None:
                messages.say(f"Saved the {name} as {path}.")
        if goes_to_terminal(output):
            messages.follow(paths, run.stages[:-new_stages])
            _show(run, options, messages.room)
        else:
            _write(run, format or "run", output, messages)

    return run_stage


def _format_of(format: str | None, output: str | None) -> str | None:
    """`run` or a table format, if --format or the ending of -o asks for one."""
    refuse_endings(output, DOCUMENT_ENDINGS, "End it in .npz, or for lists in .csv, .tsv or .parquet.")
    by_ending = "run" if ending_of(output) == ".npz" else TABLE_ENDINGS.get(ending_of(output))
    if format and by_ending and format != by_ending:
        raise OptionError(f"--format {format} does not fit the ending of {output}. Leave one of them out.")
    return by_ending or format


def _write(run: Run, format: str, output: str | None, messages: Messages) -> None:
    with binary_output(output) as file:
        if format == "run":
            run_file.write(run, file)
        else:
            write_table(export_blocks(run), file, TABLE_ENDINGS[f".{format}"])
    if is_file(output):
        messages.say(f"Saved the {'run' if format == 'run' else 'lists'} as {output}.")


def _show(run: Run, options: Mapping[str, Any], room: int) -> None:
    """The lists' metrics for the target in `options` or, without lists, what the run holds."""
    from provfair_cli.common.output import show
    from provfair_cli.render.run import run_page
    from provfair_cli.render.terminal import brief_page

    by = None if "providers" in options else options.get("by")  # Tables have made it the run's own.
    if run.candidates is None or not run.has_groups:
        show(run_page(provfair.inspect(run, by=by), with_stages=False))
    else:
        shared = {name: options[name] for name in ("target", "credit", "group") if name in options}
        show(brief_page(provfair.evaluate(run, by=by, **shared), room))
