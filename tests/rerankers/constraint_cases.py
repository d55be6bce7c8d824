"""Random requests to `balance`, with a plain check of the lists and the linear program."""

import itertools
from dataclasses import dataclass, field, replace

import numpy as np
import scipy.optimize
import scipy.sparse

import provfair
from tests.builders import groups_of, ranked_of, rows_of, run_of
from tests.rerankers.problems import providers_of


@dataclass
class Case:
    """`owners` is items × providers, and each attribute items × groups. Limits are shares of all exposure."""

    scores: np.ndarray
    attention: np.ndarray
    owners: np.ndarray
    attributes: list
    traffic: np.ndarray | None = None
    pins: dict = field(default_factory=dict)
    options: dict = field(default_factory=dict)

    @classmethod
    def random(cls, seed, users=120, items=20, providers=8, k=3):
        random = np.random.default_rng(seed)
        owners = np.eye(providers)[random.permutation(items) % providers]
        owners[np.arange(items), random.integers(providers, size=items)] += random.random(items) < 0.15 * (
            seed % 2
        )
        owners = np.minimum(owners, 1)
        attributes = [np.eye(n)[random.permutation(items) % n] for n in (2, 3)[: random.integers(1, 3)]]
        appeal = (
            random.normal(size=items) * 0.7 + owners @ random.normal(size=providers) + attributes[0][:, 0]
        )
        scores = (appeal + random.normal(size=(users, items))).round(random.choice([0, 6, 6, 6]))
        attention = [1 / np.log2(np.arange(k) + 2), np.ones(k), random.uniform(0.2, 1, k)][
            random.choice([0, 0, 1, 2])
        ]
        case = cls(scores * 10.0 ** random.integers(-3, 4), attention, owners, attributes)
        if random.random() < 0.25:
            case.traffic = random.integers(1, 5, users).astype(float)
        if random.random() < 0.15:
            case.pins = {user: (random.integers(items), random.integers(k)) for user in range(0, users, 7)}
        choices = {
            "provider_floor": random.uniform(0.2, 0.7) / providers,
            "provider_cap": random.uniform(1.4, 2.5) / providers,
            "item_cap": random.uniform(2.5, 5) / items,
            "max_gini": random.uniform(0.15, 0.35),
            "max_per_provider": random.integers(1, 3),
            "max_changes": random.integers(1, 3),
            "keep_top": 1,
            "tolerance": 0.02,
            "target": "none",
        }
        chances = [0.5, 0.3, 0.3, 0.3, 0.2, 0.2, 0.1, 0.15, 0.15]
        case.options = {
            name: value
            for (name, value), p in zip(choices.items(), chances, strict=True)
            if random.random() < p
        }
        if "target" in case.options:
            case.options.pop("tolerance", None)
        return case

    @property
    def weights(self):
        return np.ones(len(self.scores)) if self.traffic is None else self.traffic

    @property
    def order(self):
        return np.argsort(-self.scores, axis=1, kind="stable")

    def rerank(self, **more):
        candidates = ranked_of(self.scores)
        if self.pins:
            pins = np.full(self.scores.shape, -1, np.int32)
            for user, (item, position) in self.pins.items():
                pins[user, self.order[user] == item] = position
            candidates = replace(candidates, pins=pins.ravel())
        run = run_of(self.attributes[0], candidates, providers=providers_of(self.owners))
        attributes = [replace(groups_of(counts), by=f"kind{n}") for n, counts in enumerate(self.attributes)]
        run = replace(run, catalog=run.catalog.with_attributes(attributes), traffic=self.traffic)
        return provfair.rerank(
            run, attention=(self.attention / self.attention.max()).tolist(), **self.options, **more
        )

    def score(self, lists):
        return self.weights @ np.take_along_axis(self.scores, np.array(lists), 1) @ self.attention

    @property
    def best_score(self):
        return self.weights @ -np.sort(-self.scores)[:, : len(self.attention)] @ -np.sort(-self.attention)

    def fixed_slots(self, user):
        """Position → item, for the pinned slot and the kept one."""
        item, position = self.pins.get(user, (None, None))
        fixed = {} if item is None else {position: item}
        if self.options.get("keep_top") and position != 0:
            fixed[0] = next(other for other in self.order[user] if other != item)
        return fixed

    def share_miss(self, run):
        exposure = self.exposure(rows_of(run.lists))
        gaps = [
            exposure @ parts / (exposure @ parts).sum() - parts.sum(axis=0) / parts.sum()
            for parts in self.attributes
        ]
        return (
            0
            if "target" in self.options
            else np.abs(np.concatenate(gaps)).max() - self.options.get("tolerance", 0)
        )

    def exposure(self, lists):
        units = np.outer(self.weights, self.attention)
        return np.bincount(np.ravel(lists), units.ravel(), len(self.owners)) / units.sum()

    def broken(self, run):
        """The names of the floors, caps and rules that the run's lists break."""
        lists, options, k = np.array(rows_of(run.lists)), self.options, len(self.attention)
        items = self.exposure(lists)
        providers = items @ (self.owners / self.owners.sum(axis=1, keepdims=True))
        top = self.order[:, :k]
        excess = {
            "repeats": max(k - len(set(row)) for row in lists),
            "provider_floor": options.get("provider_floor", 0) - providers.min(),
            "provider_cap": providers.max() - options.get("provider_cap", 1),
            "item_cap": items.max() - options.get("item_cap", 1),
            "max_gini": np.abs(providers[:, None] - providers).mean() / providers.mean() / 2
            - options.get("max_gini", 1),
            "max_per_provider": self.owners[lists].sum(axis=1).max() - options.get("max_per_provider", k),
            "max_changes": max(len({*new} - {*old}) for new, old in zip(lists, top, strict=True))
            - options.get("max_changes", k),
            "fixed": sum(
                row[p] != item for user, row in enumerate(lists) for p, item in self.fixed_slots(user).items()
            ),
        }
        return [name for name, amount in excess.items() if amount > 1e-9]

    def optimum(self):
        """The linear program's highest score, or None. Its variables: user × item × position, then gaps."""
        (users, items), k, options = self.scores.shape, len(self.attention), self.options
        eye, kron = scipy.sparse.eye_array, scipy.sparse.kron
        exposure = kron(self.weights[None], kron(eye(items), self.attention[None])) / (
            self.weights.sum() * self.attention.sum()
        )
        listed = kron(eye(users * items), np.ones((1, k)))
        providers = scipy.sparse.csr_array(
            (self.owners / self.owners.sum(axis=1, keepdims=True)).T @ exposure
        )
        rows = [
            (kron(eye(users), kron(np.ones((1, items)), eye(k))), 1, 1),
            (listed, 0, 1),
            (providers, options.get("provider_floor", 0), options.get("provider_cap", 1)),
            (exposure, 0, options.get("item_cap", 1)),
        ]
        for parts in self.attributes if "target" not in options else []:
            target, room = parts.sum(axis=0) / parts.sum(), options.get("tolerance", 0)
            rows.append((parts.T @ exposure, target - room, target + room))
        if "max_per_provider" in options:
            rows.append((kron(eye(users), self.owners.T) @ listed, 0, options["max_per_provider"]))
        if "max_changes" in options:
            is_new = np.argsort(self.order, axis=1) >= k
            rows.append((scipy.sparse.block_diag(is_new[:, None] * 1.0) @ listed, 0, options["max_changes"]))

        pairs = np.array(list(itertools.combinations(range(self.owners.shape[1]), 2)))
        gaps = eye(len(pairs))
        rows = [
            (
                scipy.sparse.hstack(
                    [scipy.sparse.csr_array(a), scipy.sparse.csr_array((a.shape[0], len(pairs)))]
                ),
                *b,
            )
            for a, *b in rows
        ]
        if "max_gini" in options:
            differences = providers[pairs[:, 0]] - providers[pairs[:, 1]]
            rows += [(scipy.sparse.hstack([sign * differences, gaps]), 0, np.inf) for sign in (1, -1)]
            total = np.append(np.zeros(users * items * k), np.ones(len(pairs)))
            rows.append((total[None], 0, options["max_gini"] * self.owners.shape[1]))

        least = np.zeros((users, items, k))
        for user in range(users):
            for position, item in self.fixed_slots(user).items():
                least[user, item, position] = 1
        scale, extra = self.scores.std(), np.zeros(len(pairs))
        gains = np.append(
            self.weights[:, None, None] * self.scores[..., None] * self.attention / scale, extra
        )
        upper = [(a, np.broadcast_to(high, a.shape[0])) for a, _, high in rows[1:] if np.isfinite(high).all()]
        upper += [
            (-a, -np.broadcast_to(low, a.shape[0]))
            for a, low, high in rows[1:]
            if np.any(low) or np.isinf(high).all()
        ]
        matrices, limits = zip(*upper, strict=True)
        result = scipy.optimize.linprog(
            -gains,
            scipy.sparse.vstack(matrices),
            np.concatenate(limits),
            rows[0][0],
            np.ones(users * k),
            np.column_stack([np.append(least, extra), np.full(len(gains), np.inf)]),
            method="highs-ipm",
        )
        return -result.fun * scale if result.success else None
