"""`inspect`: what a run holds, and how it was made."""

from typing import Annotated, Any

import numpy as np

from provfair.api.common import By, list_length
from provfair.core.errors import InputError, OptionError
from provfair.core.options import Option, checked
from provfair.core.spelling import option
from provfair.data.groups import Groups
from provfair.data.ranked import Ranked
from provfair.data.run import Run
from provfair.data.run_file import load
from provfair.files.source import Input, Source, as_input

SCHEMA = 1
_ONE_RUN = "inspect takes one run, or the files of a policy's replicas."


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
    if not isinstance(source, Run) and (replicas or source.is_policy):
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
        from provfair.backbones.bpr.diagnostics import diagnose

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
