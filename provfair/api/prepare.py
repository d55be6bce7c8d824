"""The stages before training: `prepare` reads a run, `synth` makes one up, and `upsample` adds pairs."""

from typing import Annotated, Literal, Unpack

import numpy as np

from provfair.api.common import By, MinRating, Seed, TargetOption, require_training, stage
from provfair.core.errors import InputError, OptionError
from provfair.core.limits import MAX_SYNTHETIC_IDS, MAX_SYNTHETIC_INTERACTIONS
from provfair.core.options import Option
from provfair.core.progress import Progress, Update, silent
from provfair.core.spelling import option
from provfair.core.text import count, quoted, sample
from provfair.data.interactions import parse_ratios
from provfair.data.run import Aim, Run, Stage
from provfair.data.run_file import load
from provfair.data.synthesis import MINORITY, SyntheticSpec, synthesize
from provfair.data.upsampling import Strategy, dilution, upsampled_pairs
from provfair.files.source import Source
from provfair.io.tables.options import GroupArguments, TableOptions, recorded, takes_tables

_SPLITTING = "Splitting"
_RATIOS = "70,10,20"

_SPLITS = {"temporal": "split by time", "random": "split at random", None: "in ready splits"}

_INTERACTIONS_PER_USER = 40
_SHARE_TOLERANCE = 0.002

_MAX_GROUPS_LISTED = 12


@stage
@takes_tables
def prepare(
    interactions: Source,
    *,
    min_rating: MinRating = None,
    min_user: Annotated[
        int, Option("Drop users with fewer interactions than this.", low=1, section=_SPLITTING)
    ] = 1,
    min_item: Annotated[
        int, Option("Drop the interactions of items that have fewer than this.", low=1, section=_SPLITTING)
    ] = 1,
    split: Annotated[
        Literal["temporal", "random"] | None,
        Option("How to order each user's interactions. By default by time, if given.", section=_SPLITTING),
    ] = None,
    ratios: Annotated[
        str,
        Option(
            "Each user's ratio of training, validation and test items.", metavar="A,B,C", section=_SPLITTING
        ),
    ] = _RATIOS,
    validation: Annotated[
        Source | None,
        Option("Your own validation split. The main table is then all for training.", section=_SPLITTING),
    ] = None,
    test: Annotated[
        Source | None,
        Option("Your own test split. The main table is then all for training.", section=_SPLITTING),
    ] = None,
    catalog: Annotated[
        Literal["all", "interacted"],
        Option("Whether items that only the provider table names are in the catalog.", section="Groups"),
    ] = "all",
    seed: Seed = 0,
    progress: Progress = silent,
    **tables: Unpack[GroupArguments],
) -> Run:
    """Read interactions and providers, and split them into a run.

    Args:
        interactions: a table of users and items, perhaps with ratings and times: a file or a data frame.
        providers: a table of each item's providers and their groups, or a list of such tables. Without
            one, groups are by popularity.
        by: the column that holds the groups, or a list of them for several attributes.
            `provfair prepare --help` describes the other options.

    Returns:
        A run with training, validation and test splits, ready for `upsample` or `train`.

    Example:
        >>> import polars as pl
        >>> interactions = pl.DataFrame({"user": ["ann", "ann", "bo"], "item": ["a", "b", "a"]})
        >>> providers = pl.DataFrame({"item": ["a", "b"], "gender": ["female", "male"]})
        >>> prepare(interactions, providers=providers, by="gender").groups().names
        ('female', 'male')
    """
    from provfair.io.ids import NO_PAIRS, IdMatch, ReadReport
    from provfair.io.interactions import read_interactions, ready_splits, refuse_idle_min_rating, split_table
    from provfair.io.providers.read import read_providers, refuse_by_without_table
    from provfair.io.runs.catalog import describe_catalog, run_of_splits, smallest_groups
    from provfair.io.tables.columns import refuse_unused_choices

    options = TableOptions(**tables)
    parts, ready = parse_ratios(ratios), validation is not None or test is not None
    if ready and (split or parts != parse_ratios(_RATIOS)):
        raise OptionError(
            f"{option('split')} and {option('ratios')} do not apply to ready splits from "
            f"{option('validation')} and {option('test')}."
        )
    refuse_by_without_table(options)

    progress(Update("Reading", 0, 3))
    provider_table = read_providers(options)
    progress(Update("Reading", 1, 3))
    main = options.named(*(("train", "interactions") if ready else ("interactions", "train")))
    table = read_interactions(interactions, main, min_rating, timed=not ready and split != "random")
    held = [
        None if source is None else read_interactions(source, options.named(name), min_rating)
        for name, source in (("validation", validation), ("test", test))
    ]
    given = [table, *filter(None, held)]
    report = ReadReport()
    report.add(*(table.report for table in given), *(provider_table.reports if provider_table else ()))
    refuse_unused_choices(options, report.reports)
    refuse_idle_min_rating(min_rating, [split.report for split in given])
    for item_table in provider_table.tables if provider_table else ():
        match = IdMatch("item", table.pairs.name, table.pairs.items, item_table.name, item_table.items)
        report.check(match, match.misses_most_rows)

    progress(Update("Reading", 2, 3))
    if ready:
        validating, testing = (each.pairs if each else NO_PAIRS for each in held)
        splits = ready_splits(table.pairs, validating, testing, (min_user, min_item), report)
    else:
        split = split or ("random" if table.times is None else "temporal")
        splits = split_table(table, (min_user, min_item), parts, seed if split == "random" else None, report)
    run = run_of_splits(splits, provider_table, options.credit, catalog == "interacted")
    progress(Update("Reading", 3, 3))

    facts, described = _describe_splits(run, split)
    names = run.catalog.default_names
    by = names if len(names) > 1 else next(iter(names), options.by)
    resolved = recorded(options, interactions=interactions, split=split, by=by)
    summary = [*report.summary, *described, *describe_catalog(run, by)]
    size = f"{count(facts['users'], 'user')}, {count(facts['items'], 'item')}"
    brief = [*report.brief, f"{size}, {count(facts['interactions'], 'interaction')}, {_SPLITS[split]}."]
    brief += smallest_groups(run, by)
    return run.after(Stage("prepare", resolved, facts, summary, report.notes, brief))


def _describe_splits(run: Run, split: str | None) -> tuple[dict[str, int], list[str]]:
    """The stage's facts, and the same in sentences."""
    n_users, total = len(run.users), len(run.train) + len(run.validation) + len(run.test)
    facts = {"users": n_users, "items": run.catalog.size, "interactions": total}
    sizes, lacking = [], []
    for name, word in ("train", "training"), ("validation", "validation"), ("test", "test"):
        pairs = getattr(run, name)
        without = n_users - int(pairs.has_user(n_users).sum())
        facts |= {name: len(pairs), f"users_without_{name}": without}
        sizes.append(f"{len(pairs):,} {word}")
        if without:
            lacking.append(f"{count(without, 'user')} without {word} items")
    how = _SPLITS[split]
    lines = [f"{count(total, 'interaction')} of {count(n_users, 'user')}, {how}: {', '.join(sizes)}."]
    if lacking:
        lines.append(f"Short histories: {', '.join(lacking)}.")
    return facts, lines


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


@stage
def upsample(
    run: Run | Source,
    *,
    strategy: Annotated[
        Strategy,
        Option(
            "real repeats training pairs, fake invents pairs evenly over a group's items, "
            "and fake-by-pop invents them by popularity."
        ),
    ] = "real",
    by: By = None,
    target: TargetOption = None,
    seed: Seed = 0,
    progress: Progress = silent,
) -> Run:
    """Add training pairs until each group that is below its target share of them reaches it.

    Only a model's fit sees the added pairs: popularity, the splits and what a user may be shown stay as
    they were. Upsampling again starts from the real training split.

    Args:
        run: a run with training interactions, or its file.
        strategy: "real" repeats training pairs; "fake" and "fake-by-pop" invent new ones.
        by: one attribute, or an intersection. By default the run's first.
        target: each group's share. `provfair upsample --help` describes it and the other options.

    Returns:
        A new run with the pairs in `added`, and without any earlier model or lists.

    Example:
        >>> from provfair import synth
        >>> run = upsample(synth(users=200, items=100), target={"minority": 0.4})
        >>> round(run.stages[-1].facts["shares_after"]["minority"], 2)
        0.4
    """
    run = load(run).before("upsample")
    require_training(run)
    groups = run.groups(by)
    popularity = run.training_counts()
    before = groups.shares(popularity)
    if before is None:
        raise InputError(
            f"No training interaction is with an item labelled by {quoted(groups.by)}, so there is no share "
            f"to raise. Check that the ids in the provider table match, or use {option('by', 'popularity')}."
        )
    aim = run.target(groups, target)
    if aim.is_free:
        raise OptionError(
            f"`upsample` needs a share to lift each group to, and {option('target', 'none')} gives none."
        )
    added = upsampled_pairs(run, groups, aim.shares, strategy, seed, progress)
    gains = added.item_counts(len(popularity))
    after = groups.shares(popularity + gains)
    assert after is not None

    summary = [
        f"Added {count(len(added), 'pair')} ({strategy}) on {count(int(np.count_nonzero(gains)), 'item')} "
        f"to {len(run.train):,} in training. Shares of interactions by {groups.by}, target {aim.name}:"
    ]
    listed = np.sort(np.argsort(-np.abs(after - before), kind="stable")[:_MAX_GROUPS_LISTED])
    summary += [
        f"  {groups.names[g]}: {before[g]:.2%} → {after[g]:.2%} (target {aim.shares[g]:.2%})" for g in listed
    ]
    if len(groups) > len(listed):
        summary.append(f"  and {count(len(groups) - len(listed), 'group')} that moved less")

    notes = []
    if by is None and (others := run.catalog.default_names[1:]):
        notes.append(
            f"Upsampled by {quoted(groups.by)} alone, and not by {sample(others)}. {option('by')} chooses "
            f"another, or their intersections with {option('by', 'A+B')}."
        )
    if not len(added):
        notes.append("No group is below its target share of the interactions, so nothing was added.")
    allowed = dilution(groups.parts.T @ popularity)
    if diluted := [groups.names[group] for group in np.flatnonzero(aim.shares - after > allowed)]:
        notes.append(
            f"Lifting the other groups left {sample(diluted)} below target. `rerank` can make up for it."
        )
    facts = Aim.of(groups, aim).facts() | {
        "added": len(added),
        "shares_before": dict(zip(groups.names, before.tolist(), strict=True)),
        "shares_after": dict(zip(groups.names, after.tolist(), strict=True)),
    }
    most = int((after - before).argmax())
    moved = (
        f": {groups.names[most]} {before[most]:.2%} → {after[most]:.2%} of interactions" if len(added) else ""
    )
    brief = [f"Added {count(len(added), 'pair')}{moved}."]
    return run.after(Stage("upsample", facts=facts, summary=summary, notes=notes, brief=brief), added=added)
