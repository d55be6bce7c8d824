import provfair
from provfair_cli.common.stage_command import stage_command

prepare = stage_command(
    provfair.prepare,
    help="Make a run from a table of INTERACTIONS: merge repeats, split each user's history, and give "
    "every item its providers and groups.",
    argument="[INTERACTIONS]",
    common=("providers", "attributes", "by", "min_rating", "column", "output"),
    examples={
        "Ratings of 3 and more, with each film's directors and each director's gender": (
            "provfair prepare ratings.dat --min-rating 3 --by gender \\\n"
            "  --providers movie_directors.csv --attributes directors.csv -o data.npz"
        ),
        "Ready splits, and groups by popularity": (
            "provfair prepare train.txt --validation tune.txt --test test.txt \\\n"
            "  --by popularity -o data.npz"
        ),
    },
)
