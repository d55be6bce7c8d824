"""Why one provider's exposure changed. Each case changes one thing."""

import polars as pl
import pytest

import provfair
from provfair import InputError, OptionError, explain

PROVIDERS = pl.DataFrame(
    {
        "item": list("abwxyz"),
        "author_id": ["1", "1", "2", "2", "3", "4"],
        "author_name": ["Ann Lee", "Ann Lee", "Bo", "Bo", "Cy", "cy"],
        "gender": ["female", "female", "male", "male", "male", "male"],
    }
)
OPTIONS = {"providers": PROVIDERS, "by": "gender", "attention": "3,1", "provider": "ann lee"}


def lists(*rows):
    cells = [(user, item, -place) for user, row in enumerate(rows) for place, item in enumerate(row)]
    return pl.DataFrame(cells, ["user", "item", "score"], orient="row")


def reasons(result):
    return {name: part * 8 for name, part in result.provider.reasons.items() if abs(part) > 1e-12}


@pytest.mark.parametrize(
    ("now", "options", "expected"),
    [
        (("xay", "xby"), {}, {"positions": -4}),
        (("axy", "xyb"), {}, {"slots": -3}),
        (("axy", "xyz"), {}, {"candidates": -3}),
        (("axy", "xyz"), {"exclude": ["b"]}, {"items": -3}),
        (("xay", "xyz"), {}, {"candidates": -3, "positions": -2}),
        (("aby", "bxy"), {}, {"candidates": 3, "positions": -2}),
    ],
)
def test_the_change_is_put_down_to_its_cause(now, options, expected):
    result = explain(lists(*now), baseline=lists("axy", "bxy"), **OPTIONS | options)
    assert reasons(result) == pytest.approx(expected)
    assert (result.provider.now.exposure - 6 / 8) * 8 == pytest.approx(sum(expected.values()))


def test_a_reranked_run_is_compared_with_its_plain_lists():
    run = provfair.rerank(
        lists("axy", "bxy", "axy", "axy"), providers=PROVIDERS, by="gender", k=1, target="equal"
    )
    result = explain(run, provider="1")
    assert reasons(result) == pytest.approx({"reranking": -4})
    assert (result.baseline, result.provider.name) == ("before", "Ann Lee")
    assert sum(row["baseline_slots"] - row["slots"] for row in result.records()) == 2


def test_a_provider_who_has_left_the_catalog_is_still_explained():
    def run(rows, providers):
        return provfair.rerank(lists(*rows), providers=providers, by="gender", k=2, best_effort=True)

    rest = PROVIDERS.filter(pl.col("author_id") != "3")
    result = explain(run(["ax", "bx"], rest), baseline=run(["ay", "by"], PROVIDERS), provider="3")
    assert list(reasons(result)) == ["items"]
    assert explain(run(["ax"], rest), baseline=run(["ay"], PROVIDERS)).providers()[-1]["name"] == "Cy"


def test_the_answer_in_words(cli, tmp_path):
    for name, table in {"p": PROVIDERS, "old": lists("axy", "bxy"), "new": lists("xay", "xyz")}.items():
        table.write_csv(tmp_path / f"{name}.csv")
    out = cli(
        "explain new.csv --baseline old.csv --providers p.csv --by gender --attention 3,1 --provider 1"
    ).stdout
    assert "The exposure of Ann Lee fell from 75.00% to 12.50%." in out
    assert "-37.50 percentage points: their items are candidates less often.\n-25.00 percentage points" in out
    assert "-25.00 percentage points: their items stand lower" in out


@pytest.mark.parametrize(
    ("asked", "message"),
    [("CY", "Several providers.*'3', '4'"), ("Lee, Ann", "Did you mean 'Ann Lee'"), ("", "Ids")],
)
def test_a_name_must_fit_one_provider(asked, message):
    with pytest.raises(OptionError, match=message):
        explain(lists("axy"), **OPTIONS | {"provider": asked})


def test_a_table_without_providers_cannot_explain_one():
    with pytest.raises(InputError, match="No column says who provides"):
        explain(lists("axy"), **OPTIONS | {"providers": PROVIDERS.select("item", "gender")})


def test_an_author_sees_their_titles_and_why_nothing_is_shown(cli, tmp_path):
    PROVIDERS.with_columns(title=pl.Series(["Apples", None, *"WXYZ"])).write_csv(tmp_path / "p.csv")
    lists("xa", "ya", "xb").write_csv(tmp_path / "scores.csv")
    out = cli("explain scores.csv --providers p.csv -k 1 --provider 1").stdout
    assert "Their items are candidates 3 times, but never reach the top 1." in out

    cli("rerank scores.csv --providers p.csv -k 1 -o fair.npz")
    items = explain(tmp_path / "fair.npz", provider="1").to_dict()["provider"]["items"]
    assert {item["item"]: item["title"] for item in items} == {"a": "Apples", "b": None}
    out = cli("explain fair.npz --provider 1").stdout
    assert "Apples" in out
    assert "Their items fill 33.33% of the slots, against 0.00% before." in out


def test_another_spelling_of_the_provider_is_not_their_name():
    books = PROVIDERS.select("item", "gender", correct_author="author_id", author=pl.lit("A MISPRINT"))
    result = explain(lists("axy"), providers=books, column="provider=correct_author", provider="1")
    assert result.provider.name is None


def test_a_longer_baseline_is_compared_by_rates(cli, tmp_path):
    tables = {"p": PROVIDERS, "old": lists("a", "a", *"xxxxyyyy"), "new": lists("a", "x")}
    for name, table in tables.items():
        table.write_csv(tmp_path / f"{name}.csv")
    out = cli("explain new.csv --baseline old.csv --providers p.csv -k 1 --provider 1").stdout
    assert "rose from 20.00% to 50.00%" in out
    assert "Their items fill 50.00% of the slots, against 20.00% before." in out


@pytest.mark.parametrize(
    ("limit", "provider", "words"),
    [
        ("--provider-cap 0.5", 1, "they were above the cap of 50.00% of the exposure for each provider."),
        ("--provider-cap female=2x", 1, "cap of 50.00% of the exposure for each provider in female."),
        ("--item-cap 0.5", 1, "their items were above the cap of 50.00% of the exposure for each item."),
        ("--provider-floor 0.25", 3, "they were below the floor of 25.00% of the exposure"),
        ("--provider-cap 0.5", 2, None),
    ],
)
def test_the_limit_that_moved_a_provider_is_named(cli, tmp_path, limit, provider, words):
    PROVIDERS.write_csv(tmp_path / "p.csv")
    lists("axyz", "ayzx", "azxy", "axzy").write_csv(tmp_path / "scores.csv")
    done = cli(f"rerank scores.csv --providers p.csv -k 1 --target none {limit} -o fair.npz")
    assert done.returncode == 0, done.stderr
    out = cli(f"explain fair.npz --provider {provider}").stdout
    assert words in out if words else "Before re-ranking" not in out
