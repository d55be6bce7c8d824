"""Fit a model to a run, and score each user's candidates."""

from dataclasses import replace
from typing import Annotated, Any

from provfair.api.common import By, K, Seed, TargetOption, list_length, require_training, stage
from provfair.backbones import BACKBONES
from provfair.backbones.base import Backbone, Fit, Task
from provfair.backbones.candidates import groupings_of, score_candidates
from provfair.core.limits import MAX_K, MAX_THREADS
from provfair.core.options import Option, values_of
from provfair.core.progress import Progress, Update, silent
from provfair.core.spelling import key_of
from provfair.core.text import count, quoted
from provfair.data.groups import Groups
from provfair.data.interactions import NO_INTERACTIONS
from provfair.data.ranked import Ranked
from provfair.data.run import Factors, Run
from provfair.data.run_file import load
from provfair.data.stages import Aim, Stage
from provfair.data.target import Target
from provfair.files.source import Source
from provfair.metrics.exposure import exposure_shares
from provfair.runtime.cancellation import run_cancellable


@stage
def train(
    run: Run | Source,
    *,
    backbone: Annotated[str, Option("The model to fit.")] = "bpr",
    candidates: Annotated[
        int, Option("Best items to keep for each user, besides the best k of every group.", low=1, high=MAX_K)
    ] = 100,
    k: K = None,
    by: By = None,
    target: TargetOption = None,
    threads: Annotated[
        int | None,
        Option(
            "Threads to work on. By default every core, or one where more would change the result.",
            low=1,
            high=MAX_THREADS,
        ),
    ] = None,
    seed: Seed = 0,
    progress: Progress = silent,
    **model_options: Any,
) -> Run:
    """Fit a model to the training interactions, and score each user's candidates.

    Until the run is re-ranked, its lists are the model's plain top k.
    """
    method = _build(backbone, model_options)
    run = load(run).before("train")
    require_training(run)
    k = list_length(k, run)

    def work(report: Progress) -> Run:
        wants_groups = by or target or method.aims_at_target
        groups = run.groups(by) if wants_groups or groupings_of(run) else None
        aim = None if groups is None else run.target(groups, target)
        task = Task(replace(run, test=NO_INTERACTIONS), groups, aim, k, seed, threads, report)
        fit = method.fit(task)
        scored, validation_scores = score_candidates(
            task.run,
            fit.model,
            task.shape,
            best=candidates,
            k=k,
            groupings=groupings_of(run),
            threads=threads,
            progress=report,
        )
        return run.after(
            _stage(backbone, method, task, fit, scored),
            factors=fit.model if isinstance(fit.model, Factors) else None,
            candidates=scored,
            validation_scores=validation_scores,
        )

    return run_cancellable(work, progress, Update("Training", 0))


def _stage(backbone: str, method: Backbone, task: Task, fit: Fit, candidates: Ranked) -> Stage:
    run, (n_users, n_items) = task.run, task.shape
    facts = {"history": [], **fit.facts}
    added = f" and {len(run.added):,} upsampled" if len(run.added) else ""
    summary = [
        f"Fitted {backbone} to {count(len(run.train), 'interaction')}{added}, "
        f"of {count(n_users, 'user')} and {count(n_items, 'item')}.",
        *fit.summary,
        f"Scored {count(round(len(candidates.items) / n_users), 'candidate')} a user.",
    ]
    if method.aims_at_target and task.groups is not None and task.target is not None:
        facts |= Aim.of(task.groups, task.target).facts()
        summary += _aim_summary(candidates.top(task.k), task.groups, task.target)
    notes = list(fit.notes)
    if n_users < len(run.users):
        notes.append(f"No list for {count(len(run.users) - n_users, 'user')} without training interactions.")
    return Stage("train", {"k": task.k, **values_of(method), **fit.options}, facts, summary, notes)


def _aim_summary(lists: Ranked, groups: Groups, target: Target) -> list[str]:
    exposure = exposure_shares(lists, groups)
    if exposure is None:
        return []
    aim, delta_e = f"{quoted(target.name)} by {quoted(groups.by)}", abs(exposure - target.shares).max()
    return [f"Aimed at the target {aim}: ΔE over all users is {delta_e:.4f}."]


def _build(backbone: str, options: dict[str, Any]) -> Backbone:
    """The backbone with these options, and with its preset's in place of those that were left out."""
    given = {key_of(name): value for name, value in options.items() if value is not None}
    method = BACKBONES.build(backbone, given)
    preset = method.presets.get(given.get("preset", ""), {})
    return BACKBONES.build(backbone, {key_of(name): value for name, value in preset.items()} | given)
