"""Explaining the three kinds of log."""

import polars as pl
import pytest

import provfair
from tests.logs.oracle import LOG, PROVIDERS, share

SELLERS = PROVIDERS.drop("size").with_columns(seller=pl.col("item") // 5)
FEWER = LOG.filter((pl.col("item") > 4) | (pl.col("request_id") % 4 == 0))
KINDS = {
    "requests": FEWER,
    "impressions": FEWER.drop("request_id", "user_id"),
    "added up": FEWER.group_by("item", "position").agg(impressions=pl.len()),
}


@pytest.mark.parametrize("log", KINDS.values(), ids=KINDS)
def test_a_log_has_no_candidates_even_past_k(log):
    found = provfair.explain(log, providers=SELLERS, k=5, baseline=LOG, provider="0")
    female, shown = found.funnels[0], FEWER.filter(pl.col("position") <= 5)
    assert female.shares == pytest.approx({"catalog": 0.3, "exposure": share(shown)})
    assert female.baseline == pytest.approx(share(LOG.filter(pl.col("position") <= 5)))
    providers_rows, now = shown.filter(pl.col("item") < 5), found.provider.now
    assert (now.slots, now.mean_position) == (
        len(providers_rows),
        pytest.approx(providers_rows["position"].mean()),
    )
    assert any("past position 5" in note for note in found.notes)


def test_excluded_items_leave_the_interactions_as_they_leave_the_target():
    train = pl.DataFrame({"user_id": 1, "item": [0, 1, 2, 20]})
    female = provfair.explain(FEWER, providers=SELLERS, train=train, exclude=[0, 1]).funnels[0]
    assert (female.shares["catalog"], female.shares["interactions"]) == pytest.approx((13 / 48, 1 / 2))
