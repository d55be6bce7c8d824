"""What a policy delivers when scores, stock and traffic go wrong, on a simulated marketplace.

A quarter of the providers are in the group `a`, whose items score lower. Each request offers 100 of 1,000
items.
"""

import copy
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

import provfair
from provfair.data.arrays import gini_index
from provfair.serving import Policy

N_ITEMS, N_PROVIDERS, DEPTH, K, WINDOW, SHARE = 1_000, 100, 100, 10, 200, 0.25
WARM_UP, AFTER = 2_000, 3_000
ATTENTION = 1 / np.log2(np.arange(2, 4 * K + 2))
POLICIES = {
    "exact": {},
    "--at-least": {"target": f"a={SHARE}", "at_least": True},
    "--tolerance 0.01": {"tolerance": 0.01},
    "floors of 0.4x": {"provider_floor": "0.4x"},
}

Scoring = Callable[[int, np.ndarray, np.ndarray], np.ndarray]
"""From a request's number, its items and their usual scores, the scores that the policy is given."""


@dataclass
class Served:
    """For each request: the share of `a`, and the usual score given up. `providers` has their exposure."""

    shares: np.ndarray
    losses: np.ndarray
    providers: np.ndarray

    def windows(self, part: slice = slice(None)) -> np.ndarray:
        """The share over its target, in the windows that start at each request."""
        return np.convolve(self.shares[part], np.full(WINDOW, 1 / WINDOW / SHARE), "valid")


class Market:
    def __init__(self, seed: int) -> None:
        self.random = random = np.random.default_rng(seed)
        self.ids = np.array([f"i{item}" for item in range(N_ITEMS)], object)
        self.provider = np.arange(N_ITEMS) % N_PROVIDERS
        self.in_group = self.provider < SHARE * N_PROVIDERS
        self.quality = random.normal(0, 0.5, N_ITEMS) + random.normal(0, 0.3, N_PROVIDERS)[self.provider]
        self.quality -= 0.8 * self.in_group
        labels = {
            "provider": [f"p{number}" for number in self.provider],
            "group": np.where(self.in_group, "a", "b"),
        }
        self.table = pl.DataFrame({"item": self.ids.tolist(), **labels})

    def request(self, stock: np.ndarray | int = N_ITEMS) -> tuple[np.ndarray, np.ndarray]:
        items = self.random.choice(stock, DEPTH, replace=False)
        return items, self.quality[items] + self.random.normal(size=DEPTH)

    def fitted(self, **options: object) -> Policy:
        items, scores = map(np.concatenate, zip(*(self.request() for _ in range(1_000)), strict=True))
        rows = {"user": np.arange(len(items)) // DEPTH, "item": self.ids[items].tolist(), "score": scores}
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "policy.json")
            provfair.rerank(pl.DataFrame(rows), providers=self.table, by="group", save_policy=path, **options)
            return Policy.load(path)

    def serve(
        self,
        policy: Policy,
        n: int,
        scoring: Scoring = lambda turn, items, scores: scores,
        stock: np.ndarray | int = N_ITEMS,
        weights: np.ndarray | None = None,
    ) -> Served:
        served = Served(np.zeros(n), np.zeros(n), np.zeros(N_PROVIDERS))
        attention = ATTENTION[:K] / ATTENTION[:K].sum()
        for turn in range(n):
            items, scores = self.request(stock)
            weight = 1 if weights is None else float(weights[turn])
            places = policy.choose(self.ids[items], scoring(turn, items, scores), weight=weight)
            served.shares[turn] = self.in_group[items[places]] @ attention
            served.losses[turn] = (np.sort(scores)[: -K - 1 : -1] - scores[places]) @ attention
            np.add.at(served.providers, self.provider[items[places]], attention)
        return served


def span(windows: np.ndarray) -> str:
    return f"{windows.min():.2f}–{windows.max():.2f}"


def delay(served: Served) -> int:
    """The requests until the end of the first window that starts after the drift and is within 10%."""
    return WINDOW + int(np.append(np.abs(served.windows() - 1) < 0.1, True).argmax())


def bad_days(market: Market, fresh: Policy, warm: Policy, normal_loss: float) -> Iterator[tuple[str, str]]:
    def recovery(served: Served) -> str:
        return f"{span(served.windows())}; {served.losses[1_000:].mean() / normal_loss:.2f} ×"

    yield "a normal day", recovery(market.serve(copy.deepcopy(warm), AFTER))
    for factor in (0.01, 100):
        served = market.serve(copy.deepcopy(warm), AFTER, lambda _, __, scores, by=factor: scores * by)
        yield f"scores × {factor:g}", recovery(served)
    others, members = np.flatnonzero(~market.in_group), np.flatnonzero(market.in_group)
    shortages = [
        ("absent", others, 500),
        ("absent", others, 5_000),
        ("80% sold out", np.append(others, members[::5]), 5_000),
    ]
    for name, stock, length in shortages:
        market.serve(policy := copy.deepcopy(warm), length, stock=stock)
        yield f"{name} for {length:,}", recovery(market.serve(policy, AFTER))

    served = market.serve(copy.deepcopy(warm), 2 * AFTER, lambda turn, _, scores: scores * (1, 30)[turn % 2])
    yield (
        "two surfaces, × 1 and × 30",
        " and ".join(span(served.windows(slice(first, None, 2))) for first in (0, 1)),
    )

    def drifted(turn: int, items: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return scores - market.in_group[items]

    n = WARM_UP + AFTER
    weightings = {
        "equal weights": np.ones(n),
        "a weight of a million": np.where(np.arange(n) == WARM_UP - 1, 1e6, 1),
        "Zipf weights": market.random.zipf(1.5, n),
    }
    for name, weights in weightings.items():
        market.serve(policy := copy.deepcopy(warm), WARM_UP, weights=weights)
        yield (
            f"delay of a drift after {name}",
            str(delay(market.serve(policy, AFTER, drifted, weights=weights[WARM_UP:]))),
        )
    yield "mixed k and pages: status − log; gate", paged(market, fresh)


def paged(market: Market, policy: Policy) -> str:
    """A third of the lists are carousels of 3, and the others have up to three pages of 6."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for request in range(3 * AFTER):
            (items, scores), shown = market.request(), []
            for k in ([3], [6], [6, 6, 6])[request % 3]:
                shown += policy.rerank(market.ids[items], scores, k=k, shown=shown)
            rows += [(f"u{request}", item, rank) for rank, item in enumerate(shown, 1)]
        policy.save(path := Path(folder, "policy.json"))
        log = pl.DataFrame(rows, ["user", "item", "rank"], orient="row")
        passed = provfair.evaluate(log, policy=path).passed
    measured = provfair.evaluate(log, providers=market.table, by="group", k=18).metrics["delta_e"]
    gap = abs(measured - policy.status()["constraints"][0]["delta_e"])
    return f"{gap:.0e}; {'passes' if passed else 'fails'}"


def table(seed: int, **common: object) -> None:
    columns = []
    for options in POLICIES.values():
        market = Market(seed)
        fresh = market.fitted(**options, **common)
        normal_loss = market.serve(warm := copy.deepcopy(fresh), WARM_UP + AFTER).losses.mean()
        columns.append(dict(bad_days(market, fresh, warm, normal_loss)))
    print(f"\n| seed {seed} | {' | '.join(POLICIES)} |\n| --- |{' ---: |' * len(POLICIES)}")
    for name in columns[0]:
        print(f"| {name} | {' | '.join(column[name] for column in columns)} |", flush=True)


def gini_windows(seed: int, bound: float = 0.25) -> list[float]:
    """The providers' quality changes before each window of 20,000 requests."""
    market = Market(seed)
    policy, indices = market.fitted(max_gini=bound), []
    for _ in range(6):
        market.quality = 0.9 * market.quality + market.random.normal(0, 0.25, N_PROVIDERS)[market.provider]
        indices.append(gini_index(market.serve(policy, 20_000).providers))
    return indices


def churn(seed: int, cycles: int = 100_000, blocks: int = 10) -> Iterator[tuple[float, int]]:
    """For each block of cycles: the microseconds to add and forget an item, and the file's size after it."""
    market = Market(seed)
    policy = market.fitted(provider_floor="0.4x", item_cap="10x")
    with tempfile.TemporaryDirectory() as folder:
        for block in range(blocks):
            start = time.process_time()
            for number, part in enumerate(market.random.random(cycles // blocks).tolist()):
                item = f"new{block}-{number}"
                policy.add_item(item, [f"seller of {item}"], {"group": {"a": part, "b": 1 - part}})
                policy.remove_item(item, forget=True)
            seconds = time.process_time() - start
            policy.save(path := Path(folder, "policy.json"))
            yield 1e6 * seconds * blocks / cycles, path.stat().st_size


def main(seed: int = 200) -> None:
    table(seed)
    indices = gini_windows(seed)
    print(f"\n--max-gini 0.25 under drift: from {min(indices):.4f} to {max(indices):.4f} in a window.")
    (first_time, first_size), *_, (last_time, last_size) = churn(seed)
    print(
        f"Adding and forgetting an item: {first_time:.0f} µs and {first_size:,} bytes after 10,000 cycles, "
        f"and {last_time:.0f} µs and {last_size:,} bytes after 100,000."
    )


if __name__ == "__main__":
    main()
