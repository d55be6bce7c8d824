"""Write the marketplace and the search data in examples/data. Run it as `python -m
scripts.make_example_slices`."""

from pathlib import Path

import numpy as np
import polars as pl

DATA = Path("examples/data")
MARKETS = {"de": 0.5, "fr": 0.3, "uk": 0.2}
QUERIES = [
    "boots",
    "jacket",
    "scarf",
    "watch",
    "ring",
    "belt",
    "gloves",
    "hat",
    "bag",
    "wallet",
    "tie",
    "socks",
]
CANDIDATES = 30


def requests(
    random: np.random.Generator, name: str, values: list[str], items: np.ndarray, appeal: np.ndarray
) -> pl.DataFrame:
    """A request for each of the `values`. `appeal` is each item's mean score there, or -inf if it is not
    shown."""
    scores = appeal + random.normal(size=appeal.shape)
    best = np.argsort(-scores, axis=1)[:, :CANDIDATES]
    columns = {
        "request": np.arange(len(values)).repeat(CANDIDATES) + 1,
        name: np.repeat(values, CANDIDATES),
        "item": items[best].ravel(),
        "score": np.take_along_axis(scores, best, 1).ravel().round(2),
    }
    return pl.DataFrame(columns).filter(pl.col("score").is_finite())


def marketplace(random: np.random.Generator, catalog: pl.DataFrame) -> None:
    """Sellers are local in their home market. The model favours those of the largest."""
    sellers = catalog.select(pl.col("provider").unique().sort())
    sellers = sellers.with_columns(home=random.choice(list(MARKETS), len(sellers), p=list(MARKETS.values())))
    origins = sellers.join(pl.DataFrame({"market": list(MARKETS)}), how="cross", maintain_order="left_right")
    origin = pl.when(pl.col("home") == pl.col("market")).then(pl.lit("local")).otherwise(pl.lit("foreign"))
    origins.select("provider", "market", origin=origin).write_csv(DATA / "origins.csv")
    is_favoured = catalog.join(sellers, on="provider", maintain_order="left")["home"].to_numpy() == "de"
    markets = random.choice(list(MARKETS), 240).tolist()
    appeal = np.tile(0.3 * is_favoured, (len(markets), 1))
    requests(random, "market", markets, catalog["item"].to_numpy(), appeal).write_csv(
        DATA / "market_scores.csv"
    )
    targets = {"market": list(MARKETS), "group": "local", "min": [0.3, 0.3, 0.25]}
    pl.DataFrame(targets).write_csv(DATA / "market_targets.csv")


def search(random: np.random.Generator, catalog: pl.DataFrame) -> None:
    """Each query matches other items, a few queries have most requests, and the model favours men."""
    is_female = (catalog["gender"] == "female").to_numpy()
    matches = random.random((len(QUERIES), len(catalog))) < np.where(
        is_female, random.uniform(0.08, 0.45, (len(QUERIES), 1)), 0.25
    )
    cells = ["|".join(np.array(QUERIES)[column]) for column in matches.T]
    catalog.select("item", query=pl.Series(cells).replace("", None)).write_csv(DATA / "matches.csv")
    asked = random.choice(len(QUERIES), 300, p=(odds := 1 / np.arange(1, len(QUERIES) + 1)) / odds.sum())
    appeal = np.where(matches[asked], -0.6 * is_female, -np.inf)
    requests(random, "query", [QUERIES[n] for n in asked], catalog["item"].to_numpy(), appeal).write_csv(
        DATA / "search_scores.csv"
    )


if __name__ == "__main__":
    for write in (marketplace, search):
        write(np.random.default_rng(0), pl.read_csv(DATA / "providers.csv"))
