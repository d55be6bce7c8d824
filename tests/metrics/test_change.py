"""How much lists differ from the baseline's."""

from dataclasses import replace

import numpy as np
import pytest

import provfair
from provfair import InputError, metrics
from provfair.data.arrays import offsets_of
from provfair.data.ranked import Ranked
from provfair.metrics import totals
from provfair.metrics.inputs import Overlap
from tests.builders import ranked_from, run_of


def overlap_of(ours, theirs):
    depths = range(1, max(len(ours), len(theirs)) + 1)
    agreements = [len(set(ours[:d]) & set(theirs[:d])) / d for d in depths]
    return np.average(agreements, weights=[0.85**d for d in depths])


def test_rbo_matches_lenskit(vectors):
    for case in vectors("rbo"):
        given = case["input"]
        value = metrics.rbo([given["ranking"]], baseline=[given["baseline"]], k=case["params"]["k"])
        assert value == pytest.approx(case["expected"], abs=1e-9)


def test_keeping_exactly_half_is_not_mostly_changed():
    lists = [[0, 1, 4, 5], [3, 4, 5, 6], [3, 2, 1, 0]]
    assert metrics.per_user("lists_mostly_changed", lists, baseline=[[0, 1, 2, 3]] * 3).tolist() == [0, 1, 0]


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("n_before", [40, 70])
def test_users_and_items_are_matched_by_id(monkeypatch, shuffled, n_before):
    monkeypatch.setattr(totals, "_SLOTS_PER_BLOCK", 1)
    random = np.random.default_rng(1)
    new, old = (
        [random.choice(n_items, random.integers(7), False).tolist() for _ in range(n_users)]
        for n_users, n_items in ((55, 9), (n_before, 12))
    )
    after, before = (
        run_of(np.eye(2)[np.arange(n) % 2], ranked_from(lists)) for n, lists in ((9, new), (12, old))
    )
    if shuffled:
        users, items = (random.permutation(ids).tolist() for ids in (before.users, before.catalog.items))
        before = replace(before, users=users, catalog=replace(before.catalog, items=items))

    def by_id(run, lists):
        rows = zip(run.users, lists, strict=True)
        return {user: [run.catalog.items[item] for item in row[:4]] for user, row in rows if row}

    ours, theirs = by_id(after, new), by_id(before, old)
    pairs = [(ours[user], theirs[user]) for user in ours if user in theirs]
    baseline, result = provfair.evaluate(after, baseline=before, k=4).results

    assert result.metrics["rbo"] == pytest.approx(np.mean([overlap_of(*pair) for pair in pairs]))
    changed = [len(set(a) & set(b)) < len(b) / 2 for a, b in pairs]
    assert result.metrics["lists_mostly_changed"] == pytest.approx(np.mean(changed))
    assert f"{len(ours) - len(pairs)} of {len(ours)} users had no list in the baseline" in str(result.notes)
    assert (baseline.metrics["rbo"], baseline.metrics["lists_mostly_changed"]) == (1, 0)


def test_a_rule_on_change_needs_a_baseline_with_the_same_users():
    run = run_of(np.eye(2), ranked_from([[0, 1]]))
    with pytest.raises(InputError, match="there is no baseline"):
        provfair.evaluate(run, run, require=["rbo>=0.5"])
    with pytest.raises(InputError, match="no user has a list in the baseline too"):
        provfair.evaluate(run, baseline=replace(run, users=["other"]), require=["rbo>=0.5"])
    assert not provfair.evaluate(replace(run, lists=ranked_from([[1, 0]])), require=["rbo>=0.5"]).passed


@pytest.mark.parametrize("n_items", [30, 2**17, 2**30])
def test_the_overlap_is_the_same_whatever_the_width_of_its_keys(n_items):
    random = np.random.default_rng(0)
    choices = np.linspace(0, n_items - 1, 30).astype(np.int32)
    ours, theirs = ([random.permutation(choices)[: random.integers(11)] for _ in range(2_500)] for _ in "ab")
    found = Overlap.of(
        *(Ranked(offsets_of(np.array([*map(len, rows)])), np.concatenate(rows)) for rows in (ours, theirs))
    )
    expected = [
        (user, max(a.tolist().index(item), b.tolist().index(item)) + 1)
        for user, (a, b) in enumerate(zip(ours, theirs, strict=True))
        for item in np.intersect1d(a, b)
    ]
    assert list(zip(*found, strict=True)) == expected
