"""Each constraint of `balance` on cases worked by hand, and what it says when they cannot hold."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import provfair
from provfair import InputError, OptionError, UnreachableError
from provfair.rerankers.balance.widening import Utility
from tests.builders import interactions_of
from tests.rerankers.problems import one_hot, with_factors

CATALOG = pl.DataFrame(
    {"item": list("abcd"), "provider": list("ppqr"), "gender": ["male", "male", "female", "female"]}
)
ONLY_PROVIDERS = CATALOG.drop("gender")


def scores_of(*rows, **columns):
    cells = [
        (f"u{user}", item, score)
        for user, row in enumerate(rows)
        for item, score in zip("abcd", row, strict=False)
    ]
    return pl.DataFrame(cells, ["user", "item", "score"], orient="row").with_columns(
        pl.Series(name, values) for name, values in columns.items()
    )


def lists_of(scores, providers=CATALOG, target="none", **options):
    run = provfair.rerank(scores, providers=providers, target=target, **options)
    return (
        provfair.export(run)
        .group_by("user", maintain_order=True)
        .agg(pl.col("item").str.join())["item"]
        .to_list()
    )


FOUR_USERS = scores_of([9, 8, 1, 2], [9, 1, 7, 2], [9, 1, 2, 8.5], [9, 2, 3, 1])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"provider_floor": "25%"}, "acda"),
        ({"provider_floor": "0.75x"}, "acda"),
        ({"provider_floor": "female=0.25"}, "acda"),
        ({"provider_cap": "0.75"}, "aada"),
        ({"provider_cap": "gender:male=50%"}, "acda"),
        ({"item_cap": "male=2x"}, "bada"),
        ({"item_cap": ["0.5", "female=0"]}, "baab"),
        ({"max_gini": 0.2}, "acda"),
        ({"exclude": ["a"]}, "bcdc"),
    ],
)
def test_the_users_who_mind_least_make_up_a_limit(options, expected):
    assert "".join(lists_of(FOUR_USERS, k=1, **options)) == expected


def test_provider_limits_work_without_groups_and_leave_popularity_alone():
    train = pl.DataFrame({"user": ["other"] * 4 + ["u0"], "item": list("abcde")})
    for tables in ({}, {"train": train}):
        assert (
            "".join(lists_of(FOUR_USERS, ONLY_PROVIDERS, None, k=1, provider_floor="25%", **tables)) == "acda"
        )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"max_per_provider": 1}, "ac"),
        ({"attention": "0.5,1"}, "ba"),
        ({"attention": "0.5,1", "keep_top": 1}, "ab"),
        ({"provider_cap": "male=0"}, "cd"),
        ({"item_cap": "male=0.62", "provider_cap": "male=0.62", "keep_top": 1}, "ac"),
        ({"provider_cap": "male=0.4", "max_changes": 1}, "ca"),
    ],
)
def test_rules_for_one_list(options, expected):
    assert lists_of(scores_of([4, 3, 2, 1]), k=2, **options) == [expected]


def test_a_list_with_too_few_providers_is_shorter():
    run = provfair.rerank(scores_of([4, 3, 2, 1], [4, 3]), providers=ONLY_PROVIDERS, k=2, max_per_provider=1)
    assert provfair.export(run)["item"].to_list() == list("aca")
    assert "1 list ran out" in run.stages[-1].notes[0]


def test_a_pinned_item_stays_even_if_seen_and_counts_as_exposure():
    scores = scores_of([4, 3, 2, 1], [4, 3, 2, 1], pinned=[0, 0, 0, 1, 0, 0, 0, 0])
    seen = pl.DataFrame({"user": ["u0"], "item": ["d"]})
    assert lists_of(scores, target="female=0.25", attention="1,1", train=seen) == ["da", "ab"]
    with pytest.raises(InputError, match="pinned past the end"):
        lists_of(scores.with_columns(pl.col("pinned") * 3), k=2)
    with pytest.raises(InputError, match=r"row 4.*pinned, and its score"):
        lists_of(scores.with_columns(score=pl.when(pl.col("pinned") > 0).then(-1e9).otherwise("score")), k=2)
    with pytest.raises(OptionError, match="cannot keep pinned"):
        lists_of(scores, target=None, method="far")


@pytest.mark.parametrize("how", ["traffic", "column"])
def test_a_busy_user_counts_for_more(how):
    scores, requests = scores_of([9, 0, 8.9], [9, 0, 7], [9, 0, 1]), [1, 5, 4]
    options = {"traffic": pl.DataFrame({"user": ["u0", "u1", "u2"], "requests": requests})}
    if how == "column":
        scores, options = scores.with_columns(requests=np.repeat(requests, 3)), {}
    assert lists_of(scores, target="female=0.6", k=1, **options) == ["c", "c", "a"]


def test_relative_cost_spares_the_user_whose_scores_are_close_together():
    scores = scores_of([1, 0.99, 0.9], [100, 0, 90])
    assert lists_of(scores, target="equal", k=1) == ["c", "a"]
    assert lists_of(scores, target="equal", k=1, cost="relative") == ["a", "c"]


def test_the_sharpness_is_the_one_that_drew_the_validation_items():
    random = np.random.default_rng(0)
    scores = random.normal(size=(2000, 30))
    liked = (1.7 * scores + random.gumbel(size=scores.shape)).argmax(axis=1)
    problem = with_factors(scores, one_hot(np.arange(30) % 2), 3, train=[[]] * 2000, best=10)
    problem = replace(problem, run=replace(problem.run, validation=interactions_of(liked[:, None])))
    assert Utility.of("ndcg", problem).cost.sharpness == pytest.approx(1.7, abs=0.08)


def test_floors_reach_past_the_stored_candidates_as_if_all_were_there():
    run = provfair.train(
        provfair.synth(users=300, items=120, interactions=4000), backbone="svd", factors=8, candidates=10
    )
    everything = provfair.export(
        provfair.train(run, backbone="svd", factors=8, candidates=120), table="candidates"
    )
    providers = provfair.export(run, table="providers")
    wide, whole = (
        provfair.rerank(source, provider_floor="0.6x", target="none", **tables)
        for source, tables in ((run, {}), (everything, {"providers": providers}))
    )
    ours, theirs = (result.stages[-1].facts for result in (wide, whole))
    assert ours["constraints"][0]["met"]
    assert ours["given_up"] == pytest.approx(theirs["given_up"], rel=0.02)
    seen = pl.concat(provfair.export(run, table=split) for split in ("train", "validation"))
    assert provfair.export(wide).join(seen, on=["user", "item"]).is_empty()


def test_the_summary_says_who_pays():
    train = pl.DataFrame({"user": ["u0", "u1", "u1", "u2", "u3", "u3"], "item": list("xxyxxy")})
    catalog = pl.concat([CATALOG, pl.DataFrame({"item": ["x", "y"], "provider": "p", "gender": "male"})])
    stage = provfair.rerank(FOUR_USERS, providers=catalog, train=train, k=1, target="female=0.5").stages[-1]
    assert stage.facts["lists_mostly_changed"] == 0.5
    assert stage.facts["light_users"] == {
        "lists": 2,
        "lists_mostly_changed": 0.5,
        "items_lost": 0.5,
        "score_given_up": 0.25,
    }
    assert stage.facts["heavy_users"]["score_given_up"] == 1
    assert stage.facts["given_up"] == pytest.approx(2.5 / 4) == stage.facts["least_given_up"]


def many_users(n_items=4):
    return scores_of(*np.random.default_rng(0).normal(size=(200, n_items)) + [2, 1, 0, 0][:n_items])


@pytest.mark.parametrize(
    ("n_items", "options", "message"),
    [
        (
            3,
            {"provider_floor": "0.1x"},
            "0.1x cannot hold for 1 provider, whose items are candidates in too few lists: 'r'.*--exclude",
        ),
        (4, {"provider_floor": "1.2x"}, "would take 120% of all exposure"),
        (
            4,
            {"provider_cap": "female=0.1", "target": "equal"},
            "In conflict: the target by gender, --provider-cap female=0.1",
        ),
        (
            4,
            {"provider_floor": "0.9x", "max_changes": 0},
            "In conflict: --provider-floor 0.9x, --max-changes 0",
        ),
        (3, {"max_gini": 0.2}, r"cannot hold.*--max-gini 0.2 is missed. The nearest found is 0.33"),
        (
            4,
            {"max_per_provider": 1, "keep_top": 2, "k": 2},
            "--max-per-provider 1 and --keep-top 2 cannot all hold",
        ),
    ],
)
def test_a_conflict_is_named(n_items, options, message):
    with pytest.raises(UnreachableError, match=message):
        lists_of(many_users(n_items), **{"k": 1} | options)


def test_a_tiny_group_without_candidates_is_named_with_what_helps():
    rest = pl.DataFrame(
        {"item": [f"x{n}" for n in range(400)], "provider": None, "gender": ["male", "female"] * 200}
    )
    catalog = pl.concat(
        [CATALOG, rest, pl.DataFrame({"item": "z", "provider": "s", "gender": "other"})],
        how="vertical_relaxed",
    )
    with pytest.raises(
        UnreachableError, match=r"'other' 0.00% against 0.25% \(1 item\).*--merge.*--tolerance"
    ):
        lists_of(many_users(), catalog, "catalog", k=1)


def test_best_effort_meets_the_floors_that_it_can():
    items = lists_of(many_users(3), k=1, provider_floor="0.9x", best_effort=True)
    assert items.count("c") == 60


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"provider_floor": "lots"}, "cannot read 'lots'"),
        ({"provider_floor": "20"}, "from 0 to 1"),
        ({"item_cap": "robot=1%"}, "not a group"),
        ({"provider_floor": "0.3", "provider_cap": "0.2"}, "is above"),
        ({"keep_top": 11}, "more than the lists' length"),
        ({"tolerance": 0.1}, "there are none"),
        ({"provider_floor": "0.1x", "providers": CATALOG.drop("provider")}, "each item's providers"),
        ({"provider_floor": "0.1x", "save_boosts": "boosts.csv"}, "Boosts alone"),
        ({"save_boosts": "boosts.csv"}, "needs a target"),
    ],
)
def test_a_bad_request_is_refused(options, message):
    with pytest.raises(OptionError, match=message):
        lists_of(FOUR_USERS, **options)


def test_other_methods_put_their_first_item_in_the_best_slot():
    assert lists_of(
        scores_of([4, 3, 2, 1]), target=None, method="fair-rec", alpha=0, attention="0.2,1,0.5"
    ) == ["cab"]
