from typing import Any

import click

import provfair
from provfair.backbones import BACKBONES
from provfair_cli.common.console import Messages
from provfair_cli.common.declared import command
from provfair_cli.common.stage_command import run_stage
from provfair_cli.common.stage_output import ListsOutput

EXAMPLES = {
    "Fit BPR, and keep the run": "provfair train data.npz -o trained.npz",
    "Steer exposure to its target while training": (
        "provfair upsample data.npz | provfair train --lambda auto | provfair evaluate"
    ),
}


@command(provfair.train, ListsOutput, methods=BACKBONES, examples=EXAMPLES)
@click.argument("run", type=click.Path(readable=False), required=False)
def train(messages: Messages, run: str | None, **options: Any) -> None:
    """Fit a model to a RUN's training interactions, and score each user's candidates. Until the run is
    re-ranked, its lists are the model's plain top k."""
    run_stage(provfair.train, messages, [run], options, has_lists=True)
