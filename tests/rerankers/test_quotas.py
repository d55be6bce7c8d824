"""`--max-per`: in `rerank`, in a run's file, in a policy and in the gate."""

from collections import Counter
from itertools import combinations

import numpy as np
import polars as pl
import pytest

import provfair
from provfair.serving import Policy

N_USERS, N_ITEMS, K = 40, 12, 4
ITEMS = [f"i{item}" for item in range(N_ITEMS)]
GENRES = [
    "Drama",
    "drama",
    "DRAMA",
    "Drama|Comedy",
    "Comedy",
    "Comedy",
    "Comedy",
    "Noir",
    "Noir",
    "",
    "N/A",
    "Western",
]
TABLE = pl.DataFrame(
    {
        "item": ITEMS,
        "seller": [f"s{item % 6}" for item in range(N_ITEMS)],
        "gender": ["female", "male"] * 6,
        "genre": GENRES,
    }
).with_columns(shelf=pl.int_range(N_ITEMS) // 4)
SCORES = np.random.default_rng(0).random((N_USERS, N_ITEMS)) - np.arange(N_ITEMS) / 10
LONG = pl.DataFrame(
    {"user": np.arange(N_USERS).repeat(N_ITEMS), "item": ITEMS * N_USERS, "score": SCORES.ravel()}
)


def most_alike(items, column="genre"):
    cells = (str(TABLE[column][ITEMS.index(item)]).lower() for item in items)
    return max(
        Counter(value for cell in cells for value in cell.split("|") if value not in ("", "n/a")).values(),
        default=0,
    )


def lists_of(run):
    return provfair.export(run).group_by("user", maintain_order=True).agg("item")["item"].to_list()


def reranked(table=TABLE, **options):
    return provfair.rerank(LONG, providers=table, k=K, **{"by": "gender"} | options)


def test_one_quota_gives_each_user_the_best_list_that_brute_force_finds():
    for row, items in zip(SCORES, lists_of(reranked(max_per="shelf=2", target="none")), strict=True):
        allowed = (chosen for chosen in combinations(ITEMS, K) if most_alike(chosen, "shelf") <= 2)
        assert set(items) == set(
            max(allowed, key=lambda chosen: sum(row[ITEMS.index(item)] for item in chosen))
        )


def test_several_quotas_hold_together_with_a_target():
    run = reranked(
        max_per=["Genre=1", "shelf=2", "genre=3"], max_per_provider=1, target="female=0.6", tolerance=0.02
    )
    lists = lists_of(run)
    assert {len(items) for items in lists} == {K}
    assert [max(most_alike(items, column) for items in lists) for column in ("genre", "shelf", "seller")] == [
        1,
        2,
        1,
    ]
    assert provfair.evaluate(run).metrics["delta_e"] <= 0.02 + 1e-9
    assert any(
        {"i9", "i10"} <= set(items)
        for items in lists_of(reranked(max_per=["genre=1"], target="none", exclude=["i7", "i8", "i11"]))
    )


def test_max_per_provider_is_the_same_rule():
    assert (
        lists_of(reranked(max_per_provider=1))
        == lists_of(reranked(max_per="provider=1"))
        == lists_of(reranked(max_per="seller=1"))
    )


@pytest.mark.parametrize(
    ("columns", "quota", "by"),
    [
        (["gender", "genre"], "genre=2", "gender"),
        (["gender"], "gender=3", "gender"),
        (["shelf"], "shelf=2", None),
    ],
)
def test_the_groups_are_guessed_as_if_there_were_no_quota_or_else_without_its_column(columns, quota, by):
    run = reranked(TABLE.select("item", "seller", *columns), by=None, max_per=quota)
    assert (run.catalog.groups and run.catalog.groups.by) == by


def test_a_column_may_be_the_providers_and_have_more_values_than_groups_may():
    items = pl.DataFrame(
        {"item": [f"i{item}" for item in range(1_200)], "seller": [f"s{item}" for item in range(1_200)]}
    )
    sellers = pl.DataFrame(
        {"seller": items["seller"], "gender": ["f", "m"] * 600, "owner": np.arange(1_200) // 2}
    )
    lists = lists_of(reranked(items, attributes=sellers, max_per="owner=1", target="none"))
    assert all(len({int(item[1:]) // 2 for item in items}) == K for items in lists)


def test_a_models_other_items_fill_the_lists_and_its_run_keeps_the_column(tmp_path):
    trained = provfair.train(provfair.synth(users=100, items=200), backbone="svd", candidates=10)
    popular = set(provfair.export(trained, table="candidates")["item"].value_counts(sort=True)["item"][:100])
    table = pl.DataFrame({"item": trained.catalog.items}).with_columns(
        brand=pl.when(pl.col("item").is_in(popular)).then(pl.lit("big")).otherwise(pl.col("item"))
    )
    provfair.rerank(trained, providers=table, max_per="brand=2").save(tmp_path / "run.npz")
    assert {
        (len(items), len(popular.intersection(items)) <= 2)
        for items in lists_of(provfair.load(tmp_path / "run.npz"))
    } == {(10, True)}
    assert provfair.evaluate(tmp_path / "run.npz", max_per="brand=2").passed
    assert provfair.load(tmp_path / "run.npz").groups().by == "group"
    assert not provfair.evaluate(tmp_path / "run.npz", max_per="brand=1").passed


def test_a_policy_holds_the_quota_as_the_catalog_changes_and_the_gate_checks_it(tmp_path):
    reranked(max_per="genre=1", save_policy=tmp_path / "policy.json")
    policy = Policy.load(tmp_path / "policy.json")
    assert max(most_alike(policy.rerank(ITEMS, row)) for row in SCORES) == 1
    assert policy.sync(TABLE.rename({"seller": "provider"}).iter_rows(named=True)) == {
        "added": 0,
        "relabelled": 0,
        "removed": 0,
    }

    policy.add_item("new", ["s0"], {"genre": "NOIR|Musical"})
    assert policy.rerank(["new", "i7", "i11"], [300, 200, 100]) == ["new", "i11"]
    moved = TABLE.with_columns(genre=pl.col("genre").replace("Western", "Noir"))
    served = provfair.apply(policy, LONG, providers=moved, save_policy=tmp_path / "next.json")
    assert policy.rerank(["i7", "i11"], [2, 1], weight=0) in (["i7"], ["i11"])

    def quota_passes(lists):
        checks = provfair.evaluate(lists, policy=tmp_path / "next.json", min_labelled=0.5).gate.checks
        return next(check.passed for check in checks if check.rule.text == "max_per[genre]<=1")

    assert quota_passes(served)
    assert not quota_passes(LONG)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("rerank scores.csv --max-per genre", "as in genre=2"),
        ("rerank scores.csv --max-per genre=0", "from 1 to"),
        ("rerank scores.csv --max-per genr=2", "Did you mean 'genre'"),
        ("rerank scores.csv --max-per tags=2", "--list-separator ','"),
        ("rerank scores.csv --max-per blank=2", "no item has a 'blank'"),
        ("evaluate scores.csv -k 2 --max-per genre=2", "could never fail"),
        ("evaluate scores.csv --max-per rare=1", "goes to items with a rare"),
    ],
)
def test_mistakes_are_named(command, message, cli, tmp_path):
    LONG.write_csv(tmp_path / "scores.csv")
    more = {"tags": pl.Series(["a", "b", "a,b"] * 4), "rare": pl.Series(["x", *[None] * 11])}
    TABLE.with_columns(**more, blank=pl.lit("")).write_csv(tmp_path / "items.csv")
    result = cli(f"{command} --providers items.csv --by gender")
    assert (result.returncode, message in result.stderr) == (2, True), result.stderr


def test_the_gate_reports_the_most_items_with_one_value(cli, tmp_path):
    LONG.write_csv(tmp_path / "scores.csv")
    TABLE.write_csv(tmp_path / "items.csv")
    result = cli(
        "evaluate scores.csv --providers items.csv --by gender -k 6 --max-per genre=2 --report report.html"
    )
    assert result.returncode == 1
    assert "max_per[genre]<=2" in result.stdout
    assert "genre" in (tmp_path / "report.html").read_text()


def test_an_item_in_two_classes_gives_way_to_two_that_fill_the_list(tmp_path):
    table = pl.DataFrame(
        {"item": list("abc"), "Main Genre": ["['X', 'Y']", "['X']", "['Y']"], "gender": list("fmm")}
    )
    scores = pl.DataFrame({"user": "u", "item": list("abc"), "score": [4, 3, 2]})
    options = {
        "by": "gender",
        "k": 2,
        "target": "none",
        "max_per": "main_genre=1",
        "save_policy": tmp_path / "policy.json",
    }
    assert lists_of(provfair.rerank(scores, providers=table, **options)) == [["b", "c"]]
    policy = Policy.load(tmp_path / "policy.json")
    assert policy.sync(table.iter_rows(named=True))["relabelled"] == 0
    assert policy.rerank(list("abc"), [4, 3, 2]) == ["b", "c"]


def test_a_sweep_reads_the_column():
    vary = {"rerank.max_per": ["genre=1", "genre=3"]}
    strict, loose = provfair.sweep(LONG, providers=TABLE, by="gender", k=K, vary=vary, resume=False).points
    assert strict.metrics["score_kept"] < loose.metrics["score_kept"]
