"""`sync` makes the catalog equal to a table, and a catalog that keeps changing does not grow."""

import csv
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import provfair
from provfair import InputError
from provfair.serving import Policy
from tests.serving.policies import (
    IDS,
    LINKS,
    PROVIDER_GENDER,
    figures_in,
    full_policy,
    policy_of,
    serve,
    shares,
    stream,
)

GENDERS, REGIONS = ["female", "male", None], ["east", "north", "west"]
ROWS = [
    {
        "item": item,
        "provider": f"p{provider}",
        "gender": GENDERS[PROVIDER_GENDER[provider]],
        "region": REGIONS[number % 3],
    }
    for number, item in enumerate(IDS)
    for provider in np.flatnonzero(LINKS[number])
] + [
    {"item": item, "provider": None, "gender": "", "region": REGIONS[number % 3]}
    for number, item in list(enumerate(IDS))[-3:]
]
NOTHING = {"added": 0, "relabelled": 0, "removed": 0}


def test_the_same_table_changes_nothing():
    serve(policy := full_policy(), stream(100))
    before = pickle.dumps(policy)
    assert (
        policy.sync({key.upper(): value for key, value in row.items()} | {"title": []} for row in ROWS)
        == NOTHING
    )
    assert pickle.dumps(policy) == before


@pytest.mark.parametrize("by", ["gender", "region", "gender+region"])
def test_a_synced_policy_has_the_catalog_of_one_fitted_on_the_new_table(by, tmp_path):
    def fitted(rows):
        scores = pl.DataFrame(
            {"user": np.arange(40).repeat(50), "item": IDS[7:57] * 40, "score": stream(40)[:, 7:57].ravel()}
        )
        floor = f"{rows[0]['gender']}+east" if "+" in by else rows[0][by]
        options = {"by": by, "provider_floor": f"{floor}=0.1x", "best_effort": True, "k": 5}
        provfair.rerank(scores, providers=pl.DataFrame(rows), save_policy=tmp_path / "policy.json", **options)
        return Policy.load(tmp_path / "policy.json")

    def catalog_of(policy):
        status = policy.status()
        target, floor = status["constraints"]
        shares = {label: group["target"] for label, group in target["groups"].items()}
        return figures_in(
            [sorted(policy.items()), status["providers"], floor["members"], floor["limit"], shares]
        )

    changed = {
        "p1": {"gender": "male"},
        "p6": {"gender": None},
        "p18": {"gender": "female"},
        "p3": {"region": "west"},
    }
    table = [row | {"region": REGIONS[int(row["provider"][1:]) % 3]} for row in ROWS if row["provider"]]
    rows = [row | changed.get(row["provider"], {}) for row in table if row["item"] not in ("i4", "i5")]
    rows.append({"item": "new", "provider": "her", "gender": "female", "region": "north"})
    policy = fitted(table)
    prices = policy.status()["constraints"][0]["groups"]
    counts = policy.sync(rows)

    assert (counts["added"], counts["removed"], counts["relabelled"] > 0) == (1, 2, True)
    assert catalog_of(policy) == pytest.approx(catalog_of(fitted(rows)))
    after = policy.status()["constraints"][0]["groups"]
    assert [group["price"] for group in prices.values()] == [group["price"] for group in after.values()]
    assert policy.sync(rows) == NOTHING


def test_what_sync_removed_comes_back_and_what_was_excluded_does_not():
    policy = policy_of(shares())
    policy.remove_item("i1")
    with pytest.warns(UserWarning, match="1 excluded item"):
        assert policy.sync(row for row in ROWS if row["item"] != "i2") == NOTHING | {"removed": 1}
    assert policy.rerank(["i1", "i2", "i3"], [3, 2, 1]) == ["i3"]
    assert policy.sync(row for row in ROWS if row["item"] != "i1") == NOTHING | {"added": 1}
    assert policy.rerank(["i1", "i2"], [3, 2]) == ["i2"]


def test_a_providers_new_label_reaches_the_items_that_the_rows_lack():
    policy, twin = policy_of(shares()), policy_of(shares())
    assert policy.sync([{"item": "i1", "provider": "p1", "gender": "male"}], remove=False)["relabelled"] == 4
    twin.sync(row | ({"gender": "male"} if row["provider"] == "p1" else {}) for row in ROWS)
    assert policy.status() == twin.status()


def test_a_known_item_keeps_its_popularity(tmp_path):
    run = provfair.train(provfair.synth(users=200, items=100), backbone="svd")
    provfair.rerank(run, by="group+popularity", best_effort=True, save_policy=tmp_path / "policy.json")
    rows = provfair.export(run, table="providers").iter_rows(named=True)
    assert Policy.load(tmp_path / "policy.json").sync(rows) == NOTHING


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "every item would be removed"),
        (pl.DataFrame(ROWS), "iter_rows"),
        ([*ROWS, "i1"], "Row 70 .* must be a mapping"),
        ([{"item": "a", "provider": "p1", "sex": "male", "region": "east"}], "needs 'gender'"),
        ([{"item": "a", "gender": "male", "region": "east"}], "needs 'provider'"),
        ([*ROWS, ROWS[0] | {"item": 1.5}], "text or an integer"),
        ([*ROWS, ROWS[0] | {"item": ""}], "no item"),
        ([*ROWS, ROWS[0] | {"gender": "male"}], "'p0' is 'female', not 'male'"),
        ([ROWS[0] | {"item": number, "region": number} for number in range(600)], "limit of 500"),
    ],
)
def test_a_bad_table_changes_nothing(rows, message):
    before = pickle.dumps(policy := full_policy())
    with pytest.raises(InputError, match=message):
        policy.sync(rows)
    assert pickle.dumps(policy) == before


def test_items_that_come_and_go_take_no_more_room_as_they_go_on():
    policy, sizes = full_policy(), []
    for number, part in enumerate(np.random.default_rng(0).random(500), 1_000):
        policy.add_item(
            number, [f"seller{number}"], {"gender": "male", "region": {"east": part, "west": 1 - part}}
        )
        policy.remove_item(number, forget=True)
        sizes.append(len(pickle.dumps(policy)) if number % 100 == 99 else 0)
    catalog = policy._engine.catalog
    assert sizes[-1] == pytest.approx(sizes[99], abs=3)
    assert (
        len(catalog.items.keys),
        len(catalog.providers.keys),
        len(catalog.attributes["region"].signatures.keys),
    ) == (61, 41, 5)


def test_a_provider_without_items_is_remembered_for_a_while_and_then_passes_nothing_on():
    policy = policy_of(shares(), limits=[("provider_cap", "50%")])
    policy.add_item("a", ["her"], {"gender": "female"})
    for _ in range(50):
        policy.rerank(["a"], [1])
    before = policy.status()
    policy.remove_item("a", forget=True)
    policy.add_item("a", ["her"])
    assert figures_in(policy.status()) == pytest.approx(figures_in(before))

    for number in range(30):
        policy.remove_item("a", forget=True)
        policy.add_item("a", [f"seller{number}"])
        target, cap = policy.status()["constraints"]
        assert (target["groups"]["female"]["target"], cap["worst"]) == (
            pytest.approx(shares().target.shares[0]),
            0,
        )


def test_daily_syncs_keep_a_bounded_number_of_removed_ids():
    policy = policy_of(shares("region"))
    for day in range(5):
        policy.sync({"item": f"{day}-{number}", "region": "east"} for number in range(500))
    assert {item[0] for item in policy.items(removed=True)} == {"2", "3"}


@pytest.mark.parametrize("by", ["tier", "region", "a,b"])
def test_the_fits_own_table_changes_nothing_however_it_is_read(by, tmp_path):
    rows = [
        "item, provider, tier, region, a, b",
        "1 , 7 ,1.0,east|west,1,0",
        "2,8,2.0,east,0.5,0.5",
        "3,,,,,",
        "4,9,2.0,west,0,1",
    ]
    (path := tmp_path / "items.csv").write_text("\n".join(rows))
    scores = pl.DataFrame({"user": "u", "item": [1, 2, 3, 4], "score": [1, 2, 3, 4]})
    options = {
        "by": by,
        "k": 2,
        "best_effort": True,
        "max_per_provider": 1,
        "save_policy": tmp_path / "policy.json",
    }
    provfair.rerank(scores, providers=path, **options)
    policy = Policy.load(tmp_path / "policy.json")
    assert policy.sync(csv.DictReader(rows)) == policy.sync(pd.read_csv(path).to_dict("records")) == NOTHING


def test_blank_rows_and_another_form_of_an_accent_change_nothing():
    policy = policy_of(shares("region"))
    with pytest.warns(UserWarning, match="new group"):
        policy.sync([{"item": "a", "provider": "Zo\u00eb", "region": "\u00celes"}])
    rows = [
        {"item": "a", "provider": "Zoe\u0308", "region": "I\u0302les"},
        {"item": " ", "provider": "", "region": None},
    ]
    assert policy.sync(rows) == NOTHING
