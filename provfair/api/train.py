"""Fit a model to a run, and score each user's candidates."""

from dataclasses import replace
from typing import Annotated, Any

import numpy as np

from provfair.api.common import (
    AttentionOption,
    By,
    K,
    Seed,
    TargetOption,
    Traffic,
    list_length,
    require_training,
    stage,
)
from provfair.api.inputs import InputReader
from provfair.backbones import BACKBONES
from provfair.backbones.base import Backbone, Fit, Task, groupings_of, score_candidates
from provfair.backbones.monitor import ValidationMetrics
from provfair.core.limits import MAX_K, MAX_THREADS
from provfair.core.options import Option, values_of
from provfair.core.progress import Progress, Update, silent
from provfair.core.spelling import key_of, option
from provfair.core.text import count, quoted
from provfair.core.units import POINTS
from provfair.data.attention import Attention
from provfair.data.interactions import NO_INTERACTIONS
from provfair.data.ranked import Ranked
from provfair.data.run import Aim, Factors, Run, Stage
from provfair.data.run_file import load
from provfair.files.source import Source
from provfair.io.tables.options import TableOptions
from provfair.runtime.threads import run_cancellable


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
    attention: AttentionOption = None,
    traffic: Traffic = None,
    threads: Annotated[
        int | None,
        Option(
            "Number of threads. By default every core, or one if more would change the result.",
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

    Args:
        run: a run with training interactions, or its file.
        backbone: the model, such as "bpr" or "svd". docs/training.md describes them. With "embeddings",
            `embeddings` is a table of another model's vectors.
        by, target, attention, traffic: how exposure is measured during training, and what `lambda_` aims at.
        model_options: the backbone's own options, such as `factors` or `lambda_`. `provfair train --help-all`
            describes these and the others.

    Returns:
        A new run with the candidates, and the factors if the model has any.

    Example:
        >>> from provfair import synth
        >>> train(synth(users=200, items=100), backbone="svd", factors=8).factors.users.shape
        (200, 8)
    """
    method = _build(backbone, model_options)
    reader = InputReader(TableOptions(by=by), traffic=traffic)
    run = load(run).before("train")
    require_training(run)
    (run,) = reader.open([run], [None])[0].values()
    k, weights = list_length(k, run, attention), Attention.of(attention or run.settings.attention)

    def work(report: Progress) -> Run:
        groupings = groupings_of(run)
        needs_groups = (groupings and run.has_groups) or by or target or method.aims_at_target
        attributes = reader.attributes_of(run) if needs_groups else []
        targets = run.targets(attributes, target) if attributes else []
        task = Task(
            replace(run, test=NO_INTERACTIONS), attributes, targets, k, seed, threads, report, weights
        )
        fit = method.fit(task)
        scored, validation_scores = score_candidates(
            task.run, fit.model, task.shape, candidates, k, groupings, threads, report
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
    fitted = (
        f"Fitted {backbone} to {count(len(run.train), 'interaction')}{added}, "
        f"of {count(n_users, 'user')} and {count(n_items, 'item')}."
    )
    per_user = round(len(candidates.items) / int(np.count_nonzero(candidates.lengths) or 1))
    summary = [*[fitted] * method.learns, *fit.summary, f"Scored {count(per_user, 'candidate')} a user."]
    brief = list(fit.brief or fit.summary) or summary[:1]
    if method.aims_at_target:
        aims = {groups.by: Aim.of(groups, target) for groups, target in task.goals}
        facts |= next(iter(aims.values())).facts()
        if len(aims) > 1:
            facts["attributes"] = {name: aim.facts() for name, aim in aims.items()}
        if (gap := ValidationMetrics.of(task, candidates.top(task.k), run.traffic).delta_e) is not None:
            aimed = " and ".join(f"{quoted(aim.target)} by {quoted(name)}" for name, aim in aims.items())
            summary.append(f"Aimed at the target {aimed}: ΔE over all users is {POINTS.text(gap)}.")
    notes = list(fit.notes)
    if added and not method.learns:
        notes.append(
            f"Upsampled pairs change nothing for {option('backbone', backbone)}, which is not fitted here."
        )
    if n_users < len(run.users):
        notes.append(f"No list for {count(len(run.users) - n_users, 'user')} without training interactions.")
    return Stage("train", {"k": task.k, **values_of(method), **fit.options}, facts, summary, notes, brief)


def _build(backbone: str, options: dict[str, Any]) -> Backbone:
    """The backbone with these options. Its preset, if one is named, fills in the others."""
    given = {key_of(name): value for name, value in options.items() if value is not None}
    method = BACKBONES.build(backbone, given)
    preset = method.presets.get(given.get("preset", ""), {})
    return BACKBONES.build(backbone, {key_of(name): value for name, value in preset.items()} | given)
