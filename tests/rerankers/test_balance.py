import itertools

import numpy as np
import pytest
import scipy.optimize
from hypothesis import given, settings
from hypothesis import strategies as st

import provfair
from provfair import InputError, OptionError, UnreachableError
from tests.builders import ranked_from, ranked_of, rows_of, run_of

A, B, C, SHARED, UNLABELLED = [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [0, 0, 0]


def two(*items):
    return [item[:2] for item in items]


def list_value(items, scores, counts):
    """One list's position-weighted score, and its exposure by group, written out plainly."""
    weights = 1 / np.log2(np.arange(len(items)) + 2)
    weights /= weights.sum()
    parts = [np.array(counts[item]) / (sum(counts[item]) or 1) for item in items]
    return weights @ np.array(scores)[list(items)], weights @ np.array(parts)


def outcome(lists, scores, counts):
    values = [list_value(items, row, counts) for items, row in zip(lists, scores, strict=True)]
    exposure = sum(value[1] for value in values)
    return sum(value[0] for value in values), exposure / (exposure.sum() or 1)


def unlabelled(lists, counts):
    return sum(1 - list_value(items, np.zeros(len(counts)), counts)[1].sum() for items in lists)


def shares(run, **options):
    groups = provfair.evaluate(run, **options).results[-1].groups
    return np.array([group["exposure"] for group in groups.values()])


def biased(users, counts, seed=0, spread=1.0):
    """Random scores that favour group a."""
    favour = np.array([item[0] for item in counts])
    return np.random.default_rng(seed).normal(size=(users, len(counts))) * spread + 1.5 * favour


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.sampled_from([two(A, A, B, SHARED, UNLABELLED), [A, A, B, C, SHARED]]))
def test_it_finds_the_best_lists_for_a_target_that_boosts_can_hit(seed, counts):
    """Random boosts give lists, and so a target. Brute force says which lists are best for it."""
    random = np.random.default_rng(seed)
    scores, names = random.normal(size=(2, 5)), "abc"[: len(counts[0])]
    parts = np.array(counts) / np.maximum(np.sum(counts, axis=1, keepdims=True), 1)
    boosted = np.argsort(-(scores + parts @ random.normal(size=len(names))))[:, :2]
    target = outcome(boosted, scores, counts)[1]
    everything = itertools.product(itertools.permutations(range(5), 2), repeat=2)

    run = provfair.rerank(
        run_of(counts, ranked_of(scores)), k=2, target=dict(zip(names, target, strict=True))
    )

    score, achieved = outcome(rows_of(run.lists), scores, counts)
    if len(names) == 3:  # every item is labelled, so the boosted lists are ones that the search can find
        assert achieved == pytest.approx(target)
    if np.allclose(achieved, target):
        most = unlabelled(rows_of(run.lists), counts) + 1e-9
        allowed = [
            outcome(lists, scores, counts) for lists in everything if unlabelled(lists, counts) <= most
        ]
        best = max(s for s, shares in allowed if np.allclose(shares, target))
        assert score == pytest.approx(best, abs=1e-5)
    else:
        assert run.stage("rerank").facts["status"] == "closest"


@pytest.mark.parametrize(("options", "slack"), [({}, 0), ({"tolerance": 0.05}, 0.05)])
def test_the_score_matches_the_linear_program(options, slack):
    counts = [A, A, B, C, SHARED, UNLABELLED]
    scores = biased(300, counts)
    orders = list(itertools.permutations(range(6), 2))
    values = [list_value(order, row, counts) for row in scores for order in orders]
    exposure = np.array([value[1] for value in values]).T
    excess = exposure - exposure.sum(axis=0) / 3
    room = slack * exposure.sum(axis=0)
    best = scipy.optimize.linprog(
        [-value[0] for value in values],
        A_ub=np.vstack([excess - room, -excess - room, 1 - exposure.sum(axis=0)]),
        b_ub=np.append(np.zeros(6), unlabelled(np.argsort(-scores)[:, :2], counts)),
        A_eq=scipy.sparse.kron(scipy.sparse.eye(300), np.ones((1, len(orders)))),
        b_eq=np.ones(300),
    )

    run = provfair.rerank(run_of(counts, ranked_of(scores)), k=2, target="equal", **options)

    score, achieved = outcome(rows_of(run.lists), scores, counts)
    assert np.abs(achieved - 1 / 3).max() <= (slack or 0.002)
    assert score == pytest.approx(-best.fun, rel=0.003)


def test_exposure_is_bought_from_the_user_who_minds_least():
    run = run_of(two(A, B), ranked_of([[9, 1], [5, 4.9], [7, 2], [3, 1]]))
    assert rows_of(provfair.rerank(run, k=1, target="b=0.25").lists) == [[0], [1], [0], [0]]


@pytest.mark.parametrize("counts", [two(A, A, A, B, B), [A, A, A, B, C, SHARED]])
def test_when_every_user_has_the_same_scores_just_enough_of_them_flip(counts):
    scores = np.tile(np.arange(len(counts), 0, -1), (3000, 1))
    run = provfair.rerank(run_of(counts, ranked_of(scores)), k=3, target="b=0.3")
    assert provfair.evaluate(run, target="b=0.3").metrics["delta_e"] < 0.0005


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, -50), (1, 1e9)])
def test_the_scale_of_the_scores_does_not_matter(scale, shift):
    counts = two(A, A, A, B, B, UNLABELLED)
    run = provfair.rerank(run_of(counts, ranked_of(biased(2000, counts) * scale + shift)), k=3)
    assert shares(run) == pytest.approx([0.6, 0.4], abs=2e-4)


def test_tolerance_moves_a_group_only_until_it_is_within():
    counts = two(A, A, A, B, B, B)
    run = provfair.rerank(run_of(counts, ranked_of(biased(1000, counts))), k=3, tolerance=0.1)
    assert 0.4 <= shares(run)[1] < 0.401


def test_at_least_lifts_and_never_caps():
    counts = [A, A, A, B, B, C, C]
    plain = run_of(counts, ranked_of(biased(1000, counts)))

    lifted = shares(provfair.rerank(plain, k=3, target="a=0.1,b=0.3", at_least=True))
    assert 0.3 <= lifted[1] < 0.301
    assert lifted[0] > 0.5
    untouched = provfair.rerank(plain, k=3, target="b=0.01", at_least=True)
    assert rows_of(untouched.lists) == rows_of(plain.candidates.top(3))


def test_credit_by_provider_meets_its_own_measure():
    counts = [[1, 0], [3, 0], [2, 0], [0, 1], [1, 1], [1, 4], [0, 0]]
    run = provfair.rerank(
        run_of(counts, ranked_of(biased(2000, counts))), k=3, credit="provider", target="b=0.3"
    )
    assert shares(run, credit="provider")[1] == pytest.approx(0.3, abs=2e-4)
    assert shares(run)[1] != pytest.approx(0.3, abs=0.005)


def test_an_unreachable_target_names_the_nearest_share():
    counts = two(A, A, A, B)
    run = run_of(counts, ranked_of(biased(200, counts)))
    first_place = 1 / (1 + 1 / np.log2(3))

    with pytest.raises(UnreachableError, match=f"'b' {first_place:.2%} against 90.00%"):
        provfair.rerank(run, k=2, target="b=0.9")
    nearest = provfair.rerank(run, k=2, target="b=0.9", best_effort=True)
    assert shares(nearest)[1] == pytest.approx(first_place)
    assert "cannot reach" in nearest.stage("rerank").notes[0]


def test_groups_that_compete_for_the_same_slots_are_unreachable_together():
    counts = [A, A, A, B, C]
    with pytest.raises(UnreachableError):
        provfair.rerank(run_of(counts, ranked_of(biased(200, counts))), k=3, target="b=0.45,c=0.45")


def test_best_effort_still_serves_the_groups_that_have_candidates():
    counts = [A, A, A, B, B, UNLABELLED, UNLABELLED, C]
    run = run_of(counts, ranked_of(biased(1000, counts[:-1])))
    nearest = provfair.rerank(run, k=3, best_effort=True)
    assert shares(nearest) == pytest.approx([0.6, 0.4, 0], abs=0.001)
    assert provfair.evaluate(nearest).metrics["unlabelled_exposure"] < 0.3


def test_a_share_is_not_won_by_flooding_the_lists_with_unlabelled_items():
    counts = two(A, A, UNLABELLED, UNLABELLED, B)
    candidates = [[0, 1, 2, 3, 4] if user < 5 else [0, 1, 2, 3] for user in range(500)]
    scores = [(np.arange(len(row), 0, -1) * (1 + user / 500)).tolist() for user, row in enumerate(candidates)]
    with pytest.raises(UnreachableError):
        provfair.rerank(run_of(counts, ranked_from(candidates, scores)), k=2)


def test_too_few_users_get_the_closest_lists_and_a_note():
    run = provfair.rerank(run_of(two(A, B), ranked_of([[2, 1], [3, 1], [4, 1]])), k=1, target="b=0.4")
    assert rows_of(run.lists) == [[1], [0], [0]]
    assert "closest lists" in run.stage("rerank").notes[0]


def test_with_only_k_candidates_it_says_that_it_could_only_reorder():
    counts = two(A, B)
    run = run_of(counts, ranked_of(biased(500, counts)))
    assert "only be reordered" in provfair.rerank(run, k=2).stage("rerank").notes[0]
    with pytest.raises(UnreachableError, match="only be reordered"):
        provfair.rerank(run, k=2, target="b=0.9")


def test_saved_boosts_give_the_same_lists_outside(tmp_path):
    counts = [A, A, A, B, C, SHARED, UNLABELLED]
    scores = biased(2000, counts)
    run = provfair.rerank(run_of(counts, ranked_of(scores)), k=3, save_boosts=tmp_path / "boosts.csv")

    rows = dict(line.split(",") for line in (tmp_path / "boosts.csv").read_text().splitlines()[1:])
    boosts = np.array([float(rows.get(f"i{item}", 0)) for item in range(len(counts))])
    assert outcome(np.argsort(-(scores + boosts))[:, :3], scores, counts)[1] == pytest.approx(
        shares(run), abs=1e-3
    )


def test_boosts_that_ties_would_defeat_are_refused(tmp_path):
    run = run_of(two(A, B), ranked_of([[2, 1]] * 1000))
    with pytest.raises(UnreachableError, match="tie"):
        provfair.rerank(run, k=1, save_boosts=tmp_path / "boosts.csv")
    assert not list(tmp_path.iterdir())


def test_equal_scores_carry_no_order():
    with pytest.raises(InputError, match="carry no order"):
        provfair.rerank(run_of(two(A, B), ranked_of([[1, 1], [1, 1]])), k=1)


def test_rank_wins_over_a_score_that_disagrees_and_the_score_is_kept():
    run = provfair.rerank(
        run_of(two(A, A, B), ranked_from([[0, 1, 2]] * 2, [[1, 7, 0]] * 2)), k=1, target="equal"
    )
    assert sorted(zip(run.lists.items, run.lists.scores, strict=True)) == [(0, 1), (2, 0)]
    assert "disagree" in run.stage("rerank").notes[0]


def test_training_items_leave_before_and_after_alike():
    run = run_of(two(A, A, B), ranked_of([[3, 2, 1], [3, 2.5, 1]]), train=[[0], [0]])
    reranked = provfair.rerank(run, k=1, target="equal")
    assert rows_of(reranked.candidates) == [[1, 2], [1, 2]]
    assert rows_of(reranked.lists) == [[2], [1]]


@pytest.mark.parametrize("target", ["z=0.1", "a=0.7,b=0.7", "a=2", "a=0.2,b=0.2", "fair", "a=0.1,A=0.2"])
def test_a_bad_target_is_refused(target):
    with pytest.raises(OptionError, match="--target"):
        provfair.rerank(run_of(two(A, B), ranked_of([[2, 1]])), k=1, target=target)


def test_a_named_group_moves_alone():
    counts = [A, A, B, B, C, C]
    plain = run_of(counts, ranked_of(biased(1000, counts)))
    a, b, c = shares(provfair.rerank(plain, k=2, group="b"))
    assert b == pytest.approx(1 / 3, abs=5e-4)
    assert a > 3 * c
    assert rows_of(provfair.rerank(plain, k=2, group="a", at_least=True).lists) == rows_of(
        plain.candidates.top(2)
    )


def test_ranks_alone_never_turn_into_relevance():
    run = provfair.rerank(run_of(two(A, B), ranked_from([[0, 1]] * 2)), k=1)
    assert sorted(run.lists.items) == [0, 1]
    assert provfair.evaluate(run).metrics["delta_r"] is None
