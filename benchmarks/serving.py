"""A policy on 40,000 MovieLens-1M requests, beside frozen boosts and p-mmf, and on bad days."""

import copy
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import provfair
from benchmarks import bad_days, datasets
from benchmarks.stream import DEPTH, WINDOW, K, Stream
from benchmarks.studies.runs import trained
from provfair.data.ranked import Ranked
from provfair.data.run import Stage
from provfair.serving import Policy

REQUESTS, REPLICAS, FLOOR = 40_000, 4, 0.1
TIMED_REQUESTS, TIMINGS = 480, 25
OTHER_SEEDS = (1, 2, 3)


def fitted(stream: Stream, **options: object) -> tuple[provfair.Run, Policy]:
    """On one list for each user, before any new item has come."""
    with tempfile.TemporaryDirectory() as folder:
        path, new = Path(folder, "policy.json"), stream.ids[stream.arrivals > 0].tolist()
        return provfair.rerank(stream.run, exclude=new, save_policy=path, **options), Policy.load(path)


def with_frozen_boosts(stream: Stream, run: provfair.Run, growth: np.ndarray) -> np.ndarray:
    items, scores = stream.candidates
    boosts = run.boosts[: len(stream.arrivals)] * (stream.arrivals == 0)
    return np.take_along_axis(items, np.argsort(-(scores * growth[:, None] + boosts[items]))[:, :K], 1)


def reranked(stream: Stream, growth: np.ndarray, **options: object) -> np.ndarray:
    """The whole stream at once, in order, with the mean of the moving target known in advance."""
    items, scores = stream.candidates
    offsets, groups = np.arange(len(items) + 1) * DEPTH, stream.run.groups()
    candidates = Ranked(offsets, items.ravel().astype(np.int32), (scores * growth[:, None]).ravel())
    run = provfair.Run([""] * len(items), stream.run.catalog, candidates=candidates, stages=(Stage("read"),))
    target = {groups.names[groups.minority()]: stream.targets.mean()}
    return provfair.rerank(run, target=target, **options).lists.items.reshape(-1, K)


def microseconds(stream: Stream, policies: list[Policy]) -> list[float]:
    """The CPU time of a top 10 by score, and of each policy, on the same Python lists. They take turns."""

    def plain(items: list[str], scores: list[float]) -> list[str]:
        return [items[place] for place in np.argsort(-np.array(scores))[:K].tolist()]

    items, scores = (array[:TIMED_REQUESTS] for array in stream.candidates)
    requests = list(zip(stream.ids[items].tolist(), scores.tolist(), strict=True))
    times = np.empty((TIMINGS, 1 + len(policies)))
    for row in times:
        for column, serve in enumerate([plain, *(policy.rerank for policy in policies)]):
            start = time.process_time()
            for ids, request_scores in requests:
                serve(ids, request_scores)
            row[column] = time.process_time() - start
    return (1e6 * times.min(axis=0) / len(requests)).tolist()


def table_seconds(stream: Stream, policy: Policy) -> list[float]:
    """The CPU time from a CSV of all requests to one of their lists: of a pandas script, and of `apply`."""

    def script(policy: Policy, source: Path, output: Path) -> None:
        table, rows = pd.read_csv(source, dtype={"item": str}), []
        items, scores = table["item"].to_numpy(object), table["score"].to_numpy()
        requests = table.groupby("request").indices
        for request in table.groupby("request")["time"].min().sort_values().index:
            candidates = requests[request]
            rows.append(candidates[policy.choose(items[candidates], scores[candidates])])
        served = table.iloc[np.concatenate(rows)]
        served.assign(rank=served.groupby("request").cumcount() + 1).to_csv(output, index=False)

    def apply(policy: Policy, source: Path, output: Path) -> None:
        provfair.apply(policy, source, output=output)

    turns, (items, scores) = np.arange(REQUESTS).repeat(DEPTH), stream.candidates
    columns = {"user": stream.users[turns], "request": turns, "time": 1_800_000_000 + turns}
    times = []
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "requests.csv")
        pl.DataFrame(
            {**columns, "item": stream.ids[items.ravel()].tolist(), "score": scores.ravel()}
        ).write_csv(source)
        for serve in (script, apply):
            fresh, start = copy.deepcopy(policy), time.process_time()
            serve(fresh, source, Path(folder, "served.csv"))
            times.append(time.process_time() - start)
    return times


def row(
    name: str, stream: Stream, serve: Callable[[bool], np.ndarray], hindsight: float, cost: str = "relative"
) -> str:
    """`serve` gives the lists with the jump in scores, or without."""
    lists, apart = serve(True), [0, stream.jump // WINDOW]
    windows = stream.gaps(lists, WINDOW)
    gaps = [*stream.gaps(lists), *windows[apart], np.delete(windows, apart).max()]
    loss = abs(stream.loss(serve(False), cost)) / hindsight
    return f"| {name} | {' | '.join(f'{gap:.5f}' for gap in gaps)} | {loss:.2f} |"


def hindsight_of(stream: Stream, cost: str = "relative") -> float:
    return stream.loss(reranked(stream, stream.growth(jump=False), cost=cost), cost)


def row_of_seed(model: provfair.Run, seed: int) -> str:
    stream = Stream.of(model, REQUESTS, seed)
    _, policy = fitted(stream)
    return row(
        f"policy, seed {seed}",
        stream,
        lambda jump: stream.served([copy.deepcopy(policy)], jump),
        hindsight_of(stream),
    )


def main() -> None:
    stream = Stream.of(model := trained(datasets.movielens()), REQUESTS, seed=0)
    run, policy = fitted(stream)

    def copies(n: int) -> list[Policy]:
        return [copy.deepcopy(policy) for _ in range(n)]

    methods = {
        "no re-ranking": lambda _: stream.candidates[0][:, :K],
        "frozen boosts": lambda jump: with_frozen_boosts(stream, run, stream.growth(jump)),
        "p-mmf": lambda jump: reranked(stream, stream.growth(jump), method="p-mmf", best_effort=True),
        "policy": lambda jump: stream.served(copies(1), jump),
        f"{REPLICAS} replicas": lambda jump: stream.served(copies(REPLICAS), jump),
    }
    hindsight = hindsight_of(stream)
    busiest = np.sort(np.bincount(stream.users))[::-1][: len(stream.run.users) // 100].sum() / REQUESTS
    first, *_, last = stream.gaps(methods["no re-ranking"](False), WINDOW)
    print(
        f"The busiest 1% of users make {busiest:.0%} of requests. "
        f"Plain ΔE drifts from {first:.4f} to {last:.4f}."
    )
    print("\n| | ΔE | first window | window of the jump | worst other window | score loss ÷ hindsight |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    for name, serve in methods.items():
        print(row(name, stream, serve, hindsight), flush=True)
    _, by_score = fitted(stream, cost="score")
    print(
        row(
            "policy, --cost score",
            stream,
            lambda jump: stream.served([copy.deepcopy(by_score)], jump),
            hindsight_of(stream, "score"),
            "score",
        )
    )
    for seed in OTHER_SEEDS:
        print(row_of_seed(model, seed), flush=True)

    _, floored = fitted(stream, provider_floor=f"{FLOOR}x")
    plain, alone, scored, with_floors = microseconds(stream, [*copies(1), by_score, copy.deepcopy(floored)])
    print(
        f"\nA request: {alone:.1f} µs, {alone / plain:.1f} × the plain {plain:.1f} µs; "
        f"with --cost score {scored:.1f} µs; with floors {with_floors:.0f} µs."
    )
    script, applied = table_seconds(stream, policy)
    print(f"A table of them all: {applied:.1f} s of CPU, and {script:.1f} s for a script.")
    lists = stream.served([floored], whole_catalog=True)
    shares = stream.provider_shares(lists)
    met = shares >= FLOOR / len(shares)
    print(
        f"Floors of {FLOOR}x: met for {met.sum():,} of {len(met):,} ({met.mean():.1%}), "
        f"ΔE {stream.gaps(lists)[0]:.5f}."
    )


if __name__ == "__main__":
    bad_days.main()
    main()
