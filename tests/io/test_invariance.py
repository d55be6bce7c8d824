"""Seeded properties of the reader: what must never change a result, and that every row is accounted for."""

import re
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import provfair
from provfair import InputError, OptionError
from tests.io.files import read
from tests.large.tables import assert_alike

N_USERS, N_ITEMS, LENGTH = 8, 12, 4
PROVIDERS = pl.DataFrame({"item": [f"i{n}" for n in range(N_ITEMS)], "gender": ["f", "m", "m"] * 4})
WRITERS = {
    "csv": pl.DataFrame.write_csv,
    "parquet": pl.DataFrame.write_parquet,
    "jsonl": pl.DataFrame.write_ndjson,
}
IS_LATE = pl.int_range(pl.len()) >= pl.len() - LENGTH


def late(value, column):
    return pl.when(IS_LATE).then(value).otherwise(column).alias(column)


# Each shows only in a table's last rows, so that no early chunk can tell.
TWISTS = {
    "none": [],
    "month first": [late(pl.lit("03/13/2026"), "date")],
    "day first": [late(pl.lit("13/03/2026"), "date")],
    "masks": [late(-1e9, "score")],
    "decimal commas": [late(pl.lit("0,5"), "score")],
    "positions from zero": [late(pl.col("position") - 1, "position")],
    "other events": [late(pl.lit("click"), "event")],
    "a fraction to slice by": [late(2.5, "version")],
    "no rating": [late(None, "rating")],
    "a low rating": [late(0, "rating")],
}
EXAMPLES = st.fixed_dictionaries(
    {"seed": st.integers(0, 999), "twist": st.sampled_from(list(TWISTS)), "is_shuffled": st.booleans()}
)
TASKS = st.sampled_from(["evaluate", "filtered", "test", "prepare", "rerank"])


def table_for(task, seed, twist, is_shuffled):
    random = np.random.default_rng(seed)
    rows = [
        (f"u{request % N_USERS}", request, f"i{item}", place + 1, f"0{request % 9 + 1}/03/2026")
        for request in range(3 * N_USERS)
        for place, item in enumerate(random.permutation(N_ITEMS)[:LENGTH])
    ]
    table = pl.DataFrame(rows, ["user", "request_id", "item", "position", "date"], orient="row").with_columns(
        score=9 - pl.col("position"),
        rating=random.integers(1, 6, len(rows)),
        version=2.0,
        event=pl.lit("view"),
    )
    if "first" not in twist and seed % 4:
        table = table.with_columns(pl.col("date").str.to_date("%d/%m/%Y").cast(pl.String))
    table = table.with_columns(TWISTS[twist]).sample(fraction=1, shuffle=is_shuffled, seed=seed)
    if task in ("test", "prepare"):
        return table.select("user", "item", "date", "event", *(["rating"] if seed % 3 else []))
    return table.drop("rating")


def outcome(task, source):
    """The result, or that there is none."""
    try:
        if task == "prepare":
            run = provfair.prepare(source, providers=PROVIDERS)
            return [provfair.export(run, table=name).rows() for name in ("train", "validation", "test")]
        if task == "rerank":
            return provfair.export(
                provfair.rerank(source, providers=PROVIDERS, k=2, target="none", max_changes=0)
            ).rows()
        if task == "test":
            lists = pl.DataFrame({"user": [f"u{n}" for n in range(N_USERS)], "item": "i1"})
            return dict(provfair.evaluate(lists, providers=PROVIDERS, test=source).metrics)
        options = {
            "where": ["event = 'view'", "date >= '2026-03-02'"],
            "clicks": PROVIDERS.select("item", user=pl.lit("u1")),
        }
        options = options if task == "filtered" else {}
        result = provfair.evaluate(source, providers=PROVIDERS, slice=["version"], over="day", **options)
        return {
            key: result.to_dict()["results"][0][key] for key in ("metrics", "intervals", "groups", "slices")
        }
    except (InputError, OptionError):
        return "refused"


def saved(folder, parts, form):
    for number, part in enumerate(parts):
        WRITERS[form](part, Path(folder, f"{number:02}.{form}"))
    return folder


@settings(max_examples=100)
@given(TASKS, EXAMPLES, st.sampled_from(list(WRITERS)), st.integers(3, 40))
def test_no_result_depends_on_the_chunk_size(task, example, form, n_rows):
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        whole = outcome(task, source := Path(saved(folder, [table_for(task, **example)], form), f"00.{form}"))
        patch.setattr("provfair.io.tables.containers.CHUNK_ROWS", n_rows)
        patch.setattr("provfair.io.tables.containers.HEAD_LINES", 5)
        patch.setattr("provfair.io.tables.content.CHUNK_BYTES", 40 * n_rows)
        patch.setattr("provfair.io.tables.read.HEAD_ROWS", 40)
        assert_alike([outcome(task, source)], [whole])


@settings(max_examples=100)
@given(
    TASKS, EXAMPLES, st.sampled_from(list(WRITERS)), st.lists(st.integers(0, 96), max_size=6), st.booleans()
)
def test_no_result_depends_on_how_rows_are_divided_among_files(task, example, form, cuts, are_chunks):
    table, bounds = table_for(task, **example), [0, *sorted(cuts), 96]
    parts = [table[start:stop] for start, stop in pairwise(bounds)]
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as many:
        whole = outcome(task, saved(one, [table], form))
        with pytest.MonkeyPatch.context() as patch:
            if are_chunks:
                patch.setattr("provfair.io.tables.containers.CHUNK_ROWS", 30)
                patch.setattr("provfair.io.tables.content.CHUNK_BYTES", 1_500)
            assert_alike([outcome(task, saved(many, parts, form))], [whole])


@settings(max_examples=100)
@given(
    TASKS,
    EXAMPLES,
    st.sampled_from(["user", "item"]),
    st.sampled_from(["segment", "country", "action", "event_type", "type", "x", "price", "is_new"]),
    st.sampled_from([["a", "b", "c"], [0, 1], [True, False], [0.5, 7.25, None], list(range(12))]),
)
def test_no_result_depends_on_a_column_of_the_user_or_the_item(task, example, owner, name, values):
    table = table_for(task, **example)
    added = pl.Series(name, [values[int(id_[1:]) % len(values)] for id_ in table[owner]])
    assert_alike([outcome(task, table.with_columns(added))], [outcome(task, table)])


@pytest.mark.parametrize("task", ["evaluate", "filtered", "test", "prepare", "rerank"])
def test_the_tables_of_these_properties_give_results_and_refusals(task):
    refused = {twist for twist in TWISTS if outcome(task, table_for(task, 1, twist, False)) == "refused"}
    expected = {
        "evaluate": {"positions from zero", "other events"},
        "filtered": {"positions from zero"},
        "rerank": set(),
    }
    assert refused == expected.get(task, {"other events"})


@settings(max_examples=50)
@given(st.integers(0, 999), st.integers(1, LENGTH), st.integers(0, 20), st.sampled_from([7, 10**5]))
def test_rows_read_and_rows_left_out_are_the_rows_given(seed, last, n_repeats, n_rows):
    def fates(run):
        line = run.stages[-1].brief[0]
        return [
            int(found[1]) if (found := re.search(rf"(\d+) {fate}", line)) else 0
            for fate in ("rows", "left out", "merged")
        ]

    log = table_for("evaluate", seed, "masks", is_shuffled=True)
    ratings = table_for("prepare", 3 * seed + 1, "a low rating", is_shuffled=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("provfair.io.tables.containers.CHUNK_ROWS", n_rows)
        log = pl.concat([log, log.head(n_repeats)])
        run = read(log, where=f"position <= {last}")
        n_given, left_out, _ = fates(run)
        assert n_given == len(log) == len(run.candidates.items) + left_out

        run = provfair.prepare(ratings, where=f"user != 'u{last}'", dates="day-first")
        n_given, left_out, merged = fates(run)
        assert (
            n_given
            == len(ratings)
            == len(run.train) + len(run.validation) + len(run.test) + left_out + merged
        )
