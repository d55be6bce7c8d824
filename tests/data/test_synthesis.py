from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import provfair
from provfair import CancelledError, OptionError, synth


def everything(run):
    return run.train + run.validation + run.test


def is_minority(run):
    groups = run.catalog.groups
    return groups.counts.toarray()[:, groups.names.index("minority")] > 0


def test_the_default_is_the_papers_size_with_a_gap():
    run = synth()
    assert run.shape == (30_000, 3_000)
    assert everything(run).matrix(run.shape).nnz == len(everything(run)) == 1_200_000
    assert (run.catalog.groups.by, set(run.catalog.groups.names)) == ("group", {"minority", "majority"})
    assert is_minority(run).mean() - is_minority(run)[run.train.items].mean() > 0.1
    assert not run.stages[-1].notes


@pytest.mark.parametrize(
    ("catalog", "interactions"), [(0.1, 0.1), (0.5, 0.1), (0.5, 0.5), (0.2, 0.6), (0.3, 0)]
)
@pytest.mark.parametrize("tastes", [0, 7])
def test_both_shares_are_met_even_at_a_small_size(catalog, interactions, tastes):
    run = synth(users=60, items=250, catalog_share=catalog, interaction_share=interactions, tastes=tastes)
    minority = is_minority(run)
    assert run.groups().names[run.groups().minority()] == "minority"
    assert minority.mean() == pytest.approx(catalog, abs=0.002)
    assert minority[everything(run).items].mean() == pytest.approx(interactions, abs=0.002)
    assert minority[run.train.items].mean() == pytest.approx(interactions, abs=0.002)


@settings(max_examples=150)
@given(st.integers(1, 12), st.integers(2, 30), st.floats(0, 1), st.floats(0, 1), st.integers(0, 4))
def test_any_size_that_is_accepted_gives_distinct_pairs_split_by_the_rule(users, items, fill, share, tastes):
    asked = max(users, round(fill * users * items))
    try:
        run = synth(
            users=users,
            items=items,
            interactions=asked,
            catalog_share=0.5,
            interaction_share=share,
            tastes=tastes,
        )
    except OptionError:
        assume(False)
    pairs = everything(run)
    assert len(set(zip(pairs.users, pairs.items, strict=True))) == len(pairs) == asked
    lengths, trained, validated = (
        Counter(part.users.tolist()) for part in (pairs, run.train, run.validation)
    )
    assert len(lengths) == users
    for user, n in lengths.items():
        assert trained[user] == sum(p < Fraction(7, 10) * n for p in range(n))
        assert trained[user] + validated[user] == sum(p < Fraction(8, 10) * n for p in range(n))


def test_users_and_items_are_numbered_by_their_first_training_row_and_then_by_id():
    run = synth(users=20, items=400)
    assert list(dict.fromkeys(run.train.users.tolist())) == list(range(20))
    trained = list(dict.fromkeys(run.train.items.tolist()))
    assert trained == list(range(len(trained)))
    others = run.catalog.items[len(trained) :]
    assert others
    assert others == sorted(others)
    assert len(set(run.catalog.items)) == 400


def test_providers_have_several_items_all_of_their_own_group():
    run = synth(users=10, items=500)
    providers = run.catalog.providers
    owns = providers.items.toarray()
    assert providers.ids == sorted(set(providers.ids))
    assert (owns.sum(axis=1) == 1).all()
    assert owns.sum(axis=0).min() >= 2
    assert (
        run.catalog.groups.of_providers[owns.argmax(axis=1)]
        == run.catalog.groups.counts.toarray().argmax(axis=1)
    ).all()


def test_popular_items_are_as_common_in_the_test_split_as_in_training():
    run = synth(users=3000, items=300)
    top = np.argsort(-everything(run).item_counts(300))[:20]
    assert np.isin(run.test.items, top).mean() == pytest.approx(
        np.isin(run.train.items, top).mean(), abs=0.01
    )


def test_skew_concentrates_interactions():
    tops = [
        np.sort(synth(users=500, items=500, skew=skew).training_counts())[-50:].sum() for skew in (0, 1, 2)
    ]
    assert 2 * tops[0] < tops[1] < tops[2]


def test_interactions_follow_users_and_are_recorded():
    run = synth(users=100)
    assert len(everything(run)) == run.stages[-1].options["interactions"] == 4000
    assert len(everything(synth(users=100, items=20))) == 500


def test_a_seed_gives_one_run_and_it_survives_a_round_trip(tmp_path):
    synth(users=50, seed=3).save(tmp_path / "run.npz")
    saved = provfair.load(tmp_path / "run.npz")
    again = synth(users=50, seed=3)
    other = synth(users=50, seed=4)
    assert saved.catalog.items == again.catalog.items != other.catalog.items
    assert np.array_equal(everything(saved).items, everything(again).items)


def test_a_share_that_the_size_cannot_give_is_noted():
    (note,) = synth(users=500, items=10, catalog_share=0.33).stages[-1].notes
    assert "--catalog-share 0.33 is 0.3000" in note


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"users": 10, "items": 10, "interactions": 101}, "only 70 distinct pairs"),
        ({"catalog_share": 0.001, "interaction_share": 0.5}, "minority is to have 600,000"),
        ({"interactions": 10}, "less than one for each of 30,000 users"),
        ({"items": 10, "catalog_share": 0.01}, "leaves the minority none"),
        ({"catalog_share": 0.7}, "at most 0.5"),
        ({"tastes": 3001}, "--tastes 3,001"),
        ({"users": 10**7}, "past the limit"),
        ({"interactions": 10**12}, "at most 200,000,000"),
    ],
)
def test_impossible_sizes_are_refused(options, message):
    with pytest.raises(OptionError, match=message):
        synth(**options)


def test_it_can_be_cancelled():
    def cancel(update):
        raise CancelledError

    with pytest.raises(CancelledError):
        synth(users=10, progress=cancel)
