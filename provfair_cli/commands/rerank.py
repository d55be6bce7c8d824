from typing import Any

import click

import provfair
from provfair.files.source import as_input
from provfair.rerankers import RERANKERS
from provfair_cli.common.console import Messages
from provfair_cli.common.declared import command
from provfair_cli.common.stage_output import Destination, ListsOutput
from provfair_cli.common.streams import check_outputs, sources_of

EXAMPLES = {
    "Give each gender its catalog share, from any recommender's scores": (
        "provfair rerank scores.csv --providers providers.csv --by gender -o fair.csv"
    ),
    "At least 10% for one group, as boosts that a live service can add": (
        "provfair rerank trained.npz --target female=0.1 --at-least \\\n"
        "  --save-boosts boosts.csv -o fair.npz"
    ),
}


@command(provfair.rerank, ListsOutput, methods=RERANKERS, examples=EXAMPLES)
@click.argument("candidates", metavar="[RUN|SCORES]", type=click.Path(readable=False), required=False)
def rerank(
    messages: Messages,
    candidates: str | None,
    output: str | None = None,
    format: str | None = None,
    **options: Any,
) -> None:
    """Choose each user's final list from a trained RUN, or from a table of SCORES with a user, an item and a
    score on each row. A run gives a run, and a table gives a CSV of user,item,rank,score."""
    (source,) = sources_of([candidates], options)
    check_outputs([output, options.get("save_boosts")], [source], options)
    destination = Destination(messages, output, format, has_lists=True)
    given = as_input(source)
    with messages.progress() as progress:
        run = provfair.rerank(given, progress=progress, **options)
    read_tables = not given.is_run or "providers" in options
    messages.summarize(run.stages[-2:] if read_tables else run.stages[-1:])
    if "save_boosts" in options:
        messages.say(f"Saved the boosts as {options['save_boosts']}.")
    destination.deliver(run, options, from_table=not given.is_run)
