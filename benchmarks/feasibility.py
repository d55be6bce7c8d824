"""On seeded tiny requests, does `rerank` agree with an exact integer program on whether they can be met?

The program is written from docs/balance.md, and shares no code with the solver.
Run `python -m benchmarks.feasibility [FIRST_SEED LAST_SEED]`.
"""

import itertools
import statistics
import sys
import time
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.optimize import Bounds, LinearConstraint, milp

import provfair

SEEDS = range(200)
KEPT_SHARE = 0.95  # of its exposure or its target, by each group
ROUNDING = 1e-9
MEAN_SCORE = 10  # a hugely negative score would be read as a mask
OPTIONS = {  # each option's chance of being given, and its values
    "tolerance": (0.7, [0.005, 0.02, 0.05]),
    "provider_floor": (0.5, ["0.25x", "0.5x", "0.75x"]),
    "provider_cap": (0.35, ["1.25x", "1.5x", "2x"]),
    "item_cap": (0.3, ["1.5x", "2x", "3x"]),
    "max_gini": (0.3, [0.08, 0.15, 0.3]),
    "max_per_provider": (0.3, [1, 2]),
    "max_changes": (0.25, [1, 2]),
    "keep_top": (0.15, [1]),
}


@dataclass(frozen=True)
class Request:
    """`candidates` and `scores` are users × ranks, best first, and `owners` is items × providers."""

    candidates: np.ndarray
    scores: np.ndarray
    owners: np.ndarray
    provider_groups: np.ndarray
    attention: np.ndarray
    traffic: np.ndarray
    options: dict[str, Any]

    @classmethod
    def random(cls, seed: int) -> "Request":
        random = np.random.default_rng(seed)
        n_users, n_items, n_providers, k = random.integers([3, 9, 3, 1], [13, 17, 8, 5]).tolist()
        options = {
            name: random.choice(values).item()
            for name, (chance, values) in OPTIONS.items()
            if random.random() < chance
        }
        owners = np.eye(n_providers)[random.permutation(n_items) % n_providers]
        # With shared items, the manual does not say how short `max_per_provider` may leave a list.
        if "max_per_provider" not in options and random.random() < 0.3:
            owners[random.integers(n_items, size=3), random.integers(n_providers, size=3)] = 1
        depth, appeal = k + random.integers(2, 6), random.normal(MEAN_SCORE, size=n_items)
        offered = np.array([random.permutation(n_items)[:depth] for _ in range(n_users)])
        scores = (appeal[offered] + random.normal(size=offered.shape)).round(random.choice([0, 6, 6]))
        order = np.argsort(-scores, axis=1, kind="stable")
        attention = [1 / np.log2(np.arange(k) + 2), np.ones(k), random.uniform(0.1, 1, k).round(2)]
        return cls(
            np.take_along_axis(offered, order, 1),
            np.take_along_axis(scores, order, 1) * 10.0 ** random.integers(-6, 7),
            owners,
            random.permutation(n_providers) % random.integers(2, 4),
            attention[random.integers(3)],
            random.integers(1, 6, n_users) if random.random() < 0.3 else np.ones(n_users, int),
            options,
        )

    @property
    def measuring(self) -> dict[str, Any]:
        """The options that `rerank` and `evaluate` share."""
        items, providers = np.nonzero(self.owners)
        groups = [f"g{group}" for group in self.provider_groups[providers]]
        return {
            "providers": pl.DataFrame({"item": items, "provider": providers, "team": groups}),
            "by": "team",
            "attention": (self.attention / self.attention.max()).tolist(),
            "traffic": pl.DataFrame({"user": range(len(self.traffic)), "requests": self.traffic}),
        }

    def reranked(self) -> pl.DataFrame:
        users, ranks = np.indices(self.candidates.shape).reshape(2, -1)
        columns = {"item": self.candidates.ravel(), "rank": ranks + 1, "score": self.scores.ravel()}
        target = "catalog" if "tolerance" in self.options else "none"
        table = pl.DataFrame({"user": users, **columns})
        return provfair.export(provfair.rerank(table, target=target, **self.measuring, **self.options))


class Program:
    """A variable for each user, rank and position. A row is its coefficients, with the range of its sum."""

    def __init__(self, request: Request) -> None:
        self.request, self.options, self.k = request, request.options, len(request.attention)
        self.users, self.ranks, self.positions = np.indices((*request.candidates.shape, self.k)).reshape(
            3, -1
        )
        self.items = request.candidates[self.users, self.ranks]
        per_provider = request.owners[request.candidates].sum(axis=1)
        allowed = np.minimum(per_provider, self.options.get("max_per_provider", self.k))
        self.lengths = np.minimum(allowed.sum(axis=1), self.k)
        whole = request.traffic @ np.cumsum(request.attention)[self.lengths.astype(int) - 1]
        self.exposure = request.traffic[self.users] * request.attention[self.positions] / whole
        self.parts = request.owners / request.owners.sum(axis=1, keepdims=True)
        self.by_provider = self.parts[self.items].T * self.exposure
        scores = request.scores[self.users, self.ranks]
        self.gains = self.exposure * scores / scores.std()

    @cached_property
    def list_rows(self) -> list[tuple[np.ndarray, float, float]]:
        rows = []
        for user, length in enumerate(self.lengths):
            theirs = self.users == user
            rows += [(theirs & (self.positions == at), at < length, at < length) for at in range(self.k)]
            rows += [(theirs & (self.ranks == rank), 0, 1) for rank in np.unique(self.ranks)]
            most = self.options.get("max_per_provider", self.k)
            rows += [(theirs * owned[self.items], 0, most) for owned in self.request.owners.T]
            rows.append((theirs & (self.ranks >= self.k), 0, self.options.get("max_changes", self.k)))
            if "keep_top" in self.options:
                rows.append((theirs & (self.ranks == 0) & (self.positions == 0), 1, 1))
        return rows

    @cached_property
    def plain(self) -> np.ndarray | None:
        """The best lists under the list rules alone. Of tied candidates, the earlier one wins."""
        return self.solve(-self.exposure * self.ranks, self.list_rows)

    @cached_property
    def rows(self) -> list[tuple[np.ndarray, float, float]]:
        n_items, n_providers = self.parts.shape
        floor, cap, item_cap = (
            float(self.options.get(name, default)[:-1])
            for name, default in (("provider_floor", "0x"), ("provider_cap", "99x"), ("item_cap", "99x"))
        )
        rows = [(row, floor / n_providers, cap / n_providers) for row in self.by_provider]
        rows += [(self.exposure * (self.items == item), 0, item_cap / n_items) for item in range(n_items)]
        for group in np.unique(self.request.provider_groups) if "tolerance" in self.options else ():
            members, tolerance = self.request.provider_groups == group, self.options["tolerance"]
            row, target = self.by_provider[members].sum(axis=0), self.parts[:, members].sum() / n_items
            kept = KEPT_SHARE * min(row @ self.plain, target)
            rows.append((row, max(target - tolerance, kept), target + tolerance))
        return self.list_rows + rows

    def best(self) -> np.ndarray | None:
        """The best lists that meet the request, or None if there are none."""
        return None if self.plain is None else self.solve(self.gains, self.rows, self.options.get("max_gini"))

    def solve(self, gains: np.ndarray, rows: list, max_gini: float | None = None) -> np.ndarray | None:
        """With a Gini bound, each pair of providers has one more variable, for the gap between them."""
        pairs = list(itertools.combinations(self.by_provider, 2)) if max_gini else []
        gaps, no_gaps = np.eye(len(pairs)), np.zeros(len(pairs))
        rows = [(np.append(row, no_gaps), low, high) for row, low, high in rows]
        for (first, second), gap in zip(pairs, gaps, strict=True):
            rows += [(np.append(sign * (first - second), gap), 0, np.inf) for sign in (1, -1)]
        if max_gini:
            rows.append((np.append(0 * gains, no_gaps + 1), 0, max_gini * len(self.by_provider)))
        result = milp(
            -np.append(gains, no_gaps) * 1e3,  # so that HiGHS's absolute gap does not matter
            constraints=LinearConstraint(*(np.array(part, float) * 1e3 for part in zip(*rows, strict=True))),
            integrality=np.append(np.ones(len(gains)), no_gaps),
            bounds=Bounds(0, 1),
        )
        assert result.status in (0, 2), result.message  # solved, or proved infeasible
        return result.x[: len(gains)].round() if result.success else None

    def choices_of(self, lists: pl.DataFrame) -> np.ndarray:
        shown = set(lists.select(pl.col("user", "item", "rank").cast(int)).rows())
        return np.array(
            [cell in shown for cell in zip(self.users, self.items, self.positions + 1, strict=True)]
        )

    def is_met_by(self, choices: np.ndarray) -> bool:
        exposure = self.by_provider @ choices
        gini = np.abs(exposure[:, None] - exposure).sum() / (2 * len(exposure))
        return gini <= self.options.get("max_gini", 1) + ROUNDING and all(
            low - ROUNDING <= row @ choices.astype(float) <= high + ROUNDING for row, low, high in self.rows
        )


class Comparison(NamedTuple):
    """`answer` is met, missed, impossible or not found. `loss` is the score given up, over the least."""

    is_feasible: bool
    answer: str
    seconds: float
    loss: float | None = None

    @property
    def agrees(self) -> bool:
        return self.answer == ("met" if self.is_feasible else "impossible")


def compared(seed: int) -> Comparison:
    request = Request.random(seed)
    program = Program(request)
    best, start = program.best(), time.process_time()
    try:
        lists = request.reranked()
    except provfair.UnreachableError as error:
        answer = "not found" if "No solution was found" in str(error) else "impossible"
        return Comparison(best is not None, answer, time.process_time() - start)
    seconds, choices = time.process_time() - start, program.choices_of(lists)
    tolerance = request.options.get("tolerance")
    passes = not tolerance or provfair.evaluate(lists, max_delta_e=tolerance, **request.measuring).passed
    if best is None or not (passes and program.is_met_by(choices)):
        return Comparison(best is not None, "missed", seconds)
    least, given_up = (program.gains @ (program.plain - chosen) for chosen in (best, choices))
    return Comparison(True, "met", seconds, given_up / least if least > ROUNDING else None)


def main(seeds: range) -> None:
    results = {seed: compared(seed) for seed in seeds}
    for (is_feasible, answer), n in sorted(Counter(result[:2] for result in results.values()).items()):
        print(f"{n} requests that {'can' if is_feasible else 'cannot'} be met: {answer}")
    others = [seed for seed, result in results.items() if not result.agrees]
    print(f"rerank agrees on {len(seeds) - len(others)} of {len(seeds)}. The other seeds: {others}")
    losses = [result.loss for result in results.values() if result.loss is not None]
    print(f"Score given up, over the least: median {statistics.median(losses):.2f}, most {max(losses):.2f}")
    seconds = [result.seconds for result in results.values()]
    print(f"CPU time of rerank: median {statistics.median(seconds):.2f} s, most {max(seconds):.1f} s")


if __name__ == "__main__":
    main(range(int(sys.argv[1]), int(sys.argv[2]) + 1) if sys.argv[1:] else SEEDS)
