from typing import Annotated, Any

import provfair
from provfair.core.errors import OptionError
from provfair.core.options import Option, PathText
from provfair.pages.sweep import brief_sweep_pages, headline, notes_of, sweep_page, sweep_records
from provfair.pages.verdict import unprotected
from provfair_cli.common.console import Messages
from provfair_cli.common.declared import command
from provfair_cli.common.output import (
    AllOption,
    FormatOption,
    OutputOption,
    config_suffix,
    emit,
    format_of,
    is_brief,
)
from provfair_cli.common.process import GATE_FAILED
from provfair_cli.common.streams import Paths, binary_output, checked_sources, ending_of, is_file

COMMON = ("vary", "max_delta_e", "require", "providers", "by", "jobs", "plot", "format", "all")
EXAMPLES = {
    "What does each step towards the target cost? Name the best within a point of it": (
        "provfair sweep scores.csv --providers providers.csv --max-delta-e 0.01"
    ),
    "Trade accuracy against the providers' Gini index": (
        "provfair sweep trained.npz --vary provider-floor=default,0.05x,0.1x,0.2x"
    ),
    "Compare eight combinations of upsampling and regularization, two at a time": (
        "provfair sweep data.npz --jobs 2 --plot frontier.svg \\\n"
        "  --vary upsample.strategy=none,real,fake,fake-by-pop \\\n  --vary train.lambda=0,auto"
    ),
}


@command(provfair.sweep, argument="[RUN|SCORES]", examples=EXAMPLES, common=COMMON)
def sweep(
    messages: Messages,
    paths: Paths,
    format: FormatOption = None,
    output: OutputOption = None,
    all: AllOption = False,
    plot: Annotated[
        PathText | None, Option("Also draw the frontier, as .svg or .png.", section="Output")
    ] = None,
    **options: Any,
) -> int:
    """Try settings on a RUN or a table of SCORES, and show what fairness costs. With no --vary, it tries
    balance in steps from no change to the target. With a rule, it names the most accurate setting that
    passes and prints its pipeline; exit status 1 when none does."""
    if plot is not None and ending_of(plot) not in (".svg", ".png"):
        raise OptionError(f"--plot writes SVG or PNG: give {plot} the ending .svg or .png.")
    (source,) = checked_sources(paths, options, output, plot)
    format = format_of(format, output)
    try:
        with messages.progress() as progress:
            result = provfair.sweep(source, progress=progress, command_suffix=config_suffix(), **options)
    except KeyboardInterrupt:
        if options.get("resume", True):
            messages.say("Run the same command again to resume.")
        raise
    messages.tell(result.brief, result.summary)

    if is_brief(format, output, all):
        from provfair_cli.render.terminal import fitted

        page = fitted(brief_sweep_pages(result, room := messages.room - (plot is not None)), room)
    else:
        page = sweep_page(result, verdict_first=format == "markdown")
    emit(format, output, page, result.to_dict(), sweep_records(result))
    if plot is not None:
        from provfair.pages.images import frontier_image

        with binary_output(plot) as file:
            file.write(frontier_image(result, ending_of(plot)[1:]))
        messages.say(f"Saved the plot as {plot}.")
    if format == "csv":
        for note in (*notes_of(result), *result.notes):
            messages.note(note)
    if not result.rules:
        return 0
    if format != "table" or is_file(output):
        if result.chosen is None or result.test_failures:
            messages.say_always(headline(result), "red")
        else:
            messages.say(headline(result), "green")
            for line in unprotected(result):
                messages.say_always(line, "yellow")
            messages.say(result.chosen.command)
    return 0 if result.passed else GATE_FAILED
