"""Clicks and revenue, and the arms of an experiment, against pandas and worked cases."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import provfair
from provfair.core.errors import InputError, OptionError

PROVIDERS = pd.DataFrame({"item": range(20), "group": ["small"] * 5 + ["large"] * 15})
ARMS = {"providers": PROVIDERS, "compare": "arm", "baseline": "control", "k": 4}


def experiment(n_users=4_000, holdout=0.5, kept=0.5, seed=0):
    """The fair arm keeps this part of the clicks in the last of four slots, which is the changed one."""
    random = np.random.default_rng(seed)
    users = np.arange(n_users).repeat(random.geometric(0.4, n_users))
    is_fair, keen = random.random(n_users) >= holdout, random.beta(2, 6, n_users)
    log = pd.DataFrame({"user": users.repeat(4), "request": np.arange(len(users)).repeat(4)})
    log["position"] = log.index % 4 + 1
    log["item"] = (log.request * 7 + log.position) % 20
    log["arm"], log["changed"] = np.where(is_fair[log.user], "fair", "control"), log.position == 4
    log["market"] = np.array(["de", "fr"])[log.user % 2]
    chance = keen[log.user] * np.where(log.changed & (log.arm == "fair"), kept, 1)
    log["click"], log["cost"] = (random.random(len(log)) < chance) * 1, 1.5 + log.item
    return log


def mean_and_variance(rows, amounts):
    """The delta method for a ratio of sums over users."""
    users = rows.assign(amount=amounts).groupby("user").agg(y=("amount", "sum"), n=("request", "nunique"))
    mean = users.y.sum() / users.n.sum()
    return mean, (users.y - mean * users.n).var() / len(users) / users.n.mean() ** 2


def last(evaluation):
    return evaluation.to_dict()["results"][-1]


def assert_near(found, value, variance):
    assert found["value"] == pytest.approx(value, rel=1e-9)
    margin = 1.96 * variance**0.5
    assert found["interval"] == pytest.approx([value - margin, value + margin], abs=0.05 * margin)


@pytest.mark.parametrize("n_users", [4_000, 30_000])
@pytest.mark.parametrize("metric", ["clicks_per_list", "revenue_per_list"])
def test_both_estimates_agree_with_pandas(metric, n_users):
    log = experiment(n_users)
    evaluation = provfair.evaluate(log, **ARMS, column="price=cost")
    difference, amounts = last(evaluation)["differences"][metric], log.click
    amounts = amounts * log.cost if metric == "revenue_per_list" else amounts

    arms = [log[log.arm == arm] for arm in ("control", "fair")]
    (before, noise_before), (after, noise_after) = (mean_and_variance(arm, amounts) for arm in arms)
    assert [result.metrics[metric] for result in evaluation.results] == pytest.approx([before, after])
    assert_near(difference, after - before, noise_before + noise_after)
    relative = (noise_after + (after / before) ** 2 * noise_before) / before**2
    assert_near(difference["relative"], after / before - 1, relative)
    (then, noise_then), (now, noise_now) = (mean_and_variance(arm, amounts * log.changed) for arm in arms)
    assert_near(difference["changed_slots"], now - then, noise_then + noise_now)
    assert difference["changed_slots"]["relative"]["value"] == pytest.approx((now - then) / before)


def test_real_clicks_agree_with_pandas(data):
    log = pd.read_csv(data / "ranklens" / "impressions.csv.gz")
    log = log.rename(columns={"user_id": "user", "request_id": "request"})
    log["arm"] = np.where(log.user < "8", "control", "same")
    options = {**ARMS, "providers": data / "ranklens" / "items.csv", "by": "gender", "k": 24}
    arms = [log[log.arm == arm] for arm in ("control", "same")]
    (before, noise_before), (after, noise_after) = (mean_and_variance(arm, log.click) for arm in arms)
    found = last(provfair.evaluate(log, **options))["differences"]["clicks_per_list"]
    assert found["value"] == pytest.approx(after - before)
    assert np.ptp(found["interval"]) == pytest.approx(
        2 * 1.96 * (noise_before + noise_after) ** 0.5, rel=0.05
    )


def test_slices_have_clicks_and_revenue_above_one():
    log = experiment().drop(columns="arm")
    result = last(provfair.evaluate(log, providers=PROVIDERS, k=4, slice="market", column="price=cost"))
    assert len(result["slices"]) == 2
    for part in result["slices"]:
        mean, variance = mean_and_variance(log[log.market == part["slice"]["market"]], log.click * log.cost)
        assert part["metrics"]["revenue_per_list"] == pytest.approx(mean)
        assert np.ptp(part["intervals"]["revenue_per_list"]) == pytest.approx(3.92 * variance**0.5, rel=0.25)


def test_a_small_slice_without_a_click_does_not_fail_by_chance():
    users = np.arange(3_000)
    log = pd.DataFrame({"user": users, "request": 1, "position": 1, "item": users % 20})
    log = log.assign(click=(users % 50 == 49) * 1, market=np.where(users < 25, "tiny", "big"))
    options = {"providers": PROVIDERS, "k": 1, "slice": "market", "require": ["clicks_per_list>=0.005"]}
    assert provfair.evaluate(log, **options).passed
    assert not provfair.evaluate(log.assign(market=np.where(users % 50 < 25, "a", "b")), **options).passed


def small(**columns):
    rows = {"user": list("aabb"), "request": [1, 1, 2, 2], "position": [1, 2, 1, 2], "item": [0, 9, 9, 0]}
    return pd.DataFrame(rows | columns)


def metrics(log, **options):
    found = provfair.evaluate(log, providers=PROVIDERS, **options).metrics
    return found["clicks_per_list"], found["revenue_per_list"]


@pytest.mark.parametrize(
    ("columns", "options", "expected"),
    [
        ({"click": [1, 0, 2, 1], "revenue": [5, None, 7, 1.5]}, {}, (2, 6.75)),
        ({"click": [1, 0, 2, 1], "revenue": [5, None, 7, 1.5]}, {"k": 1}, (1.5, 6)),
        ({"click": [1, 0, 2, 1], "price": [5, None, 7, 1]}, {"column": "price=price"}, (2, 6.5)),
        ({"click": [1, 0, 2, 1], "price": [5, 3, 7, 1]}, {}, (2, None)),
        ({"gmv": [5, 0, 0, 1]}, {"column": "revenue=gmv"}, (None, 3)),
        ({"click": [4, 0, 9, 2], "impressions": [10, 10, 40, 40], "p": 2}, {"column": "price=p"}, (0.3, 0.6)),
        ({"click": [1, 0, 0, 0], "revenue": [5, 0, -5, 0]}, {}, (0.5, None)),
    ],
)
def test_worked_cases(columns, options, expected):
    assert metrics(small(**columns), **options) == pytest.approx(expected)


def test_an_empty_list_counts_as_one_without_a_click():
    empty = pd.DataFrame({"user": ["c"], "request": [3], "item": [-1]})
    assert metrics(pd.concat([small(click=[1, 0, 1, 1]), empty]))[0] == pytest.approx(1)


def test_an_impression_that_is_logged_again_with_its_sale_counts_once():
    log = small(click=0, revenue=0.0)
    assert metrics(pd.concat([log, log.tail(1).assign(click=1, revenue=8)])) == (0.5, 4)


def test_a_box_office_is_no_revenue():
    log = experiment(200).drop(columns="arm").rename(columns={"cost": "revenue"})
    assert metrics(log)[1] is None
    assert metrics(log, column="revenue=revenue")[1] == pytest.approx(
        log.revenue.sum() / log.request.nunique()
    )


def test_revenue_may_come_with_the_clicks_or_be_priced_in_the_log():
    clicks = pd.DataFrame({"request": [1, 2, 2, 7], "item": [9, 0, 0, 0], "paid": [4, 1, 2, 50]})
    assert metrics(small(), clicks=clicks, column="revenue=paid") == (1.5, 3.5)
    assert metrics(small(), clicks=clicks, column="price=paid") == (1.5, 3.5)
    assert metrics(small(price=[1, 2, 4, 8]), clicks=clicks, column="price=price") == (1.5, 5)


def test_clicks_per_attention_allows_for_position():
    log = small(click=[1, 0, 1, 1]).assign(item=[9, 0, 9, 0])
    groups = last(provfair.evaluate(log, providers=PROVIDERS, attention="1,0.25"))["groups"]
    assert [(groups[name]["ctr"], groups[name]["clicks_per_attention"]) for name in ("large", "small")] == [
        (1, 1),
        (0.5, 2),
    ]


@pytest.mark.parametrize(
    ("columns", "column", "message"),
    [
        ({"paid": [1, -2, 0, 0]}, ["revenue=paid"], "row 2: 'paid' is .*-2.*from 0 up"),
        ({"paid": ["1", "€2", "0", "0"]}, ["revenue=paid"], "'€2'. That is not a number"),
        ({"paid": [1, np.inf, 0, 0]}, ["revenue=paid"], "from 0 up"),
        ({"paid": 1}, ["price=paid"], "has no clicks"),
        ({"paid": [1, None, 1, 1], "click": 1}, ["price=paid"], "no price for 1 row with a click"),
        ({"a": 1, "b": 1, "click": 1}, ["price=a", "revenue=b"], "both a revenue and a price"),
        ({"moved": [0, 1, 2, 0], "click": 1}, ["changed=moved"], "changed or not"),
    ],
)
def test_bad_columns_are_named(columns, column, message):
    with pytest.raises((InputError, OptionError), match=message):
        metrics(small(**columns), column=column)


def test_the_split_is_tested_against_the_plan():
    log = experiment(holdout=0.1)
    sizes = log.groupby("arm").user.nunique()
    found = provfair.evaluate(log, **ARMS, holdout=0.1).to_dict()["experiment"]
    assert (found["sizes"], found["in_both"]) == (sizes.to_dict(), 0)
    tails = (stats.binomtest(sizes["control"], 4_000, 0.1, side).pvalue for side in ("less", "greater"))
    assert found["p_value"] == pytest.approx(2 * min(tails))
    with pytest.raises(InputError, match="Sample ratio mismatch: control has 8"):
        provfair.evaluate(log[(log.arm == "fair") | (log.user % 4 > 0)], **ARMS, holdout=0.1)


def test_an_arm_without_users_is_refused():
    log = experiment(200)
    with pytest.raises(OptionError, match="no user has it as 'arm'"):
        provfair.evaluate(log[log.arm == "fair"], **ARMS)
    with pytest.raises(OptionError, match="the other arm has no users"):
        provfair.evaluate(log[log.arm == "control"], **ARMS)
    with pytest.raises(InputError, match="The arm 'control' has no users"):
        provfair.evaluate(log.assign(user=log.user.where(log.arm == "fair")), **ARMS, holdout=0.5)
    with pytest.raises(OptionError, match="share of an experiment's baseline"):
        provfair.evaluate(log, providers=PROVIDERS, holdout=0.5)


def test_users_in_both_arms_are_counted():
    log = experiment(400)
    strays = log[log.user < 7].assign(request=lambda rows: rows.request + 10**6)
    strays["arm"] = strays.arm.map({"fair": "control", "control": "fair"})
    result = last(provfair.evaluate(pd.concat([log, strays]), **ARMS))
    assert any(note.startswith("7 users had lists in control and in another arm") for note in result["notes"])
    assert provfair.evaluate(pd.concat([log[log.user < 7], strays]), **ARMS).experiment is None


def test_marks_in_one_arm_only_give_no_estimate_on_changed_slots():
    log = experiment()
    log["changed"] &= log.arm == "fair"
    result = last(provfair.evaluate(log, **ARMS))
    assert "changed_slots" not in result["differences"]["clicks_per_list"]
    assert "1.00 changed slots in fair and 0.00 in control" in " ".join(result["notes"])
    with pytest.raises(InputError, match="Both arms must log"):
        provfair.evaluate(log, **ARMS, require=["changed_slots.clicks_per_list>=0.5*baseline"])


@pytest.mark.parametrize("prefix", ["", "changed_slots."])
def test_a_rule_is_decided_just_where_the_interval_ends(prefix):
    log = experiment()
    difference = last(provfair.evaluate(log, **ARMS))["differences"]["clicks_per_list"]
    low, high = (difference["changed_slots"] if prefix else difference)["relative"]["interval"]

    def passed(part):
        return provfair.evaluate(
            log, **ARMS, require=[f"{prefix}clicks_per_list>={1 + part}*baseline"]
        ).passed

    assert (passed(low - 1e-6), passed(high + 1e-6)) == (True, False)
    for part in (low + 1e-6, high - 1e-6):
        with pytest.raises(InputError, match=r"4,000 users are too few to tell.*about [\d,]+ if"):
            passed(part)


def test_the_users_that_it_asks_for_mostly_decide_the_rule():
    rule = {**ARMS, "require": ["clicks_per_list>=0.95*baseline"]}
    with pytest.raises(InputError) as error:
        provfair.evaluate(experiment(1_000, kept=1), **rule)
    needed = int(str(error.value).split("about ")[-1].split()[0].replace(",", ""))
    found = last(provfair.evaluate(experiment(needed, kept=1), **ARMS))["differences"]["clicks_per_list"]
    # Four times in five takes 1.96 + 0.84 standard errors.
    assert np.ptp(found["relative"]["interval"]) / 2 == pytest.approx(0.05 * 1.96 / 2.8, rel=0.15)


def test_a_few_users_decide_nothing():
    with pytest.raises(InputError, match="at least 20 users on each side"):
        provfair.evaluate(experiment(30), **ARMS, require=["clicks_per_list>=0.1*baseline"])


def test_every_output_has_the_cost(cli, tmp_path):
    experiment().to_csv(tmp_path / "ab.csv", index=False)
    PROVIDERS.to_csv(tmp_path / "p.csv", index=False)
    command = "evaluate ab.csv --providers p.csv -k 4 --compare arm --baseline control --holdout 50%"
    found = json.loads(cli(f"{command} --format json").stdout)["results"][1]["differences"]["clicks_per_list"]
    cost = f"The fair arm costs at most {-found['relative']['interval'][0]:.2%} of clicks"

    for options in ("--report r.html", "--all --slice market", "--format markdown"):
        printed = cli(f"{command} {options}").stdout
        assert cost in printed
        assert "The split is sound" in printed
    page = (tmp_path / "r.html").read_text()
    assert cost in page
    assert "Clicks per list, from changed slots" in page
    assert "Accuracy could not be compared" not in page
    cli(f"{command} -o out.csv")
    row = pd.read_csv(tmp_path / "out.csv").iloc[1]
    assert row["clicks_per_list_change_changed_slots_low"] == pytest.approx(
        found["changed_slots"]["interval"][0]
    )


def test_arms_of_single_impressions_whether_or_not_they_were_added_up():
    log = experiment().drop(columns=["user", "request", "market", "cost"])
    keys = ["arm", "item", "position", "changed"]
    added_up = log.groupby(keys, as_index=False).agg(impressions=("click", "size"), clicks=("click", "sum"))
    for rows in (log, added_up):
        found = last(provfair.evaluate(rows, **ARMS))["differences"]["clicks_per_list"]
        for difference, clicks in (found, log.click), (found["changed_slots"], log.click * log.changed):
            arms = clicks.groupby(log.arm)
            assert_near(difference, arms.mean()["fair"] - arms.mean()["control"], (arms.sem() ** 2).sum())
        means, errors = log.groupby("arm").click.mean(), log.groupby("arm").click.sem()
        ratio = means["fair"] / means["control"]
        assert_near(found["relative"], ratio - 1, ratio**2 * ((errors / means) ** 2).sum())
