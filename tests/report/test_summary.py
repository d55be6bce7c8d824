"""The rows that every front end draws, on lists whose shares can be counted by hand."""

import polars as pl
import pytest

import provfair
from provfair.evaluation.summary import summarize

# Each group has a third of the catalog, and so a target of a third.
PROVIDERS = pl.DataFrame({"item": list("abc"), "provider": ["pa", "pb", "pc"], "group": list("xyz")})


def lists(items, **columns):
    return pl.DataFrame({"user": range(len(items)), "item": list(items), "rank": 1, **columns})


def summary_of(shown, **options):
    return summarize(provfair.evaluate(shown, providers=PROVIDERS, k=1, **options))


def test_a_group_that_was_helped_stays_first():
    rows = summary_of(lists("abbccc"), baseline=lists("aaaabb")).groups["group"]
    assert [row.name for row in rows] == ["z", "x", "y"]
    assert rows[0].exposures == pytest.approx((0, 1 / 2))
    assert rows[0].targets == pytest.approx((1 / 3, 1 / 3))


def test_broken_rules_come_first():
    rules = summary_of(lists("abbccc"), require=["delta_e<=0.5", "exposure_ratio>=0.8"]).rules
    assert [(row.rule.metric, row.passed) for row in rules] == [("exposure_ratio", False), ("delta_e", True)]


@pytest.mark.parametrize(("group", "worst"), [(None, ["z", "x", "z"]), ("y", ["y", "y", "y"])])
def test_each_slice_has_its_worst_group_or_the_one_asked_about(group, worst):
    log = lists("aaaabb" * 20 + "abbccc" * 20, market=["de"] * 120 + ["fr"] * 120)
    (rows,) = summary_of(log, slice="market", group=group).slices.values()
    found = {row.name: row.worst.name for row in rows}
    assert found == dict(zip(["market=de", "market=fr", "all"], worst, strict=True))
    assert (rows[-1].name, rows[-1].lists) == ("all", 240)
