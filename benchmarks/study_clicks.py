"""Simulated experiments on MovieLens-1M: how often the intervals on clicks and revenue cover the truth.

A policy serves each user several times, and each experiment draws its visitors and their lists from those.
So the true difference is a sum over that pool, with no noise of its own.
"""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import provfair
from benchmarks import datasets
from benchmarks.studies.runs import trained
from benchmarks.study_slices import World
from provfair.serving import Policy

K, FLOOR, OTHER_FLOORS, HOLDOUT = 10, "0.05x", ("0.02x", "0.1x"), 0.1
EXPERIMENTS, VISITORS = 600, 10_000
WARM_UP_ROUNDS, ROUNDS = 3, 5
EXAMINED = 1 / np.log2(np.arange(K) + 2)
METRICS = ("clicks_per_list", "revenue_per_list")


def by_position(appeal: np.ndarray) -> np.ndarray:
    """Each slot is seen with the attention of its position, whatever the others hold."""
    return appeal * EXAMINED


def in_cascade(appeal: np.ndarray) -> np.ndarray:
    """The user reads down the list, and leaves at the first click."""
    return appeal * np.cumprod(np.c_[np.ones(len(appeal)), 1 - appeal[:, :-1]], axis=1)


def by_choice(appeal: np.ndarray) -> np.ndarray:
    """Items substitute for each other: the user picks one of them or none, as in a multinomial logit."""
    weights = 10 * appeal * EXAMINED
    return weights / (1 + weights.sum(axis=1, keepdims=True))


MODELS = {"position": by_position, "cascade": in_cascade, "substitution": by_choice}


@dataclass(frozen=True)
class Pool:
    """Row `round × users + user` has that request's list in each arm, the control first.

    Attributes:
        appeal: the chance of a click on each slot, once it is seen.
        activity: each user's mean number of requests.
    """

    items: np.ndarray
    changed: np.ndarray
    appeal: np.ndarray
    activity: np.ndarray
    prices: np.ndarray

    @classmethod
    def of(cls, world: World, policy: Policy, random: np.random.Generator) -> "Pool":
        films, n_users = world.films["item"].to_list(), len(world.scores)
        numbers = {film: number for number, film in enumerate(films)}
        fair, changed = np.zeros((2, ROUNDS, n_users, K), np.intp)
        for turn in range(-WARM_UP_ROUNDS, ROUNDS):
            for user in random.permutation(n_users):
                served = policy.serve(films, world.scores[user])
                fair[max(turn, 0), user] = [numbers[film] for film in served.items]
                changed[max(turn, 0), user] = served.changed
        control = np.tile(np.argsort(-world.scores, axis=1, kind="stable")[:, :K], (ROUNDS, 1))
        items, users = np.stack([control, fair.reshape(-1, K)]), np.tile(np.arange(n_users), ROUNDS)
        assert np.array_equal(items[0] != items[1], changed.reshape(-1, K))
        # BPR's scores are log odds, so an item that is 1 lower has 1/e of the appeal.
        odds = np.exp(world.scores[users[:, None], items] - world.scores.max(axis=1)[users, None])
        odds *= 0.06 * random.lognormal(0, 0.8, n_users)[users, None]
        activity, prices = 1 + random.lognormal(0, 1.2, n_users), random.lognormal(3, 1, len(films))
        return cls(items, items[0] != items[1], odds / (1 + odds), activity, prices)

    def truth(self, chances: np.ndarray, metric: str) -> tuple[float, float, float]:
        """The control's mean, the true difference, and the part of that which is in changed slots."""
        amounts = chances * (self.prices[self.items] if metric == "revenue_per_list" else 1)
        gains = amounts[1] - amounts[0]
        sums = (values.sum(axis=1) for values in (amounts[0], gains, gains * self.changed))
        return tuple(np.average(values, weights=np.tile(self.activity, ROUNDS)) for values in sums)

    def log(self, chances: np.ndarray, exclusive: bool, random: np.random.Generator) -> pl.DataFrame:
        """One experiment. With `exclusive`, a list has one click at most."""
        kinds, arms = random.integers(len(self.activity), size=VISITORS), random.random(VISITORS) >= HOLDOUT
        users = np.arange(VISITORS).repeat(1 + random.poisson(self.activity[kinds] - 1))
        rows = random.integers(ROUNDS, size=len(users)) * len(self.activity) + kinds[users]
        arm = arms[users].astype(np.intp)
        chance, items = chances[arm, rows], self.items[arm, rows].ravel()
        if exclusive:
            clicks = np.diff(chance.cumsum(axis=1) > random.random((len(rows), 1)), prepend=False)
        else:
            clicks = random.random(chance.shape) < chance
        columns = {
            "user": users.repeat(K),
            "request": np.arange(len(users)).repeat(K),
            "arm": pl.Series(["control", "fair"]).gather(arm.repeat(K)),
            "position": np.tile(np.arange(1, K + 1), len(users)),
            "item": items,
            "changed": self.changed[rows].ravel(),
            "click": clicks.ravel(),
            "price": self.prices[items],
        }
        return pl.DataFrame(columns)


def differences(log: pl.DataFrame, providers: Any, **options: Any) -> dict[str, Any]:
    evaluation = provfair.evaluate(log, providers=providers, compare="arm", baseline="control", **options)
    return evaluation.to_dict()["results"][-1]["differences"]


def model_rows(pool: Pool, name: str, n_experiments: int, random: np.random.Generator) -> Iterator[dict]:
    chances = np.stack([MODELS[name](appeal) for appeal in pool.appeal])
    films = pl.DataFrame({"item": np.arange(len(pool.prices))}).with_columns(group=pl.col("item") % 2)
    logs = (pool.log(chances, name != "position", random) for _ in range(n_experiments))
    found = [differences(log, films, column="price=price") for log in logs]
    for metric in METRICS:
        base, truth, in_changed = pool.truth(chances, metric)
        full = np.array([one[metric]["interval"] for one in found])
        changed = np.array([one[metric]["changed_slots"]["interval"] for one in found])
        yield {
            "model": name,
            "metric": metric,
            "true change": truth / base,
            "in changed slots": in_changed / base,
            "covers: full": np.mean((full[:, 0] <= truth) & (truth <= full[:, 1])),
            "covers: changed": np.mean((changed[:, 0] <= truth) & (truth <= changed[:, 1])),
            "margin: full": np.diff(full).mean() / 2 / base,
            "margin: changed": np.diff(changed).mean() / 2 / base,
            "ratio": np.diff(changed).mean() / np.diff(full).mean(),
        }


def false_alarms(n_splits: int, random: np.random.Generator) -> Iterator[str]:
    """RankLens's real users, split at random, differ only by chance."""
    folder = datasets.folder("ranklens")
    log = pl.read_csv(folder / "impressions.csv.gz").drop("timestamp")
    users, films = log["user_id"].unique().sort(), pl.read_csv(folder / "items.csv").select("item", "gender")
    for holdout in (0.5, HOLDOUT):
        n_significant = 0
        for _ in range(n_splits):
            is_held = pl.col("user_id").is_in(users.filter(random.random(len(users)) < holdout).implode())
            split = log.with_columns(arm=pl.when(is_held).then(pl.lit("control")).otherwise(pl.lit("same")))
            n_significant += differences(split, films, k=24)["clicks_per_list"]["significant"]
        yield f"RankLens, {holdout:.0%} held out: {n_significant / n_splits:.1%} of the splits differ."


def request_times(world: World, path: Path) -> str:
    best = np.argsort(-world.scores, axis=1)[:, :100]
    films = world.films["item"].to_numpy()
    requests = [(films[row].tolist(), world.scores[user, row].tolist()) for user, row in enumerate(best)]

    def microseconds(call: Callable[..., object], with_user: bool) -> float:
        start = time.process_time()
        for user, request in enumerate(requests):
            call(*request, user=user) if with_user else call(*request)
        return 1e6 * (time.process_time() - start) / len(requests)

    plain, held = Policy.load(path), Policy.load(path, holdout=HOLDOUT)
    without, with_holdout = np.min(
        [[microseconds(plain.rerank, False), microseconds(held.serve, True)] for _ in range(9)], axis=0
    )
    return f"{without:.1f} µs, and {with_holdout:.1f} µs with a holdout: {with_holdout / without:.2f} ×."


def main(seed: int = 0, n_experiments: int = EXPERIMENTS) -> None:
    model, random = trained(datasets.movielens(), seed=seed), np.random.default_rng(seed)
    world = World.of(model)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "policy.json")
        provfair.rerank(model, save_policy=path)
        print("A request takes", request_times(world, path))
        rows = []
        for floor in (FLOOR, *OTHER_FLOORS):  # A width takes far fewer experiments than a coverage.
            provfair.rerank(model, target="none", provider_floor=floor, save_policy=path)
            pool, n = Pool.of(world, Policy.load(path), random), n_experiments if floor == FLOOR else 20
            setting = {"floor": floor, "slots changed": pool.changed.mean(), "experiments": n}
            rows += [setting | row for name in MODELS for row in model_rows(pool, name, n, random)]
    with pl.Config(
        tbl_formatting="MARKDOWN", tbl_rows=-1, tbl_cols=-1, tbl_width_chars=200, float_precision=4
    ):
        print(pl.DataFrame(rows))
    print(*false_alarms(n_experiments, random), sep="\n")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
