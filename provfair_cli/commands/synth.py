from typing import Any

import provfair
from provfair_cli.common.console import Messages
from provfair_cli.common.declared import Example, command
from provfair_cli.common.stage_output import Destination, RunOutput
from provfair_cli.common.streams import check_outputs

EXAMPLES = [
    Example(
        "A minority with 30% of the catalog and 10% of the interactions",
        "provfair synth --users 2000 --items 500 --tastes 8 \\\n"
        "  --catalog-share 0.3 --interaction-share 0.1 -o data.npz",
    ),
]


@command(provfair.synth, RunOutput, examples=EXAMPLES)
def synth(messages: Messages, output: str | None = None, **options: Any) -> None:
    """Make a run from synthetic interactions, in which a minority of providers has a chosen share of the
    catalog and of the interactions."""
    check_outputs([output], [], options)
    destination = Destination(messages, output, has_lists=False)
    with messages.progress() as progress:
        run = provfair.synth(progress=progress, **options)
    messages.summarize(run.stages)
    destination.deliver(run, options)
