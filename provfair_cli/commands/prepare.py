from typing import Any

import click

import provfair
from provfair_cli.common.console import Messages
from provfair_cli.common.declared import Example, command
from provfair_cli.common.stage_output import Destination, RunOutput
from provfair_cli.common.streams import check_outputs, sources_of

EXAMPLES = [
    Example(
        "Ratings of 3 and more, with each film's directors and each director's gender",
        "provfair prepare ratings.dat --min-rating 3 --by gender \\\n"
        "  --providers movie_directors.csv --attributes directors.csv -o data.npz",
    ),
    Example(
        "Ready splits, and groups by popularity",
        "provfair prepare train.txt --validation tune.txt --test test.txt \\\n  --by popularity -o data.npz",
    ),
]


@command(provfair.prepare, RunOutput, examples=EXAMPLES)
@click.argument("interactions", type=click.Path(readable=False), required=False)
def prepare(messages: Messages, interactions: str | None, output: str | None = None, **options: Any) -> None:
    """Make a run from a table of INTERACTIONS: merge repeats, split each user's history, and give every item
    its providers and groups."""
    (source,) = sources_of([interactions], options)
    check_outputs([output], [source], options)
    destination = Destination(messages, output, has_lists=False)
    with messages.progress() as progress:
        run = provfair.prepare(source, progress=progress, **options)
    messages.summarize(run.stages)
    destination.deliver(run, options)
