import provfair
from provfair.backbones import BACKBONES
from provfair_cli.common.stage_command import stage_command

train = stage_command(
    provfair.train,
    help="Fit a model to a RUN's training interactions, and score each user's candidates. Until the run is "
    "re-ranked, its lists are the model's top k.",
    argument="[RUN]",
    methods=BACKBONES,
    has_lists=True,
    common=("backbone", "k", "candidates", "seed", "output"),
    examples={
        "Fit BPR, and keep the run": "provfair train data.npz -o trained.npz",
        "Steer exposure to its target while training": (
            "provfair upsample data.npz | provfair train --lambda auto | provfair evaluate"
        ),
        "Score the whole catalog with another model's vectors": (
            "provfair train data.npz --backbone embeddings --embeddings vectors.parquet -o trained.npz"
        ),
    },
)
