"""Renaming, reordering or adding a column gives the same figures or an error, never other figures."""

import numpy as np
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

import provfair
from provfair import ProvfairError

N_USERS, N_ITEMS, DEPTH = 12, 30, 6
PROVIDERS = pl.DataFrame({"item": [f"i{n}" for n in range(N_ITEMS)], "gender": list("fmm") * (N_ITEMS // 3)})

# A name that says what its column is, such as `score` or `shop_id`, would be no silent change.
NAMES = st.sampled_from(
    [
        *("x", "foo", "col_3", "feature_1", "is_new", "dt", "distance_km"),
        *("prob_pos", "score_pos", "PageRank", "bestseller_rank", "old_pos", "sort_order", "order"),
        *("prob_item", "top_user"),
    ]
)


def lists_of_seed(seed, order_by):
    """Rows in no order, but for `row`. Positions have gaps, and ranks disagree with the scores."""
    random = np.random.default_rng(seed)
    lists = pl.DataFrame(
        {
            "user": np.repeat([f"u{n}" for n in range(N_USERS)], DEPTH),
            "item": [f"i{n}" for _ in range(N_USERS) for n in random.permutation(N_ITEMS)[:DEPTH]],
            "score": random.random(N_USERS * DEPTH),
            "distance": random.random(N_USERS * DEPTH),
            "rank": np.tile(np.arange(1, DEPTH + 1), N_USERS),
            "position": np.tile([1, 2, 4, 5, 8, 9], N_USERS),
        }
    ).select("user", "item", *order_by)
    return lists.sample(fraction=1, shuffle=True, seed=seed) if order_by else lists


def interactions_of_seed(seed, extra):
    random, size = np.random.default_rng(seed), N_USERS * DEPTH
    columns = {
        "rating": random.integers(0, 6, size),
        "is_click": random.integers(0, 2, size),
        "timestamp": random.integers(1.6e9, 1.7e9, size),
    }
    return lists_of_seed(seed + 1, ()).with_columns(pl.Series(name, columns[name]) for name in extra)


@st.composite
def changed(draw, table):
    random, size = np.random.default_rng(draw(st.integers(0, 99))), len(table)
    if draw(st.booleans()):
        table = table.rename({draw(st.sampled_from(table.columns)): draw(NAMES)})
    else:
        values = [
            random.random(size),
            random.integers(0, 2, size),
            random.integers(1, 5_000, size),
            random.integers(1.6e9, 1.7e9, size),
            np.concatenate([random.permutation(DEPTH) + 1 for _ in range(N_USERS)]),
            np.full(size, 7),
            random.choice(["web", "app"], size),
        ]
        table = table.with_columns(pl.Series(draw(NAMES), values[draw(st.integers(0, len(values) - 1))]))
    return table.select(draw(st.permutations(table.columns)))


def same_or_refused(figures, table, other):
    expected = figures(table)
    try:
        assert figures(other) == expected
    except ProvfairError:
        return


@settings(max_examples=150)
@given(
    st.data(),
    st.integers(0, 99),
    st.sampled_from([(), ("score",), ("distance",), ("rank",), ("position",), ("rank", "score")]),
)
def test_a_table_of_lists(data, seed, order_by):
    def figures(lists):
        result = provfair.evaluate(lists, providers=PROVIDERS, k=5).results[0]
        return result.users, result.metrics["delta_e"], result.metrics["delta_v"], result.metrics["coverage"]

    table = lists_of_seed(seed, order_by)
    same_or_refused(figures, table, data.draw(changed(table)))


@settings(max_examples=120)
@given(
    st.data(),
    st.integers(0, 99),
    st.sampled_from([(), ("rating",), ("is_click",), ("timestamp",), ("rating", "timestamp")]),
)
def test_a_table_of_interactions(data, seed, extra):
    def splits(interactions):
        run = provfair.prepare(interactions)
        return [provfair.export(run, table=name).rows() for name in ("train", "test")]

    table = interactions_of_seed(seed, extra)
    same_or_refused(splits, table, data.draw(changed(table)))
