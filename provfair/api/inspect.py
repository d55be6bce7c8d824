"""`inspect`: what a run holds, and how it was made."""

from dataclasses import asdict
from typing import Annotated, Any

import numpy as np

from provfair.api.common import By, list_length
from provfair.core.errors import InputError, OptionError
from provfair.core.options import Option, checked
from provfair.data.groups import Groups
from provfair.data.ranked import Ranked
from provfair.data.run import Run
from provfair.data.run_file import load
from provfair.files.source import Source

SCHEMA = 1


@checked
def inspect(
    run: Run | Source,
    *,
    by: By = None,
    diagnostics: Annotated[
        bool, Option("Follow each group through training: triplets, margins, and exposure per provider.")
    ] = False,
) -> dict[str, Any]:
    """Describe a run as plain JSON: its counts, its groups' shares, and each stage with its options.

    Args:
        run: a run, or its file.
        by: "popularity", to describe the head and tail in place of the run's own groups.
        diagnostics: also follow each group through training, as docs/training.md describes.

    Returns:
        The dictionary that `provfair inspect --format json` prints.

    Example:
        >>> from provfair import synth
        >>> inspect(synth(users=200, items=100))["groups"]["minority"]["items"]
        30
    """
    run = load(run)
    splits = {name: len(getattr(run, name)) for name in ("train", "validation", "test")}
    providers = run.catalog.providers
    try:
        groups = run.groups(by)
    except (InputError, OptionError):
        if by is not None:
            raise
        groups = None
    description = {
        "schema": SCHEMA,
        "users": len(run.users),
        "items": run.catalog.size,
        "labelled_items": groups and int(groups.labelled[: run.catalog.size].sum()),
        "providers": providers and len(providers.ids),
        "interactions": sum(splits.values()),
        **splits,
        "added": len(run.added),
        "factors": run.factors and run.factors.users.shape[1],
        "candidates": _size(run.candidates),
        "lists": _size(run.lists),
        "by": groups and groups.by,
        "groups": _group_shares(run, groups) if groups else {},
        "stages": [asdict(stage) for stage in run.stages],
    }
    if diagnostics:
        from provfair.backbones.bpr.diagnostics import diagnose

        description["diagnostics"] = diagnose(run, run.groups(by), list_length(None, run))
    return description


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
