import provfair
from provfair_cli.common.stage_command import stage_command

upsample = stage_command(
    provfair.upsample,
    help="Add training interactions to a RUN until each group that is below its target reaches it. Only "
    "the model's fit sees them.",
    argument="[RUN]",
    examples={
        "Repeat real interactions up to the catalog share": "provfair upsample data.npz | provfair train",
        "Make up new ones, up to a share of your own": (
            "provfair upsample data.npz --strategy fake --target female=0.1 -o more.npz"
        ),
    },
)
