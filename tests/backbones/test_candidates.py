import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from provfair import InputError, OptionError, synth, train
from provfair.backbones import scoring
from provfair.backbones.base import Task, candidates_for, groupings_of, score_candidates
from provfair.backbones.monitor import Validation
from provfair.core.errors import DivergedError
from provfair.data.catalog import Catalog
from provfair.data.run import Factors, Run, Stage
from tests.builders import groups_of, interactions_of, ranked_of, rows_of, run_of


def random_case(seed, n_items, levels):
    """A run and a model with whole-number scores, which are exact. Few `levels` give many ties."""
    random = np.random.default_rng(seed)
    histories = [random.permutation(n_items)[: random.integers(1, n_items + 1)] for _ in range(6)]
    cuts = [random.integers(1, len(history) + 1) for history in histories]
    counts = random.random((n_items, 3)) < [0.05, 0.3, 0.7]
    counts[0] = True
    run = Run(
        users=list("abcdefg"),
        catalog=Catalog([str(item) for item in range(n_items)], n_items, groups_of(counts)),
        train=interactions_of(history[:cut] for history, cut in zip(histories, cuts, strict=True)),
        validation=interactions_of(
            [*(history[cut:] for history, cut in zip(histories, cuts, strict=True)), [0]]
        ),
    )
    shapes = (6, 2), (n_items, 2)
    return run, Factors(*(random.integers(-levels, levels + 1, shape).astype(np.float32) for shape in shapes))


def ranking(scores, hidden):
    return [item for item in np.argsort(-scores, kind="stable").tolist() if item not in hidden]


def items_of(pairs, user):
    return set(pairs.items[pairs.users == user].tolist())


def brute_force(run, model, best, k, groupings):
    lists = []
    for user, scores in enumerate(model.users @ model.items.T):
        unseen = ranking(scores, items_of(run.train + run.validation, user))
        wanted = set(unseen[: max(best, k)])
        for members in np.hstack([groups.counts.toarray() for groups in groupings]).T:
            wanted.update([item for item in unseen if members[item]][:k])
        lists.append([item for item in unseen if item in wanted])
    return lists + [[]] * (len(run.users) - len(lists))


@given(
    seed=st.integers(0, 1000),
    n_items=st.sampled_from([1, 4, 33, 700]),
    levels=st.sampled_from([0, 1, 300]),
    best=st.sampled_from([1, 20, 1000]),
    k=st.sampled_from([1, 5]),
    tile=st.sampled_from([(256, 16_384), (4, 100)]),
    has_factors=st.booleans(),
)
def test_candidates_equal_those_of_a_full_sort(seed, n_items, levels, best, k, tile, has_factors):
    run, factors = random_case(seed, n_items, levels)
    scores, groupings = factors.users @ factors.items.T, groupings_of(run)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scoring, "_TILE_USERS", tile[0])
        patch.setattr(scoring, "_TILE_ITEMS", tile[1])
        patch.setattr(scoring, "_MAX_FACTORS_TO_COPY", 100)
        model = factors if has_factors else scores.__getitem__
        found, held_out = score_candidates(run, model, scores.shape, best=best, k=k, groupings=groupings)

    assert rows_of(found) == brute_force(run, factors, best, k, groupings)
    assert found.scores.dtype == np.float32
    assert found.scores.tolist() == scores[found.slot_users(), found.items].tolist()
    assert held_out.tolist() == [*scores[run.validation.users[:-1], run.validation.items[:-1]], 0]


@pytest.mark.parametrize("seed", range(5))
def test_validation_ranks_among_all_but_training_items_and_measures_exposure_on_final_lists(seed):
    run, model = random_case(seed, 60, 5)
    groups, weights = run.groups(), 1 / np.log2(np.arange(2, 7))
    ndcgs, exposure = [], np.zeros(60)
    for user, scores in enumerate(model.users @ model.items.T):
        seen, relevant = items_of(run.train, user), items_of(run.validation, user)
        hits = [item in relevant for item in ranking(scores, seen)[:5]]
        ndcgs += [weights[: len(hits)] @ hits / weights[: len(relevant)].sum()] if relevant else []
        final = ranking(scores, seen | relevant)[:5]
        exposure[final] += weights[: len(final)]

    metrics = Validation(Task(run, [groups], [run.target(groups)], k=5)).measure(model)
    assert metrics.ndcg == pytest.approx(np.mean(ndcgs))
    assert metrics.delta_e == pytest.approx(np.abs(groups.shares(exposure) - groups.catalog_shares).max())


@pytest.mark.parametrize("bad", [np.nan, np.inf, -1e38])
def test_a_model_whose_scores_are_not_finite_is_refused(bad):
    run, model = random_case(0, 33, 300)
    model.items[5, 1] = bad
    with pytest.raises(DivergedError):
        score_candidates(run, model, (6, 33), best=3, k=3, groupings=[])


@pytest.fixture(scope="module")
def trained():
    return train(synth(users=40, items=80, interactions=600), backbone="popular", candidates=4, k=3)


def regrouped(run):
    """The run with five more items, and groups that its candidates were not chosen for."""
    items = [*run.catalog.items, *"vwxyz"]
    groups = groups_of(np.eye(3)[np.arange(len(items)) % 3])
    return run.after(Stage("regroup"), catalog=Catalog(items, len(items), groups))


def test_candidates_that_serve_are_returned_as_they_are(trained):
    assert candidates_for(trained, 3, trained.groups("popularity")) is trained.candidates
    table = run_of([[1, 0], [0, 1]], ranked_of([[1, 2]]))
    assert candidates_for(table, 50, table.groups()) is table.candidates


def test_longer_lists_and_other_groups_are_scored_again(trained):
    for run, k in (trained, 9), (regrouped(trained), 3):
        expected = brute_force(run, run.factors, 4, k, groupings_of(run))
        assert rows_of(candidates_for(run, k, run.groups())) == expected != rows_of(trained.candidates)


def test_without_factors_or_candidates_the_error_names_the_remedy(trained):
    bare = replace(trained, factors=None)
    with pytest.raises(OptionError, match="Train again with -k 9"):
        candidates_for(bare, 9, bare.groups())
    with pytest.raises(OptionError, match="these groups and train again"):
        candidates_for(regrouped(bare), 3, regrouped(bare).groups())
    with pytest.raises(InputError, match="provfair train"):
        candidates_for(trained.before("train"), 3, trained.groups())


def test_candidates_that_serve_need_no_numba(trained, tmp_path):
    trained.save(tmp_path / "run.npz")
    script = (
        "import sys, provfair; from provfair.backbones.base import candidates_for;"
        "run = provfair.load('run.npz'); candidates_for(run, 3, run.groups());"
        "sys.exit('numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 0
