from typing import Any

import provfair
from provfair_cli.common.console import Messages
from provfair_cli.common.declared import command
from provfair_cli.common.stage_command import run_stage
from provfair_cli.common.stage_output import RunOutput

EXAMPLES = {
    "A minority with 30% of the catalog and 10% of the interactions": (
        "provfair synth --users 2000 --items 500 --tastes 8 \\\n"
        "  --catalog-share 0.3 --interaction-share 0.1 -o data.npz"
    ),
}


@command(provfair.synth, RunOutput, examples=EXAMPLES)
def synth(messages: Messages, **options: Any) -> None:
    """Make a run from synthetic interactions, in which a minority of providers has a chosen share of the
    catalog and of the interactions."""
    run_stage(provfair.synth, messages, [], options)
