"""Run any method: check its candidates, check its lists, and add what every method reports."""

from dataclasses import replace

import numpy as np

from provfair.core.errors import InputError, OptionError, UnreachableError
from provfair.core.spelling import option
from provfair.data.attention import LOG
from provfair.data.stages import Aim
from provfair.rerankers.base import Outcome, Problem, Reranker, TargetedReranker
from provfair.rerankers.candidates import (
    CandidateStats,
    by_attention,
    check_candidates,
    restore_scores,
    score_by_rank,
)
from provfair.rerankers.effect import Effect


def run_method(method: str, reranker: Reranker, problem: Problem, needs_boosts: bool = False) -> Outcome:
    candidates, k, storage = problem.candidates, problem.k, problem.storage
    stats = CandidateStats.of(candidates)
    _check(method, reranker, problem, stats, needs_boosts)
    if problem.needs_policy and stats.by_rank:
        raise InputError(
            f"{option('save_policy')} needs the model's scores, in agreement with any ranks, since its "
            "prices are added to them."
        )
    scored = (
        replace(problem, candidates=score_by_rank(candidates, stats.longest, storage))
        if stats.by_rank
        else problem
    )

    too_few = []
    if stats.longest <= k and problem.run.factors is None:
        too_few.append(f"No user has more than {k} candidates, so the lists could only be reordered.")
    try:
        outcome = reranker.rerank(scored)
    except UnreachableError as error:
        raise UnreachableError(" ".join([*too_few, error.message])) from None
    notes, lists = [*stats.notes(), *too_few, *outcome.notes], outcome.lists
    if not reranker.is_general and (problem.attention != LOG or problem.list_weights is not None):
        lists = by_attention(lists, problem.attention.weights(k))
        notes.append(
            f"{method} chooses items without regard to attention and traffic. The exposure above uses them."
        )

    effect = Effect.of(scored, lists)
    if isinstance(reranker, TargetedReranker) and (harm := effect.harm()):
        if not reranker.best_effort:
            remedy = f"Add {option('best_effort', True)} to accept that"
            if method != "balance":
                remedy += f", or use {option('method', 'balance')} to meet the target"
            raise UnreachableError(f"{option('method', method)} {harm}. {remedy}.")
        notes.append(f"{method} {harm}.")
    if needs_boosts and outcome.boosts is None:
        raise UnreachableError(
            "Boosts alone would miss the target by more than 0.001: many users' scores tie, and only some "
            f"of them should flip. Use {option('save_policy')} in place of {option('save_boosts')}."
        )

    aims = problem.aims or [(problem.groups, problem.target)]
    by_attribute = {
        groups.by: (
            Aim.of(groups, target) if reranker.aims_at_target and not target.is_free else Aim(groups.by)
        ).facts()
        | attribute_facts
        for (groups, target), attribute_facts in zip(aims, effect.facts(), strict=True)
    }
    facts = by_attribute[problem.groups.by] | dict(outcome.facts)
    if len(aims) > 1:
        facts["attributes"] = by_attribute
    by = f", by {' and '.join(by_attribute)}" if problem.groups else ""
    summary = [
        f"Re-ranked with {method}{by}, for lists of {k}.",
        *effect.summary(),
        *outcome.summary,
        *effect.payers.summary(),
    ]
    brief = [
        *effect.brief(),
        *(outcome.summary if outcome.brief is None else outcome.brief),
        *effect.cost(outcome.least_score_given_up),
        *effect.payers.brief(effect.mean_score),
    ]
    if stats.by_rank:  # Boosts for scores that were made from ranks are of no use to a live service.
        return Outcome(
            restore_scores(lists, candidates, stats.longest, storage), facts, summary, notes, brief=brief
        )
    return replace(outcome, lists=lists, facts=facts, summary=summary, notes=notes, brief=brief)


def _check(
    method: str, reranker: Reranker, problem: Problem, stats: CandidateStats, needs_boosts: bool
) -> None:
    check_candidates(
        problem.candidates, stats, [groups for groups, target in problem.aims if not target.is_free]
    )
    weights, has_pins = problem.list_weights, problem.candidates.pins is not None
    if weights is not None and not np.any(weights[problem.candidates.lengths > 0]):
        raise InputError("No user who has candidates has any requests, so there is no exposure to share out.")
    if not problem.attention.weights(min(problem.k, stats.longest)).any():
        raise OptionError(f"{option('attention')} gives nothing to any position that the lists have.")
    if has_pins and not reranker.is_general:
        raise OptionError(
            f"{option('method', method)} cannot keep pinned items in place. Use "
            f"{option('method', 'balance')}, or give {option('column', 'pinned=none')}."
        )
    if needs_boosts and reranker.needs_only_boosts and all(target.is_free for _, target in problem.aims):
        raise OptionError(f"{option('save_boosts')} needs a target, since without one every boost is 0.")
    if needs_boosts and stats.by_rank:
        raise InputError(
            f"{option('save_boosts')} needs scores that agree with the ranks, since boosts are added to them."
        )
    if needs_boosts and (has_pins or not reranker.needs_only_boosts):
        raise OptionError(
            f"Boosts alone can hold only the groups' targets, on raw scores. Use {option('save_policy')} in "
            f"place of {option('save_boosts')}."
        )
