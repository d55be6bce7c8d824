"""Floors and caps as rules of the gate, and a policy as all of its rules."""

import hashlib
import json

import polars as pl
import pytest

import provfair
from provfair.core.errors import OptionError

# Of eight equal slots, ann has 4½, bo 2½, cy 1 and di none. Item a has 3.
PROVIDERS = pl.DataFrame(
    {"item": list("abccde"), "provider": ["ann", "bo", "ann", "bo", "cy", "di"], "gender": list("fmfmmf")}
)
LISTS = pl.DataFrame({"user": [1, 1, 2, 2, 3, 3, 4, 4], "item": list("acacacbd"), "rank": [1, 2] * 4})
FIT = "rerank scores.csv --providers providers.csv -o fair.csv --save-policy policy.json"


def gate(**options):
    return provfair.evaluate(LISTS, providers=PROVIDERS, attention="uniform", k=2, **options).gate


@pytest.mark.parametrize(
    ("options", "value", "threshold", "member", "n_past"),
    [
        ({"provider_floor": "0.6x"}, 0, 0.15, "di", 2),
        ({"provider_floor": "m=12.5%"}, 1 / 8, 1 / 8, "cy", 0),
        ({"provider_cap": "2x"}, 4.5 / 8, 0.5, "ann", 1),
        ({"provider_cap": "m=0.32"}, 2.5 / 8, 0.32, "bo", 0),
        ({"item_cap": "30%"}, 3 / 8, 0.3, "a", 2),
    ],
)
def test_a_limit_is_checked_on_its_worst_member(options, value, threshold, member, n_past):
    (check,) = gate(**options).checks
    assert (check.value, check.threshold) == pytest.approx((value, threshold))
    assert (check.member, check.members_past, check.passed) == (member, n_past, not n_past)


def test_the_limits_on_gini_and_on_each_list():
    differences = 2 + 3.5 + 4.5 + 1.5 + 2.5 + 1
    checks = gate(max_gini=0.5, max_per_provider=1).checks
    assert [(check.value, check.passed) for check in checks] == [
        (pytest.approx(differences / 32), True),
        (2, False),
    ]


def test_a_limit_that_cannot_be_measured_or_could_never_fail_is_an_error():
    labels = PROVIDERS.select("item", "gender").unique("item")
    with pytest.raises(OptionError, match="needs to know each item's providers"):
        provfair.evaluate(LISTS, providers=labels, provider_cap="1%")
    with pytest.raises(OptionError, match="needs to know each item's providers"):
        provfair.evaluate(LISTS, providers=labels, max_per_provider=1)
    for options in ({"provider_floor": "0"}, {"provider_cap": "4x"}, {"max_per_provider": 2}):
        with pytest.raises(OptionError, match="could never fail"):
            gate(**options)


@pytest.mark.parametrize(
    "limit",
    [
        "--provider-floor 0.3x",
        "--provider-cap 2x",
        "--item-cap 1.5%",
        "--max-gini 0.3",
        "--max-per-provider 2",
    ],
)
def test_what_rerank_enforces_passes_the_same_option(examples, cli, limit):
    assert cli(f"{FIT} {limit}").returncode == 0
    assert cli(f"evaluate fair.csv --providers providers.csv {limit}").returncode == 0
    assert cli(f"evaluate lists.csv --providers providers.csv {limit} --report report.html").returncode == 1


@pytest.mark.parametrize(
    "asked",
    [
        "--target female=0.4 --attention geometric:0.8 -k 5",
        "--target female=0.25 --at-least --credit provider",
        "--target none --provider-floor female=0.5x",
        "--target none --max-gini 0.3",
        "--target none --max-per-provider 2",
        "--train train.csv --by popularity",
        "--train train.csv --by popularity --target none --item-cap head=1%",
    ],
)
def test_a_policy_passes_what_it_served_and_fails_the_plain_lists(examples, cli, asked):
    assert cli(f"{FIT} {asked}").returncode == 0
    assert cli("apply policy.json scores.csv -o served.csv").returncode == 0
    assert cli("evaluate served.csv --policy policy.json").returncode == 0
    assert cli("evaluate lists.csv --policy policy.json").returncode == 1


def test_a_policy_gives_the_figures_of_its_options_and_its_hash(examples, cli):
    asked = "--target female=0.4 --attention geometric:0.8 -k 5 --credit provider"
    cli(f"{FIT} {asked}")
    by_policy, by_options = (
        json.loads(cli(f"evaluate lists.csv {options} --format json").stdout)
        for options in ("--policy policy.json --report report.html", f"--providers providers.csv {asked}")
    )
    for name in ("delta_e", "provider_gini", "coverage"):
        assert by_policy["results"][0]["metrics"][name] == pytest.approx(
            by_options["results"][0]["metrics"][name]
        )
    assert by_policy["attention"] == "geometric:0.8"
    sha256 = hashlib.sha256((examples / "policy.json").read_bytes()).hexdigest()
    assert by_policy["policy"] == {"name": "policy.json", "sha256": sha256}
    assert sha256 in (examples / "report.html").read_text()


def test_a_policy_checks_a_run_and_only_the_groups_that_it_bounds(examples):
    providers = pl.read_csv(examples / "providers.csv").select("item").unique()
    providers = providers.with_columns(
        shelf=pl.col("item").str.slice(1).cast(int).mod(3).replace_strict({0: "a", 1: "b", 2: "c"})
    )
    asked = {"providers": providers, "by": "shelf", "target": "a=0.5,b=0.01", "group": "a"}
    run = provfair.rerank(examples / "scores.csv", **asked, save_policy=examples / "policy.json")
    evaluation = provfair.evaluate(run, policy=examples / "policy.json")
    assert evaluation.results[-1].groups["b"]["exposure"] > 0.1
    assert evaluation.passed


def test_a_log_too_short_for_the_policys_floor_is_an_error(examples, cli):
    cli(f"{FIT} --target none --provider-floor 0.3x")
    pl.read_csv(examples / "fair.csv").head(100).write_csv(examples / "short.csv")
    result = cli("evaluate short.csv --policy policy.json")
    assert result.returncode == 2
    assert "could get nothing by chance" in result.stderr


def test_a_table_is_no_policy(examples, cli):
    assert "lists.csv is not a policy file" in cli("evaluate fair.csv --policy lists.csv").stderr


def test_a_policy_with_a_floor_under_one_group_holds_that_group_to_it(examples, cli):
    cli(f"{FIT} --at-least --target female=0.1")
    cli("rerank scores.csv --providers providers.csv --target female=0.06 -o low.csv")
    assert cli("evaluate fair.csv --policy policy.json").returncode == 0
    assert cli("evaluate low.csv --policy policy.json").returncode == 1


def test_one_id_does_not_widen_a_policys_room(examples, cli):
    cli(FIT)
    fair, plain = (
        pl.read_csv(examples / name).select("user", "item", "rank", request="user")
        for name in ("fair.csv", "lists.csv")
    )
    pl.concat([fair, plain.with_columns(user=pl.lit("0"))]).write_csv(examples / "mixed.csv")
    assert cli("evaluate mixed.csv --policy policy.json").returncode == 1


def test_a_given_limit_replaces_the_policys(examples, cli):
    cli(f"{FIT} --provider-cap 1.5x")
    assert cli("evaluate lists.csv --policy policy.json --max-delta-e 0.25").returncode == 1
    assert cli("evaluate lists.csv --policy policy.json --max-delta-e 0.25 --provider-cap 9x").returncode == 0
