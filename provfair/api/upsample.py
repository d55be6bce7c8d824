"""`upsample`: more training pairs for the groups that have too few."""

from typing import Annotated

import numpy as np

from provfair.api.common import By, Seed, TargetOption, require_training, stage
from provfair.core.errors import InputError, OptionError
from provfair.core.options import Option
from provfair.core.progress import Progress, silent
from provfair.core.spelling import option
from provfair.core.text import count, quoted, sample
from provfair.data.run import Aim, Run, Stage
from provfair.data.run_file import load
from provfair.data.upsampling import Strategy, dilution, upsampled_pairs
from provfair.files.source import Source

_MAX_GROUPS_LISTED = 12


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
