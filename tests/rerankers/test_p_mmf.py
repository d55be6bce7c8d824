import numpy as np
import pytest

import provfair
from provfair.core.errors import OptionError
from provfair.rerankers.p_mmf import PMmf
from tests.builders import rows_of
from tests.rerankers.problems import one_hot, problem_of

LABELS = np.arange(30) // 6


def skewed(n_users):
    """Scores that favour the first providers."""
    return np.random.default_rng(0).random((n_users, 30)) - LABELS / 4


def test_outside_vectors(vectors):
    for case in vectors("pmmf"):
        params, given, expected = case["params"], case["input"], case["expected"]
        problem = problem_of(given["scores"], one_hot(given["providers"]), params["k"])
        method = PMmf(params["lambda"], step=params["eta0"], momentum=params["momentum"], scaling="none")
        lists, prices = method.serve(problem, problem.groups.parts, np.array(given["rho"]))
        assert rows_of(lists) == expected["rankings"], case["id"]
        assert prices == pytest.approx(expected["final_prices"], abs=1e-5)


def test_budgets_bind_even_at_lambda_zero():
    # Each of two groups may take 1.5 × ½ of the four slots.
    outcome = PMmf(0).rerank(problem_of(np.tile([2, 1], (4, 1)), one_hot([0, 1]), 1))
    assert rows_of(outcome.lists) == [[0], [0], [0], [1]]
    assert outcome.facts["criterion"] == {"name": "lowest_budget_used", "before": 0, "after": 1 / 3}
    assert outcome.facts["over_budget"] == {"before": 1, "after": 0}


@pytest.mark.parametrize(("weight", "step"), [(0, 0.5), (0.02, 0.3), (1, 0.001)])
def test_first_list_prices_and_exposure_keep_their_bounds(weight, step):
    problem = problem_of(skewed(90), one_hot(LABELS), 4)
    rates = np.full(5, 1.2 / 5)
    lists, prices = PMmf(weight, step=step).serve(problem, problem.groups.parts, rates)
    assert rows_of(lists)[0] == rows_of(problem.plain)[0]
    assert np.minimum(rates * prices, 0).sum() >= -weight - 1e-12
    assert (np.bincount(LABELS[lists.items]) < 90 * 4 * rates + 4).all()


def test_each_horizon_starts_afresh_and_a_short_last_one_has_its_own_budgets():
    def lists(scores, **options):
        return rows_of(PMmf(**options).rerank(problem_of(scores, one_hot(LABELS), 4)).lists)

    scores = skewed(50)
    assert lists(scores, horizon=32) == lists(scores[:32]) + lists(scores[32:])


@pytest.mark.parametrize("n_users", [20, 300, 5000])
def test_the_defaults_help_the_worst_off_at_any_number_of_users(n_users):
    criterion = PMmf().rerank(problem_of(skewed(n_users), one_hot(LABELS), 4)).facts["criterion"]
    assert criterion["before"] < 0.01
    assert criterion["after"] > 0.1


@pytest.mark.parametrize(
    ("target", "shares"), [("catalog", [5 / 6, 1 / 6]), ("equal", [0.5, 0.5]), ("interactions", [0.5, 0.5])]
)
def test_a_shared_item_is_split_among_its_providers(target, shares):
    providers = [[1, 0], [1, 0], [1, 1], [0, 0]]
    problem = problem_of(
        [4, 3, 2, 1], one_hot([0, 0, 1, 1]), 2, providers=providers, target=target, train=[[2]]
    )
    assert PMmf(among="providers").budgets(problem)[1] == pytest.approx(1.5 * np.array(shares))


def test_a_group_with_no_share_goes_behind_the_others():
    problem = problem_of([[3, 2, 1]] * 3, one_hot([1, 0, 0]), 2, target=[1, 0])
    assert rows_of(PMmf().rerank(problem).lists) == [[1, 2]] * 3


def test_shares_of_groups_are_no_target_for_providers():
    run = problem_of([2, 1], one_hot([0, 1]), 1).run
    with pytest.raises(OptionError, match="--among providers takes"):
        provfair.rerank(run, method="p-mmf", among="providers", target="b=0.3")


def test_items_with_no_holder_keep_their_places_and_budgets_share_the_others():
    # Group a may take 1.5 × ½ of the four labelled slots. The fourth goes to b, and not to item 2.
    outcome = PMmf(0).rerank(problem_of(np.tile([4, 3, 2, 1], (4, 1)), one_hot([0, -1, -1, 1]), 2))
    assert rows_of(outcome.lists) == [[0, 1], [0, 1], [0, 1], [3, 1]]
