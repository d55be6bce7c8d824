"""A target for each genre on MovieLens-1M, offline and live, and for thousands of queries of Zipf sizes."""

import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import provfair
from benchmarks import datasets
from benchmarks.studies.runs import SEEDS, trained
from provfair.serving import Policy

K, CANDIDATES = 10, 100
N_QUERIES, ZIPF_REQUESTS, FILMS_PER_QUERY, COMMON = 8_500, 150_000, 300, 30

_UNITS = 1 / (pl.col("rank") + 1).log(2)


@dataclass(frozen=True)
class World:
    """A model's scores, with every figure worked out from the exported tables and not by `evaluate`.

    Attributes:
        scores: users × films, with -inf for a film that the user has seen.
        films: `item`, and the film's `female` and `labelled` parts, in the order of the columns.
    """

    users: pl.Series
    scores: np.ndarray
    films: pl.DataFrame
    providers: pl.DataFrame
    test: pl.DataFrame

    @classmethod
    def of(cls, model: provfair.Run) -> "World":
        providers, factors = (provfair.export(model, table=name) for name in ("providers", "factors"))
        users, items = (factors.filter(kind=kind) for kind in ("user", "item"))
        scores = users.drop("kind", "id").to_numpy() @ items.drop("kind", "id").to_numpy().T
        seen = pl.concat(provfair.export(model, table=name) for name in ("train", "validation"))
        seen = seen.join(users["id"].to_frame("user").with_row_index("row"), on="user")
        seen = seen.join(items["id"].to_frame("item").with_row_index("column"), on="item")
        scores[seen["row"].to_numpy(), seen["column"].to_numpy()] = -np.inf
        parts = (
            providers.drop_nulls("gender")
            .group_by("item")
            .agg(female=(pl.col("gender") == "female").mean(), labelled=1.0)
        )
        films = (
            items["id"]
            .to_frame("item")
            .join(parts, on="item", how="left", maintain_order="left")
            .fill_null(0.0)
        )
        return cls(
            users["id"],
            scores,
            films,
            providers.select("item", "provider", "gender"),
            provfair.export(model, table="test"),
        )

    def requests(self, users: np.ndarray, name: str, films: np.ndarray, first: int) -> pl.DataFrame:
        """Each user's best candidates among the films of one slice."""
        scores = self.scores[np.ix_(users, films)]
        best = np.argsort(-scores, axis=1)[:, :CANDIDATES]
        columns = {
            "request": (first + np.arange(len(users))).repeat(best.shape[1]),
            "user": self.users.gather(users.repeat(best.shape[1])),
            "item": self.films["item"].gather(films[best].ravel()),
            "score": np.take_along_axis(scores, best, 1).ravel().astype(np.float64),
        }
        return pl.DataFrame(columns).filter(pl.col("score").is_finite()).with_columns(query=pl.lit(name))

    def ratios(self, lists: pl.DataFrame, eligible: pl.DataFrame) -> pl.DataFrame:
        """For each slice: its `requests`, women's exposure `got`, and what was `due`."""
        targets = (
            eligible.join(self.films, on="item")
            .group_by("query")
            .agg(target=pl.sum("female") / pl.sum("labelled"))
        )
        shown = lists.join(self.films, on="item").with_columns(units=_UNITS)
        sums = shown.group_by("query").agg(
            requests=pl.n_unique("request"),
            got=(pl.col("units") * pl.col("female")).sum(),
            labelled=(pl.col("units") * pl.col("labelled")).sum(),
        )
        return (
            sums.join(targets, on="query")
            .with_columns(due=pl.col("labelled") * pl.col("target"))
            .with_columns(ratio=pl.col("got") / pl.col("due"))
        )


def by_genre(world: World) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """A request for each user and each genre of their test films, in a random order. Then the eligible films,
    and the test films."""
    lines = (datasets.folder("ml-1m") / "movies.dat").read_text("latin-1").splitlines()
    rows = [(item, genres.split("|")) for item, _, genres in (line.split("::") for line in lines)]
    eligible = (
        pl.DataFrame(rows, ["item", "query"], orient="row")
        .explode("query")
        .join(world.films.with_row_index("column"), on="item")
    )
    eligible = eligible.filter(pl.sum("female").over("query") > 0)  # no woman directed a Western
    test = world.test.join(eligible.select("item", "query"), on="item")
    asking = test.join(world.users.to_frame("user").with_row_index("row"), on="user").unique(["row", "query"])
    tables, first = [], 0
    for (name,), films in eligible.sort("query", "column").group_by("query", maintain_order=True):
        users = asking.filter(query=name)["row"].sort().to_numpy()
        tables.append(world.requests(users, name, films["column"].to_numpy(), first))
        first += len(users)
    return shuffled(pl.concat(tables)), eligible.select("item", "query"), test


def by_query(world: World, seed: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Queries of Zipf sizes. Each matches a random set of films, with 2% to 25% of them by women."""
    random = np.random.default_rng(seed)
    sizes = random.multinomial(ZIPF_REQUESTS, (odds := 1 / np.arange(1, N_QUERIES + 1)) / odds.sum())
    by_women = world.films["female"].to_numpy() > 0
    tables, eligible, first = [], [], 0
    for number in np.flatnonzero(sizes).tolist():
        n_by_women, n_films = (
            random.integers(6, 75),
            random.integers(FILMS_PER_QUERY // 2, FILMS_PER_QUERY * 3 // 2),
        )
        films = np.r_[
            random.choice(np.flatnonzero(by_women), n_by_women * n_films // FILMS_PER_QUERY, False),
            random.choice(np.flatnonzero(~by_women), n_films, False),
        ]
        tables.append(
            world.requests(random.integers(len(world.users), size=sizes[number]), f"q{number}", films, first)
        )
        eligible.append(world.films["item"].gather(films).to_frame().with_columns(query=pl.lit(f"q{number}")))
        first += sizes[number]
    return shuffled(pl.concat(tables)), pl.concat(eligible)


def shuffled(requests: pl.DataFrame) -> pl.DataFrame:
    order = np.random.default_rng(0).permutation(requests["request"].max() + 1)
    return requests.with_columns(request=order[requests["request"].to_numpy()]).sort(
        "request", maintain_order=True
    )


def fitted(world: World, requests: pl.DataFrame, **options: Any) -> Policy:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "policy.json")
        provfair.rerank(
            requests.drop("user"),
            providers=world.providers,
            slice="query",
            best_effort=True,
            save_policy=path,
            **options,
        )
        return Policy.load(path)


def served(policy: Policy, requests: pl.DataFrame) -> pl.DataFrame:
    return provfair.apply(policy, requests.drop("user")).with_columns(pl.col("request").cast(pl.Int64))


def genre_rows(world: World) -> Iterator[dict[str, Any]]:
    requests, eligible, test = by_genre(world)
    scores, asked = requests.drop("user"), requests.unique("request").select("request", "user", "query")

    def reranked(table: pl.DataFrame, **options: Any) -> pl.DataFrame:
        run = provfair.rerank(table, providers=world.providers, **options)
        facts.append(run.stages[-1].facts)
        return provfair.export(run).with_columns(pl.col("request").cast(pl.Int64))

    def row(method: str, lists: pl.DataFrame) -> dict[str, Any]:
        lists = lists.select("request", "item", "rank", "score").join(asked, on="request")
        liked = asked.join(test, on=["user", "query"])
        ideal = liked.with_columns(rank=pl.int_range(1, pl.len() + 1).over("request")).filter(
            pl.col("rank") <= K
        )
        gains = (
            hits.group_by("request").agg(gain=_UNITS.sum())
            for hits in (lists.join(liked, on=["request", "item"]), ideal)
        )
        ndcg = next(gains).join(next(gains), on="request").select(
            (pl.col("gain") / pl.col("gain_right")).sum()
        ).item() / len(asked)
        ratios = world.ratios(lists, eligible)["ratio"]
        score = lists.select((_UNITS * pl.col("score")).sum() / _UNITS.sum()).item()
        return {
            "method": method,
            "genres": len(ratios),
            "within 0.8-1.25": ratios.is_between(0.8, 1.25).sum(),
            "lowest": ratios.min(),
            "highest": ratios.max(),
            "ndcg": ndcg,
            "score": score,
        }

    facts: list[Any] = []
    plain = row(
        "no re-ranking",
        scores.with_columns(rank=pl.int_range(1, pl.len() + 1).over("request")).filter(pl.col("rank") <= K),
    )
    rows = [plain, row("each genre, offline", reranked(scores, slice="query", eligible=eligible))]
    least = facts[-1]["least_given_up"]
    # The policy is fitted on one request in twenty, and so has most of its prices still to learn.
    for name, cost in ("each genre, live", None), ("each genre, live, --cost score", "score"):
        policy = fitted(world, requests.filter(pl.col("request") % 20 == 0), eligible=eligible, cost=cost)
        rows.append(row(name, served(policy, requests)))
    rows.append(row("one global target", reranked(scores)))
    targets = world.ratios(scores.with_columns(rank=1), eligible)
    each = [
        reranked(
            scores.filter(query=name), method="det-const-sort", target={"female": share}, best_effort=True
        )
        for name, share in targets.select("query", "target").rows()
    ]
    rows.append(row("DetConstSort on each list", pl.concat(each)))
    for measured in rows:
        yield measured | {
            "ndcg kept": measured["ndcg"] / plain["ndcg"],
            "loss ÷ least": (plain["score"] - measured["score"]) / least,
        }


def query_row(world: World, seed: int) -> dict[str, Any]:
    """The policy is fitted on the first 2,000 requests, in which nearly all queries are rare or absent."""
    requests, eligible = by_query(world, seed)
    policy = fitted(world, requests.filter(pl.col("request") < 2_000), eligible=eligible)
    ratios = world.ratios(served(policy, requests.filter(pl.col("request") >= 2_000)), eligible)
    common, rare = (ratios.filter((pl.col("requests") >= COMMON) == is_common) for is_common in (True, False))
    return {
        "slices": len(ratios),
        "with 30 requests": len(common),
        "within 0.8-1.25": common["ratio"].is_between(0.8, 1.25).mean(),
        "the rare ones together": rare["got"].sum() / rare["due"].sum(),
    }


def main(seeds: Sequence[int]) -> None:
    run, genres, queries = datasets.movielens(), [], []
    for seed in seeds:
        world = World.of(trained(run, seed=seed))
        genres += [{"seed": seed, **row} for row in genre_rows(world)]
        queries.append({"seed": seed, **query_row(world, seed)})
    with pl.Config(
        tbl_formatting="MARKDOWN",
        tbl_rows=-1,
        tbl_cols=-1,
        tbl_width_chars=200,
        float_precision=4,
        tbl_hide_column_data_types=True,
        tbl_hide_dataframe_shape=True,
    ):
        print(pl.DataFrame(genres).drop("score").sort("method", "seed"), pl.DataFrame(queries), sep="\n\n")


if __name__ == "__main__":
    main([int(seed) for seed in sys.argv[1:]] or SEEDS)
