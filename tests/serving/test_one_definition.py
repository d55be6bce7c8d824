"""Masks and list rules mean the same in a table, in an array and in a live request. Pages form one list."""

import numpy as np
import polars as pl
import pytest

import provfair
from provfair.serving import Policy
from tests.serving.policies import IDS, REGION, SPLIT, full_policy, policy_of, shares, stream

FLOAT32_MIN = float(np.finfo(np.float32).min)
MASKS = [
    *(
        ([0.9, 0.2, mask], 2)
        for mask in (-99, -100, -999, -9999, -1e9 + 0.37, -65504, -(2**31), FLOAT32_MIN, -np.inf)
    ),
    ([0.9, -1e4, -1e9, -np.inf], 1),
    ([900, 200, -1000], 2),
    ([-120, -130, -1e9], 2),
    ([0.9, 0.2, -98], 3),
    ([5000, 20, -100], 3),
    ([-120, -700, -1000], 3),
    ([-1.70e9, -1.71e9, -1.9e9], 3),
    ([-1000, -1100, -1300], 3),
    ([-100, -100.5, -101], 3),
    ([-128, -128.01, -128.02], 3),
]


def in_a_table(scores):
    table = pl.DataFrame({"user": "u", "item": IDS[: len(scores)], "score": np.array(scores, float)})
    providers = pl.DataFrame({"item": IDS, "group": ["a", "b"] * 30})
    return provfair.export(provfair.rerank(table, providers=providers, target="none"))["item"].to_list()


def in_an_array(scores):
    (items,) = provfair.balance([scores], (["a", "b"] * 2)[: len(scores)], target="none").lists
    return [IDS[item] for item in items if item >= 0]


def live(scores):
    return policy_of().rerank(IDS[: len(scores)], scores)


@pytest.mark.parametrize("serve", [in_a_table, in_an_array, live])
@pytest.mark.parametrize(("scores", "n_real"), MASKS)
def test_masks(serve, scores, n_real):
    assert serve(scores) == IDS[:n_real]


@pytest.mark.parametrize(
    "scores", [[-100] * 3, [-99] * 3, [-1e9] * 3, [-65504] * 3, [-1e4 + 0.9, -1e4 + 0.2, -1e9]]
)
def test_nothing_but_masks_gives_no_list(scores):
    assert live(scores) == []
    for serve in (in_a_table, in_an_array):
        with pytest.raises(provfair.InputError):
            serve(scores)


@pytest.mark.parametrize("seed", range(40))
def test_list_rules(seed, tmp_path):
    random, n_users, n_items, k = np.random.default_rng(seed), 6, 10, 4
    choices = {"max_per_provider": [None, 1, 2], "max_changes": [None, 0, 1, 2], "keep_top": [0, 1, 3]}
    rules = {name: values[random.integers(len(values))] for name, values in choices.items()}
    options = {
        "k": k,
        "target": "none",
        "best_effort": True,
        "attention": random.choice(["log", "0.3,1,0.8,0.5"]).item(),
        **rules,
    }
    scores = random.random((n_users, n_items))
    owners = np.append([0, 1], random.integers(5, size=n_items - 2))
    groups = ["ab"[owner % 2] for owner in owners]
    pins = {IDS[random.integers(n_items)]: 1} if seed % 2 else {}

    table = pl.DataFrame(
        {"user": np.arange(n_users).repeat(n_items), "item": IDS[:n_items] * n_users, "score": scores.ravel()}
    )
    if pins:
        table = table.with_columns(pinned=pl.col("item").replace_strict(pins, default=None))
    providers = pl.DataFrame({"item": IDS[:n_items], "provider": owners, "group": groups})
    run = provfair.rerank(
        table, providers=providers, by="group", save_policy=tmp_path / "policy.json", **options
    )
    expected = provfair.export(run).group_by("user", maintain_order=True).agg("item")["item"].to_list()

    policy = Policy.load(tmp_path / "policy.json")
    assert [policy.rerank(IDS[:n_items], row, pins=pins) for row in scores] == expected
    if not pins:
        lists = provfair.balance(scores, groups, providers=owners, **options).lists
        assert [[IDS[item] for item in row if item >= 0] for row in lists] == expected


def paged(policy, scores, lengths, drops_shown=False, **request):
    shown = []
    for k in lengths:
        offered = [item for item in range(len(IDS)) if not (drops_shown and IDS[item] in shown)]
        shown += policy.rerank([IDS[item] for item in offered], scores[offered], k=k, shown=shown, **request)
    return shown


@pytest.mark.parametrize("drops_shown", [False, True])
@pytest.mark.parametrize("rules", [{}, {"max_per_provider": 1}, {"max_per_provider": 1, "keep_top": 4}])
def test_pages_are_the_parts_of_one_long_list(rules, drops_shown):
    policy = policy_of(**rules)
    for scores in stream(20):
        assert paged(policy, scores, [3, 5, 4], drops_shown, pins={"i7": 2}) == policy.rerank(
            IDS, scores, k=12, pins={"i7": 2}
        )


def test_the_most_changes_holds_across_pages():
    policy = policy_of(shares("region"), max_changes=1)
    changes = [
        len(set(paged(policy, scores, [4, 4, 4])) - {IDS[item] for item in np.argsort(-scores)[:12]})
        for scores in stream(300) - 2 * REGION[:, 0]
    ]
    assert max(changes) == 1


def test_the_status_of_mixed_lengths_and_pages_is_what_evaluate_measures(tmp_path):
    policy, rows = full_policy("relative"), []
    for user, scores in enumerate(stream(300)):
        shown = paged(policy, scores, ([2], [5, 5], [8])[user % 3])
        rows += [(user, item, rank) for rank, item in enumerate(shown, 1)]
    policy.save(tmp_path / "policy.json")
    log = pl.DataFrame(rows, ["user", "item", "rank"], orient="row")
    gender, region, _, provider_cap, item_cap, _ = policy.status()["constraints"]

    exposure = np.bincount(
        [IDS.index(item) for item in log["item"]], 1 / np.log2(log["rank"].to_numpy() + 1), len(IDS)
    )
    exposure /= exposure.sum()
    assert [group["delivered"] for group in region["groups"].values()] == pytest.approx(exposure @ REGION)
    assert (item_cap["worst"], provider_cap["worst"]) == pytest.approx(
        (exposure.max(), (exposure @ SPLIT).max())
    )
    measured = provfair.evaluate(log, policy=tmp_path / "policy.json", by="gender")
    assert measured.metrics["delta_e"] == pytest.approx(gender["delta_e"])


def test_a_cap_holds_on_a_short_carousel():
    policy = policy_of(limits=[("provider_cap", "7%")], cost="relative")
    lists = np.array([policy.choose(IDS, scores, k=2) for scores in stream(4_000)])
    exposure = np.bincount(lists.ravel(), np.tile([1, 1 / np.log2(3)], len(lists)), len(IDS))
    assert 0.065 < (exposure @ SPLIT).max() / exposure.sum() <= 0.07
