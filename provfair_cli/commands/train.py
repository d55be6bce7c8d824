from typing import Any

import click

import provfair
from provfair.backbones import BACKBONES
from provfair_cli.common.console import Messages
from provfair_cli.common.declared import Example, command
from provfair_cli.common.stage_output import Destination, ListsOutput
from provfair_cli.common.streams import check_outputs, sources_of

EXAMPLES = [
    Example("Fit BPR, and keep the run", "provfair train data.npz -o trained.npz"),
    Example(
        "Steer exposure to its target while training",
        "provfair upsample data.npz | provfair train --lambda auto | provfair evaluate",
    ),
]


@command(provfair.train, ListsOutput, methods=BACKBONES, examples=EXAMPLES)
@click.argument("run", type=click.Path(readable=False), required=False)
def train(
    messages: Messages, run: str | None, output: str | None = None, format: str | None = None, **options: Any
) -> None:
    """Fit a model to a RUN's training interactions, and score each user's candidates. Until the run is
    re-ranked, its lists are the model's plain top k."""
    (source,) = sources_of([run], options)
    check_outputs([output], [source], options)
    destination = Destination(messages, output, format, has_lists=True)
    with messages.progress() as progress:
        trained = provfair.train(source, progress=progress, **options)
    messages.summarize(trained.stages[-1:])
    destination.deliver(trained, options)
