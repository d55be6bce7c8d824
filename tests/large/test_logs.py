"""A sliced log gives the same figures in many chunks and blocks as in one."""

import pytest

from tests.large.tables import assert_evaluated_alike
from tests.logs.oracle import LOG, PROVIDERS

OPTIONS = {
    "providers": PROVIDERS,
    "by": ["gender", "size"],
    "slice": ["market", "surface"],
    "over": "week",
    "max_delta_e": 0.1,
}


@pytest.mark.parametrize("without", [[], ["request_id"], ["request_id", "user_id"]])
def test_each_kind_of_log(tmp_path, without):
    LOG.drop(without).sort("position", maintain_order=True).write_csv(tmp_path / "log.csv")
    train = LOG.select("user_id", "item").gather_every(7)
    assert assert_evaluated_alike(tmp_path / "log.csv", train=train, **OPTIONS).results[0].slices
