from typing import Any

import click

import provfair
from provfair_cli.common.console import Messages
from provfair_cli.common.declared import Example, command
from provfair_cli.common.stage_output import Destination, RunOutput
from provfair_cli.common.streams import check_outputs, sources_of

EXAMPLES = [
    Example(
        "Repeat real interactions up to the catalog share", "provfair upsample data.npz | provfair train"
    ),
    Example(
        "Make up new ones, up to a share of your own",
        "provfair upsample data.npz --strategy fake --target female=0.1 -o more.npz",
    ),
]


@command(provfair.upsample, RunOutput, examples=EXAMPLES)
@click.argument("run", type=click.Path(readable=False), required=False)
def upsample(messages: Messages, run: str | None, output: str | None = None, **options: Any) -> None:
    """Add training interactions to a RUN until each group that is below its target reaches it. Only the
    model's fit sees them."""
    (source,) = sources_of([run], options)
    check_outputs([output], [source], options)
    destination = Destination(messages, output, has_lists=False)
    with messages.progress() as progress:
        upsampled = provfair.upsample(source, progress=progress, **options)
    messages.summarize(upsampled.stages[-1:])
    destination.deliver(upsampled, options)
