from typing import Any

import click

import provfair
from provfair_cli.common.console import Messages
from provfair_cli.common.declared import command
from provfair_cli.common.stage_command import run_stage
from provfair_cli.common.stage_output import RunOutput

EXAMPLES = {
    "Ratings of 3 and more, with each film's directors and each director's gender": (
        "provfair prepare ratings.dat --min-rating 3 --by gender \\\n"
        "  --providers movie_directors.csv --attributes directors.csv -o data.npz"
    ),
    "Ready splits, and groups by popularity": (
        "provfair prepare train.txt --validation tune.txt --test test.txt \\\n  --by popularity -o data.npz"
    ),
}


@command(provfair.prepare, RunOutput, examples=EXAMPLES)
@click.argument("interactions", type=click.Path(readable=False), required=False)
def prepare(messages: Messages, interactions: str | None, **options: Any) -> None:
    """Make a run from a table of INTERACTIONS: merge repeats, split each user's history, and give every item
    its providers and groups."""
    run_stage(provfair.prepare, messages, [interactions], options)
