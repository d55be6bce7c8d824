from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import scipy.stats

import provfair
from provfair.data.hashes import stable_hashes
from provfair.evaluation import result as pairing
from provfair.evaluation import systems
from provfair.io.ids import IdSequenceBuilder
from provfair.metrics import totals
from provfair.metrics.estimate import t_quantile
from provfair.runtime.storage import Storage
from tests.builders import interactions_of, ranked_from, run_of

COUNTS = np.eye(2)


def one_slot_run(items):
    """Item 0 is a's and every user's test item, so hits and a's exposure are both `items == 0`."""
    return run_of(COUNTS, ranked_from([[item] for item in items]), test=[[0]] * len(items))


def draws(users, share, seed):
    return (np.random.default_rng(seed).random(users) > share).astype(int)


def test_a_mean_has_students_interval():
    items = draws(50, 0.8, 0)
    result = provfair.evaluate(one_slot_run(items), k=1).results[0]
    low, high = scipy.stats.ttest_1samp((items == 0) * 1.0, 0).confidence_interval()
    assert result.intervals["ndcg"] == pytest.approx((low, high))
    assert result.intervals["delta_e"] == pytest.approx((low - 0.5, high - 0.5))


def test_a_difference_is_paired_by_user_id_whatever_the_order():
    before = draws(80, 0.5, 1)
    after = np.where(np.arange(80) < 12, 0, before)
    reversed_after = one_slot_run(after[::-1])
    reversed_after = replace(reversed_after, users=reversed_after.users[::-1])

    difference = provfair.evaluate(one_slot_run(before), reversed_after, k=1).results[1].differences["ndcg"]

    paired = scipy.stats.ttest_rel((after == 0) * 1.0, (before == 0) * 1.0)
    assert difference.interval == pytest.approx(tuple(paired.confidence_interval()))
    assert difference.significant == (paired.pvalue < 0.05)


def test_identical_lists_do_not_differ():
    run = one_slot_run(draws(30, 0.7, 2))
    results = provfair.evaluate(run, run, k=1).results
    assert [result.name for result in results] == ["run", "run (2)"]
    assert not any(difference.significant for difference in results[1].differences.values())


def test_many_users_in_buckets_give_nearly_the_same_interval():
    items = draws(60_000, 0.3, 3)
    low, high = provfair.evaluate(one_slot_run(items), k=1).results[0].intervals["ndcg"]
    assert (high - low) / 2 == pytest.approx(1.96 * scipy.stats.sem(items), rel=0.03)


def test_blocks_merge_to_the_same_result(monkeypatch):
    random = np.random.default_rng(4)
    rows = [[random.choice(30, random.integers(6), False).tolist() for _ in range(200)] for _ in range(3)]
    run = run_of(random.poisson(0.7, (30, 3)), ranked_from(rows[0], [[1.0] * len(row) for row in rows[0]]))
    run = replace(run, train=interactions_of(rows[1]), test=interactions_of(rows[2]))
    whole = provfair.evaluate(run, k=4).results[0]

    monkeypatch.setattr(totals, "_SLOTS_PER_BLOCK", 1)
    monkeypatch.setattr(totals, "_SLOTS_PER_SIMILARITY_BLOCK", 1)
    in_blocks = provfair.evaluate(run, k=4).results[0]

    assert in_blocks.metrics == pytest.approx(whole.metrics)
    assert np.array(list(in_blocks.intervals.values())) == pytest.approx(
        np.array(list(whole.intervals.values()))
    )


@pytest.mark.parametrize("degrees", [*range(1, 12), 49, 300, 4_000, 8_190, 8_191])
def test_students_quantile_matches_scipy(degrees):
    assert t_quantile(degrees) == pytest.approx(scipy.stats.t.ppf(0.975, degrees), abs=1e-9)


def test_runs_with_partly_different_users_are_paired_block_by_block(monkeypatch):
    monkeypatch.setattr(pairing, "_IDS_PER_BLOCK", 2)
    rows = pairing.matched(["x", "c", "a", "y", "b"], ["a", "b", "c"])
    assert rows.tolist() == [-1, 2, 0, -1, 1]


def test_the_hash_of_an_id_is_the_same_however_it_is_held():
    ids = ["", "a", "a\0", "12345678", "123456789", "é漢", "x" * 100, "x" * 99 + "y"]
    (builder := IdSequenceBuilder(Storage())).extend(pl.Series(ids[:3]))
    builder.extend(pl.Series(ids[3:]))
    hashes = stable_hashes(ids).tolist()
    assert hashes == stable_hashes(builder.ids()).tolist() == [stable_hashes([one])[0] for one in ids]
    assert len(set(hashes)) == len(ids)
    counts = np.bincount((stable_hashes([f"u{n}" for n in range(100_000)]) % 8192).astype(int))
    assert 0.001 < scipy.stats.chisquare(counts).pvalue < 0.999


def test_diversity_is_sampled_among_many_users_unless_a_rule_needs_it(monkeypatch):
    random = np.random.default_rng(4)
    lists, train = ([random.choice(30, 4, False).tolist() for _ in range(4_000)] for _ in range(2))
    run = replace(run_of(np.eye(2)[np.arange(30) % 2], ranked_from(lists)), train=interactions_of(train))
    whole = provfair.evaluate(run, k=4).results[0]
    monkeypatch.setattr(systems, "_SAMPLED_USERS", 1_000)
    sampled = provfair.evaluate(run, k=4).results[0]

    assert "estimated from one user in 4" in " ".join(sampled.notes)
    for name in ("diversity", "serendipity"):
        assert np.ptp(sampled.intervals[name]) == pytest.approx(2 * np.ptp(whole.intervals[name]), rel=0.15)
        assert abs(sampled.metrics[name] - whole.metrics[name]) < np.ptp(sampled.intervals[name])
    assert provfair.evaluate(run, k=4, require=["diversity>=0.1"]).metrics == whole.metrics


def test_one_user_has_no_interval():
    assert provfair.evaluate(one_slot_run([0]), k=1).results[0].intervals == {}


def test_a_gap_that_may_lie_on_either_side_of_the_target_is_not_called_smaller():
    """Five of 400 users close a gap of 0.0125, which is itself well within noise."""
    before = np.repeat([0, 1], [205, 195])
    after = np.where(np.arange(400) < 5, 1, before)
    results = provfair.evaluate(one_slot_run(before), one_slot_run(after), k=1).results
    assert results[1].differences["ndcg"].significant
    assert not results[1].differences["delta_e"].significant
