"""`--backbone embeddings`: another model's vectors."""

from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest

import provfair
from provfair import InputError, OptionError, export, synth, train
from provfair.backbones.base import candidates_for
from provfair.data.catalog import Catalog
from provfair.data.run import Run
from provfair.sweeps.trial import validation_view
from tests.builders import groups_of, interactions_of, rows_of
from tests.conftest import ROOT
from tests.test_docs import blocks

# ann has seen a, bob b, and cy a. Every score but one is negative, so a vector of zeros would win.
RUN = Run(
    ["ann", "bob", "cy"],
    Catalog(list("abcde"), 5, groups_of([[1, 0], [1, 0], [0, 1], [0, 1], [0, 1]])),
    train=interactions_of([[0], [1], [0]]),
)
VECTORS = """\
kind,id,factor_1,factor_2
item,d,-4,-1
user,bob,0,1
item,a,-1,-3
user,ann,1,0
item,b,-2,-9
item,c,-3,2
"""
LISTS = [[1, 2, 3], [2, 3, 0], []]


@pytest.fixture
def read(tmp_path):
    def from_text(text, run=RUN):
        (tmp_path / "vectors.csv").write_text(text)
        return train(run, backbone="embeddings", embeddings=tmp_path / "vectors.csv")

    return from_text


@cache
def trained():
    return train(synth(users=80, items=60, interactions=1500), backbone="svd", factors=4, candidates=12)


def test_vectors_are_matched_by_id_and_those_without_one_are_never_scored(read):
    run = read(VECTORS + "item,zz,9,9\nitem,e,,\nitem,a,-1,-3\n")
    assert rows_of(run.candidates) == LISTS
    assert run.candidates.scores.tolist() == [-2, -3, -4, 2, -1, -3]
    assert run.stage("train").notes == (
        "No vector for 1 user: 'cy'. They get no list.",
        "No vector for 1 item: 'e'. They are never listed, and still set targets.",
        "Left out 1 item that the run lacks: 'zz'.",
    )


def test_missing_vectors_stay_missing_when_saved_exported_scored_again_or_validated(read, tmp_path):
    read(VECTORS, replace(RUN, validation=interactions_of([[4], [], [1]]))).save(tmp_path / "run.npz")
    run = provfair.load(tmp_path / "run.npz")
    assert rows_of(candidates_for(run, 50, run.groups())) == LISTS
    assert rows_of(validation_view(run).candidates) == LISTS
    assert export(run, table="factors")["id"].to_list() == ["ann", "bob", "a", "b", "c", "d"]


@pytest.mark.parametrize("form", ["frame", "lists", "csv", "headless", "parquet"])
def test_a_round_trip_through_export_gives_the_same_candidates(form, tmp_path):
    table, path = export(trained(), table="factors").sample(fraction=1, shuffle=True, seed=0), tmp_path / "x"
    if form == "lists":
        table = table.select("id", "kind", vector=pl.concat_list(pl.exclude("kind", "id")), title=pl.lit("x"))
    elif form == "parquet":
        table.write_parquet(path)
    elif form != "frame":
        table.write_csv(path, include_header=form == "csv")
    again = train(
        trained(), backbone="embeddings", embeddings=path if path.exists() else table, candidates=12
    )
    assert rows_of(again.candidates) == rows_of(trained().candidates)
    assert np.array_equal(again.validation_scores, trained().validation_scores)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (VECTORS + "item,e,1,nan\n", "line 8: number 2 of the 2 in the vector of item 'e' is empty or nan"),
        (VECTORS + "item,e,1,\n", "line 8: number 2 of the 2"),
        (VECTORS + "item,e,1\n", "line 8"),
        (VECTORS + "item,e,1,2,3\n", "line 8"),
        (VECTORS + "item,e,-inf,1\n", "too large"),
        (VECTORS + "item,e,1e30,1\n", "too large"),
        (VECTORS + "item,e,one,1\n", "line 8: 'factor_1' is 'one'"),
        (VECTORS + "item,a,5,5\n", "lines 4 and 8: item 'a' has two different vectors"),
        (VECTORS + "movie,e,5,5\n", "must be user or item"),
        (VECTORS + "item,,5,5\n", "needs its id"),
        (VECTORS.replace("factor_2", "bias"), "'bias' holds numbers"),
        (VECTORS.replace("kind,id", "user,item"), "with the columns kind, id"),
        (VECTORS.replace("user,", "item,"), "no vector for any user"),
        (VECTORS.replace("bob", "BOB").replace("ann", "ANN"), "upper and lower case"),
    ],
)
def test_a_faulty_table_is_refused_with_its_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_lists_of_different_lengths_are_refused():
    table = pl.DataFrame({"kind": ["user", "item"], "id": ["ann", "a"], "vector": [[1.0, 2.0], [1.0]]})
    with pytest.raises(InputError, match="row 2: number 2 of the 2"):
        train(RUN, backbone="embeddings", embeddings=table)


def test_row_numbers_are_refused_even_where_most_happen_to_be_ids(read):
    with pytest.raises(InputError, match="look like row numbers"):
        read(
            VECTORS.replace("bob", "1").replace("ann", "0") + "user,2,1,1\n",
            replace(RUN, users=["1", "2", "3"]),
        )


def test_the_backbone_and_its_table_need_each_other():
    with pytest.raises(OptionError, match="needs --embeddings FILE"):
        train(RUN, backbone="embeddings")
    with pytest.raises(OptionError, match="--backbone bpr cannot honour --embeddings"):
        train(RUN, embeddings="vectors.csv")


def test_the_manuals_lines_for_implicit_give_implicits_own_lists(examples, cli, monkeypatch):
    pytest.importorskip("implicit")
    cli("prepare train.csv --test test.csv --providers providers.csv -o data.npz")
    cli("export data.npz --table train -o train.csv")
    ((_, program),), names = blocks(ROOT / "docs" / "training.md", "python"), {}
    with pytest.importorskip("threadpoolctl").threadpool_limits(1, "blas"):
        exec(program, names)

    run = train("data.npz", backbone="embeddings", embeddings="vectors.csv")

    ours, seen = export(run), pl.concat([export(run, table=name) for name in ("train", "validation")])
    for number, user in enumerate(names["users"][:20]):
        ranking = names["items"][names["model"].recommend(number, None, 150, False)[0]]
        seen_items = set(seen.filter(user=user)["item"])
        assert (
            ours.filter(user=user)["item"].to_list()
            == [item for item in ranking if item not in seen_items][:10]
        )
