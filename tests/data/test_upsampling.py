from dataclasses import replace

import numpy as np
import pytest

from provfair import CancelledError, InputError, UnreachableError, synth, upsample
from provfair.data.catalog import Catalog
from provfair.data.interactions import NO_INTERACTIONS
from provfair.data.run import Run, Stage
from tests.builders import groups_of, interactions_of

FAKES = ["fake", "fake-by-pop"]
STRATEGIES = ["real", *FAKES]


def run_with(counts, popularity, users=1000, validation=()):
    """The first `popularity[i]` users have item i in training. All have one more, which is unlabelled."""
    counts, popularity = [*counts, [0] * len(counts[0])], [*popularity, users]
    train = [[item for item, reach in enumerate(popularity) if user < reach] for user in range(users)]
    catalog = Catalog([f"i{item}" for item in range(len(counts))], len(counts), groups_of(counts))
    return Run(
        [f"u{user}" for user in range(users)], catalog, interactions_of(train), interactions_of(validation)
    )


def pairs_of(interactions):
    return list(zip(interactions.users.tolist(), interactions.items.tolist(), strict=True))


def shares_of(run, items):
    counts = run.catalog.groups.counts.toarray()[items]
    counts = counts[counts.any(axis=1)]
    return (counts / counts.sum(axis=1, keepdims=True)).mean(axis=0)


def shares_after(run):
    return shares_of(run, (run.train + run.added).items)


@pytest.fixture(scope="module")
def run():
    return synth(users=300, items=200)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_just_enough_pairs_are_added(strategy):
    # (10 + 80) / (100 + 80) is a half.
    assert upsample(run_with([[1, 0], [0, 1]], [90, 10]), strategy=strategy).added.items.tolist() == [1] * 80


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_shared_item_counts_by_its_share(strategy):
    # b has half of item 1: (5 + 50) / (120 + 100) is a quarter.
    assert (
        upsample(run_with([[1, 0], [1, 1]], [110, 10]), strategy=strategy).added.items.tolist() == [1] * 100
    )


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("seed", range(5))
def test_many_groups_with_shared_items_reach_their_targets(strategy, seed):
    rng = np.random.default_rng(seed)
    counts = rng.random((80, 5)) < [0.5, 0.3, 0.15, 0.1, 0.1]
    run = run_with(counts.tolist(), rng.integers(5, 30, 80) * np.where(counts[:, 0], 3, 1))
    target = shares_of(run, np.arange(80))
    below = shares_after(run) < target
    after = shares_after(upsample(run, strategy=strategy, seed=seed))
    assert below.sum() >= 2
    assert (after[below] >= target[below] - 1e-9).all()
    assert after == pytest.approx(target, abs=0.01)


def test_a_group_on_target_is_not_sunk_by_lifting_another():
    treated = upsample(run_with(np.eye(3).tolist(), [1000, 600, 200]))
    assert shares_after(treated) == pytest.approx([1 / 3] * 3, abs=0.003)
    assert not treated.stages[-1].notes


def test_a_group_that_is_costly_to_hold_up_keeps_nine_tenths_of_its_target():
    # Lifting c alone would leave b with 330 of 1,865 pairs.
    treated = upsample(run_with(np.eye(3).tolist(), [640, 330, 30]), target="a=0.2,b=0.32")
    assert shares_after(treated)[1:] == pytest.approx([0.9 * 0.32, 0.48], abs=0.002)


def test_a_group_that_cannot_be_held_up_is_named():
    treated = upsample(run_with(np.eye(3).tolist(), [100, 800, 100]), target="a=0,b=0.7,c=0.3")
    assert shares_after(treated)[2] == pytest.approx(0.3, abs=0.001)
    assert "'b' below target" in treated.stages[-1].notes[0]


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [("real", [2 / 3, 1 / 3, 0]), ("fake", [0.4, 0.2, 0.4]), ("fake-by-pop", [0.1, 0.9, 0])],
)
def test_items_are_chosen_by_contribution_or_by_popularity(strategy, expected):
    run = run_with([[0, 1], [1, 1], [0, 1], [1, 0]], [10, 90, 0, 9000], users=9000)
    added = upsample(run, strategy=strategy, target="b=0.2").added
    assert added.item_counts(4) / len(added) == pytest.approx([*expected, 0], abs=0.03)


def test_real_repeats_training_pairs_and_reaches_all_of_an_items_users(run):
    assert set(pairs_of(upsample(run).added)) <= set(pairs_of(run.train))
    assert set(upsample(run_with([[1, 0], [0, 1]], [900, 5])).added.users) == set(range(5))


@pytest.mark.parametrize("strategy", FAKES)
def test_fake_pairs_repeat_nothing_even_when_items_fill_up(run, strategy):
    treated = upsample(run, strategy=strategy, target="minority=0.68")
    pairs = pairs_of(treated.train + treated.validation + treated.added)
    assert len(set(pairs)) == len(pairs)
    assert shares_after(treated)[1] == pytest.approx(0.68, abs=0.001)


@pytest.mark.parametrize("strategy", FAKES)
def test_the_last_free_users_are_found_and_users_without_training_are_not_used(strategy):
    run = run_with([[1, 0], [0, 1]], [5, 2], users=6, validation=[[], [], [], [1], [], [], [0]])
    run = replace(run, users=[*run.users, "cold"])
    assert sorted(pairs_of(upsample(run, strategy=strategy).added)) == [(2, 1), (4, 1), (5, 1)]
    with pytest.raises(UnreachableError, match=r"'b' to 50\.00%.*not 52\.00%.*run out of new users"):
        upsample(run, strategy=strategy, target="b=0.52")


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_the_result_depends_on_the_seed_but_not_on_the_test_split_or_an_earlier_upsampling(run, strategy):
    added = pairs_of(upsample(run, strategy=strategy).added)
    assert pairs_of(upsample(replace(run, test=NO_INTERACTIONS), strategy=strategy).added) == added
    assert pairs_of(upsample(run, strategy=strategy, seed=1).added) != added
    again = upsample(upsample(run, target="equal"), strategy=strategy)
    assert pairs_of(again.added) == added
    assert [stage.name for stage in again.stages] == ["synth", "upsample"]


def test_the_splits_stay_the_model_goes_and_the_aim_is_recorded(run, tmp_path):
    run.after(Stage("train"), validation_scores=np.zeros(len(run.validation))).save(tmp_path / "run.npz")
    treated = upsample(tmp_path / "run.npz", target={"minority": 0.4})
    for split in ("train", "validation", "test"):
        assert pairs_of(getattr(treated, split)) == pairs_of(getattr(run, split))
    assert np.array_equal(treated.training_counts(), run.training_counts())
    assert treated.validation_scores is None
    facts = treated.stages[-1].facts
    assert (facts["by"], facts["target"], facts["added"]) == ("group", "minority=0.4", len(treated.added))
    assert facts["shares_after"]["minority"] == pytest.approx(shares_after(treated)[1])


def test_by_popularity_the_tail_gets_half():
    run = synth(users=300, items=500)
    treated = upsample(run, by="popularity")
    head = np.argsort(-run.training_counts(), kind="stable")[:100]
    assert np.isin((treated.train + treated.added).items, head).mean() == pytest.approx(0.5, abs=0.001)


def test_nothing_to_add_is_said(run):
    treated = upsample(run, target="interactions")
    assert not len(treated.added)
    assert "nothing was added" in treated.stages[-1].notes[0]


@pytest.mark.parametrize(
    ("counts", "popularity", "options", "message"),
    [
        ([[1, 0], [0, 1]], [90, 0], {}, "no training interactions. Use --strategy fake"),
        ([[1, 0], [0, 1]], [90, 0], {"strategy": "fake-by-pop"}, "no training interactions"),
        ([[1, 0], [0, 1]], [90, 10], {"target": "b=1"}, "more than the limit"),
        ([[1, 0], [1, 1]], [90, 10], {"target": "b=0.6"}, "shared with other groups"),
    ],
)
def test_a_target_out_of_reach_is_an_error(counts, popularity, options, message):
    with pytest.raises(UnreachableError, match=message):
        upsample(run_with(counts, popularity), **options)


def test_a_run_without_labelled_interactions_is_refused():
    with pytest.raises(InputError, match="no share to raise"):
        upsample(run_with([[1, 0], [0, 1]], [0, 0]))


def test_it_can_be_cancelled(run):
    def cancel(update):
        raise CancelledError

    with pytest.raises(CancelledError):
        upsample(run, progress=cancel)
