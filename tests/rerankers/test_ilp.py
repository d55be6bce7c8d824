from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pytest
from scipy.optimize import milp

import provfair
from provfair.core.errors import CancelledError, InputError, OptionError, UnreachableError
from provfair.rerankers import ilp, linear_programs
from provfair.rerankers.ilp import Ilp
from tests.builders import ranked_from, rows_of
from tests.rerankers.problems import notes_of, one_hot, problem_of, unseen, with_factors, without_factors


def head_and_tail(scores, tail, k, **others):
    return problem_of(scores, one_hot(np.asarray(tail, int)), k, target="equal", **others)


@pytest.mark.parametrize("how", ["auto", "pulp"])
def test_outside_vectors(vectors, how):
    cases = [case for case in vectors("cpfair") if case["params"]["lambda_user"] == 0]
    assert cases
    for case in cases:
        scores, head = np.array(case["input"]["scores"]), np.ravel(case["input"]["short_head"])
        n_users, width = scores.shape
        user_items = np.argsort(-scores, axis=1) + width * np.arange(n_users)[:, None]
        candidates = ranked_from(user_items.tolist(), scores.ravel()[user_items].tolist())
        method = Ilp(n_users * case["params"]["lambda_item"], solver=how)
        lists = method.rerank(head_and_tail(candidates, 1 - head, case["params"]["k"])).lists
        assert [sorted(item % width for item in row) for row in rows_of(lists)] == case["expected"][
            "selected"
        ]
        assert head[lists.items].sum() == case["expected"]["short_count"]
        assert (1 - head)[lists.items].sum() == case["expected"]["long_count"]


@pytest.mark.parametrize(("weight", "expected"), [(0.99, [[0], [0]]), (1.01, [[1], [0]]), (3.01, [[1], [1]])])
def test_a_tail_item_overtakes_when_it_trails_by_less_than_two_lambda_over_m(weight, expected):
    assert rows_of(Ilp(weight).rerank(head_and_tail([[2, 1], [4, 1]], [0, 1], 1)).lists) == expected


def test_head_slots_and_score_never_rise_with_lambda():
    tail = np.arange(20) >= 8
    problem = head_and_tail(np.random.default_rng(0).normal(size=(30, 20)) - tail, tail, 5)
    results = [Ilp(weight).rerank(problem).lists for weight in (0, 3, 10, 30, 1000)]
    heads = [int((~tail)[lists.items].sum()) for lists in results]
    assert rows_of(results[0]) == rows_of(problem.plain)
    assert (np.diff(heads) < 0).all()
    assert heads[-1] == 0
    assert (np.diff([lists.scores.sum() for lists in results]) < 0).all()


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_auto_reaches_parity_with_a_lambda_that_repeats_it(scale):
    tail = np.arange(20) >= 8
    problem = head_and_tail((np.random.default_rng(0).normal(size=(30, 20)) - tail) * scale, tail, 5)
    outcome = Ilp().rerank(problem)
    assert tail[outcome.lists.items].sum() == 75
    assert rows_of(Ilp(outcome.facts["lambda"]).rerank(problem).lists) == rows_of(outcome.lists)


@pytest.mark.parametrize("how", ["auto", "pulp"])
def test_auto_switches_just_enough_of_the_users_who_tie(how):
    outcome = Ilp(solver=how).rerank(head_and_tail(np.tile([3, 1], (10, 1)), [0, 1], 1))
    assert sorted(outcome.lists.items) == [0] * 5 + [1] * 5
    assert outcome.facts["lambda"] == pytest.approx(10)


def test_on_other_groups_f_is_zero_at_the_target_share_of_labelled_slots():
    counts = np.array([[1, 0, 0]] * 8 + [[0, 0, 0]] * 3 + [[0, 0, 1]] * 3 + [[1, 1, 0], [0, 1, 0]])
    scores = np.random.default_rng(0).normal(size=(200, 16)) - 2 * counts[:, 1]
    listed = counts[Ilp().rerank(problem_of(scores, counts, 5, target="b=0.1")).lists.items]
    labelled = listed[listed.any(axis=1)]
    assert np.mean(labelled[:, 1] / labelled.sum(axis=1)) == pytest.approx(0.1, abs=0.001)


@pytest.mark.parametrize("options", [{}, {"solver": "pulp"}, {"min_per_provider": 4}])
def test_one_far_outlying_score_costs_no_precision(options):
    tail = np.arange(20) >= 8
    scores = np.random.default_rng(0).normal(size=(30, 20)) - tail
    results = []
    for lowest in (-10, -3.4e38):
        scores[0, 0] = lowest
        results.append(rows_of(Ilp(**options).rerank(head_and_tail(scores, tail, 5)).lists))
    assert results[0] == results[1]


def test_auto_says_when_parity_is_out_of_reach_and_takes_the_least_lambda():
    outcome = Ilp().rerank(head_and_tail(np.tile([5, 4, 3, 1], (20, 1)), [0, 0, 0, 1], 3))
    assert rows_of(outcome.lists) == [[0, 1, 3]] * 20
    assert outcome.facts["lambda"] == pytest.approx(20)
    assert "F stays above 0" in outcome.notes[0]


def test_auto_never_demotes_the_minority():
    outcome = Ilp().rerank(head_and_tail([[1, 2]], [0, 1], 1))
    assert outcome.facts["lambda"] == 0
    assert "never demotes" in outcome.notes[0]


def test_many_groups_need_a_minority_unless_only_limits_are_wanted():
    problem = problem_of([[3, 2, 1]] * 3, one_hot([0, 1, 2]), 1, minority=None)
    with pytest.raises(OptionError, match=r"--group.*--lambda 0"):
        Ilp().rerank(problem)
    assert sorted(Ilp(0, max_per_item=1).rerank(problem).lists.items) == [0, 1, 2]


def brute_force(values, train, k, providers, floor, cap):
    """The best total over all lists within the limits, or None."""
    choices = [combinations(set(range(values.shape[1])) - set(seen), k) for seen in train]
    lists = np.array(list(product(*choices)))
    counts = (lists[..., None] == np.arange(values.shape[1])).sum(axis=(1, 2))
    allowed = (counts <= (cap or np.inf)).all(axis=1) & (counts @ providers >= floor).all(axis=1)
    totals = values[np.arange(len(values))[:, None], lists].sum(axis=(1, 2))
    return totals[allowed].max() if allowed.any() else None


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(("floor", "cap"), [(0, None), (2, None), (0, 2), (2, 2), (3, 2)])
def test_matches_brute_force_from_candidates_and_from_factors(seed, floor, cap):
    random = np.random.default_rng(seed)
    scores = (random.normal(size=(4, 6)) - np.arange(6)).astype(np.float32)
    train = random.integers(6, size=(4, 1)).tolist()
    providers = np.maximum(one_hot([0, 0, 1, 2, 3, 4]), random.random((6, 5)) < 0.15)
    tail = np.arange(6) >= 2
    best = brute_force(scores + 0.25 * np.where(tail, 1, -1), train, 2, providers, floor, cap)
    shared = {"train": train, "providers": providers, "target": "equal"}
    for problem in (
        problem_of(unseen(scores, train), one_hot(tail * 1), 2, **shared),
        with_factors(scores, one_hot(tail * 1), 2, best=2, **shared),
    ):
        method = Ilp(1.0, floor, cap, solver="pulp")
        if best is None:
            with pytest.raises(UnreachableError, match="infeasible"):
                method.rerank(problem)
        else:
            assert method.rerank(problem).facts["objective"] == pytest.approx(best, abs=1e-4)


def test_a_fractional_relaxation_is_settled_in_whole_items():
    # Half of each of items 1 to 3 would serve the three providers, where two whole ones are needed.
    providers = [[0, 0, 0], [1, 1, 0], [0, 1, 1], [1, 0, 1]]
    problem = head_and_tail([[9, 1, 2, 3], [9, 4, 2, 1], [9, 0, 0, 0]], [0, 1, 1, 1], 1, providers=providers)
    assert rows_of(Ilp(0, min_per_provider=1).rerank(problem).lists) == [[3], [1], [0]]


def test_an_item_that_the_relaxation_passes_over_can_be_best_in_whole_numbers():
    # Halves of three of items 1 to 6 cost 1.5, two whole ones 2, and item 7, which serves everyone, 1.9.
    providers = [[0, 0, 0], *[[1, 1, 0], [0, 1, 1], [1, 0, 1]] * 2, [1, 1, 1]]
    scores = np.tile([9, 8, 8, 8, 8, 8, 8, 7.1], (3, 1))
    problem = with_factors(scores, one_hot([0] + [1] * 7), 1, train=[[]] * 3, best=4, providers=providers)
    assert sorted(Ilp(0, min_per_provider=1).rerank(problem).lists.items) == [0, 0, 7]


@pytest.fixture
def crowd():
    """A model of 60 users who agree on the best of 30 items."""
    random = np.random.default_rng(0)
    scores = (random.normal(size=(60, 30)) - np.arange(30) / 2).astype(np.float32)
    train = random.integers(30, size=(60, 2)).tolist()
    return with_factors(scores, one_hot((np.arange(30) >= 6) * 1), 4, train=train, best=8, target="equal")


def test_auto_allows_for_what_the_limits_do_to_f(crowd):
    outcome = Ilp(min_per_provider=3).rerank(crowd)
    assert np.bincount(outcome.lists.items, minlength=30).min() == 3
    assert abs(outcome.facts["criterion"]["after"]) <= 2 / 60
    assert 0 < outcome.facts["lambda"] < Ilp().rerank(crowd).facts["lambda"]


@pytest.mark.parametrize(
    ("method", "cause"),
    [
        (Ilp(max_per_item=7), "can fill only 210 of the lists' 240 slots"),
        (Ilp(min_per_provider=9), "need at least 270 slots"),
        (Ilp(min_per_provider=1, time_limit=1e-9), "did not finish within --time-limit"),
    ],
)
def test_names_the_cause_of_a_failure(crowd, method, cause):
    with pytest.raises(UnreachableError, match=cause):
        method.rerank(crowd)


def test_without_factors_floors_starve_with_a_clear_cause_or_do_their_best(crowd):
    problem = without_factors(crowd)
    with pytest.raises(
        UnreachableError, match=r"too few candidates for \d+ items \('i1.*neumf leaves no factors"
    ):
        Ilp(min_per_provider=1).rerank(problem)
    outcome = Ilp(min_per_provider=1, best_effort=True).rerank(problem)
    assert set(outcome.lists.items) == set(problem.candidates.items)
    assert "below --min-per-provider 1" in notes_of(outcome)[-1]


def test_infeasibility_that_only_the_solver_finds():
    candidates = ranked_from([[0], [0], [1, 2, 3]], [[1], [1], [3, 2, 1]])
    with pytest.raises(UnreachableError, match=r"1 item above --max-per-item 1 \('i0'\)"):
        Ilp(0, max_per_item=1).rerank(head_and_tail(candidates, [0, 1, 1, 1], 1))


def test_a_program_past_the_limit_is_refused_before_it_is_built(crowd, monkeypatch):
    monkeypatch.setattr(ilp, "MAX_PROGRAM_VARIABLES", 100)
    monkeypatch.delattr(linear_programs, "_model")
    with pytest.raises(InputError, match="past the solver's limit of 100"):
        Ilp(solver="pulp").rerank(crowd)


def test_the_solver_can_be_cancelled_while_it_runs(crowd):
    reports = []

    def cancel(update):
        reports.append(update.task)
        # The first such report comes before the solver starts, and the second from inside it.
        if reports.count("Solving") == 2:
            raise CancelledError

    with pytest.raises(CancelledError):
        Ilp(max_per_item=10).rerank(replace(crowd, progress=cancel))
    assert reports[-2:] == ["Solving", "Solving"]


def test_sorting_and_pulp_reach_the_same_objective_on_epinions(data):
    folder = data / "long-tail" / "epinions"
    run = provfair.prepare(folder / "train.txt", validation=folder / "tune.txt", test=folder / "test.txt")
    run = provfair.train(run, epochs=3, candidates=10)
    by_sorting, by_pulp = (
        provfair.rerank(run, method="ilp", lambda_=300, solver=how).stages[-1].facts
        for how in ("auto", "pulp")
    )
    assert (by_sorting["solved_by"], by_pulp["solved_by"]) == ("sorting", "pulp")
    assert by_sorting["lists_changed"] > 0
    assert by_pulp["objective"] == pytest.approx(by_sorting["objective"], rel=1e-9)


@pytest.mark.parametrize("seed", range(30))
def test_a_small_pool_grows_to_the_optimum_of_the_whole_program(seed):
    random = np.random.default_rng(seed)
    n_users, n_items, k, n_providers = (
        int(random.integers(*span)) for span in [(3, 15), (8, 25), (1, 4), (4, 14)]
    )
    scores = (random.normal(size=(n_users, n_items)) - np.arange(n_items) / 3).astype(np.float32)
    providers = (random.random((n_items, n_providers)) < 0.12) * 1.0
    providers[random.integers(n_items, size=n_providers), np.arange(n_providers)] = 1
    train, tail = random.integers(n_items, size=(n_users, 2)), np.arange(n_items) > 3
    floor = int(random.integers(1, max(2, n_users * k * 2 // n_providers)))
    cap = int(random.integers(1, n_users))

    unseen_pairs = (np.arange(n_items) != train[..., None]).all(axis=1)
    of_user, of_item = np.repeat(np.eye(n_users), n_items, axis=1), np.tile(np.eye(n_items), n_users)
    whole = milp(
        -(scores + np.where(tail, 0.2, -0.2)).ravel(),
        constraints=[(of_user, k, k), (providers.T @ of_item, floor, np.inf), (of_item, 0, cap)],
        integrality=1,
        bounds=(0, unseen_pairs.ravel()),
        options={"mip_rel_gap": 0},
    )
    problem = with_factors(
        scores, one_hot(tail * 1), k, train=train.tolist(), best=k, providers=providers, target="equal"
    )
    outcome = Ilp(0.2 * n_users, floor, cap, solver="pulp", best_effort=True).rerank(problem)
    assert any("nearest lists" in note for note in outcome.notes) != whole.success
    assert not whole.success or outcome.facts["objective"] == pytest.approx(-whole.fun, abs=1e-4)
