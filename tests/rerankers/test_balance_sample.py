"""With many users a sample guides the search, and the users may be divided in any way."""

import numpy as np
import pytest

import provfair
from provfair.data import ranked
from provfair.data.ranked import Ranked
from provfair.rerankers.balance import ranker
from tests.builders import run_of

USERS, CANDIDATES, ITEMS = 40_000, 12, 240


def scored_run(n_groups, decimals):
    random = np.random.default_rng(0)
    group = np.arange(ITEMS) % n_groups
    items = (random.integers(ITEMS, size=(USERS, 1)) + 7 * np.arange(CANDIDATES)) % ITEMS
    scores = (random.random(items.shape) - 0.3 * group[items] / n_groups).round(decimals)
    order = np.argsort(-scores, kind="stable")
    items, scores = (
        np.take_along_axis(matrix, order, 1).ravel() for matrix in (items.astype(np.int32), scores)
    )
    return run_of(np.eye(n_groups)[group], Ranked(np.arange(USERS + 1) * CANDIDATES, items, scores))


@pytest.mark.parametrize(("n_groups", "decimals"), [(2, 9), (6, 9), (2, 1)])
def test_a_sample_costs_no_score_and_saves_passes_on_ties(monkeypatch, n_groups, decimals):
    run, plain_passes, guided_passes = scored_run(n_groups, decimals), [], []
    plain = provfair.rerank(run, k=3, progress=plain_passes.append)
    monkeypatch.setattr(ranker, "_SAMPLE_USERS", USERS // 4)
    guided = provfair.rerank(run, k=3, progress=guided_passes.append)

    # Untied scores take only a few passes anyway, and a sample this small is too coarse to save any.
    assert decimals > 1 or 2 * len(guided_passes) < len(plain_passes)
    assert provfair.evaluate(guided).metrics["delta_e"] <= 1e-4
    ours, theirs = (result.stages[-1].facts["score_after"] for result in (guided, plain))
    assert ours == pytest.approx(theirs, abs=1e-4)


def test_the_boosts_do_not_depend_on_how_users_are_divided(monkeypatch):
    run = scored_run(3, 9)
    whole = provfair.rerank(run, k=3)
    monkeypatch.setattr(ranked, "_SLOTS_PER_BLOCK", 50_001)
    assert np.array_equal(provfair.rerank(run, k=3).boosts, whole.boosts)
