"""The rows about scoring, re-ranking and evaluating synthetic data in memory."""

import sys
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy.sparse
from threadpoolctl import threadpool_limits

import provfair
from benchmarks.speed.timing import PROVFAIR, THREADS, Row, seconds, side_by_side
from provfair.backbones.base import groupings_of, score_candidates
from provfair.data.interactions import NO_INTERACTIONS, Interactions
from provfair.data.ranked import Ranked
from provfair.data.run import Factors, Run

MILLION, ITEMS, K = 1_000_000, 10_000, 10


def candidates() -> Iterator[Row]:
    from implicit.cpu.als import AlternatingLeastSquares

    run = provfair.synth(users=70_000, items=ITEMS, interactions=10 * MILLION)
    random = np.random.default_rng(0)
    users, items = (random.standard_normal((rows, 100), np.float32) for rows in run.shape)
    theirs = AlternatingLeastSquares(factors=100, num_threads=THREADS)
    theirs.user_factors, theirs.item_factors = users, items
    seen = scipy.sparse.csr_matrix((run.train + run.validation).matrix(run.shape))
    scores = np.empty((1000, ITEMS), np.float32)

    def product() -> None:
        for start in range(0, len(users), len(scores)):
            np.matmul(users[start : start + len(scores)], items.T, out=scores)

    model, groupings = Factors(users, items), groupings_of(run)
    ours = seconds(
        lambda: score_candidates(run, model, run.shape, best=100, k=K, groupings=groupings, threads=THREADS)
    )
    with threadpool_limits(THREADS):
        recommend = seconds(lambda: theirs.recommend(np.arange(len(users)), seen, N=100), 2)
        bare = seconds(product)
    work = "Top 100 of 70,000 × 10,000 × 100"
    yield Row(work, f"{ours:.2f} s", f"implicit's `recommend` {recommend:.2f} s", ours / recommend)
    yield Row(work, f"{ours:.2f} s", f"the bare product {bare:.2f} s", ours / bare)


def balance() -> Iterator[Row]:
    import pandas as pd
    from FairRankTune import DETCONSTSORT

    run, unsorted = million_users(50)
    ours = seconds(lambda: provfair.rerank(run))
    assert provfair.rerank(run).stages[-1].facts["status"] == "met"
    argsort = seconds(lambda: np.argsort(unsorted, axis=1))

    groups, sample = run.groups(), 2000
    group_of, shares = groups.counts.indices.tolist(), dict(enumerate(groups.catalog_shares))
    rows = zip(
        run.candidates.items.reshape(-1, 50), run.candidates.scores.reshape(-1, 50)[:sample], strict=False
    )
    frames = [(pd.DataFrame(items), group_of, pd.DataFrame(scores)) for items, scores in rows]
    theirs = sample / seconds(lambda: [DETCONSTSORT(*user, shares, K) for user in frames])

    work = "`balance`, a million users × 50"
    yield Row(work, f"{ours:.2f} s", f"one argsort of the rows {argsort:.2f} s", ours / argsort)
    per_user, their_per_user = 1e6 * ours / MILLION, 1e6 / theirs
    yield Row(
        work,
        f"{per_user:.2f} µs a user",
        f"FairRankTune {their_per_user:.0f} µs a user",
        per_user / their_per_user,
    )


def evaluate() -> Iterator[Row]:
    import pandas as pd
    from rectools.metrics import NDCG, Precision, Recall, calc_metrics

    run, _ = million_users(2 * K)
    # Five test items a user: three among the twenty candidates' first ten, and two after them.
    test_items = run.candidates.items.reshape(MILLION, -1)[:, [1, 4, 8, 12, 17]].ravel()
    test = Interactions(np.repeat(np.arange(MILLION, dtype=np.int32), 5), test_items)
    lists = run.candidates.top(K)
    run = replace(run, candidates=lists, test=test)
    listed = pd.DataFrame(
        {"user_id": lists.slot_users(), "item_id": lists.items, "rank": lists.slot_positions() + 1}
    )
    truth = pd.DataFrame({"user_id": test.users, "item_id": test.items})
    metrics = {"ndcg": NDCG(K, divide_by_achievable=True), "precision": Precision(K), "recall": Recall(K)}

    expected, measured = calc_metrics(metrics, listed, truth), provfair.evaluate(run).metrics
    assert all(abs(measured[name] - value) < 1e-9 for name, value in expected.items())
    theirs = seconds(lambda: calc_metrics(metrics, listed, truth), 2)
    ours = seconds(lambda: provfair.evaluate(run))
    against = f"RecTools' three metrics {theirs:.2f} s"
    yield Row("`evaluate`, a run of a million lists", f"{ours:.2f} s", against, ours / theirs)


def start_up() -> Iterator[Row]:
    commands = [PROVFAIR, "--help"], [sys.executable, "-c", "import numpy"]
    ours, numpy = (usage.seconds for usage in side_by_side(*commands, repeats=20))
    yield Row("`provfair --help`", f"{ours:.3f} s", f"`import numpy` {numpy:.3f} s", ours / numpy)


def million_users(width: int) -> tuple[Run, np.ndarray]:
    """A run whose scores favour the majority, and those scores before they were sorted."""
    catalog = provfair.synth(users=2000, items=ITEMS).catalog
    catalog = replace(catalog, items=[str(item) for item in range(ITEMS)])
    random = np.random.default_rng(0)
    stretch = ITEMS // width  # one item from each stretch of the catalog, so that none repeats
    items = (random.integers(stretch, size=(MILLION, width)) + stretch * np.arange(width)).astype(np.int32)
    unsorted = random.standard_normal(items.shape) + 0.5 * catalog.groups.part(0)[items]
    order = np.argsort(-unsorted, axis=1)
    best_first = (np.take_along_axis(array, order, axis=1).ravel() for array in (items, unsorted))
    ranked = Ranked(np.arange(MILLION + 1) * width, *best_first)
    return Run([str(user) for user in range(MILLION)], catalog, NO_INTERACTIONS, candidates=ranked), unsorted
