"""How exposure is shared among single providers."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import scipy.sparse

import provfair
from provfair import metrics
from provfair.data.catalog import Providers
from provfair.evaluation.result import GroupProviders
from tests.builders import ranked_from, run_of


def providers_of(links):
    return Providers([f"p{n}" for n in range(links.shape[1])], scipy.sparse.csr_array(links))


def test_the_top_percent_is_rounded_up():
    lists = [[0]] * 5 + [[1]] * 3 + [[2]] * 2
    for n_providers, share in ((100, 0.5), (101, 0.8)):
        assert metrics.top_provider_share(lists, providers=range(n_providers)) == pytest.approx(share)
        assert metrics.providers_shown(lists, providers=range(n_providers)) == 3 / n_providers


def test_each_group_has_its_own_providers():
    labels = [0, 0, 0, 1, 2]
    run = run_of(
        np.eye(3)[labels],
        ranked_from([[0], [0], [0], [1], [3]]),
        providers=providers_of(np.eye(5)),
        labels=labels,
    )
    groups = provfair.evaluate(run, k=1).results[0].groups
    assert [row["providers_shown"] for row in groups.values()] == [2 / 3, 1, 0]
    assert [row["top_provider_share"] for row in groups.values()] == [pytest.approx(0.75), 1, None]


def test_a_provider_with_only_excluded_items_does_not_count():
    arguments = {"providers": list("pqr"), "groups": list("abb"), "exclude": {2}}
    measured = metrics.measure([[0], [1]], **arguments)
    expected = {"provider_gini": 0, "providers_shown": 1, "coverage": 1, "delta_e": 0}
    assert {name: measured[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("has_provider_labels", [False, True])
def test_all_groups_at_once_have_the_providers_of_each(has_provider_labels):
    random = np.random.default_rng(0)
    labels = random.integers(-1, 4, 25) if has_provider_labels else [-1] * 25
    providers = providers_of((random.random((40, 25)) < 0.06).astype(float))
    catalog = run_of(
        random.poisson(0.3, (40, 4)), ranked_from([[0]]), providers=providers, labels=labels
    ).catalog
    catalog = replace(catalog, size=35).excluding(random.random(40) < 0.2)
    expected = [np.flatnonzero(catalog.providers_in(catalog.groups, group)).tolist() for group in range(4)]
    assert [numbers.tolist() for numbers in GroupProviders(catalog, catalog.groups).numbers] == expected


def test_where_labels_are_on_items_a_provider_counts_in_a_group_with_those_items_alone():
    catalog = pl.DataFrame({"item": [*"abcd"], "studio": [*"xxyy"], "region": ["asia", "europe"] * 2})
    sides = catalog.select("item", "studio"), catalog.select("item", "region")
    lists = pl.DataFrame({"user": range(4), "item": [*"addd"]})
    asia = provfair.evaluate(lists, providers=sides).results[0].groups["asia"]
    assert (asia["providers_shown"], asia["top_provider_share"]) == (0.5, 1)
    found = provfair.explain(lists, providers=sides, group="asia")
    assert found.focus.survivors.providers == {"catalog": 2, "exposure": 1}
    assert found.top_providers == [("provider x", 1)]
