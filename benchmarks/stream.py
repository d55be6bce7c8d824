"""A hard stream of live requests, made from a trained run, and what the lists served on it deliver."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

import provfair
from provfair.serving import Policy

K, DEPTH, WINDOW = 10, 100, 2_000
NEW_ITEMS, REQUESTS_PER_ARRIVAL = 0.2, 500
ATTENTION = 1 / np.log2(np.arange(2, K + 2))


@dataclass(frozen=True, eq=False)
class Stream:
    """Each request's user, and the request at which each item joins the catalog."""

    run: provfair.Run
    users: np.ndarray
    arrivals: np.ndarray

    @classmethod
    def of(cls, run: provfair.Run, n_requests: int, seed: int) -> "Stream":
        """A user's traffic is their activity times a Pareto draw. It drifts towards the users whose lists
        before re-ranking give the minority least. New items arrive evenly, until the last window."""
        random, size = np.random.default_rng(seed), run.catalog.size
        groups, top = run.groups(), run.candidates.top(K)
        n_users = len(run.factors.users)
        taste = top.user_means(groups.part(groups.minority())[top.items])[:n_users]
        taste = (taste - taste.mean()) / taste.std()
        traffic = np.bincount(run.train.users, minlength=n_users) * (1 + random.pareto(1.5, n_users))
        users = []
        for tilt in np.linspace(0, 1, n_requests // REQUESTS_PER_ARRIVAL):
            weights = traffic * np.exp(-tilt * taste)
            users.append(random.choice(n_users, REQUESTS_PER_ARRIVAL, p=weights / weights.sum()))
        arrivals, new = np.zeros(size, int), random.permutation(size)[: int(NEW_ITEMS * size)]
        batches = np.arange(REQUESTS_PER_ARRIVAL, n_requests - WINDOW + 1, REQUESTS_PER_ARRIVAL)
        arrivals[new] = np.resize(batches, len(new))
        return cls(run, np.concatenate(users), arrivals)

    @cached_property
    def ids(self) -> np.ndarray:
        return np.array(self.run.catalog.items[: len(self.arrivals)], object)

    @property
    def jump(self) -> int:
        """The request from which scores are ten times as large."""
        return (len(self.users) + WINDOW) // 2

    def growth(self, jump: bool) -> np.ndarray:
        return np.where(np.arange(len(self.users)) >= self.jump, 10 if jump else 1, 1)

    def score_blocks(self) -> Iterator[np.ndarray]:
        """Requests × items. Items that the user has seen, or that have not arrived, have -inf."""
        run, size = self.run, len(self.arrivals)
        seen = (run.train + run.validation).matrix(run.shape)
        for first in range(0, len(self.users), REQUESTS_PER_ARRIVAL):
            users = self.users[first : first + REQUESTS_PER_ARRIVAL]
            scores = (run.factors.users[users] @ run.factors.items[:size].T).astype(float)
            scores[(seen[users][:, :size].toarray() > 0) | (self.arrivals > first)] = -np.inf
            yield scores

    @cached_property
    def candidates(self) -> tuple[np.ndarray, np.ndarray]:
        """Each request's best items and their scores, best first."""
        items, scores = [], []
        for block in self.score_blocks():
            top = np.argpartition(-block, DEPTH, axis=1)[:, :DEPTH]
            items.append(np.take_along_axis(top, np.argsort(-np.take_along_axis(block, top, 1)), 1))
            scores.append(np.take_along_axis(block, items[-1], 1))
        return np.concatenate(items), np.concatenate(scores)

    def served(
        self, replicas: Sequence[Policy], jump: bool = True, whole_catalog: bool = False
    ) -> np.ndarray:
        """Each request's list. A user always reaches the same replica, so each has traffic of its own."""
        requests = zip(*self.candidates, strict=True)
        if whole_catalog:
            rows = (row for block in self.score_blocks() for row in block)
            requests = ((np.flatnonzero(np.isfinite(row)), row[np.isfinite(row)]) for row in rows)
        growth, numbers, lists = self.growth(jump), {item: number for number, item in enumerate(self.ids)}, []
        for turn, (items, scores) in enumerate(requests):
            if turn and turn % REQUESTS_PER_ARRIVAL == 0:
                for item in self.ids[self.arrivals == turn]:
                    for policy in replicas:
                        policy.add_item(item)
            policy = replicas[self.users[turn] % len(replicas)]
            shown = policy.rerank(self.ids[items], scores * growth[turn])
            lists.append([numbers[item] for item in shown])
        return np.array(lists)

    @cached_property
    def _parts(self) -> tuple[np.ndarray, np.ndarray]:
        groups, size = self.run.groups(), len(self.arrivals)
        return groups.part(groups.minority())[:size], groups.labelled[:size]

    @cached_property
    def targets(self) -> np.ndarray:
        """The minority's share of the catalog at each request."""
        minority, labelled = (
            np.bincount(self.arrivals, part, len(self.users)).cumsum() for part in self._parts
        )
        return minority / labelled

    def gaps(self, lists: np.ndarray, window: int | None = None) -> np.ndarray:
        """ΔE in each window, or over the whole stream."""
        minority, labelled = (part[lists] @ ATTENTION for part in self._parts)
        excess, shape = minority - self.targets * labelled, (-1, window or len(lists))
        return np.abs(excess.reshape(shape).sum(axis=1) / labelled.reshape(shape).sum(axis=1))

    def loss(self, lists: np.ndarray, cost: str = "relative") -> float:
        """The position-weighted score given up for each request, over its lead under the `relative` cost."""
        factors, scores = self.run.factors, self.candidates[1][:, :K]
        served = np.stack(
            [(factors.users[self.users] * factors.items[items]).sum(axis=1) for items in lists.T], 1
        )
        leads = scores.mean(axis=1) - self.candidates[1][:, -1] if cost == "relative" else 1
        return float(((scores - served) @ ATTENTION / leads).mean())

    def provider_shares(self, lists: np.ndarray) -> np.ndarray:
        """Each provider's share of the exposure since their first item arrived."""
        providers, n_items = self.run.catalog.providers, len(self.run.catalog.items)
        exposure = providers.totals(np.bincount(lists.ravel(), np.tile(ATTENTION, len(lists)), n_items))
        links, joined = providers.items[: len(self.arrivals)].tocoo(), np.full(len(exposure), len(lists) - 1)
        np.minimum.at(joined, links.col, self.arrivals[links.row])
        return exposure / ((len(lists) - joined) * ATTENTION.sum())
