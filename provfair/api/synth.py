"""`synth`: a run of synthetic interactions, with a gap of a chosen size."""

from typing import Annotated

from provfair.api.common import Seed, stage
from provfair.core.errors import OptionError
from provfair.core.limits import MAX_SYNTHETIC_IDS, MAX_SYNTHETIC_INTERACTIONS
from provfair.core.options import Option
from provfair.core.progress import Progress, silent
from provfair.core.spelling import option
from provfair.core.text import count
from provfair.data.run import Run, Stage
from provfair.data.synthesis import MINORITY, SyntheticSpec, synthesize

_INTERACTIONS_PER_USER = 40
_SHARE_TOLERANCE = 0.002


@stage
def synth(
    *,
    users: Annotated[int, Option("Number of users.", low=1, high=MAX_SYNTHETIC_IDS)] = 30_000,
    items: Annotated[int, Option("Number of items.", low=2, high=MAX_SYNTHETIC_IDS)] = 3_000,
    interactions: Annotated[
        int | None,
        Option(
            f"Number of distinct user-item pairs. By default {_INTERACTIONS_PER_USER} a user, "
            "or a quarter of the items if that is less.",
            low=1,
            high=MAX_SYNTHETIC_INTERACTIONS,
        ),
    ] = None,
    catalog_share: Annotated[float, Option("The minority's share of the items.", above=0, high=0.5)] = 0.3,
    interaction_share: Annotated[
        float | None,
        Option(
            "The minority's share of the interactions. By default half its share of items.", low=0, high=1
        ),
    ] = None,
    skew: Annotated[
        float, Option("How steeply popularity falls within a group; 0 makes items alike.", low=0, high=10)
    ] = 1.0,
    tastes: Annotated[
        int, Option("Number of latent tastes. With none, users are alike and only popularity counts.", low=0)
    ] = 0,
    seed: Seed = 0,
    progress: Progress = silent,
) -> Run:
    """Make a run of synthetic interactions with a minority and a majority of providers.

    The minority's shares of the catalog and of the interactions are set separately, so the gap between them
    is known. Each user's interactions are split 70/10/20 at random.

    Args:
        catalog_share: the minority's share of the items.
        interaction_share: its share of the interactions. `provfair synth --help` describes the other options.

    Returns:
        A run, ready for `upsample` or `train`.

    Example:
        >>> synth(users=200, items=100, catalog_share=0.3, interaction_share=0.1)
        <Run of 200 users and 100 items: synth>
    """
    if interactions is None:
        interactions = users * max(min(_INTERACTIONS_PER_USER, items // 4), 1)
    if interactions > MAX_SYNTHETIC_INTERACTIONS:
        raise OptionError(
            f"{option('users', format(users, ','))} makes {interactions:,} interactions, past the limit of "
            f"{MAX_SYNTHETIC_INTERACTIONS:,}. Lower it, or give {option('interactions')}."
        )
    if interaction_share is None:
        interaction_share = catalog_share / 2
    spec = SyntheticSpec(users, items, interactions, catalog_share, interaction_share, skew, tastes)
    run = synthesize(spec, seed, progress)
    return run.after(_describe(run, spec))


def _describe(run: Run, spec: SyntheticSpec) -> Stage:
    groups, providers = run.groups(), run.catalog.providers
    training_shares = groups.shares(run.training_counts())
    assert providers is not None
    assert training_shares is not None
    of_catalog, of_training = float(groups.catalog_shares[MINORITY]), float(training_shares[MINORITY])
    splits = {"train": len(run.train), "validation": len(run.validation), "test": len(run.test)}
    notes = [
        f"At this size the nearest to {option(name, format(asked, 'g'))} is {made:.4f}. "
        f"Raise {option(size)} to come closer."
        for name, asked, made, size in (
            ("catalog_share", spec.catalog_share, of_catalog, "items"),
            ("interaction_share", spec.interaction_share, of_training, "interactions"),
        )
        if abs(made - asked) > _SHARE_TOLERANCE
    ]
    return Stage(
        "synth",
        options={"interactions": spec.interactions, "interaction_share": spec.interaction_share},
        facts={
            "users": spec.users,
            "items": spec.items,
            "providers": len(providers.ids),
            "interactions": spec.interactions,
            **splits,
            "catalog_share": of_catalog,
            "interaction_share": of_training,
        },
        summary=(
            f"Made {count(spec.interactions, 'interaction')} of {count(spec.users, 'user')} with "
            f"{count(spec.items, 'item')} from {count(len(providers.ids), 'provider')}.",
            "Split: " + ", ".join(f"{size:,} {name}" for name, size in splits.items()) + ".",
            f"The minority has {of_catalog:.2%} of the catalog "
            f"and {of_training:.2%} of the training interactions.",
        ),
        notes=notes,
        brief=[
            f"Made {count(spec.interactions, 'interaction')} of {count(spec.users, 'user')} with "
            f"{count(spec.items, 'item')}."
        ],
    )
