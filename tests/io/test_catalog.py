"""The catalog that sets the target is never just the listed items, and regrouping moves no accuracy."""

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import provfair
from provfair import InputError
from provfair.metrics.registry import METRICS
from tests.io.files import PROVIDERS, file, measure

JOINED = "user,item,rank,provider,gender\nu,b,1,p2,male\nu,a,2,p1,female\n"
CUT = "item,provider,gender\na,p1,female\nb,p2,male\n"
TRAIN = "user,item\nu,c\nu,d\nv,a\nv,b\nw,a\nw,b\n"


@pytest.mark.parametrize(("providers", "train"), [(JOINED, None), (JOINED, TRAIN), (CUT, TRAIN)])
def test_a_provider_table_of_only_the_listed_items(providers, train):
    with pytest.raises(InputError, match=r"whole catalog.*--target"):
        measure(JOINED, providers, by="gender", train=train)
    result = measure(JOINED, providers, by="gender", train=train, target="female=0.25")
    assert result.groups["female"]["target"] == 0.25
    assert result.groups["female"]["catalog"] is result.metrics["coverage"] is None


def test_a_catalog_that_is_all_listed_is_whole_unless_something_says_otherwise():
    assert measure(JOINED, CUT).groups["female"]["target"] == 0.5
    assert (
        measure(JOINED, JOINED, by="gender", train="user,item\nu,a\nv,b\n").groups["female"]["target"] == 0.5
    )


def test_a_run_is_not_regrouped_by_its_own_lists():
    scores = "user,item,score\nu,b,2\nu,a,1\n"
    run = provfair.rerank(file(scores), providers=file(PROVIDERS), train=file(TRAIN), best_effort=True)
    with pytest.raises(InputError, match="whole catalog"):
        provfair.evaluate(run, providers=file(CUT))


ITEMS = [f"i{number}" for number in range(14)]


def pairs(most):
    rows = st.lists(st.tuples(st.sampled_from("uvw"), st.sampled_from(ITEMS)), min_size=4, max_size=most)
    return rows.map(lambda pairs: pl.DataFrame(sorted(set(pairs)), ["user", "item"], orient="row"))


def labelled(items):
    return pl.DataFrame({"item": items, "kind": ["ab"[place % 2] for place in range(len(items))]})


@settings(max_examples=60)
@given(
    pairs(20),
    pairs(12),
    st.permutations(ITEMS),
    st.permutations(ITEMS),
    st.integers(9, 14),
    st.integers(9, 14),
)
def test_regrouping_a_run_never_changes_its_accuracy(lists, test, first, second, n_first, n_second):
    def accuracy(run, **options):
        metrics = provfair.evaluate(run, target="equal", **options).metrics
        return [metrics[name] for name, metric in METRICS.items() if metric.family == "accuracy"]

    try:
        run = provfair.rerank(
            lists, providers=labelled(first[:n_first]), test=test, k=3, target="equal", best_effort=True
        )
        regrouped = accuracy(run, providers=labelled(second[:n_second]))
    except InputError:  # such as ids that mostly do not match
        return
    assert regrouped == accuracy(run)
