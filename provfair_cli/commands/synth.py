import provfair
from provfair_cli.common.stage_command import stage_command

synth = stage_command(
    provfair.synth,
    help="Make a run from synthetic interactions, in which a minority of providers has a chosen share of "
    "the catalog and of the interactions.",
    examples={
        "A minority with 30% of the catalog and 10% of the interactions": (
            "provfair synth --users 2000 --items 500 --tastes 8 \\\n"
            "  --catalog-share 0.3 --interaction-share 0.1 -o data.npz"
        ),
    },
)
