"""Looking into a run: `export` gives one of its tables, and `inspect` says what it holds."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

import numpy as np

from provfair.api.common import By, K, list_length
from provfair.core.errors import InputError, OptionError
from provfair.core.options import Option, checked
from provfair.core.spelling import option
from provfair.data.groups import Groups
from provfair.data.ranked import Ranked
from provfair.data.run import Run
from provfair.data.run_file import load
from provfair.files.source import Input, Source, as_input

if TYPE_CHECKING:
    from polars import DataFrame
else:
    DataFrame = object  # Reading the function's options must not load Polars.

Result = TypeVar("Result")
TableName = Literal["lists", "candidates", "train", "validation", "test", "providers", "factors", "boosts"]

_TRAIN_FIRST = "Pass it through `provfair train` first."

SCHEMA = 1
_ONE_RUN = "inspect takes one run, or the files of a policy's replicas."


@checked
def export(
    run: Run | Source,
    *,
    table: Annotated[TableName, Option("The table to write.")] = "lists",
    k: K = None,
) -> DataFrame:
    """Take one table out of a run, with the original ids.

    Args:
        run: a run, or its file.
        table: `lists`, `candidates`, `train`, `validation`, `test`, `providers`, `factors` or `boosts`.
            Until the run is re-ranked, its lists are the model's plain top k.
        k: the length of the lists. By default the run's.

    Returns:
        A Polars frame. Lists and candidates have the columns `user`, `item`, `rank` and `score`. Ids that
        were given as integers, in a frame or a file with types, are integers.

    Example:
        >>> from provfair import synth, train
        >>> run = train(synth(users=50, items=100, interactions=1000), backbone="popular")
        >>> export(run, k=3).shape
        (150, 4)
    """
    import polars as pl

    from provfair.io.runs.catalog import with_id_types

    run = load(run)
    return with_id_types(pl.concat(export_blocks(run, table=table, k=k)), run.settings.id_types)


def export_blocks(
    run: Run | Source, *, table: TableName = "lists", k: int | None = None
) -> Iterable[DataFrame]:
    """The table of `export`, in blocks of rows. Errors are raised at once, and lists are made as needed."""
    from provfair.io.runs import catalog as run_tables

    run = load(run)
    if k is not None and table != "lists":
        raise OptionError(
            f"{option('k')} sets the length of lists, and does not apply to {option('table', table)}."
        )
    match table:
        case "lists":
            length = list_length(k, run)
            return run_tables.lists_blocks(run, _lists(run, length), length)
        case "candidates":
            return run_tables.lists_blocks(run, _needed(run.candidates, "candidates", _TRAIN_FIRST))
        case "train":
            return [run_tables.train_table(run)]
        case "validation" | "test":
            return [run_tables.pairs_table(run, getattr(run, table))]
        case "providers":
            return [run_tables.providers_table(run)]
        case "factors":
            remedy = "Train it with a backbone that has them, such as bpr."
            return [run_tables.factors_table(run, _needed(run.factors, "factors", remedy))]
        case "boosts":
            remedy = f"`provfair rerank` with {option('save_boosts')} leaves them, or says why it cannot."
            return [run_tables.boosts_table(run, _needed(run.boosts, "boosts", remedy))]


def _needed(result: Result | None, name: str, remedy: str) -> Result:
    if result is None:
        raise InputError(f"The run has no {name}. {remedy}")
    return result


def _lists(run: Run, k: int) -> Ranked:
    """The lists or the candidates, if they are long enough to give lists of k."""
    if run.lists is not None:
        if k > (made := list_length(None, run)):
            raise OptionError(
                f"The run's lists have {made} items. Re-rank it with {option('k', k)} for more."
            )
        return run.lists
    candidates, scoring = _needed(run.candidates, "lists", _TRAIN_FIRST), run.settings.scoring
    if scoring and k > (depth := max(scoring.depth, scoring.k)):
        raise OptionError(
            f"The run keeps each user's best {depth} items. Train it with {option('candidates', k)} for more."
        )
    return candidates


@checked
def inspect(
    run: Run | Source,
    *replicas: Source,
    by: By = None,
    diagnostics: Annotated[
        bool, Option("Follow each group through training: triplets, margins, and exposure per provider.")
    ] = False,
) -> dict[str, Any]:
    """Describe a run as plain JSON: its counts, its groups' shares, and each stage with its options.

    For a policy it gives the status, and for several replicas of one their combined status.

    Args:
        run: a run, its file, or a policy's file.
        replicas: the files of further replicas of that policy.
        by: the attributes to describe, such as "popularity". By default all that the run has.
        diagnostics: also follow each group through training, as docs/training.md describes.

    Returns:
        The dictionary that `provfair inspect --format json` prints.

    Example:
        >>> from provfair import synth
        >>> inspect(synth(users=200, items=100))["groups"]["minority"]["items"]
        30
    """
    source = run if isinstance(run, Run) else as_input(run)
    if not isinstance(source, Run) and (replicas or source.starts_with(b"{") or source.is_policy):
        for name, value in ("by", by), ("diagnostics", diagnostics):
            if value:
                raise OptionError(f"{option(name)} applies to a run, and not to a policy.")
        return _status_of([source, *map(as_input, replicas)])
    if replicas:
        raise OptionError(_ONE_RUN)
    run = load(source)
    splits = {name: len(getattr(run, name)) for name in ("train", "validation", "test")}
    providers = run.catalog.providers
    try:
        attributes = run.attributes(
            by or [*run.catalog.default_names, *(stored.by for stored in run.catalog.attributes)]
        )
    except (InputError, OptionError):
        if by is not None:
            raise
        attributes = []
    groups = next(iter(attributes), None)
    described = {
        attribute.by: {
            "labelled_items": int(attribute.labelled[: run.catalog.size].sum()),
            "groups": _group_shares(run, attribute),
        }
        for attribute in attributes
    }
    first = next(iter(described.values()), {})
    excluded = run.catalog.excluded
    description = {
        "schema": SCHEMA,
        "users": len(run.users),
        "items": run.catalog.size,
        "labelled_items": first.get("labelled_items"),
        "providers": providers and len(providers.ids),
        "interactions": sum(splits.values()),
        **splits,
        "added": len(run.added),
        "factors": run.factors and run.factors.users.shape[1],
        "candidates": _size(run.candidates),
        "lists": _size(run.lists),
        "by": groups and groups.by,
        "groups": first.get("groups", {}),
        "attributes": described,
        "requests": None if run.traffic is None else float(run.traffic.sum()),
        "excluded": 0 if excluded is None else int(excluded.sum()),
        "stages": [stage.to_dict() for stage in run.stages],
    }
    if diagnostics:
        from provfair.backbones.bpr.trainer import diagnose

        description["diagnostics"] = diagnose(run, run.groups(by), list_length(None, run))
    return description


def _status_of(sources: list[Input]) -> dict[str, Any]:
    from provfair.serving import Policy, file

    if any(source.is_run for source in sources):
        raise OptionError(_ONE_RUN)
    contents = [file.content_of(source) for source in sources]
    first, *others = (
        Policy(file.loads(content, source.name)) for content, source in zip(contents, sources, strict=True)
    )
    status = first.status(*others)
    for place, (content, policy) in enumerate(zip(contents, [first, *others], strict=True)):
        if content in contents[:place] and policy.status()["requests"]:
            raise InputError(
                f"{sources[place].name} repeats an earlier file, so its requests would count twice."
            )
    return {"schema": SCHEMA, **status}


def _size(ranked: Ranked | None) -> dict[str, int] | None:
    if ranked is None:
        return None
    return {"users": int(np.count_nonzero(ranked.lengths)), "rows": len(ranked.items)}


def _group_shares(run: Run, groups: Groups) -> dict[str, dict[str, float | None]]:
    counts = run.training_counts()
    columns = {
        "items": groups.count_items(),
        "catalog": groups.catalog_shares,
        "interactions": groups.shares(counts),
    }
    if len(run.added):
        columns["upsampled"] = groups.shares(counts + run.added.item_counts(len(counts)))
    return {
        name: {key: None if column is None else column[group].item() for key, column in columns.items()}
        for group, name in enumerate(groups.names)
    }
