"""`prepare`: from tables of interactions and providers to a run."""

from typing import Annotated, Literal, Unpack

from provfair.api.common import MinRating, Seed, stage
from provfair.core.errors import OptionError
from provfair.core.options import Option
from provfair.core.progress import Progress, Update, silent
from provfair.core.spelling import option
from provfair.core.text import count
from provfair.data.run import Run, Stage
from provfair.data.split import parse_ratios
from provfair.files.source import Source
from provfair.io.tables.options import GroupArguments, TableOptions, recorded, takes_tables

_SPLITTING = "Splitting"
_RATIOS = "70,10,20"

_SPLITS = {"temporal": "split by time", "random": "split at random", None: "in ready splits"}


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
            `provfair prepare --help-all` describes the other options.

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
    return run.after(Stage("prepare", resolved, facts | report.facts, summary, report.notes, brief))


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
