"""Training and measuring, through provfair's public functions."""

import hashlib
import json
import os
import sys
from pathlib import Path
from typing import Any

import provfair

SEEDS = (0, 1, 2)
STRATEGIES = ("real", "fake", "fake-by-pop")


def trained(
    run: provfair.Run,
    strategy: str | None = None,
    target: dict[str, float] | None = None,
    *,
    seed: int = 0,
    **options: Any,
) -> provfair.Run:
    """`upsample` to the target, if there is a strategy, and then `train` with the options.

    If PROVFAIR_STUDY_CACHE names a folder, trained runs are kept there and used again. They are known by
    their stages' options and counts, so empty it after a change to the data or to provfair's training.
    """
    folder = os.environ.get("PROVFAIR_STUDY_CACHE")
    history = [(stage.name, stage.options, stage.facts) for stage in run.stages]
    key = json.dumps([history, strategy, target, seed, options], sort_keys=True)
    path = Path(folder, f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.npz") if folder else None
    if path and path.exists():
        return provfair.load(path)

    if strategy:
        run = provfair.upsample(run, strategy=strategy, target=target, seed=seed)
    print(f"Training {run!r}, seed {seed}", *filter(None, [strategy, target, options]), file=sys.stderr)
    run = provfair.train(run, seed=seed, **options)
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        run.save(path)
    return run


def metrics_of(run: provfair.Run, similarity: bool = False) -> dict[str, Any]:
    """The metrics of the run's final lists, with the minority's shares such as `exposure` and `target`."""
    evaluation = provfair.evaluate(run, similarity=similarity)
    assert evaluation.minority is not None
    return {**evaluation.results[-1].groups[evaluation.minority], **evaluation.metrics}


def metrics_by_both_credits(run: provfair.Run) -> dict[str, Any]:
    """`metrics_of`, and the disparities as Boratto et al. print them, such as `delta_e_provider`."""
    printed = provfair.evaluate(run, credit="provider", similarity=False).metrics
    return metrics_of(run) | {f"{gap}_provider": printed[gap] for gap in ("delta_r", "delta_v", "delta_e")}
