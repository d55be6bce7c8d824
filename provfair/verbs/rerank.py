"""Make the final lists from scored candidates."""

import os
from dataclasses import replace
from typing import Annotated, Any

from provfair.backbones.candidates import candidates_for
from provfair.data.interactions import NO_INTERACTIONS
from provfair.data.run import Run, Stage, aim_facts
from provfair.errors import InputError, OptionError, UnreachableError
from provfair.io.atomic import atomic_write, check_output
from provfair.io.source import Source
from provfair.io.table_options import TableOptions
from provfair.options import Option, take, values_of
from provfair.progress import Progress, silent
from provfair.rerankers import RERANKERS
from provfair.rerankers.base import Problem
from provfair.rerankers.effect import Effect
from provfair.rerankers.pose import with_ordered_scores, with_own_scores, without_seen
from provfair.verbs.common import K, MinRating, TargetOption, TestTable, TrainTable, list_length, stage
from provfair.verbs.inputs import Reading


@stage
def rerank(
    source: Run | Source,
    *,
    method: Annotated[str, Option("How to choose each user's list.")] = "balance",
    k: K = None,
    target: TargetOption = None,
    group: Annotated[
        str | None, Option("The group to protect, for a method that has one.", metavar="LABEL")
    ] = None,
    save_boosts: Annotated[
        str | os.PathLike[str] | None,
        Option("Write item,boost as CSV, for a live service to add to its scores."),
    ] = None,
    train: TrainTable = None,
    test: TestTable = None,
    min_rating: MinRating = None,
    progress: Progress = silent,
    **options: Any,
) -> Run:
    """Choose each user's final list from a trained run, or from a table of scored candidates.

    Other options are the method's own, and those that say how to read tables. A run that was re-ranked
    before starts again from the model's scores.
    """
    reading = Reading(take(TableOptions, options), train, test, min_rating)
    reranker = RERANKERS.build(method, options)
    if target is not None and not reranker.aims_at_target:
        aiming = [name for name, other in RERANKERS.items() if other.aims_at_target]
        raise OptionError(f"--method {method} takes no --target. These do: {', '.join(aiming)}.")
    if save_boosts is not None:
        check_output(
            save_boosts, [source, train, test, reading.options.providers, reading.options.attributes]
        )

    ((run,),) = (runs.values() for runs in reading.open([source], [None]))
    run = run.before("rerank")
    k, groups = list_length(k, run), reading.groups_of(run)
    aim = run.target(groups, target)
    own, dropped = without_seen(run, candidates_for(run, k, groups))
    candidates, rescored = with_ordered_scores(own)
    if not groups.labelled[candidates.items].any():
        raise InputError(f"No candidate has a label for {groups.by}, so there is no exposure to share out.")
    assert candidates.scores is not None
    blind = replace(run, test=NO_INTERACTIONS)
    problem = Problem(blind, candidates, candidates.scores, groups, aim, k, groups.minority(group), progress)

    only_reorders = [f"No user has more than {k} candidates, so the lists could only be reordered."]
    only_reorders *= int(candidates.lengths.max() <= k and run.factors is None)
    try:
        outcome = reranker.rerank(problem)
    except UnreachableError as error:
        raise UnreachableError(" ".join([*only_reorders, str(error)])) from None

    effect = Effect.of(problem.plain, outcome.lists, groups)
    aimed = aim_facts(groups, aim) if reranker.aims_at_target else {"by": groups.by}
    record = Stage(
        "rerank",
        options={"k": k, "by": reading.options.by, "credit": reading.options.credit, **values_of(reranker)},
        facts={**aimed, **effect.facts(groups), **outcome.facts},
        summary=[
            f"Re-ranked with {method}, by {groups.by}, for lists of {k}.",
            *effect.summary(groups, aim),
            *outcome.summary,
        ],
        notes=[*dropped, *rescored, *only_reorders, *outcome.notes],
    )
    lists = with_own_scores(outcome.lists, own, run.shape) if rescored else outcome.lists
    kept = own if dropped else run.candidates
    run = run.after(record, candidates=kept, lists=lists, boosts=None if rescored else outcome.boosts)
    if save_boosts is not None:
        _save_boosts(run, save_boosts, method, by_rank=bool(rescored))
    return run


def _save_boosts(run: Run, path: str | os.PathLike[str], method: str, by_rank: bool) -> None:
    from provfair.io.write_table import write_table
    from provfair.verbs.export import export

    if by_rank:
        raise InputError(
            "--save-boosts needs scores that agree with the ranks, since boosts are added to them."
        )
    if run.boosts is None and method == "balance":
        raise UnreachableError(
            "Boosts alone would miss the target by more than 0.001: many users' scores tie, and only some of "
            "them should flip. Serve the re-ranked lists instead, and leave out --save-boosts."
        )
    if run.boosts is None:
        raise OptionError(f"--method {method} gives no boost per item to save. --method balance does.")
    boosts = export(run, table="boosts")
    with atomic_write(path) as file:
        write_table(boosts, file, "csv")
