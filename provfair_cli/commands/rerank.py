import provfair
from provfair.rerankers import RERANKERS
from provfair_cli.common.stage_command import stage_command

rerank = stage_command(
    provfair.rerank,
    help="Choose each user's final list from a trained RUN, or from a table of SCORES with a user, an item "
    "and a score on each row. A run gives a run, and a table gives a CSV of user,item,rank,score.",
    argument="[RUN|SCORES]",
    methods=RERANKERS,
    has_lists=True,
    takes_scores=True,
    common=(
        "providers",
        "by",
        "target",
        "k",
        "slice",
        "provider_floor",
        "max_per_provider",
        "save_policy",
        "output",
    ),
    examples={
        "Give each gender its catalog share, from any recommender's scores": (
            "provfair rerank scores.csv --providers providers.csv --by gender -o fair.csv"
        ),
        "At least 10% for one group, and a policy that holds it on live traffic": (
            "provfair rerank trained.npz --target female=0.1 --at-least \\\n"
            "  --save-policy policy.json -o fair.npz"
        ),
    },
)
