"""What every registered re-ranker promises, through `rerank`, on runs and on tables of scores."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import provfair
from provfair.data.interactions import NO_INTERACTIONS
from provfair.rerankers import RERANKERS
from tests.builders import interactions_of, ranked_from, ranked_of, rows_of, run_of
from tests.rerankers.problems import providers_of

N_USERS, N_ITEMS, K = 40, 36, 6
SCORES = {
    "ordinary": lambda scores: scores,
    "negative": lambda scores: scores - 100,
    "tied": np.round,
    "same for everyone": lambda scores: np.tile(scores[0], (len(scores), 1)),
    "tiny": lambda scores: scores * 1e-12,
    "huge": lambda scores: scores * 1e12,
}


@pytest.fixture(params=list(RERANKERS))
def method(request):
    return request.param


def rerank(source, method, k=K, **options):
    """Unless `by` is given, b is the minority, with a target that gives every method something to do."""
    declared = RERANKERS[method]
    if declared.aims_at_target:
        options["best_effort"] = True
    if "by" not in options:
        options |= {
            name: value for name, value in [("group", "b"), ("target", "b=0.5")] if declared.takes(name)
        }
    return provfair.rerank(source, method=method, k=k, **options)


def drawn(scores="ordinary", n_groups=2, ragged=False):
    """A run whose scores favour group a. Some items are shared, and some unlabelled or without a provider."""
    random = np.random.default_rng(0)
    group_of_provider = np.arange(12) % (n_groups + 1)
    owners = np.zeros((N_ITEMS, 12))
    owners[np.arange(N_ITEMS - 2), np.arange(N_ITEMS - 2) % 12] = 1
    owners[np.arange(0, N_ITEMS - 2, 5), random.integers(12, size=7)] = 1
    counts = owners @ (group_of_provider[:, None] == np.arange(n_groups))
    matrix = SCORES[scores](random.normal(size=(N_USERS, N_ITEMS)) + 2 * (counts[:, 0] > 0))
    history = [random.choice(N_ITEMS, 8, replace=False).tolist() for _ in range(N_USERS)]
    lengths = [0, 1, K - 1, K, K + 1, 20, N_ITEMS, 0] * 5 if ragged else [N_ITEMS] * N_USERS
    items = [
        [item for item in np.argsort(-row, kind="stable").tolist() if item not in seen[:5]][:length]
        for row, seen, length in zip(matrix, history, lengths, strict=True)
    ]
    candidates = ranked_from(items, [row[listed].tolist() for row, listed in zip(matrix, items, strict=True)])
    train, test = [seen[:5] for seen in history], [seen[5:] for seen in history]
    return run_of(counts, candidates, train, test, providers_of(owners))


def pairs_of(ranked):
    """Each (user, item) with its score."""
    pairs = zip(ranked.slot_users().tolist(), ranked.items.tolist(), strict=True)
    scores = [None] * len(ranked.items) if ranked.scores is None else ranked.scores.tolist()
    return dict(zip(pairs, scores, strict=True))


def assert_sound(result, k=K):
    """Lists are of the right length, distinct and unseen, and the stage describes them in plain JSON."""
    lists, stage = result.lists, result.stages[-1]
    assert lists.lengths.tolist() == np.minimum(result.candidates.lengths, k).tolist()
    assert len(pairs_of(lists)) == len(lists.items)
    assert not lists.found_in((result.train + result.validation).matrix(result.shape)).any()
    json.dumps([stage.options, stage.facts, stage.summary, stage.notes], allow_nan=False)


@pytest.mark.parametrize("ragged", [False, True])
@pytest.mark.parametrize("n_groups", [2, 4])
@pytest.mark.parametrize("scores", SCORES)
def test_lists_are_sound_and_keep_their_scores(method, scores, n_groups, ragged):
    run = drawn(scores, n_groups, ragged)
    result = rerank(run, method)
    assert_sound(result)
    assert pairs_of(result.lists).items() <= pairs_of(run.candidates).items()
    assert pairs_of(result.candidates) == pairs_of(run.candidates)


@pytest.mark.parametrize("k", [1, N_ITEMS + 5])
def test_lists_of_one_and_of_more_than_there_is(method, k):
    assert_sound(rerank(drawn(ragged=True), method, k), k)


def test_a_single_user(method):
    run = drawn()
    alone = replace(run, users=run.users[:1], train=NO_INTERACTIONS, test=NO_INTERACTIONS)
    assert_sound(rerank(replace(alone, candidates=run.candidates.block(0, 1)), method))


def test_changes_lists_that_are_unfair_and_counts_them(method):
    run = drawn()
    result = rerank(run, method)
    changed = sum(a != b for a, b in zip(rows_of(result.lists), rows_of(run.candidates.top(K)), strict=True))
    assert result.stages[-1].facts["lists_changed"] == changed > 0


def test_says_why_when_it_changes_nothing(method):
    run = drawn()
    stage = rerank(replace(run, candidates=run.candidates.top(1)), method).stages[-1]
    assert stage.facts["lists_changed"] == 0
    assert [note for note in stage.notes if "could only be reordered" not in note]


def test_is_deterministic_and_starts_again_from_the_scores(method):
    first = rerank(drawn("tied"), method)
    for again in (rerank(drawn("tied"), method), rerank(first, method)):
        assert rows_of(again.lists) == rows_of(first.lists)
        assert again.stages == first.stages


def test_is_blind_to_the_test_split(method):
    run = drawn()
    other = replace(run, test=interactions_of(rows_of(run.candidates.top(3))))
    result = rerank(other, method)
    assert rows_of(result.lists) == rows_of(rerank(run, method).lists)
    assert result.test.items.tolist() == other.test.items.tolist()


@pytest.mark.parametrize("scale", [2.0**-30, 2.0**30])
def test_the_defaults_do_not_depend_on_the_scale_of_the_scores(method, scale):
    run = drawn()
    scaled = replace(run, candidates=replace(run.candidates, scores=run.candidates.scores * scale))
    assert rows_of(rerank(scaled, method).lists) == rows_of(rerank(run, method).lists)


def test_can_be_cancelled(method):
    def cancel(_update):
        raise provfair.CancelledError

    with pytest.raises(provfair.CancelledError):
        rerank(drawn(), method, progress=cancel)


@pytest.fixture(scope="module")
def trained():
    run = provfair.synth(users=150, items=200, interactions=3000)
    return provfair.train(run, backbone="popular", candidates=20)


def test_a_trained_run_keeps_the_models_scores_and_survives_its_file(method, trained, tmp_path):
    result = rerank(trained, method, by="popularity")
    assert_sound(result)
    scores = trained.factors.users @ trained.factors.items.T
    assert result.lists.scores == pytest.approx(scores[result.lists.slot_users(), result.lists.items])
    result.save(tmp_path / "run.npz")
    assert pairs_of(provfair.load(tmp_path / "run.npz").lists) == pairs_of(result.lists)


@pytest.fixture(scope="module")
def tables():
    """Scores in no order, which include each user's training items, and the tables beside them."""
    random = np.random.default_rng(0)
    users, items = np.divmod(random.permutation(N_USERS * N_ITEMS)[:700], N_ITEMS)
    scores = pl.DataFrame(
        {
            "user": [f"u{user}" for user in users],
            "item": [f"{item:03}" for item in items],
            "score": np.round(random.normal(size=len(items)) + 2 * (items % 4 == 0), 1),
        }
    )
    owned = [(item, item % 12) for item in range(N_ITEMS)] + [(0, 1), (5, 2), (7, 9)]
    providers = pl.DataFrame(
        [(f"{item:03}", f"p{owner}", ["a", "b", "c", "unknown"][owner % 4]) for item, owner in owned],
        schema=["item", "provider", "kind"],
        orient="row",
    )
    return scores, providers, scores.head(150).drop("score")


def named_rows(result):
    pairs = pairs_of(result.lists).items()
    return {(result.users[user], result.catalog.items[item], score) for (user, item), score in pairs}


def test_a_table_of_scores(method, tables, tmp_path):
    scores, providers, train = tables
    scores.write_csv(tmp_path / "scores.csv")
    result = rerank(tmp_path / "scores.csv", method, providers=providers, train=train)
    assert_sound(result)
    unseen = scores.slice(len(train))
    assert named_rows(result) <= set(unseen.rows())
    assert len(result.lists.items) == unseen["user"].value_counts()["count"].clip(upper_bound=K).sum()
    assert named_rows(rerank(scores, method, providers=providers, train=train)) == named_rows(result)


def test_a_table_of_ranks_with_groups_but_no_providers_or_history(method, tables):
    scores, providers, _ = tables
    ranks = scores.with_columns(rank=pl.col("score").rank("ordinal", descending=True).over("user"))
    result = rerank(ranks.drop("score"), method, providers=providers.drop("provider"))
    assert_sound(result)
    assert {row[:2] for row in named_rows(result)} <= set(scores.drop("score").rows())


def test_reading_the_declarations_loads_no_heavy_library():
    script = (
        "import sys, provfair.rerankers; "
        "print([m for m in ('numba', 'pulp', 'highspy', 'polars', 'scipy.sparse') if m in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def crowded():
    """Everyone likes a's items best, then those with no provider, then an unlabelled provider's, then b's."""
    providers = np.repeat(np.eye(7)[:, [0, 1, 4, 5, 6]], 6, axis=0)
    counts = providers @ [[1, 0], [1, 0], [0, 0], [0, 1], [0, 1]]
    liking = np.repeat([3, 2, 1.5, 1.5, 1, 0, -1], 6)
    scores = np.random.default_rng(0).normal(size=(400, 42)) + liking
    return run_of(counts, ranked_of(scores), [[0, 41]] * 400, providers=providers_of(providers))


def exposure_of(lists, items):
    weights = 1 / np.log2(lists.slot_positions() + 2)
    return weights[np.isin(lists.items, items)].sum() / weights.sum()


@pytest.mark.parametrize(
    ("method", "options"),
    [
        *((method, {}) for method in RERANKERS),
        ("balance", {"at_least": True}),
        ("balance", {"tolerance": 0.1}),
        ("balance", {"credit": "provider"}),
        ("ilp", {"lambda_": 400}),
        ("ilp", {"solver": "pulp"}),
        ("ilp", {"min_per_provider": 350}),
        ("p-mmf", {"horizon": 64}),
        ("p-mmf", {"among": "providers", "by": None, "target": "equal"}),
    ],
)
def test_items_that_a_constraint_leaves_out_are_no_way_out_of_it(method, options):
    result = rerank(crowded(), method, **options)
    plain, no_provider, unlabelled = result.candidates.top(K), range(12, 24), range(12, 30)
    owes_providers = method == "fair-rec" or {"among", "min_per_provider"} & set(options)
    exempt = no_provider if owes_providers else unlabelled
    assert exposure_of(result.lists, exempt) <= exposure_of(plain, exempt) + 1 / 400
    assert exposure_of(result.lists, range(30, 42)) > exposure_of(plain, range(30, 42))


@pytest.mark.parametrize(("option", "value"), [("target", "equal"), ("group", "b"), ("save_boosts", "b.csv")])
def test_an_option_is_honoured_or_refused_before_the_input_is_read(
    method, option, value, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    assert RERANKERS["balance"].takes(option)
    assert not RERANKERS["far"].takes(option)
    if RERANKERS[method].takes(option):
        assert_sound(provfair.rerank(crowded(), method=method, k=K, **{option: value}))
    else:
        with pytest.raises(provfair.OptionError, match=f"takes no --{option.replace('_', '-')}.*balance"):
            provfair.rerank("absent.csv", method=method, output="lists.csv", **{option: value})
        assert not list(tmp_path.iterdir())
