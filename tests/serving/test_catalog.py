"""Adding and removing items, and what follows for targets and limits."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from provfair import InputError
from provfair.data.target import Target
from tests.serving.policies import (
    ATTENTION,
    CATALOG,
    IDS,
    N_ITEMS,
    figures_in,
    full_policy,
    policy_of,
    serve,
    shares,
    stream,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*new group")


def targets(policy, key="target"):
    return {label: group[key] for label, group in policy.status()["constraints"][0]["groups"].items()}


def test_a_catalog_target_and_its_range_follow_the_catalog():
    policy = policy_of(shares("region", below=0.01, above=0.01))
    policy.add_item("a", groups={"region": " EAST"})
    with pytest.warns(UserWarning, match="'region' has 1 new group: 'south'"):
        policy.add_item("b", groups={"region": ["south", "west"]})
    policy.add_item("c", groups={"Region": {"south": 3, "north": 1}})
    policy.add_item("unlabelled")
    policy.remove_item("i1")
    expected = {"east": 21 / 62, "north": 19.25 / 62, "west": 20.5 / 62, "south": 1.25 / 62}
    assert targets(policy) == pytest.approx(expected)
    assert targets(policy, "low")["south"] == pytest.approx(1.25 / 62 - 0.01)


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        (Target("equal", np.full(3, 1 / 3)), [0.25] * 4),
        (Target("east=0.18", np.array([0.18, 0.41, 0.41]), (0,)), [0.18, 0.4, 0.4, 0.02]),
    ],
)
def test_a_new_group_shares_what_was_not_fixed(target, expected):
    policy = policy_of(shares("region", target))
    policy.add_item("a", groups={"region": "south"})
    assert list(targets(policy).values()) == pytest.approx(expected)


def test_a_new_item_takes_its_providers_labels_and_a_new_provider_joins_the_floor():
    policy = policy_of(shares(), limits=[("provider_floor", "female=0.5x")])
    twin = pickle.loads(pickle.dumps(policy))
    policy.add_item("a", ["p0", "p9"])
    policy.add_item("b", ["her"], {"gender": "female"})
    policy.add_item("c", "her")
    for item, labels in {"a": ["female", "male"], "b": "female", "c": "female"}.items():
        twin.add_item(item, groups={"gender": labels})

    assert targets(policy) == targets(twin) != targets(policy_of(shares()))
    floor = policy.status()["constraints"][1]
    assert (floor["members"], floor["limit"]) == (6, 0.5 / 21)


def test_a_provider_who_joins_late_gets_the_floor_from_then_on():
    policy = policy_of(limits=[("provider_floor", "0.1x")])
    serve(policy, stream(500))
    policy.add_item("new", ["newcomer"])
    lists = np.array([policy.choose([*IDS, "new"], [*row, -1]) for row in stream(5_000)])
    share = ((lists == N_ITEMS) @ ATTENTION).mean() / ATTENTION.sum()
    assert 0.1 / 21 <= share < 0.13 / 21


def test_a_removed_item_is_never_listed_until_it_is_added_again():
    policy = policy_of(shares(), limits=[("provider_floor", "0.5x")])
    before = policy.status()
    for item in ("i3", "i23", "i43", "never seen"):
        policy.remove_item(item)
    assert policy.rerank(["i3", "i4", "never seen"], [9, 1, 9], pins={"i23": 1}) == ["i4"]
    assert policy.status()["constraints"][1]["members"] == 20  # i42 is by p2 and p3
    policy.remove_item("i42")
    assert policy.status()["constraints"][1]["limit"] == 0.5 / 19

    for item in ("i3", "i23", "i43", "i42"):
        policy.add_item(item)
    assert policy.rerank(["i3", "i4"], [9, 1]) == ["i3", "i4"]
    assert targets(policy)["female"] == before["constraints"][0]["groups"]["female"]["target"]
    assert policy.items(removed=True) == ["never seen"]


def test_items_excluded_in_the_fit_stay_excluded():
    policy = policy_of(catalog=CATALOG.excluding(np.arange(N_ITEMS) == 0))
    assert policy.rerank(["i0", "i1"], [2, 1]) == ["i1"]


def test_a_crossed_attribute_takes_its_labels_from_its_parts():
    bounds = shares("region")
    names = ("female+east", "male+east", "male+west")
    policy = policy_of(replace(bounds, groups=replace(bounds.groups, by="gender+region", names=names)))
    policy.add_item("a", groups={"gender": "male", "region": ["east", "west"]})
    assert list(targets(policy).values()) == pytest.approx([20 / 61, 20.5 / 61, 20.5 / 61])
    with pytest.raises(InputError, match="give a label for each"):
        policy.add_item("b", groups={"gender": "male"})


@pytest.mark.parametrize(
    ("providers", "groups", "message"),
    [
        (None, {"gendre": "female"}, "Did you mean 'gender'"),
        (["p0", "new"], {"gender": "male"}, "'p0' is 'female', not 'male'"),
        (["x", "y"], {"gender": ["male"] * 3}, "one for each provider"),
        (["x"], {"gender": "male", "region": "south"}, "no share for the new group 'south'"),
        (None, {"gender": list(range(600))}, "limit of 500"),
        (None, {"gender": {"male": -1}}, "numbers from 0"),
        ([1.5], None, "text or an integer"),
    ],
)
def test_a_bad_item_is_refused_and_changes_nothing(providers, groups, message):
    policy = policy_of(shares(), shares("region", Target("interactions", np.array([0.2, 0.3, 0.5]))))
    before = pickle.dumps(policy)
    with pytest.raises(InputError, match=message):
        policy.add_item("a", providers, groups)
    assert pickle.dumps(policy) == before


@pytest.mark.parametrize("seed", range(4))
def test_a_restart_continues_exactly_while_the_catalog_changes(seed):
    random, cost = np.random.default_rng(seed), ["score", "relative", "ndcg"][seed % 3]
    steady, restarted = full_policy(cost), full_policy(cost)
    ids = [*IDS, *(f"n{item}" for item in range(30))]
    for _ in range(200):
        item, scores, action = ids[random.integers(len(ids))], random.normal(size=len(ids)), random.random()
        providers = [f"p{provider}" for provider in random.integers(40, size=random.integers(4))]
        region, weight = ["east", "south", None][random.integers(3)], random.choice([1, 1, 0.3, 20])
        for policy in (steady, restarted):
            if action < 0.2:
                policy.add_item(item, providers, {"region": region})
            elif action < 0.4:
                policy.remove_item(item, forget=action < 0.3)
        assert steady.rerank(ids, scores, weight=weight) == restarted.rerank(ids, scores, weight=weight)
        if random.random() < 0.1:
            restarted = pickle.loads(pickle.dumps(restarted))
    assert restarted.items() == steady.items()
    assert figures_in(restarted.status()) == pytest.approx(figures_in(steady.status()))


def test_forgetting_removed_items_changes_no_list_and_frees_their_memory():
    random, keeping, forgetting, ids = np.random.default_rng(0), full_policy(), full_policy(), list(IDS)
    for turn, row in enumerate(stream(300)):
        gone, ids[place] = ids[place := random.integers(N_ITEMS)], f"n{turn}"
        providers = [f"p{provider}" for provider in random.integers(20, size=random.integers(4))]
        for policy in (keeping, forgetting):
            policy.add_item(f"n{turn}", providers, {"region": ["east", "west", None][turn % 3]})
            policy.remove_item(gone, forget=policy is forgetting)
        assert keeping.rerank(ids, row) == forgetting.rerank(ids, row)
    assert sorted(forgetting.items()) == sorted(ids)
    assert (keeping.status()["removed"], forgetting.status()["removed"]) == (300, 0)
    assert forgetting.rerank([gone], [1]) == [gone]


def test_unknown_items_under_a_cap_take_bounded_memory():
    policy, sizes = policy_of(shares(), limits=[("item_cap", "5%")]), []
    for turn, row in enumerate(stream(640), 1):
        policy.rerank([*IDS, f"once{turn}"], [*row, 9])
        if turn % 320 == 0:
            sizes.append(policy.status()["constraints"][1]["members"])
    assert max(sizes) < N_ITEMS + 20
    assert policy.status()["unknown_shown"] == 640


def test_words_for_no_label_or_provider_make_no_group_or_provider():
    policy = policy_of(shares("region", Target("equal", np.full(3, 1 / 3))))
    policy.add_item("a", ["Unknown"], {"region": "unknown"})
    policy.add_item("b", [""], {"region": {"N/A": 1, "Not specified": 2}})
    assert (list(targets(policy)), policy.status()["providers"]) == (["east", "north", "west"], 20)
