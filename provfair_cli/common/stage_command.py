"""The body of a command that adds one stage to a run."""

from collections.abc import Callable, Sequence
from typing import Any

from provfair.data.run import Run
from provfair_cli.common.console import Messages
from provfair_cli.common.stage_output import Destination
from provfair_cli.common.streams import check_outputs, sources_of


def run_stage(
    stage: Callable[..., Run],
    messages: Messages,
    paths: Sequence[str | None],
    options: dict[str, Any],
    has_lists: bool = False,
) -> None:
    """Check the output, run the stage on its inputs, and write or show the result."""
    output, format = options.pop("output", None), options.pop("format", None)
    sources = sources_of(paths, options)
    check_outputs([output], sources, options)
    destination = Destination(messages, output, format, has_lists=has_lists)
    with messages.progress() as progress:
        run = stage(*sources, progress=progress, **options)
    messages.summarize(run.stages[-1:])
    destination.deliver(run, options)
