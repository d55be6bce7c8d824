from typing import Any

import click

import provfair
from provfair_cli.common.console import Messages
from provfair_cli.common.declared import command
from provfair_cli.common.stage_command import run_stage
from provfair_cli.common.stage_output import RunOutput

EXAMPLES = {
    "Repeat real interactions up to the catalog share": "provfair upsample data.npz | provfair train",
    "Make up new ones, up to a share of your own": (
        "provfair upsample data.npz --strategy fake --target female=0.1 -o more.npz"
    ),
}


@command(provfair.upsample, RunOutput, examples=EXAMPLES)
@click.argument("run", type=click.Path(readable=False), required=False)
def upsample(messages: Messages, run: str | None, **options: Any) -> None:
    """Add training interactions to a RUN until each group that is below its target reaches it. Only the
    model's fit sees them."""
    run_stage(provfair.upsample, messages, [run], options)
